"""Separate a recording into independent components, and remove those that are not brain activity."""

import warnings
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from echolake.eeg.spectra import FREQUENCIES, density
from echolake.schemas.problems import InputError, listing

MAX_KURTOSIS = 5.0  # excess kurtosis past which a component is blinks, heartbeat or electrode pops
_SAMPLES = 30_000
_AT_ONCE = 2**14  # samples


class Component(NamedTuple):
    pattern: dict[str, float]  # microvolts in each channel, at one standard deviation of its activity
    removed: str  # why it was: "peaked", "muscle" or "chosen". Empty if it was kept.


def remove(
    data: NDArray, good: NDArray, names: Sequence[str], most: int, seed: int, chosen: Mapping[int, bool]
) -> list[Component]:
    """Take out of the `good` rows of (channel, time) the components that are too peaked, or muscular in spectrum.

    `chosen` overrules that, by number from 1. The components are in the order of their variance.
    """
    from picard import picard

    sample = data[good, :: max(1, data.shape[1] // _SAMPLES)]
    mean = sample.mean(axis=1, keepdims=True)
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(sample)))
    # Separating k components takes some multiple of k squared samples; the rank falls with referencing.
    count = min(most, int((variances > 1e-8 * variances[-1]).sum()), int(np.sqrt(sample.shape[1] / 20)))
    count *= count > 1
    if lacking := [number for number in chosen if number > count]:
        raise InputError(f"it has {count} components, so none is number {listing(lacking)}. Correct the setting.")
    if not count:
        return []
    whitening = (axes[:, -count:] / np.sqrt(variances[-count:])).T
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Picard did not converge")
        options = {"ortho": True, "extended": True, "whiten": False, "tol": 1e-3, "max_iter": 100}
        unmixing = picard(whitening @ (sample - mean), random_state=seed % 2**32, **options)[1] @ whitening
    mixing = np.linalg.pinv(unmixing)
    order = np.argsort(-np.square(mixing).sum(axis=0), kind="stable")
    unmixing, mixing = unmixing[order], mixing[:, order]

    parts = [slice(start, start + _AT_ONCE) for start in range(0, data.shape[1], _AT_ONCE)]
    sources = np.hstack([unmixing @ (data[good, part] - mean) for part in parts], dtype=np.float32)
    reasons, deviations = zip(*map(_judged, sources), strict=True)
    verdicts = list(reasons)
    for number, removed in chosen.items():
        verdicts[number - 1] = "chosen" * removed
    for part in parts if (out := np.flatnonzero(verdicts)).size else ():
        data[good, part] -= mixing[:, out] @ sources[out, part]
    return [
        Component({names[row]: value for row, value in zip(good, pattern.tolist(), strict=True)}, verdict)
        for pattern, verdict in zip(1e6 * (mixing * deviations).T, verdicts, strict=True)
    ]


def _judged(source: NDArray) -> tuple[str, float]:
    """Why a component should go, if it should, and its standard deviation."""
    squares, power = np.square(source - source.mean()), density(source)
    variance = float(squares.mean())
    slow, fast = (power[(low <= FREQUENCIES) & (high >= FREQUENCIES)].mean() for low, high in ((2, 7), (20, 28)))
    peaked = np.square(squares).mean() / variance**2 - 3 > MAX_KURTOSIS
    return "peaked" if peaked else "muscle" * bool(fast > 2 * slow), variance**0.5
