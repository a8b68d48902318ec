"""The numbers and the scalp maps of each single layer, between which the page switches."""

import base64
from collections.abc import Iterator
from typing import Any

import pandas as pd

from echolake.report.maps import Row, layer_rows
from echolake.report.scalp import limit
from echolake.report.source import Source
from echolake.schemas.settings import ALPHA

_MEASURES = {"encoding r": "r", "unique r": "unique"}


def _numbers(source: Source, row: Row, **labels: str) -> pd.DataFrame:
    if row.measure in _MEASURES:
        return source.rows("controls", measure=_MEASURES[row.measure], **labels)
    return source.rows("alignment", response=row.response, **labels).rename(columns={"rho": "estimate"})


def panels(source: Source) -> Iterator[dict[str, Any]]:
    """For each model and condition: its `rows`, and their `maps` as one picture with a column for each layer."""
    for model in source.models:
        for condition in source.labels("condition"):
            rows = [row for row in layer_rows(source, model, condition) if row.measure in ("rho", *_MEASURES)]
            tables = [_numbers(source, row, model=model, condition=condition).to_dict("records") for row in rows]
            scaled = [(row.values / limit(row.values), row.p < ALPHA) for row in rows]
            yield {
                "subject": {"model": model, "condition": condition},
                "rows": rows,
                "layers": list(zip(*tables, strict=True)),
                "maps": base64.b64encode(source.head.picture(scaled)).decode() if source.head and rows else "",
            }
