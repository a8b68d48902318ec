"""Several participants' encoding models in all conditions."""

from collections.abc import Mapping

import pandas as pd
import xarray as xr

from echolake.encoding.layers import Design, fit
from echolake.trf.matching import match_lengths

_MATCHED_ARRAYS = ("share", "weight")


def fit_conditions(
    embedding: xr.DataArray, eeg: Mapping[str, xr.DataArray], designs: Mapping[str, Design], match: bool = True
) -> dict[str, xr.Dataset]:
    """Return `fit` of each condition.

    Args:
        embedding: (stimulus, layer, frame, dim), for the stimuli of all conditions.
        eeg: For each condition (participant, stimulus, channel, time), with the same participants.
        designs: For each condition. They have their `items`, and the same `blocks`.
        match: Whether to add the shares from equal amounts of training data, as `matched_share` and `matched_weight`.
    """
    results = {name: fit(embedding, eeg[name], design) for name, design in designs.items()}
    if not match:
        return results
    conditions, first = {name: design.items or {} for name, design in designs.items()}, next(iter(designs))
    skip, rate = designs[first].skip, designs[first].clock.rate
    matched_eeg = {
        participant: match_lengths(
            {name: eeg[name].sel(participant=participant, drop=True) for name in designs}, conditions, skip, rate
        )
        for participant in eeg[first]["participant"].values.tolist()
    }
    for name, result in results.items():
        result.update({f"matched_{array}": result[array].copy() for array in _MATCHED_ARRAYS})
        if cut := {participant: arrays[name] for participant, arrays in matched_eeg.items() if name in arrays}:
            matched = fit(embedding, xr.concat(cut.values(), pd.Index(cut, name="participant")), designs[name])
            for array in _MATCHED_ARRAYS:
                result[f"matched_{array}"].loc[{"participant": list(cut)}] = matched[array]
    return results
