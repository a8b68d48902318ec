"""A fine-tuning with its inputs read and checked, and what of it is done already."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from echolake.corpus.mixing import Mixer, SceneCache
from echolake.corpus.sources import read_scenes, read_speech
from echolake.corpus.splits import Corpus
from echolake.finetuning.settings import output_of, read_settings
from echolake.lake.fingerprint import Hasher, digest, work_folder
from echolake.networks.avhubert.checkpoint import FINE_TUNED, Checkpoint
from echolake.networks.avhubert.vocabulary import Vocabulary
from echolake.schemas.finetuning import MAX_FRAMES, Finetuning, Scene, Utterance
from echolake.schemas.problems import InputError, Problems, listing
from echolake.study.cells import locate

RECORD = "echolake"  # the key of a checkpoint's `extra_state` under which it says what made it


@dataclass(frozen=True)
class Job:
    settings: Finetuning
    start: Path
    output: Path
    corpus: Corpus
    cache: SceneCache
    inputs: dict[str, Any]  # all that the weights depend on, wherever the files lie
    state: Path  # of the unfinished training. Other inputs have another, so a change loses none.
    trained: bool

    @property
    def sees(self) -> bool:
        return "video" in self.settings.modalities

    @property
    def results(self) -> Path:
        return self.output.with_suffix(".results")

    def mixer(self, split: str) -> Mixer:
        return Mixer(self.corpus.splits[split].scenes, self.cache, self.settings.corpus, self.sees)

    def fill_cache(self) -> None:
        problems = Problems()

        def fill(scene: Scene) -> None:
            with problems.at():
                self.cache.fill(scene, self.sees)

        with ThreadPoolExecutor() as pool:
            list(pool.map(fill, [scene for split in self.corpus.splits.values() for scene in split.scenes]))
        problems.raise_any()

    def summary(self) -> Iterator[tuple[str, str]]:
        for name, split in self.corpus.splits.items():
            clips, scenes = split.utterances, split.scenes
            yield (
                name.capitalize(),
                f"clips: {len(clips)} ({sum(own.seconds for own in clips) / 3600:.2f} h); "
                f"speakers: {len({own.speaker for own in clips})}; "
                f"noise recordings: {len({own.recording for own in scenes})} "
                f"({listing(sorted({own.kind for own in scenes}), most=6)})",
            )
        if self.corpus.dropped:
            yield "Left out", listing(f"{count} {reason}" for reason, count in self.corpus.dropped.items())
        updates, warmup, frozen = self.settings.training.phases
        yield "Updates", f"{updates}: {warmup} of warm-up, {frozen} with a frozen encoder"


def _path(text: str, folder: Path) -> Path:
    path = locate(text, folder, needed=False)
    return path if path.is_dir() else locate(text, folder)


def _check_start(start: Checkpoint, settings: Finetuning, corpus: Corpus | None) -> None:
    if start.kind == FINE_TUNED:
        if settings.decoder.model_fields_set:
            raise InputError("it is fine-tuned, so it keeps its decoder and vocabulary. Remove the setting 'decoder'.")
        start.decoder()
        start.vocabulary()
        return
    if start.shape.width % settings.decoder.heads:
        raise InputError(f"its width of {start.shape.width} is no multiple of decoder.heads. Change that.")
    texts = [own.transcript for own in corpus.splits["train"].utterances] if corpus else []
    if settings.decoder.symbols < (least := Vocabulary.least(texts)):
        raise InputError(f"the transcripts' letters alone need {least} symbols. Raise decoder.symbols.")


def _is_trained(output: Path, inputs: dict[str, Any]) -> bool:
    """A file that is in the way is never replaced."""
    if not output.exists():
        if any(parent.is_file() for parent in output.parents):
            raise InputError(f"{output} lies in a file. Name another output.")
        return False
    recorded = (Checkpoint.read(output).contents.get("extra_state") or {}).get(RECORD, {}).get("inputs", {})
    if changed := [name for name, value in inputs.items() if recorded.get(name) != value]:
        cause = f"was trained with another {listing(changed)}" if recorded else "is another model"
        raise InputError(f"{output} {cause}. Name another output, or remove that file.")
    return True


def _inputs(settings: Finetuning, start: Path, corpus: Corpus, hashes: dict[Path, str]) -> dict[str, Any]:
    splits = corpus.splits.values()
    speech = [
        [[hashes[own.speech], own.start, own.end, own.transcript] for own in split.utterances] for split in splits
    ]
    scenes = [
        [[hashes[own.noise], hashes.get(own.video), own.kind, own.recording] for own in split.scenes]
        for split in splits
    ]
    inputs = {"start": hashes[start], "corpus.speech": digest(speech), "corpus.scenes": digest(scenes)}
    dumped = settings.model_dump(mode="json", exclude={"start", "output", "beam", "simulated"})
    dumped["training"] |= dict(zip(("updates", "warmup", "frozen"), settings.training.phases, strict=True))
    for name, value in dumped.items():
        flat = {f"{name}.{key}": own for key, own in value.items()} if isinstance(value, dict) else {name: value}
        inputs = flat | inputs
    # These two act only through the others.
    return {name: value for name, value in inputs.items() if name not in ("training.recipe", "corpus.leave_out")}


def read_job(config: Path) -> Job:
    """Every fault that can be found without decoding the corpus is listed at once."""
    settings, root, problems = read_settings(config), config.absolute().parent, Problems()
    speech, scenes, corpus = list[Utterance](), list[Scene](), None
    with problems.at(f"{config.name}, corpus.speech"):
        speech = read_speech(_path(settings.corpus.speech, root), problems, ["transcript", "speaker"])
    with problems.at(f"{config.name}, corpus.scenes"):
        scenes = read_scenes(locate(settings.corpus.scenes, root), problems)
    if not problems.messages:
        with problems.at(f"{config.name}, corpus"):
            corpus = Corpus.of(speech, scenes, settings.corpus, min(MAX_FRAMES, settings.training.frames))
    with problems.at(f"{config.name}, start"):
        start = locate(settings.start, root)
        _check_start(Checkpoint.read(start), settings, corpus)
    problems.raise_any()
    assert corpus is not None

    hasher, files = Hasher(root, "corpus-md5.json", big=0), {start}
    for split in corpus.splits.values():
        files |= {own.speech for own in split.utterances} | {own.noise for own in split.scenes}
        files |= {own.video for own in split.scenes if "video" in settings.modalities}
    with ThreadPoolExecutor() as pool:
        hashes = dict(zip(files, pool.map(lambda path: hasher.content(path).partition(":")[2], files), strict=True))
    hasher.save()
    inputs, output, work = _inputs(settings, start, corpus, hashes), output_of(config, settings), work_folder(root)
    with problems.at(f"{config.name}, output"):
        trained = _is_trained(output, inputs)
    problems.raise_any()
    cache = SceneCache(
        work / "scenes", {path: hashes[path] for own in scenes for path in (own.noise, own.video) if path in hashes}
    )
    return Job(
        settings, start, output, corpus, cache, inputs, work / f"{output.stem}-{digest(inputs)[:12]}.pt", trained
    )
