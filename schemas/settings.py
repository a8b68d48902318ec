"""The settings of `study.yaml`. The defaults are those of the `standard` preset."""

import math
from collections.abc import Collection
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from echolake.schemas.features import Kind

ALPHA = 0.05  # the level of all tests
MAX_DRIFT = 1000  # parts per million. Quartz clocks differ by under 100.
WORKING_RATE = 128.0  # Hz, at which signals are cleaned and filtered


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)


def as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def rising(pair: tuple[float, float]) -> tuple[float, float]:
    if pair[0] > pair[1]:
        raise ValueError("give the smaller number first")
    return pair


Precision = Literal["float32", "bfloat16"]
Positive = Annotated[float, Field(gt=0)]
Seconds = Annotated[float, Field(ge=0, le=3600)]
Lag = Annotated[float, Field(ge=-5, le=5)]
Names = Annotated[tuple[str, ...], BeforeValidator(as_list)]


class Clock(Frozen):
    """The one time base of EEG, features and embeddings."""

    rate: float = Field(25.0, ge=4, le=WORKING_RATE)
    band: Annotated[tuple[Annotated[float, Field(ge=0.05)], Positive], AfterValidator(rising)] = (1.0, 10.0)

    @model_validator(mode="after")
    def _below_nyquist(self) -> Self:
        if not self.band[0] < self.band[1] < self.rate / 2:
            raise ValueError(f"the band must have a width, and end below half the rate ({self.rate / 2:g} Hz)")
        return self


class EegSettings(Frozen):
    clean: bool = True
    reference: Names | None = None
    eog: Names | None = None
    ica_components: int = Field(30, ge=0, le=1000)
    clip: Positive | None = 6.0
    sfreq: Positive | None = None
    channels: Names | None = None
    latency: Lag = 0.0
    drift: float | None = Field(None, ge=-MAX_DRIFT, le=MAX_DRIFT)
    trigger_mask: int = Field(0xFFFF, gt=0, le=0xFFFFFFFF)
    montage: str | None = None
    scalp: Names = ()
    ignore: Names = ()
    bad_channels: Names = ()
    good_channels: Names = ()


Numbers = Annotated[tuple[Annotated[int, Field(ge=1)], ...], BeforeValidator(as_list)]
# By the name of a recording's file. Numbers alone are those of a participant's only recording.
Components = Annotated[dict[str, Numbers], BeforeValidator(lambda own: own if isinstance(own, dict) else {"": own})]


class ParticipantSettings(EegSettings):
    """What holds for one participant only."""

    exclude: bool = False
    exclude_trials: Names = ()
    remove_components: Components = Field(default_factory=dict)
    keep_components: Components = Field(default_factory=dict)

    def over(self, common: EegSettings) -> EegSettings:
        """The study's settings with these in their place. Bad and good channels add to the study's."""
        own = {name: getattr(self, name) for name in self.model_fields_set & EegSettings.model_fields.keys()}
        bad = [name for name in common.bad_channels if name not in self.good_channels]
        good = [name for name in common.good_channels if name not in self.bad_channels]
        return common.model_copy(
            update=own | {"bad_channels": (*bad, *self.bad_channels), "good_channels": (*good, *self.good_channels)}
        )


class WordSettings(Frozen):
    tier: str | None = None
    aligner: str = "facebook/wav2vec2-base-960h"


class FeatureSettings(Frozen):
    model: str = "openai-community/gpt2"
    loop: bool = False
    column: str | None = None
    sfreq: Positive | None = None
    kind: Kind = "acoustic"


class Context(Frozen):
    """What a network hears at once."""

    context: float | None = Field(None, ge=0.1, le=3600)
    causal: bool = False
    lookahead: Seconds = 0.0

    @model_validator(mode="after")
    def _within_context(self) -> Self:
        if self.lookahead and not (self.causal and self.lookahead < (self.context or math.inf)):
            raise ValueError("a lookahead needs 'causal: true', and must be shorter than the context")
        return self


