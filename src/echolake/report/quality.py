"""Each participant's quality control: a row of facts, and whether their response points to a fault of timing."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from echolake.schemas.features import feature_of
from echolake.schemas.settings import ALPHA

LATEST = 0.35  # seconds, after which a response to the envelope does not peak
MOST_SHIFT = 0.06  # seconds by which a listener's response lies off the others'
_STRONGER = 1.5  # how many times a peak outside those lags must exceed all inside them
_CLEARER = 0.2  # by how much a shift must raise the correlation with the others


def reference_feature(fitted: Sequence[str]) -> str:
    """The one whose TRF shows the timing: the speech's envelope, else any envelope, else the first."""
    return min(fitted, key=lambda name: (name != "speech_envelope", "env" not in name.lower()))


def kernels(trf: xr.Dataset, feature: str) -> xr.DataArray:
    """(participant, channel, lag): the mean over conditions and bands."""
    weight = trf["weight"].isel(feature=[feature_of(label) == feature for label in trf["feature"].values])
    return weight.mean(["condition", "feature"]).transpose("participant", "channel", "lag").load()


def strength(kernel: xr.DataArray) -> xr.DataArray:
    """The root mean square over channels."""
    return (kernel**2).mean("channel") ** 0.5


def shift(own: NDArray, others: NDArray) -> tuple[int, float]:
    """By how many lags a TRF (channel, lag) is later than the others', and how much better they correlate then.

    >>> shift(np.eye(9)[[5]], np.eye(9)[[3]])
    (2, 1.0)
    """
    own, others = np.nan_to_num(own), np.nan_to_num(others)
    products = np.sum([np.correlate(a, b, "full") for a, b in zip(own, others, strict=True)], axis=0)
    correlations, unmoved = products / (np.linalg.norm(own) * np.linalg.norm(others) or 1), own.shape[1] - 1
    return int(correlations.argmax()) - unmoved, float(correlations.max() - correlations[unmoved])


def _p(trf: xr.Dataset, tested: str) -> NDArray:
    """Of each participant's own held-out r, against their surrogates."""
    real, chance = trf["r"].mean(["channel", "condition"]), trf["surrogate_r"].sel(tested=tested).mean("condition")
    p = (1 + (chance >= real).sum("surrogate")) / (1 + trf.sizes["surrogate"])
    return p.where(chance.notnull().any("surrogate")).values


def timing(trf: xr.Dataset, feature: str) -> pd.DataFrame:
    """For each participant, the `latency` and `shift` of the feature's TRF, the `p` of all features, and a `flag`."""
    weights, lags, level = kernels(trf, feature), trf["lag"].values, max(ALPHA, 1 / (1 + trf.sizes["surrogate"]))
    p, responds = _p(trf, "all"), _p(trf, feature) <= level
    units = weights.values / np.sqrt(np.nansum(weights.values**2, (1, 2), keepdims=True)).clip(1e-30)
    strengths, expected = np.nan_to_num(strength(weights).values), (lags >= 0) & (lags <= LATEST)
    rows = []
    for index, (own, curve) in enumerate(zip(units, strengths, strict=True)):
        if not responds[index]:
            rows.append((np.nan, np.nan, p[index], "no measurable response" if p[index] > level else ""))
            continue
        # A real TRF has noise at all lags, so a peak or a match in an odd place counts only if it stands out.
        odd = curve.max() > _STRONGER * curve[expected].max(initial=0)
        latency, moved = lags[(curve if odd else curve * expected).argmax()], np.nan
        if (others := responds & (np.arange(len(units)) != index)).sum() > 1 and len(lags) > 1:
            # The median, so that one listener's fault does not show in the rest.
            steps, gained = shift(own, np.median(np.nan_to_num(units[others]), 0))
            moved = steps * np.diff(lags).mean()
            moved = moved if gained > _CLEARER or abs(moved) <= MOST_SHIFT else np.nan
        rows.append((latency, moved, p[index], "; ".join(_flags(feature, latency, moved))))
    return pd.DataFrame(rows, trf["participant"].values, ["latency", "shift", "p", "flag"])


def _flags(feature: str, latency: float, moved: float) -> Iterator[str]:
    if "env" in feature.lower() and latency < 0:
        yield "peaks before the sound"
    if "env" in feature.lower() and latency > LATEST:
        yield "peaks late"
    if abs(moved) > MOST_SHIFT:
        yield f"{abs(1000 * moved):.0f} ms {'later' if moved > 0 else 'earlier'} than the others"


def _by_recording(quality: xr.Dataset, texts: Iterable[str]) -> str:
    """A participant's texts, each after its file's name if they have several."""
    files = [name for name in quality["file"].values if name]
    return "; ".join(f"{name}: " * (len(files) > 1) + text for name, text in zip(files, texts, strict=False) if text)


def table(eeg: xr.Dataset, quality: xr.Dataset, trf: xr.Dataset, feature: str) -> pd.DataFrame:
    """A row for each participant."""
    rows, repeats, r = [], eeg["repeats"].load(), trf["r"].mean(["condition", "channel"])
    facts = quality.drop_vars(["pattern", "spectrum"]).load()
    for participant in repeats["participant"].values:
        own, heard = facts.sel(participant=participant), repeats.sel(participant=participant)
        removed = [
            ", ".join(f"{number} ({reason})" for number, reason in enumerate(reasons, 1) if reason)
            for reasons in own["removed"].values
        ]
        rows.append(
            {
                "participant": participant,
                "trials": int(heard.sum()),
                "heard": int((heard > 0).sum()),
                "missing": ", ".join(heard["stimulus"].values[heard.values == 0]),
                **{name: _by_recording(own, own[name].values) for name in ("excluded", "bad_channels", "gaps")},
                "components": _by_recording(own, removed),
                "components_removed": int((own["removed"].values != "").sum()),
                "drift": own["drift"].to_series().mean(),
                "clipped": own["clipped"].to_series().mean(),
                "r": float(r.sel(participant=participant)),
            }
        )
    return pd.DataFrame(rows).join(timing(trf, feature), "participant")
