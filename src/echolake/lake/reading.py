"""Read a finished store lazily. Zarr would read a missing shard as NaN; here it is an error."""

import asyncio
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn, Protocol

import zarr.abc.store
from fsspec.implementations.local import LocalFileSystem
from zarr.abc.store import ByteRequest, OffsetByteRequest, RangeByteRequest
from zarr.core.buffer import Buffer, BufferPrototype


class Files(Protocol):
    """The files of one store."""

    @property
    def place(self) -> str: ...

    def read(self, name: str, start: int | None = None, end: int | None = None) -> bytes | None:
        """Part of a file, or none if the store has no such file. A negative `start` counts from its end."""


@dataclass(frozen=True)
class Folder:
    """A store in a study's folder, which a run may change while it is open."""

    path: Path
    metadata: bytes  # its `zarr.json` when it was opened, which holds its seal

    @property
    def place(self) -> str:
        return str(self.path)

    def read(self, name: str, start: int | None = None, end: int | None = None) -> bytes | None:
        content = _read(self.path / name, start, end)
        # A run takes the seal off before it changes anything else, so this check must follow the read.
        if _read(self.path / "zarr.json") != self.metadata:
            raise OSError(f"{self.path} has changed since it was opened. Open the lake again.")
        return content


def _read(path: Path, start: int | None = None, end: int | None = None) -> bytes | None:
    try:
        return bytes(LocalFileSystem().cat_file(str(path), start, end))
    except FileNotFoundError:
        return None


class Strict(zarr.abc.store.Store):
    """`Files` as Zarr takes them. A store's metadata are consolidated, so that nothing need be listed."""

    supports_writes = supports_deletes = supports_listing = False

    def __init__(self, files: Files) -> None:
        super().__init__(read_only=True)
        self.files = files

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Strict) and self.files == other.files

    async def get(self, key: str, prototype: BufferPrototype, byte_range: ByteRequest | None = None) -> Buffer | None:
        if isinstance(byte_range, RangeByteRequest):
            span = [byte_range.start, byte_range.end]
        elif isinstance(byte_range, OffsetByteRequest):
            span = [byte_range.offset]
        else:
            span = [-byte_range.suffix] if byte_range else []
        content = await asyncio.to_thread(self.files.read, key, *span)
        if content is None and key.split("/")[1:2] == ["c"]:
            raise OSError(f"{self.files.place} lacks the file {key}. `dvc pull` or `echolake run` restores it.")
        return None if content is None else prototype.buffer.from_bytes(content)

    async def get_partial_values(
        self, prototype: BufferPrototype, key_ranges: Iterable[tuple[str, ByteRequest | None]]
    ) -> list[Buffer | None]:
        return [await self.get(key, prototype, byte_range) for key, byte_range in key_ranges]

    async def exists(self, key: str) -> bool:
        return await asyncio.to_thread(self.files.read, key, 0, 1) is not None

    def _refuse(self, *_: Any) -> NoReturn:
        raise NotImplementedError("The lake is open for reading by name only.")

    set = delete = list = list_prefix = list_dir = _refuse  # type: ignore[assignment]
