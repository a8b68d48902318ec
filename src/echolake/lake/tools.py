"""Run git and DVC in a study's folder."""

import os
import subprocess
import sys
from pathlib import Path

from echolake.schemas.problems import RunError


def git(folder: Path, *arguments: str | Path) -> str:
    return _call(folder, "git", ["git", "--literal-pathspecs"], arguments)


def git_answer(folder: Path, *arguments: str | Path) -> str | None:
    """What git prints, or none if it fails."""
    try:
        return git(folder, *arguments).strip()
    except RunError:
        return None


def dvc(folder: Path, *arguments: str | Path) -> str:
    return _call(folder, "dvc", [sys.executable, "-P", "-m", "dvc"], arguments)


def _call(folder: Path, name: str, program: list[str], arguments: tuple[str | Path, ...]) -> str:
    try:
        done = subprocess.run(
            [*program, *arguments],
            cwd=folder,
            env=os.environ | {"DVC_NO_ANALYTICS": "1"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            check=False,
        )
    except FileNotFoundError as error:
        raise RunError(f"{name} is not installed. Install it, or add its folder to PATH.") from error
    if done.returncode:
        verb = next(word for word in map(str, arguments) if word[0] != "-" and "=" not in word)
        raise RunError(f"`{name} {verb}` failed in {folder}:\n{(done.stderr or done.stdout).strip()}")
    return done.stdout
