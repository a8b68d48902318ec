"""A simulated study of the papers' design: speech in the noise of a scene, with that scene's picture or another's."""

import shutil
from importlib.resources import files
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile
from ruamel.yaml import YAML

from benchmarks.networks import PICTURE, SFREQ, write_base
from benchmarks.race import CHANNELS, CLIPS, MINUTES, SECONDS, Size
from benchmarks.recordings import EYES, MASTOIDS, write_recording
from echolake import media, simulate
from echolake.flows import starting
from echolake.schemas.settings import WORKING_RATE
from echolake.schemas.tables import Sound

SNR = 0
_WORDS = 2.5  # a second
_LABELS = 256  # the byte of a BDF file at which its channels' names begin, 16 bytes each


def write_study(root: Path, size: Size, rng: np.random.Generator) -> None:
    """The networks are AV-HuBERT BASE with random weights. A hiss that swells stands for the speech."""
    starting.init(root)
    text, drivers = files("echolake.demo").joinpath("passages.txt").read_text(encoding="utf-8").split(), []
    for clip in range(size.clips):
        speech, noise = root / f"speech{clip}.wav", root / f"noise{clip}.wav"
        soundfile.write(speech, simulate.scene_noise(size.seconds, SFREQ, 1000 + clip, 2000), SFREQ)
        soundfile.write(noise, simulate.scene_noise(size.seconds, SFREQ, clip), SFREQ)
        simulate.write_scene_video(size.seconds, clip, root / f"scene{clip}.mp4", PICTURE)
        count = round(_WORDS * (size.seconds - 1))
        onsets = ((np.arange(count) + rng.uniform(0, 0.6, count)) / _WORDS).round(3) + 0.0005
        spoken = np.roll(text, -rng.integers(len(text)))[:count]
        words = pd.DataFrame({"word": np.strings.strip(spoken, ".,;:"), "onset": onsets, "offset": onsets + 0.15})
        words.to_csv(root / f"words{clip}.csv", index=False, float_format="%.4f")
        own = simulate.drivers(media.read_sound(Sound(speech=speech, noise=noise, snr=SNR)), words)
        pause = round((MINUTES * 60 / (2 * CLIPS * SECONDS) - 1) * size.seconds * WORKING_RATE - 3.4 * WORKING_RATE)
        drivers.append({name: np.pad(values, (0, max(0, pause))) for name, values in own.items()})
    stimuli = pd.DataFrame(
        {
            "stimulus": f"clip{clip}_{condition}",
            "condition": condition,
            "speech": f"speech{clip}.wav",
            "noise": f"noise{clip}.wav",
            "snr": SNR,
            "video": f"scene{(clip + turn) % size.clips}.mp4",
            "words": f"words{clip}.csv",
            "trigger": 1 + turn * size.clips + clip,
        }
        for turn, condition in enumerate(("congruent", "incongruent"))
        for clip in range(size.clips)
    )
    stimuli.to_csv(root / "stimuli.tsv", sep="\t", index=False)
    write_recording(root / "raw/sim0.bdf", list(zip(stimuli["trigger"], 2 * drivers, strict=True)), rng)
    for number in range(1, size.participants):
        _relabelled(root / "raw/sim0.bdf", root / f"raw/sim{number}.bdf", rng)
    names = [f"sim{number}" for number in range(size.participants)]
    trials = pd.DataFrame({"participant": names, "eeg": [f"raw/{name}.bdf" for name in names]})
    trials.to_csv(root / "trials.tsv", sep="\t", index=False)
    for model in range(size.models):
        write_base(root / f"model{model}.pt", model)
    models = {f"model{model}": {"source": f"model{model}.pt"} for model in range(size.models)}
    settings = {"simulated": True, "preset": "paper", "eeg": {"reference": MASTOIDS, "eog": EYES}, "models": models}
    YAML().dump(settings, root / "study.yaml")


def _relabelled(source: Path, target: Path, rng: np.random.Generator) -> None:
    """Another participant: the same recording with its scalp channels' names in another order."""
    shutil.copyfile(source, target)
    rng.shuffle(np.memmap(target, "S16", "r+", _LABELS, CHANNELS))
