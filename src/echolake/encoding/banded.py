"""Banded ridge regression (Nunez-Elizalde et al. 2019, NeuroImage 197:482) from sums of products.

The objective is |y - sum of x_b w_b|^2 + sum of alpha_b |w_b|^2, over bands b after an unpenalised constant. Each x_b
is what least squares on the earlier bands leaves of its own columns, in the training rows. So a band cannot gain by
repeating an earlier one in fewer columns, and the bands can be solved one at a time, each with its own penalty.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from echolake.trf.ridge import column_dot

_NEGLIGIBLE = 1e-7  # of the variance of a band's mean column


@dataclass(frozen=True)
class Axes:
    """Combinations of a design's columns that are orthogonal in the training rows. The last band's come last."""

    basis: NDArray  # (column, axis)
    squares: NDArray  # (axis): the sum of squares along each
    first: int = 1  # the last band's first axis

    @classmethod
    def constant(cls, xx: NDArray) -> Axes:
        return cls(np.ones((1, 1)), xx[0, :1])

    def extended(self, xx: NDArray) -> Axes:
        """With one more band, whose columns are those of `xx` that follow the present ones."""
        known = len(self.basis)
        overlap = self.basis.T @ xx[:known, known:]
        regression = overlap / self.squares[:, None]
        squares, vectors = np.linalg.eigh(xx[known:, known:] - overlap.T @ regression)
        kept = squares > _NEGLIGIBLE * xx.diagonal()[known:].mean()
        vectors = vectors[:, kept]
        below = np.zeros((len(vectors), len(self.squares)))
        basis = np.block([[self.basis, -self.basis @ (regression @ vectors)], [below, vectors]])
        return Axes(basis, np.concatenate([self.squares, squares[kept]]), len(self.squares))

    @cached_property
    def _last(self) -> NDArray:
        """In the precision of the products that it is applied to."""
        return np.ascontiguousarray(self.basis[:, self.first :], np.float32)

    @cached_property
    def detection_alpha(self) -> float:
        """The best penalty for the last band if its signal were one standard error of the estimate of that signal."""
        return float(np.linalg.norm(self.squares[self.first :]) / np.sqrt(2))

    def solve(self, xy: NDArray, parts: NDArray, units: NDArray, alphas: NDArray) -> tuple[NDArray, float]:
        """The last band's weights (column, target), and its penalty: the one of `alphas` that should explain most.

        `xy` (fold, column, target) is of the training folds, `parts` their shares of the rows, and `units` weigh the
        targets. Products of two different folds have no noise in common, so they tell each axis's signal without bias.
        """
        squares = self.squares[self.first :]
        by_fold = self._last.T @ (xy if len(alphas) > 1 else xy.sum(axis=0, keepdims=True))
        along = by_fold.sum(axis=0)
        shrink, best = 1 / (squares + alphas[:, None]), 0
        if len(alphas) > 1:
            scale = np.sqrt(units).astype(np.float32)
            power, apart = (np.vecdot(own, own) for own in (along * scale, by_fold * scale))
            signal = (power - apart.sum(axis=0)) / (1 - parts @ parts)
            best = int(np.argmax(2 * shrink @ signal - np.square(shrink) @ (squares * power)))
        return self._last @ (shrink[best, :, None].astype(np.float32) * along), float(alphas[best])


def held_out(weights: NDArray, xx: NDArray, xy: NDArray, yy: NDArray, parts: NDArray) -> tuple[NDArray, NDArray]:
    """What each part of the held-out rows adds to r and to the explained variance, both (part, ..., target).

    `xx` (..., column, column) and `yy` (target) are of all these rows, and `xy` (part, ..., column, target) of each
    part, which has the share `parts` of them. Column 0 is the constant. A flat prediction or target scores 0.
    """
    fitted, count = xx @ weights, xx[..., 0, :1]
    sums, squares, y = fitted[..., 0, :], column_dot(weights, fitted), xy[..., 0, :]
    predicted, measured = squares - sums * sums / count, yy - np.square(y.sum(axis=0)) / count
    varies = (predicted > 1e-12 * squares) & (measured > 1e-12 * yy)
    covariance = (column_dot(weights, xy) - sums / count * y) * varies
    predicted, measured = np.where(varies, predicted, 1), np.where(varies, measured, 1)
    error = np.multiply.outer(parts, predicted * varies)
    return covariance / np.sqrt(predicted * measured), (2 * covariance - error) / measured


def score_increment(
    increment: NDArray, baseline: NDArray, xx: NDArray, xy: NDArray, yy: NDArray, parts: NDArray
) -> tuple[NDArray, NDArray]:
    """Return what each part of the held-out rows adds to the gain in r and in explained variance of a nested model.

    The plain difference of two held-out scores is negative where the added band is useless, because its weights are
    noise. So both gains are computed from the covariance of the added prediction with the baseline's residual, whose
    expectation is then zero (Clark and West 2007, J Econom 138:291). For optimal weights they equal the differences.

    Args:
        increment: The weights (column, target) that the last band adds.
        baseline: The weights of the model without it, for the first columns.
        xx, xy, yy, parts: As in `held_out`.
    """
    known, count, y = len(baseline), xx[0, 0], xy[:, 0]
    added_products, baseline_products = xx @ increment, xx[:known, :known] @ baseline
    added_sum, baseline_sum = added_products[0], baseline_products[0]
    added_variance = column_dot(increment, added_products) - added_sum**2 / count
    baseline_variance = column_dot(baseline, baseline_products) - baseline_sum**2 / count
    overlap = column_dot(baseline, added_products[:known]) - baseline_sum * added_sum / count
    covariance = column_dot(increment, xy) - added_sum / count * y - np.outer(parts, overlap)
    measured_variance = yy - np.square(y.sum(axis=0)) / count
    measured_variance = np.where(measured_variance > 1e-12 * yy, measured_variance, np.inf)
    joint_variance = baseline_variance + 2 * overlap + added_variance
    deviations = np.sqrt(baseline_variance.clip(0)) + np.sqrt(joint_variance.clip(0))
    r_gain = covariance / (np.sqrt(measured_variance) * np.where(deviations > 0, deviations, np.inf))
    return r_gain, covariance / measured_variance
