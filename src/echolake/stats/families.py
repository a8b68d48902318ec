"""The correction of a family of correlated t tests."""

import numpy as np
import scipy.ndimage
import scipy.stats
from numpy.typing import NDArray

from echolake.schemas.settings import ALPHA


def count_effective_tests(draws: NDArray, df: float) -> float:
    """Return how many independent tests would reject as often at `ALPHA` as these correlated ones.

    Args:
        draws: (test, draw), Gaussian with mean zero and the correlations of the estimates.
        df: The degrees of freedom of the t statistics.
    """
    draws = draws[draws.any(axis=1)].astype(np.float32)
    if len(draws) < 2:
        return 1.0
    # The draws that precede each one serve as its sample of the variance, which makes t statistics of them.
    sample_size = int(np.clip(round(df), 1, draws.shape[1] // 4))
    variances = scipy.ndimage.uniform_filter1d(draws**2, sample_size, axis=1, mode="wrap")
    statistics = np.abs(draws) / np.sqrt(np.roll(variances, sample_size, axis=1))
    threshold = 2 * scipy.stats.t.sf(np.quantile(statistics.max(axis=0), 1 - ALPHA), sample_size)
    return float(np.clip(np.log1p(-ALPHA) / np.log1p(-threshold), 1, len(draws)))


def correct_family(p: NDArray, draws: NDArray, df: NDArray, directional: bool = False) -> NDArray:
    """Correct `p` (test) by Holm and Šidák's step-down method, for the effective number of tests.

    Args:
        p: The uncorrected p-values. NaN is left out of the family.
        draws: See `count_effective_tests`.
        df: Each test's degrees of freedom.
        directional: Whether each p is twice a one-sided one, which uses only half of its level.
    """
    corrected = np.array(p, float)
    tested = np.flatnonzero(np.isfinite(corrected))
    if len(tested):
        effective_count = count_effective_tests(np.nan_to_num(draws[tested]), float(np.median(df[tested])))
        order = tested[corrected[tested].argsort(kind="stable")]
        remaining_counts = np.minimum(effective_count, np.arange(len(order), 0, -1))
        exponents = np.maximum(1, remaining_counts / 2) if directional else remaining_counts
        corrected[order] = np.maximum.accumulate(1 - (1 - corrected[order]) ** exponents)
    return np.maximum(corrected, p)
