"""Hand a TRF to MNE."""

from typing import Any

import numpy as np
import xarray as xr

from echolake.schemas.problems import InputError, listing


def to_evoked(weight: xr.DataArray, positions: xr.DataArray | None = None) -> Any:
    """MNE's Evoked of one feature's TRF (channel, lag), in volts per unit of the feature, with lags as its times.

    `positions` (channel, xyz) are those of the lake's `eeg` store. Of both, the mean over any participants is taken.
    Channels without a TRF are left out.
    """
    import mne

    weight = weight.squeeze([dim for dim in weight.dims if dim not in ("channel", "lag") and weight.sizes[dim] == 1])
    count = int(weight.notnull().any(["channel", "lag"]).sum())
    weight = weight.mean("participant") if "participant" in weight.dims else weight
    if others := set(weight.dims) - {"channel", "lag"}:
        raise InputError(f"an Evoked holds one TRF. Select one {listing(sorted(map(str, others)))}.")
    weight, lags = weight.dropna("channel").transpose("channel", "lag"), weight["lag"].values
    names = weight["channel"].values.tolist()
    info = mne.create_info(names, round((len(lags) - 1) / (lags[-1] - lags[0]), 6), "eeg")
    if positions is not None:
        positions = positions.mean("participant") if "participant" in positions.dims else positions
        places = zip(names, positions.sel(channel=names).transpose("channel", "xyz").values, strict=True)
        montage = mne.channels.make_dig_montage(
            {name: at for name, at in places if np.isfinite(at).all()}, coord_frame="head"
        )
        info.set_montage(montage, on_missing="ignore")
    comment = str(weight["feature"].item()) if "feature" in weight.coords else ""
    return mne.EvokedArray(1e-6 * weight.values, info, lags[0], comment, count, verbose="error")
