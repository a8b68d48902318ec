"""One network's encoding models of several participants, who share the work on the stimuli."""

import pandas as pd
import xarray as xr

from echolake import encoding
from echolake.schemas.blocks import Blocks
from echolake.schemas.settings import Clock, EncodingSettings, TrfSettings
from echolake.tasks import inputs
from echolake.tasks.job import Job, lake_task


@lake_task
def compute(
    job: Job,
    network: str,
    conditions: inputs.Conditions,
    kinds: dict[str, str],
    settings: EncodingSettings,
    trf: TrfSettings,
    clock: Clock,
    blocks: Blocks,
    match: bool,
) -> None:
    designs, eeg, participants = {}, {}, pd.Index(job.labels, name="participant")
    for name, items in conditions.items():
        features, acoustics = inputs.features(job, list(kinds), list(items)), inputs.acoustics(job, list(items))
        designs[name] = encoding.Design(features, kinds, acoustics, items, settings, trf, clock, blocks)
        eeg[name] = xr.concat((inputs.eeg(job, participant, items) for participant in participants), participants)
    joined = inputs.by_condition(encoding.fit_conditions(inputs.read_embedding(job, network), eeg, designs, match))
    for participant in job.labels:
        job.write(joined.sel(participant=participant, drop=True), label=participant)
