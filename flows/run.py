"""One run from start to end: lock, plan, check, start the stack, update the lake, and tell DVC."""

import sys
from pathlib import Path

from echolake.flows import dvc, runtime
from echolake.flows.locks import locked
from echolake.flows.plan import Plan, read_plan
from echolake.schemas.problems import Problems


def check(plan: Plan) -> None:
    """Recordings that cannot be read stop the run here only if there is no other recording to clean meanwhile."""
    from echolake.study.checking import inspect

    problems = Problems()
    unreadable = inspect(plan.study, problems).unreadable
    if unreadable and len(problems.messages) == len(unreadable) and {*plan.targets["eeg"].stale} - {*unreadable}:
        print(*problems.messages, "The other participants are cleaned and kept meanwhile.", sep="\n", file=sys.stderr)
    else:
        problems.raise_any()


def run(
    folder: Path,
    first: str | None = None,
    until: str | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
) -> bool:
    """Bring a study up to date, and return whether it was not. With nothing to compute, no server is started."""
    with locked(folder):
        plan = read_plan(folder, first, until)
        outdated = bool(plan.outdated(until) or plan.orphans())
        if any(target.stale for target in plan.outdated(until)):
            # The server starts while the inputs are checked.
            with runtime.server_for_one_run():
                check(plan)
                from echolake.flows.study import update

                runtime.await_server()
                update(str(plan.study.root), first, until, workers, scheduler)
        elif outdated:
            from echolake.flows.study import execute

            execute(plan, until)
        # The plan is read anew, since the study may have been edited meanwhile.
        if dvc.is_versioned(plan.study.root):
            dvc.record(read_plan(folder, first, until) if outdated else plan, until)
    return outdated
