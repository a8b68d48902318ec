"""The process of echolake's own Prefect server. It prints its address, and ends when its parent does."""

import asyncio
import contextlib
import gc
import os
import shutil
import socket
import sqlite3
import sys
import tempfile
import threading
from importlib.metadata import version
from pathlib import Path

import platformdirs


def _for_one_run() -> bool:
    return sys.argv[2] == "temporary"


def _end_with_parent() -> None:
    sys.stdin.buffer.read()
    # A run that was killed cannot remove its database, which names participants.
    if _for_one_run():
        shutil.rmtree(os.environ["PREFECT_HOME"], ignore_errors=True)
    os._exit(0)


def _create_database(path: Path) -> None:
    """Prefect's migrations take 5 s, so the empty database that they make is kept for the next run."""
    from prefect.server.database import provide_database_interface

    kept = platformdirs.user_cache_path("echolake") / f"prefect-{version('prefect')}.db"
    if kept.is_file():
        shutil.copyfile(kept, path)
        return
    asyncio.run(provide_database_interface().create_db())
    with contextlib.suppress(OSError, sqlite3.Error), contextlib.closing(sqlite3.connect(path)) as database:
        kept.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=kept.parent) as drafts:
            database.execute("VACUUM INTO ?", [f"{drafts}/empty.db"])
            Path(drafts, "empty.db").replace(kept)


def main() -> None:
    threading.Thread(target=_end_with_parent, daemon=True).start()
    # Requests wait in this socket's queue until the server is up.
    listener = socket.create_server(("127.0.0.1", int(sys.argv[1])), backlog=512)
    os.environ["PREFECT_API_URL"] = f"http://127.0.0.1:{listener.getsockname()[1]}/api"
    print(os.environ["PREFECT_API_URL"], flush=True)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())

    # The imports make a million objects and no garbage.
    gc.disable()
    import uvicorn
    from prefect.server.api.server import create_app

    if _for_one_run():
        _create_database(Path(os.environ["PREFECT_HOME"], "prefect.db"))
    # Nobody reads the records of a server that is gone after the run, so it needs none of the services that keep them.
    app = create_app(ephemeral=_for_one_run(), webserver_only=_for_one_run())
    gc.freeze()
    gc.enable()
    uvicorn.Server(uvicorn.Config(app, log_level="error")).run([listener])


if __name__ == "__main__":
    main()
