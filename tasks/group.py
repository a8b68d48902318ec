"""The listeners together against the layers of every network, with their nulls."""

from collections.abc import Iterator

import xarray as xr

from echolake import listeners, rsa
from echolake.schemas.study import Analysis
from echolake.tasks import inputs
from echolake.tasks.job import Job, lake_task


@lake_task
def compute(job: Job, participants: list[str], analysis: Analysis, seed: int) -> None:
    def everyone(condition: str) -> Iterator[xr.Dataset]:
        return (inputs.listener(job, participant, condition, analysis) for participant in participants)

    results = {}
    for name in analysis.conditions:
        grand_average, by_set, pair_counts = listeners.pool(everyone(name)), [], []
        for condition in inputs.read_condition_sets(job, name, analysis, seed):
            by_set.append(listeners.group(grand_average, condition, analysis.rsa.permutations))
            pair_counts.append(len(condition.windows.flat_pairs))
            if analysis.shuffles:
                by_set[-1].update(listeners.averaged(everyone(name), condition, analysis.shuffles))
        results[name] = rsa.combine_sets(by_set, pair_counts)
    inputs.write_by_model(job, inputs.by_condition(results))
