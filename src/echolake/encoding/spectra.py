"""Products of lagged columns with the EEG, by way of short spectra. The EEG's serve all layers and all folds."""

import itertools
from collections.abc import Sequence

import numpy as np
import scipy.fft
from numpy.typing import NDArray

from echolake.encoding.tape import Lagged


class Pieces:
    """Some cells' rows, cut so short that each piece fits one transform together with the reach of `lags` lags."""

    def __init__(self, cells: Sequence[Sequence[slice]], lags: int) -> None:
        self._size = 1 << (4 * lags).bit_length()
        step = self._size - lags + 1
        parts = [
            [(at, min(at + step, own.stop)) for own in cell for at in range(own.start, own.stop, step)]
            for cell in cells
        ]
        self._starts, stops = np.concatenate(parts).T
        self._inside = np.arange(self._size) < (stops - self._starts)[:, None]
        self._edges = np.cumsum([0, *map(len, parts)])

    def _cut(self, series: NDArray, first: int) -> NDArray:
        rows = np.add.outer(self._starts + first, np.arange(self._size))
        return (
            series.take(rows, axis=0, mode="clip").astype(np.float32) * ((rows >= 0) & (rows < len(series)))[..., None]
        )

    def of_targets(self, targets: NDArray) -> NDArray:
        """(frequency, piece, target), from (time, target)."""
        return scipy.fft.rfft(self._cut(targets, 0) * self._inside[..., None], axis=1).transpose(1, 0, 2).conj().copy()

    def of_columns(self, columns: Lagged) -> tuple[NDArray, NDArray]:
        """(frequency, column, piece), and the inverse transform (lag, frequency) to the columns' lags alone."""
        spectra = scipy.fft.rfft(self._cut(columns.series, -columns.lags[-1]), axis=1).transpose(1, 2, 0).copy()
        unit, delays = np.eye(len(spectra)), columns.lags[-1] - columns.lags
        inverse = scipy.fft.irfft(unit, axis=0) - 1j * scipy.fft.irfft(1j * unit, axis=0)
        return spectra, inverse[delays].astype(np.complex64)

    def products(self, columns: tuple[NDArray, NDArray], targets: NDArray, by_cell: bool) -> NDArray:
        """(cell, lagged column, target), or else with all cells as one."""
        spectra, inverse = columns
        edges = itertools.pairwise(self._edges if by_cell else self._edges[[0, -1]])
        crossed = ((spectra[..., a:b] @ targets[:, a:b]).reshape(len(spectra), -1) for a, b in edges)
        return np.array([(inverse @ own).real.reshape(-1, targets.shape[2]) for own in crossed])