class ModelSettings(Context):
    source: str | None = Field(None, min_length=1)
    revision: str | None = None
    modalities: (
        Annotated[tuple[Literal["audio", "video"], ...], BeforeValidator(as_list), Field(min_length=1)] | None
    ) = None
    loop: bool = False
    precision: Precision = "float32"
    depth: int | None = Field(None, ge=1)
    fairseq: str | None = None
    user_dir: str | None = None
    weights: str | None = None
    column: str | None = Field(None, min_length=1)
    sfreq: Positive | None = None

    @model_validator(mode="after")
    def _one_back_end(self) -> Self:
        if bool(self.source) == bool(self.column):
            raise ValueError("give its 'source', or for embeddings that you have computed, their 'column'")
        if bool(self.column) != bool(self.sfreq):
            raise ValueError("'column' and 'sfreq', the frames a second of your embeddings, go together")
        if self.column and (unread := self.model_fields_set - {"column", "sfreq", "depth"}):
            raise ValueError(f"embeddings from a column have no '{min(unread)}'. Remove it")
        if self.weights and not str(self.source).endswith(".py"):
            raise ValueError("'weights' are for a script of your own. Give it as 'source'")
        if self.user_dir and not self.fairseq:
            raise ValueError("a user_dir is for fairseq. Give its interpreter as 'fairseq'")
        if self.fairseq and self.precision != "float32":
            raise ValueError("fairseq runs in float32. Remove 'precision'")
        return self


Penalties = Annotated[tuple[Positive, ...], BeforeValidator(as_list), Field(min_length=1, max_length=100)]


def choose_time_scale(durations: Collection[float]) -> float:
    """Return the seconds that `auto` stands for in `trf.skip_onset` and `rsa.window`, given the stimuli's seconds.

    The typical stimulus is the median by duration, so that a few short ones beside long ones do not count.

    >>> choose_time_scale([60, 2, 2]), choose_time_scale([1.8, 2, 2.5]), choose_time_scale([0.9])
    (1.0, 0.5, 0.25)
    """
    remaining = sum(durations) / 2
    for duration in sorted(durations):
        if (remaining := remaining - duration) <= 0:
            return 1.0 if duration >= 4 else 0.5 if duration >= 1.5 else 0.25
    return 1.0


class _Lagged(Frozen):
    tmin: Lag
    tmax: Lag

    @model_validator(mode="after")
    def _ordered_lags(self) -> Self:
        if self.tmin > self.tmax:
            raise ValueError("tmin is after tmax")
        return self


class TrfSettings(_Lagged):
    features: Annotated[Names, Field(min_length=1)] | None = None
    tmin: Lag = -0.2
    tmax: Lag = 0.8
    penalty: Penalties = tuple(10 ** (step / 2) for step in range(-4, 11))
    folds: int = Field(5, ge=3, le=100)
    standardize: bool = True
    trim: Seconds = 0.0
    skip_onset: Seconds | Literal["auto"] = "auto"
    surrogates: int = Field(50, ge=0, le=100_000)
    floor_surrogates: int = Field(3, ge=1, le=100)
    scrambling: Literal["conditional", "shift"] = "conditional"

    def resolve_skip_onset(self, durations: Collection[float]) -> float:
        """Return `skip_onset` in seconds, for stimuli of these `durations` in seconds."""
        return choose_time_scale(durations) if self.skip_onset == "auto" else self.skip_onset


