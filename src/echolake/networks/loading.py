"""Load a network, or describe it, whatever runs it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from echolake import hub
from echolake.networks.families import FAMILIES
from echolake.networks.network import Network
from echolake.schemas.problems import InputError, listing
from echolake.schemas.settings import ModelSettings, Precision

if TYPE_CHECKING:
    from echolake.networks.fairseq.network import Process


@dataclass(frozen=True)
class Description:
    layers: int
    width: int
    modalities: tuple[str, ...] = ("audio",)
    sees: bool = False

    def given(self, modalities: Sequence[str] | None, pretrained: hub.Pretrained) -> Description:
        if "video" in (modalities or ()) and not self.sees:
            raise InputError(f"'{pretrained.source}' only hears. Leave 'video' out of its modalities.")
        return replace(self, modalities=tuple(modalities or self.modalities))


def _config(pretrained: hub.Pretrained) -> dict[str, Any]:
    config = pretrained.config()
    if config.get("model_type") not in FAMILIES:
        raise InputError(
            f"'{pretrained.source}' is a model of type {config.get('model_type')}. Name one of: {listing(FAMILIES)}."
        )
    return config


def _start(pretrained: hub.Pretrained, fairseq: Path, user_dir: Path | None) -> tuple[Process, Description]:
    from echolake.networks.fairseq.network import Process

    if not pretrained.is_checkpoint:
        raise InputError(f"fairseq reads checkpoints, and '{pretrained.source}' is no file. Name one.")
    process = Process(Path(pretrained.source), fairseq, user_dir)
    facts = process.facts
    return process, Description(facts["layers"], facts["width"], tuple(facts["modalities"]), facts["sees"])


@lru_cache
def _ask_fairseq(pretrained: hub.Pretrained, fairseq: Path, user_dir: Path | None, changed: int) -> Description:
    """It has to load the model, so a run asks once for as long as the file has not `changed`."""
    return _start(pretrained, fairseq, user_dir)[1]


def describe(
    pretrained: hub.Pretrained,
    modalities: Sequence[str] | None = None,
    fairseq: Path | None = None,
    user_dir: Path | None = None,
) -> Description:
    """What a model would give with these `modalities`."""
    path = Path(pretrained.source)
    if fairseq:
        found = _ask_fairseq(pretrained, fairseq, user_dir, pretrained.is_checkpoint and path.stat().st_ctime_ns)
    elif pretrained.is_checkpoint:
        from echolake.networks.avhubert.checkpoint import Checkpoint

        checkpoint = Checkpoint.read(path)
        found = Description(checkpoint.shape.layers, checkpoint.shape.width, checkpoint.modalities, sees=True)
    else:
        config = _config(pretrained)
        found = Description(*(config[key] for key in FAMILIES[config["model_type"]][1:]))
    return found.given(modalities, pretrained)


def load(
    source: str | Path | hub.Pretrained,
    revision: str | None = None,
    modalities: Sequence[str] | None = None,
    precision: Precision = "float32",
    fairseq: str | Path | None = None,
    user_dir: str | Path | None = None,
) -> Network:
    """Load a network by its name on the Hugging Face hub, from transformers' folder, or from AV-HuBERT's file.

    AV-HuBERT's `modalities` are `audio`, `video` or both; by default, those that it was last trained on.
    With `fairseq`, the interpreter of an environment that has it, that loads the file, and runs any code in it.
    """
    paths = {name: own and str(own) for name, own in (("fairseq", fairseq), ("user_dir", user_dir))}
    try:
        settings = ModelSettings.model_validate(
            {"source": "-", "modalities": modalities, "precision": precision} | paths
        )
    except ValueError as error:
        raise InputError(
            "modalities are 'audio' and 'video', and precision is 'float32' or 'bfloat16'. fairseq runs in float32, "
            "and only it has a user_dir."
        ) from error
    pretrained = hub.resolve(source, revision, checkpoint=True)
    network: Network
    if fairseq:
        from echolake.networks.fairseq import network as remote

        process, found = _start(pretrained, Path(fairseq), Path(user_dir) if user_dir else None)
        network = remote.load(process, found.given(settings.modalities, pretrained).modalities)
    elif pretrained.is_checkpoint:
        from echolake.networks.avhubert.network import AvHubert

        network = AvHubert(Path(pretrained.source), settings.modalities)
    else:
        describe(pretrained, settings.modalities)
        network = FAMILIES[_config(pretrained)["model_type"]][0](pretrained)
    network.precision = precision
    return network
