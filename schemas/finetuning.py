"""The settings of a fine-tuning, and the rows of its corpus."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from echolake.schemas.problems import listing
from echolake.schemas.settings import Frozen, Names, Positive, as_list, rising

SPLITS = ("train", "validation", "test")
MAX_FRAMES = 500  # of a clip; longer ones are left out
DEFAULT_RECIPE = "av-finetune/base_noise_pt_noise_ft_433h"
# AV-HuBERT's own: the number of updates, and for how many of them the encoder is frozen.
RECIPES = {
    DEFAULT_RECIPE: (60_000, 48_000),
    "av-finetune/base_noise_pt_noise_ft_30h": (30_000, 24_000),
    "finetune/base_vox_433h": (45_000, 22_500),
    "finetune/base_vox_30h": (30_000, 24_000),
    "finetune/base_lrs3_433h": (120_000, 60_000),
    "finetune/base_lrs3_30h": (30_000, 30_000),
}


def _as_range(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else (value, value)


Decibels = Annotated[float, Field(ge=-100, le=100)]
Snr = Annotated[tuple[Decibels, Decibels], BeforeValidator(_as_range), AfterValidator(rising)]
Updates = Annotated[int, Field(ge=0, le=10_000_000)]


class CorpusSettings(Frozen):
    speech: str = Field(min_length=1)
    scenes: str = Field(min_length=1)
    snr: Snr = (0.0, 0.0)
    noisy: float = Field(1.0, ge=0, le=1)
    video: Literal["congruent", "incongruent"] = "congruent"
    split: tuple[Positive, Positive, Positive] = (75, 15, 10)
    leave_out: Names = ()
    seed: int = Field(0, ge=0)


class TrainingSettings(Frozen):
    recipe: str = DEFAULT_RECIPE
    updates: Annotated[Updates, Field(ge=1)] | None = None
    warmup: Updates | None = None
    frozen: Updates | None = None
    rate: float = Field(1e-3, gt=0, le=1)
    batches: int = Field(8, ge=1, le=1024)
    frames: int = Field(1000, ge=25, le=100_000)
    validate_every: int = Field(2500, ge=1)
    precision: Literal["float32", "bfloat16", "float16"] | None = None

    @field_validator("recipe")
    @classmethod
    def _known(cls, recipe: str) -> str:
        if recipe not in RECIPES:
            raise ValueError(f"no such recipe. The choices are: {listing(RECIPES)}")
        return recipe

    @model_validator(mode="after")
    def _within(self) -> Self:
        total, *parts = self.phases
        if max(parts) > total:
            raise ValueError(f"warmup and frozen can be at most the {total} updates")
        return self

    @property
    def phases(self) -> tuple[int, int, int]:
        """The updates, those of the warm-up, and those with a frozen encoder. Unless given, they keep their shares.

        >>> TrainingSettings().phases, TrainingSettings(updates=600, warmup=0).phases
        ((60000, 20000, 48000), (600, 0, 480))
        """
        updates, frozen = RECIPES[self.recipe]
        total = self.updates or updates
        return (
            total,
            total // 3 if self.warmup is None else self.warmup,
            total * frozen // updates if self.frozen is None else self.frozen,
        )


class DecoderSettings(Frozen):
    symbols: int = Field(1000, ge=8, le=100_000)
    layers: int = Field(6, ge=1, le=48)
    heads: int = Field(4, ge=1, le=64)


class Finetuning(Frozen):
    start: str = Field(min_length=1)
    output: str = Field(min_length=1)
    modalities: Annotated[tuple[Literal["audio", "video"], ...], BeforeValidator(as_list)] = ("audio", "video")
    corpus: CorpusSettings
    training: Annotated[TrainingSettings, BeforeValidator(lambda given: given or {})] = TrainingSettings()
    decoder: Annotated[DecoderSettings, BeforeValidator(lambda given: given or {})] = DecoderSettings()
    beam: int = Field(50, ge=1, le=500)
    seed: int = Field(1337, ge=0)
    simulated: bool = False

    @field_validator("output")
    @classmethod
    def _checkpoint(cls, output: str) -> str:
        if not output.endswith(".pt"):
            raise ValueError("name a file that ends in .pt")
        return output

    @field_validator("modalities")
    @classmethod
    def _hearing(cls, modalities: tuple[str, ...]) -> tuple[str, ...]:
        if "audio" not in modalities:
            raise ValueError("a scene's video tells no words. Give [audio] or [audio, video]")
        return tuple(sorted(set(modalities)))


class Utterance(Frozen):
    """A stretch of one file."""

    speech: Path
    start: float = Field(0.0, ge=0)
    end: float = Field(gt=0)
    transcript: str = ""
    speaker: str = ""
    words: Path | None = None

    @property
    def seconds(self) -> float:
        return self.end - self.start


class Scene(Frozen):
    """A noise, and the video that belongs to it."""

    noise: Path
    video: Path
    kind: str  # its class
    recording: str  # the same for all scenes that were cut from one
    seconds: float
    filmed: float  # seconds of video
