"""Which channels carry an effect that is significant over all of them."""

import warnings

import numpy as np
import scipy.stats
import xarray as xr
from numpy.typing import NDArray

from echolake.stats.p_values import fdr


def channel_p(excess: xr.DataArray, gate: NDArray) -> xr.DataArray:
    """p (..., channel) that `excess` (..., participant, channel) is positive over participants, for these clips.

    A one-sided t test, corrected over channels by FDR. No p is smaller than `gate` (...), that of the mean over
    channels, which holds the error rate over layers.
    """
    excess = excess.transpose(..., "participant", "channel")
    values = excess.values.astype(float)
    count = np.isfinite(values).sum(axis=-2)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        t = np.nanmean(values, axis=-2) / np.nanstd(values, axis=-2, ddof=1) * np.sqrt(count)
    p = np.maximum(fdr(scipy.stats.t.sf(t, count - 1)), gate[..., None])
    return excess.isel(participant=0, drop=True).copy(data=p)
