"""The results in plain sentences."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from echolake.report.charts import title_of
from echolake.report.numbers import rounded
from echolake.report.profiles import describe_depth, describe_shared_variance
from echolake.report.sentences import (
    Sentence,
    describe_contrasts,
    describe_layers,
    format_condition,
    format_effect,
    format_subject,
    report_untested,
)
from echolake.report.source import Source
from echolake.schemas.features import ALL_FEATURES, feature_of
from echolake.schemas.problems import listing
from echolake.schemas.scopes import STIMULI
from echolake.schemas.settings import ALPHA

_COMPARED = {
    "eeg": "The measured EEG's rho",
    "residual": "The residual EEG's rho",
    "r": "Encoding r",
    "unique": "Unique r",
}
_GAIN = "\N{GREEK CAPITAL LETTER DELTA}r"


def _describe_joint_test(source: Source, row: Any) -> Sentence:
    """Describe the test of all features, or of all of one kind."""
    eeg, effect = f"EEG{format_condition(source, row)}", format_effect(row, "gain", _GAIN)
    significant = bool(row["p"] < ALPHA)
    if row["feature"] == ALL_FEATURES:
        verb = "follows" if significant else "does not significantly follow"
        return Sentence(
            f"The {eeg} {verb} the features taken together, at r = {rounded(row['r'])} {effect}.", significant
        )
    verb = "improve" if significant else "do not significantly improve"
    kind = row["feature"].removeprefix(f"{ALL_FEATURES} ")
    return Sentence(f"Together, the {kind} features {verb} the prediction of the {eeg} {effect}.", significant)


def _describe_features(source: Source) -> Iterator[Sentence]:
    features = {feature_of(label) for label in source["trf"]["feature"].values}
    for _, rows in source.rows("trf").groupby("condition", sort=False):
        whole, location = rows.iloc[-1], format_condition(source, rows.iloc[0])
        if pd.isna(whole["p"]):
            yield report_untested(f"whether the EEG{location} follows the features", whole["note"])
            continue
        yield _describe_joint_test(source, whole)
        rows = rows.iloc[:-1].dropna(subset="p")
        if len(rows) == 1:
            continue
        singles = rows[rows["feature"].isin(features)]
        # A kind that has all the features is the test of all.
        kinds = rows[~rows["feature"].isin(features) & (rows["gain"] != whole["gain"])]
        yield from (_describe_joint_test(source, row) for _, row in kinds.iterrows())
        is_significant = singles["p"] < ALPHA
        if is_significant.any():
            significant = singles[is_significant].iterrows()
            effects = [f"{title_of(row['feature'])} {format_effect(row, 'gain', _GAIN)}" for _, row in significant]
            yield Sentence(f"A unique contribution{location} comes from {listing(effects)}.", True)
        if not is_significant.all():
            names = " or ".join(map(title_of, singles["feature"][~is_significant]))
            yield Sentence(f"No significant unique contribution{location} comes from {names}.")


def _describe_alignment(source: Source) -> Iterator[Sentence]:
    """The grand average gets a sentence only where the test over participants finds nothing."""
    rows = source.rows("alignment", response="eeg")
    group_rows = rows.assign(
        p=rows["group_p"],
        ci_low=rows["group_ci_low"],
        ci_high=rows["group_ci_high"],
        scope=STIMULI,
        note="too few stimuli or windows to permute",
    )

    def describe_group(selected: pd.DataFrame) -> Iterator[Sentence]:
        claim = "resembles the grand average of these participants"
        return describe_layers(
            source,
            selected,
            "group_rho",
            claim,
            lambda row: format_effect(row, "group_rho", "rho", group_floor="chance"),
        )

    if "p_standard" in rows:
        yield from describe_group(group_rows)
        return
    yield from describe_layers(
        source,
        rows,
        "rho",
        "resembles the measured EEG",
        lambda row: format_effect(row, "rho", "rho", floor="chance", ceiling="ceiling"),
    )
    is_established = rows.groupby(["model", "condition"])["p"].transform("min") < ALPHA
    yield from (sentence for sentence in describe_group(group_rows[~is_established]) if sentence.significant)


def _select_measure(source: Source, measure: str) -> pd.DataFrame:
    """Return the tests of one `measure` of the controls, with the baselines of `encoding` beside them."""
    beside = ["model", "condition", "layer", "untrained_r", "untrained_unique", "acoustic_r", "ceiling", "best_lag"]
    return source.rows("controls", measure=measure).merge(source.rows("encoding")[beside])


def _describe_encoding(source: Source) -> Iterator[Sentence]:
    def describe(row: Any) -> str:
        lag = f", which fits best {1000 * row['best_lag']:.0f} ms after the sound" if row["p"] < ALPHA else ""
        beside = {"untrained_r": "untrained", "acoustic_r": "acoustic baseline", "ceiling": "ceiling"}
        return format_effect(row, "estimate", "r", rounded, **beside) + lag

    return describe_layers(source, _select_measure(source, "r"), "estimate", "predicts held-out EEG", describe)


def _describe_unique(source: Source) -> Iterator[Sentence]:
    return describe_layers(
        source,
        _select_measure(source, "unique"),
        "estimate",
        "adds to the acoustic baseline",
        lambda row: format_effect(row, "estimate", "unique r", untrained_unique="untrained", acoustic_r="baseline's r"),
    )


def _describe_training(source: Source) -> Iterator[Sentence]:
    def describe(row: Any) -> str:
        return format_effect(row, "estimate", "difference in r")

    rows = source.rows("controls", measure="training_r").assign(loss=lambda table: -table["estimate"])
    gains, losses = (
        rows.assign(p=rows["p"].mask(rows[other] > 0, 1 + 0 * rows["p"])) for other in ("loss", "estimate")
    )
    yield from describe_layers(source, gains, "estimate", "beats its untrained weights", describe)
    worse = describe_layers(source, losses, "loss", "falls short of its untrained weights", describe)
    yield from (sentence for sentence in worse if sentence.significant)


def _describe_removal(source: Source) -> Iterator[Sentence]:
    return describe_contrasts(
        source.rows("contrasts", kind="fall"),
        ["model", "condition"],
        "whether removing the sensory responses changes rho",
        "Removing the sensory responses changes no layer's rho significantly",
        lambda row: (
            f"Removing the sensory responses changes the rho of {format_subject(source, row)}, most clearly in layer "
            f"{row['layer']:.0f} {format_effect(row, 'estimate', 'reduction', floor='chance')}."
        ),
    )


def _describe_differences(source: Source) -> Iterator[Sentence]:
    pairs = {
        f"{a} - {b}": (a, b)
        for kind in ("model", "condition")
        for a, b in itertools.permutations(source.labels(kind), 2)
    }

    def describe(row: Any) -> str:
        first, second = pairs[row["contrast"]]
        if row["kind"] == "gain":
            measure = f"The contribution of {title_of(row['response'])}"
            measure += " features" * (row["response"] not in map(feature_of, source["trf"]["feature"].values))
            location = ""
        else:
            predicted = f"The rho of the TRF-predicted response to {title_of(row['response'])}"
            measure = _COMPARED.get(row["response"], predicted) + f" with {row['model']}" * bool(row["model"])
            location = ", over all layers" if pd.isna(row["layer"]) else f", most clearly in layer {row['layer']:.0f}"
        # The papers' tests compare with zero.
        null_value = 0 if "anova" in source.tables and row["response"] not in _COMPARED else row["floor"]
        direction = "higher" if row["estimate"] > null_value else "lower"
        if row["response"] not in _COMPARED and null_value:
            direction += ", relative to its chance level,"
        effect = format_effect(row, "estimate", "difference", rounded, **({"floor": "chance"} if row["floor"] else {}))
        return (
            f"{measure}{format_condition(source, row)} is {direction} for {first} than for {second}{location} {effect}."
        )

    rows = pd.concat([source.tables[name] for name in ("contrasts", "encoding_contrasts") if name in source.tables])
    for label, kinds in (("models", ["models"]), ("conditions", ["conditions", "gain"])):
        keys, negative = ["kind", "contrast", "model", "condition", "response"], f"No two {label} differ significantly"
        selected = rows[np.isin(rows["kind"], kinds)]
        yield from describe_contrasts(selected, keys, f"whether {label} differ", negative, describe)


# Each question, the table that answers it, and how.
_QUESTIONS = [
    ("Does the EEG follow the stimuli?", "trf", _describe_features),
    ("Which layers resemble the EEG?", "alignment", _describe_alignment),
    ("Which layers predict it?", "encoding", _describe_encoding),
    ("Do they know more than the sound?", "encoding", _describe_unique),
    ("Does training matter?", "controls", _describe_training),
    ("Does it change with depth?", "alignment", describe_depth),
    ("Is it acoustic or linguistic?", "encoding", describe_shared_variance),
    ("Do the sensory responses carry the resemblance?", "alignment", _describe_removal),
    ("What differs?", "contrasts", _describe_differences),
]


def findings(source: Source) -> dict[str, list[Sentence]]:
    """By question."""
    answers = {question: list(describe(source)) for question, table, describe in _QUESTIONS if table in source.tables}
    return {question: sentences for question, sentences in answers.items() if sentences}
