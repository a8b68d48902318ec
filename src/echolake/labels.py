"""From labelled arrays to plain ones."""

from collections.abc import Iterator
from types import EllipsisType

import xarray as xr
from numpy.typing import NDArray


def values_of(variable: xr.Variable, *dims: str | EllipsisType) -> NDArray:
    """The values in this order of dimensions. Transposed before it is read, a lazy array would index each value."""
    return variable.compute().transpose(*dims).values


def clips_of(layer: xr.Variable) -> Iterator[NDArray]:
    """Each stimulus's (frame, dim). Zarr reads them one by one in a sixth of the time that it takes for a list."""
    return (values_of(layer.isel(stimulus=at), "frame", "dim") for at in range(layer.sizes["stimulus"]))
