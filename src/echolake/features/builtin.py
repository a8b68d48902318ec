"""The built-in features, one function for each entry of `echolake.schemas.features.BUILT_IN`."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from echolake import media
from echolake.features import series
from echolake.schemas.features import BUILT_IN
from echolake.schemas.settings import Clock, FeatureSettings
from echolake.schemas.tables import Sound


@dataclass
class Material:
    """All that is known of one stimulus."""

    clock: Clock
    length: int  # samples of the clock
    sound: Sound
    video: Path | None
    words: pd.DataFrame | None  # onset, surprisal

    @cached_property
    def mixture(self) -> media.Mixture:
        return media.read_sound(self.sound)


def speech_envelope(material: Material, settings: FeatureSettings) -> xr.DataArray:
    return series.envelope(material.mixture.speech, material.mixture.sfreq, material.clock)


def noise_envelope(material: Material, settings: FeatureSettings) -> xr.DataArray:
    return series.envelope(material.mixture.noise, material.mixture.sfreq, material.clock)


def word_onset(material: Material, settings: FeatureSettings) -> xr.DataArray:
    assert material.words is not None
    return series.impulses(material.words["onset"], material.length, material.clock.rate)


def word_surprisal(material: Material, settings: FeatureSettings) -> xr.DataArray:
    assert material.words is not None
    words = material.words
    return series.impulses(words["onset"], material.length, material.clock.rate, words["surprisal"])


def optical_flow(material: Material, settings: FeatureSettings) -> xr.DataArray:
    assert material.video is not None
    return series.optical_flow(material.video, material.length, material.clock.rate, settings.loop)


def compute(name: str, material: Material, settings: FeatureSettings = FeatureSettings()) -> xr.DataArray:
    """A built-in feature. It is zero throughout for a stimulus that lacks its source, such as noise or video."""
    sources = dict(material.sound) | {"video": material.video, "words": material.words}
    if all(sources.get(column) is None for column in BUILT_IN[name].columns):
        return series.impulses(np.empty(0), material.length, material.clock.rate)
    return globals()[name](material, settings)