class EncodingSettings(_Lagged):
    components: int = Field(32, ge=1, le=256)
    tmin: Lag = -0.08
    tmax: Lag = 0.6
    penalty: Penalties = tuple(10 ** (step / 2) for step in range(-4, 15))

    @property
    def component_counts(self) -> list[int]:
        """The numbers of components with which r is computed, to show how much the best layer depends on them."""
        return sorted({max(1, self.components // divisor) for divisor in (4, 2, 1)})


class ControlSettings(Frozen):
    enabled: bool = True
    untrained: bool = True
    bands: int = Field(16, ge=1, le=64)


class ResponseSettings(Frozen):
    remove: Names | None = None
    min_lag: Lag | None = None
    zscore_envelopes: bool = False


class RsaSettings(Frozen):
    window: Positive | Literal["auto", "clip"] = "auto"
    span: Positive = 48.0
    distance: Literal["correlation", "euclidean"] = "correlation"
    delay: Annotated[tuple[Seconds, Seconds], AfterValidator(rising)] = (0.0, 0.3)
    max_windows: int = Field(1000, ge=10, le=10_000)
    standardize: bool = True
    components: int | None = Field(None, ge=1)
    permutations: int = Field(1000, ge=19, le=100_000)

    def resolve_window(self, durations: Collection[float], rate: float) -> float | Literal["clip"]:
        """Return `window`, with `auto` in seconds, for stimuli of these `durations` at `rate` Hz."""
        return max(choose_time_scale(durations), 4 / rate) if self.window == "auto" else self.window


class StatsSettings(Frozen):
    tests: Literal["standard", "paper"] = "standard"
    resamples: int = Field(1000, ge=100, le=10_000)
    cluster_permutations: int = Field(1024, ge=20, le=100_000)
    starting_model: str | None = None
    zero_insignificant: bool = True
    drop_last_layer: bool = True


# These go into a shell script, and a study may come from someone else.
_Word = Annotated[str, Field(pattern=r"^\w[\w.,:-]{0,99}$")]


class SlurmSettings(Frozen):
    jobs: int = Field(8, ge=1, le=1000)
    cores: int = Field(1, ge=1, le=256)
    memory: float = Field(8.0, ge=1, le=10_000)  # GiB
    hours: float = Field(4.0, ge=0.01, le=10_000)
    partition: _Word | None = None
    account: _Word | None = None
    interface: _Word | None = None
    gpu_jobs: int = Field(0, ge=0, le=1000)
    gpu_partition: _Word | None = None


# What each preset changes from the defaults above.
PRESETS: dict[str, dict[str, dict[str, Any]]] = {
    "standard": {},
    "paper": {
        "trf": {
            "penalty": 0.01,
            "folds": 10,
            "standardize": False,
            "trim": 1.0,
            "skip_onset": 0.0,
            "surrogates": 101,
            "scrambling": "shift",
        },
        "responses": {"min_lag": 0.0, "zscore_envelopes": True},
        "rsa": {
            "window": "clip",
            "distance": "euclidean",
            "delay": (0.0, 0.0),
            "standardize": False,
            "components": 205,
            "permutations": 101,
        },
        "controls": {"enabled": False},
        "stats": {"tests": "paper"},
    },
}


class Settings(Frozen):
    stimuli: str = "stimuli.tsv"
    trials: str = "trials.tsv"
    preset: Literal["standard", "paper"] = "standard"
    seed: int = Field(0, ge=0)
    simulated: bool = False
    clock: Clock = Clock()
    eeg: EegSettings = EegSettings()
    participants: dict[str, ParticipantSettings] = Field(default_factory=dict)
    words: WordSettings = WordSettings()
    features: dict[str, Annotated[FeatureSettings, BeforeValidator(lambda entry: entry or {})]] | None = None
    models: dict[str, ModelSettings] = Field(default_factory=dict)
    trf: TrfSettings = TrfSettings()
    responses: ResponseSettings = ResponseSettings()
    rsa: RsaSettings = RsaSettings()
    controls: ControlSettings = ControlSettings()
    encoding: EncodingSettings = EncodingSettings()
    stats: StatsSettings = StatsSettings()
    slurm: SlurmSettings | None = None

    def resolve_time_scales(self, durations: Collection[float]) -> Self:
        """Return these settings with each `auto` in seconds, so that all conditions and participants share it."""
        trf = self.trf.model_copy(update={"skip_onset": self.trf.resolve_skip_onset(durations)})
        rsa = self.rsa.model_copy(update={"window": self.rsa.resolve_window(durations, self.clock.rate)})
        return self.model_copy(update={"trf": trf, "rsa": rsa})

    @model_validator(mode="before")
    @classmethod
    def _apply_preset(cls, given: dict[str, Any]) -> dict[str, Any]:
        merged = {key: value for key, value in given.items() if value is not None or key not in cls.model_fields}
        for section, values in PRESETS.get(str(merged.get("preset")), {}).items():
            if isinstance(own := merged.get(section, {}), dict):
                merged[section] = values | own
        return merged
