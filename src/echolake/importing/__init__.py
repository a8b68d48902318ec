"""Draft a study from the files that a lab has. Nothing of theirs is changed or copied."""

from pathlib import Path

from echolake.importing import bids, cnd, plain
from echolake.importing.drafts import Draft
from echolake.schemas.problems import InputError

__all__ = ["Draft", "draft"]


def draft(source: Path, root: Path) -> Draft:
    """The settings and tables of a study in `root`, not yet written."""
    if not source.is_dir():
        raise InputError(f"--from {source} is no folder. Name the one that holds the recordings.")
    new, source = Draft.at(root), source.resolve()
    next(kind for kind in (bids, cnd, plain) if kind.fits(source)).fill(new, source)
    return new
