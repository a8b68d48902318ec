"""One participant's TRFs, with their surrogates."""

from echolake import trf
from echolake.schemas.blocks import Blocks
from echolake.schemas.features import Role
from echolake.schemas.problems import InputError
from echolake.schemas.settings import TrfSettings
from echolake.tasks import inputs
from echolake.tasks.job import Job, lake_task


@lake_task
def compute(
    job: Job,
    participant: str,
    conditions: inputs.Conditions,
    fitted: list[str],
    settings: TrfSettings,
    roles: dict[str, Role],
    blocks: Blocks,
    seed: int,
) -> None:
    trials = {name: (features, eeg) for name, features, eeg in inputs.trials(job, participant, conditions, fitted)}
    covariates = None
    if "acoustics" in job.upstream("trf"):
        covariates = inputs.acoustics(job, [name for items in conditions.values() for name in items])
        if "transformed_envelope" not in covariates:
            raise InputError("lake/acoustics.zarr lacks 'transformed_envelope'. Run once with --from acoustics.")
        covariates = covariates.drop_vars("mel")
    fits = trf.fit_conditions(trials, conditions, settings, seed, roles=roles, covariates=covariates, blocks=blocks)
    job.write(inputs.by_condition(fits))
