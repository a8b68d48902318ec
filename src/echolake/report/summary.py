"""What the report says of a study besides its numbers."""

from echolake.schemas.blocks import Blocks
from echolake.schemas.features import Role
from echolake.schemas.settings import FeatureSettings, Frozen, Settings
from echolake.schemas.study import Study


class Summary(Frozen):
    settings: Settings
    conditions: dict[str, dict[str, str]]
    lengths: dict[str, int]
    unheard: list[str]
    features: dict[str, FeatureSettings]
    aligned: bool  # whether some words had only a transcript
    fitted: list[str]
    removed: list[str]
    roles: dict[str, Role]
    blocks: Blocks
    has_audio_covariates: bool
    untrained: list[str]  # the models that were also run with untrained weights

    @classmethod
    def of(cls, study: Study) -> Summary:
        return cls(
            settings=study.settings.model_copy(update={"slurm": None}),
            conditions=study.conditions,
            lengths={name: study.lengths[name] for name in study.heard},
            unheard=study.unheard,
            features=study.features,
            aligned=any(study.stimuli[name].words is None for name in study.worded),
            fitted=study.fitted,
            removed=study.removed,
            roles=study.roles,
            blocks=study.blocks,
            has_audio_covariates=study.needs_acoustic_covariates,
            untrained=[model for model in study.controlled if len(study.networks_of(model)) > 1],
        )
