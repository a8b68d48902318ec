"""Figures of values over layers: alignments, and their differences."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from echolake.report.charts import Chart, chart, grid, palette, short, title_of
from echolake.report.source import Absent, Source
from echolake.schemas.controls import SHARED
from echolake.schemas.features import MEASURED
from echolake.schemas.settings import ALPHA

SHOWN = ["layer", "estimate", "floor", "ci_low", "ci_high", "p"]
_MOST_PAIRS = 6  # of models or conditions in a figure
_ENCODING = {"r": "encoding r", "unique": "unique r"}


def curve(axes: Axes, rows: pd.DataFrame, colour: str, marker: str = "o") -> None:
    """An `estimate` over layers with its interval and floor. Significant layers are filled."""
    layers, values, marked = rows["layer"].to_numpy(), rows["estimate"].to_numpy(), rows["p"].to_numpy() < ALPHA
    if len(rows) > 1:
        axes.fill_between(layers, rows["ci_low"], rows["ci_high"], color=colour, alpha=0.16, linewidth=0)
    else:
        axes.vlines(layers, rows["ci_low"], rows["ci_high"], color=colour, linewidth=1)
    if rows["floor"].fillna(0).any():
        axes.plot(layers, rows["floor"], ":" if len(rows) > 1 else "_", color=colour, linewidth=1)
    style: dict[str, Any] = {"color": colour, "marker": marker, "markersize": 3, "markeredgewidth": 0.7}
    axes.plot(layers, values, linewidth=1, markerfacecolor="white", **style)
    axes.plot(layers[marked], values[marked], linestyle="", **style)


def layer_axis(axes: Axes, title: str, label: str, zero: bool = False) -> None:
    axes.set(title=title, xlabel="Layer", ylabel=label)
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1, steps=[1, 2, 4, 5, 10]))
    axes.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    if zero:
        axes.axhline(0, color="0.6", linewidth=0.6, zorder=0)


def markers(names: Sequence[str]) -> dict[str, str]:
    """So that curves differ in print without colour too."""
    return {name: "os^Dv<>"[index % 7] for index, name in enumerate(names)}


def keys(colours: Mapping[str, str], floor: bool = True) -> dict[str, Artist]:
    shapes = markers(list(colours))
    found: dict[str, Artist] = {
        short(name, 40): Line2D([], [], color=colour, marker=shapes[name], markersize=3, mfc="white", mew=0.7, lw=1)
        for name, colour in colours.items()
    }
    found |= {"floor": Line2D([], [], color="0.3", linestyle=":", linewidth=1)} if floor else {}
    return found | {f"filled: p < {ALPHA}": Line2D([], [], color="0.3", marker="o", markersize=3, linestyle="")}


def _by_response(table: pd.DataFrame, series: str, names: Sequence[str], subject: str, prefix: str = "") -> Chart:
    """A panel for each response, with a curve for each of `names` in the column `series`."""
    table = table.dropna(subset=["layer", "estimate"])[["response", series, *SHOWN]]
    if table.empty:
        raise Absent("the lake has no values for this figure.")
    colours, shapes, responses = palette(names), markers(names), table["response"].unique()
    across = 3 if len(responses) in (5, 6, 9) else 4
    figure, panels = grid(len(responses), across, [subject], keys(colours))
    for axes, response in zip(panels, responses, strict=True):
        for name, rows in table[table["response"] == response].groupby(series, sort=False):
            curve(axes, rows, colours[str(name)], shapes[str(name)])
        simulated = response not in (*MEASURED, *_ENCODING.values())
        label = prefix + ("r" if response in _ENCODING.values() else "rho")
        layer_axis(axes, short(title_of(response), 17) + " response" * simulated, label, zero=bool(prefix))
    return Chart(figure, table)


def _aligned(source: Source, condition: str) -> pd.DataFrame:
    return source.rows("alignment", condition=condition).rename(columns={"rho": "estimate"})


def _contrasts(source: Source, kind: str, **labels: str) -> pd.DataFrame:
    """Those by layer. The papers' starting model is in every fit, with the same estimates."""
    table = source.rows("contrasts", kind=kind, **labels)
    if "encoding_contrasts" in source.tables:
        table = pd.concat(
            [table, source.rows("encoding_contrasts", kind=kind, **labels).replace({"response": _ENCODING})]
        )
        table = table[table["response"] != SHARED]
    table = table.dropna(subset=["layer", "estimate"])
    return table.drop_duplicates(["contrast", "model", "condition", "response", "layer"], keep="last")


