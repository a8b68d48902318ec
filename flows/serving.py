"""Register a study's scheduled deployment, and run it until stopped."""

import logging
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from echolake.flows import runtime
from echolake.flows.locks import locked
from echolake.flows.starting import deployment_name
from echolake.lake.fingerprint import work_folder
from echolake.schemas.problems import InputError, Problems, RunError
from echolake.study.settings import read_settings


def serve(folder: Path, cron: str, timezone: str | None, port: int, parameters: dict[str, Any]) -> None:
    """The server is the one at PREFECT_API_URL, or else a local one that keeps its history in the study's folder."""
    root, problems = folder.resolve(), Problems()
    read_settings(root, problems)
    problems.raise_any()
    with locked(root, "server"), _server(root, port) as own:
        import httpx
        from prefect.client.schemas.schedules import CronSchedule
        from prefect.types.entrypoint import EntrypointType
        from pydantic import ValidationError

        from echolake.flows.scheduled import refresh

        try:
            schedule = CronSchedule(cron=cron, timezone=timezone or "UTC")
        except ValidationError as error:
            raise InputError(
                f"--cron '{cron}' or --timezone '{timezone or 'UTC'}' is not valid. Give five fields, such as "
                "'0 2 * * *', and a zone such as Europe/Berlin."
            ) from error
        if own:
            runtime.await_server()
        address, name = os.environ["PREFECT_API_URL"], deployment_name(root)
        print(f"Serving echolake/{name} at {address.removesuffix('/api')}. Ctrl-C stops it.", flush=True)
        if own:
            print(f"The server's password is in {own}", flush=True)
        # While a run goes on, the runner says at each poll that later ones must wait.
        logging.getLogger("prefect.runner").setLevel(logging.WARNING)
        try:
            refresh.serve(
                name,
                schedules=[schedule],
                parameters={"study": str(root), **parameters},
                entrypoint_type=EntrypointType.MODULE_PATH,
                limit=1,
                print_starting_message=False,
            )
        except (httpx.HTTPError, RuntimeError) as error:
            raise RunError(f"the Prefect server at {address} did not take the deployment: {error}") from error


@contextmanager
def _server(root: Path, port: int) -> Iterator[Path | None]:
    """Yield the file with the password, if the server is echolake's own."""
    if os.environ.get("PREFECT_API_URL"):
        yield None
        return
    home = work_folder(root) / "prefect"
    home.mkdir(exist_ok=True)
    home.chmod(0o700)
    password = home / "password"
    if not password.is_file() or not password.stat().st_size:
        password.write_text(f"echolake:{secrets.token_hex(16)}")
    with runtime.server(home, password.read_text().strip(), port):
        yield password
