"""Read word timings: from a TextGrid, a table, or the files of Gentle and Whisper."""

import json
import math
import re
from pathlib import Path

import pandas as pd

from echolake.schemas.problems import InputError, Problems, listing, reading
from echolake.tables import Table, is_blank, read_table, read_text

_SILENCES = {"", "sp", "sil", "<sil>", "<eps>", "<p:>", "{sl}", "{ns}", "[*]"}
_ONSETS, _OFFSETS = ("onset", "start", "start_time", "begin"), ("offset", "end", "end_time", "stop")
_OVERLAP = 5.0  # seconds by which a word may start before the one above it, as when two people talk at once
_GENTLE = ("word", "aligned", "onset", "offset")  # its CSV has no header

Word = tuple[str, float, float]


def read_words(path: Path | str, tier: str | None = None) -> pd.DataFrame:
    """Each `word` with its `onset` and `offset` in seconds, in the order of the text. Unknown times are NaN.

    The file is a Praat TextGrid, Whisper's or Gentle's JSON, Gentle's CSV, or a table with those columns. Silences
    are left out. `tier` names the TextGrid's tier where several could hold the words.
    """
    path = Path(path)
    suffix = path.suffix.lower()
    rows = (
        _from_textgrid(path, tier)
        if suffix == ".textgrid"
        else (_from_json if suffix == ".json" else _from_table)(path)
    )
    # Old exports put the substitute character where a curly apostrophe stood.
    rows = [(" ".join(word.replace("\x1a", "'").split()), onset, offset) for word, onset, offset in rows]
    words = pd.DataFrame([row for row in rows if row[0].lower() not in _SILENCES], columns=["word", "onset", "offset"])
    onsets = words["onset"].dropna()
    if onsets.empty:
        raise InputError(f"{path} holds no timed words. Name another file, or another tier in words.tier.")
    for index in onsets.index[onsets.diff() < -_OVERLAP][:1]:
        raise InputError(
            f"{path} goes back in time at word {index + 1}, '{words['word'][index]}', to {onsets[index]:g} s. If it "
            "holds several stimuli, save a file for each; else sort it by time."
        )
    return words


def _from_json(path: Path) -> list[Word]:
    with reading(path, "Whisper's or Gentle's JSON"):
        contents = json.loads(read_text(path))
        entries = [entry for part in contents.get("segments", [contents]) for entry in part.get("words", [])]
        if not entries:
            raise InputError(f"{path} has no 'words'. Transcribe again with word timestamps.")
        return [
            (own.get("word") or own.get("text", ""), _seconds(own.get("start")), _seconds(own.get("end")))
            for own in entries
        ]


def _seconds(value: str | float | None) -> float:
    return math.nan if value is None or value == "" else float(value)


def _from_textgrid(path: Path, name: str | None) -> list[Word]:
    from praatio import textgrid

    with reading(path, "a TextGrid"):
        grid = textgrid.openTextgrid(
            str(path), includeEmptyIntervals=False, reportingMode="silence", duplicateNamesMode="rename"
        )
    tiers = {tier.name: tier for tier in grid.tiers if isinstance(tier, textgrid.IntervalTier)}
    if name is not None:
        found = [name] if name in tiers else []
    else:
        found = [title for title in tiers if re.search(r"\bwords?\b|^ORT", title, re.IGNORECASE)]
        found = found or [title for title in tiers if not re.search("phon", title, re.IGNORECASE)]
    if len(found) != 1:
        options = listing(f"'{title}'" for title in found or tiers)
        raise InputError(f"{path} has the interval tiers {options}. Name the one with the words in words.tier.")
    return [(entry.label, entry.start, entry.end) for entry in tiers[found[0]].entries]


def _gentle(path: Path) -> Table | None:
    """The table as Gentle's, if its second column holds words and its third and fourth nothing but times."""
    try:
        table = read_table(path, "word", unnamed=_GENTLE)
        times = [_time(table, row.get(name, "")) for row in table.rows.values() for name in _GENTLE[2:]]
    except InputError:
        return None
    worded = any(re.search(r"[^\W\d]", row.get("aligned", "")) for row in table.rows.values())
    return table if worded and not all(map(math.isnan, times)) else None


def _from_table(path: Path) -> list[Word]:
    table = _gentle(path) or read_table(path, "word")
    onset, offset = (next((name for name in names if name in table.columns), "") for names in (_ONSETS, _OFFSETS))
    if not onset:
        raise InputError(f"{path} has no column 'onset' (it has: {listing(table.columns)}). Add it, in seconds.")
    rows, problems = list[Word](), Problems()
    for line, cells in table.rows.items():
        with problems.at(f"{path}, row {line}"):
            row = cells.get("word", ""), _time(table, cells.get(onset, "")), _time(table, cells.get(offset, ""))
            # A table of a language model's tokens has a word's row once for each.
            rows += [] if rows and row == rows[-1] and not math.isnan(row[1]) else [row]
    problems.raise_any()
    return rows


def _time(table: Table, cell: str) -> float:
    return math.nan if is_blank(cell) else table.number(cell)
