"""Read the tables of stimuli and trials."""

from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any

from echolake.schemas.problems import Problems, suggest
from echolake.schemas.tables import Stimulus, Trial
from echolake.study.cells import flag, locate, parsed, transcript, validated
from echolake.tables import Table, column_name, is_blank, read_table

MAX_STIMULI = 20_000
FOUND = "Found"  # a cell that names a row's place, where no file holds the row; real columns are in lower case


def read_stimuli(
    path: Path, own: Mapping[tuple[str, str], str], problems: Problems, trusted: Collection[str] = ()
) -> tuple[dict[str, Stimulus], set[str]]:
    """The stimuli, and the names of those with a faulty cell.

    `own` gives the column of the user's arrays for each ("feature", name) and ("model", name). Files that only
    `trusted` stages read may be absent.
    """
    table = read_table(path, "stimulus", MAX_STIMULI)
    own = {owner: column_name(column) for owner, column in own.items()}
    for (kind, name), column in own.items():
        if column not in table.columns:
            problems.add(path.name, f"no column '{column}' for the {kind} {name}. {suggest(column, table.columns)}")
    files = ("speech", "noise", "audio", "video", *own.values())
    parsers: dict[str, Callable[[str], Any]] = dict.fromkeys(
        ("stimulus", "condition", "item", "trigger", "end_trigger"), str
    )
    parsers |= {
        "snr": table.number,
        "heard": flag,
        "transcript": lambda text: transcript(text, path.parent, "words" not in trusted),
        "words": lambda text: locate(text, path.parent, "words" not in trusted),
    }
    parsers |= dict.fromkeys(files, lambda text: locate(text, path.parent, "embeddings" not in trusted))

    stimuli: dict[str, Stimulus] = {}
    faulty = set()
    for place, values, cells in parsed(table, path.name, parsers, problems):
        unparsed = any(
            column in parsers and column not in values and not is_blank(text) for column, text in cells.items()
        )
        for (kind, _), column in own.items():
            if column in table.columns and is_blank(cells.get(column, "")):
                problems.add(f"{place}, {column}", f"the cell is empty. Every stimulus needs this {kind}'s file.")
        arrays = {owner: values[column] for owner, column in own.items() if column in values}
        fields = {column: value for column, value in values.items() if column not in own.values()}
        if "transcript" in fields:
            fields["transcript"], fields["transcript_file"] = fields["transcript"]
        for field, wanted in (("own", "feature"), ("embeddings", "model")):
            fields[field] = {name: file for (kind, name), file in arrays.items() if kind == wanted}
        if stimulus := validated(Stimulus, fields, place, cells, problems):
            if stimulus.stimulus in stimuli:
                problems.add(place, f"'{stimulus.stimulus}' has a row already. Give each stimulus its own name.")
            stimuli[stimulus.stimulus] = stimulus
            faulty |= {stimulus.stimulus} if unparsed or len(arrays) < len(own) else set()
    return stimuli, faulty


def read_trials(
    table: Table, path: Path, stimuli: Mapping[str, Stimulus] | None, problems: Problems, trusted: Collection[str] = ()
) -> tuple[list[Trial], set[str]]:
    """The trials, and the stimuli that the table at `path` names or could find by trigger, also in its faulty rows."""
    parsers: dict[str, Callable[[str], Any]] = {
        "participant": str,
        "stimulus": str,
        "onset": table.number,
        "offset": table.number,
    }
    parsers["eeg"] = lambda text: locate(text, path.parent, "eeg" not in trusted)
    triggered = {name for name, stimulus in (stimuli or {}).items() if stimulus.trigger and stimulus.heard}

    trials: dict[Trial, str] = {}
    named: set[str] = set()
    for place, values, cells in parsed(table, path.name, parsers, problems):
        name, place = values.get("stimulus"), cells.get(FOUND, place)
        named |= {name} if name else triggered
        trial = validated(Trial, values, place, cells, problems)
        if stimuli is None:
            continue
        if name and name not in stimuli:
            problems.add(place, f"the stimulus '{name}' is not in the table of stimuli. {suggest(name, stimuli)}")
        elif name and not stimuli[name].heard:
            problems.add(place, f"'{name}' is marked heard: false, so it can have no trial. Change one of them.")
        elif not name and not triggered:
            problems.add(place, "no stimulus is named, and none has a trigger to be found by. Give one or the other.")
        elif not name and values.keys() & {"onset", "offset"}:
            problems.add(place, "there is an onset but no stimulus. Name it, or clear the onset to go by triggers.")
        elif trial in trials:
            problems.add(place, f"this repeats {trials[trial]}. Remove one.")
        elif trial and ("onset" in values or is_blank(cells.get("onset", ""))):
            trials[trial] = place
    return list(trials), named
