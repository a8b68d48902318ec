"""One participant's predicted responses to the stimuli that nobody heard."""

import xarray as xr

from echolake import listeners, trf
from echolake.tasks import inputs
from echolake.tasks.job import Job, lake_task


@lake_task
def compute(job: Job, participant: str, conditions: list[str], unheard: list[str], fitted: list[str]) -> None:
    features = job.read("features").sel(stimulus=unheard)
    features = features[fitted].isel(time=slice(int(features["length"].max()))).load()
    results = {}
    for condition in conditions:
        model = inputs.model(job, participant, condition)
        if (known := listeners.fitted(features, model)).data_vars:
            whole = trf.predict(known, model).expand_dims(feature=["all"])
            results[condition] = xr.concat([trf.simulate(known, model), whole], "feature").to_dataset(name="predicted")
    job.write(inputs.by_condition(results))
