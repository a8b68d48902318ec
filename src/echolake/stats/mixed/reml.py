"""The REML criterion with its exact derivatives, and its minimum.

The rows have covariance s H, with H = I + sum_k ratio_k Z_k Z_k'. The residual variance s is profiled out
(Bates et al. 2015, "Fitting linear mixed-effects models using lme4"). With P = H^-1 - H^-1 X (X'H^-1 X)^-1 X'H^-1,
the derivatives need only S = Z'PZ and a = Z'Py (Harville 1977, "Maximum likelihood approaches to variance
component estimation and to related problems").
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from echolake.schemas.problems import InputError, listing
from echolake.stats.mixed.moments import Moments, no_residual

# The largest ratio times the number of rows. Rounding errors grow with that product, and here reach the variances.
MOST_SPREAD = 1e14
# Of one evaluation, some ten milliseconds. Above it the search has one start.
MOST_WORK = 3e7


@dataclass(frozen=True)
class Point:
    """The model at some ratios of the terms' variances to the residual's."""

    ratios: NDArray  # (term)
    criterion: float
    residual: float  # y'Py
    gradient: NDArray  # (term)
    hessian: NDArray  # (term, term)
    traces: NDArray  # (term): tr S_kk
    squares: NDArray  # (term, term): |S_kl|^2
    explained: NDArray  # (term): |a_k|^2, by which y'Py falls with the ratio
    noise: NDArray  # (term): what the residual and the other terms add to the variance of a level's mean
    root: NDArray  # (coefficient, coefficient): the lower Cholesky factor L of X'H^-1 X
    rotated: NDArray  # (coefficient): L^-1 X'H^-1 y
    slopes: NDArray  # (term, coefficient, coefficient): L' d(X'H^-1 X)^-1 L


def evaluate(moments: Moments, ratios: NDArray) -> Point:
    """Eliminate the local blocks and then the border. Raises `LinAlgError` where rounding leaves no residual."""
    local, cross, near, far = moments.local, moments.cross, moments.local_terms, moments.border_terms
    size, random, width = local.shape[1], len(far), len(moments.border)
    scale = np.sqrt(near @ ratios)[..., None]
    local_root = np.linalg.cholesky(np.eye(size) + scale * local * scale.mT)
    inverse = np.linalg.inv(local_root) * scale.mT
    half_local, half_cross = inverse @ local, inverse @ cross
    local, cross = local - half_local.mT @ half_local, (cross - half_local.mT @ half_cross).reshape(-1, width)
    half_cross = half_cross.reshape(-1, width)
    border = moments.border - half_cross.T @ half_cross

    scale = np.concatenate([np.sqrt(far @ ratios), np.ones(width - random)])
    whole = np.linalg.cholesky(scale[:, None] * border * scale + np.diag(np.arange(width) < random))
    root, rotated, residual = whole[:-1, :-1], whole[-1, :-1], whole[-1, -1] ** 2
    pivots = np.log(np.einsum("bii->bi", local_root)).sum() + np.log(np.diag(root)).sum()
    criterion = 2 * pivots + moments.freedom * (1 + np.log(2 * np.pi * residual / moments.freedom))

    # S is what the local blocks left of Z'Z, less u u'. Its part between two local levels is never built.
    left = np.vstack([cross, border[:random]])
    # SciPy has a triangular solver, but also its own BLAS threads, which stall those of NumPy when calls alternate.
    u = (left[:, :-1] * scale[:-1]) @ np.linalg.inv(root).T
    split, terms = len(cross), np.vstack([near.reshape(len(cross), -1), far])
    a = terms * (left[:, -1] - u @ rotated)[:, None]
    grams = np.array([own.T @ own for own in (u[rows > 0] for rows in terms.T)])
    s_border = left[:, :random] - u @ u[split:].T

    is_local = far.sum(axis=0) == 0

    def symmetric(between_local: NDArray, with_border: NDArray) -> NDArray:
        """A (term, term) matrix from its local terms' part and its border terms' columns."""
        return between_local + with_border + (with_border * is_local[:, None]).T

    u_blocks, a_blocks = u[:split].reshape(len(local), size, -1), a[:split].reshape(near.shape)
    local_grams = (grams * is_local[:, None, None]).reshape(len(ratios), -1)
    overlap = (near.mT @ (local * (local - 2 * u_blocks @ u_blocks.mT)) @ near).sum(axis=0)
    squares = symmetric(overlap + local_grams @ local_grams.T, terms.T @ s_border**2 @ far)
    ua = u[:split].T @ a[:split]
    asa = symmetric((a_blocks.mT @ local @ a_blocks).sum(axis=0) - ua.T @ ua, a.T @ s_border @ a[split:])
    traces = np.concatenate([np.einsum("bii->bi", local).ravel(), np.diag(border)[:random]]) @ terms
    traces -= np.einsum("kii->k", grams)

    explained, precision = (a * a).sum(axis=0), moments.freedom / residual
    gradient = traces - precision * explained
    hessian = precision * (2 * asa - np.outer(explained, explained / residual)) - squares
    noise = np.maximum(traces / np.diag(squares).clip(1e-100) - ratios, moments.sizes / moments.rows)
    fixed = root[random:, random:], rotated[random:], grams[:, random:, random:]
    return Point(ratios, criterion, residual, gradient, hessian, traces, squares, explained, noise, *fixed)


def optimise(moments: Moments) -> Point:
    """The lowest minimum found over ratios of zero or more."""
    best = _descend(moments, evaluate(moments, _first_guess(moments)))
    # Few or unbalanced rows can have several minima, which differ in the terms that take the variance.
    if not (moments.balanced and moments.freedom >= 100) and moments.work < MOST_WORK:
        count, large = len(moments.terms), np.clip(best.ratios.sum(), 1e3, 1e-3 * MOST_SPREAD / moments.rows)
        for start in np.unique(np.vstack([np.zeros(count), np.ones(count), np.eye(count)]), axis=0):
            other = _descend(moments, evaluate(moments, large * start))
            if other.criterion < best.criterion - 1e-7:
                best = other
    # Where the best residual variance is zero, the criterion either falls for ever or levels off as the ratios grow.
    spread = best.ratios.max() * moments.rows
    if spread > MOST_SPREAD or (spread > 1e8 and best.ratios @ best.hessian @ best.ratios < 1e-2):
        raise no_residual()
    return best


def _first_guess(moments: Moments) -> NDArray:
    """The MIVQUE(0) ratios (Hartley, Rao and LaMotte 1978), which for balanced data are REML's if all are positive."""
    zero = evaluate(moments, np.zeros(len(moments.terms)))
    information = np.block([[zero.squares, zero.traces[:, None]], [zero.traces, moments.freedom]])
    scale = np.append(np.sqrt(moments.sizes), np.sqrt(moments.rows)) / moments.rows
    values, vectors = np.linalg.eigh(information * np.outer(scale, scale))
    if values[0] < 1e-12:
        names = [f"(1|{term})" for term in moments.terms] + ["the residual"]
        alike = [name for name, part in zip(names, vectors[:, 0], strict=True) if abs(part) > 1e-4]
        cause = "each other" if len(alike) > 1 else "the fixed effects"
        raise InputError(f"The variance of {listing(alike)} cannot be told from {cause}. Leave out a random term.")
    variances = np.linalg.solve(information, np.append(zero.explained, zero.residual))
    # Only balanced rows tell a tiny residual variance, and then to more digits than a descent would reach.
    residual, total = variances[-1], zero.residual / moments.freedom
    trusted = moments.balanced and residual > 10 * moments.rows / MOST_SPREAD * total
    return variances[:-1].clip(0) / (residual if trusted else max(residual, 1e-4 * total))


