"""How often a true effect is found: each scenario's population of studies, and the claims that are counted."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from benchmarks.error_rates import studies
from benchmarks.error_rates.studies import AMPLITUDE, ENVELOPE, Kind
from echolake.schemas.settings import ALPHA

_WORDS = ("word_onset", "word_surprisal")

type Claim = Callable[[pd.DataFrame], Any]


def _find(query: str, column: str = "p") -> Claim:
    """Return the claim that some row that satisfies `query` is significant by `column`."""
    return lambda rows: bool((rows.query(query)[column] < ALPHA).any())


_SLOPE = "test == 'depth' and subject == 'eeg' and estimate < floor"
_SIDES = "test == 'types, shared'"
CLAIMS: dict[str, Claim] = {
    "trf": _find("test == 'trf' and subject == 'speech_envelope'"),
    "alignment": _find("test == 'alignment' and subject == 'eeg'"),
    "grand average": _find("test == 'alignment' and subject == 'eeg'", "group_p"),
    "slope": _find(_SLOPE),
    "encoding": _find("test == 'encoding'"),
    "encoding slope": _find("test == 'depth, encoding' and subject == 'r' and estimate < 0"),
    "unique": _find("test == 'unique'"),
    "highest unique": lambda rows: rows.query("test == 'unique'")["estimate"].max(),
    "words": _find("test == 'trf' and subject == 'linguistic'"),
    "mostly acoustic": _find(f"{_SIDES} and estimate > 0"),
    "mostly linguistic": _find(f"{_SIDES} and estimate < 0"),
    "crossover": _find("test == 'crossover, shared' and model == 'early'"),
    "shift": _find("test == 'shift, shared' and estimate < 0"),
}


@dataclass(frozen=True)
class Scenario:
    kind: Kind
    claims: tuple[str, ...]
    study_fraction: float = 0.1  # of the number of studies that is asked for


_SLOPES = Kind(0.37, [("early",)], drivers=ENVELOPE)
_LENGTHS = Kind(0.0, [("shallow",)], ("trf", "rsa", "encoding"), ENVELOPE, ENVELOPE, participant_count=6)
_LENGTH_CLAIMS = ("trf", "encoding", "encoding slope", "grand average", "alignment", "slope")
_BRAINS = Kind(AMPLITUDE, [("early",)], ("trf", "encoding"))
_UNIQUE = Kind(0.0, [("shallow",)], ("trf", "encoding"), fitted=ENVELOPE)

SCENARIOS = {
    **{
        f"Slope, {name} layers": Scenario(replace(_SLOPES, mixed_dimensions=name == "mixed"), ("slope",), 0.2)
        for name in ("mixed", "unmixed")
    },
    **{
        f"{count} stimuli, {amplitude}": Scenario(
            replace(_LENGTHS, amplitude=amplitude, item_counts=(count,), seconds=160 / count), _LENGTH_CLAIMS, 0.15
        )
        for amplitude in (0.06, 0.2)
        for count in (4, 20)
    },
    **{
        f"{name} brain": Scenario(replace(_BRAINS, drivers=drivers), ("words", "mostly acoustic", "mostly linguistic"))
        for name, drivers in (("Acoustic", ENVELOPE), ("Linguistic", _WORDS))
    },
    "Mixed brain": Scenario(replace(_BRAINS, pairs=[("early", "late")]), ("crossover", "shift")),
    "Unique, null": Scenario(replace(_UNIQUE, amplitude=0.06, drivers=ENVELOPE), ("unique", "highest unique"), 0.3),
    "Unique": Scenario(replace(_UNIQUE, amplitude=0.1), ("unique", "highest unique"), 0.2),
    **{
        f"Alignment, {amplitude}": Scenario(
            Kind(amplitude, [("early",)], ("trf", "rsa"), fitted=ENVELOPE), ("grand average", "alignment")
        )
        for amplitude in (0.08, 0.16, 0.3)
    },
    "Alignment, paper, 1.6": Scenario(Kind(1.6, [("early",)], preset="paper"), ("grand average",)),
}


def measure_power(name: str, number: int) -> list[dict[str, Any]]:
    """Return the claims of the study `number` of the scenario `name`."""
    scenario = SCENARIOS[name]
    rows = studies.run("power", scenario.kind, number)
    return [
        {"name": name, "study": number, "test": claim, "value": float(CLAIMS[claim](rows))} for claim in scenario.claims
    ]
