"""Combine the results of several sets of windows."""

from collections.abc import Sequence

import xarray as xr


def combine_sets(parts: Sequence[xr.Dataset], pair_counts: Sequence[float] | None = None) -> xr.Dataset:
    """Return the mean of `parts`, each weighted by its number of pairs of windows. NaN does not count.

    The variable `pairs` is summed, and by default gives the `pair_counts`. Text, counts and RDMs are the first part's.
    """
    if len(parts) == 1:
        return parts[0]
    if pair_counts is None:
        pair_counts = [float(part["pairs"].sum()) for part in parts]
    weights, combined = xr.DataArray(list(pair_counts), dims="window_set"), parts[0].copy()
    for name, first in parts[0].data_vars.items():
        if first.dtype.kind == "f" and "window" not in first.dims:
            stacked = xr.DataArray(xr.Variable.concat([part[name].variable for part in parts], "window_set"))
            mean = stacked.weighted(weights).mean("window_set")
            combined[name] = (stacked.sum("window_set", min_count=1) if name == "pairs" else mean).variable
    return combined
