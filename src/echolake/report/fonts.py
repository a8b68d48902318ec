"""A small copy of the figures' font. Cutting the whole font down for each PDF takes longer than all the drawing."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from fontTools import subset
from matplotlib.font_manager import FontEntry, findfont, fontManager

FONT = "DejaVu Sans"
_COMMON = [*range(0x20, 0x100), *map(ord, "\N{MINUS SIGN}\N{HORIZONTAL ELLIPSIS}")]


@contextmanager
def quick_font() -> Iterator[dict[str, Any]]:
    """The style in which common characters come from the copy, and any others from the font itself."""
    options = subset.Options(layout_features=[], legacy_kern=True, glyph_names=True, name_IDs=["*"])
    options.drop_tables += ["FFTM", "GDEF", "GPOS", "GSUB", "MATH"]
    with tempfile.TemporaryDirectory(prefix="echolake-") as folder, subset.load_font(findfont(FONT), options) as font:
        cutter = subset.Subsetter(options)
        cutter.populate(unicodes=_COMMON)
        cutter.subset(font)
        font.save(path := Path(folder, "font.ttf"))
        fontManager.ttflist.append(entry := FontEntry(fname=str(path), name=Path(folder).name, size="scalable"))
        try:
            yield {"font.sans-serif": [entry.name]}
        finally:
            fontManager.ttflist.remove(entry)
