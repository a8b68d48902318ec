"""What is compared with what: the rows of `contrasts.csv`, each as weights on the cells of the alignments."""

import itertools
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from echolake.schemas.features import MEASURED

TYPES = "acoustic - linguistic"


class Cell(NamedTuple):
    model: str
    condition: str
    response: str
    layer: int


Weights = dict[Cell, float]


class Labels(NamedTuple):
    """What a row compares. Of model, condition, response and layer, that which differs is left empty."""

    kind: str
    contrast: str
    model: str = ""
    condition: str = ""
    response: str = ""
    layer: float = np.nan


Row = tuple[Labels, Weights]


def mean_difference(first: Sequence[Cell], second: Sequence[Cell]) -> Weights:
    return dict.fromkeys(first, 1 / len(first)) | dict.fromkeys(second, -1 / len(second))


def _sum_layers(curve: Sequence[Weights], factors: NDArray) -> Weights:
    return {
        cell: weight * factor
        for weights, factor in zip(curve, factors, strict=True)
        for cell, weight in weights.items()
    }


def _build_slope_row(model: str, condition: str, response: str, layers: list[int], curve: Sequence[Weights]) -> Row:
    """Return the row of the least-squares slope of `curve` over `layers`."""
    centred = np.array(layers) - np.mean(layers)
    labels = Labels("depth", "slope over layers", model, condition, response)
    return labels, _sum_layers(curve, centred / (centred @ centred))


@dataclass(frozen=True)
class Grid:
    """The cells that have a value."""

    layers: dict[str, list[int]]  # by model
    responses: dict[str, list[str]]  # by condition
    kinds: Mapping[str, str]  # by feature
    sides_response: str = ""  # the `response` of the rows that compare acoustic with linguistic features

    @classmethod
    def of(cls, cells: Collection[Cell], kinds: Mapping[str, str], sides_response: str = "") -> Grid:
        layers, responses = defaultdict[str, dict[int, None]](dict), defaultdict[str, dict[str, None]](dict)
        for cell in cells:
            layers[cell.model][cell.layer] = responses[cell.condition][cell.response] = None
        return cls(
            {model: sorted(own) for model, own in layers.items()},
            {condition: list(own) for condition, own in responses.items()},
            kinds,
            sides_response,
        )

    def sides(self, condition: str) -> dict[str, tuple[list[str], list[str]]]:
        """Acoustic against linguistic features: all together, and where there are several, each pair."""
        acoustic, linguistic = (
            [name for name in self.responses[condition] if self.kinds.get(name) == kind]
            for kind in ("acoustic", "linguistic")
        )
        pairs = {f"{a} - {b}": ([a], [b]) for a, b in itertools.product(acoustic, linguistic)}
        return {TYPES: (acoustic, linguistic)} | (pairs if len(pairs) > 1 else {}) if pairs else {}

    def lead(self, model: str, condition: str, sides: str) -> list[Weights]:
        """For each layer, by how much the acoustic side leads."""
        return [
            mean_difference(
                *([Cell(model, condition, name, layer) for name in own] for own in self.sides(condition)[sides])
            )
            for layer in self.layers[model]
        ]

    def rows(self) -> Iterator[Row]:
        for model in self.layers:
            for condition in self.responses:
                yield from self._of_layers(model, condition)
                yield from self._of_responses(model, condition)
            yield from self.of_conditions(model)
        for first, second in itertools.combinations(self.layers, 2):
            yield from self._of_models(first, second)
        yield from self.compare_sides()

    def compare_sides(self) -> Iterator[Row]:
        """Yield the acoustic less the linguistic side: in each layer, over all layers, and its slope over depth."""
        for (model, layers), condition in itertools.product(self.layers.items(), self.responses):
            if not self.sides(condition):
                continue
            lead, labels = (
                self.lead(model, condition, TYPES),
                Labels("types", TYPES, model, condition, self.sides_response),
            )
            for layer, weights in zip(layers, lead, strict=True):
                yield labels._replace(layer=layer), weights
            if len(layers) > 1:
                yield labels, _sum_layers(lead, np.full(len(layers), 1 / len(layers)))
                yield _build_slope_row(model, condition, self.sides_response or TYPES, layers, lead)

    def _of_layers(self, model: str, condition: str) -> Iterator[Row]:
        layers = self.layers[model]
        curves = {
            name: [{Cell(model, condition, name, layer): 1.0} for layer in layers] for name in self.responses[condition]
        }
        for name in curves:
            for a, b in itertools.combinations(layers, 2):
                weights = mean_difference([Cell(model, condition, name, a)], [Cell(model, condition, name, b)])
                yield Labels("layers", f"layer {a} - layer {b}", model, condition, name), weights
        for name, curve in curves.items() if len(layers) > 1 else ():
            yield _build_slope_row(model, condition, name, layers, curve)

    def _of_responses(self, model: str, condition: str) -> Iterator[Row]:
        names, layers = self.responses[condition], self.layers[model]
        pairs = [("features", *pair) for pair in itertools.combinations([n for n in names if n not in MEASURED], 2)]
        for kind, a, b in pairs + [("fall", *MEASURED)] * (set(MEASURED) <= set(names)):
            for layer in layers:
                weights = mean_difference([Cell(model, condition, a, layer)], [Cell(model, condition, b, layer)])
                yield Labels(kind, f"{a} - {b}", model, condition, layer=layer), weights

    def _each_and_all(self, labels: Labels, first: list[Cell], second: list[Cell]) -> Iterator[Row]:
        """The difference of two curves over all layers, and in each if they have the same."""
        yield labels, mean_difference(first, second)
        for a, b in zip(first, second, strict=True) if len(first) == len(second) > 1 else ():
            yield labels._replace(layer=a.layer), mean_difference([a], [b])

    def of_conditions(self, model: str) -> Iterator[Row]:
        for a, b in itertools.combinations(self.responses, 2):
            for name in (name for name in self.responses[a] if name in self.responses[b]):
                curves = ([Cell(model, condition, name, layer) for layer in self.layers[model]] for condition in (a, b))
                yield from self._each_and_all(Labels("conditions", f"{a} - {b}", model, response=name), *curves)

    def _of_models(self, a: str, b: str) -> Iterator[Row]:
        for condition, names in self.responses.items():
            for name in names:
                curves = ([Cell(model, condition, name, layer) for layer in self.layers[model]] for model in (a, b))
                yield from self._each_and_all(Labels("models", f"{a} - {b}", "", condition, name), *curves)
