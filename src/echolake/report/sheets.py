"""One figure for each participant's quality control."""

import numpy as np
import pandas as pd
import xarray as xr

from echolake.report import quality as checks
from echolake.report.charts import COLOURS, DOUBLE, Chart, Sheet, chart, short, title_of
from echolake.report.scalp import Head
from echolake.report.source import Source

_TOP, _ROW = 1.9, 0.95  # inches, of the curves and of a row of maps
_ACROSS, _MOST = 10, 30  # maps in a row, and in all


@chart
def quality(source: Source, participant: str | None = None) -> Chart:
    """A participant's spectra, their TRF with its strength beside the group's, and their ICA components."""
    name, (feature, kernels) = source.chosen("participant", participant), source.kernels
    facts = source["quality"].sel(participant=name).load()
    return sheet(facts, kernels.sel(participant=name), kernels.mean("participant"), feature, source.head, name)


def sheet(
    facts: xr.Dataset, kernel: xr.DataArray, group: xr.DataArray, feature: str, head: Head | None, name: str
) -> Chart:
    """Of several recordings, only the removed components are shown."""
    several, removed = bool((facts["file"].values != "").sum() > 1), facts["removed"].values != ""
    kept = facts["pattern"].notnull().any("channel").values & ~removed & (not several)
    shown = np.concatenate([np.argwhere(removed), np.argwhere(kept)])[: _MOST * (head is not None)]
    rows = -(-len(shown) // _ACROSS)
    page = Sheet(DOUBLE, _TOP + _ROW * rows, [name])
    spectra, channels, total = (page.axes(0.58 + 2.36 * index, 0.22, 1.8, _TOP - 0.62) for index in range(3))
    decibels = 10 * xr.ufuncs.log10(facts["spectrum"].mean("recording").clip(1e-12))
    for label, colour in (("before", "0.55"), ("after", COLOURS[0])):
        spectra.plot(
            decibels["frequency"], decibels.sel(cleaning=label), color=colour, linewidth=1, label=f"{label} cleaning"
        )
    # The filter's stop band would take up the whole axis.
    spectra.set_ylim(max(spectra.get_ylim()[0], float(decibels.sel(frequency=slice(25)).min()) - 15), None)
    spectra.set(title="Spectrum", xlabel="Frequency (Hz)", ylabel="dB re 1 µV²/Hz")
    spectra.legend(loc="upper right", handlelength=1)

    milliseconds = 1000 * kernel["lag"].values
    channels.plot(milliseconds, kernel.transpose("lag", "channel").values, color=COLOURS[0], linewidth=0.4, alpha=0.55)
    channels.set(title=f"TRF of {short(title_of(feature))}", ylabel="µV per unit")
    total.plot(milliseconds, checks.strength(group), color="0.55", linewidth=1, label="group")
    total.plot(milliseconds, checks.strength(kernel), color=COLOURS[0], linewidth=1, label="own")
    total.set(title="Its strength over channels", ylabel="Root mean square", ylim=(0, None))
    total.legend(loc="upper right", handlelength=1)
    for axes in (channels, total):
        axes.axvline(0, color="0.6", linewidth=0.6)
        axes.set_xlabel("Lag (ms)")
    for axes in (spectra, channels, total):
        axes.locator_params(nbins=4)

    numbers = {"spectrum_db": decibels, "trf": kernel, "strength": checks.strength(kernel)}
    numbers["group_strength"] = checks.strength(group)
    tables = [_tidy(panel, values) for panel, values in numbers.items()]
    for row in range(rows):
        assert head is not None
        recording, component = (xr.DataArray(own, dims="map") for own in shown[row * _ACROSS :][:_ACROSS].T)
        own = facts.isel(recording=recording, component=component)
        axes = page.axes(0.3, _TOP + _ROW * row, 0.66 * _ACROSS, 0.66)
        head.draw(axes, own["pattern"] / abs(own["pattern"]).max("channel"))
        names = zip(own["recording"].values, own["component"].values, own["removed"].values, strict=True)
        for index, (file, number, why) in enumerate(names):
            axes.text(
                index, -0.5, f"file {file}: " * several + f"{number}\n{why}".strip(), ha="center", va="top", size=6
            )
        axes.set(xlim=(-0.5, _ACROSS - 0.5), ylim=(-0.5, 0.5))
        tables.append(_tidy("component", own["pattern"]).drop(columns="map"))
    return Chart(page.figure, pd.concat(tables))


def _tidy(panel: str, values: xr.DataArray) -> pd.DataFrame:
    table = values.drop_vars("participant", errors="ignore").to_dataframe("value").reset_index()
    return pd.DataFrame({"panel": panel, "value": table.pop("value")}).join(table)