@chart
def alignment(source: Source, condition: str | None = None) -> Chart:
    """Each response's rho over the layers of each model, beside its floor."""
    condition = source.chosen("condition", condition)
    return _by_response(_aligned(source, condition), "model", source.models, condition)


def _differences(source: Source, kind: str, by: str, label: str | None) -> Chart:
    table = _contrasts(source, kind, **{by: (label := source.chosen(by, label))})
    pairs = table["contrast"].unique()[:_MOST_PAIRS].tolist()
    return _by_response(table[table["contrast"].isin(pairs)], "contrast", pairs, label, "Difference in ")


@chart
def models(source: Source, condition: str | None = None) -> Chart:
    """The differences between models that are equally deep, in each response's rho and in encoding."""
    return _differences(source, "models", "condition", condition)


@chart
def conditions(source: Source, model: str | None = None) -> Chart:
    """The same between conditions."""
    return _differences(source, "conditions", "model", model)


def _two_sides(
    source: Source, condition: str, sides: pd.DataFrame, differences: pd.DataFrame, label: str = "rho"
) -> Chart:
    """A column for each model: the curves of two `sides`, and below them their tested difference."""
    if sides.dropna(subset="estimate")["series"].nunique() < 2:
        raise Absent("the lake has no values for one side of this comparison.")
    table = pd.concat([sides, differences.assign(series="difference")])[["model", "series", *SHOWN]]
    names = [*sides["series"].unique(), "difference"]
    colours, shapes = palette(names[:2]) | {"difference": "black"}, markers(names)
    across = min(len(source.models), 4)
    figure, panels = grid(
        2 * across * -(-len(source.models) // across), max(2, across), [condition], keys(colours, label == "rho")
    )
    for index, model in enumerate(source.models):
        block, place = divmod(index, across)
        above, below = (panels[(2 * block + row) * across + place] for row in (0, 1))
        for name, rows in table[table["model"] == model].groupby("series", sort=False):
            curve(below if name == "difference" else above, rows, colours[str(name)], shapes[str(name)])
        layer_axis(above, short(model), label)
        layer_axis(
            below,
            " \N{MINUS SIGN} ".join(name.removesuffix(" EEG") for name in names[:2]),
            f"Difference in {label.lower()}",
            zero=True,
        )
        below.sharex(above)
    for unused in (axes for axes in panels if not axes.get_title()):
        unused.remove()
    return Chart(figure, table)


@chart
def types(source: Source, condition: str | None = None) -> Chart:
    """The mean rho of the responses to acoustic and to linguistic features, and their difference."""
    condition, kinds = source.chosen("condition", condition), source["contrasts"].attrs["provenance"]["inputs"]["kinds"]
    rows = _aligned(source, condition).assign(series=lambda own: own["response"].map(kinds))
    rows = rows[rows["series"].isin(["acoustic", "linguistic"])].dropna(subset="estimate")
    means = rows.groupby(["series", "model", "layer"])[["estimate", "floor"]].mean().reset_index()
    return _two_sides(source, condition, means, _contrasts(source, "types", condition=condition))


@chart
def shared(source: Source, condition: str | None = None) -> Chart:
    """The variance of the measured EEG that each layer shares with acoustic and with linguistic features."""
    condition = source.chosen("condition", condition)
    rows = source.rows("controls", condition=condition)
    rows = rows[rows["measure"].isin(["shared_acoustic", "shared_linguistic"])]
    sides = rows.assign(series=rows["measure"].str.removeprefix("shared_"))
    differences = source.rows("encoding_contrasts", kind="types", condition=condition).dropna(subset="layer")
    return _two_sides(source, condition, sides, differences, "Shared variance")


@chart
def removal(source: Source, condition: str | None = None) -> Chart:
    """The EEG's rho before and after the sensory responses are removed, and its fall."""
    rows = _aligned(source, condition := source.chosen("condition", condition))
    rows = rows[rows["response"].isin(MEASURED)]
    sides = rows.assign(series=rows["response"].map(title_of))
    return _two_sides(source, condition, sides, _contrasts(source, "fall", condition=condition))
