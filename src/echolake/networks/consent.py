"""A script, and any checkpoint that fairseq loads, is code. A study that names one needs its user's consent."""

import os
from pathlib import Path

from echolake.schemas.problems import InputError

VARIABLE = "ECHOLAKE_ALLOW_CODE"


def allow(study: Path) -> None:
    """Consent for this process and those that it starts."""
    os.environ[VARIABLE] = str(study.resolve())


def require(study: Path, action: str) -> None:
    """Consent names a folder in full, so it reaches no other study."""
    named = [Path(own) for own in os.environ.get(VARIABLE, "").split(os.pathsep)]
    if not any(own.is_absolute() and own.resolve() == study.resolve() for own in named):
        raise InputError(
            f"this would {action}. If you trust the study and its files, pass --allow-code, or on each machine set "
            f"{VARIABLE}={study.resolve()}"
        )
