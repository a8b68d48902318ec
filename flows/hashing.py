"""Hand DVC the hashes of a study's big inputs. It would else read them all once more."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from echolake.lake.fingerprint import Hasher

BIG = 50_000_000  # bytes; for less, opening DVC's repository takes longer than it saves


def hand_over(root: Path, files: Iterable[Path], hasher: Hasher) -> None:
    """Put what `hasher` knows of these files where DVC looks first. What fails here, DVC does or reports itself."""
    if not (big := [file for file in files if file.stat().st_size >= BIG]):
        return
    from dvc.exceptions import DvcException
    from dvc.repo import Repo
    from dvc_data.hashfile.hash_info import HashInfo

    with suppress(OSError, DvcException), Repo(str(root)) as repo:
        for file in big:
            # Its size and time are taken first, so that a change meanwhile voids the entry.
            info = repo.fs.info(str(file))
            if md5 := hasher.remembered(file):
                repo.state.save(str(file), repo.fs, HashInfo("md5", md5), info)
