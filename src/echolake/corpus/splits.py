"""Deal speakers and noise recordings out to training, validation and test."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Self

from echolake.features import text
from echolake.networks.avhubert.front_ends import FPS
from echolake.schemas.finetuning import SPLITS, CorpusSettings, Scene, Utterance
from echolake.schemas.problems import InputError, listing, suggest
from echolake.schemas.settings import Frozen
from echolake.schemas.study import count_samples
from echolake.seeds import generator


def deal(
    sizes: Mapping[str, float], shares: Sequence[float], seed: int, strata: Mapping[str, str] | None = None
) -> dict[str, int]:
    """A split for each group, so that the splits' sizes follow the `shares`, in each stratum too, and none is empty.

    Groups go by Sainte-Laguë's rule, roughly from the largest, so each split gets large and small ones.

    >>> sorted(Counter(deal(dict.fromkeys("abcdefghijklmnopqrst", 1), (75, 15, 10), 0).values()).items())
    [(0, 15), (1, 3), (2, 2)]
    """
    rank = {name: size * generator(seed, "split", name).uniform(0.5, 1.5) for name, size in sizes.items()}
    order = sorted(sizes, key=lambda name: (strata[name] if strata else "", -rank[name], name))
    filled, dealt = [0.0] * len(shares), {}
    for done, name in enumerate(order):
        empty = [split for split, size in enumerate(filled) if not size]
        choices = empty if len(empty) >= len(order) - done else range(len(shares))
        dealt[name] = min((((filled[own] + sizes[name] / 2) / shares[own]), own) for own in choices)[1]
        filled[dealt[name]] += sizes[name]
    return dealt


def frames_of(utterance: Utterance) -> int:
    return count_samples(utterance.seconds, FPS)


class Split(Frozen):
    utterances: list[Utterance]  # with their transcripts in lower case and without punctuation
    scenes: list[Scene]


class Corpus(Frozen):
    splits: dict[str, Split]
    dropped: dict[str, int]  # how many utterances were left out, by reason

    @classmethod
    def of(cls, speech: Sequence[Utterance], scenes: Sequence[Scene], settings: CorpusSettings, frames: int) -> Self:
        """No speaker and no noise recording is in two splits. Utterances have at most `frames` frames."""
        names = {own.speaker for own in speech} | {own.recording for own in scenes}
        for name in set(settings.leave_out) - names:
            raise InputError(f"leave_out names '{name}', which is no speaker or recording. {suggest(name, names)}")
        scenes = [own for own in scenes if own.recording not in settings.leave_out]
        kept, dropped = [], Counter[str]()
        for own in speech:
            words = " ".join(word[0] for word in text.split(own.transcript)).lower()
            faults = {
                "named in leave_out": own.speaker in settings.leave_out,
                f"longer than {frames / FPS:g} s": frames_of(own) > frames,
                "without words": not words,
            }
            if any(faults.values()):
                dropped[max(faults, key=faults.__getitem__)] += 1
            else:
                kept.append(own.model_copy(update={"transcript": words}))

        clips, seconds = Counter(own.speaker for own in kept), dict[str, float]()
        for scene in scenes:
            seconds[scene.recording] = seconds.get(scene.recording, 0) + scene.seconds
        for kind, groups in (("speakers", clips), ("noise recordings", seconds)):
            if len(groups) < len(SPLITS):
                reasons = listing(f"{count} clips {reason}" for reason, count in dropped.items())
                raise InputError(
                    f"training, validation and test need {kind} of their own, and there are {len(groups)}. Add some."
                    + f" Left out: {reasons}." * bool(dropped)
                )
        speakers = deal(clips, settings.split, settings.seed)
        recordings = deal(seconds, settings.split, settings.seed, {own.recording: own.kind for own in scenes})
        splits = {
            name: Split(
                utterances=[own for own in kept if speakers[own.speaker] == index],
                scenes=[own for own in scenes if recordings[own.recording] == index],
            )
            for index, name in enumerate(SPLITS)
        }
        for name, split in splits.items():
            if settings.video == "incongruent" and len({own.recording for own in split.scenes}) < 2:
                raise InputError(f"the {name} split has one noise recording, so no video is incongruent. Add scenes.")
        return cls(splits=splits, dropped=dropped)
