"""Means over participants and blocks of stimuli, with their sampling variance and their t test.

An estimate is the mean over participants of a sum of shares: one for each block, or for each pair of blocks. Its
variance is that over participants plus the part that participants have in common because they heard the same
stimuli. The latter is estimated without bias by the products of residual shares that have a block but no participant
in common. For a balanced table that is the ANOVA estimator of two crossed random factors; for pairs it is the
variance of a U-statistic. All terms are linear in the shares, so a contrast is a weighted sum of terms.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse
import scipy.stats
import xarray as xr
from numpy.typing import NDArray

from echolake.schemas.blocks import MIN_BLOCKS
from echolake.schemas.scopes import MIN_PARTICIPANTS, PARTICIPANTS_AND_STIMULI, STIMULI, TOO_FEW_BLOCKS
from echolake.schemas.settings import ALPHA
from echolake.seeds import generator

# In cross-validation two blocks meet twice, each as the other's training data. Without an effect both products are
# equal, so the total varies twice as much as independent blocks would (Bengio and Grandvalet 2004, JMLR 5:1089).
CROSS_VALIDATION_INFLATION = 2.0
_MIN_STANDARD_ERROR = 1e-7  # two copies of one model differ by rounding alone


@dataclass(frozen=True)
class Estimates:
    """Estimates along the first axis of every array, with the terms of the variance of `estimate - floor`."""

    estimate: NDArray
    floor: NDArray  # the value under the null hypothesis
    participant_effects: NDArray  # (cell, participant): each one's estimate less their floor; NaN if absent
    participant_terms: NDArray  # (cell, participant): their sum of squares is the variance over participants
    block_terms: NDArray  # (cell, participant, block): sums of the residual shares that involve each block
    pair_terms: NDArray  # (cell, participant, pair): the residual shares of two different blocks
    null_terms: NDArray  # (cell, sample): their sum of squares is any further variance under the null hypothesis
    draws: NDArray  # (cell, draw): Gaussian, and correlated between cells as the estimates are
    participant_count: NDArray
    block_count: NDArray  # Kish's effective count; 0 with fewer than MIN_BLOCKS
    disjoint_weight: NDArray  # the proportion of pairs of shares that have no block in common
    block_inflation: NDArray  # the factor on the variance over blocks
    gate: NDArray  # (cell, 2): lower bounds on `p` and on `p_uncorrected`

    @classmethod
    def concatenate(cls, parts: Sequence[Estimates]) -> Estimates:
        return cls(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)))

    def combine(self, weights: scipy.sparse.csr_array) -> Estimates:
        """Return the weighted sums (row, cell) of these estimates. Each row gets its least favourable cell's counts."""
        arrays = {}
        for field in fields(self):
            values = getattr(self, field.name)
            if field.name in ("participant_count", "block_count", "disjoint_weight"):
                arrays[field.name] = np.minimum.reduceat(values[weights.indices], weights.indptr[:-1])
            elif field.name in ("block_inflation", "gate"):
                arrays[field.name] = np.maximum.reduceat(values[weights.indices], weights.indptr[:-1])
            else:
                sums = weights @ values.reshape(len(values), -1)
                arrays[field.name] = sums.reshape(weights.shape[0], *values.shape[1:])
        return Estimates(**arrays)

    def add_null_variance(self, samples: NDArray, seed: int) -> Estimates:
        """Return these estimates with the variance of `samples` (cell, sample) added. NaN samples are ignored."""
        terms = _scale_deviations(samples) * np.sqrt(np.isfinite(samples).sum(axis=1, keepdims=True))
        multipliers = generator(seed, "null variance").standard_normal((terms.shape[1], self.draws.shape[1]))
        return replace(self, null_terms=terms, draws=self.draws + terms @ multipliers)

    @property
    def is_testable(self) -> NDArray:
        return np.isfinite(self.estimate - self.floor) & (self.participant_count > 0) & (self.block_count > 0)

    @property
    def scope(self) -> NDArray:
        """What each test generalises over; empty without a test."""
        scope = np.where(self.participant_count >= MIN_PARTICIPANTS, PARTICIPANTS_AND_STIMULI, STIMULI)
        return np.where(self.is_testable, scope, "").astype(object)

    @property
    def reason(self) -> NDArray:
        """Why a cell that has a value has no test; otherwise empty."""
        return np.where(self.block_count > 0, "", TOO_FEW_BLOCKS).astype(object)

    @cached_property
    def _variance_and_df(self) -> tuple[NDArray, NDArray]:
        """The variance, and its degrees of freedom by Satterthwaite's approximation."""
        participant_df, block_df = np.maximum(self.participant_count - 1, 1), np.maximum(self.block_count - 1, 1)
        is_group = self.participant_count >= MIN_PARTICIPANTS

        def sum_common_products(terms: NDArray) -> NDArray:
            """A group's own variance covers the products within participants. Fewer participants count as fixed."""
            pooled = _sum_squares(terms.sum(axis=1))
            return np.where(is_group, (pooled - _sum_squares(terms)) * self.participant_count / participant_df, pooled)

        # The unbiased estimate is noisy for pairs, so it may not fall below the variance of independent pairs.
        over_pairs = sum_common_products(self.pair_terms)
        unbiased = (sum_common_products(self.block_terms) - over_pairs) / self.disjoint_weight
        over_blocks = self.block_inflation * np.maximum(unbiased, over_pairs).clip(0)
        over_participants = _sum_squares(self.participant_terms) * is_group
        over_null = _sum_squares(self.null_terms)

        variance = over_participants + over_blocks + over_null
        denominator = (over_participants**2 + over_null**2) / participant_df + over_blocks**2 / block_df
        df = np.divide(variance**2, denominator, out=block_df.astype(float), where=denominator > 0)
        if self.pair_terms.size:
            # Satterthwaite's df is too high just where the noisy estimate over pairs happens to be too low.
            df = np.minimum(df, np.maximum(block_df - 1, 1))
        return np.where(self.is_testable, variance, np.nan), np.where(self.is_testable, df, np.nan)

    @property
    def se(self) -> NDArray:
        return np.sqrt(self._variance_and_df[0])

    @property
    def df(self) -> NDArray:
        return self._variance_and_df[1]

    @property
    def statistic(self) -> NDArray:
        return (self.estimate - self.floor) / np.maximum(self.se, _MIN_STANDARD_ERROR)

    @property
    def scaled_draws(self) -> NDArray:
        """`draws` with the standard deviation `se`."""
        deviation = np.sqrt(np.mean(self.draws**2, axis=1))
        return self.draws * (self.se / np.where(deviation > 0, deviation, np.inf))[:, None]

    def run_test(self, directional: bool = False) -> dict[str, Any]:
        """Return the columns of the t test of `estimate` against `floor`, before any correction or gate.

        `p_uncorrected` is below 0.05 exactly where the 95% interval excludes `floor`. If the claim is `directional`,
        the interval must also lie above `floor`.
        """
        margin = self.se * scipy.stats.t.isf(ALPHA / 2, self.df)
        signs = np.ones(len(self.estimate)) if directional else np.sign(self.estimate - self.floor)
        agreeing_count = (self.participant_effects * signs[:, None] > 0).sum(axis=1)
        # A contrast between groups of participants has no value for any one of them.
        paired_count = np.isfinite(self.participant_effects).sum(axis=1)
        return {
            "estimate": self.estimate,
            "floor": self.floor,
            "se": self.se,
            "statistic": self.statistic,
            "df": self.df,
            "ci_low": self.estimate - margin,
            "ci_high": self.estimate + margin,
            "p_uncorrected": (2 * scipy.stats.t.sf(signs * self.statistic, self.df)).clip(max=1),
            "scope": self.scope,
            "participants": np.where(paired_count > 0, paired_count, self.participant_count),
            "participants_with_effect": np.where(paired_count > 0, agreeing_count, np.nan),
            "note": self.reason,
        }


