"""Commit a study's own files to git, and push a version to its remotes."""

from collections.abc import Sequence
from pathlib import Path

from echolake.flows import dvc
from echolake.lake.tools import dvc as run_dvc
from echolake.lake.tools import git, git_answer
from echolake.schemas.study import Study
from echolake.study.settings import FILE
from echolake.study.trials import tables_of

_OWN = (FILE, dvc.PIPELINE, "dvc.lock", "prefect.yaml", ".gitignore", ".dvcignore", ".dvc/config", ".dvc/.gitignore")


def added_inputs(root: Path, stages: Sequence[str]) -> list[Path]:
    """The `.dvc` files of the inputs that the user has put under DVC with `dvc add`."""
    paths = {path for own in dvc.dependencies(root, stages) for path in (own, *own.parents) if root in path.parents}
    pointers = {path.with_name(f"{path.name}.dvc") for path in paths}
    return sorted(
        {path for path in pointers if path.is_file()} | {own for path in paths for own in path.rglob("*.dvc")}
    )


def commit(study: Study, pointers: Sequence[Path], message: str) -> str | None:
    """Returns the new commit, or none if nothing had changed. Whatever else is staged or edited stays as it is."""
    root = study.root
    tables = [path for path in tables_of(root, study.settings) if path.resolve().is_relative_to(root.resolve())]
    paths = [path for path in [*(root / name for name in _OWN), *tables, *pointers] if path.is_file()]
    # This leaves out the files that git is told to ignore.
    names = git(root, "ls-files", "-z", "--cached", "--others", "--exclude-standard", "--", *paths).split("\0")[:-1]
    if not names or not git(root, "status", "--porcelain", "--", *names):
        return None
    git(root, "add", "--", *names)
    nameless = git_answer(root, "-c", "user.useConfigOnly=true", "var", "GIT_COMMITTER_IDENT") is None
    identity = ["-c", "user.name=echolake", "-c", "user.email=echolake@localhost"] * nameless
    git(root, *identity, "commit", "--quiet", "--only", "--message", message, "--", *names)
    return git_answer(root, "rev-parse", "--short", "HEAD")


def push(root: Path, targets: Sequence[str | Path]) -> list[str]:
    """Push to DVC's default remote, and then the branch to its upstream. Returns where something went."""
    if not (storage := dvc.default_remote(root)):
        return []
    # The data go first, so that nobody gets a commit whose arrays cannot be had.
    run_dvc(root, "push", "--no-run-cache", *targets)
    branch = git_answer(root, "branch", "--show-current")
    remote, merge = (git_answer(root, "config", f"branch.{branch}.{key}") for key in ("remote", "merge"))
    if not (remote and merge):
        return [f"the DVC remote {storage}"]
    git(root, "push", "--quiet", "--", remote, f"HEAD:{merge}")
    return [f"the DVC remote {storage}", f"the git remote {remote}"]
