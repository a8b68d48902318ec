"""Measure each test's error rate and power in simulated studies, and print the tables of docs/tests.md."""

import argparse
import json
import math
import os
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import pandas as pd
from rich.console import Console
from rich.progress import track
from threadpoolctl import threadpool_limits

from benchmarks.error_rates import layers
from benchmarks.error_rates.nulls import NULLS, measure_errors
from benchmarks.error_rates.power import SCENARIOS, measure_power
from echolake.schemas.settings import ALPHA

LIMIT = 0.075  # the highest rate of false rejections that `standard` may have, at a nominal 5%
NAMES = [*NULLS, *SCENARIOS, *layers.NETWORKS]

type Job = tuple[Callable[..., list[dict[str, Any]]], *tuple[Any, ...]]


def format_markdown(table: pd.DataFrame) -> str:
    rows = [table.columns, ["---"] * table.shape[1], *table.to_numpy()]
    return "\n".join("| " + " | ".join(map(str, row)) + " |" for row in rows)


def format_error_rates(records: pd.DataFrame) -> str:
    """Return a table in percent: the rate of each family, and in brackets that of single uncorrected tests."""
    rates = 100 * records.groupby(["test", "null"])[["family", "single"]].mean()
    cells = rates.apply(lambda row: f"{row.family:.1f} ({row.single:.1f})".removesuffix(" (nan)"), axis=1)
    table = cells.unstack("null").fillna("")
    table.loc["Studies"] = records.groupby("null")["study"].nunique().astype(str)
    return format_markdown(table.reset_index())


def report(records: pd.DataFrame) -> bool:
    """Print the tables, and return whether the preset `standard` is within `LIMIT`."""
    is_null, worst_rate = records["name"].isin(NULLS), 0.0
    if is_null.any():
        records = records.assign(null=(records["name"] + " " + records["selection"].fillna("")).str.strip())
        print(f"False rejections in simulated studies, %\n\n{format_error_rates(records[is_null])}\n")
        standard = records[is_null & ~records["name"].str.endswith("paper")]
        # The few studies of real noise cannot resolve the limit test by test, so their tests are pooled.
        tests = standard["test"].where(standard["name"] != "Real noise", "")
        worst_rate = standard.groupby(["null", tests])["family"].mean().max()
        print(f"The highest rate of `standard` is {worst_rate:.1%}; the limit is {LIMIT:.1%}.\n")
    if not is_null.all():
        is_statistic = records["test"] == "highest unique"
        claims = records[~is_null & ~is_statistic].groupby(["name", "test"], sort=False)["value"]
        table = pd.DataFrame({"percent": (100 * claims.mean()).round(), "studies": claims.size()})
        print(f"Studies with each claim\n\n{format_markdown(table.reset_index())}\n")
        highest = dict(iter(records[is_statistic].groupby("name")["value"]))
        if len(highest) == 2:
            power = (highest["Unique"] > highest["Unique, null"].quantile(1 - ALPHA)).mean()
            print(f"A threshold on the highest unique part, calibrated on the null studies, has {power:.0%} power.")
    return not worst_rate > LIMIT


def list_jobs(names: Collection[str], study_count: int, data_directory: Path | None) -> Iterator[Job]:
    for name in names:
        if null := NULLS.get(name):
            count = min(math.ceil(study_count * null.study_fraction), null.max_study_count or study_count)
            yield from ((measure_errors, name, number, data_directory) for number in range(count))
        elif scenario := SCENARIOS.get(name):
            count = math.ceil(study_count * scenario.study_fraction)
            yield from ((measure_power, name, number) for number in range(count))
        else:
            batch_count = 2 * math.ceil(study_count / 20 / layers.BATCH_SIZE)
            yield from ((layers.measure_recovery, name, batch) for batch in range(batch_count))


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.error_rates", description=__doc__)
    parser.add_argument("--studies", type=int, default=1000, help="for most nulls; the slow ones and power get fewer")
    parser.add_argument("--workers", type=int, default=os.cpu_count())
    parser.add_argument("--data", type=Path, help="the directory of public data; without it, its nulls are left out")
    parser.add_argument("--only", choices=NAMES, nargs="+", default=NAMES, metavar="NAME", help=", ".join(NAMES))
    parser.add_argument("--log", type=Path, help="append each outcome to this JSON Lines file, and resume from it")
    arguments = parser.parse_args()
    names = [name for name in arguments.only if arguments.data or not (name in NULLS and NULLS[name].needs_data)]
    log_lines = arguments.log.read_text().splitlines() if arguments.log and arguments.log.exists() else []
    outcomes = {(name, number): records for name, number, records in map(json.loads, log_lines)}
    jobs = [job for job in list_jobs(names, arguments.studies, arguments.data) if job[1:3] not in outcomes]
    with (
        ProcessPoolExecutor(arguments.workers, initializer=threadpool_limits, initargs=(1,)) as pool,
        (arguments.log or Path(os.devnull)).open("a", buffering=1) as log,
    ):
        futures = {job[1:3]: pool.submit(*job) for job in jobs}
        for key, future in track(futures.items(), "Simulated studies", console=Console(stderr=True)):
            outcomes[key] = future.result()
            log.write(json.dumps([*key, outcomes[key]]) + "\n")
    records = [record for (name, _), rows in outcomes.items() if name in names for record in rows]
    return int(not report(pd.DataFrame(records)))


if __name__ == "__main__":
    raise SystemExit(main())
