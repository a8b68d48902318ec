"""From the events of a BIDS data set to stimuli and trials."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from echolake.importing import files
from echolake.importing.drafts import Draft, Row
from echolake.schemas.ordering import in_order
from echolake.schemas.problems import Problems, listing
from echolake.schemas.settings import MAX_DRIFT
from echolake.tables import is_blank, read_table

_SHORTEST = 3.0  # seconds to the next event, under which a kind of event starts no trials
_STANDARD = ("onset", "duration", "sample", "trial_type", "value", "stim_file", "response_time", "hed")


@dataclass(frozen=True)
class Run:
    participant: str
    recording: Path
    label: str  # its task and its number
    number: str | None
    channels: Path | None
    events: Path | None
    facts: dict[str, Any]  # of its JSON sidecar


@dataclass(frozen=True)
class Event:
    run: Run
    onset: float
    cells: dict[str, str]
    room: float  # seconds to the next

    @property
    def label(self) -> str:
        return " ".join(self.cells.get("trial_type", self.cells.get("value", "event")).split())


def _read(draft: Draft, run: Run, problems: Problems) -> tuple[list[Event], int]:
    """The events, and the drift in ppm that lies between their `onset` and their `sample`.

    echolake counts a recording's time in its samples, so those decide where an event lies.
    """
    table, rows = read_table(run.events or Path(), "onset"), []
    for line, cells in table.rows.items():
        cells = {name: text for name, text in cells.items() if not is_blank(text)}
        with problems.at(f"{run.events}, row {line}"):
            if "onset" in cells:
                sample = table.number(cells["sample"]) if "sample" in cells else np.nan
                rows.append((table.number(cells["onset"]), sample, cells))
            else:
                draft.note(f"Events of {run.recording.name} that have no onset are left out.")
    rows.sort(key=lambda row: row[0])
    onsets, samples = np.array([row[:2] for row in rows]).reshape(-1, 2).T
    drift, sfreq = 0, run.facts.get("SamplingFrequency")
    if isinstance(sfreq, int | float) and len(rows) > 1 and np.isfinite(samples).all() and np.ptp(onsets):
        apart, rounding = samples / sfreq - onsets, max(0.001, 2 / sfreq)
        if (np.abs(apart) > rounding + MAX_DRIFT * 1e-6 * onsets).any():
            draft.note(
                f"The events of {run.recording.name} have a 'sample' that contradicts their 'onset', which was taken."
            )
        elif np.ptp(apart) > rounding:
            drift, onsets = round(1e6 * np.polyfit(onsets, apart, 1)[0]), samples / sfreq
    rooms = np.diff(onsets, append=np.inf)
    return [
        Event(run, round(own, 6), row[2], room) for own, row, room in zip(onsets.tolist(), rows, rooms, strict=True)
    ], drift


def _trial(draft: Draft, run: Run, stimulus: str, onset: float) -> None:
    draft.trials.append({"participant": run.participant, "eeg": run.recording, "stimulus": stimulus, "onset": onset})


def _by_file(draft: Draft, events: list[Event], folder: Path) -> None:
    paths = [folder / own.cells["stim_file"].removeprefix("stimuli/") for own in events]
    names, conditions = files.names_of(paths), defaultdict(set)
    for event, path in zip(events, paths, strict=True):
        conditions[path].add(event.cells.get("trial_type", ""))
    # A label that is different for each file is its name, and no condition.
    useful = len(set().union(*conditions.values())) < len(conditions) or any(
        len(own) > 1 for own in conditions.values()
    )
    rows: dict[str, Row] = {}
    for event, path in zip(events, paths, strict=True):
        condition = event.cells.get("trial_type", "") * useful
        name = names[path] + f"-{condition}" * (len(conditions[path]) > 1)
        rows[name] = {"stimulus": name, "condition": condition, "audio": path}
        rows[name] |= {"video": path} if path.suffix.lower() in files.VIDEOS else {}
        _trial(draft, event.run, name, event.onset)
    draft.stimuli += [rows[name] for name in in_order(rows)]
    if kinds := in_order(row["condition"] for row in rows.values() if row["condition"]):
        draft.note(
            f"The conditions are the events' trial_type: {listing(kinds, 20)}. "
            "Remove any that is not speech from both tables."
        )
    else:
        draft.note("The conditions, since no two sounds share a trial_type: fill the column 'condition'.")
    if absent := [path.name for path in names if not path.exists()]:
        draft.note(f"Sounds that are not in stimuli/: {listing(absent, 3)}. Fetch them.")


def _by_label(draft: Draft, events: list[Event]) -> None:
    """Events that look alike may have played different sounds, so they never become repeats of one stimulus."""
    rooms = defaultdict(list)
    for event in events:
        rooms[event.label].append(event.room)
    kept = {label for label, own in rooms.items() if np.median(own) >= _SHORTEST and "boundary" not in label.lower()}
    if passed := [f"{label} ({len(own)})" for label, own in rooms.items() if label not in kept]:
        draft.note(
            f"Events that were taken to start no trial, as a cut or as too close to the next: {listing(passed)}."
        )
    events = [own for own in events if own.label in kept]
    columns = dict.fromkeys(name for own in events for name in own.cells if name not in _STANDARD)
    varying = [name for name in columns if len({own.cells.get(name) for own in events}) > 1]
    stems = ["_".join([own.label, *(f"{name}-{own.cells.get(name, '')}" for name in varying)]) for own in events]
    totals = Counter((own.run.participant, stem) for own, stem in zip(events, stems, strict=True))
    repeated, seen, names = {stem for (_, stem), count in totals.items() if count > 1}, Counter[tuple[str, str]](), []
    for event, stem in zip(events, stems, strict=True):
        seen[event.run.participant, stem] += 1
        names.append(stem + f"_{seen[event.run.participant, stem]}" * (stem in repeated))
        _trial(draft, event.run, names[-1], event.onset)
    draft.stimuli += [{"stimulus": name, "condition": "", "audio": ""} for name in in_order(names)]
    draft.note(
        f"Which sound was played: the events name no stim_file. Each {listing(in_order(kept))} became a trial, "
        "named by its label and its other columns. Fill 'audio', and remove what is no trial from both tables."
    )
    if repeated:
        draft.note(
            "Alike events are numbered in their order. If participants had different orders, rename them in trials.tsv."
        )


def _by_run(draft: Draft, runs: list[Run], material: list[Path]) -> None:
    sounds = defaultdict(list)
    for path in material:
        if path.suffix.lower() in files.SOUNDS:
            sounds[[own for own in ["", *files.tokens(path.stem)] if not own.isalpha()][-1]].append(path)
    rows: dict[str, Row] = {}
    for run in runs:
        found = sounds[str(int(run.number))] if run.number and run.number.isdigit() else []
        rows[run.label] = {"stimulus": run.label, "condition": "", "audio": found[0] if len(found) == 1 else ""}
        _trial(draft, run, run.label, 0.0)
    draft.stimuli += [rows[name] for name in in_order(rows)]
    draft.note("A run without events is taken for one trial, from its start. If that is wrong, change 'onset'.")
    if guessed := [f"{name} with {row['audio'].name}" for name, row in rows.items() if row["audio"]]:
        draft.note(f"Runs and sounds are paired by their numbers, which is a guess: {listing(guessed, 2)}.")
    if len(guessed) < len(rows):
        draft.note("Which sound was played in which run: fill 'audio'.")


def fill(draft: Draft, runs: list[Run], folder: Path, material: list[Path]) -> None:
    problems, events, drifts, silent = Problems(), list[Event](), defaultdict(list), []
    for run in runs:
        with problems.at():
            own, drift = _read(draft, run, problems) if run.events else ([], 0)
            events += own
            drifts[run.participant].append(drift)
            silent += [] if own else [run]
    problems.raise_any()
    draft.for_each("drift", {name: round(float(np.median(own))) for name, own in drifts.items()})
    if any(map(any, drifts.values())):
        draft.note(
            "The events' 'sample' and 'onset' drift apart. The samples were taken, and the drift is set to match."
        )

    if played := [
        own for own in events if own.cells.get("stim_file", "").lower().endswith(files.SOUNDS + files.VIDEOS)
    ]:
        _by_file(draft, played, folder)
        used = {row["eeg"] for row in draft.trials}
        if unused := [run.recording.name for run in runs if run.recording not in used]:
            draft.note(f"Left out, since no event of theirs names a sound: {listing(unused, 3)}.")
        return
    if events:
        _by_label(draft, events)
    if silent:
        _by_run(draft, silent, material)
