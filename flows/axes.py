"""The labels and arrays of each partitioned store, laid out once its inputs are complete, before its tasks."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import xarray as xr

from echolake import eeg, media, rsa
from echolake.clock import times
from echolake.eeg.channels import assign
from echolake.eeg.reading import Unreadable
from echolake.eeg.spectra import FREQUENCIES
from echolake.features import read_words, text
from echolake.lake.store import Store
from echolake.schemas.arrays import FEATURE, LAYOUTS, Array
from echolake.schemas.controls import ENCODING_SCORES, ENVELOPE_TRANSFORMS, RSA_SCORES
from echolake.schemas.features import BUILT_IN, band_labels, list_tests
from echolake.schemas.study import Study
from echolake.study.loading import described
from echolake.trf.design import lag_range

Axes = dict[str, Any]
_OF_RESIDUAL = ("residual", "residual_penalty", "chance_fall")


def _stimuli(study: Study, names: list[str]) -> Axes:
    rows = [study.stimuli[name] for name in names]
    return {
        "stimulus": names,
        "condition": ("stimulus", [row.condition for row in rows]),
        "item": ("stimulus", [row.item for row in rows]),
    }


def _time(study: Study, names: list[str]) -> np.ndarray:
    return times(max(study.lengths[name] for name in names), study.settings.clock.rate)


def _read(study: Study, store: str) -> xr.Dataset:
    return Store(study.root / "lake", store).read()


def _listeners(study: Study, store: str = "eeg") -> Axes:
    return {"participant": study.participants, "channel": _read(study, store)["channel"].values}


def _bands(study: Study, name: str) -> int | None:
    """How many bands a feature has, if it has several."""
    path = next(iter(study.stimuli.values())).own.get(name)
    shape = media.read_array(path, name).shape if path else ()
    return shape[1] if shape[1:] > (1,) else None


def _eeg(study: Study, model: str) -> Axes:
    names = list[str]()
    for participant, recordings in study.recordings.items():
        settings = study.eeg_settings(participant)
        for recording in recordings:
            # Its task fails by name, and the others are kept.
            with suppress(Unreadable):
                names += assign(eeg.read(recording.path, settings).info, settings).scalp.values()
    axes = {"participant": study.participants, "channel": list(dict.fromkeys(names)), "xyz": ["x", "y", "z"]}
    return axes | _stimuli(study, study.heard) | {"time": _time(study, study.heard)}


def _quality(study: Study, model: str) -> Axes:
    axes, settings = _listeners(study), [study.eeg_settings(name) for name in study.participants]
    components = min(len(axes["channel"]), max(own.ica_components * own.clean for own in settings))
    return axes | {
        "recording": np.arange(max(map(len, study.recordings.values()))) + 1,
        "component": np.arange(max(1, components)) + 1,
        "cleaning": ["before", "after"],
        "frequency": FREQUENCIES,
    }


def _words(study: Study, model: str) -> Axes:
    rows = [study.stimuli[name] for name in study.worded]
    tier = study.settings.words.tier
    most = max(len(read_words(row.words, tier) if row.words else text.split(row.transcript or "")) for row in rows)
    return _stimuli(study, study.worded) | {"position": np.arange(most)}


def _features(study: Study, model: str) -> Axes:
    bands = {f"{name}_band": np.arange(count) for name in study.features if (count := _bands(study, name))}
    return _stimuli(study, list(study.stimuli)) | {"time": _time(study, list(study.stimuli))} | bands


def _acoustics(study: Study, model: str) -> Axes:
    bands = np.arange(study.settings.controls.bands)
    axes = {"time": _time(study, study.heard), "band": bands, "transform": list(ENVELOPE_TRANSFORMS)}
    return _stimuli(study, study.heard) | axes


def _embeddings(study: Study, model: str) -> Axes:
    shape = described(study, study.networks[model])
    time = _time(study, list(study.stimuli))
    frames = {"frame": np.arange(len(time)), "time": ("frame", time)}
    return (
        _stimuli(study, list(study.stimuli))
        | {"layer": np.arange(1, shape.layers + 1), "dim": np.arange(shape.width)}
        | frames
    )


def _trf(study: Study, model: str) -> Axes:
    settings, rate = study.settings.trf, study.settings.clock.rate
    sizes, segments = _read(study, "features").sizes, study.blocks.label_segments()
    return _listeners(study) | {
        "condition": list(study.conditions),
        "feature": [label for name in study.fitted for label in band_labels(name, sizes.get(f"{name}_band"))],
        "lag": lag_range(settings.tmin, settings.tmax, rate) / rate,
        "tested": list(list_tests(study.roles)),
        "segment": list(segments),
        "block": ("segment", list(segments.values())),
        "surrogate": np.arange(settings.surrogates),
        "draw": np.arange(settings.floor_surrogates),
        "stimulus": study.heard,
    }


def _responses(study: Study, model: str) -> Axes:
    return (
        _listeners(study) | _stimuli(study, study.heard) | {"time": _time(study, study.heard), "feature": study.fitted}
    )


def _predictions(study: Study, model: str) -> Axes:
    return _listeners(study, "trf") | {
        "condition": list(study.conditions),
        "feature": [*study.fitted, "all"],
        "stimulus": study.unheard,
        "time": _time(study, study.unheard),
    }


def _compared(study: Study) -> Axes:
    """The axes that the comparisons of RDMs share."""
    blocks = np.arange(study.blocks.count)
    axes = _listeners(study) | {"condition": list(study.conditions), "block": blocks, "other_block": blocks}
    return axes | ({"permutation": np.arange(study.shuffles)} if study.shuffles else {})


def _geometry(study: Study, model: str) -> Axes:
    return _compared(study) | {"feature": study.fitted}


def _similarity(study: Study, model: str) -> Axes:
    axes: Axes = {"response": study.responses, "layer": _read(study, f"rdms/{model}")["layer"].values}
    axes["draw"] = np.arange(study.settings.trf.floor_surrogates)
    if study.settings.rsa.window == "clip":
        windows = rsa.cut_each(study.conditions, study.lengths, study.settings.clock.rate, study.settings.rsa)
        clips = np.arange(max(len(sets[0]) for sets in windows.values()))
        axes |= {"window": clips, "other_window": clips}
    return _compared(study) | axes


def _encoding(study: Study, model: str) -> Axes:
    settings, rate = study.settings.encoding, study.settings.clock.rate
    return _listeners(study) | {
        "condition": list(study.conditions),
        "layer": _read(study, f"embeddings/{model}")["layer"].values,
        "score": list(ENCODING_SCORES),
        "lag": lag_range(settings.tmin, settings.tmax, rate) / rate,
        "block": np.arange(study.blocks.count),
        "components": settings.component_counts,
    }


def _baselines(study: Study, model: str) -> Axes:
    return _compared(study) | {"score": list(RSA_SCORES), "layer": _read(study, f"rdms/{model}")["layer"].values}


_AXES: dict[str, Callable[[Study, str], Axes]] = {
    "eeg": _eeg,
    "quality": _quality,
    "words": _words,
    "features": _features,
    "acoustics": _acoustics,
    "embeddings": _embeddings,
    "trf": _trf,
    "responses": _responses,
    "predictions": _predictions,
    "similarity": _similarity,
    "geometry": _geometry,
    "encoding": _encoding,
    "baselines": _baselines,
}


def lay_out(study: Study, store: str) -> tuple[xr.Dataset, dict[str, Array]]:
    """A store's coordinates, and those of its registered arrays that this study has."""
    kind, _, model = store.partition("/")
    axes = xr.Dataset(coords=_AXES[kind](study, model))
    arrays = {name: array for name, array in LAYOUTS[kind].arrays.items() if set(array.dims.split()) <= set(axes.dims)}
    if not study.removed:
        arrays = {name: array for name, array in arrays.items() if name not in _OF_RESIDUAL}
    for name in study.features if kind == "features" else ():
        dims = FEATURE.dims + f" {name}_band" * (f"{name}_band" in axes.dims)
        source = BUILT_IN[name] if name in study.built_in else FEATURE
        arrays[name] = Array(dims, source.units, source.meaning)
    return axes, arrays
