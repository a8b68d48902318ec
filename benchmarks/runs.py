"""Time `echolake run` on a simulated study, under git and DVC, by default of the papers' size."""

import argparse
import shutil
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from subprocess import DEVNULL

import numpy as np
import psutil
import torch
from ruamel.yaml import YAML

from benchmarks import light
from benchmarks.papers import write_study
from benchmarks.race import Size


def with_light_networks(root: Path) -> None:
    settings = YAML().load(root / "study.yaml")
    shutil.copy(light.__file__, root)
    for seed, name in enumerate(settings["models"]):
        torch.manual_seed(seed)
        torch.save(light.Light().state_dict(), root / f"{name}.pt")
        settings["models"][name] = {"source": "light.py", "weights": f"{name}.pt"}
    settings["preset"] = "standard"
    YAML().dump(settings, root / "study.yaml")


def watch(process: psutil.Process) -> str:
    """Until a run ends: its time, a worker's peak memory, and the processor time of its workers and of all else."""
    start, workers, others, peak = time.perf_counter(), dict[int, float](), dict[int, float](), 0
    with suppress(psutil.Error):
        while process.status() != psutil.STATUS_ZOMBIE:
            for own in (process, *process.children(recursive=True)):
                with suppress(psutil.Error):
                    is_worker = "--multiprocessing-fork" in own.cmdline() or own.pid in workers
                    (workers if is_worker else others)[own.pid] = sum(own.cpu_times()[:2])
                    peak = max(peak, is_worker * own.memory_info().rss)
            time.sleep(0.2)
    seconds, rest = time.perf_counter() - start, sum(others[pid] for pid in others.keys() - workers.keys())
    return f"{seconds:5.0f} s {peak / 1e9:5.2f} GB   workers {sum(workers.values()):5.0f} s, others {rest:3.0f} s"


def timed(root: Path, title: str, *arguments: str) -> None:
    with psutil.Popen([sys.executable, "-m", "echolake", *arguments], cwd=root, stdout=DEVNULL) as run:
        print(f"{title:<12}{watch(run)}", flush=True)
    if run.returncode:
        raise SystemExit(run.returncode)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.runs", description=__doc__)
    for name, default in Size._field_defaults.items():
        parser.add_argument(f"--{name}", type=int, default=default, help="default %(default)s")
    arguments = parser.parse_args()
    size = Size(*(getattr(arguments, name) for name in Size._fields))
    with tempfile.TemporaryDirectory(prefix="echolake-") as folder:
        write_study(root := Path(folder, "study"), size, np.random.default_rng(0))
        with_light_networks(root)
        timed(root, "Hashing", "status")
        timed(root, "EEG", "run", "--allow-code", "--until", "eeg")
        timed(root, "Embeddings", "run", "--allow-code", "--until", "embeddings")
        timed(root, "The rest", "run", "--allow-code")


if __name__ == "__main__":
    main()
