"""TRFs refitted with one feature, or all, put out of step with the EEG.

A surrogate changes only its own block of the covariances. The block comes from an FFT, and the rest of the
model is solved once and eliminated.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce

import numpy as np
import scipy.fft
from numpy.typing import NDArray

from echolake.seeds import generator
from echolake.trf import ridge
from echolake.trf.design import Segment, lagged

_BATCH_VALUES = 2**25  # how many covariances are held at once
_BY_SEGMENT = 10  # how many surrogates are also scored on each segment alone


@dataclass(frozen=True)
class Block:
    """For each surrogate, the products of its changed columns with themselves, the other columns and the targets."""

    own: NDArray  # (surrogate or 1, changed, changed)
    other: NDArray  # (surrogate or 1, changed, other)
    target: NDArray  # (surrogate, changed, target)

    def plus(self, block: Block, sign: int = 1) -> Block:
        combine = np.add if sign > 0 else np.subtract
        return Block(combine(self.own, block.own), combine(self.other, block.other), combine(self.target, block.target))

    def first(self, count: int) -> Block:
        return Block(self.own[:count].copy(), self.other[:count].copy(), self.target[:count].copy())


@dataclass(frozen=True)
class Null:
    """What the surrogates of one test come to."""

    r: NDArray  # (surrogate, target): held out, the mean over folds
    segment_r: NDArray  # (segment): held out, the mean over targets and the first surrogates
    weight: NDArray  # (changed column, target): the mean, fitted on all folds


@dataclass(frozen=True)
class Scrambling:
    """Which of the features' columns a surrogate changes, and the same columns of the lagged design."""

    columns: NDArray
    changed: NDArray
    kept: NDArray  # the constant first
    explained: NDArray | None = None  # (kept column but the constant, column): the regression on the other features

    @classmethod
    def of(cls, columns: NDArray, lags: NDArray, whole: ridge.Moments, conditional: bool) -> Scrambling:
        """If `conditional`, a turned feature keeps in place whatever the other features explain of it.

        A penalty spreads a response over all features that resemble its cause. So without that, a feature would beat
        its surrogates merely by being correlated with one that drives the EEG.
        """
        changed = 1 + np.add.outer(columns * len(lags), np.arange(len(lags))).ravel()
        kept = np.setdiff1d(np.arange(len(whole.xx)), changed)
        if not conditional or len(kept) == 1:
            return cls(columns, changed, kept)
        # Seen from a feature's middle lag, the others' lags reach both ways.
        middle = changed[len(lags) // 2 :: len(lags)]
        others = whole.xx[np.ix_(kept, kept)]
        solution = np.linalg.solve(
            ridge.penalised(others, 1e-6 * others.diagonal().mean()), whole.xx[np.ix_(kept, middle)]
        )
        return cls(columns, changed, kept, solution[1:])

    def free(self, segment: Segment) -> NDArray:
        """The part (time, column) of a clip's changed columns that a surrogate turns."""
        own = segment.series[:, self.columns]
        if self.explained is None:
            return own
        others = lagged(
            np.delete(segment.series, self.columns, axis=1), segment.lags - segment.lags[len(segment.lags) // 2]
        )
        return own - others.reshape(len(own), -1) @ self.explained


def shifts(segment: Segment, seed: int, draws: range) -> NDArray:
    """How far each surrogate turns a segment's rows: more than a lag range either way, where there is room.

    The numbers depend on the segment's label, so listeners share them and a group's surrogate is one scrambling.
    """
    size = len(segment.rows)
    margin = min(len(segment.lags), size // 3)
    fractions = generator(seed, "shift", segment.stimulus, segment.rows.start).random(draws.stop)[draws.start :]
    return (margin + (fractions * (size - 2 * margin + 1)).astype(int)) % size


def shuffles(segment: Segment, column: int, seed: int, draws: range) -> tuple[NDArray, NDArray]:
    """The samples of a clip's impulses, and for each surrogate their heights in a random order."""
    samples = np.flatnonzero(segment.series[:, column])
    keys = generator(seed, "shuffle", segment.stimulus).random((draws.stop, len(samples)))[draws.start :]
    return samples, segment.series[samples, column][keys.argsort(axis=1)]


def shifted(segment: Segment, scrambling: Scrambling, seed: int, draws: range) -> Block:
    """The block after the free part of the changed columns is turned circularly against the other rows."""
    free, turns, others = scrambling.free(segment), shifts(segment, seed, draws), segment.x[:, scrambling.kept]
    moving = lagged(free, segment.lags)[segment.rows.start : segment.rows.stop].reshape(len(segment.rows), -1)
    if len(scrambling.kept) == 1:  # the constant, whose products no turn changes
        products = _turned_products(segment, free, moving, turns, segment.y)
        return Block((moving.T @ moving)[None], (moving.T @ others)[None], products)
    fixed = segment.x[:, scrambling.changed] - moving
    against = np.hstack([fixed, others, segment.y])
    products, still = _turned_products(segment, free, moving, turns, against), fixed.T @ against
    own, other, target = np.split(products + still, np.cumsum([fixed.shape[1], others.shape[1]]), axis=2)
    return Block(own + products[..., : fixed.shape[1]].mT + moving.T @ moving, other, target)


def _turned_products(segment: Segment, series: NDArray, design: NDArray, turns: NDArray, against: NDArray) -> NDArray:
    """(turn, column of `design`, column of `against`), where `design` is the segment's rows of the lagged `series`."""
    size, lags = len(segment.rows), segment.lags
    spectrum = scipy.fft.rfft(against, axis=0)
    products: NDArray = np.empty((len(turns), series.shape[1], len(lags), against.shape[1]))
    for index, column in enumerate(series[segment.rows.start : segment.rows.stop].T):
        correlation = scipy.fft.irfft(scipy.fft.rfft(column).conj()[:, None] * spectrum, size, axis=0)
        products[:, index] = correlation[np.add.outer(turns, lags) % size]
    # The FFT takes lags around the segment's ends, where the design has the clip's own samples or zeros.
    edge = np.flatnonzero((np.arange(size) < lags[-1]) | (np.arange(size) >= size + lags[0]))
    wrapped = series[segment.rows.start + np.subtract.outer(edge, lags) % size]
    error = design[edge] - wrapped.transpose(0, 2, 1).reshape(len(edge), design.shape[1])
    products = products.reshape(len(turns), design.shape[1], -1)
    products += error.T @ against[np.add.outer(turns, edge) % size]
    return products


def shuffled(segment: Segment, scrambling: Scrambling, seed: int, draws: range) -> Block:
    """The block after a feature's impulses keep their times and swap their heights within the clip."""
    (column,), lags = scrambling.columns, segment.lags
    samples, heights = shuffles(segment, column, seed, draws)
    rows = np.add.outer(samples - segment.rows.start, lags)
    inside = (rows >= 0) & (rows < len(segment.rows))
    against = np.hstack([segment.x[:, scrambling.kept], segment.y])[np.where(inside, rows, 0)] * inside[..., None]
    products = np.tensordot(heights, against, axes=1)
    series = np.zeros((len(segment.series), len(draws)))
    series[samples] = heights.T
    # Only the rows that an impulse reaches at a lag add to that lag's products.
    design = lagged(series, lags)
    own = np.empty((len(draws), len(lags), len(lags)))
    for lag in range(len(lags)):
        reach = inside[:, lag]
        own[:, lag] = np.einsum("sw,wsl->sl", heights[:, reach], design[samples[reach] + lags[lag]])
    return Block(own, products[..., : len(scrambling.kept)], products[..., len(scrambling.kept) :])


Method = Callable[[Segment, Scrambling, int, range], Block]


def _eliminate(
    train: ridge.Moments, block: Block, scrambling: Scrambling, alpha: float
) -> tuple[NDArray, NDArray, NDArray]:
    """Solve by the Schur complement: the weights of the kept columns alone, the regression of the changed
    columns on the kept ones, and the changed columns' weights in the whole model."""
    inverse = np.linalg.inv(ridge.penalised(train.xx[np.ix_(scrambling.kept, scrambling.kept)], alpha))
    alone = inverse @ train.xy[scrambling.kept]
    overlap = block.other @ inverse
    complement = block.own - overlap @ block.other.mT + alpha * np.eye(len(scrambling.changed))
    return alone, overlap, np.linalg.inv(complement) @ (block.target - block.other @ alone)


def _held_out(
    solution: tuple[NDArray, NDArray, NDArray], test: ridge.Moments, block: Block, scrambling: Scrambling
) -> NDArray:
    """r (surrogate, target) of the prediction `kept @ alone + (changed - kept @ overlap.T) @ weights`."""
    alone, overlap, weights = solution
    xx, xy = test.xx[np.ix_(scrambling.kept, scrambling.kept)], test.xy[scrambling.kept]
    with_kept = block.other - overlap @ xx
    with_itself = block.own - overlap @ block.other.mT - with_kept @ overlap.mT
    return test.correlation(
        xx[0] @ alone + ridge.column_dot(with_kept[..., :1], weights),
        ridge.column_dot(alone, xx @ alone) + ridge.column_dot(weights, 2 * with_kept @ alone + with_itself @ weights),
        ridge.column_dot(alone, xy) + ridge.column_dot(weights, block.target - overlap @ xy),
    )


def null(
    folds: list[list[Segment]],
    parts: list[list[ridge.Moments]],
    alphas: NDArray,
    alpha: float,
    scrambling: Scrambling,
    method: Method,
    seed: int,
    count: int,
) -> Null:
    """Fit `count` surrogates. `parts` are the moments of each fold's segments, and `alphas` each fold's penalty."""
    moments = [ridge.total(own) for own in parts]
    whole = ridge.total(moments)
    fitting, segments = (
        _BATCH_VALUES // (len(scrambling.changed) * (len(whole.xx) + len(whole.yy))),
        sum(map(len, folds)),
    )
    # The first surrogates are also held for each segment, which for a wide feature is most of the memory.
    step = max(1, fitting // (len(folds) + 4 + segments * (segments * _BY_SEGMENT > fitting)))
    r, weight = np.zeros((count, len(whole.yy))), np.zeros((len(scrambling.changed), len(whole.yy)))
    segment_r = np.zeros((min(count, _BY_SEGMENT), segments))

    def summed(fold: list[Segment], draws: range, few: int, kept: list[Block]) -> Block:
        total = None
        for segment in fold:
            block = method(segment, scrambling, seed, draws)
            kept += [block.first(few)] if few else []
            total = total.plus(block) if total else block
        assert total is not None
        return total

    for start in range(0, count, step):
        draws, firsts, scores = range(start, min(start + step, count)), [list[Block]() for _ in folds], []
        few = len(range(start, min(draws.stop, _BY_SEGMENT)))
        blocks = [summed(fold, draws, few, kept) for fold, kept in zip(folds, firsts, strict=True)]
        everything = reduce(Block.plus, blocks)
        weight += _eliminate(whole, everything, scrambling, alpha)[2].sum(axis=0) / count
        for index, (test, block) in enumerate(zip(moments, blocks, strict=True)):
            alone, overlap, weights = _eliminate(whole - test, everything.plus(block, -1), scrambling, alphas[index])
            r[draws] += _held_out((alone, overlap, weights), test, block, scrambling) / len(folds)
            for part, own in zip(parts[index], firsts[index], strict=False):
                scores.append(_held_out((alone, overlap[:few], weights[:few]), part, own, scrambling).mean(axis=1))
        if few:
            segment_r[start : start + few] = np.transpose(scores)
    return Null(r, segment_r.mean(axis=0), weight)