def _descend(moments: Moments, point: Point) -> Point:
    """Projected Newton steps in log(1 + ratio / noise), in which a balanced design's criterion is convex."""
    for _ in range(200):
        spread = point.ratios.max() * moments.rows
        if spread > MOST_SPREAD:
            break
        noise = point.noise
        place, stretch = np.log1p(point.ratios / noise), point.ratios + noise
        gradient = point.gradient * stretch
        hessian = point.hessian * np.outer(stretch, stretch) + np.diag(gradient)
        step = _newton_step(place, gradient, hessian)
        # A gain this small is hidden by the criterion's rounding, so the step is taken on trust and is the last.
        last = -gradient @ step < 1e-10 + 1e-15 * (moments.rows + spread)
        # And this one is the gradient's own rounding, so the step would only add noise.
        if -gradient @ step < 1e-18 + (4e-16 * spread) ** 2:
            break
        for length in 0.5 ** np.arange(20):
            try:
                trial = evaluate(moments, np.expm1((place + length * step).clip(0)) * noise)
            except np.linalg.LinAlgError:
                continue
            if last or trial.criterion < point.criterion:
                point = trial
                break
        else:
            break
        if last:
            break
    return point


def _newton_step(place: NDArray, gradient: NDArray, hessian: NDArray) -> NDArray:
    """A step downhill that holds at zero what is pushed against it (Bertsekas 1982, "Projected Newton methods")."""
    free = (place > 1e-6) | (gradient < 0)
    values, vectors = np.linalg.eigh(hessian[np.ix_(free, free)])
    step = -place
    step[free] = -vectors @ (gradient[free] @ vectors / np.abs(values).clip(1e-8))
    return step / max(1, np.abs(step).max() / 3)
