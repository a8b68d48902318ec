"""Find pretrained models, in a folder or on the Hugging Face hub. The hub is asked only for what its cache lacks."""

import json
import threading
from pathlib import Path
from typing import Any

from echolake.schemas.problems import InputError, reading
from echolake.schemas.settings import Frozen

_WEIGHTS = ("model*.safetensors", "pytorch_model*.bin")  # in order of preference
# Workers may have threads, which take turns at networks: transformers swaps its own module while it is imported,
# patches torch while it loads, and in a forward pass draws from the generator that seeds untrained weights.
TURN = threading.RLock()


class Pretrained(Frozen):
    """One exact model: a folder, a checkpoint's file, or a hub name with its commit."""

    source: Path | str
    commit: str | None = None

    @property
    def is_checkpoint(self) -> bool:
        return isinstance(self.source, Path) and self.source.is_file()

    def config(self) -> dict[str, Any]:
        if isinstance(self.source, Path):
            path = self.source / "config.json"
        else:
            path = download(self.source, "config.json", self.commit)
        with reading(path, "a transformers configuration"):
            return dict(json.loads(path.read_bytes()))

    def folder(self) -> Path:
        """The folder with the model's files, downloaded if need be."""
        if isinstance(self.source, Path):
            return self.source
        from huggingface_hub import snapshot_download
        from huggingface_hub.utils import disable_progress_bars

        for weights in _WEIGHTS:
            wanted = ["*.json", "merges.txt", "tokenizer.model", weights]
            try:
                with disable_progress_bars():
                    folder = Path(snapshot_download(self.source, revision=self.commit, allow_patterns=wanted))
            except OSError as error:
                raise _unavailable(self.source, error) from error
            if _has_weights(folder):
                return folder
        raise InputError(f"'{self.source}' has no PyTorch weights on the hub. Name another model.")

    def load(self, architecture: str) -> Any:
        """The network as the transformers class of that name, in float32, for inference, on a GPU if there is one."""
        import torch

        with TURN, reading(self.source, "a transformers model"):
            model, report = _transformers(architecture).from_pretrained(
                self.folder(),
                dtype=torch.float32,
                weights_only=True,
                trust_remote_code=False,
                output_loading_info=True,
            )
        # transformers fills missing weights at random. Only training reads `masked_spec_embed`.
        missing = sorted(key for key in report["missing_keys"] if not key.endswith("masked_spec_embed"))
        if missing:
            raise InputError(f"'{self.source}' lacks weights such as {missing[0]}. Name a model that has them.")
        return model.eval().to("cuda" if torch.cuda.is_available() else "cpu")

    def preprocessor(self, kind: str) -> Any:
        """The model's tokenizer or feature extractor, as that transformers class."""
        with TURN, reading(self.source, "a transformers model with its tokenizer or feature extractor"):
            return _transformers(kind).from_pretrained(self.folder(), trust_remote_code=False)


def _transformers(name: str) -> Any:
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    return getattr(transformers, name)


def _has_weights(folder: Path) -> bool:
    """Whether one kind of weights is there in whole: a single file, or each file that its index names."""
    for pattern in _WEIGHTS:
        single = folder / pattern.replace("*", "")
        index = single.with_name(f"{single.name}.index.json")
        parts = json.loads(index.read_bytes())["weight_map"].values() if index.is_file() else [single.name]
        if all((folder / part).is_file() for part in parts):
            return True
    return False


def _unavailable(name: str, error: Exception) -> InputError:
    return InputError(
        f"'{name}' is no folder here, and the Hugging Face hub did not supply it ({type(error).__name__}). "
        "Check the name and the connection, or give the path of a folder that holds the model."
    )


def download(name: str, file: str, revision: str | None = None) -> Path:
    """One file of a model on the hub."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    try:
        cached = try_to_load_from_cache(name, file, revision=revision)
        return Path(cached if isinstance(cached, str) else hf_hub_download(name, file, revision=revision))
    except (OSError, ValueError) as error:
        raise _unavailable(name, error) from error


def resolve(
    source: str | Path | Pretrained, revision: str | None = None, base: Path = Path(), checkpoint: bool = False
) -> Pretrained:
    """Pin a model, given as a hub name or as a path relative to `base`. It may be a file if it is a `checkpoint`."""
    if isinstance(source, Pretrained):
        return source
    path = base / Path(str(source).replace("\\", "/")).expanduser()
    if path.is_dir():
        if not _has_weights(path):
            raise InputError(f"{path} holds no weights. Name a folder written by transformers' save_pretrained.")
        return Pretrained(source=path.resolve())
    if path.exists():
        if not checkpoint:
            raise InputError(f"{path} is a file. Name a folder written by transformers' save_pretrained.")
        return Pretrained(source=path.resolve())
    # A mistyped path must not travel to the hub as a name.
    if (
        isinstance(source, Path)
        or source.count("/") > 1
        or path.suffix in (".pt", ".pth", ".py")
        or (path.parent != base and path.parent.is_dir())
    ):
        raise InputError(f"{path} does not exist. Correct the path.")
    return Pretrained(source=source, commit=download(source, "config.json", revision).parent.name)
