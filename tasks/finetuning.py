"""The steps of a fine-tuning, as the first of its processes takes them."""

import sys
from pathlib import Path

import rich.progress
from prefect import task
from prefect.cache_policies import NO_CACHE
from rich.console import Console

from echolake.finetuning import scoring
from echolake.finetuning.job import Job, read_job
from echolake.finetuning.team import Team
from echolake.finetuning.training import Training
from echolake.lake import tools

# A checkpoint says what made it, so Prefect keeps no results.
_step = task(cache_policy=NO_CACHE, persist_result=False)

corpus = _step(read_job)
scenes = _step(Job.fill_cache)
score = _step(scoring.score)


@_step
def train(job: Job, team: Team) -> None:
    for other in job.state.parent.glob("*.pt"):
        if other != job.state and other.stem.rpartition("-")[0] == job.output.stem:
            print(f"{other} is an unfinished training with other inputs. Remove it if it can go.", file=sys.stderr)
    training, console = Training(job, team), Console(stderr=True, highlight=False)
    if training.done:
        console.print(f"Going on from update {training.done}.")
    with rich.progress.Progress(console=console, disable=not console.is_terminal, speed_estimate_period=600) as bars:
        bar = bars.add_task("Training", total=training.updates, completed=training.done)
        for row in training.run():
            bars.update(bar, completed=training.done)
            if row:
                console.print(
                    f"Update {training.done:>{len(str(training.updates))}} of {training.updates}: validation loss "
                    f"{row['validation_loss']:.3f}, tokens right {row['validation_token_accuracy']:.1%}"
                )


@_step
def version(paths: list[Path]) -> bool:
    """Put these under DVC, if they lie in a repository of DVC's."""
    folder = paths[0].parent.resolve()
    if versioned := any((own / ".dvc").is_dir() for own in (folder, *folder.parents)):
        tools.dvc(folder, "add", "--no-relink", *(folder / path.name for path in paths))
    return versioned
