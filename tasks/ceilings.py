"""The noise ceilings of encoding and of RSA."""

from collections.abc import Iterator
from functools import partial

import xarray as xr

from echolake import listeners, rsa
from echolake.schemas.settings import RsaSettings
from echolake.tasks import inputs
from echolake.tasks.job import Job, lake_task


@lake_task
def compute(
    job: Job,
    participants: list[str],
    conditions: inputs.Conditions,
    lengths: dict[str, int],
    rate: float,
    settings: RsaSettings,
    skip_onset: float,
) -> None:
    def read_each(items: dict[str, str], array: str = "eeg") -> Iterator[xr.DataArray]:
        return (inputs.eeg(job, participant, items, array) for participant in participants)

    store, results = job.read("eeg"), {}
    has_repeats = "repeat_noise" in store and bool((store["repeats"] > 1).any())
    for name, sets in rsa.cut_each(conditions, lengths, rate, settings).items():
        repeat_noise = read_each(conditions[name], "repeat_noise") if has_repeats else ()
        results[name] = listeners.ceilings(
            partial(read_each, conditions[name]), sets, round(skip_onset * rate), repeat_noise
        )
    job.write(inputs.by_condition(results))
