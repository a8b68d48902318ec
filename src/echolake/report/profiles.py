"""Findings about the profile over layers: its slope, its peak, and acoustic against linguistic shared variance."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from echolake.report.charts import title_of
from echolake.report.numbers import fixed, rounded
from echolake.report.sentences import Sentence, describe_contrasts, format_effect, format_subject, report_untested
from echolake.report.source import Source
from echolake.schemas.controls import SHARED
from echolake.schemas.problems import listing
from echolake.schemas.settings import ALPHA

_SUBJECT = ["model", "condition"]


def _select_profile(source: Source, kind: str) -> Iterator[tuple[str, pd.DataFrame]]:
    """Yield the name of each measure of the measured EEG, with its rows of one `kind`."""
    if "encoding_contrasts" in source.tables:
        yield "encoding r", source.rows("encoding_contrasts", kind=kind, response="r")
    yield "the measured EEG's rho", source.rows("contrasts", kind=kind, response="eeg")


def _describe_component_counts(source: Source, model: str, condition: str) -> str:
    """Return a sentence if the peak of encoding r lies in another layer with fewer principal components."""
    peaks = source[f"controls/{model}"]["reduced_r"].sel(condition=condition).load().idxmax("layer").to_series()
    moved = peaks[peaks != peaks.iloc[-1]]
    layers = listing(f"layer {layer:.0f} with {count}" for count, layer in moved.items())
    return f" That is with {peaks.index[-1]} principal components; with fewer, it is {layers}." * (len(moved) > 0)


def _describe_slope(source: Source, measure: str, row: Any) -> str:
    direction = "rises" if row["estimate"] > row["floor"] else "falls"
    verb = direction if row["p"] < ALPHA else "does not change significantly"
    effect = format_effect(row, "estimate", "slope per layer", rounded, **({"floor": "chance"} if row["floor"] else {}))
    return f"For {format_subject(source, row)}, {measure} {verb} with depth {effect}."


def _describe_peak(source: Source, measure: str, row: Any) -> str:
    verb = "has a peak" if row["p"] < ALPHA else "has no significant peak"
    effect = format_effect(row, "estimate", "highest in layer", "{:.0f}".format)
    sensitivity = _describe_component_counts(source, row["model"], row["condition"]) if row["response"] == "r" else ""
    return f"For {format_subject(source, row)}, {measure} {verb} {effect}.{sensitivity}"


def describe_depth(source: Source) -> Iterator[Sentence]:
    """Yield each model's slope over depth, and its peak layer. Of a second measure, only the significant ones."""
    for kind, question, describe in (("depth", "slope", _describe_slope), ("peak", "peak layer", _describe_peak)):
        for index, (measure, rows) in enumerate(_select_profile(source, kind)):
            for _, row in rows[rows["p"] < (ALPHA if index else np.inf)].iterrows():
                yield Sentence(describe(source, measure, row), bool(row["p"] < ALPHA))
            for note, untested in rows[rows["p"].isna()].groupby("note"):
                subjects = listing(format_subject(source, row) for _, row in untested.iterrows())
                yield report_untested(f"the {question} of {measure} for {subjects}", str(note))


def _format_layer(layer: float) -> str:
    return fixed(layer, 1)


def describe_shared_variance(source: Source) -> Iterator[Sentence]:
    """Yield what the layers share with acoustic and with linguistic features, in the measured EEG."""
    rows = source.rows("encoding_contrasts", response=SHARED)
    if rows.empty:
        reason = "no condition has both an acoustic and a linguistic feature"
        yield report_untested("acoustic against linguistic shared variance", reason)
        return

    def describe_sides(row: Any) -> str:
        more, less = ("acoustic", "linguistic")[:: 1 if row["estimate"] > 0 else -1]
        location = "over all layers" if pd.isna(row["layer"]) else f"most clearly in layer {row['layer']:.0f}"
        return (
            f"The EEG variance that {format_subject(source, row)} explains is shared more with {more} than with {less} "
            f"features, {location} {format_effect(row, 'estimate', 'difference')}."
        )

    yield from describe_contrasts(
        rows[rows["kind"] == "types"].assign(is_acoustic=lambda table: table["estimate"] > 0),
        [*_SUBJECT, "is_acoustic"],
        "acoustic against linguistic shared variance",
        "No layer shares significantly more variance with either kind of feature",
        describe_sides,
    )
    yield from describe_contrasts(
        rows[rows["kind"] == "depth"],
        _SUBJECT,
        "the slope of acoustic less linguistic shared variance over depth",
        "In no model does that balance change significantly with depth",
        lambda row: (
            f"With depth, the shared variance of {format_subject(source, row)} shifts towards "
            f"{'acoustic' if row['estimate'] > 0 else 'linguistic'} features "
            f"{format_effect(row, 'estimate', 'slope of the difference')}."
        ),
    )
    yield from describe_contrasts(
        rows[rows["kind"] == "crossover"],
        _SUBJECT,
        "a crossover from acoustic to linguistic shared variance",
        "In no model does linguistic shared variance significantly overtake acoustic shared variance",
        lambda row: (
            f"For {format_subject(source, row)}, linguistic overtakes acoustic shared variance "
            f"{format_effect(row, 'estimate', 'layer', _format_layer)}."
        ),
    )
    if (rows.loc[rows["kind"] == "crossover", "p_uncorrected"] < ALPHA).sum() > 1:
        yield from describe_contrasts(
            rows[rows["kind"] == "shift"],
            ["contrast", "condition"],
            "a shift of the crossover between models",
            "The crossover does not shift significantly between models",
            lambda row: (
                f"The crossover lies {'later' if row['estimate'] > 0 else 'earlier'} in the first model of "
                f"{row['contrast']}{format_subject(source, row)} "
                f"{format_effect(row, 'estimate', 'layers', _format_layer)}."
            ),
        )


def describe_network(source: Source) -> Iterator[Sentence]:
    """Yield the crossovers of TRF-predicted responses against zero, which need no response in the EEG."""
    rows = source.rows("contrasts", kind="crossover")
    network = {"p": rows["p_network"], "p_uncorrected": rows["p_network"], "scope": ""}
    yield from describe_contrasts(
        rows.assign(**network, ci_low=rows["network_ci_low"], ci_high=rows["network_ci_high"]),
        _SUBJECT,
        "a crossover of the networks' similarity with acoustic and with linguistic features",
        "In no model does the similarity with linguistic features significantly overtake that with acoustic ones",
        lambda row: (
            f"For {format_subject(source, row)}, the curves "
            f"{title_of(row['contrast']).replace(' - ', ' and ')} "
            f"cross over {format_effect(row, 'estimate', 'layer', _format_layer, floor='without any response')}."
        ),
    )
