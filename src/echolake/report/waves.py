"""The figure of the TRFs and their clusters."""

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes

from echolake.report.charts import COLOURS, DOUBLE, SINGLE, Chart, Sheet, chart, short, title_of
from echolake.report.scalp import COLOUR_MAP, Head, limit
from echolake.report.source import Absent, Source
from echolake.schemas.features import feature_of
from echolake.schemas.settings import ALPHA

_ACROSS = 5
_SIGNS = {False: "#2166AC", True: "#B2182B"}  # the ends of the colour map
_CLUSTERS, _WAVES, _MAPS = 1.15, 1.35, 0.85  # inches, of each kind of panel with its labels


@chart
def trfs(source: Source, condition: str | None = None) -> Chart:
    """The mean TRF of each feature: t in its significant clusters, every channel's weights, and the scalp.

    A feature with several bands is shown by their mean.
    """
    condition, head = source.chosen("condition", condition), source.head
    weight = source["trf"]["weight"].sel(condition=condition, drop=True).mean("participant").load()
    owners = np.array([feature_of(label) for label in weight["feature"].values])
    tests = source["clusters"].sel(condition=condition, drop=True).load()
    kernels = {}
    for name in dict.fromkeys(owners):
        own = tests.sel(feature=name, drop=True)
        significant = own["cluster"].isin(own["number"].values[own["p"].values < ALPHA])
        kernel = weight.isel(feature=owners == name).mean("feature")
        if kernel.notnull().any():
            kernels[name] = xr.Dataset({"weight": kernel, "t": own["t"], "cluster": own["cluster"] * significant})
    if not kernels:
        raise Absent(f"no feature occurs in the condition {condition}. Choose another.")

    notes = tests["note"].to_series()
    tested = any(not notes[name] for name in kernels)
    blocks = -(-len(kernels) // _ACROSS)
    across = -(-len(kernels) // blocks)
    width, height = DOUBLE if across > 2 else SINGLE, 0.2 + _CLUSTERS * tested + _WAVES + _MAPS * (head is not None)
    sheet, column = Sheet(width, blocks * height, [condition]), (width - 0.2) / across
    for index, (name, own) in enumerate(kernels.items()):
        own, (block, place) = own.transpose("channel", "lag"), divmod(index, across)
        left, top, panels = 0.58 + column * place, 0.2 + block * height, []
        if tested:
            panels.append(sheet.axes(left, top, column - 0.45, _CLUSTERS - 0.25))
            _clusters(panels[0], own, head, labelled=not place, tested=not notes[name])
        panels.append(sheet.axes(left, top := top + _CLUSTERS * tested, column - 0.45, _WAVES - 0.4))
        _waves(panels[-1], own)
        panels[-1].set_ylabel("" if place else "Weight (µV per unit)")
        panels[0].set_title(short(title_of(name), int(column * 15)))
        if head is not None:
            _scalps(sheet.axes(left - 0.1, top + _WAVES, column - 0.25, _MAPS - 0.3), own, head)
    tables = {name: own.to_dataframe() for name, own in kernels.items()}
    return Chart(sheet.figure, pd.concat(tables, names=["feature"]).reset_index())


def _milliseconds(trf: xr.Dataset) -> tuple[np.ndarray, float]:
    """The lags, and half their step."""
    lags = 1000 * trf["lag"].values
    return lags, np.diff(lags).mean() / 2 if len(lags) > 1 else 20


def _clusters(axes: Axes, trf: xr.Dataset, head: Head | None, labelled: bool, tested: bool) -> None:
    t, (lags, half) = trf["t"].where(trf["cluster"] > 0), _milliseconds(trf)
    if head is not None:
        t = t.sel(channel=head.channels[head.places[:, 1].argsort()])
    extent, scale = (lags[0] - half, lags[-1] + half, 0, 1), limit(t)
    axes.imshow(
        t, COLOUR_MAP, vmin=-scale, vmax=scale, origin="lower", extent=extent, aspect="auto", interpolation="none"
    )
    note = f"t up to ±{scale:.0f}" if t.notnull().any() else "no significant cluster" if tested else "not tested"
    axes.text(1, -0.05, note, transform=axes.transAxes, ha="right", va="top", size=6, color="0.35")
    axes.set(xticks=[], ylabel="Channel" * labelled)
    axes.set_yticks([0.08, 0.92], ["back", "front"] if head is not None else ["first", "last"])
    axes.tick_params(length=0, labelleft=labelled)


def _waves(axes: Axes, trf: xr.Dataset) -> None:
    lags, half = _milliseconds(trf)
    gap = np.full((trf.sizes["channel"], 1), np.nan)
    lines = np.tile([*lags, np.nan], len(gap)), np.hstack([trf["weight"].values, gap]).ravel()
    axes.plot(*lines, color=COLOURS[5], linewidth=0.35)
    axes.plot(lags, trf["weight"].mean("channel"), color="black", linewidth=0.9)
    axes.axvline(0, color="0.6", linewidth=0.6)
    for number in np.unique(trf["cluster"].values[trf["cluster"].values > 0]):
        inside = trf["cluster"].values == number
        positive, (start, end) = bool(trf["t"].values[inside].sum() > 0), lags[inside.any(axis=0)][[0, -1]]
        axes.axvspan(start - half, end + half, 0.03 * positive, 0.03 * (1 + positive), color=_SIGNS[positive], lw=0)
    axes.set(xlabel="Lag (ms)", xlim=(lags[0] - half, lags[-1] + half))
    axes.locator_params(nbins=3)
    axes.ticklabel_format(axis="y", scilimits=(-2, 3))


def _scalps(axes: Axes, trf: xr.Dataset, head: Head) -> None:
    """At the peaks of the two largest clusters, or else at the largest deflection."""
    power, numbers = np.nan_to_num(trf["weight"].values) ** 2, trf["cluster"].values
    peaks = [(int((power * (numbers == own)).sum(axis=0).argmax()), own) for own in np.unique(numbers[numbers > 0])[:2]]
    lags, clusters = np.transpose(sorted(peaks) or [(power.sum(axis=0).argmax(), -1)])
    shown = trf.isel(lag=lags)
    head.draw(axes, shown["weight"] / limit(shown["weight"]), shown["cluster"] == xr.DataArray(clusters, dims="lag"))
    for index, lag in enumerate(shown["lag"].values):
        axes.text(index, -0.55, f"{1000 * lag:.0f} ms", ha="center", va="top")
    axes.set(xlim=(-0.5, len(lags) - 0.5), ylim=(-0.5, 0.5))
