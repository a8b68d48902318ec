"""Ridge regression from covariances alone, shared by all targets, penalties and folds.

The objective is |y - x w|^2 + alpha |w[1:]|^2: column 0 of x is a constant, which is not penalised.
"""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from echolake.trf.design import Segment


@dataclass(frozen=True)
class Moments:
    """Sums of products over some rows. Row 0 of `xx` and `xy` holds the count and the plain sums."""

    xx: NDArray  # (column, column)
    xy: NDArray  # (column, target)
    yy: NDArray  # (target)

    @classmethod
    def of(cls, segments: Iterable[Segment]) -> Moments:
        return total(
            cls(part.x.T @ part.x, part.x.T @ part.y, np.einsum("rt,rt->t", part.y, part.y)) for part in segments
        )

    def __sub__(self, other: Moments) -> Moments:
        return Moments(self.xx - other.xx, self.xy - other.xy, self.yy - other.yy)

    def centred(self) -> Moments:
        """The same about the means, and so without the constant."""
        count, x, y = self.xx[0, 0], self.xx[0, 1:], self.xy[0]
        return Moments(
            self.xx[1:, 1:] - np.outer(x, x / count),
            self.xy[1:] - np.outer(x, y / count),
            self.yy - y * y / count,
        )

    def correlation(self, sums: NDArray, squares: NDArray, products: NDArray) -> NDArray:
        """Pearson's r of a prediction with these rows' targets, from its sums. A constant scores 0."""
        count, y = self.xx[0, 0], self.xy[0]
        spread = (squares - sums * sums / count) * (self.yy - y * y / count)
        varies = squares - sums * sums / count > 1e-12 * squares
        return np.where(varies & (spread > 0), products - sums * y / count, 0) / np.sqrt(
            np.where(spread > 0, spread, 1)
        )


def total(parts: Iterable[Moments]) -> Moments:
    first, *rest = parts
    return Moments(
        sum((part.xx for part in rest), first.xx),
        sum((part.xy for part in rest), first.xy),
        sum((part.yy for part in rest), first.yy),
    )


def penalised(xx: NDArray, alpha: float) -> NDArray:
    return xx + np.diag([0.0] + [alpha] * (len(xx) - 1))


def solve(train: Moments, alpha: float) -> NDArray:
    """The weights (column, target)."""
    return np.linalg.inv(penalised(train.xx, alpha)) @ train.xy


def score(weights: NDArray, test: Moments) -> NDArray:
    """The correlation of each target with its prediction, which is never built."""
    fitted = test.xx @ weights
    return test.correlation(fitted[0], column_dot(weights, fitted), column_dot(weights, test.xy))


def column_dot(left: NDArray, right: NDArray) -> NDArray:
    return np.einsum("...ct,...ct->...t", left, right)


def choose_penalties(folds: list[Moments], alphas: NDArray, nested: bool = True) -> tuple[NDArray, float]:
    """For each fold the penalty that the other folds choose among themselves, and the one that all folds choose.

    The best penalty gives the highest held-out correlation, over all targets together, each in units of its
    training variance. Correlation is blind to the size of the weights, on which residuals and means over
    listeners depend. So no penalty is taken above the one with the least squared error.
    Unless `nested`, every fold gets the penalty of all.
    """
    if len(alphas) == 1:
        return np.repeat(alphas, len(folds)), float(alphas[0])
    whole, tests = total(folds), [fold.centred() for fold in folds]
    # [k, j]: the explained variance and the correlation on fold j, trained on neither j nor k.
    merits = np.zeros((len(folds), len(folds), 2, len(alphas)))
    pairs = itertools.combinations_with_replacement(range(len(folds)), 2)
    for k, j in (pair for pair in pairs if nested or pair[0] == pair[1]):
        rest = whole - folds[k] if k == j else whole - folds[k] - folds[j]
        train = rest.centred()
        values, vectors = np.linalg.eigh(train.xx)
        shrink = 1 / (values.clip(0) + alphas[:, None])
        projected = vectors.T @ train.xy
        units = np.divide(rest.xx[0, 0], train.yy, out=np.zeros_like(train.yy), where=train.yy > 0)
        outer = (projected * units) @ projected.T
        for held, tested in {(k, j), (j, k)}:
            test = tests[tested]
            products = shrink @ np.einsum("cd,dc->c", (projected * units) @ test.xy.T, vectors)
            squares = ((shrink @ (vectors.T @ test.xx @ vectors * outer)) * shrink).sum(axis=1)
            spread = np.sqrt((squares * (test.yy @ units)).clip(np.finfo(float).tiny))
            merits[held, tested] = 2 * products - squares, products / spread

    def best(explained: NDArray, correlation: NDArray) -> float:
        return float(alphas[np.where(alphas <= alphas[explained.argmax()], correlation, -np.inf).argmax()])

    alone = np.einsum("kkma->kma", merits)
    overall = best(*alone.sum(axis=0))
    return np.array([best(*inner) if nested else overall for inner in merits.sum(axis=1) - alone]), overall
