"""Predict held-out EEG from each layer of a network, alone and beyond the stimuli's features."""

from echolake.encoding.conditions import fit_conditions
from echolake.encoding.layers import Design, fit
from echolake.schemas.settings import EncodingSettings

__all__ = ["Design", "EncodingSettings", "fit", "fit_conditions"]
