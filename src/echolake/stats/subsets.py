"""Refuse a subset of channels or participants where a test would silently use all of them."""

import xarray as xr

from echolake.schemas.problems import InputError

_TOLERANCE = 2e-5  # shares are stored in single precision


def require_all_channels(shares: xr.DataArray, by_channel: xr.DataArray) -> None:
    """Raise InputError unless `shares` add up to the mean of `by_channel` over the channels that it has."""
    if "channel" not in by_channel.dims:
        by_channel = by_channel.expand_dims("channel")
    total = shares.astype(float).sum([dim for dim in shares.dims if dim not in by_channel.dims], skipna=False)
    channel_sum, channel_count = by_channel.astype(float).sum("channel"), by_channel.count("channel")
    difference = abs(total.fillna(0) - channel_sum / channel_count.clip(1))
    if (difference > _TOLERANCE).any():
        raise InputError(
            f"the store has {by_channel.sizes['channel']} of its channels selected, but its shares of "
            f"'{by_channel.name}' are sums over all channels. Pass the whole store, or list the other channels in "
            "eeg.ignore and run again."
        )


def require_same_participants(trf_stats: xr.Dataset, participant_count: int) -> None:
    """Raise InputError if `trf_stats`, which gates a test of `participant_count` participants, is based on more."""
    if (tested_count := int(trf_stats["participants"].max())) > participant_count:
        raise InputError(
            f"trf_stats is based on {tested_count} participants, but {participant_count} are selected. Pass the "
            "result of stats.trf_test for the same selection."
        )
