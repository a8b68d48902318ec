"""Features as the columns of a design."""

from dataclasses import dataclass

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from echolake.schemas.features import band_labels
from echolake.schemas.problems import InputError


@dataclass(frozen=True)
class Columns:
    """The features side by side, a column for each band."""

    values: NDArray  # (stimulus, time, column)
    labels: list[str]
    owners: NDArray  # the feature of each column

    @classmethod
    def of(cls, features: xr.Dataset) -> Columns:
        parts, labels, owners = [], [], []
        for name, feature in features.data_vars.items():
            values = feature.variable.transpose("stimulus", "time", ...).values
            parts.append(values.reshape(*values.shape[:2], -1))
            labels += band_labels(str(name), values.shape[2] if values.ndim > 2 else None)
            owners += [str(name)] * parts[-1].shape[2]
        return cls(np.concatenate(parts, axis=2, dtype=np.float64), labels, np.array(owners))

    def clip(self, index: int) -> NDArray:
        """One stimulus without its padding."""
        return self.values[index, : unpadded(self.values[index], "features")]


def unpadded(values: NDArray, what: str) -> int:
    """The length of (time, column) before its padding of NaN."""
    finite = np.isfinite(values)
    length = int(finite.any(axis=1).sum())
    if not finite[:length].all():
        raise InputError(f"the {what} may be NaN only after a clip's end, and there in every column.")
    return length
