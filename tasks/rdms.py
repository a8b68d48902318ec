"""One network's RDMs."""

import numpy as np
import pandas as pd
import xarray as xr

from echolake import rsa
from echolake.schemas.settings import RsaSettings
from echolake.tasks import inputs
from echolake.tasks.job import Job, lake_task


@lake_task
def compute(
    job: Job,
    model: str,
    conditions: inputs.Conditions,
    lengths: dict[str, int],
    rate: float,
    settings: RsaSettings,
) -> None:
    embedding, results = inputs.read_embedding(job, model), {}
    for condition, sets in rsa.cut_each(conditions, lengths, rate, settings).items():
        first, *further = (
            rsa.model_rdms(embedding, windows, settings.components).astype(np.float32).reset_coords()
            for windows in sets
        )
        results[condition] = first
        if further:
            labels = pd.RangeIndex(2, len(sets) + 1, name="window_set")
            stacked = xr.concat(further, labels, "all", join="outer", fill_value={"window_stimulus": ""})
            stacked = stacked.rename({name: f"further_{name}" for name in first})
            empty_text = dict.fromkeys(["window_stimulus", "further_window_stimulus"], "")
            results[condition] = xr.merge([first, stacked], join="outer", fill_value=empty_text)
    job.write(inputs.by_condition(results))
