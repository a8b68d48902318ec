"""Simulated BioSemi files of the papers' size: 64 channels and 6 external electrodes at 2048 Hz."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from echolake import simulate
from echolake.simulate.responses import Drivers

SFREQ = 2048
MASTOIDS, EYES = ["M1", "M2"], ["LEOG", "REOG", "UEOG", "DEOG"]


def write_recording(path: Path, trials: Sequence[tuple[int, Drivers]], rng: np.random.Generator) -> None:
    kernels = simulate.plant({str(code): drivers for code, drivers in trials}, 1.0, "biosemi64")
    simulate.write_bdf(simulate.record(trials, kernels, rng, SFREQ), path)
