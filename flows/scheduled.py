"""The flow of a deployment: take in what has arrived, update the lake, commit, and push."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from prefect import flow, get_run_logger
from prefect.artifacts import create_markdown_artifact
from prefect.states import Completed, State

from echolake.flows import arrivals, dvc, publishing
from echolake.flows.locks import Busy, locked
from echolake.flows.plan import Plan, read_plan
from echolake.flows.run import check
from echolake.flows.study import execute
from echolake.lake import tools
from echolake.schemas.problems import listing


@flow(name="echolake", persist_result=False)
def refresh(
    study: str = ".", push: bool = False, settle: float = 30, workers: int | None = None, scheduler: str | None = None
) -> State[Any] | None:
    """Bring a study up to date with the recordings that have arrived, and commit the new version."""
    lines: list[str] = []
    try:
        with locked(Path(study)):
            root = Path(study).resolve()
            waiting = arrivals.unsettled(root, settle)
            if waiting:
                lines.append(f"Left for the next run: {listing(name for own in waiting.values() for name in own)}.")
            if None in waiting:
                return Completed(name="Postponed", message=lines[0])
            for line in _refresh(root, [*filter(None, waiting)], push, workers, scheduler):
                lines.append(line)
    except Busy as error:
        lines.append(str(error))
        return Completed(name="Skipped", message=str(error))
    except Exception as error:
        lines += ["The run failed.", *str(error).splitlines()]
        raise
    finally:
        get_run_logger().info("%s", "\n".join(lines))
        create_markdown_artifact("\n".join(f"- {_as_text(line)}" for line in lines), "echolake-summary", "Summary")
    return None


def _refresh(root: Path, waiting: list[str], push: bool, workers: int | None, scheduler: str | None) -> Iterator[str]:
    """Do the work, and yield each line of its summary."""
    plan = read_plan(root, without=waiting)
    computed = list(_computed(plan))
    if plan.outdated() or plan.orphans():
        check(plan)
        execute(plan, workers=workers, scheduler=scheduler, lasting=True)
        plan = read_plan(root, without=waiting)
    yield f"Participants: {len(plan.study.participants)}. Report: {root / 'results' / 'report.html'}"
    yield from computed or ["Nothing to compute."]
    if not dvc.is_versioned(root):
        yield "Not committed: `echolake init` sets up git and DVC."
        return
    stages = dvc.record(plan)
    if read_plan(root, without=waiting).outdated():
        yield "Not committed: the study changed during the run."
        return
    pointers = publishing.added_inputs(root, stages)
    if pointers and not waiting:
        tools.dvc(root, "commit", "--force", "--no-relink", *pointers)
    message = "\n".join([f"Update the lake to {len(plan.study.participants)} participants", "", *computed])
    if commit := publishing.commit(plan.study, pointers, message):
        yield f"Committed {commit}."
    if push:
        places = publishing.push(root, [*stages, *pointers])
        yield f"Pushed to {' and '.join(places)}." if places else "Not pushed: DVC has no default remote."


def _computed(plan: Plan) -> Iterator[str]:
    for target in plan.outdated():
        if target.stale:
            yield f"Computed {target.store.name}" + f" of {listing(target.stale)}" * any(target.stale)
    if gone := [name for name in plan.targets["eeg"].found if name not in plan.study.participants]:
        yield f"Removed the participants {listing(gone)}"
    yield from (f"Removed {store.name}" for store in plan.orphans())


def _as_text(line: str) -> str:
    r"""Keep Markdown from reading a participant's or a file's name as markup.

    >>> _as_text("<b>P_1</b>")
    '\\<b\\>P\\_1\\</b\\>'
    """
    return re.sub(r"[\\`*_\[\]<>&~|!#]", r"\\\g<0>", line)
