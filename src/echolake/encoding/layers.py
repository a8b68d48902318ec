"""Fit and cross-validate every layer's encoding model on labelled arrays."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from echolake import clock as timing
from echolake.embeddings import normalize_layer, read_layer, read_positions
from echolake.encoding import reduction
from echolake.encoding.folds import ALONE, Fold, Scores, Validation
from echolake.encoding.tape import Lagged, Tape
from echolake.labels import values_of
from echolake.schemas.blocks import Blocks
from echolake.schemas.controls import ENCODING_SCORES
from echolake.schemas.features import KINDS
from echolake.schemas.ordering import in_order
from echolake.schemas.problems import InputError
from echolake.schemas.settings import Clock, EncodingSettings, TrfSettings
from echolake.trf.columns import Columns, unpadded
from echolake.trf.design import Span, lag_range, split


@dataclass(frozen=True)
class Design:
    """What the layers are set against, and how all is cross-validated."""

    features: xr.Dataset = field(
        default_factory=xr.Dataset
    )  # a variable (stimulus, time) or (stimulus, time, band) each
    kinds: Mapping[str, str] = field(default_factory=dict)  # by feature; `acoustic` unless named
    acoustics: xr.Dataset = field(default_factory=xr.Dataset)  # the rest of the acoustic baseline, likewise
    items: Mapping[str, str] | None = None  # which stimuli share their speech; by default none do
    settings: EncodingSettings = EncodingSettings()
    trf: TrfSettings = TrfSettings()  # gives the folds, the onset that is skipped, and the features' lags
    clock: Clock = Clock()
    blocks: Blocks | None = None  # by default, those of `items`

    def resolve_defaults(self, embedding: xr.DataArray) -> Design:
        """Return this design with `items` and `blocks`, which by default are those of the stimuli of `embedding`."""
        stimuli = embedding["stimulus"].values.tolist()
        items = self.items or {name: name for name in stimuli}
        if self.blocks:
            return replace(self, items=items)
        lengths = dict(zip(stimuli, map(len, read_layer(embedding, 0)), strict=True))
        blocks = Blocks.assign({"": {name: items[name] for name in stimuli}}, lengths, self.clock.rate)
        return replace(self, items=items, blocks=blocks)

    @property
    def skip(self) -> int:
        """The samples that are left out at the start of each stimulus. It needs `blocks`."""
        assert self.blocks is not None
        durations = [length / self.clock.rate for length in self.blocks.lengths.values()]
        return round(self.trf.resolve_skip_onset(durations) * self.clock.rate)


def fit(embedding: xr.DataArray, eeg: xr.DataArray, design: Design = Design()) -> xr.Dataset:
    """Predict `eeg` (participant, stimulus, channel, time) from each layer of (stimulus, layer, frame, dim).

    Returns the arrays of the lake's `encoding` store in one condition. `participant` may be left out. What a
    participant lacks is NaN. Their results do not depend on who else is there, but participants who heard the same
    share much of the work. Lazy embeddings are read a layer at a time.
    """
    if "participant" not in eeg.dims:
        return fit(embedding, eeg.expand_dims(participant=[""]), design).isel(participant=0, drop=True)
    rate = design.clock.rate
    if timing.rate_of(eeg) != rate:
        raise InputError(f"the EEG is at {timing.rate_of(eeg):g} Hz and the clock at {rate:g} Hz. Give its clock.")
    stimuli = eeg["stimulus"].values.tolist()
    design = design.resolve_defaults(embedding.sel(stimulus=stimuli))
    blocks, skip = design.blocks, design.skip
    assert blocks is not None
    lags = lag_range(design.settings.tmin, design.settings.tmax, rate)
    coords = {name: eeg[name].values for name in ("participant", "channel")} | {"layer": embedding["layer"].values}
    coords |= {"score": np.array(ENCODING_SCORES), "lag": lags / rate, "block": np.arange(blocks.count)}
    coords |= {"components": np.array(design.settings.component_counts)}
    result = xr.Dataset(coords=coords)
    for name, dims in _DIMS.items():
        result[name] = ("participant", *dims), np.full([len(coords[dim]) for dim in ("participant", *dims)], np.nan)

    values = values_of(eeg.variable, "participant", "stimulus", "time", "channel")
    present, groups = np.isfinite(values).any(axis=(1, 2)), defaultdict(list)
    for index, (own, channels) in enumerate(zip(values, present, strict=True)):
        lengths = {name: unpadded(clip[:, channels], "EEG") for name, clip in zip(stimuli, own, strict=True)}
        groups[tuple((name, lengths[name]) for name in in_order(stimuli) if lengths[name] > skip + 1)].append(index)
    for heard, members in groups.items():
        if heard:
            places = [(stimuli.index(name), size) for name, size in heard]
            clips = ([values[own, at, :size][:, present[own]] for at, size in places] for own in members)
            for index, arrays in zip(members, _fit(embedding, dict(heard), clips, design, blocks), strict=True):
                for name, array in arrays.items():
                    result[name].values[index][..., present[index] if "channel" in _DIMS[name] else slice(None)] = array
    return result


_DIMS = {
    "r": ("layer", "channel"),
    "unique": ("layer", "channel"),
    "acoustic_r": ("channel",),
    "share": ("score", "layer", "block"),
    "lag_share": ("layer", "lag", "block"),
    "reduced_r": ("layer", "components"),
    "weight": ("block",),
    "penalty": ("layer",),
}


def _fit(
    embedding: xr.DataArray, heard: dict[str, int], eeg: Iterable[Sequence[NDArray]], design: Design, blocks: Blocks
) -> Iterator[dict[str, NDArray]]:
    """Listeners whose clips (time, channel) have the same lengths."""
    settings, rate = design.settings, design.clock.rate
    lags = lag_range(settings.tmin, settings.tmax, rate)
    wide = lag_range(min(settings.tmin, design.trf.tmin), max(settings.tmax, design.trf.tmax), rate)
    # Each clip is as long as the EEG could be, since its last samples follow sound that negative lags still reach.
    reach = max(0, -wide[0])
    tape = Tape.of({name: size + reach for name, size in heard.items()}, np.abs(wide).max() + 1)
    folds = _folds(heard, tape, design, blocks)
    embedding = embedding.sel(stimulus=list(heard))
    positions, items = read_positions(embedding), [(design.items or {})[name] for name in heard]
    lengths = {name: size + reach for name, size in heard.items()}
    features, bands = _features(design, lengths, positions, tape, wide, lags)
    targets = (_centred(clips, tape) for clips in eeg)
    validation = Validation(folds, features, bands, targets, np.array(settings.penalty) * rate, len(wide))
    baseline_r = list(zip(*(validation.score_baseline(held, "acoustic") for held in range(len(folds))), strict=True))

    taps, by_layer = timing.band_taps(design.clock, rate), []
    for index in range(embedding.sizes["layer"]):
        layer = normalize_layer(read_layer(embedding, index), positions, items)
        clips = (
            reduction.filtered(clip, taps)[: size + reach] for clip, size in zip(layer, heard.values(), strict=True)
        )
        frames = tape.lay(clips, embedding.sizes["dim"], np.float32)
        components = reduction.reduced(frames, [fold.places for fold in folds], settings.components)
        by_fold = [
            list(validation.with_layer(Lagged(values, lags), held, settings.component_counts))
            for held, values in enumerate(components)
        ]
        by_listener = zip(baseline_r, zip(*by_fold, strict=True), strict=True)
        by_layer.append([_average_folds(*scores, folds, blocks.count, rate) for scores in by_listener])
    for layers in zip(*by_layer, strict=True):
        yield {
            name: np.stack([own[name] for own in layers], dims.index("layer")) if "layer" in dims else layers[0][name]
            for name, dims in _DIMS.items()
        }


def _centred(clips: Sequence[NDArray], tape: Tape) -> NDArray:
    """The constant takes any offset, but single precision would suffer from it."""
    mean = np.concatenate(clips).mean(axis=0, dtype=np.float64)
    return tape.lay((clip - mean for clip in clips), len(mean), np.float32)


def _folds(heard: Mapping[str, int], tape: Tape, design: Design, blocks: Blocks) -> list[Fold]:
    """The TRF's own."""
    trf, rate = design.trf, design.clock.rate
    rows = {name: range(design.skip, size) for name, size in heard.items()}
    spans, gap = [Span(*entry) for entry in rows.items()], len(lag_range(trf.tmin, trf.tmax, rate))
    folds = []
    for fold in split(spans, design.items or {name: name for name in heard}, trf.folds, gap):
        cells = defaultdict[int, list[slice]](list)
        for span in fold:
            for segment, segment_rows in blocks.split_rows(span.stimulus, span.rows):
                cells[blocks.indices[span.stimulus][segment]] += tape.places([Span(span.stimulus, segment_rows)])
        folds.append(Fold(dict(cells)))
    return folds


