"""One participant's responses against the layers of every network, and the simulated against the measured."""

from echolake import listeners, rsa
from echolake.schemas.study import Analysis
from echolake.tasks import inputs
from echolake.tasks.job import Job, lake_task


@lake_task
def compute(job: Job, participant: str, analysis: Analysis, seed: int) -> None:
    similarity, geometry = {}, {}
    for name in analysis.conditions:
        listener = inputs.listener(job, participant, name, analysis)
        by_set = [
            listeners.individual(listener, condition, analysis.blocks, analysis.shuffles, participant)
            for condition in inputs.read_condition_sets(job, name, analysis, seed)
        ]
        similarity[name], geometry[name] = map(rsa.combine_sets, zip(*by_set, strict=True))
    inputs.write_by_model(job, inputs.by_condition(similarity))
    job.write(inputs.by_condition(geometry), "geometry")
