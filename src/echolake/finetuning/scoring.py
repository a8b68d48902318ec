"""Recognise the test split, clean and in noise, and write the tables that stand beside a checkpoint."""

import json
from collections.abc import Iterator, Sequence

import pandas as pd
import torch
from accelerate.utils import gather_object
from rapidfuzz.distance import Levenshtein

from echolake.finetuning.job import RECORD, Job
from echolake.finetuning.team import Team
from echolake.finetuning.training import batches_of
from echolake.lake.fingerprint import digest, relative
from echolake.networks.avhubert.checkpoint import Checkpoint
from echolake.networks.avhubert.recogniser import Recogniser
from echolake.networks.avhubert.search import beam_search
from echolake.networks.avhubert.vocabulary import Vocabulary
from echolake.spreadsheets import to_csv

SCORES = "scores.json"
_SPEECH = {"clean": 0.0, "noisy": 1.0}  # and the share of clips that get noise


def word_errors(said: str, heard: str) -> int:
    """The fewest substitutions, deletions and insertions of words.

    >>> word_errors("the cars pass on the road", "cars pass in the the road")
    3
    """
    return Levenshtein.distance(said.split(), heard.split())


@torch.no_grad()
def transcribe(job: Job, team: Team, model: Recogniser, vocabulary: Vocabulary) -> pd.DataFrame:
    """A row for each test clip and kind of speech. Clean speech keeps the scene's video."""
    engine, rows = team.engine, []
    model.eval().to(engine.device)
    for speech, noisy in _SPEECH.items():
        batches = batches_of(job, "test", vocabulary, noisy)
        numbers = team.share(range(len(batches)))
        for number, batch in zip(numbers, batches.load(numbers, engine.device, team.loaders), strict=True):
            with engine.autocast():
                found = beam_search(model.decoder, model.listen(batch), job.settings.beam)
            for index, tokens in zip(batches.members(number).tolist(), found, strict=True):
                said, heard = batches.utterances[index].transcript, vocabulary.text(tokens)
                rows.append((speech, index, said, heard, len(said.split()), word_errors(said, heard)))
    return pd.DataFrame(
        sorted(gather_object(rows)), columns=["speech", "clip", "said", "recognised", "words", "errors"]
    )


def scores(transcripts: pd.DataFrame) -> dict[str, dict[str, float]]:
    totals = transcripts.groupby("speech")[["words", "errors"]].sum()
    rate = totals["errors"] / totals["words"]
    return totals.assign(word_error_rate=rate.round(6), accuracy=(1 - rate).round(6)).to_dict("index")


def _stamp(job: Job) -> dict[str, object]:
    return {"fingerprint": digest(job.inputs), "beam": job.settings.beam, "simulated": job.settings.simulated}


def saved_scores(job: Job) -> dict[str, dict[str, float]] | None:
    """Those of this job's checkpoint, if it has been scored with this beam."""
    if not (job.trained and (job.results / SCORES).is_file()):
        return None
    saved = json.loads((job.results / SCORES).read_bytes())
    return {speech: saved[speech] for speech in _SPEECH} if _stamp(job).items() <= saved.items() else None


def _splits(job: Job) -> Iterator[Sequence[object]]:
    for name, split in job.corpus.splits.items():
        yield from ((name, "speaker", own) for own in sorted({own.speaker for own in split.utterances}))
        yield from ((name, "recording", own) for own in sorted({own.recording for own in split.scenes}))


def score(job: Job, team: Team) -> dict[str, dict[str, float]]:
    """The model is read back from its file, so the scores are those of what a study gets."""
    checkpoint = Checkpoint.read(job.output)
    transcripts = transcribe(job, team, Recogniser(checkpoint.encoder(), checkpoint.decoder()), checkpoint.vocabulary())
    found, record = scores(transcripts), checkpoint.contents["extra_state"][RECORD]
    if team.engine.is_main_process:
        job.state.unlink(missing_ok=True)
        clips = [job.corpus.splits["test"].utterances[index] for index in transcripts.pop("clip")]
        files = pd.DataFrame(
            [(own.speaker, relative(own.speech, own.speech.parent.parent), own.start) for own in clips],
            columns=["speaker", "file", "start"],
        )
        tables = {
            "transcripts": files.join(transcripts),
            "history": pd.DataFrame(record["history"]).assign(kept=lambda rows: rows["update"] == record["kept"]),
            "splits": pd.DataFrame(_splits(job), columns=["split", "kind", "name"]),
        }
        job.results.mkdir(exist_ok=True)
        # The scores come last, and so vouch for the tables.
        (job.results / SCORES).unlink(missing_ok=True)
        flag = {"simulated": True} if job.settings.simulated else {}
        for name, table in tables.items():
            (job.results / f"{name}.csv").write_bytes(to_csv(table.assign(**flag)))
        (draft := job.results / f".{SCORES}").write_text(json.dumps(found | _stamp(job), indent=1))
        draft.replace(job.results / SCORES)
    return found
