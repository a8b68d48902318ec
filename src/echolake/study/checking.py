"""Look into a study's files for every fault that can be found before the long work."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from echolake import media, rsa
from echolake.features import alignment, read_words, series, text
from echolake.networks.loading import Description
from echolake.schemas.problems import InputError, Problems
from echolake.schemas.study import Study
from echolake.schemas.tables import Stimulus
from echolake.study.loading import described
from echolake.study.recordings import Found, inspect_recordings
from echolake.study.settings import FILE

_LEAST_SHARED = 0.5  # of the timed words that must be in the transcript, in their order


@dataclass
class Findings:
    """What the files turned out to hold."""

    recordings: list[Found] = field(default_factory=list)
    unreadable: list[str] = field(default_factory=list)  # the participant of each such recording
    models: dict[str, Description] = field(default_factory=dict)
    bands: dict[str, int] = field(default_factory=dict)  # of the user's features
    words: Counter[str] = field(default_factory=Counter)  # "timed", "untimed" and "to align"


def inspect(study: Study, problems: Problems) -> Findings:
    """Read headers, triggers and small files, and add to `problems`."""
    findings = Findings()
    if "embeddings" not in study.trusted:
        for name in study.durations:
            _check_stimulus(study, study.stimuli[name], problems)
            if name in study.worded and "words" not in study.trusted:
                with problems.at(f"{study.settings.stimuli}, stimulus '{name}'"):
                    findings.words.update(_count_words(study, study.stimuli[name]))
        findings.bands = _check_own_features(study, problems)
        for name in study.settings.models:
            with problems.at(f"{FILE}, models.{name}"):
                findings.models[name] = model = described(study, name)
                if "video" in model.modalities:
                    _check_videos(study, name, "audio" not in model.modalities, problems)
    if study.settings.models:
        with problems.at(FILE):
            rsa.cut(study.lengths, study.settings.clock.rate, study.settings.rsa)
    if "eeg" not in study.trusted:
        findings.recordings, findings.unreadable = inspect_recordings(study, problems)
    return findings


def _check_stimulus(study: Study, row: Stimulus, problems: Problems) -> None:
    place, seconds = f"{study.settings.stimuli}, stimulus '{row.stimulus}'", study.durations[row.stimulus]
    if row.has("audio", "speech", "noise"):
        with problems.at(place):
            media.read_sound(row.sound)
            if (
                row.audio
                and row.speech
                and abs((spoken := media.audio_duration(row.speech)) - seconds) > 0.05 * seconds + 1
            ):
                raise InputError(f"its speech lasts {spoken:.2f} s and its audio {seconds:.2f} s. Cut them alike.")
    if row.video and "optical_flow" in study.built_in:
        with problems.at(place):
            filmed = media.video_duration(row.video)
            if not study.features["optical_flow"].loop:
                series.require_video_length(row.video, filmed, seconds)


def _count_words(study: Study, row: Stimulus) -> dict[str, int]:
    written = [word[0] for word in text.split(row.transcript or "")]
    if row.transcript is not None and not written:
        raise InputError("its transcript has no words. Fill it in.")
    if not row.words:
        alignment.require_alignable(study.durations[row.stimulus])
        return {"to align": len(written)}
    words = read_words(row.words, study.settings.words.tier)
    onsets = words["onset"].dropna()
    series.impulses(onsets, study.lengths[row.stimulus], study.settings.clock.rate)
    if written and (share := text.shared(written, words["word"].tolist())) < _LEAST_SHARED:
        raise InputError(
            f"only {share:.0%} of the words in {row.words.name} are in its transcript. Pair the right files."
        )
    return {"timed": len(onsets), "untimed": len(words) - len(onsets)}


def _check_videos(study: Study, model: str, needed: bool, problems: Problems) -> None:
    for name, seconds in study.durations.items():
        with problems.at(f"{study.settings.stimuli}, stimulus '{name}'"):
            if video := study.stimuli[name].video:
                filmed = media.video_duration(video)
                if not study.settings.models[model].loop:
                    series.require_video_length(video, filmed, seconds, f"models.{model}")
            elif needed:
                raise InputError(f"the model {model} only sees. Give this a video, or the model 'audio' in modalities.")


def _check_own_features(study: Study, problems: Problems) -> dict[str, int]:
    """Returns how many bands each has."""
    bands = {}
    for name, entry in study.features.items():
        counts, varies = set(), False
        for stimulus, length in study.lengths.items():
            if (path := study.stimuli[stimulus].own.get(name)) and entry.sfreq:
                with problems.at(f"{path.name} (feature {name} of '{stimulus}')"):
                    values = media.read_array(path, name)
                    bands[name] = series.own_feature(values, entry.sfreq, length, study.settings.clock.rate)[0].size
                    counts.add(bands[name])
                    varies |= bool(np.ptp(values.astype(float)))
        if len(counts) > 1:
            problems.add(f"{FILE}, features.{name}", "its arrays differ in their number of bands. Save them alike.")
        if counts and not varies:
            problems.add(f"{FILE}, features.{name}", "it never changes in any stimulus. Check its files.")
    return bands
