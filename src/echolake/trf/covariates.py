"""Nonlinear functions of the sound, over and above which linguistic features are tested.

Words begin where the sound rises, so a brain that follows only those rises would otherwise seem to follow words.
"""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np
import xarray as xr

from echolake.schemas.features import Role
from echolake.trf.columns import Columns
from echolake.trf.design import Segment


def derive_covariates(features: xr.Dataset, roles: Mapping[str, Role]) -> xr.Dataset:
    """Return the compressed value and the rises of each acoustic feature, which need no audio.

    A feature with several bands is summed over them.
    """
    covariates = xr.Dataset()
    for name, feature in features.data_vars.items():
        if roles[str(name)].kind == "acoustic":
            values = feature.variable.transpose("stimulus", "time", ...).values.astype(float)
            values = values.reshape(*values.shape[:2], -1)
            compressed = np.sqrt(values - np.nanmin(values, axis=(0, 1)))
            rises = np.diff(values, axis=1, prepend=values[:, :1]).clip(0)
            covariates[name] = ("stimulus", "time", "transform"), np.stack([compressed, rises], axis=-1).sum(axis=2)
    return covariates.assign_coords(stimulus=features["stimulus"].values)


def append_covariates(clips: list[Segment], covariate_sets: Iterable[xr.Dataset], trim: int) -> list[Segment]:
    """Return `clips` with the z-scored covariates as further columns, or an empty list if none of them varies.

    `trim` samples were cut from the start of each clip.
    """
    stimuli = [clip.stimulus for clip in clips]
    arrays = [
        Columns.of(covariates.sel(stimulus=stimuli)).values for covariates in covariate_sets if covariates.data_vars
    ]
    if not arrays:
        return []
    series = [
        np.nan_to_num(np.hstack([values[index, trim : trim + len(clip.series)] for values in arrays]))
        for index, clip in enumerate(clips)
    ]
    joined = np.concatenate(series)
    if not (varies := np.ptp(joined, axis=0) > 0).any():
        return []
    mean, deviation = joined.mean(axis=0)[varies], joined.std(axis=0)[varies]
    return [
        replace(clip, series=np.hstack([clip.series, (added[:, varies] - mean) / deviation]))
        for clip, added in zip(clips, series, strict=True)
    ]
