"""A study's settings and tables while they are put together, with notes on what could not be known."""

import json
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from echolake.schemas.problems import InputError
from echolake.spreadsheets import to_csv
from echolake.study.cells import as_cell
from echolake.study.settings import FILE

Row = dict[str, Any]

_TABLES = {"stimuli.tsv": "stimulus", "trials.tsv": "participant"}
# Sections that are always written, each with the settings that are most often wanted in it.
_HINTS = {
    "eeg": ["reference: [M1, M2]", "eog: [LEOG, REOG]", "latency: 0.02  # seconds"],
    "participants": ["P07: {exclude: true}", "P03: {exclude_trials: [story2], bad_channels: [T7]}"],
    "models": ["whisper: {source: openai/whisper-tiny}", "wav2vec2: {source: facebook/wav2vec2-base-960h}"],
}


def _quoted(value: object) -> str:
    """JSON is YAML too, and in it a name stays text."""
    return json.dumps(value, ensure_ascii=False)


@dataclass
class Draft:
    root: Path
    kind: str = ""
    settings: Row = field(default_factory=dict)
    stimuli: list[Row] = field(default_factory=list)
    trials: list[Row] = field(default_factory=list)
    arrays: dict[Path, NDArray] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @classmethod
    def at(cls, root: Path) -> Self:
        if any(path.is_file() for path in (root, *root.absolute().parents)):
            raise InputError(f"{root} is a file, or lies in one. Name a folder.")
        for name in (FILE, *_TABLES):
            if (root / name).exists():
                raise InputError(f"{root / name} exists, and --from replaces nothing. Name a new folder for the study.")
        return cls(root.resolve())

    def note(self, text: str) -> None:
        # A file's name must not be able to end a comment in the settings.
        if (line := " ".join("".join(own if own.isprintable() else " " for own in text).split())) not in self.notes:
            self.notes.append(line)

    def for_each(self, name: str, values: dict[str, Any]) -> None:
        """An EEG setting by participant: for the whole study if all have the same."""
        first, *rest = values.values()
        if first and all(own == first for own in rest):
            self.settings.setdefault("eeg", {})[name] = first
            return
        for participant, value in values.items():
            if value:
                self.settings.setdefault("participants", {}).setdefault(participant, {})[name] = value

    def summary(self) -> str:
        participants, files = (len({row[column] for row in self.trials}) for column in ("participant", "eeg"))
        return f"{self.kind}. Participants: {participants}. Recordings: {files}. Stimuli: {len(self.stimuli)}"

    def write(self) -> list[str]:
        """Returns the names of the settings and the tables."""
        if taken := [path for path in self.arrays if path.exists()]:
            raise InputError(f"{taken[0]} exists, and --from replaces nothing. Name a new folder for the study.")
        self.root.mkdir(parents=True, exist_ok=True)
        for path, array in self.arrays.items():
            path.parent.mkdir(exist_ok=True)
            np.save(path, array)
        for (name, key), rows in zip(_TABLES.items(), (self.stimuli, self.trials), strict=True):
            columns = list(dict.fromkeys([key, *(own for row in rows for own in row)]))
            cells = [[self._cell(row.get(column, "")) for column in columns] for row in rows]
            (self.root / name).write_bytes(to_csv(pd.DataFrame(cells, columns=columns), "\t"))
        (self.root / FILE).write_text("\n".join(self._lines()) + "\n", encoding="utf-8")
        return [FILE, *_TABLES]

    def _cell(self, value: object) -> str:
        return as_cell(value, self.root) if isinstance(value, Path) else str(value)

    def _lines(self) -> Iterator[str]:
        yield f"# Drafted from {self.kind}. What could not be known:"
        for note in self.notes:
            yield from textwrap.wrap(note, 120, initial_indent="# - ", subsequent_indent="#   ")
        yield "stimuli: stimuli.tsv\ntrials: trials.tsv\npreset: standard  # or paper\nseed: 0"
        for section in _HINTS | self.settings:
            yield f"\n{section}:"
            for name, value in self.settings.get(section, {}).items():
                yield f"  {name if section == 'eeg' else _quoted(name)}: {_quoted(value)}"
            yield from (f"  # {hint}" for hint in _HINTS.get(section, ()))
