"""Read the tables of speech and of scenes."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any

from scipy.cluster.hierarchy import DisjointSet

from echolake import media
from echolake.corpus import lrs3
from echolake.schemas.finetuning import Scene, Utterance
from echolake.schemas.problems import InputError, Problems, listing
from echolake.study.cells import locate, parsed, transcript, validated
from echolake.tables import is_blank, read_table

_SLACK = 0.25  # seconds by which an `end` may lie past its file's
_SCENE_SECONDS = (1, 4 * 3600)

Rows = Iterator[tuple[str, dict[str, Any]]]  # each with its place


def _table(path: Path, required: Sequence[str], parsers: dict[str, Callable[[str], Any]], problems: Problems) -> Rows:
    """The rows without a faulty cell."""
    table = read_table(path, required[0])
    if absent := [column for column in required if column not in table.columns]:
        raise InputError(f"{path} has no column {listing(absent)} (it has: {listing(table.columns)}). Add that.")
    parsers = {column: table.number if parser is float else parser for column, parser in parsers.items()}
    for place, values, cells in parsed(table, path.name, parsers, problems):
        faulty = [column for column in parsers if column not in values and not is_blank(cells.get(column, ""))]
        empty = [column for column in required if column not in values and column not in faulty]
        for column in empty:
            problems.add(f"{place}, {column}", "the cell is empty. Fill it in.")
        if not (faulty or empty):
            yield place, values


def _lrs3(folder: Path, problems: Problems) -> Rows:
    for clip in lrs3.clips(folder):
        with problems.at():
            yield from ((str(clip), row) for row in lrs3.rows(clip))


def read_speech(path: Path, problems: Problems, required: Sequence[str] = ()) -> list[Utterance]:
    """The utterances of a table or of LRS3's folder, in an order that does not depend on that of the rows."""
    parsers: dict[str, Callable[[str], Any]] = {"speaker": str, "start": float, "end": float}
    parsers |= dict.fromkeys(("speech", "words"), lambda text: locate(text, path.parent))
    parsers["transcript"] = lambda text: lrs3.spoken(transcript(text, path.parent, True)[0])
    rows = list(_lrs3(path, problems) if path.is_dir() else _table(path, ["speech", *required], parsers, problems))
    duration = cache(media.audio_duration)

    def complete(place: str, values: dict[str, Any]) -> Utterance | None:
        with problems.at(place):
            seconds = duration(values["speech"])
            start, end = values.get("start", 0), values.get("end", seconds)
            if not start < min(end, seconds) or end > seconds + _SLACK:
                raise InputError(
                    f"{values['speech'].name} lasts {seconds:.2f} s, so it has no speech from {start:g} to {end:g} s. "
                    "Give 'start' and 'end' in seconds."
                )
            return validated(Utterance, values | {"end": min(end, seconds)}, place, {}, problems)
        return None

    found: dict[tuple[Path, float], Utterance] = {}
    with ThreadPoolExecutor() as pool:
        for (place, _), own in zip(rows, pool.map(lambda row: complete(*row), rows), strict=True):
            if own and found.setdefault((own.speech, own.start), own) is not own:
                problems.add(place, f"this stretch of {own.speech.name} has a row already. Remove one.")
    return [found[key] for key in sorted(found)]


def read_scenes(path: Path, problems: Problems) -> list[Scene]:
    """Scenes that share a `recording`, a noise file or a video count as one recording."""
    parsers: dict[str, Callable[[str], Any]] = {"class": str.casefold, "recording": str}
    parsers |= dict.fromkeys(("noise", "video"), lambda text: locate(text, path.parent))
    scenes, linked = [], DisjointSet()
    for place, values in _table(path, ["video", "class"], parsers, problems):
        with problems.at(place):
            noise, video = values.get("noise") or values["video"], values["video"]
            seconds, filmed = media.audio_duration(noise), media.video_duration(video)
            if not _SCENE_SECONDS[0] <= seconds <= _SCENE_SECONDS[1]:
                raise InputError(f"{noise.name} lasts {seconds:g} s, outside the limits of 1 s and 4 hours.")
            name = values.get("recording", _name(noise, path.parent))
            for key in (name, noise.resolve(), video.resolve()):
                linked.add(key)
                linked.merge(name, key)
            scenes.append(
                Scene(noise=noise, video=video, kind=values["class"], recording=name, seconds=seconds, filmed=filmed)
            )
    names = {own.recording: min(key for key in linked.subset(own.recording) if isinstance(key, str)) for own in scenes}
    scenes = [scene.model_copy(update={"recording": names[scene.recording]}) for scene in scenes]
    return sorted(set(scenes), key=lambda scene: (scene.noise, scene.video, scene.kind))


def _name(path: Path, folder: Path) -> str:
    return (path.relative_to(folder) if path.is_relative_to(folder) else path).as_posix()
