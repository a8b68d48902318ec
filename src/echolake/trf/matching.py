"""Equal amounts of training data for the conditions that are compared: held-out r rises with that amount."""

from collections.abc import Mapping

import numpy as np
import xarray as xr

from echolake.schemas.blocks import MIN_BLOCKS
from echolake.schemas.ordering import in_order

_TOLERANCE = 0.05  # by which a condition may exceed the shortest; r rises at most with the root of the length
_MIN_SECONDS = 10.0


def match_lengths(
    eeg: Mapping[str, xr.DataArray], conditions: Mapping[str, Mapping[str, str]], skip: int, rate: float
) -> dict[str, xr.DataArray]:
    """Cut one participant's longer conditions to the length of their shortest.

    Whole stimuli are kept, those first whose item most conditions have. If that would leave too few for a test, every
    stimulus is shortened by the same factor instead.

    Args:
        eeg: For each condition (stimulus, channel, time), NaN where nothing was recorded.
        conditions: For each condition, the item of each of its stimuli.
        skip: The samples at the start of each stimulus that no model is trained on.
        rate: The sampling rate in Hz.

    Returns:
        The EEG of only those conditions that were cut, with NaN for what was left out.
    """
    row_counts = {
        name: (values.notnull().any("channel").sum("time").to_series() - skip).clip(lower=0)
        for name, values in eeg.items()
    }
    # A condition with less than a few seconds has no test, and must not starve the others.
    totals = [counts.sum() for counts in row_counts.values() if counts.sum() >= _MIN_SECONDS * rate]
    budget = min(totals, default=np.inf)
    item_sets = [
        {conditions[name][stimulus] for stimulus in counts.index[counts > 0]} for name, counts in row_counts.items()
    ]
    matched = {}
    for name, counts in row_counts.items():
        if counts.sum() <= (1 + _TOLERANCE) * budget:
            continue
        condition_counts = {
            stimulus: sum(item in items for items in item_sets) for stimulus, item in conditions[name].items()
        }
        ordered = counts[sorted(in_order(counts.index), key=lambda stimulus: -condition_counts[stimulus])]
        kept = np.minimum(ordered, (budget - ordered.cumsum() + ordered).clip(lower=0))
        if np.count_nonzero(kept) < MIN_BLOCKS:
            kept = (counts * budget / counts.sum()).round()
        stops = xr.DataArray(np.where(kept[counts.index] > 0, kept[counts.index] + skip, 0), dims="stimulus")
        matched[name] = eeg[name].where(xr.DataArray(np.arange(eeg[name].sizes["time"]), dims="time") < stops)
    return matched
