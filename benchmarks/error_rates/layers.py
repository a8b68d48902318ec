"""Encoding with real networks at the default settings: is a ground-truth layer found, and none where there is none?

The stimuli are the demo's passages, spoken by a synthetic voice in noise. The studies differ in their participants.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from importlib.resources import files
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from benchmarks.error_rates.studies import AMPLITUDE, PARTICIPANTS
from echolake import encoding, features, networks, simulate, stats
from echolake.schemas.settings import ALPHA
from echolake.seeds import generator
from echolake.simulate.synthetic import Material

NETWORKS = {"Whisper": "openai/whisper-tiny", "wav2vec 2.0": "facebook/wav2vec2-base-960h"}
CHANNELS = [f"ch{number}" for number in range(8)]
BATCH_SIZE = 24  # studies, which share the work on the stimuli


def embed_speech(
    speech: Sequence[tuple[NDArray, float]], network: str
) -> tuple[Material, xr.DataArray, encoding.Design]:
    """Mix clips of speech with noise, and return their envelopes, their embeddings and the acoustic baseline."""
    model, names, clips = networks.load(network), [f"clip{number}" for number in range(len(speech))], []
    for scene, (audio, sfreq) in enumerate(speech):
        mixed = features.mix(audio, simulate.scene_noise(len(audio) / sfreq, int(sfreq), scene), sfreq, 5)
        envelopes = {f"{name}_envelope": features.envelope(getattr(mixed, name), sfreq) for name in ("speech", "noise")}
        acoustics = features.acoustics(mixed.audio, sfreq)
        acoustics["transformed_envelope"] = features.transform_envelope(mixed.speech, sfreq)
        clips.append((xr.Dataset(envelopes), acoustics, model.embed(mixed.audio, sfreq).drop_vars("time")))
    envelopes, acoustics, embedding = (
        xr.concat(parts, pd.Index(names, name="stimulus"), coords="all", join="outer")
        for parts in zip(*clips, strict=True)
    )
    lengths = {name: clip[0].sizes["time"] for name, clip in zip(names, clips, strict=True)}
    material = Material(envelopes, {"all": {name: name for name in names}}, lengths, uneven=True)
    return material, embedding, encoding.Design(envelopes, acoustics=acoustics)


def fit_studies(
    material: Material, embedding: xr.DataArray, design: encoding.Design, true_layers: Sequence[int | None], seed: int
) -> Iterator[xr.Dataset]:
    """Yield an `encoding` store for each of `true_layers`: the layer that its EEG follows, or None for the envelope."""
    everyone = []
    for number, layer in enumerate(true_layers):
        rng = generator(seed, "layers", number)
        eeg = material.listeners(rng, PARTICIPANTS, CHANNELS, 0 if layer else AMPLITUDE, ["speech_envelope"])
        if layer:
            eeg += AMPLITUDE * material.response_to(rng, embedding.sel(layer=layer), CHANNELS)
        everyone.append(eeg.astype(np.float32))
    joined = xr.concat(everyone, "participant").assign_coords(participant=range(len(true_layers) * PARTICIPANTS))
    fits = encoding.fit(embedding, joined, design).expand_dims(condition=["all"])
    for number in range(len(true_layers)):
        yield fits.isel(participant=slice(number * PARTICIPANTS, (number + 1) * PARTICIPANTS))


@lru_cache(maxsize=1)
def _embed_demo(network: str) -> tuple[Material, xr.DataArray, encoding.Design]:
    passages = files("echolake.demo").joinpath("passages.txt").read_text(encoding="utf-8").splitlines()
    return embed_speech([simulate.speak(passage) for passage in passages], NETWORKS[network])


def _judge_study(store: xr.Dataset, true_layer: int | None) -> dict[str, bool]:
    result = stats.encoding_test(store).isel(condition=0)
    has_unique_part = result["p"].sel(measure="unique") < ALPHA
    if true_layer is None:
        return {"false unique part": bool(has_unique_part.any())}
    peak = stats.encoding_contrasts({"model": store}).query("kind == 'peak' and response == 'r'").iloc[0]
    peaks = result["reduced_r"].idxmax("layer").to_series()
    return {f"peaks there, {count} components": layer == true_layer for count, layer in peaks.items()} | {
        "interval holds it": peak["ci_low"] <= true_layer <= peak["ci_high"],
        "unique part": bool(has_unique_part.sel(layer=true_layer)),
    }


def measure_recovery(network: str, batch: int) -> list[dict[str, Any]]:
    """Return the outcomes of `BATCH_SIZE` studies. In even batches each layer drives the EEG in turn."""
    depth = _embed_demo(network)[1].sizes["layer"]
    true_layers = [None if batch % 2 else 1 + number % depth for number in range(BATCH_SIZE)]
    stores = fit_studies(*_embed_demo(network), true_layers, batch)
    return [
        {"name": network, "study": batch * BATCH_SIZE + number, "test": claim, "value": float(value), "layer": layer}
        for number, (store, layer) in enumerate(zip(stores, true_layers, strict=True))
        for claim, value in _judge_study(store, layer).items()
    ]
