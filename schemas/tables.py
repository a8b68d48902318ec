"""The rows of a study's two tables."""

import re
from pathlib import Path

from pydantic import Field

from echolake.schemas.settings import Frozen

UNREAD = "(not read)"  # stands for the content of a file that only a trusted stage reads


class Sound(Frozen):
    """The files that make up what a listener heard."""

    speech: Path | None = None
    noise: Path | None = None
    snr: float = Field(0.0, ge=-100, le=100)
    audio: Path | None = None


class Stimulus(Sound):
    stimulus: str
    condition: str = "all"
    video: Path | None = None
    words: Path | None = None
    transcript: str | None = None  # the text itself, also where the table names a file
    transcript_file: Path | None = None
    trigger: str | None = None
    end_trigger: str | None = None
    item: str | None = None
    heard: bool = True
    own: dict[str, Path] = Field(default_factory=dict)  # the user's features, by name
    embeddings: dict[str, Path] = Field(default_factory=dict)  # precomputed, by model

    @property
    def sound(self) -> Sound:
        return Sound(speech=self.speech, noise=self.noise, snr=self.snr, audio=self.audio)

    def has(self, *columns: str) -> bool:
        return any(getattr(self, column) is not None for column in columns)


class Trial(Frozen):
    participant: str
    eeg: Path
    stimulus: str | None = None  # none: find the trials by their triggers
    onset: float | None = Field(None, ge=0)
    offset: float | None = Field(None, ge=0)


class Recording(Frozen):
    """One file of one participant, with the stimulus, onset and offset of each of its rows in the table of trials."""

    path: Path
    name: str
    rows: tuple[tuple[str | None, float | None, float | None], ...]
    components: tuple[tuple[int, bool], ...] = ()  # by number, and whether to remove it


class Timing(Frozen):
    """What finds one participant's trials."""

    durations: dict[str, float]
    triggers: dict[str, str]  # the stimulus of each code
    ends: dict[str, str]  # the code of each stimulus
    excluded: tuple[str, ...]


def split_trial(text: str) -> tuple[str, float | None]:
    """The stimulus and the onset by which a setting names a trial.

    >>> split_trial("story2@412.5"), split_trial("me@home")
    (('story2', 412.5), ('me@home', None))
    """
    match = re.fullmatch(r"(.+)@(\d+(?:\.\d+)?)", text)
    return (match[1], float(match[2])) if match else (text, None)
