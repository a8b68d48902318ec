"""A study as it was read: its settings and tables, with the defaults that depend on both filled in."""

import math
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from echolake.schemas.blocks import Blocks
from echolake.schemas.controls import UNTRAINED
from echolake.schemas.features import BUILT_IN, WORD_COLUMNS, Kind, Role
from echolake.schemas.ordering import in_order
from echolake.schemas.settings import (
    EegSettings,
    FeatureSettings,
    Frozen,
    ParticipantSettings,
    ResponseSettings,
    RsaSettings,
    Settings,
    TrfSettings,
)
from echolake.schemas.tables import Recording, Stimulus, Timing, Trial


def count_samples(seconds: float, rate: float) -> int:
    """How many of the times 0, 1/rate, 2/rate... lie before `seconds`."""
    return math.ceil(seconds * rate - 1e-6)


class Analysis(Frozen):
    """How listeners are compared with networks."""

    conditions: dict[str, dict[str, str]]  # each one's stimuli, and the item of each
    lengths: dict[str, int]
    blocks: Blocks
    rate: float
    compared: list[str]  # the responses
    removed: list[str]
    trf: TrfSettings
    responses: ResponseSettings
    rsa: RsaSettings
    shuffles: int  # of each channel's RDM, for the papers' tests


@dataclass(frozen=True)
class Study:
    root: Path
    settings: Settings
    stimuli: dict[str, Stimulus]
    trials: tuple[Trial, ...]
    features: dict[str, FeatureSettings]
    durations: dict[str, float]  # seconds, by stimulus
    trusted: frozenset[str] = frozenset()  # stages that are taken from the lake, so that their files may be absent

    @cached_property
    def participants(self) -> list[str]:
        return in_order(trial.participant for trial in self.trials)

    @cached_property
    def recordings(self) -> dict[str, list[Recording]]:
        """Each participant's files."""
        rows: dict[str, dict[Path, list[Any]]] = defaultdict(lambda: defaultdict(list))
        for trial in sorted(self.trials, key=lambda trial: (trial.stimulus or "", trial.onset or 0, trial.eeg)):
            rows[trial.participant][trial.eeg].append((trial.stimulus, trial.onset, trial.offset))
        return {
            participant: [
                Recording(path=path, name=path.name, rows=tuple(own), components=self._components(participant, path))
                for path, own in rows[participant].items()
            ]
            for participant in self.participants
        }

    def own(self, participant: str) -> ParticipantSettings:
        return self.settings.participants.get(participant, ParticipantSettings())

    def _components(self, participant: str, path: Path) -> tuple[tuple[int, bool], ...]:
        own = self.own(participant)
        lists = {True: own.remove_components, False: own.keep_components}
        return tuple((number, verdict) for verdict, by in lists.items() for number in by.get(path.name, by.get("", ())))

    def eeg_settings(self, participant: str) -> EegSettings:
        return self.own(participant).over(self.settings.eeg)

    def timing(self, participant: str) -> Timing:
        """A stimulus whose files are faulty has no duration."""
        names = [name for name in self.stimuli_of(participant) if name in self.stimuli]
        by_trigger = any(row[0] is None for recording in self.recordings[participant] for row in recording.rows)
        return Timing(
            durations={name: self.durations.get(name, 0.0) for name in names},
            triggers=self.triggers if by_trigger else {},
            ends={name: code for name in names if (code := self.stimuli[name].end_trigger)},
            excluded=self.own(participant).exclude_trials,
        )

    def stimuli_of(self, participant: str) -> list[str]:
        """The stimuli that a participant's rows name, or could find by trigger."""
        named = [name for recording in self.recordings[participant] for name, *_ in recording.rows]
        return in_order([*filter(None, named), *(self.triggers.values() if None in named else ())])

    @cached_property
    def heard(self) -> list[str]:
        return [name for name, stimulus in self.stimuli.items() if stimulus.heard]

    @cached_property
    def unheard(self) -> list[str]:
        return [name for name, stimulus in self.stimuli.items() if not stimulus.heard]

    @cached_property
    def lengths(self) -> dict[str, int]:
        """Each stimulus's length in samples of the clock."""
        return {name: count_samples(seconds, self.settings.clock.rate) for name, seconds in self.durations.items()}

    @cached_property
    def triggers(self) -> dict[str, str]:
        """The stimulus that each trigger code announces."""
        return {code: name for name in self.heard if (code := self.stimuli[name].trigger)}

    @cached_property
    def conditions(self) -> dict[str, dict[str, str]]:
        """For each condition, its heard stimuli and the item of each."""
        rows = [self.stimuli[name] for name in self.heard]
        return {
            condition: {row.stimulus: row.item or row.stimulus for row in rows if row.condition == condition}
            for condition in in_order(row.condition for row in rows)
        }

    @cached_property
    def blocks(self) -> Blocks:
        return Blocks.assign(self.conditions, self.lengths, self.settings.clock.rate)

    @cached_property
    def built_in(self) -> list[str]:
        return [name for name, entry in self.features.items() if entry.column is None]

    def reads_column(self, column: str) -> bool:
        """Whether a built-in feature of the study has this column of the stimuli among its inputs."""
        return any(column in BUILT_IN[name].columns for name in self.built_in)

    @cached_property
    def worded(self) -> list[str]:
        """The stimuli whose words a feature needs."""
        needed = self.reads_column("words")
        return [name for name, stimulus in self.stimuli.items() if needed and stimulus.has(*WORD_COLUMNS)]

    def get_role(self, feature: str) -> Role:
        """A user's own feature takes nothing from a built-in one of the same name."""
        entry = self.features[feature]
        return Role(entry.kind) if entry.column else BUILT_IN[feature].role

    def kind(self, feature: str) -> Kind:
        return self.get_role(feature).kind

    @property
    def roles(self) -> dict[str, Role]:
        """Those of the TRF's features."""
        return {name: self.get_role(name) for name in self.fitted}

    @property
    def needs_acoustic_covariates(self) -> bool:
        """Whether linguistic features are tested over and above covariates that are computed from the audio."""
        has_audio = any(self.stimuli[name].has("audio", "speech") for name in self.heard)
        has_words = any(role.kind == "linguistic" for role in self.roles.values())
        return has_audio and has_words and self.settings.trf.scrambling == "conditional"

    @cached_property
    def fitted(self) -> list[str]:
        """The features of the TRF."""
        if self.settings.trf.features is not None:
            return list(dict.fromkeys(self.settings.trf.features))
        left_out = ["optical_flow"] if self.settings.preset == "paper" and len(self.features) > 1 else []
        return [name for name in self.features if name not in left_out]

    @cached_property
    def removed(self) -> list[str]:
        """The features whose responses the residual EEG lacks."""
        if self.settings.responses.remove is not None:
            return list(dict.fromkeys(self.settings.responses.remove))
        if self.settings.preset == "paper":
            return [name for name in ("speech_envelope", "optical_flow") if name in self.features]
        return [name for name in self.features if self.kind(name) != "linguistic"]

    @property
    def responses(self) -> list[str]:
        return ["eeg", *self.fitted, *(["residual"] if self.removed else [])]

    @property
    def controlled(self) -> list[str]:
        """The models that get encoding, baselines and ceilings."""
        return list(self.settings.models) if self.settings.controls.enabled else []

    def networks_of(self, model: str) -> list[str]:
        """The names of a model's stores: its own, and perhaps those with untrained weights."""
        untrained = model in self.controlled and self.settings.controls.untrained and self.settings.models[model].source
        return [model, model + UNTRAINED] if untrained else [model]

    @property
    def networks(self) -> dict[str, str]:
        """All those names, and the model of each."""
        return {name: model for model in self.settings.models for name in self.networks_of(model)}

    @property
    def shuffles(self) -> int:
        """How often each channel's RDM is shuffled by itself, which only the papers' tests need."""
        return self.settings.rsa.permutations * (self.settings.stats.tests == "paper")
