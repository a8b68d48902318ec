"""Write tables that are safe to open in a spreadsheet."""

import re

import pandas as pd


def _as_text(cell: object) -> object:
    """Keep a spreadsheet from running a label as a formula.

    >>> [_as_text(cell) for cell in ("=1+1", "-5dB", "-5", "quiet")]
    ["'=1+1", "'-5dB", '-5', 'quiet']
    """
    risky = isinstance(cell, str) and re.match(r"[=+\-@\t\r]", cell) and not re.fullmatch(r"[+-][\d.]+", cell)
    return f"'{cell}" if risky else cell


def to_csv(table: pd.DataFrame, separator: str = ",") -> bytes:
    return table.map(_as_text).to_csv(sep=separator, index=False, float_format="%.8g", lineterminator="\n").encode()
