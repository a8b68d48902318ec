"""From a recording to cleaned trials on the common clock."""

from echolake.eeg.cleaning import Cleaned, clean
from echolake.eeg.epochs import average, epoch
from echolake.eeg.reading import read
from echolake.eeg.trials import find_trials
from echolake.eeg.triggers import find_triggers
from echolake.schemas.settings import Clock, EegSettings

__all__ = [
    "Cleaned",
    "Clock",
    "EegSettings",
    "average",
    "clean",
    "epoch",
    "find_trials",
    "find_triggers",
    "read",
]
