"""The stores of any git revision, read from DVC's cache or remote with no checkout.

Each file's object is looked up once, from `dvc.lock`. DVC's own file system is not safe among threads, and
reports an object that the remote lacks as a file that does not exist.
"""

import json
import re
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fsspec.implementations.local import LocalFileSystem
from ruamel.yaml import YAML

from echolake.lake.tools import git, git_answer
from echolake.schemas.problems import InputError, RunError


@dataclass(frozen=True)
class Objects:
    """DVC's cache and remote, each as an fsspec file system and a folder in it."""

    places: tuple[tuple[Any, str], ...]

    def read(self, md5: str, what: str, start: int | None = None, end: int | None = None) -> bytes:
        for system, folder in self.places:
            try:
                return bytes(system.cat_file(f"{folder}/files/md5/{md5[:2]}/{md5[2:]}", start=start, end=end))
            except FileNotFoundError:
                continue
        raise OSError(f"{what} is neither in DVC's cache nor on a default remote. Whoever made it must `dvc push` it.")


@dataclass(frozen=True)
class Versioned:
    """One store at one revision."""

    place: str
    hashes: dict[str, str]  # by file
    objects: Objects

    def read(self, name: str, start: int | None = None, end: int | None = None) -> bytes | None:
        if name not in self.hashes:
            return None
        return self.objects.read(self.hashes[name], f"{name} of {self.place}", start, end)


def is_repository(study: str) -> bool:
    """Whether this is the address of a git repository, rather than a study's folder.

    >>> [is_repository(text) for text in ("https://example.org/a", "git@example.org:a", "/srv/a.git", "a")]
    [True, True, True, False]
    """
    return bool(re.match(r"\w[\w+]+://|[\w.-]+@[\w.-]+:", study)) or study.rstrip("/").endswith(".git")


def stores_at(study: str, rev: str) -> dict[str, Versioned]:
    with _folder(study) as root:
        names = (
            git_answer(root, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{name}^{{commit}}")
            for name in (rev, f"origin/{rev}")
        )
        if not (commit := next(filter(None, names), None)):
            raise InputError(f"{study} has no git revision '{rev}'. Name a commit, a tag or a branch.")
        if not (lock := git_answer(root, "cat-file", "blob", f"{commit}:./dvc.lock")):
            raise InputError(f"{study} has no dvc.lock at '{rev}'. Name a revision that was committed after a run.")
        # The lock keeps the entries of stages that have left the pipeline.
        pipeline = git(root, "cat-file", "blob", f"{commit}:./dvc.yaml")
        in_use, locked = (YAML(typ="safe").load(text)["stages"] for text in (pipeline, lock))
        objects = _objects(root, foreign=is_repository(study))
    outs = [out for name in in_use if name in locked for out in locked[name].get("outs", [])]
    outs = [out for out in outs if out["path"].startswith("lake/") and out["md5"].endswith(".dir")]
    with ThreadPoolExecutor() as pool:
        listings = pool.map(lambda out: json.loads(objects.read(out["md5"], f"{out['path']} at {rev}")), outs)
    found: dict[str, dict[str, str]] = {}
    for out, entries in zip(outs, listings, strict=True):
        for entry in entries:
            store, inside, name = f"{out['path']}/{entry['relpath']}".removeprefix("lake/").partition(".zarr/")
            if inside:
                found.setdefault(store, {})[name] = entry["md5"]
    return {name: Versioned(f"lake/{name}.zarr at {rev}", hashes, objects) for name, hashes in found.items()}


@contextmanager
def _folder(study: str) -> Iterator[Path]:
    if not is_repository(study):
        if not Path(study).is_dir():
            raise InputError(f"the folder {study} does not exist. Correct the path.")
        yield Path(study).absolute()
        return
    with tempfile.TemporaryDirectory(prefix="echolake-") as clone:
        try:
            git(Path(), "clone", "--quiet", "--", study, clone)
        except RunError as error:
            raise InputError(str(error)) from error
        yield Path(clone)


def _objects(root: Path, foreign: bool) -> Objects:
    """Where the study's objects lie, by its present settings: an old revision may name no remote, or a gone one."""
    from dvc.config import Config
    from dvc.fs import get_cloud_fs

    config = Config(str(root / ".dvc"))
    places = [(LocalFileSystem(), config["cache"].get("dir") or str(root / ".dvc" / "cache"))]
    if name := config["core"].get("remote"):
        # An AWS settings file can name a program to run.
        for key in ("configpath", "credentialpath") if foreign else ():
            config["remote"].get(name.lower(), {}).pop(key, None)
        kind, options, folder = get_cloud_fs(config, name=name)
        places.append((LocalFileSystem() if kind.protocol == "local" else kind(**options).fs, folder.rstrip("/")))
    return Objects(tuple(places))
