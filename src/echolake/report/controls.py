"""Figures of the trained layers beside their baselines and ceilings."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from echolake.report.charts import COLOURS, Chart, chart, grid
from echolake.report.curves import SHOWN, curve, keys, layer_axis, markers
from echolake.report.source import Source
from echolake.schemas.controls import BOUNDS
from echolake.schemas.features import KINDS
from echolake.schemas.settings import ALPHA

_SERIES = dict(zip(("trained", "untrained", *KINDS), (COLOURS[index] for index in (0, 4, 1, 2, 3)), strict=True))
_CEILING = "0.88"


def _curves(axes: Axes, rows: pd.DataFrame, measures: Mapping[str, str], scale: float = 1) -> None:
    """`measures` by their series."""
    for series, measure in measures.items():
        own = rows[rows["measure"] == measure].copy()
        own[["estimate", "floor", "ci_low", "ci_high"]] *= scale
        if own["estimate"].notna().any():
            curve(axes, own, _SERIES[series], markers(list(_SERIES))[series])


def _ceiling(axes: Axes, bounds: pd.Series) -> None:
    """With few listeners the upper bound is far off. The axis then ends before it, and a note gives the numbers."""
    low, middle, high = bounds[list(BOUNDS)]
    if np.isnan(middle):
        return
    bottom, top = axes.get_ylim()
    top = max(
        top, *(own + 0.08 * (own - bottom) for own in (low, middle, high) if own < bottom + 2.5 * (top - bottom)), top
    )
    axes.axhspan(low, high, color=_CEILING, linewidth=0, zorder=-1)
    axes.axhline(middle, color="0.3", linewidth=0.8, linestyle="--", zorder=0)
    axes.set_ylim(bottom, top + 0.12 * (top - bottom))
    axes.text(
        0.99,
        0.98,
        f"ceiling {middle:.2g} ({low:.2g} to {high:.2g})",
        transform=axes.transAxes,
        ha="right",
        va="top",
        size=6,
    )


def _keys(rows: pd.DataFrame, bounds: pd.Series, floor: bool) -> dict[str, Artist]:
    known = " ".join(rows.dropna(subset="estimate")["measure"].unique())
    found = keys(_SERIES, floor)
    found = {name: key for name, key in found.items() if name not in _SERIES or name == "trained" or name in known}
    if bounds.notna().all():
        found["noise ceiling"] = Line2D([], [], color="0.3", linewidth=0.8, linestyle="--")
        found["its bounds"] = Patch(color=_CEILING, linewidth=0)
    return found


def _table(rows: pd.DataFrame, bounds: pd.Series) -> pd.DataFrame:
    return pd.concat([rows, pd.DataFrame({"measure": list(BOUNDS), "estimate": bounds.to_numpy(float)})])


def _select(source: Source, model: str, condition: str, measures: list[str]) -> pd.DataFrame:
    rows = source.rows("controls", model=model, condition=condition)
    return rows[rows["measure"].isin(measures)][["measure", *SHOWN]]


@chart
def encoding(source: Source, model: str | None = None, condition: str | None = None) -> Chart:
    """Each layer's prediction of held-out EEG: beside the baselines, beyond the sound, what it shares, and by lag."""
    model, condition = source.chosen("model", model), source.chosen("condition", condition)
    of_r = {"acoustic": "acoustic_r", "untrained": "untrained_r", "trained": "r"}
    of_unique = {"untrained": "untrained_unique", "trained": "unique"}
    of_variance = {kind: f"shared_{kind}" for kind in KINDS} | {"trained": "explained"}
    rows = _select(source, model, condition, [*of_r.values(), *of_unique.values(), *of_variance.values()])
    layers = source.rows("encoding", model=model, condition=condition)
    bounds = layers[list(BOUNDS)].iloc[0]
    figure, (whole, unique, shared, by_lag) = grid(4, 2, [model, condition], _keys(rows, bounds, False), 1.45)
    _curves(whole, rows, of_r)
    _ceiling(whole, bounds)
    layer_axis(whole, "Prediction of held-out EEG", "r")
    _curves(unique, rows, of_unique)
    layer_axis(unique, "Beyond the acoustic baseline", "Unique r", zero=True)
    _curves(shared, rows, of_variance, 100)
    layer_axis(shared, "What the layer explains, and shares with features", "Variance of the EEG (%)", zero=True)
    lags = source.rows("lags", model=model, condition=condition)
    _lags(by_lag, lags, layers)
    of_lags = lags.rename(columns={"r": "estimate"}).assign(measure="lag_r").drop(columns=["model", "condition"])
    return Chart(figure, pd.concat([_table(rows, bounds), of_lags]))


def _lags(axes: Axes, lags: pd.DataFrame, layers: pd.DataFrame) -> None:
    values = lags.pivot(index="lag", columns="layer", values="r")
    times = 1000 * values.index.to_numpy()
    half = np.diff(times).mean() / 2 if len(times) > 1 else 20
    extent = (0.5, values.shape[1] + 0.5, times[0] - half, times[-1] + half)
    image = axes.imshow(values, "cividis", origin="lower", extent=extent, aspect="auto", interpolation="none")
    peaks = layers[layers["r_p"] < ALPHA]
    axes.vlines(peaks["layer"], 1000 * peaks["best_lag_ci_low"], 1000 * peaks["best_lag_ci_high"], "black", lw=0.6)
    axes.plot(peaks["layer"], 1000 * peaks["best_lag"], "o", color="black", mec="white", mew=0.4, markersize=3)
    layer_axis(axes, "r from one lag alone", "Lag (ms)")
    box = axes.get_position()
    axes.set_position((box.x0, box.y0, 0.82 * box.width, box.height))
    bar = axes.figure.add_axes((box.x0 + 0.84 * box.width, box.y0, 0.025 * box.width, box.height))
    axes.figure.colorbar(image, bar, ticks=MaxNLocator(4)).outline.set_linewidth(0.4)


@chart
def baselines(source: Source, model: str | None = None, condition: str | None = None) -> Chart:
    """The measured EEG's rho with each layer: beside the baselines, and with each kind of feature partialled out."""
    model, condition = source.chosen("model", model), source.chosen("condition", condition)
    plain = {"acoustic": "acoustic_rho", "untrained": "untrained_rho", "trained": "rho"}
    partial = {kind: f"partial_{kind}" for kind in KINDS}
    rows = _select(source, model, condition, [*plain.values(), *partial.values()])
    tested = source.rows("alignment", model=model, condition=condition, response="eeg")
    rows.loc[rows["measure"] == "rho", "p"] = tested["p"].to_numpy()
    bounds = tested[list(BOUNDS)].iloc[0]
    figure, (whole, rest) = grid(2, 2, [model, condition], _keys(rows, bounds, True), 1.45)
    _curves(whole, rows, plain)
    _ceiling(whole, bounds)
    layer_axis(whole, "Similarity with the measured EEG", "rho")
    _curves(rest, rows, partial)
    layer_axis(rest, "With one kind of features partialled out", "Partial rho", zero=True)
    return Chart(figure, _table(rows, bounds))
