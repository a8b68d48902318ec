"""Power spectra at the working rate."""

import numpy as np
import scipy.fft
import scipy.signal
from numpy.typing import NDArray

from echolake.schemas.settings import WORKING_RATE

FREQUENCIES = np.arange(1, 113) / 2  # Hz. Above them, the working rate's own filter shows.
_SIZE = round(WORKING_RATE / FREQUENCIES[0])


def density(signal: NDArray) -> NDArray:
    """Welch's estimate at `FREQUENCIES`, from segments that do not overlap. SciPy's takes a hundred times as long."""
    size = min(_SIZE, len(signal))
    segments, taper = signal[: len(signal) // size * size].reshape(-1, size), scipy.signal.windows.hann(size, sym=False)
    spectra = scipy.fft.rfft((segments - segments.mean(axis=1, keepdims=True)) * taper, _SIZE)[
        :, 1 : len(FREQUENCIES) + 1
    ]
    return 2 * (np.square(spectra.real) + np.square(spectra.imag)).mean(axis=0) / (WORKING_RATE * taper @ taper)
