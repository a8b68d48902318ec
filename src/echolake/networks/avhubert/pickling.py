"""fairseq's pickles, read and written without fairseq and without running any code of a file's."""

import os
import pickle
import threading
import zipfile
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch

from echolake.schemas.problems import InputError, listing

MAX_BYTES = 20 * 10**9  # LARGE, with its optimiser, has 6 GB
_ALLOWING = threading.Lock()  # torch has one list of allowed classes for all threads


class Inert:
    """Stands in for a class that fairseq pickles beside the weights, and only keeps its state."""

    original: str

    def __init__(self, state: Any) -> None:
        self.state = state

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def __getstate__(self) -> Any:
        return self.state


class Dictionary(Inert):
    original = "fairseq.data.dictionary.Dictionary"


class Tokenizer(Inert):
    original = "fairseq.data.encoders.sentencepiece_bpe.SentencepieceBPE"


class Pieces(Inert):
    original = "sentencepiece.SentencePieceProcessor"


_STAND_INS: dict[str, Any] = {own.original: own for own in (Dictionary, Tokenizer, Pieces)}


def require_size(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(f"{path} holds more than the limit of {MAX_BYTES // 10**9} GB. Is it the right file?")


def load(path: Path) -> Any:
    """Tensors are mapped from the file."""
    if not zipfile.is_zipfile(path):
        raise InputError(f"{path} is not a whole PyTorch checkpoint. Unpack it, or download it again.")
    with zipfile.ZipFile(path) as archive:
        require_size(path, sum(own.file_size for own in archive.infolist()))
    with _ALLOWING:
        if refused := set(torch.serialization.get_unsafe_globals_in_checkpoint(path)) - set(_STAND_INS):
            raise InputError(
                f"{path} holds pickled {listing(sorted(refused))}, which could run code. Save it again with only "
                "its 'model' and, as plain dictionaries, its 'cfg'. Or, if you trust it, run it through fairseq."
            )
        with torch.serialization.safe_globals([(own, name) for name, own in _STAND_INS.items()]):
            return torch.load(path, map_location="cpu", weights_only=True, mmap=True)


class _Pickler(pickle._Pickler):
    """Writes a stand-in under its original's name."""

    def save_global(self, obj: Any, name: str | None = None) -> None:
        if obj in _STAND_INS.values():
            module, _, name = obj.original.rpartition(".")
            self.write(pickle.GLOBAL + f"{module}\n{name}\n".encode())  # type: ignore[attr-defined]
        else:
            super().save_global(obj, name)  # type: ignore[misc]


def save(contents: Any, path: Path) -> None:
    """The file is whole or as it was, also after a power cut."""
    draft = path.with_name(f".{path.name}.draft")
    try:
        with draft.open("wb") as file:
            torch.save(contents, file, SimpleNamespace(__name__="pickle", Pickler=_Pickler))
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except RuntimeError as error:
        # torch hides a full disk behind an error of its own.
        raise error.__context__ or error from None
    finally:
        draft.unlink(missing_ok=True)
