"""Put an utterance into a scene, as it is loaded."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from echolake import media
from echolake.networks.avhubert.front_ends import DECODED, FPS, PICTURE, SFREQ, picture
from echolake.schemas.finetuning import CorpusSettings, Scene, Utterance
from echolake.schemas.problems import InputError
from echolake.schemas.study import count_samples

_STEP = SFREQ // FPS  # samples of sound in a frame


def incongruence(heard: Scene, seen: Scene) -> int:
    """2 for another class, 1 for another recording of the same class, and 0 for the same recording."""
    return 0 if heard.recording == seen.recording else 1 + (heard.kind != seen.kind)


def _frames(scene: Scene) -> int:
    return int(scene.seconds * FPS + 1e-6)


@dataclass(frozen=True)
class SceneCache:
    """Scenes as the network takes them. Decoding large pictures for every clip would starve a GPU."""

    folder: Path
    hashes: Mapping[Path, str]  # of each file's content

    def _path(self, scene: Scene, part: str) -> Path:
        return self.folder / f"{self.hashes[getattr(scene, part)]}-{_frames(scene)}.{part}.npy"

    def fill(self, scene: Scene, video: bool) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        frames = _frames(scene)
        for part in ["noise", "video"][: 1 + video]:
            if (path := self._path(scene, part)).exists():
                continue
            if part == "noise":
                stored = np.resize(media.read_audio(scene.noise, SFREQ)[0], (frames, _STEP))
                if not stored.any():
                    raise InputError(f"{scene.noise} is silent. Name another noise.")
                rows, shape, dtype = iter(stored), (frames, _STEP), stored.dtype
            else:
                shown = media.video_at(scene.video, DECODED, FPS, frames, scene.filmed < scene.seconds - media.SLACK)
                rows, shape, dtype = map(picture, shown), (frames, PICTURE, PICTURE), np.dtype(np.uint8)  # type: ignore[assignment]
            draft = path.with_suffix(f".{os.getpid()}-{id(scene)}.draft")
            with draft.open("wb") as file:
                np.lib.format.write_array_header_1_0(file, {"descr": dtype.str, "fortran_order": False, "shape": shape})
                file.writelines(row.tobytes() for row in rows)
            draft.replace(path)

    def cut(self, scene: Scene, part: str, first: int, frames: int) -> NDArray:
        """Frames of the scene's `noise` or `video`. Both start again together."""
        stored = np.load(self._path(scene, part), mmap_mode="r")
        return stored[(first + np.arange(frames)) % len(stored)]


@dataclass(frozen=True)
class Clip:
    audio: NDArray  # at 16 kHz
    pictures: NDArray | None  # uint8 (frame, 96, 96)


@dataclass(frozen=True)
class Mixer:
    scenes: Sequence[Scene]
    cache: SceneCache
    settings: CorpusSettings
    video: bool

    def _draw(self, scenes: Sequence[Scene], frames: int, rng: np.random.Generator) -> tuple[Scene, int]:
        """A scene, the more often the longer it is, and a frame to start from."""
        lengths = np.array([_frames(scene) for scene in scenes])
        index = rng.choice(len(scenes), p=lengths / lengths.sum())
        return scenes[index], int(rng.integers(max(0, _frames(scenes[index]) - frames) + 1))

    def clip(self, utterance: Utterance, rng: np.random.Generator, noisy: float) -> Clip:
        """`noisy` is the chance that it gets its noise. The sound is the same with any video, or none."""
        speech = media.read_audio(utterance.speech, SFREQ, utterance.start, utterance.end)[0]
        if not speech.any():
            raise InputError(f"{utterance.speech} is silent from {utterance.start:g} s. Remove it from the corpus.")
        frames, noise = count_samples(len(speech) / SFREQ, FPS), np.zeros(0)
        snr, mixed = rng.uniform(*self.settings.snr), rng.random() < noisy
        for _ in range(100):
            scene, first = self._draw(self.scenes, frames, rng)
            if (noise := self.cache.cut(scene, "noise", first, frames).ravel()[: len(speech)]).any():
                break
        audio = media.mix(speech, noise, SFREQ, snr).audio if mixed else speech
        if not self.video:
            return Clip(audio, None)
        if self.settings.video == "incongruent":
            most = max(incongruence(scene, other) for other in self.scenes)
            scene, first = self._draw(
                [other for other in self.scenes if incongruence(scene, other) == most], frames, rng
            )
        return Clip(audio, self.cache.cut(scene, "video", first, frames))
