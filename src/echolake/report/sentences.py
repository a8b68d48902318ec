"""The parts from which findings are built: effects with their scope, and sentences about layers and contrasts."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import pandas as pd
from markupsafe import Markup, escape

from echolake.report.numbers import p_value, rounded
from echolake.report.source import Source
from echolake.schemas.scopes import STIMULI
from echolake.schemas.settings import ALPHA

_MAX_SENTENCES = 6  # about differences, of each kind
_OPEN, _CLOSE = "\x02", "\x03"  # around the numbers of a claim

type Formatter = Callable[[Any], str]


class Sentence(NamedTuple):
    text: str
    significant: bool = False
    tested: bool = True

    @property
    def html(self) -> Markup:
        return escape(self.text).replace(_OPEN, Markup('<span class="effect">(')).replace(_CLOSE, Markup(")</span>"))


def report_untested(question: str, reason: str) -> Sentence:
    return Sentence(f"Not tested: {question}. Reason: {reason}.", tested=False)


def format_scope(row: Any) -> str:
    """Return what a row's test generalises over, and how many participants show its effect."""
    scope = f"tested over {row['scope']}" + " only" * (row["scope"] == STIMULI)
    if pd.isna(row["participants"]):
        return scope
    total = f"{row['participants']:.0f} participant" + "s" * bool(row["participants"] != 1)
    if pd.isna(row["participants_with_effect"]):
        return f"{scope}, with {total}"
    return f"{scope}; in {row['participants_with_effect']:.0f} of {total}"


def format_effect(row: Any, value: str, symbol: str, format_number: Formatter = rounded, **beside: str) -> str:
    """Return a row's `value`, its interval, the columns that stand `beside` it under their names, p and its scope."""
    parts = [f"{symbol} {format_number(row[value])}"]
    if pd.notna(row["ci_low"]):
        parts[0] += f", 95% interval {format_number(row['ci_low'])} to {format_number(row['ci_high'])}"
    parts += [f"{name} {rounded(row[column])}" for column, name in beside.items() if pd.notna(row.get(column))]
    if pd.notna(row["p"]):
        parts.append(f"p = {p_value(row['p'])}".replace("= <", "<"))
        parts += [format_scope(row)] if row["scope"] else []
    return _OPEN + "; ".join(parts) + _CLOSE


def format_condition(source: Source, row: Any) -> str:
    return f" in {row['condition']}" if row["condition"] and len(source.labels("condition")) > 1 else ""


def format_subject(source: Source, row: Any) -> str:
    return row["model"] + format_condition(source, row)


def describe_layers(
    source: Source, rows: pd.DataFrame, value: str, claim: str, effect: Formatter
) -> Iterator[Sentence]:
    """Yield a sentence for each model and condition with a layer of which the `claim` holds, then those of the rest."""
    negatives: list[Any] = []
    untested: dict[str, list[str]] = {}
    groups = rows.groupby(["model", "condition"], sort=False)
    for _, layers in groups:
        significant = layers[layers["p"] < ALPHA]
        if len(significant):
            best = significant.loc[significant[value].idxmax()]
            extent = f"in {len(significant)} of {len(layers)} layers, most" if len(significant) > 1 else "only"
            text = f"{format_subject(source, best)} {claim} {extent} in layer {best['layer']} {effect(best)}."
            yield Sentence(text, True)
        elif layers["p"].notna().any():
            negatives.append(layers.loc[layers[value].idxmax()])
        else:
            untested.setdefault(layers["note"].iloc[0], []).append(format_subject(source, layers.iloc[0]))
    if negatives:
        best = max(negatives, key=lambda row: row[value])
        subjects = [format_subject(source, row) for row in negatives]
        named = "any model" if len(negatives) == len(groups) > 1 else " or ".join(subjects)
        location = f"layer {best['layer']}" + f" of {format_subject(source, best)}" * (len(negatives) > 1)
        yield Sentence(f"No layer of {named} significantly {claim}. The highest value is in {location} {effect(best)}.")
    yield from (report_untested(f"whether {' or '.join(names)} {claim}", note) for note, names in untested.items())


def describe_contrasts(
    rows: pd.DataFrame, keys: Sequence[str], question: str, negative: str, describe: Formatter
) -> Iterator[Sentence]:
    """Yield the clearest significant row for each value of the columns `keys`, or else the sentence `negative`.

    Rows without a p get a sentence of their own, which names the `question`.
    """
    significant = rows[rows["p"] < ALPHA].sort_values("p_uncorrected", kind="stable").drop_duplicates(list(keys))
    yield from (Sentence(describe(row), True) for _, row in significant.head(_MAX_SENTENCES).iterrows())
    if len(significant) > _MAX_SENTENCES:
        yield Sentence(f"{len(significant) - _MAX_SENTENCES} more of this kind are significant.")
    untested = rows[rows["p"].isna()]
    if len(untested) < len(rows) and not len(significant):
        yield Sentence(negative + (", of those that were tested." if len(untested) else "."))
    if len(untested):
        extent = f", in {len(untested)} of {len(rows)} comparisons" * (len(untested) < len(rows))
        yield report_untested(question + extent, untested["note"].iloc[0])
