"""Find a recording's trials."""

import itertools
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

import mne
import numpy as np
import pandas as pd

from echolake.eeg.triggers import code_of, find_triggers
from echolake.schemas.ordering import in_order
from echolake.schemas.problems import InputError, Problems, listing
from echolake.schemas.settings import MAX_DRIFT, EegSettings
from echolake.schemas.tables import split_trial

SLACK = 0.5  # seconds by which a trial may outlast its recording, or run into the next trial
_JITTER = 0.05  # seconds by which a trial's end may be marked early or late
_NAMED = 1.0  # seconds within which an onset names a trial
_BREAKS = ("boundary", "BAD boundary", "New Segment/")  # how EEGLAB, MNE and BrainVision mark a cut


class Trial(NamedTuple):
    stimulus: str
    onset: float  # the second of the recording at which its sound began
    drift: float = 0.0  # parts per million by which the recording's clock runs ahead of the sound's

    def end(self, durations: Mapping[str, float]) -> float:
        return self.onset + durations[self.stimulus] * (1 + self.drift * 1e-6)

    def is_named(self, text: str) -> bool:
        """By its stimulus, or as `STIMULUS@SECONDS` by its onset too."""
        stimulus, onset = split_trial(text)
        return text == self.stimulus or (stimulus == self.stimulus and abs(self.onset - (onset or 0)) <= _NAMED)


class Trials(list[Trial]):
    """In the order of the recording."""

    excluded: list[Trial]
    unnamed: set[str]  # the codes that name no stimulus, if trials were found by their codes
    drift: float  # as given or measured; NaN if neither


def find_trials(
    raw: mne.io.BaseRaw,
    rows: Iterable[tuple],
    durations: Mapping[str, float],
    triggers: Mapping[str, str],
    settings: EegSettings = EegSettings(),
    ends: Mapping[str, str] | None = None,
    excluded: Collection[str] = (),
) -> Trials:
    """The trials of a recording, but for those that `excluded` names.

    A row is a stimulus, its onset, and perhaps its offset. A row with no stimulus stands for each event whose code is
    in `triggers`, which maps codes to stimuli. `ends` maps stimuli to the codes that mark their ends. From ends and
    offsets comes the drift, unless the settings give it.
    """
    rows = [(*row, None)[:3] for row in rows]
    by_code = any(stimulus is None for stimulus, *_ in rows)
    events = find_triggers(raw, settings.trigger_mask) if by_code or ends else pd.DataFrame()
    marked: list[tuple[str, float, float | None]] = []
    for stimulus, onset, offset in rows:
        marked += [(stimulus, onset or 0.0, offset)] if stimulus else _triggered(events, triggers)
    marked.sort(key=lambda own: own[1])

    found, problems, spans = Trials(), Problems(), []
    named = {*map(code_of, [*triggers, *(ends or {}).values()]), *_BREAKS}
    found.excluded, found.unnamed = [], set(events["code"]) - named if by_code else set()
    for (name, onset, offset), (_, following, _) in itertools.pairwise([*marked, ("", np.inf, None)]):
        trial = Trial(name, onset + settings.latency)
        if any(map(trial.is_named, excluded)):
            found.excluded.append(trial)
            continue
        found.append(trial)
        with problems.at(f"'{name}' at {trial.onset:g} s"):
            if offset is None and ends and name in ends:
                offset = _end(events, code_of(ends[name]), onset, following)
            if offset is not None and durations[name]:
                spans.append(_drift(offset - onset, durations[name]))
    # A few milliseconds' delay of the ends would pass for a large drift in short trials.
    measured = float(np.median(spans)) if spans and abs(np.median(spans)) <= MAX_DRIFT else np.nan
    found.drift = measured if settings.drift is None else settings.drift
    found[:] = [trial._replace(drift=float(np.nan_to_num(found.drift))) for trial in found]
    _check_places(raw, found, durations, problems)
    problems.raise_any()
    return found


def _codes(events: pd.DataFrame) -> str:
    return f"Its codes are: {listing(in_order(events['code']), most=30)}."


def _triggered(events: pd.DataFrame, triggers: Mapping[str, str]) -> list[tuple[str, float, None]]:
    stimuli = {code_of(code): name for code, name in triggers.items()}
    trials = [(stimuli[code], float(onset), None) for onset, code in events.to_numpy() if code in stimuli]
    if not trials:
        raise InputError(
            f"it has none of the stimuli's triggers ({listing(stimuli)}). {_codes(events)} Correct the 'trigger' "
            "column or eeg.trigger_mask."
        )
    return trials


def _end(events: pd.DataFrame, code: str, onset: float, following: float) -> float:
    times = events["onset"][(events["code"] == code) & events["onset"].between(onset, following, "right")]
    if times.empty:
        raise InputError(
            f"no trigger {code} ends it. {_codes(events)} Correct the 'end_trigger' column, or if it was broken off, "
            "name it in exclude_trials."
        )
    return float(times.iloc[0])


def _drift(span: float, seconds: float) -> float:
    if abs(span - seconds) > _JITTER + MAX_DRIFT * 1e-6 * seconds:
        raise InputError(
            f"it ends after {span:.3f} s, but its stimulus lasts {seconds:.3f} s, and no clock drifts that far. Check "
            "the sound's file and the rate at which it was played, or name the trial in exclude_trials."
        )
    return (span / seconds - 1) * 1e6


def _check_places(raw: mne.io.BaseRaw, trials: list[Trial], durations: Mapping[str, float], problems: Problems) -> None:
    last = raw.n_times / raw.info["sfreq"]
    breaks = raw.annotations.onset[np.isin(raw.annotations.description, _BREAKS)] - raw.first_time
    for trial in trials:
        place, end = f"'{trial.stimulus}' runs from {trial.onset:g} to {trial.end(durations):g} s", trial.end(durations)
        if trial.onset < 0 or trial.onset >= last or end > last + SLACK:
            problems.add(
                place,
                f"the recording has only 0 to {last:g} s. Check the onset, the sampling rate and the file, or name "
                "the trial in exclude_trials.",
            )
        for time in breaks[(breaks > trial.onset + _JITTER) & (breaks < end - SLACK)][:1]:
            problems.add(
                place, f"the recording was cut at {time:g} s. Use the uncut one, or name it in exclude_trials."
            )
    for trial, following in itertools.pairwise(trials):
        if trial.end(durations) > following.onset + SLACK:
            problems.add(
                f"'{following.stimulus}' starts at {following.onset:g} s",
                f"'{trial.stimulus}' plays from {trial.onset:g} to {trial.end(durations):g} s. Check the onsets or "
                "triggers, or name a false start in exclude_trials.",
            )
