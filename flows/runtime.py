"""A Prefect server of echolake's own: on loopback, behind a password, with usage reports off, and gone afterwards."""

import os
import secrets
import subprocess
import sys
import tempfile
import urllib.request
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import certifi

from echolake.schemas.problems import RunError

_START_SECONDS = 300

_PREFECT = {
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
    "PREFECT_SERVER_EPHEMERAL_ENABLED": "false",
    "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",
}
# Each of Dask's processes watches itself many times a second, for a dashboard that is not there.
CALM_DASK = {
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.system-monitor.interval": "10s",
    "distributed.worker.memory.monitor-interval": "2s",
}
_ONE_RUN = {
    "PREFECT_SERVER_UI_ENABLED": "false",
    "PREFECT_SERVER_DATABASE_MIGRATE_ON_START": "false",
    "PREFECT_LOGGING_LEVEL": "CRITICAL",
    "PREFECT_LOGGING_TO_API_ENABLED": "false",
}


@contextmanager
def environment(values: Mapping[str, str]) -> Iterator[None]:
    """Set variables for the block, and undo whatever else it does to the environment."""
    before = dict(os.environ)
    os.environ.update(values)
    try:
        yield
    finally:
        for name in os.environ.keys() - before.keys():
            del os.environ[name]
        os.environ.update(before)


def worker_environment(threads: int) -> dict[str, str]:
    libraries = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM")
    # Dask makes glibc return each freed array to the system, which then spends a third of a run refilling pages.
    allocator = dict.fromkeys(("MALLOC_TRIM_THRESHOLD_", "MALLOC_MMAP_THRESHOLD_"), str(2**28))
    quiet = {f"DASK_{key.upper().replace('.', '__').replace('-', '_')}": str(own) for key, own in CALM_DASK.items()}
    return dict.fromkeys(libraries, str(threads)) | allocator | quiet | {"DO_NOT_TRACK": "1"}


@contextmanager
def server_for_one_run() -> Iterator[None]:
    with (
        tempfile.TemporaryDirectory(prefix="echolake-", ignore_cleanup_errors=True) as home,
        server(Path(home), f"echolake:{secrets.token_hex()}", temporary=True),
    ):
        yield


def _one_certificate(home: Path) -> Path:
    """Prefect parses all of certifi's twice for each task, which takes 0.1 s, though this server has no TLS."""
    first, end, _ = certifi.contents().partition("-----END CERTIFICATE-----")
    (home / "unused.pem").write_text(first + end, encoding="ascii")
    return home / "unused.pem"


@contextmanager
def server(home: Path, login: str, port: int = 0, temporary: bool = False) -> Iterator[None]:
    """Start a server, and point this process and its children at it. Prefect must not have been imported yet.

    The user's own Prefect settings are set aside, since they may lead to a server elsewhere.
    """
    direct = ",".join(filter(None, ["127.0.0.1", os.environ.get("no_proxy") or os.environ.get("NO_PROXY")]))
    with environment({"NO_PROXY": direct, "no_proxy": direct}):
        for name in [name for name in os.environ if name.startswith("PREFECT_") and "TELEMETRY" not in name]:
            del os.environ[name]
        os.environ.update(
            _PREFECT | (_ONE_RUN if temporary else {}),
            PREFECT_SERVER_UI_STATIC_DIRECTORY=str(home / "ui"),
            PREFECT_HOME=str(home),
            PREFECT_API_SSL_CERT_FILE=str(_one_certificate(home)),
            PREFECT_SERVER_API_AUTH_STRING=login,
            PREFECT_API_AUTH_STRING=login,
        )
        with (home / "server.log").open("wb") as log:
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", "echolake.flows.server", str(port), "temporary" if temporary else "kept"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                cwd=home,
                # Ctrl-C must not reach it before its clients have said that they stop.
                start_new_session=True,
            )
        with process:
            try:
                assert process.stdout is not None
                if not (address := process.stdout.readline().decode().strip()):
                    raise _not_started()
                os.environ["PREFECT_API_URL"] = address
                yield
            finally:
                process.kill()


def await_server() -> None:
    try:
        urllib.request.urlopen(f"{os.environ['PREFECT_API_URL']}/health", timeout=_START_SECONDS).close()
    except OSError as error:
        raise _not_started() from error


def _not_started() -> RunError:
    home = Path(os.environ["PREFECT_HOME"])
    lines = (home / "server.log").read_text(errors="replace").strip().splitlines() or [f"Is the disk of {home} full?"]
    return RunError(f"the Prefect server did not start. {lines[-1]}")
