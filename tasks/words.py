"""One stimulus's words: their times, and their surprisal."""

from pathlib import Path

from echolake import features
from echolake.hub import Pretrained
from echolake.tasks.job import Job, lake_task


@lake_task
def compute(
    job: Job,
    timings: Path | None,
    tier: str | None,
    transcript: str | None,
    speech: Path | None,
    aligner: Pretrained | None,
    language_model: Pretrained | None,
) -> None:
    if timings:
        words = features.read_words(timings, tier)
    else:
        assert speech and transcript and aligner
        words = features.align(*features.read_audio(speech), transcript, aligner)
    if language_model:
        words["surprisal"] = features.surprisal(words["word"].tolist(), transcript, language_model)
    job.write(words.astype({"word": object}).rename_axis("position").to_xarray())
