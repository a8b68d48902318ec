"""Hashes of what a partition is made from: files by content, settings by value, code by source."""

import contextlib
import hashlib
import importlib.util
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from echolake.schemas.problems import reading
from echolake.schemas.tables import UNREAD

_BIG = 1_000_000  # bytes from which a file's hash is remembered by its size and times
_READERS = 4
# These modules store results or word messages, and change no number.
_NOT_COMPUTING = ("echolake.lake", "echolake.tasks.job", "echolake.schemas.problems")
# Parsing the sources would take half of a run that has nothing to do.
_IMPORT = re.compile(r"^ *from (echolake[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]


def work_folder(root: Path) -> Path:
    """A study's folder for what is neither input nor result, which git ignores."""
    folder = root / ".echolake"
    folder.mkdir(exist_ok=True)
    if not (ignore := folder / ".gitignore").is_file() or not ignore.stat().st_size:
        ignore.write_text("*\n")
    return folder


def parts(path: Path) -> list[Path]:
    """The files that a path stands for: a model's folder, or a recording that is kept in several."""
    if path.is_dir():
        return sorted(child for child in path.iterdir() if child.is_file() and not child.name.startswith("."))
    others = []
    if not path.is_file():
        return []
    if path.suffix.lower() == ".vhdr":
        named = re.findall(rb"^(?:Data|Marker)File=(.+?)\s*$", path.read_bytes(), re.MULTILINE)
        others = [path.parent / name.decode(errors="replace") for name in named]
        others += [path.with_suffix(suffix) for suffix in (".eeg", ".vmrk")]
    elif path.suffix.lower() == ".set":
        others = [path.with_suffix(".fdt")]
    elif path.suffix.lower() == ".fif":
        pattern = re.escape(path.stem).replace("split\\-01", r"split-\d+") + r"(-\d+)?\.fif"
        others = sorted(other for other in path.parent.iterdir() if re.fullmatch(pattern, other.name))
    return [file for file in dict.fromkeys([path, *others]) if file.is_file()]


def paths_in(value: Any) -> Iterator[Path]:
    """The paths anywhere in a task's arguments."""
    if isinstance(value, Path):
        yield value
    elif isinstance(value, BaseModel | Mapping | list | tuple):
        for entry in value if isinstance(value, list | tuple) else dict(value).values():
            yield from paths_in(entry)


def stamps(path: Path) -> list[list[int]]:
    """The size and times of each file that a path stands for. Whatever changes its content changes these."""
    return [_stamp(file) for file in parts(path)]


def _stamp(file: Path) -> list[int]:
    status = file.stat()
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns]


def relative(path: Path, root: Path) -> str:
    """A path as seen from the study, if it lies inside."""
    return (path.relative_to(root) if path.is_relative_to(root) else path).as_posix()


class Hasher:
    """Turns a task's arguments into JSON that does not depend on where the study lies."""

    def __init__(self, root: Path, memo: str = "md5.json", big: int = _BIG) -> None:
        """The work folder's file `memo` remembers the hashes of files of `big` bytes or more."""
        self._root, self._memo, self._least = root, memo, big
        self._seen: dict[Path, str] = {}
        self.stamps: dict[Path, list[list[int]]] = {}  # of each path, just before it was hashed
        self.names: dict[str, str] = {}  # a path that has each hash
        self._big: dict[str, list[Any]] = {}
        with contextlib.suppress(OSError, ValueError):
            self._big = json.loads((root / ".echolake" / memo).read_bytes())

    def save(self) -> None:
        """Remember the big files' hashes, unless the study is read-only."""
        with contextlib.suppress(OSError):
            (work_folder(self._root) / self._memo).write_text(json.dumps(self._big))

    def read_ahead(self, paths: Iterable[Path]) -> None:
        """Hash the big ones among these files side by side. One that cannot be read is left for `content` to name."""

        def read(path: Path) -> None:
            with contextlib.suppress(OSError):
                for file, stamp in zip(parts(path), stamps(path), strict=False):
                    if stamp[0] >= self._least:
                        self._file(file, stamp)

        with ThreadPoolExecutor(_READERS) as pool:
            list(pool.map(read, {*paths} - self._seen.keys()))

    def content(self, path: Path) -> str:
        if path not in self._seen:
            with reading(path, "a file"):
                self.stamps[path] = stamps(path)
                hashes = [self._file(*entry) for entry in zip(parts(path), self.stamps[path], strict=True)]
            self._seen[path] = "md5:" + "+".join(hashes)
            self.names[self._seen[path]] = relative(path, self._root)
        return self._seen[path]

    def remembered(self, file: Path) -> str | None:
        """The hash of a big file that has not changed since it was read."""
        return self._known(file, _stamp(file))

    def _key(self, file: Path) -> str:
        return relative(Path(os.path.normpath(file)), self._root)

    def _known(self, file: Path, stamp: list[int]) -> str | None:
        known = self._big.get(self._key(file))
        return str(known[-1]) if known and known[:-1] == stamp else None

    def _file(self, path: Path, stamp: list[int]) -> str:
        """DVC's own hash, so that a recording is read once for both."""
        if known := self._known(path, stamp):
            return known
        with path.open("rb") as file:
            result = hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()
        if stamp[0] >= self._least:
            self._big[self._key(path)] = [*stamp, result]
        return result

    def describe(self, value: Any, read: bool = True) -> Any:
        if isinstance(value, Path):
            return self.content(value) if read else UNREAD
        if isinstance(value, BaseModel | Mapping):
            return {key: self.describe(entry, read) for key, entry in dict(value).items()}
        if isinstance(value, list | tuple):
            return [self.describe(entry, read) for entry in value]
        return value


@cache
def _source(module: str) -> Path | None:
    """Where one of echolake's modules lies. Only its top package is looked up, which imports nothing."""
    top, *rest = module.split(".")[1:]
    spec = importlib.util.find_spec(f"echolake.{top}")
    if spec is None or spec.origin is None or not rest:
        return Path(spec.origin) if spec and spec.origin else None
    path = Path(spec.origin).parent.joinpath(*rest)
    options = (path / "__init__.py", path.with_suffix(".py")) if spec.submodule_search_locations else ()
    return next((option for option in options if option.is_file()), None)


@cache
def _imports(module: str) -> frozenset[str]:
    found = set()
    for origin, imported in _IMPORT.findall(Path(str(_source(module))).read_text(encoding="utf-8")):
        names = (f"{origin}.{name}" for name in re.findall(r"[(,]\s*(\w+)", f",{imported}"))
        found |= {name if _source(name) else origin for name in names}
    return frozenset(name for name in found if name != "echolake" and not name.startswith(_NOT_COMPUTING))


def modules(module: str) -> list[str]:
    """A module, and all of echolake's that it imports, directly or not."""
    reached, frontier = set(), {module}
    while frontier:
        reached |= frontier
        frontier = {name for source in frontier for name in _imports(source)} - reached
    return sorted(reached)


@cache
def code(module: str) -> str:
    """The hash of the source that a module runs, with the templates that lie beside it."""
    files = [Path(str(_source(name))) for name in modules(module)]
    files += sorted({own for file in files for kind in ("html", "css", "js") for own in file.parent.glob(f"*.{kind}")})
    return digest([file.read_text(encoding="utf-8") for file in files])
