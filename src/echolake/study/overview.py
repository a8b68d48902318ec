"""Say what was understood of a study."""

import shutil
from collections import Counter
from collections.abc import Iterable, Iterator

import numpy as np

from echolake import rsa
from echolake.rsa.windows import list_omitted_stimuli
from echolake.schemas.ordering import in_order
from echolake.schemas.problems import listing
from echolake.schemas.study import Study
from echolake.study.checking import Findings
from echolake.study.testability import list_missing_tests, list_unused_settings
from echolake.trf.design import lag_range

Facts = Iterator[tuple[str, str]]


def _range(values: Iterable[float], digits: int = 0) -> str:
    """The least and the most.

    >>> _range([3, 1, 2]), _range([0.5, 0.52], 1)
    ('1 to 3', '0.5')
    """
    values = list(values)
    return " to ".join(dict.fromkeys(f"{own:.{digits}f}" for own in (min(values), max(values))))


def disk_bytes(study: Study, findings: Findings) -> float:
    """The large arrays of the lake, before their slight compression."""
    channels = len({name for own in findings.recordings for name in own.channels.scalp.values()})
    rate, fitting, everyone = study.settings.clock.rate, study.settings.trf, len(study.participants)
    heard, unheard = (sum(study.lengths[name] for name in names) for names in (study.heard, study.unheard))
    bands = sum(findings.bands.get(name, 1) for name in study.fitted)
    lags, conditions, responses = (
        len(lag_range(fitting.tmin, fitting.tmax, rate)),
        len(study.conditions),
        study.responses,
    )
    values = everyone * channels * heard * len(responses)
    values += (
        everyone
        * channels
        * conditions
        * (unheard * (len(study.fitted) + 1) + bands * lags * (2 + fitting.floor_surrogates))
    )
    windows = sum(len(part) ** 2 for sets in _windows(study).values() for part in sets) if findings.models else 0
    for name, model in findings.models.items():
        values += len(study.networks_of(name)) * model.layers * ((heard + unheard) * model.width + windows)
        values += model.layers * channels * conditions * len(responses) * study.settings.rsa.permutations
        values += windows * channels * len(responses)
    return 4.0 * values


def _windows(study: Study) -> dict[str, list[rsa.Windows]]:
    return rsa.cut_each(study.conditions, study.lengths, study.settings.clock.rate, study.settings.rsa)


def _recordings(findings: Findings) -> Facts:
    found = findings.recordings
    trials = Counter(own.participant for own in found for _ in own.trials)
    yield "Recordings", f"{len(found)}, at {_range(own.sfreq for own in found)} Hz"
    yield "Trials", f"{trials.total()}, {_range(trials.values())} for each participant"
    placed = _range(int(np.isfinite(own.channels.positions[:, 0]).sum()) for own in found)
    yield "Scalp", f"{_range(len(own.channels.scalp) for own in found)} channels, {placed} with a position"
    if others := in_order(name for own in found for name in own.channels.others):
        yield "Not used", listing(others)
    references = {own.reference for own in found} - {None}
    eog = in_order(name for own in found for name in own.channels.eog)
    yield "Cleaning", f"reference {listing(references)}; EOG {listing(eog)}" if references else "off"
    if drifts := [own.trials.drift for own in found if not np.isnan(own.trials.drift)]:
        yield "Clock drift", f"{_range(drifts)} ppm, which is corrected"


def _notes(study: Study, findings: Findings) -> Iterator[str]:
    if excluded := [name for name, own in study.settings.participants.items() if own.exclude]:
        yield f"Excluded: {listing(excluded)}"
    if unnamed := in_order(code for own in findings.recordings for code in own.trials.unnamed):
        yield f"Triggers that name no stimulus: {listing(unnamed)}"
    channels = {name for own in findings.recordings for name in own.channels.scalp.values()}
    for participant in study.participants:
        found = [own for own in findings.recordings if own.participant == participant]
        heard = Counter(trial.stimulus for own in found for trial in own.trials)
        if missing := [name for name in study.heard if name not in heard]:
            yield f"{participant} has no trial of {listing(missing)}"
        if repeated := [name for name, count in heard.items() if count > 1]:
            yield f"{participant} has repeats of {listing(repeated)}, which are averaged"
        if lacking := in_order(name for own in found for name in channels - {*own.channels.scalp.values()}):
            yield f"{participant} lacks the channels {listing(lacking)}"
    for sets in _windows(study).values() if findings.models else ():
        if short := list_omitted_stimuli(sets):
            yield f"Too short to be compared with the networks: {listing(short)}"


def overview(study: Study, findings: Findings) -> Facts:
    """Of a study without problems."""
    seconds = [study.durations[name] for name in study.heard]
    yield "Participants", f"{len(study.participants)}: {listing(study.participants)}"
    yield from _recordings(findings)
    yield (
        "Stimuli",
        f"{len(seconds)} heard ({sum(seconds) / 60:.1f} min), {len(study.unheard)} to predict; "
        f"{_range(seconds, 1)} s each",
    )
    yield "Conditions", listing(f"{name} ({len(items)})" for name, items in study.conditions.items())
    yield "Features", listing(study.features)
    if study.worded:
        words = findings.words
        yield "Words", f"{words['timed']} timed, {words['untimed']} without a time, {words['to align']} to align"
    models = (f"{name} ({own.layers} layers; {' and '.join(own.modalities)})" for name, own in findings.models.items())
    yield "Models", listing(models)
    needed, free = disk_bytes(study, findings), shutil.disk_usage(study.root).free
    copies = ", and as much in DVC's cache" * (study.root / ".dvc").is_dir()
    yield "Disk", f"about {float(f'{needed / 1e9:.2g}'):g} GB{copies}; {free / 1e9:.0f} GB are free"
    yield from (("Note", note) for note in _notes(study, findings))
    yield from (("No effect", names) for names in list_unused_settings(study))
    heard = {(recording.participant, trial.stimulus) for recording in findings.recordings for trial in recording.trials}
    participant_counts = {
        condition: len({participant for participant, stimulus in heard if stimulus in items})
        for condition, items in study.conditions.items()
    }
    window_sets = _windows(study) if findings.models else {}
    yield from (("Not tested", limit) for limit in list_missing_tests(study, participant_counts, window_sets))
