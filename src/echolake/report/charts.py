"""What all figures share: a journal's widths, colours that everyone can tell apart, and their files."""

import functools
import io
import warnings
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Concatenate

import matplotlib as mpl
import pandas as pd
import xarray as xr
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from echolake.report.fonts import FONT
from echolake.report.source import Source
from echolake.spreadsheets import to_csv

SINGLE, DOUBLE = 89 / 25.4, 183 / 25.4  # inches, of one column and of two
# Okabe and Ito's.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
STYLE: Any = {
    "font.family": ["sans-serif", FONT],
    "font.size": 7,
    "font.enable_last_resort": False,  # each further font takes longer to embed in a PDF than the figure to draw
    "axes.titlesize": 7.5,
    "axes.titley": 1.0,
    "axes.titlepad": 4,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "axes.formatter.limits": (-5, 5),
    "axes.formatter.useoffset": False,
    "xtick.major.size": 2.5,
    "ytick.major.size": 2.5,
    "xtick.major.pad": 2,
    "ytick.major.pad": 2,
    "legend.frameon": False,
    "text.parse_math": False,  # a label with dollar signs is the user's text
    "svg.hashsalt": "echolake",
    "svg.fonttype": "none",  # journals want text that can be edited
    "pdf.fonttype": 42,
}
HEADER = 0.2  # inches, for a figure's subject
_KEY_ROW = 0.16
_UNDATED: dict[str, Any] = {"svg": {"Date": None, "Creator": None}, "pdf": {"CreationDate": None}}


@dataclass(frozen=True)
class Chart:
    """A matplotlib figure, and the numbers in it."""

    figure: Figure
    table: pd.DataFrame

    def to_bytes(self, kind: str, style: Mapping[str, Any] | None = None) -> bytes:
        """As `csv`, or in any of matplotlib's formats, with any more of its settings as `style`."""
        if kind == "csv":
            return to_csv(self.table)
        file = io.BytesIO()
        with mpl.rc_context(STYLE | dict(style or {})), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing from font")
            self.figure.savefig(
                file, format=kind, dpi=300, **({"metadata": _UNDATED[kind]} if kind in _UNDATED else {})
            )
        return file.getvalue()

    def save(self, path: Path | str) -> None:
        """In the format of the file's suffix."""
        Path(path).write_bytes(self.to_bytes(Path(path).suffix[1:].lower()))

    def _repr_svg_(self) -> str:
        return self.to_bytes("svg").decode()


def chart[**P](draw: Callable[Concatenate[Source, P], Chart]) -> Callable[Concatenate[xr.DataTree | Source, P], Chart]:
    """Let a function take the opened lake, draw in the common style, and mark what is simulated."""

    @functools.wraps(draw)
    def styled(lake: xr.DataTree | Source, /, *arguments: P.args, **options: P.kwargs) -> Chart:
        source = Source.of(lake)
        with mpl.rc_context(STYLE):
            drawn = draw(source, *arguments, **options)
            if not source.simulated:
                return drawn
            _in_header(drawn.figure, "Simulated EEG", right=True, color="0.4")
        return Chart(drawn.figure, drawn.table.assign(data="simulated"))

    return styled


def title_of(name: object) -> str:
    return {"eeg": "measured EEG", "residual": "residual EEG"}.get(str(name), str(name).replace("_", " "))


def short(text: object, most: int = 26) -> str:
    """A user's label, cut to fit.

    >>> short("abcdefgh", 5)
    'ab…gh'
    """
    text = " ".join(str(text).split())
    return text if len(text) <= most else f"{text[: most // 2]}…{text[-((most - 1) // 2) :]}"


def palette(names: Iterable[str]) -> dict[str, str]:
    return {name: COLOURS[index % len(COLOURS)] for index, name in enumerate(dict.fromkeys(names))}


def _in_header(figure: Figure, text: str, right: bool = False, **style: Any) -> None:
    x, y = 0.05 / figure.get_figwidth(), 1 - 0.04 / figure.get_figheight()
    figure.text(1 - x if right else x, y, text, ha="right" if right else "left", va="top", **style)


class Sheet:
    """A figure whose parts have fixed places in inches, since laying one out takes longer than drawing it.

    Its `subject` stands above the `height`, and any legend of `keys` below.
    """

    def __init__(self, width: float, height: float, subject: Iterable[str], keys: Mapping[str, Artist] | None = None):
        keys = keys or {}
        across = max(1, min(len(keys), int(width / (0.45 + 0.056 * max(map(len, keys), default=0)))))
        self.figure = Figure((width, HEADER + height + _KEY_ROW * -(-len(keys) // across) + 0.06 * bool(keys)))
        _in_header(self.figure, ", ".join(short(own, int(5 * width)) for own in subject), size=8.5)
        if keys:
            options = {"borderaxespad": 0.1, "columnspacing": 1.2, "handlelength": 1.8, "handletextpad": 0.5}
            self.figure.legend(list(keys.values()), list(keys), loc="lower center", ncols=across, **options)

    def axes(self, left: float, top: float, width: float, height: float) -> Axes:
        across, down = self.figure.get_size_inches()
        return self.figure.add_axes((left / across, 1 - (HEADER + top + height) / down, width / across, height / down))


def grid(
    count: int, across: int, subject: Iterable[str], keys: Mapping[str, Artist], height: float = 1.15
) -> tuple[Figure, list[Axes]]:
    """`count` panels in rows, each with room for a title and for both axes' labels."""
    across = min(count, across)
    width, row = DOUBLE if across > 1 else SINGLE, height + 0.62
    sheet, column = Sheet(width, row * -(-count // across), subject, keys), (width - 0.08) / across
    places = (divmod(index, across) for index in range(count))
    return sheet.figure, [sheet.axes(0.62 + column * x, 0.24 + row * y, column - 0.66, height) for y, x in places]
