"""Hand RDMs to rsatoolbox."""

from typing import Any

import numpy as np
import xarray as xr


def to_rsatoolbox(rdms: xr.DataArray, measure: str = "correlation") -> Any:
    """rsatoolbox's `RDMs`, from any (..., window, other_window) of one condition. It must be installed.

    The other dimensions' labels become the descriptors of the RDMs, and the windows' those of the patterns. Windows
    that only pad the array are left out. `measure` names the distance.
    """
    from rsatoolbox.rdm import RDMs

    rdms = rdms.transpose(..., "window", "other_window")
    values = rdms.values.reshape(-1, *rdms.shape[-2:]).astype(float)
    used = np.flatnonzero(np.isfinite(values).any(axis=(0, 2)))
    labels = np.meshgrid(*(rdms[dim].values for dim in rdms.dims[:-2]), indexing="ij")
    return RDMs(
        values[:, used[:, None], used],
        measure,
        rdm_descriptors={str(dim): own.ravel().tolist() for dim, own in zip(rdms.dims, labels, strict=False)},
        pattern_descriptors={
            str(name): own.values[used].tolist() for name, own in rdms.coords.items() if own.dims == ("window",)
        },
    )
