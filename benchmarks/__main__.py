"""Run echolake and its peers in turns, check that their answers agree, and print the best times."""

import argparse
import json
import os
import tempfile
from pathlib import Path

from benchmarks.race import Venue
from benchmarks.timing import QUICK, RACES, measure


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--quick", action="store_true", help="smaller inputs, and the fastest peer alone")
    parser.add_argument("--json", type=Path, metavar="FILE", help="write the rows here too")
    parser.add_argument("--only", choices=RACES, nargs="+", help="these races alone")
    arguments = parser.parse_args()
    threads = (
        "OMP_NUM_THREADS",
        "MKL_NUM_THREADS",
        "OPENBLAS_NUM_THREADS",
        "OPENCV_FOR_THREADS_NUM",
        "RAYON_NUM_THREADS",
    )
    os.environ.update(dict.fromkeys(threads, "1"), CUDA_VISIBLE_DEVICES="")
    rows = []
    for name in arguments.only or (QUICK if arguments.quick else RACES):
        with tempfile.TemporaryDirectory(prefix="echolake-") as folder:
            rows.append(row := measure(name, Venue(Path(folder), arguments.quick)))
        print(
            f"{name:<15}{row['ratio']:6.1f}x {row['seconds']:8.2f} s {row['peak_gb']:4.1f} GB   {row['peer']:<13}"
            f"{row['peer_seconds']:8.2f} s {row['peer_peak_gb']:4.1f} GB   {row['extrapolated']}".rstrip(),
            flush=True,
        )
    if arguments.json:
        arguments.json.write_text(json.dumps(rows, indent=1))


if __name__ == "__main__":
    main()
