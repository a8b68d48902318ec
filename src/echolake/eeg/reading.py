"""Open a recording of any supported format as MNE's Raw."""

from pathlib import Path

import mne
import numpy as np
from numpy.typing import NDArray

from echolake.eeg import cnd
from echolake.media import as_numbers, read_variable
from echolake.schemas.problems import InputError, reading
from echolake.schemas.settings import EegSettings

BARE_SUFFIXES = (".npy", ".npz", ".mat")
RAW_SUFFIXES = (".bdf", ".edf", ".vhdr", ".fif", ".fif.gz", ".set")
SUFFIXES = RAW_SUFFIXES + BARE_SUFFIXES


class Unreadable(InputError):
    """A fault of one recording's file, which no setting mends."""


def read(path: Path | str, settings: EegSettings = EegSettings()) -> mne.io.BaseRaw:
    """Open a BDF, EDF, BrainVision, FIF or EEGLAB file without loading its samples, or load CND or a bare array.

    A bare array is time by channel, and taken to be in microvolts at `settings.sfreq`.
    """
    path = Path(path)
    if not path.name.lower().endswith(SUFFIXES):
        raise InputError(f"{path} is in no known EEG format. Use one of: {' '.join(SUFFIXES)}")
    try:
        if not path.name.lower().endswith(BARE_SUFFIXES):
            with reading(path, "EEG"):
                return mne.io.read_raw(path, verbose="error")
        variable = read_variable(path, "eeg")
        if isinstance(variable, dict):
            return cnd.as_recording(variable, path)
        array = as_numbers(variable, path)
    except InputError as error:
        raise Unreadable(*error.args) from error
    return _as_recording(array, path, settings)


def _as_recording(array: NDArray, path: Path, settings: EegSettings) -> mne.io.BaseRaw:
    if settings.sfreq is None:
        raise InputError("bare arrays carry no sampling rate. Set eeg.sfreq in study.yaml.")
    volts = np.multiply(array.reshape(len(array), -1).T, 1e-6, dtype=np.float64, order="C")
    names = settings.channels or [f"ch{number}" for number in range(1, len(volts) + 1)]
    if not len(names) == len(set(names)) == len(volts):
        raise InputError(f"{path} has {len(volts)} channels. List as many distinct names in eeg.channels.")
    return mne.io.RawArray(volts, mne.create_info(list(names), settings.sfreq, "eeg"), verbose="error")
