"""The flow that brings a study's lake up to date."""

import importlib
import math
import secrets
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from distributed import KilledWorker
from distributed.client import FutureCancelledError
from prefect import flow

from echolake.flows import cluster
from echolake.flows.axes import lay_out
from echolake.flows.graph import STAGES
from echolake.flows.plan import Plan, Target, read_plan
from echolake.flows.progress import Progress
from echolake.lake.fingerprint import digest, paths_in, work_folder
from echolake.lake.store import DRAFTS, Store
from echolake.schemas.problems import InputError, Problems, RunError, disk_full, listing
from echolake.tasks.job import Job

Jobs = list[tuple[Job, dict[str, Any]]]  # each with its arguments


@flow(name="echolake-run", persist_result=False)
def update(
    study: str,
    first: str | None = None,
    until: str | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
) -> None:
    execute(read_plan(Path(study), first, until), until, workers, scheduler)


def execute(
    plan: Plan,
    until: str | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    lasting: bool = False,
) -> None:
    """Compute what is stale. The caller holds the study's lock. `lasting`: Prefect's server outlives the run."""
    with ExitStack() as stack:
        permit = stack.enter_context(_permit(plan.study.root))
        stages: dict[str, list[Target]] = {}
        for target in plan.outdated(until):
            stages.setdefault(target.stage, []).append(target)
        jobs = {stage: _jobs(plan, targets, permit) for stage, targets in stages.items()}
        pool = None
        if count := sum(map(len, jobs.values())):
            networks = any(own and STAGES[stage].runs_networks for stage, own in jobs.items())
            pool = stack.enter_context(cluster.start(plan.study, count, networks, workers, scheduler, lasting))
        for target in reversed(plan.outdated()):
            target.store.set_seal({})
        for store in plan.orphans():
            store.remove()
        failures = _work(plan, stages, jobs, pool)
    _raise(failures)


@contextmanager
def _permit(root: Path) -> Iterator[Path]:
    """A file without which no task writes. Those of runs that were killed are withdrawn."""
    for old in work_folder(root).glob("permit-*"):
        old.unlink()
    permit = work_folder(root) / f"permit-{secrets.token_hex(8)}"
    permit.touch()
    try:
        yield permit
    finally:
        permit.unlink(missing_ok=True)
        shutil.rmtree(root / "lake" / DRAFTS, ignore_errors=True)


def _jobs(plan: Plan, targets: list[Target], permit: Path) -> Jobs:
    """One stage's jobs."""
    groups: dict[str, list[tuple[Target, str]]] = {}
    for target in targets:
        for label in target.stale:
            inputs = target.wanted[label]["inputs"]
            key = digest({name: inputs[name] for name in target.partitions[label].arguments})
            groups.setdefault(key, []).append((target, label))
    jobs, stage = [], STAGES[targets[0].stage]
    for group in (batch for own in groups.values() for batch in _batches(own, stage.batch)):
        first, label = group[0]
        stores, labels = dict.fromkeys(own.store.name for own, _ in group), dict.fromkeys(at for _, at in group)
        title = listing(stores) + f" of {listing(labels)}" * bool(label)
        marks = {(own.store.name, at): own.wanted[at] for own, at in group}
        arguments = first.partitions[label].arguments
        stamps = {path: plan.hasher.stamps[path] for path in paths_in(arguments)}
        jobs.append((Job(title, plan.study.root / "lake", marks, permit, stamps), arguments))
    return _chained(jobs, stage.together)


def _batches(group: list[tuple[Target, str]], most: int | None) -> list[list[tuple[Target, str]]]:
    """Parts of even size with at most so many labels, so that a task's memory does not grow with the study."""
    places = {label: index for index, label in enumerate(dict.fromkeys(label for _, label in group))}
    count = math.ceil(len(places) / most) if most else 1
    return [[own for own in group if places[own[1]] * count // len(places) == index] for index in range(count)]


def _chained(jobs: Jobs, shared: tuple[str, ...]) -> Jobs:
    """Make one task of the jobs that have the same `shared` arguments, so that its worker can reuse what they need."""
    chains: dict[object, Jobs] = {}
    for index, (job, arguments) in enumerate(jobs):
        key = tuple(arguments.get(name) for name in shared)
        chains.setdefault(key if key and key[-1] else index, []).append((job, arguments))
    return [
        (
            replace(job, title=listing([job.title, *(other.title for other, _ in rest)]), then=rest) if rest else job,
            arguments,
        )
        for (job, arguments), *rest in chains.values()
    ]


def _work(
    plan: Plan, stages: dict[str, list[Target]], jobs: dict[str, Jobs], pool: cluster.Pool | None
) -> list[tuple[str, Exception]]:
    """Start each stage once those that it reads are complete, and return the failures with their jobs' titles.

    When a task fails, all work that does not rest on it is finished and kept.
    """
    # The networks go first: they take longest, and leave the disk to whoever hashes the recordings meanwhile.
    waiting = dict(sorted(stages.items(), key=lambda entry: not STAGES[entry[0]].runs_networks))
    running: dict[str, int] = {}
    complete = {name for name, target in plan.targets.items() if target.current}
    failures: dict[str, list[tuple[str, Exception]]] = {}
    with Progress({stage: len(own) for stage, own in jobs.items()}) as progress:
        while True:
            for stage in [name for name, own in waiting.items() if all(complete >= {*t.upstream} for t in own)]:
                for target in waiting.pop(stage):
                    _prepare(plan, target)
                running[stage] = len(jobs[stage])
                for job, arguments in jobs[stage]:
                    assert pool is not None
                    task = importlib.import_module(f"echolake.tasks.{stage}").compute
                    pool.submit(task, arguments | {"job": job}, STAGES[stage].runs_networks, (stage, job.title))
            if ended := [stage for stage, left in running.items() if not left]:
                for stage in ended:
                    del running[stage]
                    for target in [] if stage in failures else stages[stage]:
                        plan.seal(target)
                        complete.add(target.store.name)
            elif running:
                assert pool is not None
                (stage, title), error = pool.next_ended()
                running[stage] -= 1
                if error is None:
                    progress.advance(stage)
                elif disk_full(error):
                    raise error
                else:
                    failures.setdefault(stage, []).append((title, error))
            else:
                return [failure for own in failures.values() for failure in own]


def _prepare(plan: Plan, target: Target) -> None:
    """Leave in a store only its current partitions, and room for the others."""
    if not isinstance(store := target.store, Store):
        return
    if store.layout.partition:
        store.prepare(*lay_out(plan.study, store.name), [label for label in target.wanted if label not in target.stale])
    elif target.stale:
        store.remove()


def _raise(failures: list[tuple[str, Exception]]) -> None:
    problems = Problems()
    for title, error in failures:
        if isinstance(error, KilledWorker | MemoryError):
            raise RunError(f"{title} ran out of memory or time, or crashed its workers. Give each worker more.")
        if isinstance(error, FutureCancelledError):
            raise RunError("the Dask scheduler was lost. Run again; what was finished is kept.")
        if isinstance(error, RunError):
            raise error
        if not isinstance(error, InputError):
            raise RuntimeError(f"Computing {title} failed: {error!r}") from error
        with problems.at(title):
            raise error
    problems.raise_any()
