"""The example of the papers' design."""

import json
import re
from pathlib import Path

import pandas as pd
import pytest

from echolake.demo import example
from echolake.finetuning import scoring, team
from echolake.finetuning.job import read_job
from echolake.finetuning.settings import read_settings
from echolake.finetuning.training import starting_point
from echolake.networks.avhubert.checkpoint import Checkpoint
from echolake.schemas.settings import Settings
from echolake.study.parsing import parse
from tests.studies import dvc, echolake

FILES = Path(example.__file__).parent
MODELS = ("audio_only", "audio_visual")


def test_the_documented_commands_are_the_printed_ones_and_the_real_settings_fit_together():
    page = (Path(__file__).parents[1] / "docs/example.md").read_text()
    assert re.findall(r"^echolake .*?(?=\s*(?:#|$))", page, re.M)[1:5] == list(example.COMMANDS)
    for prefix in ("", "real_"):
        study = Settings.model_validate(parse(FILES / f"{prefix}study.yaml"))
        for name in MODELS:
            tuning = read_settings(FILES / f"{prefix}{name}.yaml")
            assert tuning.output == study.models[name].source
            assert tuning.start == study.models[study.stats.starting_model].source
            assert ("video" in tuning.modalities, tuning.simulated) == (name == "audio_visual", study.simulated)


@pytest.mark.slow
def test_it_runs_from_the_corpus_to_the_tables(tmp_path):
    echolake("example", tmp_path)
    job = read_job(tmp_path / "audio_only.yaml")
    job.fill_cache()
    texts = {name: {own.transcript for own in split.utterances} for name, split in job.corpus.splits.items()}
    assert not texts["test"] & texts["train"] and len({word for text in texts["test"] for word in text.split()}) >= 30
    with team.joined(job.settings.training, 1, 0, []) as alone:
        untrained = scoring.transcribe(job, alone, *starting_point(job, Checkpoint.read(job.start)))
    assert scoring.scores(untrained)["noisy"]["word_error_rate"] > 0.9

    for command in example.COMMANDS:
        echolake(*command.split()[1:], cwd=tmp_path)
    for name in MODELS:
        scores = json.loads((tmp_path / f"checkpoints/{name}.results/scores.json").read_text())
        assert max(scores[speech]["word_error_rate"] for speech in ("clean", "noisy")) < 0.2
    for number in "123":
        table = pd.read_csv(tmp_path / f"results/table_s{number}.csv")
        assert set(table.condition) == {"congruent", "incongruent"} and set(table.fit) == set(MODELS)
        assert table.estimate.notna().all()
    assert json.loads(dvc(tmp_path, "status", "--json")) == {}
