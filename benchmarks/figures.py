"""The report's commonest kind of figure, beside the plain use of MNE and matplotlib."""

import io

import mne
import xarray as xr
from matplotlib.figure import Figure
from numpy.typing import NDArray

import echolake
from benchmarks.race import CHANNELS, LAYERS, PARTICIPANTS, RESPONSES, Race, Venue
from echolake.report.charts import DOUBLE


def race_report(venue: Venue) -> Race:
    """48 scalp maps with their significant channels, as SVG and PDF. The answer is the values that are drawn."""
    rng, names = venue.rng, mne.channels.make_standard_montage("biosemi64").ch_names
    info = mne.create_info(names, 25, "eeg").set_montage("biosemi64")
    coords = {"participant": range(PARTICIPANTS), "condition": ["all"], "response": list(RESPONSES[:4])}
    coords |= {"layer": range(1, LAYERS + 1), "channel": names}
    rho = xr.DataArray(rng.normal(0, 0.1, (PARTICIPANTS, 1, 4, LAYERS, CHANNELS)), coords)
    p = rho[0].drop_vars("participant").copy(data=rng.random(rho.shape[1:]))
    places = xr.DataArray([own["loc"][:3] for own in info["chs"]], {"channel": names, "xyz": list("xyz")})
    stores = {
        "eeg": xr.Dataset({"position": places.expand_dims("participant")}),
        "trf": xr.Dataset(coords={"condition": ["all"]}, attrs={"simulated": True}),
        "similarity/model": xr.Dataset({"rho": rho}),
        "alignment/model": xr.Dataset({"channel_p": p}),
    }

    def ours() -> NDArray:
        chart = echolake.plot.features(xr.DataTree.from_dict(stores))
        for kind in ("svg", "pdf"):
            chart.to_bytes(kind)
        return chart.table["value"].to_numpy()

    def theirs() -> NDArray:
        figure, maps = Figure((DOUBLE, 2.8)), rho.mean("participant").values.reshape(-1, CHANNELS)
        marks = p.values.reshape(maps.shape) < 0.05
        for axes, values, marked in zip(figure.subplots(4, LAYERS).flat, maps, marks, strict=True):
            mne.viz.plot_topomap(values, info, mask=marked, sensors=False, contours=0, axes=axes, show=False)
        for kind in ("svg", "pdf"):
            figure.savefig(io.BytesIO(), format=kind, dpi=300)
        return maps.ravel()

    return Race(ours, {"MNE": theirs})
