"""One stimulus through one network."""

from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

from numpy.typing import NDArray

from echolake import media
from echolake.networks.avhubert.front_ends import DECODED, FPS, picture
from echolake.networks.named import Named
from echolake.networks.network import Network
from echolake.networks.precomputed import Precomputed
from echolake.schemas.settings import Context
from echolake.schemas.study import count_samples
from echolake.schemas.tables import Sound
from echolake.tasks.job import Job, lake_task

_MOST_KEPT = 600 * FPS  # pictures, in 140 MB


@lru_cache(maxsize=1)
def _load(model: Named, seed: int | None, root: Path, content: str) -> Network:
    """A worker keeps the last network, since a model's jobs are submitted together. Its `content` may change."""
    network = model.load(root)
    return network if seed is None else network.untrained(seed)


def _shown(video: Path, count: int, loop: bool) -> Iterable[NDArray]:
    return map(picture, media.video_at(video, DECODED, FPS, count, loop))


@lru_cache(maxsize=1)
def _kept(video: Path, count: int, loop: bool, content: str) -> list[NDArray]:
    """And the last video, since the stimuli that share one follow each other."""
    return list(_shown(video, count, loop))


@lake_task
def compute(
    job: Job,
    model: Named | Precomputed,
    depth: int | None,
    rate: float,
    length: int,
    seed: int | None = None,
    context: Context = Context(),
    sound: Sound = Sound(),
    video: Path | None = None,
    loop: bool = False,
) -> None:
    """With a `seed`, the network has untrained weights."""
    if isinstance(model, Precomputed):
        embedding = model.embed(length, rate)
    else:
        inputs = next(iter(job.marks.values()))["inputs"]
        network = _load(model, seed, job.lake.parent, str(inputs["model"]))
        mixture = media.read_sound(sound)
        count = count_samples(len(mixture.audio) / mixture.sfreq, FPS)
        frames: Iterable[NDArray] | None = None
        if video and "video" in network.modalities:
            frames = _kept(video, count, loop, inputs["video"]) if count <= _MOST_KEPT else _shown(video, count, loop)
        embedding = network.embed(mixture.audio, mixture.sfreq, frames, rate, **dict(context))
    embedding = embedding.isel(layer=slice(depth), frame=slice(length))
    job.write(embedding.to_dataset().assign(length=embedding.sizes["frame"]))
