"""The processes that train together: one, several of this machine, or those that torchrun started on several."""

import os
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

import torch
from accelerate import Accelerator, DistributedDataParallelKwargs
from accelerate.utils import broadcast_object_list, patch_environment
from torch import distributed

from echolake.finetuning.job import Job
from echolake.schemas.finetuning import TrainingSettings
from echolake.schemas.problems import InputError, RunError

_MEETING = "ECHOLAKE_RENDEZVOUS"  # names the file at which the processes of one machine find each other
_PATIENCE = timedelta(hours=6)  # the others wait while the first reads the corpus
_GRACE = 20  # seconds for which the first may try to notice by itself that another has ended
_LOST = "a training process ended early. Run again to go on from the last saved update."


@dataclass(frozen=True)
class Team:
    engine: Accelerator
    loaders: int  # processes that make batches for each member

    def share(self, numbers: range) -> range:
        return numbers[self.engine.process_index :: self.engine.num_processes]

    def agree(self, job: Job | None) -> Job | None:
        """The first process's job, for all."""
        return broadcast_object_list([job])[0]


def size(asked: int | None, settings: TrainingSettings) -> int:
    """How many processes there will be: torchrun's, those `asked` for, or one a GPU."""
    gpus = torch.cuda.device_count()
    if "RANK" in os.environ:
        asked = int(os.environ["WORLD_SIZE"])
    if (asked or 1) > settings.batches:
        raise InputError(f"{asked} processes cannot share {settings.batches} batches. Raise training.batches.")
    if "RANK" not in os.environ and 0 < gpus < (asked or 1):
        raise InputError(f"--processes {asked} needs a GPU for each, and there are {gpus}. Give fewer.")
    if settings.precision == "float16" and not gpus:
        raise InputError("training.precision float16 needs a GPU. Give bfloat16 or float32.")
    return asked or min(max(1, gpus), settings.batches)


def _precision(settings: TrainingSettings) -> str:
    name = settings.precision or "float32"
    if not settings.precision and torch.cuda.is_available():
        name = "bfloat16" if torch.cuda.is_bf16_supported(including_emulation=False) else "float16"
    return {"float32": "no", "bfloat16": "bf16", "float16": "fp16"}[name]


def _cores() -> int:
    """Of each process on this machine."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(1, cores // int(os.environ.get("LOCAL_WORLD_SIZE", 1)))


def _end_with_first() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


def _end_with(other: subprocess.Popen[bytes], over: threading.Event) -> None:
    """A process that waits on a GPU for one that has gone cannot be interrupted."""
    if other.wait() and not over.wait(_GRACE):
        print(f"echolake stopped: {_LOST}", file=sys.stderr, flush=True)
        os._exit(1)


@contextmanager
def _others(count: int, arguments: Sequence[str]) -> Iterator[None]:
    """Start the rest of this machine's processes. They meet at a file, since torch's own store listens on all ports."""
    loopback, over = socket.if_indextoname(1), threading.Event()
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="echolake-", ignore_cleanup_errors=True))
        shared = {_MEETING: Path(folder, "meeting"), "GLOO_SOCKET_IFNAME": loopback, "NCCL_SOCKET_IFNAME": loopback}
        stack.enter_context(patch_environment(**shared, WORLD_SIZE=count, LOCAL_WORLD_SIZE=count, RANK=0, LOCAL_RANK=0))
        stack.enter_context(patch_environment(OMP_NUM_THREADS=min(_cores(), torch.get_num_threads())))
        torch.set_num_threads(int(os.environ["OMP_NUM_THREADS"]))
        others = []
        for rank in map(str, range(1, count)):
            other = subprocess.Popen(
                [sys.executable, "-P", "-m", "echolake", *arguments],
                stdin=subprocess.PIPE,
                env=os.environ | {"RANK": rank, "LOCAL_RANK": rank},
                start_new_session=True,  # Ctrl-C is for the first, which stops the others
            )
            others.append(stack.enter_context(other))
            stack.callback(other.kill)
            threading.Thread(target=_end_with, args=(other, over), daemon=True).start()
        stack.callback(over.set)
        try:
            yield
        except RuntimeError as error:
            if "gloo" in str(error) or any(other.poll() for other in others):
                raise RunError(_LOST) from error
            raise


@contextmanager
def joined(settings: TrainingSettings, count: int, loaders: int | None, arguments: Sequence[str]) -> Iterator[Team]:
    """Be one of `count` processes. The first starts the others with these `arguments`, unless torchrun has."""
    gpu = torch.cuda.is_available()
    with ExitStack() as stack:
        if _MEETING in os.environ:
            threading.Thread(target=_end_with_first, daemon=True).start()
        elif count > 1 and "RANK" not in os.environ:
            stack.enter_context(_others(count, arguments))
        if "RANK" in os.environ:
            meeting = Path(os.environ[_MEETING]).as_uri() if _MEETING in os.environ else "env://"
            distributed.init_process_group(
                "nccl" if gpu else "gloo", meeting, _PATIENCE, count, int(os.environ["RANK"])
            )
        # LayerDrop and freezing leave weights without gradients. The batch norms' means are the first process's.
        options = DistributedDataParallelKwargs(find_unused_parameters=True, broadcast_buffers=False)
        engine = Accelerator(cpu=not gpu, mixed_precision=_precision(settings), kwargs_handlers=[options])
        yield Team(engine, min(8, _cores() - 1) * gpu if loaders is None else loaders)
        engine.wait_for_everyone()
        engine.end_training()
