"""The real servers and clusters that tests start, and ways to watch a command's processes."""

import contextlib
import itertools
import json
import os
import signal
import socket
import sys
import time
from dataclasses import dataclass
from unittest import mock

import psutil

from echolake.flows import runtime
from echolake.flows.plan import read_plan
from echolake.flows.run import run
from echolake.networks import consent


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def eventually(condition, seconds=240):
    """The first true value of `condition`. The limit only keeps a broken test from hanging."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return value


def listens(port):
    with socket.socket() as probe:
        return not probe.connect_ex(("127.0.0.1", port))


@contextlib.contextmanager
def background(*command, log, **options):
    """A Python module as a process, which is killed afterwards with all that it started."""
    with log.open("ab") as output:
        process = psutil.Popen(
            [sys.executable, "-m", *map(str, command)], stdout=output, stderr=output, start_new_session=True, **options
        )
    try:
        yield process
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def watch(root, *arguments, interfere=lambda run, family: False, verb="run"):
    """A command of echolake's: its status, its processes, and the addresses that they used.

    `interfere` is called again and again, until it returns true.
    """
    command = [sys.executable, "-m", "echolake", verb, root, *arguments]
    process = psutil.Popen(command, env=os.environ | {"PREFECT_API_URL": "http://127.0.0.1:9/api"}, process_group=0)
    family, addresses, done = set(), set(), False
    turns = itertools.count()

    def ended():
        nonlocal done
        with contextlib.suppress(psutil.Error):
            # Looking at processes and sockets is slow enough to hold the run back.
            if not next(turns) % 20:
                family.update(process.children(recursive=True))
                used = [own for member in (process, *family) if member.is_running() for own in member.net_connections()]
                addresses.update(address.ip for own in used for address in (own.laddr, own.raddr) if address)
            done = done or interfere(process, family)
        return process.poll() is not None

    eventually(ended, 400)
    return process.wait(), family, addresses


def survivors(family):
    def alive():
        with contextlib.suppress(psutil.NoSuchProcess):
            return [member for member in family if member.is_running() and member.status() != psutil.STATUS_ZOMBIE]

    with contextlib.suppress(AssertionError):
        eventually(lambda: alive() == [], 20)
    return alive()


@dataclass
class Stack:
    """A Prefect server, a `dask scheduler` and two `dask worker`s, which stay up so that a run takes seconds."""

    scheduler: str
    prefect: dict

    @classmethod
    @contextlib.contextmanager
    def started(cls, folder, threads=1):
        from echolake.flows.cluster import RARE_COLLECTIONS

        private = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
        private += ("--scheduler-file", folder / "scheduler.json")
        options = {"log": folder / "dask.log", "cwd": folder, "env": os.environ | runtime.worker_environment(1)}
        with contextlib.ExitStack() as stack:
            stack.enter_context(background("dask", "scheduler", "--port", 0, *private, **options))
            for own in (("--name", "plain"), ("--name", "gpu", "--resources", f"GPU={threads}")):
                own += ("--nthreads", threads, "--no-nanny", "--preload", RARE_COLLECTIONS)
                stack.enter_context(background("dask", "worker", *own, *private, **options))
            # Other tests' commands must not inherit this server.
            with runtime.environment({}):
                stack.enter_context(runtime.server_for_one_run())
                runtime.await_server()
                prefect = {
                    name: os.environ[name]
                    for name in ("PREFECT_API_URL", "PREFECT_API_AUTH_STRING", "PREFECT_API_SSL_CERT_FILE")
                }
            text = eventually(lambda: (file := folder / "scheduler.json").exists() and file.read_text())
            from distributed import Client

            with Client(address := json.loads(text)["address"], set_as_default=False) as client:
                client.wait_for_workers(2)
            yield cls(address, prefect | {"PREFECT_LOGGING_TO_API_ENABLED": False})
            from prefect.events.worker import EventsWorker

            EventsWorker.drain_all()

    @contextlib.contextmanager
    def workers_allow(self, root):
        """As if the workers had been started with consent to run this study's code."""
        from distributed import Client

        with Client(self.scheduler, set_as_default=False) as client:
            client.run(consent.allow, root)
            yield
            client.run(consent.allow, root / "elsewhere")

    def run(self, root, first=None, until=None):
        """`echolake run --scheduler` in this process. Returns each (store, label) that was computed."""
        from prefect import settings

        from echolake.flows.cluster import Pool

        updates = {getattr(settings, name): value for name, value in self.prefect.items()}
        with (
            settings.temporary_settings(updates),
            mock.patch.multiple(runtime, server_for_one_run=contextlib.nullcontext, await_server=lambda: None),
            mock.patch.object(Pool, "submit", autospec=True, side_effect=Pool.submit) as submit,
        ):
            run(root, first, until, scheduler=self.scheduler)
        assert not read_plan(root, first, until).outdated(until)
        jobs = [call.args[2]["job"] for call in submit.call_args_list]
        jobs += [other for job in jobs for other, _ in job.then]
        return {partition for job in jobs for partition in job.marks}
