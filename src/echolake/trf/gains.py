"""A TRF's cross-validation, and what each set of features contributes to its held-out correlation."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from echolake.schemas.blocks import Blocks, label_segment
from echolake.schemas.features import Surrogate
from echolake.schemas.ordering import in_order
from echolake.trf import ridge, surrogates
from echolake.trf.design import Segment, split

_METHODS: dict[Surrogate, surrogates.Method] = {"shift": surrogates.shifted, "shuffle": surrogates.shuffled}


@dataclass(frozen=True)
class Gain:
    """The held-out r less that of the surrogates. Each array is the mean over the other arrays' dimensions."""

    by_target: NDArray
    by_surrogate: NDArray
    by_segment: NDArray
    chance_weight: NDArray  # (lagged column, target): the surrogates' mean weights of the tested columns


class CrossValidation:
    """The folds of one design, with each fold's penalty.

    Args:
        clips: The design.
        items: The item of each stimulus.
        fold_count: The maximum number of folds.
        alphas: The penalties to choose from.
        blocks: If given, the folds' segments are cut where blocks end, so that each lies in one block.
        nested: Whether each fold's penalty is chosen without that fold.
    """

    def __init__(
        self,
        clips: list[Segment],
        items: Mapping[str, str],
        fold_count: int,
        alphas: NDArray,
        blocks: Blocks | None,
        nested: bool,
    ) -> None:
        self._folds = split(clips, items, fold_count, len(clips[0].lags))
        self._segment_labels: list[str] = []
        for fold in self._folds if blocks else ():
            assert blocks is not None
            pieces = [(part, *piece) for part in fold for piece in blocks.split_rows(part.stimulus, part.rows)]
            fold[:] = [replace(part, rows=rows) for part, _, rows in pieces]
            self._segment_labels += [label_segment(part.stimulus, index) for part, index, _ in pieces]
        self._segment_moments = [[ridge.Moments.of([segment]) for segment in fold] for fold in self._folds]
        self._fold_moments = [ridge.total(moments) for moments in self._segment_moments]
        self._fold_alphas, self.alpha = ridge.choose_penalties(self._fold_moments, alphas, nested)
        fold_row_count = sum(len(part.rows) for fold in self._folds for part in fold)
        has_gaps = fold_row_count < sum(len(clip.rows) for clip in clips)
        self.whole = ridge.Moments.of(clips) if has_gaps else ridge.total(self._fold_moments)
        self._gains: dict[tuple[tuple[int, ...], Surrogate], Gain] = {}

    @cached_property
    def _fold_weights(self) -> list[NDArray]:
        total = ridge.total(self._fold_moments)
        return [
            ridge.solve(total - test, alpha) for test, alpha in zip(self._fold_moments, self._fold_alphas, strict=True)
        ]

    @cached_property
    def r(self) -> NDArray:
        """(target): the held-out correlation, the mean over folds."""
        return np.mean(list(map(ridge.score, self._fold_weights, self._fold_moments, strict=True)), axis=0)

    @cached_property
    def _segment_r(self) -> NDArray:
        folds = zip(self._fold_weights, self._segment_moments, strict=True)
        return np.array([ridge.score(weights, moments).mean() for weights, fold in folds for moments in fold])

    @cached_property
    def segment_weights(self) -> NDArray:
        """(segment): the weight of each in the mean over folds."""
        row_counts = [np.array([len(segment.rows) for segment in fold]) for fold in self._folds]
        return np.concatenate([counts / counts.sum() for counts in row_counts]) / len(self._folds)

    def compute_gain(
        self, columns: tuple[int, ...], surrogate: Surrogate, conditional: bool, seed: int, surrogate_count: int
    ) -> Gain:
        """Return the gain of the series' `columns`. Tests of the same columns share their surrogates."""
        if (columns, surrogate) not in self._gains:
            scrambling = surrogates.Scrambling.of(np.array(columns), self._folds[0][0].lags, self.whole, conditional)
            null = surrogates.null(
                self._folds,
                self._segment_moments,
                self._fold_alphas,
                self.alpha,
                scrambling,
                _METHODS[surrogate],
                seed,
                surrogate_count,
            )
            differences = self.r - null.r
            self._gains[columns, surrogate] = Gain(
                differences.mean(axis=0), differences.mean(axis=1), self._segment_r - null.segment_r, null.weight
            )
        return self._gains[columns, surrogate]

    def sum_by_label(self, segment_values: NDArray, labels: pd.Index) -> NDArray:
        """Return the sum of `segment_values` for each of the `labels` of `Blocks.label_segments`."""
        return np.bincount(labels.get_indexer(self._segment_labels), segment_values, len(labels))

    def compute_shares(self, gain: Gain, labels: pd.Index) -> NDArray:
        """Return what each labelled segment adds to the mean `gain`: its weight times the gain and its deviation."""
        deviations = gain.by_segment - self.segment_weights @ gain.by_segment
        return self.sum_by_label(self.segment_weights * (gain.by_target.mean() + deviations), labels)

    def average_by_stimulus(self, segment_values: NDArray) -> tuple[list[str], NDArray]:
        """Return the stimuli, and the weighted mean (row, stimulus) of `segment_values` (row, segment) in each."""
        segment_stimuli = [segment.stimulus for fold in self._folds for segment in fold]
        stimuli = in_order(segment_stimuli)
        weights = np.equal.outer(segment_stimuli, stimuli) * self.segment_weights[:, None]
        return stimuli, segment_values @ (weights / weights.sum(axis=0))
