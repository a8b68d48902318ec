"""What every task is given: where to read, and what to write."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import xarray as xr
from prefect import Task, task
from prefect.cache_policies import NO_CACHE

from echolake.lake import fingerprint
from echolake.lake.results import store_named
from echolake.lake.store import Mark, Store
from echolake.schemas.problems import RunError


@dataclass(frozen=True)
class Job:
    """Partitions with the same arguments share a job, so that what they have in common is computed once."""

    title: str
    lake: Path
    marks: dict[tuple[str, str], Mark]  # by store and label
    permit: Path  # a file that exists for as long as the job's run does
    stamps: dict[Path, list[list[int]]]  # of its input files, when they were hashed
    then: Sequence[tuple[Job, dict[str, Any]]] = ()  # the jobs, with their arguments, that its task does next

    @property
    def stores(self) -> list[str]:
        return list(dict.fromkeys(store for store, _ in self.marks))

    @property
    def labels(self) -> list[str]:
        return list(dict.fromkeys(label for _, label in self.marks))

    def upstream(self, store: str) -> list[str]:
        """The stores on which the job's partitions of `store` rest."""
        inputs = next(mark["inputs"] for (own, _), mark in self.marks.items() if own == store)
        return [name.removesuffix(".zarr") for name in inputs if name.endswith(".zarr")]

    def read(self, store: str) -> xr.Dataset:
        """A store, lazily, with no coordinates but those of its dimensions."""
        if store not in self._opened:
            self._opened[store] = Store(self.lake, store).read()
        return self._opened[store].reset_coords()

    @functools.cached_property
    def _opened(self) -> dict[str, xr.Dataset]:
        return {}

    def write(self, data: xr.Dataset, only: str | None = None, label: str | None = None) -> None:
        """Write all partitions of the job, or `only` those of one store, or those with one `label`."""
        self.confirm()
        for (store, own), mark in self.marks.items():
            if only in (None, store) and label in (None, own):
                Store(self.lake, store).write(own, data, mark)

    def confirm(self) -> None:
        """Make sure that the run goes on, and that the marks still tell the truth."""
        # On a cluster that outlives a run, a task that was under way must not write into the next run's lake.
        if not self.permit.exists():
            raise RunError(f"a worker does not see the study at {self.lake.parent}. Put it on a shared file system.")
        for path, stamps in self.stamps.items():
            if fingerprint.stamps(path) != stamps:
                raise RunError(f"{path} changed during the run. Run again.")


def lake_task(compute: Callable[..., None]) -> Task[..., None]:
    @functools.wraps(compute)
    def once(job: Job, **arguments: Any) -> None:
        job.confirm()
        if any(mark["inputs"]["code"] != fingerprint.code(compute.__module__) for mark in job.marks.values()):
            raise RunError("a worker has another version of echolake. Install the same one, and restart the workers.")
        # When a worker dies, Dask repeats the tasks that it had finished too.
        if not all(store_named(job.lake, store).holds(label, mark) for (store, label), mark in job.marks.items()):
            compute(job, **arguments)
        for other, own in job.then:
            once(other, **own)

    # Prefect and Dask both show a task under its function's name.
    once.__name__ = compute.__module__.rpartition(".")[2]
    # The lake's fingerprints decide what is current, so Prefect keeps no results.
    return task(task_run_name="{job.title}", cache_policy=NO_CACHE, persist_result=False)(once)
