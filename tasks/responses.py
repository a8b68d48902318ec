"""One participant's simulated response to each feature, and residual EEG."""

import xarray as xr

from echolake import listeners, trf
from echolake.schemas.settings import ResponseSettings, TrfSettings
from echolake.tasks import inputs
from echolake.tasks.job import Job, lake_task


@lake_task
def compute(
    job: Job,
    participant: str,
    conditions: inputs.Conditions,
    fitted: list[str],
    removed: list[str],
    settings: TrfSettings,
    responses: ResponseSettings,
) -> None:
    options = responses.min_lag, responses.zscore_envelopes
    simulated = [
        trf.simulate(features, inputs.model(job, participant, condition), *options)
        .reindex(time=eeg["time"])
        .to_dataset()
        for condition, features, eeg in inputs.trials(job, participant, conditions, fitted)
    ]
    residuals = [
        listeners.residual(features, eeg, settings, conditions[condition])
        for condition, features, eeg in inputs.trials(job, participant, conditions, removed)
    ]
    arrays = [xr.concat(parts, "stimulus", join="outer") for parts in (simulated, residuals) if parts]
    job.write(xr.merge(arrays, join="outer"))
