"""LRS3 as it is distributed: `SET/TALK/00001.mp4`, with its text in `00001.txt`."""

import itertools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from echolake.schemas.problems import InputError, reading
from echolake.tables import read_text

LONGEST = 15.0  # seconds, past which a clip with word timings is cut
_MARGIN = 0.2  # seconds of a pause that stay with the words either side

Word = tuple[str, float, float]


def clips(folder: Path) -> list[Path]:
    """Those of the whole corpus, or of one of its sets."""
    found = [*folder.glob("[!.]*/[!.]*/[!.]*.mp4"), *folder.glob("[!.]*/[!.]*.mp4")]
    if not found:
        raise InputError(f"{folder} holds no clips such as trainval/TALK/50001.mp4. Name LRS3's folder, or a table.")
    return sorted(found)


def spoken(text: str) -> str:
    """What is said, if this is a text file of LRS3's. Braces mark laughter and noise.

    >>> spoken("Text:  SO {LG} HERE IT IS Conf:  4"), spoken("Any other text")
    ('SO HERE IT IS', 'Any other text')
    """
    match = re.match(r"Text:(.*?)\sConf:", text, re.DOTALL)
    return " ".join(re.sub(r"\{\w+\}", "", match[1]).split()) if match else text


def rows(clip: Path) -> Iterator[dict[str, Any]]:
    """The clip as rows of a table of speech. Each talk counts as a speaker."""
    file, row = clip.with_suffix(".txt"), {"speech": clip, "speaker": clip.parent.name}
    text = read_text(file)
    if spoken(text) == text:
        raise InputError(f"{file} does not start with the lines 'Text:' and 'Conf:'. Restore it from LRS3.")
    with reading(file, "LRS3's word timings"):
        table = map(str.split, text.partition("ASDSCORE")[2].splitlines())
        words = [(cells[0], float(cells[1]), float(cells[2])) for cells in table if cells and cells[0][0] != "{"]
    if not words or words[-1][2] <= LONGEST:
        yield row | {"transcript": spoken(text)}
        return
    for first, last in _cuts(words, 0, len(words)):
        start, end = words[first][1], words[last - 1][2]
        before = (words[first - 1][2] + start) / 2 if first else 0
        after = (end + words[last][1]) / 2 if last < len(words) else end
        span = {"start": max(start - _MARGIN, before), "end": min(end + _MARGIN, after)}
        yield row | span | {"transcript": " ".join(word for word, _, _ in words[first:last])}


def _cuts(words: Sequence[Word], first: int, last: int) -> Iterator[tuple[int, int]]:
    """Ranges of words, halved at the longest pause near their middle until each is short enough."""
    if words[last - 1][2] - words[first][1] <= LONGEST or last - first < 2:
        yield first, last
        return
    quarter = max(1, (last - first) // 4)
    cut = max(range(first + quarter, last - quarter + 1), key=lambda index: words[index][1] - words[index - 1][2])
    yield from itertools.chain(_cuts(words, first, cut), _cuts(words, cut, last))
