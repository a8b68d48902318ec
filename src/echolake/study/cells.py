"""Turn a table's cells into values. A faulty cell is reported and left out, and its row is kept."""

import difflib
import os
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from echolake.schemas.problems import InputError, Problems
from echolake.schemas.tables import UNREAD
from echolake.tables import Table, is_blank, read_text

_IDENTIFIERS = ("stimulus", "participant", "condition", "item", "speaker", "class", "recording")
_FLAGS = dict.fromkeys(("true", "yes", "y", "1", "1.0", "wahr"), True)
_FLAGS |= dict.fromkeys(("false", "no", "n", "0", "0.0", "falsch"), False)


def locate(text: str, folder: Path, needed: bool = True) -> Path:
    """The file that a cell or a setting names, relative to the folder of the file in which it stands."""
    path = folder / Path(text.replace("\\", "/")).expanduser()
    try:
        if not needed or path.is_file():
            return path.absolute()
        neighbours = [child.name for child in path.parent.iterdir()] if path.parent.is_dir() else []
    except OSError, ValueError:
        neighbours = []
    close = difflib.get_close_matches(path.name, neighbours, n=1, cutoff=0.85)
    remedy = f"Did you mean '{close[0]}'?" if close else f"Paths start from {folder}."
    raise InputError(f"the file '{text[:200]}' does not exist. {remedy}")


def as_cell(path: Path, root: Path) -> str:
    """A path from the study, unless it lies in quite another place. No spreadsheet takes it for a formula."""
    path, root = path.parent.resolve() / path.name, root.resolve()
    text = (Path(os.path.relpath(path, root)) if path.parts[:2] == root.parts[:2] else path).as_posix()
    return text if text[0].isalnum() or text[0] in "./" else f"./{text}"


def flag(text: str) -> bool:
    if text.casefold() not in _FLAGS:
        raise InputError(f"'{text}' is neither true nor false. Write one of these.")
    return _FLAGS[text.casefold()]


def transcript(text: str, folder: Path, needed: bool) -> tuple[str, Path | None]:
    """A cell holds the text itself, or names a file that does."""
    if not (text.lower().endswith((".txt", ".lab")) or (" " not in text and ("/" in text or "\\" in text))):
        return " ".join(text.split()), None
    path = locate(text, folder, needed)
    return " ".join(read_text(path).split()) if needed else UNREAD, path


def parsed(
    table: Table, name: str, parsers: Mapping[str, Callable[[str], Any]], problems: Problems
) -> Iterator[tuple[str, dict[str, Any], dict[str, str]]]:
    """Each row's place, its parsed cells and its raw ones."""
    for column in table.columns:
        absent = [known for known in parsers if known not in table.columns]
        if column not in parsers and (close := difflib.get_close_matches(column, absent, n=1, cutoff=0.82)):
            problems.add(
                f"{name}, column '{column}'",
                f"did you mean '{close[0]}'? If not, give it a less similar name.",
            )
    if not table.rows:
        problems.add(name, "the table has no rows. Add some.")
    for line, cells in table.rows.items():
        values = {}
        for column, text in cells.items():
            if column in parsers and (not is_blank(text) or (column in _IDENTIFIERS and text.casefold() != "n/a")):
                with problems.at(f"{name}, row {line}, {column}"):
                    values[column] = parsers[column](text)
        yield f"{name}, row {line}", values, cells


def validated[Row: BaseModel](
    model: type[Row], values: dict[str, Any], place: str, cells: dict[str, str], problems: Problems
) -> Row | None:
    try:
        return model.model_validate(values)
    except ValidationError as invalid:
        faulty = {str(error["loc"][0]): error for error in invalid.errors()}
    for column, error in faulty.items():
        if error["type"] != "missing":
            problems.add(f"{place}, {column}", f"{error['msg']}, not {error['input']}.")
        elif is_blank(cells.get(column, "")):
            problems.add(f"{place}, {column}", "the cell is empty. Fill it in.")
    if faulty.keys() - values.keys():
        return None
    return model.model_validate({column: value for column, value in values.items() if column not in faulty})
