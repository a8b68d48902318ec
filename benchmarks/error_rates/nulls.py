"""The null hypotheses: each one's population of studies, and the rows in which it holds."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.error_rates import studies, testing
from benchmarks.error_rates.analysis import STAGES
from benchmarks.error_rates.studies import AMPLITUDE, ENVELOPE, Kind
from echolake.schemas.settings import ALPHA
from echolake.simulate.synthetic import BACKGROUND

_MEASURED_STAGES = ("trf", "rsa", "encoding")
_NULL_NETWORKS = [("equal", "equal twin"), ("unrelated",)]
# The EEG follows the envelope alone, so the other fitted feature is idle and no layer has a unique part.
_ENVELOPE_ONLY = Kind(AMPLITUDE, _NULL_NETWORKS, _MEASURED_STAGES, ENVELOPE, (*ENVELOPE, BACKGROUND))
_RESPONDERS = Kind(
    1.0, [("shallow",)], _MEASURED_STAGES, ENVELOPE, ENVELOPE, participant_count=21, responder_count=2, item_counts=(6,)
)
_ALICE = Kind(0.5, [], ("trf",), speech="alice", item_counts=(6,))
_PAPER = Kind(0.0, [("early", "late")], preset="paper")
_DTU_STUDY_COUNT = 48  # 3 trials by 16 sets of 4 channels


def _select_all(rows: pd.DataFrame) -> Any:
    return rows["test"].notna()


def _select_idle(rows: pd.DataFrame) -> Any:
    """Claims about a feature that does not drive the EEG, and the fall after one is removed."""
    return rows["subject"].str.contains("word_surprisal|speech_envelope|acoustic") | (rows["test"] == "fall")


def _select_without_effect(rows: pd.DataFrame) -> Any:
    """Claims about the unrelated network, the idle feature or a unique part, and differences between equals."""
    kind = rows["test"].str.partition(",")[0]
    is_difference = kind.isin(["layers", "depth", "peak", "models", "shift", "crossover", "training"])
    is_idle = (rows["subject"] == BACKGROUND) | kind.isin(["unique", "partial"])
    return (rows["model"] == "unrelated") | is_difference | is_idle


def _select_population_claims(rows: pd.DataFrame) -> Any:
    """The test of the grand average claims nothing about other participants."""
    return rows["test"] != "grand average"


def _select_words(rows: pd.DataFrame) -> Any:
    return rows["subject"].isin(["word_onset", "word_surprisal", "linguistic"])


@dataclass(frozen=True)
class Null:
    kinds: list[Kind]  # which the studies take in turn
    holds: Callable[[pd.DataFrame], Any]  # in which rows
    study_fraction: float = 1.0  # of the number of studies that is asked for
    max_study_count: int | None = None
    selections: Mapping[str, slice] = field(default_factory=lambda: {"": slice(None)})  # of participants, by label

    @property
    def needs_data(self) -> bool:
        return (self.kinds[0].speech, self.kinds[0].noise) != ("invented", "invented")


NULLS = {
    "Noise": Null([Kind(0.0, [("early", "late")], STAGES)], _select_all, 0.3),
    "Envelope": Null([replace(_ENVELOPE_ONLY, stages=(*_MEASURED_STAGES, "baselines"))], _select_without_effect, 0.3),
    "Twins": Null(
        [Kind(AMPLITUDE, [("early", "twin")], ("trf", "encoding"), fitted=(*ENVELOPE, "word_onset"))],
        lambda rows: rows["model"] == "early - twin",
        0.3,
    ),
    "Onsets": Null([Kind(AMPLITUDE, [("late",)], drivers=["word_onset"], removed=[BACKGROUND])], _select_idle, 0.3),
    "Random kernels": Null(
        [
            Kind(
                AMPLITUDE,
                [("early", "late")],
                fitted=(*ENVELOPE, "word_onset"),
                removed=(),
                random_kernels=True,
                participant_count=6,
            )
        ],
        lambda rows: rows["test"].str.endswith(", predicted") & (rows["test"] != "alignment, predicted"),
    ),
    "Rises": Null(
        [
            replace(_ALICE, amplitude=amplitude, drivers=[name])
            for name in ("rises", "compressed_rises")
            for amplitude in (0.2, 0.5)
        ],
        _select_words,
        0.3,
    ),
    # Of 21 participants the first two respond. Both selections of 20 are tested, which halves the work.
    "Responders": Null(
        [_RESPONDERS], _select_population_claims, selections={"1 of 20": slice(1, 21), "2 of 20": slice(20)}
    ),
    "One stimulus": Null(
        [replace(_ENVELOPE_ONLY, item_counts=(1,), seconds=100, participant_count=4, uneven=False)],
        _select_without_effect,
    ),
    "One participant": Null([replace(_ENVELOPE_ONLY, participant_count=1, item_counts=(12,))], _select_without_effect),
    "Unequal conditions": Null(
        [Kind(0.15, [("shallow",)], ("trf", "encoding"), ENVELOPE, ENVELOPE, participant_count=4, item_counts=(18, 6))],
        lambda rows: rows["test"].str.match("conditions|gain"),
    ),
    "Real noise": Null(
        [Kind(0.0, [("early", "late")], STAGES, participant_count=18, item_counts=(6,), seconds=7.8, noise="dtu")],
        _select_all,
        max_study_count=_DTU_STUDY_COUNT,
    ),
    "Noise, paper": Null([_PAPER], _select_all, 0.1),
    "Equal, paper": Null([replace(_PAPER, amplitude=AMPLITUDE, pairs=_NULL_NETWORKS)], _select_without_effect, 0.1),
}


def count_rejections(rows: pd.DataFrame) -> Iterator[dict[str, Any]]:
    """Yield, for each test in `rows`, the proportion of its families that reject, and that of its uncorrected rows.

    A family is one model's rows, or one pair's. All kinds of contrast of one table and response count as one test.
    """
    rows = rows.dropna(subset="p")
    kind, _, suffix = (rows["test"].str.partition(",")[part] for part in range(3))
    is_contrast = kind.str.match("layers|depth|peak|features|types|fall|crossover|shift|models|conditions")
    rows = rows.assign(
        test=rows["test"].where(~is_contrast, "contrasts" + np.where(suffix != "", ",", "") + suffix),
        family=rows["p"] < ALPHA,
        single=(rows["p_uncorrected"] < ALPHA).where(rows["p_uncorrected"].notna()).astype(float),
    )
    rows["measure"] = rows["subject"].where(rows["test"] == "training", "")
    families = rows.groupby(["test", "model", "measure"]).agg({"family": "max", "single": "mean"})
    return iter(families.groupby("test").mean().reset_index().to_dict("records"))


def measure_errors(name: str, number: int, data_directory: Path | None = None) -> list[dict[str, Any]]:
    """Return the false rejections of the study `number` of the null hypothesis `name`."""
    null, records = NULLS[name], []
    kind = null.kinds[number % len(null.kinds)]
    lake, settings = studies.simulate_lake(name, kind, number, data_directory), studies.build_settings(kind, number)
    for selection, participants in null.selections.items():
        rows = testing.run_tests(lake.select_participants(participants), settings, kind.pairs)
        labels = {"name": name, "selection": selection, "study": number}
        records += [record | labels for record in count_rejections(rows[null.holds(rows)])]
    return records
