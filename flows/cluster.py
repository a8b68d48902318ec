"""The Dask workers of a run: its own on this machine, its own on SLURM, or those of an existing scheduler."""

import asyncio
import ipaddress
import logging
import os
import queue
import shutil
import socket
import sys
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from typing import Any
from urllib.parse import urlsplit

import dask
from dask.system import CPU_COUNT
from distributed import Client, Future, LocalCluster, SpecCluster
from distributed.system import MEMORY_LIMIT
from prefect import Task
from prefect.events.worker import EventsWorker
from prefect.settings import get_current_settings
from prefect.states import State
from prefect_dask import DaskTaskRunner

from echolake.flows import slurm
from echolake.flows.runtime import CALM_DASK, environment, worker_environment
from echolake.schemas.problems import InputError
from echolake.schemas.study import Study

WORKER_BYTES = 3 * 2**30  # memory to allow each worker
RARE_COLLECTIONS = "import gc; gc.set_threshold(100_000)"  # imports then take a quarter less time
CONNECT_SECONDS = 15
GPU: dict[str, float] = {"GPU": 1}  # the resource by which a Dask worker says that it has one


def size(cores: int, memory: int, jobs: int, asked: int | None = None) -> tuple[int, int]:
    """How many workers, and how many threads each may compute with.

    The threads depend on neither the work that is left nor the workers `asked` for, so that all runs round alike.

    >>> size(16, 64 * 2**30, 100), size(16, 12 * 2**30, 100), size(16, 64 * 2**30, 3)
    ((16, 1), (4, 4), (3, 1))
    """
    fitting = max(1, min(cores, memory // WORKER_BYTES))
    return min(asked or fitting, jobs), cores // fitting


class Pool:
    """Submits tasks to the workers. Unless they are `recorded`, they run without telling Prefect's server."""

    def __init__(self, runner: DaskTaskRunner, gpus: bool, recorded: bool) -> None:
        self._runner, self._gpus, self._recorded = runner, gpus, recorded
        self._keys: dict[Future, Any] = {}
        self._ended: queue.SimpleQueue[Future] = queue.SimpleQueue()

    def submit(self, task: Task[..., None], arguments: dict[str, Any], gpu: bool, key: object) -> None:
        with dask.annotate(resources=GPU if gpu and self._gpus else {}):
            if self._recorded:
                future = self._runner.submit(task, arguments).wrapped_future
            else:
                future = self._runner.client.submit(_unrecorded, task, arguments, key=f"{task.name}-{uuid.uuid4().hex}")
        self._keys[future] = key
        # A callback that waited for the client would keep an interrupted run from exiting.
        future.add_done_callback(self._ended.put)

    def next_ended(self) -> tuple[Any, Exception | None]:
        """Wait for a task to end, and return its key with its error or none."""
        future = self._ended.get()
        key = self._keys.pop(future)
        try:
            if isinstance(state := future.result(), State):
                state.result(_sync=True)  # type: ignore[call-overload]
        except Exception as error:
            return key, error
        return key, None


def _unrecorded(task: Task[..., None], arguments: dict[str, Any]) -> None:
    task.fn(**arguments)


def _is_loopback(address: str) -> bool:
    try:
        return ipaddress.ip_address(socket.getaddrinfo(urlsplit(address).hostname, None)[0][4][0]).is_loopback
    except OSError:
        return False


@contextmanager
def start(
    study: Study, jobs: int, networks: bool, workers: int | None, scheduler: str | None, lasting: bool
) -> Iterator[Pool]:
    """`networks`: some of the jobs could use a GPU. `lasting`: Prefect's server outlives the run."""
    with ExitStack() as stack:
        if scheduler:
            # The loss of a scheduler is reported once, by the run.
            logging.getLogger("distributed.client").setLevel(logging.CRITICAL)
            runner = stack.enter_context(DaskTaskRunner(address=scheduler, client_kwargs={"timeout": CONNECT_SECONDS}))
            resources = _resources_at(runner, scheduler)
        else:
            own: AbstractContextManager[SpecCluster]
            if study.settings.slurm and not workers:
                own = slurm.cluster(study.root, study.settings.slurm, jobs, networks)
            else:
                own = local(*size(CPU_COUNT, MEMORY_LIMIT, jobs, workers), _gpus() if networks else [])
            cluster = stack.enter_context(own)
            runner = stack.enter_context(DaskTaskRunner(cluster=cluster))
            resources = [spec["options"].get("resources") or {} for spec in cluster.worker_spec.values()]
            resources += [GPU for name in cluster.worker_spec if str(name).startswith(slurm.GPU_JOB)]
        # Workers on other machines cannot reach a server on loopback. And a worker keeps to the first server that it
        # reports to, so one that outlives the run must not meet a server that does not.
        near = _is_loopback(runner.client.scheduler_info()["address"])
        recorded = (near or not _is_loopback(get_current_settings().api.url or "")) and (lasting or not scheduler)
        yield Pool(runner, any(own.get("GPU") for own in resources), recorded)
        if recorded and lasting:
            with suppress(OSError):
                runner.client.run(_flush_records, on_error="ignore")


async def _flush_records() -> None:
    await asyncio.to_thread(EventsWorker.drain_all, timeout=10)


def _resources_at(runner: DaskTaskRunner, address: str) -> list[dict[str, float]]:
    try:
        client: Client = runner.client
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"--scheduler: no Dask scheduler answers at {address}. Check the address.") from error
    if not client.scheduler_info()["workers"]:
        print(f"Waiting for a worker to join {address}", file=sys.stderr)
        client.wait_for_workers(1)
    return [worker["resources"] for worker in client.scheduler_info(-1)["workers"].values()]


def _gpus() -> list[str]:
    """This machine's GPUs, as CUDA_VISIBLE_DEVICES names them."""
    if not shutil.which("nvidia-smi"):
        return []
    import torch

    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    return os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(count)))).split(",")[:count]


@contextmanager
def local(workers: int, threads: int, gpus: list[str]) -> Iterator[LocalCluster]:
    """Workers that take one task at a time. Each GPU belongs to one: a network in all would exhaust its memory."""
    with (
        environment(worker_environment(threads)),
        tempfile.TemporaryDirectory(prefix="echolake-", ignore_cleanup_errors=True) as scratch,
        dask.config.set(CALM_DASK | {"temporary_directory": scratch}),
    ):
        cluster = LocalCluster(
            n_workers=0,
            threads_per_worker=1,
            # Tasks hold their arrays themselves and return none, so Dask has nothing to spill.
            memory_limit=0,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            worker_dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            silence_logs=logging.CRITICAL,
            # Ctrl-C reaches every process of a terminal, but it is the run that stops its workers.
            preload=["import signal; signal.signal(signal.SIGINT, signal.SIG_IGN)", RARE_COLLECTIONS],
        )
        for index in range(workers):
            own = {"resources": GPU, "env": {"CUDA_VISIBLE_DEVICES": gpus[index]}} if index < len(gpus) else {}
            cluster.worker_spec[index] = cluster.new_spec | {"options": cluster.new_spec["options"] | own}
        with cluster:
            yield cluster
