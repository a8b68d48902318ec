"""Figures of scalp maps."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from echolake.report.charts import DOUBLE, SINGLE, Chart, Sheet, chart, short, title_of
from echolake.report.scalp import COLOUR_MAP, Head, limit
from echolake.report.source import Absent, Source
from echolake.schemas.features import MEASURED, feature_of
from echolake.schemas.settings import ALPHA

_ACROSS = 12  # maps in a line
_LEFT, _RIGHT, _TOP, _BELOW = 1.0, 0.5, 0.3, 0.35  # inches, for the labels


class Row(NamedTuple):
    response: str
    measure: str
    values: xr.DataArray  # (map, channel)
    p: xr.DataArray

    @property
    def label(self) -> str:
        return f"{short(title_of(self.response), 18)}\n{self.measure}"


def head_of(source: Source) -> Head:
    if source.head is None:
        raise Absent("too few channels have a known position for scalp maps. Set eeg.montage or eeg.channels.")
    return source.head


def layer_rows(source: Source, model: str, condition: str) -> list[Row]:
    """All maps by layer that have values, as means over participants."""
    tests = source[f"alignment/{model}"].sel(condition=condition)
    rho = source[f"similarity/{model}"]["rho"].sel(condition=condition).mean("participant")
    rows = [
        Row(name, "rho", rho.sel(response=name), tests["channel_p"].sel(response=name))
        for name in rho["response"].values
    ]
    for name in (name for name in MEASURED if "averaged_rho" in tests and name in tests["response"]):
        own = tests.sel(response=name)
        rows.append(Row(name, "rho of mean RDMs", own["averaged_rho"], own["averaged_p"]))
    for name, measure in (("r", "encoding r"), ("unique", "unique r")) if f"controls/{model}" in source.stores else ():
        values = source[f"encoding/{model}"][name].sel(condition=condition).mean("participant")
        rows.append(
            Row("eeg", measure, values, source[f"controls/{model}"][f"{name}_channel_p"].sel(condition=condition))
        )
    loaded = (row._replace(values=row.values.compute(), p=row.p.compute()) for row in rows)
    return [row for row in loaded if row.values.notnull().any()]


def _maps(head: Head, rows: Sequence[Row], subject: Sequence[str], names: Sequence[str], by: str = "response") -> Chart:
    """A line or more for each row, with its scale on the right. `names` stand over the columns."""
    if not rows:
        raise Absent("the lake has no values for these maps. Choose another condition.")
    count = len(names)
    lines = -(-count // _ACROSS)
    across = -(-count // lines)
    width = DOUBLE if across > 3 else SINGLE
    cell = min(0.8, (width - _LEFT - _RIGHT) / across)
    step = 1 + 0.3 * (lines > 1)
    height = step * lines * len(rows)
    sheet = Sheet(width, _TOP + cell * height + _BELOW, subject)
    axes = sheet.axes(_LEFT, _TOP, cell * across, cell * height)
    for number, row in enumerate(rows):
        scale, dim = limit(row.values), row.values.transpose(..., "channel").dims[0]
        for line in range(lines):
            part, y = {dim: slice(line * across, (line + 1) * across)}, -step * (number * lines + line)
            head.draw(axes, row.values.isel(part) / scale, row.p.isel(part) < ALPHA, y)
            for x, name in enumerate(names[part[dim]] if lines > 1 or not number else ()):
                axes.text(x, y + 0.54, name, ha="center", va="bottom")
        y = -step * (number * lines + (lines - 1) / 2)
        axes.text(-0.55, y, row.label, ha="right", va="center")
        axes.text(across - 0.45, y, f"±{scale:.2g}", va="center", size=6.5)
    axes.set(xlim=(-0.5, across - 0.5), ylim=(0.5 - height, 0.5))
    bar = sheet.axes(_LEFT + cell * across / 2 - 0.5, _TOP + cell * height + 0.08, 1, 0.06)
    bar.imshow(np.linspace(-1, 1, 128)[None], COLOUR_MAP, aspect="auto", extent=(-1, 1, 0, 1), interpolation="none")
    bar.set(yticks=[], frame_on=False)
    bar.set_xticks([-1, 0, 1], ["\N{MINUS SIGN}limit", "0", "+limit"])
    tables = {
        (row.response, row.measure): xr.Dataset({"value": row.values, "p": row.p})
        .reset_coords(drop=True)
        .to_dataframe(row.values.transpose(..., "channel").dims)
        for row in rows
    }
    return Chart(sheet.figure, pd.concat(tables, names=[by, "measure"]).reset_index())


def _by_layer(source: Source, model: str | None, condition: str | None, measured: bool) -> Chart:
    model, condition = source.chosen("model", model), source.chosen("condition", condition)
    rows = [row for row in layer_rows(source, model, condition) if (row.response in MEASURED) == measured]
    layers = source[f"alignment/{model}"]["layer"].values
    return _maps(head_of(source), rows, [model, condition], [f"Layer {layers[0]}", *map(str, layers[1:])])


@chart
def scalp(source: Source, model: str | None = None, condition: str | None = None) -> Chart:
    """Maps by layer of the measured and the residual EEG's rho, and of encoding. Dots mark significant channels."""
    return _by_layer(source, model, condition, measured=True)


@chart
def features(source: Source, model: str | None = None, condition: str | None = None) -> Chart:
    """Maps by feature and layer of the simulated responses' rho."""
    return _by_layer(source, model, condition, measured=False)


@chart
def gain(source: Source) -> Chart:
    """Maps of what each feature adds to the prediction of held-out EEG."""
    trf = source["trf"]
    features = list(dict.fromkeys(map(feature_of, trf["feature"].values)))
    gains = trf["gain"].sel(tested=features).mean("participant").rename(tested="feature").load()
    rows = [
        Row(name, "gain in r", own := gains.sel(condition=name), own * np.nan) for name in source.labels("condition")
    ]
    names = [short(title_of(name), 20).replace(" ", "\n", 1) for name in gains["feature"].values]
    drawn = _maps(head_of(source), rows, [], names, "condition")
    return Chart(drawn.figure, drawn.table.drop(columns="p"))
