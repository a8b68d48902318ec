"""The kinds of simulated study, at their reduced size."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.fft
import xarray as xr

from benchmarks.error_rates import analysis, recordings, testing
from echolake.clock import times
from echolake.schemas.settings import Settings
from echolake.seeds import generator
from echolake.simulate.responses import time_course
from echolake.simulate.synthetic import FEATURES, RATE, Material

PARTICIPANTS, ITEMS, SECONDS = 8, 8, 12.0
CHANNELS = ("Fz", "C3", "Cz", "C4")
AMPLITUDE = 0.4  # of real responses, over that of the noise
ENVELOPE = ("speech_envelope",)
_KERNEL_LAGS = times(16, RATE)

# For each layer, the linguistic share of its signal. `unrelated` hears other stimuli than the listeners.
_EARLY = (0.05, 0.3, 0.75, 0.9, 0.95, 0.95)
NETWORKS = {
    "early": _EARLY,
    "twin": _EARLY,
    "late": (0.05, 0.05, 0.1, 0.3, 0.85, 0.95),
    "shallow": (0.05, 0.5, 0.95),
    "equal": (0.55,) * 3,
    "equal twin": (0.55,) * 3,
    "unrelated": (0.05, 0.5, 0.95),
}


@dataclass(frozen=True)
class Kind:
    """A population of studies."""

    amplitude: float
    pairs: Sequence[Sequence[str]]  # of networks that are compared; the second also stands for untrained weights
    stages: Sequence[str] = ("trf", "rsa", "predicted")
    drivers: Sequence[str] = FEATURES
    fitted: Sequence[str] = FEATURES
    removed: Sequence[str] = ENVELOPE
    preset: str = "standard"
    participant_count: int = PARTICIPANTS
    responder_count: int | None = None  # by default, all respond
    item_counts: Sequence[int] = (ITEMS,)  # of each condition; a shorter one has the first of the items
    seconds: float = SECONDS
    uneven: bool = True
    random_kernels: bool = False
    mixed_dimensions: bool = False  # whether each signal is spread over all of a layer's dimensions
    speech: str = "invented"  # or "alice"
    noise: str = "invented"  # or "dtu"


def build_settings(kind: Kind, seed: int) -> Settings:
    """Return the preset with a shorter range of lags, and fewer draws of each kind."""
    standard = kind.preset == "standard"
    reduced = {
        "trf": {"tmin": -0.08, "tmax": 0.4, "folds": 4, "surrogates": 10 if standard else 19, "floor_surrogates": 1},
        "encoding": {"tmax": 0.4, "components": 6},
        "responses": {"remove": tuple(kind.removed)},
        "rsa": {"permutations": 199} if standard else {},
        "stats": {"resamples": 400, "cluster_permutations": 128 if standard else 60},
    }
    reduced["trf"]["features"] = tuple(kind.fitted)
    return Settings.model_validate({"preset": kind.preset, "seed": seed} | reduced)


def _draw_material(rng: np.random.Generator, kind: Kind, data_directory: Path | None) -> Material:
    if kind.speech == "alice":
        material = recordings.load_alice(data_directory)[0]
        kept = set(rng.choice(list(material.lengths), kind.item_counts[0], replace=False))
    else:
        material = Material.draw(rng, kind.item_counts[0], kind.seconds, "ab"[: len(kind.item_counts)], kind.uneven)
        counts = zip(material.conditions.values(), kind.item_counts, strict=True)
        kept = {name for items, count in counts for name in list(items)[:count]}
    lengths = {name: length for name, length in material.lengths.items() if name in kept}
    conditions = {
        condition: {name: item for name, item in items.items() if name in kept}
        for condition, items in material.conditions.items()
    }
    return Material(material.features.sel(stimulus=list(lengths)), conditions, lengths, material.uneven)


def _draw_networks(rng: np.random.Generator, material: Material, kind: Kind) -> dict[str, xr.DataArray]:
    names = dict.fromkeys(name for pair in kind.pairs for name in pair)
    other = material.elsewhere(rng) if len(set(kind.item_counts)) == 1 and names else material
    networks = {name: (other if name == "unrelated" else material).network(rng, NETWORKS[name]) for name in names}
    if not kind.mixed_dimensions:
        return networks
    # The discrete cosine transform is a rotation, so it keeps the distances between frames.
    return {name: layers.copy(data=scipy.fft.dct(layers.values, norm="ortho")) for name, layers in networks.items()}


def _draw_eeg(rng: np.random.Generator, material: Material, kind: Kind) -> xr.DataArray:
    kernels = None
    if kind.random_kernels:
        kernels = {name: np.convolve(rng.standard_normal(10), [0.5, 1, 0.5]) for name in kind.drivers}
    elif set(kind.drivers) <= set(recordings.RISES):
        kernels = dict.fromkeys(kind.drivers, time_course("speech_envelope", _KERNEL_LAGS))
    eeg = material.listeners(rng, kind.participant_count, CHANNELS, kind.amplitude, kind.drivers, kernels)
    if kind.responder_count is not None:
        noise = material.listeners(rng, kind.participant_count, CHANNELS, 0, ENVELOPE)
        eeg[kind.responder_count :] = noise[kind.responder_count :]
    return eeg


def _replace_by_dtu(eeg: xr.DataArray, number: int, data_directory: Path | None) -> xr.DataArray:
    """Return real EEG in the shape of `eeg`, from a trial and channels that no other study `number` has."""
    noise = recordings.load_dtu_noise(data_directory)
    channel_group, trial = divmod(number, noise.shape[1])
    channels = noise[: len(eeg), trial, channel_group :: noise.shape[2] // len(CHANNELS)]
    clip_count, sample_count = eeg.sizes["stimulus"], eeg.sizes["time"]
    clips = channels[..., : clip_count * sample_count].reshape(len(eeg), len(CHANNELS), clip_count, sample_count)
    return 0 * eeg + clips.transpose(0, 2, 1, 3)


def simulate_lake(name: str, kind: Kind, number: int, data_directory: Path | None = None) -> analysis.Lake:
    """Draw and analyse the study `number` of the population `name`. Real data come from `data_directory`."""
    rng = generator(number, name)
    material = _draw_material(rng, kind, data_directory)
    networks = _draw_networks(rng, material, kind)
    eeg = _draw_eeg(rng, material, kind)
    if kind.noise == "dtu":
        eeg = _replace_by_dtu(eeg, number, data_directory)
    covariates = recordings.load_alice(data_directory)[1] if kind.speech == "alice" else None
    return analysis.analyse(material, networks, eeg, build_settings(kind, number), kind.stages, covariates)


def run(name: str, kind: Kind, number: int) -> pd.DataFrame:
    """Return every p of the study `number` of the population `name`."""
    return testing.run_tests(simulate_lake(name, kind, number), build_settings(kind, number), kind.pairs)
