"""Compare ways to reduce a layer by their held-out r, with a plain ridge regression on a finished study's lake."""

import argparse
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

import echolake
from echolake.clock import band_taps
from echolake.embeddings import normalize_layer, read_layer, read_positions, standardize_dimensions
from echolake.encoding.reduction import filtered
from echolake.schemas.settings import Clock
from echolake.trf.design import lagged

FOLD_COUNT, MAX_PARTICIPANTS, SKIPPED_SAMPLES = 4, 4, 12
LAGS, ALPHAS = np.arange(-1, 11), np.logspace(3, 6, 7)

type Clips = Sequence[NDArray]


def _subtract_mean_frames(clips: Clips) -> Clips:
    """Subtract the mean over clips at each frame, without shrinkage."""
    totals, counts = np.zeros_like(max(clips, key=len)), np.zeros((max(map(len, clips)), 1), np.float32)
    for clip in clips:
        totals[: len(clip)] += clip
        counts[: len(clip)] += 1
    return [clip - (totals / counts)[: len(clip)] for clip in clips]


def compute_held_out_r(clips: Clips, eeg: Clips, component_count: int = 32, whiten: bool = False) -> float:
    """Return the mean r over folds and targets at the best of `ALPHAS`. Each clip is (frame, dim or target)."""
    variances, axes = np.linalg.eigh(np.cov(np.concatenate(clips).T))
    variances, axes = variances[-component_count:], axes[:, -component_count:]
    axes = (axes / np.sqrt(variances if whiten else variances.mean())).astype(np.float32)
    designs = [lagged(clip @ axes, LAGS).reshape(len(clip), -1)[: len(y)] for clip, y in zip(clips, eeg, strict=True)]

    def join_folds(parts: Clips) -> list[NDArray]:
        folds = (np.concatenate([part[SKIPPED_SAMPLES:] for part in parts[k::FOLD_COUNT]]) for k in range(FOLD_COUNT))
        return [fold - fold.mean(axis=0) for fold in folds]

    xs, ys, scores = join_folds(designs), join_folds(eeg), []
    xx, xy = [x.T @ x for x in xs], [x.T @ y for x, y in zip(xs, ys, strict=True)]
    for index, (x, y) in enumerate(zip(xs, ys, strict=True)):
        squares, vectors = np.linalg.eigh(sum(xx) - xx[index])
        projected, rotated = vectors.T @ (sum(xy) - xy[index]), x @ vectors
        predictions = (rotated @ (projected / (squares + np.float32(alpha))[:, None]) for alpha in ALPHAS)
        scores.append([np.mean(values * y / (values.std(axis=0) * y.std(axis=0))) for values in predictions])
    return float(np.mean(scores, axis=0).max())


def compare_reductions(clips: Clips, normalized: Clips, eeg: Clips) -> dict[str, float]:
    """Return r of each alternative, from a layer's raw and its `normalized` clips."""
    taps = band_taps(Clock(), Clock().rate)

    def prepare(parts: Clips, finish: Callable[[Clips], Clips] = standardize_dimensions) -> Clips:
        return finish([filtered(part, taps) for part in parts])

    default = prepare(normalized)
    return {
        "As they are": compute_held_out_r(prepare(clips, list), eeg),
        "Z-scored": compute_held_out_r(prepare(clips), eeg),
        "Less the whole mean at each frame": compute_held_out_r(prepare(_subtract_mean_frames(clips)), eeg),
        "The default": compute_held_out_r(default, eeg),
        "Clipped at 3 SD": compute_held_out_r(prepare([clip.clip(-3, 3) for clip in normalized]), eeg),
        "Whitened components": compute_held_out_r(default, eeg, whiten=True),
        **{f"{count} components": compute_held_out_r(default, eeg, count) for count in (8, 96)},
    }


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.reduction", description=__doc__)
    parser.add_argument("study", type=Path, help="at the default clock, in which every participant heard everything")
    parser.add_argument("network", help="a name under lake/embeddings")
    parser.add_argument("--layers", type=int, nargs="+", default=[1, 2, 3, 4])
    arguments = parser.parse_args()
    lake = echolake.open(arguments.study)
    eeg = lake["eeg"].eeg.isel(participant=slice(MAX_PARTICIPANTS))
    eeg = eeg.isel(stimulus=(eeg["condition"] == eeg["condition"][0]).values).load()
    targets = eeg.stack(target=["participant", "channel"]).dropna("target", how="all").values
    responses = [clip[np.isfinite(clip).all(axis=1)] for clip in targets]
    embedding = lake[f"embeddings/{arguments.network}"].embedding.sel(stimulus=eeg["stimulus"])
    scores = {}
    for layer in arguments.layers:
        clips = read_layer(embedding, layer - 1)
        normalized = normalize_layer(clips, read_positions(embedding), embedding["item"].values.tolist())
        scores[layer] = compare_reductions(clips, normalized, responses)
    print(pd.DataFrame(scores).round(3).to_string())


if __name__ == "__main__":
    main()
