"""Which figures a study gets."""

import itertools
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass

from echolake.report import controls, curves, maps, sheets, waves
from echolake.report.charts import Chart
from echolake.report.source import Absent, Source

# Each figure, and what there is one of it for.
FIGURES: list[tuple[Callable[..., Chart], tuple[str, ...]]] = [
    (waves.trfs, ("condition",)),
    (maps.gain, ()),
    (curves.alignment, ("condition",)),
    (maps.scalp, ("model", "condition")),
    (maps.features, ("model", "condition")),
    (controls.encoding, ("model", "condition")),
    (controls.baselines, ("model", "condition")),
    (curves.shared, ("condition",)),
    (curves.types, ("condition",)),
    (curves.removal, ("condition",)),
    (curves.models, ("condition",)),
    (curves.conditions, ("model",)),
    (sheets.quality, ("participant",)),
]


@dataclass(frozen=True)
class Picture:
    kind: str
    name: str  # of its files
    chart: Chart
    subject: dict[str, str]


def _slug(source: Source, kind: str, label: str) -> str:
    """A model's name is fit for a file. Other labels are numbered, since two may differ only in what is left out."""
    if kind == "model":
        return label
    return f"{source.labels(kind).index(label) + 1}-{re.sub(r'[^A-Za-z0-9]+', '_', label)[:40]}"


def draw(source: Source) -> Iterator[Picture]:
    """All that the lake has values for."""
    for function, kinds in FIGURES:
        for labels in itertools.product(*map(source.labels, kinds)):
            subject = dict(zip(kinds, labels, strict=True))
            name = "-".join([function.__name__, *(_slug(source, *entry) for entry in subject.items())])
            with suppress(Absent):
                yield Picture(function.__name__, name, function(source, **subject), subject)
