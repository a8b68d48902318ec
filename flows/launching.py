"""Start a fine-tuning in this process: as its first, which runs the flow, or as one of the others."""

import os
from pathlib import Path
from typing import Any

from echolake.finetuning.settings import output_of, read_settings
from echolake.flows import runtime
from echolake.flows.locks import holding
from echolake.lake.fingerprint import digest, work_folder
from echolake.schemas.finetuning import Finetuning


def finetune(config: Path, processes: int | None = None, loaders: int | None = None) -> dict[str, Any] | None:
    """The first process returns the `output`, its `scores`, and whether it is `versioned`."""
    config, settings = config.absolute(), read_settings(config)
    if int(os.environ.get("RANK", 0)):
        _follow(settings, loaders)
        return None
    output = output_of(config, settings)
    lock = work_folder(config.parent) / f"finetune-{digest(str(output.resolve()))}.lock"
    with holding(lock, f"another fine-tuning is at work on {output}."), runtime.server_for_one_run():
        from echolake.flows import finetuning

        runtime.await_server()
        return finetuning.finetune(str(config), processes, loaders)


def _follow(settings: Finetuning, loaders: int | None) -> None:
    from echolake.finetuning import scoring, team
    from echolake.finetuning.training import Training

    with team.joined(settings.training, team.size(None, settings.training), loaders, []) as own:
        if job := own.agree(None):
            for _ in () if job.trained else Training(job, own).run():
                pass
            scoring.score(job, own)
