"""Standard errors, Satterthwaite's degrees of freedom, and Tukey's p."""

from dataclasses import dataclass

import numpy as np
import scipy.linalg
from numpy.typing import NDArray
from scipy.special import ndtr

from echolake.stats.mixed.moments import Moments
from echolake.stats.mixed.reml import Point


@dataclass(frozen=True)
class Estimates:
    """The coefficients, and what is needed to test linear functions (row, coefficient) of them."""

    coefficients: NDArray
    variance: float  # of the residual
    freedom: int
    whiten: NDArray  # the coefficients have covariance variance * whiten @ whiten.T
    slopes: NDArray  # (term, coefficient, coefficient): of that covariance along the profile, whitened
    spread: NDArray  # (term, term): half the covariance of the ratios

    @classmethod
    def of(cls, moments: Moments, point: Point) -> Estimates:
        identity = np.eye(len(point.root))
        whiten = scipy.linalg.solve_triangular(point.root, identity, lower=True).T
        # lmerTest works in standard deviations, in which a variance at zero has no slope and so drops out.
        free = point.ratios > 0
        stretch = (point.ratios + point.noise)[free]
        slopes = point.slopes - identity * (point.explained / point.residual)[:, None, None]
        return cls(
            moments.least_squares + whiten @ point.rotated,
            point.residual / moments.freedom,
            moments.freedom,
            whiten,
            slopes[free] * stretch[:, None, None],
            np.linalg.pinv(point.hessian[np.ix_(free, free)] * np.outer(stretch, stretch), hermitian=True),
        )

    def test(self, functions: NDArray) -> tuple[NDArray, NDArray, NDArray]:
        """Each function's estimate, standard error and degrees of freedom.

        These are 2 / var(log se^2) by the delta method (Kuznetsova et al. 2017, "lmerTest package").
        """
        whitened = functions @ self.whiten
        squares = (whitened * whitened).sum(axis=1)
        gradient = np.einsum("krc,rc->rk", whitened @ self.slopes, whitened) / squares[:, None]
        freedom = 1 / (1 / self.freedom + (gradient @ self.spread * gradient).sum(axis=1))
        return functions @ self.coefficients, np.sqrt(self.variance * squares), freedom

    def joint_test(self, functions: NDArray) -> tuple[float, float]:
        """F and its denominator's degrees of freedom, from independent t tests (Fai and Cornelius 1996)."""
        directions = np.linalg.svd(functions @ self.whiten, full_matrices=False)[0]
        estimate, error, freedom = self.test(directions.T @ functions)
        f = np.mean((estimate / error) ** 2)
        if np.ptp(freedom) < 1e-8:
            return f, freedom.mean()
        return f, 2 + 1 / np.mean(1 / (freedom - 2)) if freedom.min() > 2 else 2.0


def tukey_p(z: NDArray, means: int) -> NDArray:
    """The chance that the range of some standard normal means exceeds q = sqrt(2) |z|.

    It is the integral of k phi(x) (Phi(x)^(k-1) - (Phi(x) - Phi(x - q))^(k-1)) over the largest mean x. The
    integrand is smooth and lies around q / 2, so the trapezoid rule converges geometrically.

    >>> tukey_p(np.array([1.959964]), 2).round(6)
    array([0.05])
    """
    half, step = np.abs(z)[:, None] / np.sqrt(2), 0.125
    x = half + np.arange(-8, 8, step)
    below = ndtr(x)
    outside = (ndtr(x - 2 * half) / below).clip(max=1 - 1e-16)
    density = np.exp(-x * x / 2) * below ** (means - 1) * -np.expm1((means - 1) * np.log1p(-outside))
    return (means * step / np.sqrt(2 * np.pi) * density.sum(axis=1)).clip(max=1)
