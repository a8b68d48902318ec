"""Keep two processes from the same work. The system releases a lock when its process ends, however it does."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

import filelock

from echolake.lake.fingerprint import work_folder
from echolake.schemas.problems import InputError
from echolake.study.settings import settings_path


class Busy(InputError):
    """Another process holds the lock."""


@contextmanager
def holding(path: Path, otherwise: str) -> Iterator[None]:
    lock = filelock.FileLock(path, blocking=False)
    try:
        lock.acquire()
    except filelock.Timeout as error:
        raise Busy(f"{otherwise} Wait for it to end.") from error
    try:
        yield
    finally:
        lock.release()


def locked(folder: Path, holder: str = "run") -> AbstractContextManager[None]:
    """Hold a study."""
    root = settings_path(folder.absolute()).parent
    return holding(work_folder(root) / f"{holder}.lock", f"another {holder} is at work in {root}.")
