"""Several participants' EEG against every network's trained and untrained layers, and against the features."""

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from echolake import listeners, rsa
from echolake.schemas.blocks import Blocks
from echolake.schemas.controls import UNTRAINED
from echolake.schemas.settings import RsaSettings
from echolake.tasks import inputs
from echolake.tasks.job import Job, lake_task


@lake_task
def compute(
    job: Job,
    conditions: inputs.Conditions,
    lengths: dict[str, int],
    rate: float,
    settings: RsaSettings,
    kinds: dict[str, str],
    blocks: Blocks,
    seed: int,
) -> None:
    results: dict[str, dict[str, xr.Dataset]] = {participant: {} for participant in job.labels}
    for name, sets in rsa.cut_each(conditions, lengths, rate, settings).items():
        stimuli = list(conditions[name])
        features, acoustics = inputs.features(job, list(kinds), stimuli), inputs.acoustics(job, stimuli)
        by_set: dict[str, list[xr.Dataset]] = {participant: [] for participant in job.labels}
        for set_index, windows in enumerate(sets):
            trained, untrained = _read_rdms(job, name, set_index, len(windows))
            baselines = listeners.Baselines.of(trained, untrained, features, kinds, acoustics, windows)
            for participant, parts in by_set.items():
                parts.append(
                    listeners.against_baselines(inputs.eeg(job, participant, stimuli), baselines, blocks, seed)
                )
        for participant, parts in by_set.items():
            results[participant][name] = rsa.combine_sets(parts)
    for participant, by_condition in results.items():
        inputs.write_by_model(job, inputs.by_condition(by_condition), participant)


def _read_rdms(job: Job, condition: str, set_index: int, window_count: int) -> tuple[NDArray, NDArray]:
    """Return the RDMs of all models' trained layers, and of their untrained ones, which are NaN where absent."""
    trained, untrained = [], []
    for model in inputs.models(job):
        trained.append(inputs.rdms(job, model, condition, set_index, window_count))
        if f"rdms/{model}{UNTRAINED}" in job.upstream(f"baselines/{model}"):
            untrained.append(inputs.rdms(job, model + UNTRAINED, condition, set_index, window_count))
        else:
            untrained.append(trained[-1] * np.nan)
    return np.concatenate(trained), np.concatenate(untrained)
