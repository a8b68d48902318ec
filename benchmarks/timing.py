"""Run the sides of a race in turns, each in a process of its own, whose peak memory includes inputs and imports."""

import importlib
import multiprocessing
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks.race import Race, Venue

OURS = "echolake"
# Each race's module. Those against the plain use of a library are left out of a quick run.
QUICK = dict.fromkeys(("trf_cv", "trf_surrogates", "rsa", "mixed_model"), "analyses")
QUICK |= {"encoding": "encoding", "cleaning": "cleaning", "avhubert": "networks", "study": "study"}
RACES = QUICK | dict.fromkeys(("whisper", "wav2vec2", "surprisal", "optical_flow"), "networks") | {"report": "figures"}


@cache
def _race(name: str, venue: Venue) -> Race:
    return getattr(importlib.import_module(f"benchmarks.{RACES[name]}"), f"race_{name}")(venue)


def _terms(name: str, venue: Venue) -> dict[str, Any]:
    race = _race(name, venue)
    peers, turns = list(race.peers)[: 1 if venue.quick else None], max(1, race.turns - venue.quick)
    return vars(race) | {"ours": None, "peers": peers, "turns": turns}


def _turn(name: str, venue: Venue, side: str) -> tuple[float, float, NDArray]:
    """Seconds, the most gigabytes that one process has held so far, and the answer."""
    race = _race(name, venue)
    start = time.perf_counter()
    answer = (race.ours if side == OURS else race.peers[side])()
    seconds = time.perf_counter() - start
    kibibytes = max(resource.getrusage(who).ru_maxrss for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return seconds, kibibytes * 1024e-9, answer


def _process() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def measure(name: str, venue: Venue) -> dict[str, Any]:
    # Writing the inputs must not count towards either side's memory.
    with ExitStack() as stack:
        first = stack.enter_context(_process())
        terms = first.submit(_terms, name, venue).result()
        sides = {side: stack.enter_context(_process()) for side in terms["peers"]}
        sides = {OURS: stack.enter_context(_process()) if any(venue.folder.iterdir()) else first} | sides
        for ready in [own.submit(_terms, name, venue) for own in sides.values()]:
            ready.result()
        turns = [
            {side: own.submit(_turn, name, venue, side).result() for side, own in sides.items()}
            for _ in range(terms["turns"])
        ]
    times = {side: terms["scale"] * min(turn[side][0] for turn in turns) for side in sides}
    for side in terms["peers"]:
        np.testing.assert_allclose(
            turns[0][OURS][2], turns[0][side][2], 0, terms["tolerance"], err_msg=f"{name}, {side}"
        )
        times[side] *= terms["repeats"]
    peer = min(terms["peers"], key=times.__getitem__)
    return {
        "name": name,
        "peer": peer,
        "ratio": times[peer] / times[OURS],
        "seconds": times[OURS],
        "peer_seconds": times[peer],
        "peak_gb": turns[-1][OURS][1],
        "peer_peak_gb": turns[-1][peer][1],
        "slower_peers": {side: times[side] for side in terms["peers"] if side != peer},
        "extrapolated": terms["note"],
    }
