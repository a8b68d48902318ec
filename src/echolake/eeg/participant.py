"""All recordings of one participant, from their files to trials and to what their cleaning found."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import mne
import numpy as np
import xarray as xr

from echolake.eeg import gaps
from echolake.eeg.cleaning import Cleaned, clean
from echolake.eeg.epochs import average, epoch
from echolake.eeg.reading import read
from echolake.eeg.spectra import FREQUENCIES
from echolake.eeg.trials import Trials, find_trials
from echolake.schemas.problems import InputError
from echolake.schemas.settings import Clock, EegSettings
from echolake.schemas.tables import Recording, Timing


def opened(recording: Recording, timing: Timing, settings: EegSettings) -> tuple[mne.io.BaseRaw, Trials]:
    raw, ends = read(recording.path, settings), timing.ends
    return raw, find_trials(raw, recording.rows, timing.durations, timing.triggers, settings, ends, timing.excluded)


@contextmanager
def _named(recording: Recording) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(*(f"{recording.name}: {message}" for message in error.args)) from error


def _require_data(cleaned: Cleaned, trials: Trials, durations: Mapping[str, float]) -> None:
    for trial in trials if cleaned.gaps else ():
        end = trial.end(durations)
        if np.median(gaps.missing(cleaned.gaps, cleaned.raw.ch_names, trial.onset, end)) > gaps.MOST_MISSING:
            inside = gaps.describe(own for own in cleaned.gaps if own.start < end and own.end > trial.onset)
            raise InputError(
                f"over a tenth of '{trial.stimulus}' at {trial.onset:g} s is not a number: {inside}. Name the trial "
                "in exclude_trials."
            )


def _quality(name: str, trials: Trials, cleaned: Cleaned | None) -> xr.Dataset:
    excluded = ", ".join(f"{trial.stimulus}@{trial.onset:.0f}" for trial in trials.excluded)
    found = xr.Dataset({"file": name, "trials": len(trials), "excluded": excluded, "drift": trials.drift})
    if cleaned is None:
        return found
    parts, channels = cleaned.components, list(cleaned.components[0].pattern) if cleaned.components else []
    return found.assign(
        bad_channels=", ".join(f"{channel} ({reason})" for channel, reason in cleaned.bad.items()),
        gaps=gaps.describe(cleaned.gaps),
        clipped=cleaned.clipped,
        spectrum=xr.DataArray(cleaned.spectra, {"cleaning": ["before", "after"], "frequency": FREQUENCIES}),
        pattern=xr.DataArray(
            np.reshape([list(own.pattern.values()) for own in parts], (len(parts), len(channels))),
            {"component": np.arange(1, len(parts) + 1), "channel": np.array(channels, str)},
        ),
        removed=("component", np.array([own.removed for own in parts], object)),
    )


def process(
    recordings: list[Recording], timing: Timing, settings: EegSettings, clock: Clock, seed: int
) -> tuple[xr.Dataset, xr.Dataset]:
    """The participant's part of the stores `eeg` and `quality`."""
    positions: dict[str, np.ndarray] = {}
    epochs, bad, reports = [], set[str](), []
    for recording in recordings:
        with _named(recording):
            raw, trials = opened(recording, timing, settings)
            cleaned = clean(raw, settings, seed, dict(recording.components)) if trials else None
            if cleaned:
                _require_data(cleaned, trials, timing.durations)
                epochs.append(epoch(cleaned.raw, trials, timing.durations, clock))
                positions |= {channel["ch_name"]: channel["loc"][:3] for channel in cleaned.raw.info["chs"]}
                bad |= set(cleaned.bad)
        reports.append(_quality(recording.name, trials, cleaned))
    channels = sorted({*positions, *bad})
    places = xr.Dataset(
        {
            "position": (("channel", "xyz"), [positions.get(name, np.full(3, np.nan)) for name in channels]),
            "bad": ("channel", [name in bad for name in channels]),
        },
        {"channel": channels, "xyz": ["x", "y", "z"]},
    )
    texts = dict.fromkeys(("bad_channels", "gaps", "removed"), "")
    quality = xr.concat(reports, "recording", data_vars="all", join="outer", fill_value=texts)
    return average(epochs).merge(places, join="outer"), quality.assign_coords(recording=np.arange(len(reports)) + 1)
