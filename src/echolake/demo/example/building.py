"""Write the example's inputs."""

import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import soundfile

from echolake import features, media, simulate
from echolake.corpus import stimuli
from echolake.demo.building import write_recordings, write_table
from echolake.networks.avhubert.encoder import Shape
from echolake.networks.avhubert.writing import write_untrained
from echolake.schemas.problems import InputError
from echolake.schemas.tables import Sound
from echolake.seeds import generator
from echolake.simulate.talkers import SFREQ, Talker, sentences
from echolake.tables import read_text

COMMANDS = ("echolake init", "echolake finetune audio_only.yaml", "echolake finetune audio_visual.yaml", "echolake run")
NARROW = Shape(layers=3, width=96, feed_forward=192, heads=4, position_taps=32, position_groups=1, stem=4)
_CLASSES = {"rumble": 300, "hiss": 2000}  # and the knee of each one's spectrum, in Hz
_SCENE_SECONDS = 30
_SENTENCES = 7  # of an item of the experiment


def write_scenes(folder: Path, numbers: range, seconds: float = _SCENE_SECONDS) -> None:
    rows = []
    for number in numbers:
        kind = list(_CLASSES)[number % len(_CLASSES)]
        rows.append({"noise": f"scene{number}.flac", "video": f"scene{number}.mp4", "class": kind})
        soundfile.write(folder / rows[-1]["noise"], simulate.scene_noise(seconds, SFREQ, number, _CLASSES[kind]), SFREQ)
        simulate.write_scene_video(seconds, number, folder / rows[-1]["video"])
    write_table(folder / "scenes.tsv", rows)


def write_corpus(folder: Path, texts: list[str], talkers: int, rng: np.random.Generator) -> None:
    """One recording of each talker, and a row for each sentence in it."""
    rows = []
    for number in range(talkers):
        own, name = texts[number::talkers], f"talker{number + 1}"
        spoken = [Talker.numbered(number).say(text, rng)[0] for text in own]
        soundfile.write(folder / f"{name}.flac", np.concatenate(spoken), SFREQ)
        edges = np.cumsum([0, *map(len, spoken)]) / SFREQ
        rows += [
            {
                "speech": f"{name}.flac",
                "start": f"{start:.5f}",
                "end": f"{end:.5f}",
                "speaker": name,
                "transcript": text,
            }
            for text, start, end in zip(own, edges, edges[1:], strict=False)
        ]
    write_table(folder / "speech.tsv", rows)


def _write_passages(folder: Path, texts: list[str], first_talker: int, rng: np.random.Generator) -> None:
    rows = []
    for index in range(len(texts) // _SENTENCES):
        passage = " ".join(f"{text.capitalize()}." for text in texts[index * _SENTENCES :][:_SENTENCES])
        audio, words = Talker.numbered(first_talker + index).say(passage, rng)
        rows.append(
            {"speech": f"passage{index + 1}.wav", "words": f"passage{index + 1}.TextGrid", "transcript": passage}
        )
        soundfile.write(folder / rows[-1]["speech"], audio, SFREQ)
        simulate.write_textgrid(words, len(audio) / SFREQ, folder / rows[-1]["words"])
    write_table(folder / "speech.tsv", rows)


def _write_experiment(root: Path, listeners: int) -> None:
    rows = stimuli.build(root / "experiment/speech.tsv", root / "experiment/scenes.tsv", root).to_dict("records")
    drivers = {}
    for row in rows:
        words = features.read_words(root / row["words"])
        words["surprisal"] = features.surprisal(words["word"].tolist(), read_text(root / row["transcript"]))
        mixture = media.read_sound(Sound(**{part: root / row[part] for part in ("speech", "noise", "audio")}))
        drivers[row["stimulus"]] = simulate.drivers(mixture, words, root / row["video"])
    write_recordings(root / "raw", [f"sim{number:02}" for number in range(1, listeners + 1)], drivers, rows)


def build(
    root: Path, say: Callable[[str], object] = print, clips: int = 2400, items: int = 8, listeners: int = 8
) -> None:
    """The experiment shares no sentence, talker or scene with the corpus."""
    if root.is_file() or any(root.glob("[!.]*")):
        raise InputError(f"{root} is not empty. Name a new folder for the example.")
    root.mkdir(parents=True, exist_ok=True)
    rng, talkers = generator(0, "example"), 20
    texts = sentences(clips + items * _SENTENCES, rng)
    with tempfile.TemporaryDirectory(dir=root, prefix=".example-") as drafts:
        draft = Path(drafts)
        for name in ("corpus", "experiment", "checkpoints", "raw"):
            (draft / name).mkdir()
        say(f"Speaking {clips} sentences (a first run downloads 0.7 GB of models)")
        write_corpus(draft / "corpus", texts[:clips], talkers, rng)
        write_scenes(draft / "corpus", range(20))
        write_untrained(NARROW, 0, draft / "checkpoints/start.pt")
        say(f"Building {2 * items} stimuli, and simulating the EEG of {listeners} listeners")
        _write_passages(draft / "experiment", texts[clips:], talkers, rng)
        write_scenes(draft / "experiment", range(20, 20 + items))
        _write_experiment(draft, listeners)
        for path in [*Path(__file__).parent.glob("*.yaml"), *draft.iterdir()]:
            (shutil.move if path.parent == draft else shutil.copyfile)(path, root / path.name)
