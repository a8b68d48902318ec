"""A whole study with the `paper` preset, from raw files to tables. Each side is one command on two cores."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import echolake
from benchmarks.race import RESPONSES, Race, Size, Venue

_SMALL = Size(participants=4, models=1, clips=5, seconds=10)


def python(root: Path, *arguments: str) -> None:
    """Run a module in a study's folder, on two of the machine's cores."""
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    paths = os.pathsep.join(sys.path)
    subprocess.run([sys.executable, "-m", *arguments], cwd=root, env=os.environ | {"PYTHONPATH": paths}, check=True)


def race_study(venue: Venue) -> Race:
    """The answer is the mean rho of each response, model and layer."""
    size = _SMALL if venue.quick else Size()
    if not (root := venue.folder / "study").exists():
        from benchmarks.papers import write_study

        write_study(root, size, venue.rng)

    def ours() -> NDArray:
        python(root, "echolake", "run")
        stores = sorted(echolake.open(root)["similarity"].children.items())
        half = [f"sim{number}" for number in range(size.participants // 2)]
        parts = (own["rho"].sel(condition="congruent", response=list(RESPONSES), participant=half) for _, own in stores)
        return np.hstack([own.mean(["participant", "channel"]).transpose("response", "layer").values for own in parts])

    def theirs() -> NDArray:
        python(root, "benchmarks.assembled")
        return np.load(root / "rho.npy")

    note = "the peer from half of the study" + "; a tiny study, whose time is nearly all start-up" * venue.quick
    # The two ICAs differ a little, and with fewer clips each swap of two ranks moves rho further.
    return Race(ours, {"one script": theirs}, tolerance=0.2 / size.clips, turns=1, repeats=2, note=note)