def _sum_squares(terms: NDArray) -> NDArray:
    flat = terms.reshape(len(terms), -1)
    return np.vecdot(flat, flat)


def _scale_deviations(values: NDArray) -> NDArray:
    """Return terms whose sum of squares is the variance of the mean of each row's finite values."""
    count = np.isfinite(values).sum(axis=1, keepdims=True)
    mean = np.nansum(values, axis=1, keepdims=True) / np.maximum(count, 1)
    return np.nan_to_num(values - mean) / np.sqrt(np.maximum(count * (count - 1), 1))


def estimate_mean(
    shares: xr.DataArray, counts: xr.DataArray, draw_count: int, seed: int, cross_validated: bool = False
) -> Estimates:
    """Estimate the mean over participants of the sum of `shares`, for a test against zero.

    Args:
        shares: (condition, ..., participant, block), or with `other_block` too and zero below the diagonal.
        counts: (condition, participant, block[, other_block]): the amount of data behind each share.
        draw_count: The number of Gaussian draws. They depend only on `seed` and the sizes, so those of different
            arrays can be combined.
        seed: The study's seed.
        cross_validated: Whether each block's score comes from a model that was fitted to the other blocks.

    Returns:
        One cell for each combination of the labels of (condition, ...), in C order.
    """
    block_dims = [dim for dim in ("block", "other_block") if dim in shares.dims]
    participant_total, block_total = shares.sizes["participant"], shares.sizes["block"]
    first, second = np.triu_indices(block_total) if len(block_dims) == 2 else (np.arange(block_total),) * 2
    selection = (..., first, second) if len(block_dims) == 2 else (..., first)

    def read_values(array: xr.DataArray) -> NDArray:
        values = array.variable.compute().transpose("condition", ..., "participant", *block_dims).values
        return values[selection].astype(float).reshape(-1, participant_total, len(first))

    values, weights = read_values(shares), np.nan_to_num(read_values(counts))
    weights /= np.maximum(weights.sum(axis=2, keepdims=True), np.finfo(float).tiny)
    weights = np.repeat(weights, len(values) // len(weights), axis=0)
    effects = values.sum(axis=2)
    is_present = np.isfinite(effects)
    participant_count = is_present.sum(axis=1)
    divisor = np.maximum(participant_count, 1)
    residuals = np.nan_to_num(values - effects[..., None] * weights) / divisor[:, None, None]

    membership = ((first[:, None] == np.arange(block_total)) | (second[:, None] == np.arange(block_total))) * 1.0
    mean_weights = (weights * is_present[..., None]).sum(axis=1) / divisor[:, None]
    block_weights = mean_weights @ membership
    disjoint_weight = 1 - _sum_squares(block_weights) + _sum_squares(mean_weights[:, first != second])
    effective_count = block_weights.sum(axis=1) ** 2 / np.maximum(_sum_squares(block_weights), np.finfo(float).tiny)
    has_enough_blocks = ((block_weights > 0).sum(axis=1) >= MIN_BLOCKS) & (disjoint_weight > 1e-9)

    participant_terms, block_terms = _scale_deviations(effects), residuals @ membership
    terms = np.hstack([participant_terms, block_terms.sum(axis=1), block_terms.reshape(len(values), -1)])
    return Estimates(
        estimate=np.where(participant_count > 0, np.nansum(effects, axis=1) / divisor, np.nan),
        floor=np.zeros(len(values)),
        participant_effects=effects,
        participant_terms=participant_terms,
        block_terms=block_terms,
        pair_terms=residuals[..., first != second],
        null_terms=np.zeros((len(values), 0)),
        draws=terms @ generator(seed, "multipliers").standard_normal((terms.shape[1], draw_count)),
        participant_count=participant_count,
        block_count=np.where(has_enough_blocks, effective_count, 0),
        disjoint_weight=np.where(has_enough_blocks, disjoint_weight, 1),
        block_inflation=np.full(len(values), CROSS_VALIDATION_INFLATION if cross_validated else 1.0),
        gate=np.zeros((len(values), 2)),
    )