def _features(
    design: Design, lengths: Mapping[str, int], positions: NDArray, tape: Tape, wide: NDArray, lags: NDArray
) -> tuple[list[Lagged], dict[str, list[NDArray]]]:
    """The constant and all columns that vary, z-scored; and for each kind, its bands' places in their design.

    They lose their position component as the layers do. Otherwise the difference between a layer and the features
    would be that component, and a response to the stimuli's onset would count as the layer's unique part.
    """
    parts, bands = [Lagged(np.ones((tape.length, 1)), np.zeros(1, int))], defaultdict(list)
    for features, kinds, own_lags in ((design.features, design.kinds, wide), (design.acoustics, {}, lags)):
        if not features.data_vars:
            continue
        columns = Columns.of(features.sel(stimulus=list(lengths)))
        clips = [
            columns.clip(index)[: min(length, positions.shape[1])] for index, length in enumerate(lengths.values())
        ]
        clips = normalize_layer(clips, positions, [(design.items or {})[name] for name in lengths])
        varies = np.ptp(np.concatenate(clips), axis=0) > 0
        owners = np.tile([kinds.get(name, "acoustic") for name in columns.owners[varies]], len(own_lags))
        for kind in (kind for kind in KINDS if kind in owners):
            bands[kind].append(sum(part.width for part in parts) + np.flatnonzero(owners == kind))
        parts.append(Lagged(tape.lay((clip[:, varies] for clip in clips), int(varies.sum())), own_lags))
    return parts, dict(bands)


