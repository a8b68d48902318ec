"""The cross-validation of listeners who heard the same: what concerns the stimuli alone is computed once for all."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from echolake.encoding.banded import Axes, held_out, score_increment
from echolake.encoding.spectra import Pieces
from echolake.encoding.tape import Lagged, products

ALONE = ""  # the model with no band before the layer


@dataclass(frozen=True)
class Fold:
    """Its rows on the tape, in cells: one for each block that it has a part of."""

    cells: dict[int, list[slice]]

    @property
    def places(self) -> list[slice]:
        return [place for own in self.cells.values() for place in own]

    @cached_property
    def sizes(self) -> NDArray:
        return np.array([sum(place.stop - place.start for place in own) for own in self.cells.values()])


class Scores(NamedTuple):
    """Of one listener and one layer in one fold. Arrays are (cell, target), and add up over cells."""

    r: NDArray  # of the layer alone
    explained: NDArray
    r_gains: dict[str, NDArray]  # by the kind of features before the layer
    variance_gains: dict[str, NDArray]
    lag_r: NDArray  # (cell, lag)
    reduced_r: NDArray  # (component count): r from the first components, over cells and targets
    penalty: float


class _Listener:
    def __init__(self, eeg: NDArray, folds: Sequence[Fold], pieces: Sequence[Pieces], features: Sequence[Any]) -> None:
        """`features` has for each fold the spectra of each of them."""
        self.spectra = [own.of_targets(eeg) for own in pieces]
        self.yy = np.array(
            [sum(np.square(eeg[own], dtype=np.float64).sum(axis=0) for own in fold.places) for fold in folds]
        )
        self.xy = [
            np.concatenate([own.products(part, spectra, by_cell=True) for part in parts], axis=1)
            for own, parts, spectra in zip(pieces, features, self.spectra, strict=True)
        ]
        self.totals = np.array([own.sum(axis=0) for own in self.xy])
        self.weights: dict[tuple[int, str], NDArray] = {}  # of the features alone, by held-out fold and kind

    def units(self, held: int) -> NDArray:
        squares = np.delete(self.yy, held, axis=0).sum(axis=0)
        return 1 / np.where(squares > 0, squares, np.inf)


class Validation:
    """The models of the features alone, to which any layer can be added.

    `features` are laid side by side, a constant first. `bands` has for each kind its bands' columns in that design,
    and `eeg` each listener's (time, target). No feature or layer has more than `lags` lags.
    """

    def __init__(
        self,
        folds: Sequence[Fold],
        features: Sequence[Lagged],
        bands: Mapping[str, Sequence[NDArray]],
        eeg: Iterable[NDArray],
        alphas: NDArray,
        lags: int,
    ) -> None:
        self.folds, self._features, self._alphas = folds, features, alphas
        self._rows = np.array([fold.sizes.sum() for fold in folds])
        self._xx = np.array(
            [np.block([[products(a, b, fold.places) for b in features] for a in features]) for fold in folds]
        )
        self._pieces = [Pieces(list(fold.cells.values()), lags) for fold in folds]
        spectra = [[pieces.of_columns(own) for own in features] for pieces in self._pieces]
        self._listeners = [_Listener(own, folds, self._pieces, spectra) for own in eeg]
        self._columns = {kind: np.concatenate([[0], *own]).astype(int) for kind, own in {ALONE: [], **bands}.items()}
        self._axes: dict[tuple[int, str], Axes] = {}
        for held, (kind, columns) in itertools.product(range(len(folds)), self._columns.items()):
            xx = (self._xx.sum(axis=0) - self._xx[held])[np.ix_(columns, columns)]
            axes = Axes.constant(xx)
            for listener in self._listeners:
                listener.weights[held, kind] = np.zeros((len(columns), listener.yy.shape[1]))
            for end in 1 + np.cumsum([len(own) for own in bands.get(kind, ())], dtype=int):
                axes = axes.extended(xx[:end, :end])
                for listener in self._listeners:
                    train = np.delete(listener.totals[:, columns[:end]], held, axis=0)
                    listener.weights[held, kind][:end] += self._solve(axes, train, listener, held, alphas)[0]
            self._axes[held, kind] = axes

    def _solve(
        self, axes: Axes, train: NDArray, listener: _Listener, held: int, alphas: NDArray
    ) -> tuple[NDArray, float]:
        rows = np.delete(self._rows, held)
        return axes.solve(train, rows / rows.sum(), listener.units(held), alphas)

    def _score(self, weights: NDArray, xx: NDArray, xy: NDArray, listener: _Listener, held: int) -> tuple[NDArray, ...]:
        return held_out(weights, xx, xy, listener.yy[held], self.folds[held].sizes / self._rows[held])

    def score_baseline(self, held: int, kind: str) -> Iterator[NDArray]:
        """Yield each listener's r (cell, target) on one fold from the features of one `kind`; NaN if there are none."""
        for listener in self._listeners:
            if kind in self._columns:
                columns = self._columns[kind]
                test = self._xx[held][np.ix_(columns, columns)], listener.xy[held][:, columns]
                yield self._score(listener.weights[held, kind], *test, listener, held)[0]
            else:
                yield listener.xy[held][:, 0] * np.nan

    def with_layer(self, layer: Lagged, held: int, component_counts: Sequence[int]) -> Iterator[Scores]:
        """Yield each listener's scores on one fold, after a `layer` is added to each kind of features.

        The layer's components are ordered by rising variance. `component_counts` ends with the largest count.
        """
        known, others = len(self._xx[0]), [index for index in range(len(self.folds)) if index != held]
        train_xx = self._joined(self._xx.sum(axis=0) - self._xx[held], layer, others)
        test_xx = self._joined(self._xx[held], layer, [held])
        layer_columns = known + np.arange(layer.width).reshape(len(layer.view), -1)  # (lag, component)

        def build_model(kind: str, added: NDArray) -> tuple[NDArray, Axes, NDArray]:
            columns = np.append(self._columns[kind], added)
            axes = self._axes[held, kind].extended(train_xx[np.ix_(columns, columns)])
            return columns, axes, test_xx[np.ix_(columns, columns)].astype(np.float32)

        models = {kind: build_model(kind, layer_columns) for kind in self._columns}
        reduced_models = [build_model(ALONE, layer_columns[:, -count:]) for count in component_counts[:-1]]
        # The constant and the layer at one lag.
        singles = np.insert(layer_columns, 0, 0, axis=1)
        single_train, single_test = (own[singles[:, :, None], singles[:, None]] for own in (train_xx, test_xx))
        spectra = [pieces.of_columns(layer) for pieces in self._pieces]
        parts = self.folds[held].sizes / self._rows[held]
        for listener in self._listeners:
            xy = [
                pieces.products(spectra[index], listener.spectra[index], by_cell=index == held)
                for index, pieces in enumerate(self._pieces)
            ]
            test = np.concatenate([listener.xy[held], xy.pop(held)], axis=1)
            train = np.concatenate([listener.totals[others], np.concatenate(xy)], axis=1)
            reduced_r = []
            for columns, axes, xx in [*reduced_models, models[ALONE]]:
                weights, penalty = self._solve(axes, train[:, columns], listener, held, self._alphas)
                r, explained = self._score(weights, xx, test[:, columns], listener, held)
                reduced_r.append(r.sum(axis=0).mean())
            # The layer keeps its own penalty, but no larger one than the data can justify. A participant with a weak
            # response often gets the largest by chance, and would then add nothing to the test of the unique part.
            increment_penalty = max(self._alphas.min(), min(penalty, models[ALONE][1].detection_alpha))
            r_gains, variance_gains = {}, {}
            for kind, (columns, axes, xx) in models.items():
                increment = self._solve(axes, train[:, columns], listener, held, np.array([increment_penalty]))[0]
                r_gains[kind], variance_gains[kind] = score_increment(
                    increment, listener.weights[held, kind], xx, test[:, columns], listener.yy[held], parts
                )
            ridge = np.diag(penalty * (singles[0] > 0))
            weights = np.linalg.inv(single_train + ridge) @ train.sum(axis=0)[singles]
            lag_r = self._score(weights, single_test, test[:, singles], listener, held)[0]
            yield Scores(r, explained, r_gains, variance_gains, lag_r.mean(axis=2), np.array(reduced_r), penalty)

    def _joined(self, xx: NDArray, layer: Lagged, folds: Sequence[int]) -> NDArray:
        places = [place for index in folds for place in self.folds[index].places]
        between = np.vstack([products(own, layer, places) for own in self._features])
        return np.block([[xx, between], [between.T, products(layer, layer, places)]])
