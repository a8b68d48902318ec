"""Find the files of a folder, and those that belong to a sound."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from echolake.importing.drafts import Draft, Row
from echolake.schemas.ordering import in_order
from echolake.schemas.problems import InputError, listing

MAX_FILES = 200_000
SOUNDS = (".wav", ".flac", ".mp3", ".ogg", ".m4a")
VIDEOS = (".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi")
# By column, in order of preference.
_COMPANIONS = {
    "words": (".textgrid", ".words.json", ".json", ".tsv", ".csv", ".xlsx"),
    "transcript": (".txt", ".lab"),
    "video": VIDEOS,
}


def walk(folder: Path) -> list[Path]:
    """All files but hidden ones and a study's own results, in the order in which people count."""
    found: list[str] = []
    for parent, folders, names in os.walk(folder):
        made = ("lake", "results") if "study.yaml" in names else ()
        folders[:] = [name for name in folders if name[0] != "." and name not in made]
        found += [str(Path(parent, name)) for name in names if name[0] != "."]
        if len(found) > MAX_FILES:
            raise InputError(f"{folder} holds more than the limit of {MAX_FILES:,} files. Name the study's own folder.")
    return [Path(name) for name in in_order(found)]


def names_of(paths: Iterable[Path]) -> dict[Path, str]:
    """Each file's name without its suffix, and with as many of its folders as tell it from the others.

    >>> list(names_of(map(Path, ["x/quiet/a.wav", "x/loud/a.wav", "x/loud/b.wav"])).values())
    ['quiet-a', 'loud-a', 'b']
    """
    names = {path: path.stem for path in paths}
    for depth in range(2, 10):
        counts = Counter(names.values())
        for path in [path for path, name in names.items() if counts[name] > 1]:
            names[path] = "-".join([*path.parts[-depth:-1], path.stem] if depth < 9 else path.parts[-3:])
    return names


def tokens(text: str) -> list[str]:
    """The runs of letters and of digits, as they are compared.

    >>> tokens("P07_Story-01")
    ['p', '7', 'story', '1']
    """
    return [own.lstrip("0") or "0" for own in re.findall(r"\d+|[^\W\d_]+", text.casefold())]


def add_companions(draft: Draft, files: Sequence[Path], column: str) -> None:
    """Give each stimulus the word timings, transcript and video that are named like its sound in `column`."""
    by_name = defaultdict(list)
    for path in files:
        by_name[path.name.casefold()].append(path)
    sounded: list[Row] = [row for row in draft.stimuli if row.get(column)]
    stems = Counter(row[column].stem.casefold() for row in sounded)
    for row in sounded:
        sound, stem = row[column], row[column].stem.casefold()
        for other, suffixes in _COMPANIONS.items():
            named = [path for suffix in suffixes for path in by_name[stem + suffix]]
            beside = [path for path in named if path.parent == sound.parent]
            # A JSON file or a table may be any sidecar.
            found = [path for path in beside or named * (stems[stem] == 1) if other != "words" or _has_words(path)]
            row |= {other: found[0]} if found else {}
    lacking = [row["stimulus"] for row in sounded if not row.keys() & {"words", "transcript"}]
    if lacking:
        effect = "so there are no linguistic features" if len(lacking) == len(sounded) else f"for {listing(lacking, 5)}"
        draft.note(f"No word timings or transcripts are named like the sounds, {effect}. Add 'words' or 'transcript'.")


def _has_words(path: Path) -> bool:
    from echolake.features import read_words

    try:
        return path.suffix.lower() == ".textgrid" or not read_words(path).empty
    except InputError:
        return False
