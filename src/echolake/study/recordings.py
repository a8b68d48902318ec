"""Look into the headers and triggers of a study's recordings."""

from collections import defaultdict
from dataclasses import dataclass

from echolake.eeg.channels import Channels, assign
from echolake.eeg.participant import opened
from echolake.eeg.reading import BARE_SUFFIXES, Unreadable
from echolake.eeg.trials import Trials
from echolake.eeg.triggers import code_of
from echolake.schemas.problems import InputError, Problems, listing
from echolake.schemas.study import Study
from echolake.schemas.tables import Recording
from echolake.study.settings import FILE


@dataclass(frozen=True)
class Found:
    """What one recording turned out to hold."""

    participant: str
    sfreq: float
    channels: Channels
    trials: Trials
    reference: str | None  # none without cleaning


def inspect_recordings(study: Study, problems: Problems) -> tuple[list[Found], list[str]]:
    """What was found, and the participant of each file that cannot be read."""
    table, earlier = study.settings.stimuli, bool(problems.messages)
    if any(trial.stimulus is None for trial in study.trials):
        codes = defaultdict(list)
        for name in study.heard:
            codes[code_of(study.stimuli[name].trigger or "")].append(name)
        for code, names in codes.items():
            if code and len(names) > 1:
                problems.add(table, f"{listing(names)} share the trigger {code}. Give each its own, or give onsets.")

    found, unreadable = list[Found](), list[str]()
    for participant, recordings in study.recordings.items():
        before = len(found)
        for recording in recordings:
            with problems.at(f"{recording.name} (participant '{participant}')"):
                try:
                    found.append(_look(study, participant, recording))
                except Unreadable as error:
                    unreadable.append(participant)
                    raise InputError(f"{error} Or set participants.{participant}.exclude: true.") from error
        if len(found) - before == len(recordings):
            _check_exclusions(study, participant, found[before:], problems)

    heard = {trial.stimulus for own in found for trial in own.trials}
    if not (earlier or problems.messages) and (missing := [name for name in study.heard if name not in heard]):
        problems.add(
            table, f"no recording has a trial of {listing(missing)}. Correct the trigger, or mark it heard: false."
        )
    references = defaultdict(list)
    for own in found:
        references[own.reference].append(own.participant)
    if len(references.keys() - {None}) > 1:
        kinds = "; ".join(f"{kind} for {listing(names, most=3)}" for kind, names in references.items() if kind)
        problems.add(FILE, f"the recordings would get different references ({kinds}). Set eeg.reference.")
    return found, unreadable


def _look(study: Study, participant: str, recording: Recording) -> Found:
    settings, timing = study.eeg_settings(participant), study.timing(participant)
    raw, trials = opened(recording, timing, settings)
    channels, sfreq = assign(raw.info, settings), raw.info["sfreq"]
    if sfreq <= 2 * study.settings.clock.band[1]:
        raise InputError(f"its rate of {sfreq:g} Hz is too low for clock.band. Check eeg.sfreq.")
    (stimulus, onset, _), *others = recording.rows
    # A bare array that is one trial and nothing more vouches for its rate by its length.
    if recording.name.lower().endswith(BARE_SUFFIXES) and stimulus and onset is None and not others:
        seconds, needed = raw.n_times / sfreq, timing.durations[stimulus]
        if needed and seconds > 1.5 * needed + 5:
            raise InputError(
                f"it lasts {seconds:g} s at {sfreq:g} Hz, but its stimulus {needed:g} s. Check eeg.sfreq; if that is "
                "right, give the trial's onset."
            )
    reference = listing(sorted(channels.reference)).upper() if channels.reference else "average"
    return Found(participant, sfreq, channels, trials, reference if settings.clean else None)


def _check_exclusions(study: Study, participant: str, found: list[Found], problems: Problems) -> None:
    place, excluded = f"{FILE}, participants.{participant}", [trial for own in found for trial in own.trials.excluded]
    kept = [f"{trial.stimulus}@{trial.onset:.0f}" for own in found for trial in own.trials]
    for text in study.own(participant).exclude_trials:
        if not any(trial.is_named(text) for trial in excluded):
            problems.add(f"{place}.exclude_trials", f"'{text}' names no trial. The others are: {listing(kept, 30)}.")
    if not kept:
        problems.add(place, "every trial is excluded. Set exclude: true instead.")