def _average_folds(
    baseline_r: Sequence[NDArray], scores: Sequence[Scores], folds: Sequence[Fold], block_count: int, rate: float
) -> dict[str, NDArray]:
    """Return one listener's arrays for one layer, from the acoustic baseline's r and the layer's scores by fold."""
    member = np.equal.outer(np.arange(block_count), [block for fold in folds for block in fold.cells]) / len(folds)
    cells = {
        "r": np.concatenate([fold.r for fold in scores]),
        "acoustic_r": np.concatenate(baseline_r),
        "unique": np.concatenate([fold.r_gains.get("acoustic", fold.r * np.nan) for fold in scores]),
    }
    channels = {name: values.sum(axis=0) / len(folds) for name, values in cells.items()}
    cells["explained"] = np.concatenate([fold.explained for fold in scores])
    for kind in KINDS:
        shared = [fold.variance_gains[ALONE] - fold.variance_gains.get(kind, np.nan) for fold in scores]
        cells[f"shared_{kind}"] = np.concatenate(shared)
    return channels | {
        "share": np.array([member @ cells[name].mean(axis=1) for name in ENCODING_SCORES]),
        "lag_share": (member @ np.concatenate([fold.lag_r for fold in scores])).T,
        "reduced_r": np.mean([fold.reduced_r for fold in scores], axis=0),
        "weight": member @ np.concatenate([fold.sizes / fold.sizes.sum() for fold in folds]),
        "penalty": np.array(np.median([fold.penalty for fold in scores]) / rate),
    }
