"""The flow that fine-tunes AV-HuBERT."""

import sys
from pathlib import Path
from typing import Any

from prefect import flow
from prefect.utilities.annotations import opaque

from echolake.finetuning import team
from echolake.finetuning.scoring import saved_scores
from echolake.finetuning.settings import read_settings
from echolake.tasks import finetuning as steps


@flow(name="echolake-finetune", persist_result=False)
def finetune(config: str, processes: int | None = None, loaders: int | None = None) -> dict[str, Any]:
    """Do what is left of training and scoring, and tell DVC. The caller holds the lock."""
    count = team.size(processes, read_settings(Path(config)).training)
    job = steps.corpus(Path(config))
    print("\n".join(f"{name:<14}{fact}" for name, fact in job.summary()), file=sys.stderr)
    # Prefect would search a whole corpus for the results of other tasks.
    given: Any = opaque(job)
    if not (scores := saved_scores(job)):
        steps.scenes(given)
    arguments = ["finetune", config, *["--loaders", str(loaders)] * (loaders is not None)]
    with team.joined(job.settings.training, count, loaders, arguments) as own:
        own.agree(None if scores else job)
        members: Any = opaque(own)
        if not job.trained:
            steps.train(given, members)
        scores = scores or steps.score(given, members)
    return {"output": job.output, "scores": scores, "versioned": steps.version([job.output, job.results])}
