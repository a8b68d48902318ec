"""Build an experiment's stimuli: each utterance in one noise, once with that noise's video and once with another's."""

import itertools
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

from echolake import media
from echolake.corpus.mixing import incongruence
from echolake.corpus.sources import read_scenes, read_speech
from echolake.schemas.finetuning import Scene, Utterance
from echolake.schemas.problems import InputError, Problems
from echolake.seeds import generator
from echolake.spreadsheets import to_csv
from echolake.study.cells import as_cell
from echolake.tables import read_table

TABLE, FOLDER = "stimuli.tsv", "stimuli"
MAX_ITEMS = 2000
_FRAME = 0.04  # seconds by which a video may be shorter than its sound


def _assigned(costs: NDArray, fault: str) -> NDArray:
    try:
        return linear_sum_assignment(costs)[1]
    except ValueError as error:
        raise InputError(f"{fault} Add longer or more scenes.") from error


def pair(speech: Sequence[Utterance], scenes: Sequence[Scene], rng: np.random.Generator) -> list[tuple[Scene, Scene]]:
    """For each utterance, the scene that is heard and the one that is seen with it in the incongruent condition.

    Classes take turns, and no scene repeats while another could be used. The two conditions show the same videos.
    """
    seconds = np.array([[own.seconds - _FRAME] for own in speech])
    classes: dict[str, list[Scene]] = {}
    for index in rng.permutation(len(scenes)).tolist():
        if scenes[index].filmed >= seconds.min():
            classes.setdefault(scenes[index].kind, []).append(scenes[index])
    turns = [scene for turn in itertools.zip_longest(*classes.values()) for scene in turn if scene]
    pool = turns * (1 + len(speech) // max(1, sum(own.filmed >= seconds.max() for own in turns)))
    if not any(own.filmed >= seconds.max() for own in pool):
        raise InputError(f"no video lasts the {seconds.max() + _FRAME:.1f} s of the longest speech. Add longer scenes.")

    def costs(own: NDArray, shown: Sequence[Scene]) -> NDArray:
        short = seconds > [scene.filmed for scene in shown]
        return np.where(short, np.inf, own + rng.random(short.shape) / (1 + len(speech)))

    heard = [pool[index] for index in _assigned(costs(np.arange(len(pool)), pool), "too few videos are long enough.")]
    apart = np.array([[incongruence(own, other) for other in heard] for own in heard])
    fault = "the videos cannot be swapped so that each speech gets one of another recording that is long enough."
    seen = _assigned(costs(np.where(apart, -apart, np.inf), heard), fault)
    return [(own, heard[index]) for own, index in zip(heard, seen, strict=True)]


def _write_movie(video: Path, audio: NDArray, sfreq: int, path: Path) -> None:
    """The video's own packets, for as long as the sound lasts, and the sound without loss."""
    import av

    with media.stream_of(video, "video") as source, path.open("wb") as file, av.open(file, "w", "matroska") as movie:
        pictures = movie.add_stream_from_template(source)
        sound = movie.add_stream("flac", sfreq, layout="mono")
        frame = av.AudioFrame.from_ndarray(audio[None], "s16", "mono")
        frame.sample_rate, frame.pts = sfreq, 0
        blocks, origin = [*sound.encode(frame), *sound.encode()], source.start_time or 0
        for packet in source.container.demux(source):
            if not packet.size:
                continue
            # Pictures are stored in the order of decoding, so one that is shown later may be needed earlier.
            packet.pts, packet.dts = (None if own is None else own - origin for own in (packet.pts, packet.dts))
            if (now := (packet.dts or 0) * source.time_base) >= len(audio) / sfreq:
                break
            while blocks and (blocks[0].pts or 0) <= now * sfreq:
                movie.mux(blocks.pop(0))
            packet.stream = pictures
            movie.mux(packet)
        movie.mux(blocks)


def _write_item(utterance: Utterance, scene: Scene, snr: float, item: Path) -> tuple[dict[str, Path], NDArray, int]:
    speech, sfreq = media.read_audio(utterance.speech, None, utterance.start, utterance.end)
    mixture = media.mix(speech, media.read_audio(scene.noise, sfreq, end=utterance.seconds)[0], sfreq, snr)
    played = np.rint(mixture.audio * 32767).astype(np.int16)
    files = {column: Path(f"{item}_{column}.wav") for column in ("speech", "noise", "audio")}
    soundfile.write(files["speech"], mixture.speech, int(sfreq), "FLOAT")
    soundfile.write(files["noise"], mixture.noise, int(sfreq), "FLOAT")
    soundfile.write(files["audio"], played, int(sfreq))
    if utterance.transcript:
        files["transcript"] = Path(f"{item}.txt")
        files["transcript"].write_text(utterance.transcript + "\n", encoding="utf-8")
    return files, played, int(sfreq)


def _sources(speech: Path, scenes: Path) -> tuple[list[Utterance], list[Scene]]:
    problems, utterances, places = Problems(), list[Utterance](), list[Scene]()
    with problems.at():
        utterances = read_speech(speech.absolute(), problems)
    with problems.at():
        places = read_scenes(scenes.absolute(), problems)
    if len(utterances) > MAX_ITEMS:
        problems.add(str(speech), f"{len(utterances)} utterances are over the limit of {MAX_ITEMS}. List fewer.")
    if len(utterances) == 1:
        problems.add(str(speech), "utterances swap their videos, so there must be two or more. Add some.")
    for own in utterances:
        if own.words and own.start:
            problems.add(str(speech), f"{own.speech.name} has both 'words' and a 'start'. Cut the files instead.")
    problems.raise_any()
    return utterances, places


def build(speech: Path, scenes: Path, root: Path, snr: tuple[float, float] = (0, 0), seed: int = 0) -> pd.DataFrame:
    """Write `stimuli/` and `stimuli.tsv` in `root`, unless they hold something, and return the table."""
    table, folder = root / TABLE, root / FOLDER
    if (
        root.is_file()
        or folder.is_file()
        or any(folder.glob("*"))
        or (table.exists() and read_table(table, "stimulus").rows)
    ):
        raise InputError(f"{root} has stimuli already, or is a file. Name another folder.")
    utterances, places = _sources(speech, scenes)
    rng = generator(seed, "stimuli")
    pairs = pair(utterances, places, rng)
    root.mkdir(parents=True, exist_ok=True)
    rows, count = [], len(utterances)
    with tempfile.TemporaryDirectory(dir=root, prefix=".stimuli-") as drafts:
        (draft := Path(drafts, FOLDER)).mkdir()
        for number, (utterance, (heard, other)) in enumerate(zip(utterances, pairs, strict=True), 1):
            item, level = f"item{number:0{len(str(count))}}", round(rng.uniform(*snr), 2)
            files, played, sfreq = _write_item(utterance, heard, level, draft / item)
            for turn, (condition, seen) in enumerate({"congruent": heard, "incongruent": other}.items()):
                files["movie"] = draft / f"{item}_{condition}.mkv"
                _write_movie(seen.video, played, sfreq, files["movie"])
                given = {"video": seen.video, "words": utterance.words, "source": utterance.speech}
                rows.append(
                    {"stimulus": f"{item}_{condition}", "condition": condition, "item": item}
                    | {"trigger": turn * count + number, "snr": level}
                    | {column: f"{FOLDER}/{path.name}" for column, path in files.items()}
                    | {column: as_cell(path, root) for column, path in given.items() if path}
                    | {"heard_class": heard.kind, "seen_class": seen.kind}
                )
        result = pd.DataFrame(rows).sort_values("trigger", ignore_index=True)
        Path(drafts, TABLE).write_bytes(to_csv(result, "\t"))
        draft.replace(folder)
        shutil.move(Path(drafts, TABLE), table)
    return result
