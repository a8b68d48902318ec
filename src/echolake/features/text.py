"""Split a transcript into words, and pair them with an aligner's."""

import difflib
import re
import unicodedata

from rapidfuzz.distance import LCSseq

_PIECE = re.compile(r"[^\W_]+(?:'[^\W_]+)*")


def plain(text: str) -> str:
    """Lower case, no accents, straight apostrophes.

    >>> plain("Zoë\N{RIGHT SINGLE QUOTATION MARK}s")
    "zoe's"
    """
    letters = unicodedata.normalize("NFKD", text.replace("\N{RIGHT SINGLE QUOTATION MARK}", "'"))
    return "".join(letter for letter in letters if not unicodedata.combining(letter)).casefold()


def split(transcript: str) -> list[re.Match[str]]:
    """The words of a text, without the punctuation around them. Hyphens part words.

    >>> [word[0] for word in split('"Forty-two," it isn\\'t.')]
    ['Forty', 'two', 'it', "isn't"]
    """
    return list(_PIECE.finditer(transcript.replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")))


def shared(written: list[str], timed: list[str]) -> float:
    """The share of the timed words that stand in the text, in their order.

    >>> shared(["Well", "forty", "two"], ["forty-two", "in", "all"])
    0.5
    """
    pieces = [plain(piece[0]) for word in timed for piece in split(word)]
    return LCSseq.similarity([plain(word) for word in written], pieces) / max(1, len(pieces))


def pair(written: list[str], timed: list[str]) -> list[int | None]:
    """For each written word, the index of the timed word in which it is heard, found by sequence alignment.

    >>> pair(["Well", "forty", "two", "in", "1455"], ["forty-two", "in", "<unk>"])
    [None, 0, 0, 1, 2]
    """
    pieces = [(plain(piece[0]), index) for index, word in enumerate(timed) for piece in split(word)]
    matcher = difflib.SequenceMatcher(None, [plain(word) for word in written], [text for text, _ in pieces], False)
    owners: list[int | None] = [None] * len(written)
    for _, start, stop, first, last in matcher.get_opcodes():
        if last > first:
            for index in range(start, stop):
                owners[index] = pieces[first + (index - start) * (last - first) // (stop - start)][1]
    return owners
