"""Read tables as people save them: TSV, CSV or a workbook. Every cell stays text until a number is asked for."""

import csv
import io
import re
import unicodedata
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from echolake.schemas.problems import InputError, listing, reading

MAX_BYTES = 200_000_000
MAX_ROWS, MAX_COLUMNS = 1_000_000, 1000
_TITLE_ROWS = 20  # how far down the header may stand
_BLANKS = {"", "n/a", "#n/a", "na", "nan", "null", "none", "-"}


@dataclass(frozen=True)
class Table:
    columns: list[str]
    rows: dict[int, dict[str, str]]  # by line number; empty cells are left out
    decimal_comma: bool  # the file has semicolons, so a comma in a number is its decimal mark

    def number(self, text: str) -> float:
        """A cell as a number, with either decimal mark. Thousands may be set apart where that is unambiguous.

        >>> [Table([], {}, decimal_comma=False).number(text) for text in ("-2,5", "1,250.5", "1.250,5", "1 250")]
        [-2.5, 1250.5, 1250.5, 1250.0]
        """
        text = text.replace("\N{MINUS SIGN}", "-")
        if grouped := re.fullmatch(r"[+-]?[1-9]\d{0,2}([.,\s])\d{3}(?:\1\d{3})*((?!\1)[.,]\d+)?", text):
            mark, plain = grouped[1], text.replace(grouped[1], "")
            if grouped[2] or mark.isspace() or text.count(mark) > 1:
                text = plain
            elif self._may_group(mark):
                decimal = text.replace(",", ".")
                raise InputError(f"'{text}' may be {decimal} or {plain}. Write {decimal}0 or {plain}.")
        if not re.fullmatch(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?", text):
            raise InputError(f"'{text}' is not a number. Write digits only, such as 1250.5.")
        return float(text.replace(",", "."))

    def _may_group(self, mark: str) -> bool:
        """Whether this mark could set thousands apart here, by what the table's other numbers show."""
        if mark == ",":
            return not (self.decimal_comma or self._decimal_marks == {","})
        return self._decimal_marks == {","} or (self.decimal_comma and self._has_commas)

    @cached_property
    def _decimal_marks(self) -> set[str]:
        """Those that stand where no thousands' could."""
        numbers = (re.fullmatch(r"-?(\d+)([.,])(\d+)", cell) for row in self.rows.values() for cell in row.values())
        return {own[2] for own in numbers if own and (len(own[3]) != 3 or len(own[1]) > 3 or own[1] == "0")}

    @cached_property
    def _has_commas(self) -> bool:
        return any(re.fullmatch(r"-?[\d.]+,\d+", cell) for row in self.rows.values() for cell in row.values())


def is_blank(text: str) -> bool:
    """Whether a cell that holds no identifier says 'nothing here'."""
    return text.casefold() in _BLANKS


def column_name(text: str) -> str:
    """A header as it is compared.

    >>> column_name(" Word Onset ")
    'word_onset'
    """
    return "_".join(text.casefold().split())


def read_text(path: Path) -> str:
    with reading(path, "text"):
        _limit_size(path)
        return path.read_text(encoding="utf-8-sig")


def _limit_size(path: Path) -> None:
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is larger than the limit of {MAX_BYTES // 10**6} MB. Is it the right file?")


def _cells(row: list[str]) -> list[str]:
    return [unicodedata.normalize("NFC", cell).replace("\N{ZERO WIDTH SPACE}", "").strip() for cell in row]


def _workbook_rows(path: Path) -> Iterator[list[str]]:
    import openpyxl

    _limit_size(path)
    with zipfile.ZipFile(path) as archive:
        if sum(own.file_size for own in archive.infolist()) > 5 * MAX_BYTES:
            raise InputError(f"{path} unpacks to over the limit of {5 * MAX_BYTES // 10**6} MB. Is it the right file?")
    values, formulas = (
        openpyxl.load_workbook(io.BytesIO(path.read_bytes()), read_only=True, data_only=own).worksheets[0]
        for own in (True, False)
    )
    for sheet in (values, formulas):
        sheet.reset_dimensions()  # formatting alone can make a sheet claim a million rows
    for row, written in zip(values.iter_rows(), formulas.iter_rows(), strict=True):
        for cell, source in zip(row, written, strict=True):
            if source.data_type == "f" and cell.value is None and cell.data_type == "n":
                raise InputError(f"{path} has a formula without a result in {cell.coordinate}. Save it from Excel.")
        yield ["" if cell.value is None else str(cell.value) for cell in row]


def _text_rows(text: str, path: Path, delimiter: str) -> Iterator[list[str]]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        yield from reader
    except csv.Error as error:
        raise InputError(
            f"{path}, line {reader.line_num}: {error}. A cell that starts with a quotation mark must end with "
            "one, and have those inside it doubled."
        ) from error


def _delimiter(text: str, key: str, columns: int) -> str:
    """The one that sets `key` apart in the header, or without a header, that gives rows of so many `columns`."""
    top = text.split("\n", _TITLE_ROWS)[:_TITLE_ROWS]
    if columns:
        return max("\t;,", key=lambda mark: sum(len(row) >= columns for row in csv.reader(top, delimiter=mark)))
    headers = {
        mark: [row for row in csv.reader(top, delimiter=mark) if key in map(column_name, _cells(row))]
        for mark in "\t;,|"
    }
    return max(headers, key=lambda mark: max(map(len, headers[mark]), default=0))


def _limited(rows: Iterable[list[str]], path: Path, most: int) -> Iterator[list[str]]:
    filled = 0
    for row in rows:
        if (filled := filled + any(row)) > most + _TITLE_ROWS or any(row[MAX_COLUMNS:]):
            raise InputError(f"{path} is past the limit of {most:,} rows and {MAX_COLUMNS:,} columns. Split the work.")
        yield row[:MAX_COLUMNS]


def _header_row(rows: list[list[str]], key: str, path: Path) -> int:
    candidates = [index for index, row in enumerate(rows[:_TITLE_ROWS]) if key in map(column_name, row)]
    if not candidates:
        found = listing(cell for cell in next((row for row in rows if any(row)), []) if cell)
        raise InputError(f"{path} has no column '{key}' (its first row has: {found}). Add that header.")
    return max(candidates, key=lambda index: sum(map(bool, rows[index])))


def read_table(path: Path, key: str, most: int = MAX_ROWS, unnamed: Sequence[str] = ()) -> Table:
    """Read the table whose header has the column `key`. Title rows above it and empty rows are passed over.

    `unnamed` are the columns of a table that has no header.
    """
    with reading(path, "a table"):
        text = None if path.suffix.lower() == ".xlsx" else read_text(path)
        delimiter = "" if text is None else _delimiter(text, key, len(unnamed))
        rows = list(_limited(_workbook_rows(path) if text is None else _text_rows(text, path, delimiter), path, most))
    rows = [_cells(row) for row in rows]
    top = -1 if unnamed else _header_row(rows, key, path)
    header = list(unnamed) or [column_name(cell) for cell in rows[top]]
    if twice := sorted({name for name in header if name and header.count(name) > 1}):
        raise InputError(f"{path} has more than one column called {listing(twice)}. Keep one.")
    body = {}
    for line, row in enumerate(rows[top + 1 :], start=top + 2):
        if any(row[len(header) :]):
            raise InputError(f"{path}, row {line} has more cells than the header. Remove or name the extra ones.")
        cells = {name: cell for name, cell in zip(header, row, strict=False) if name and cell}
        if cells and (unnamed or row != rows[top]):
            body[line] = cells
    return Table([name for name in header if name], body, decimal_comma=delimiter == ";")
