"""Faults that a user can mend, and how they are gathered."""

import difflib
import errno
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path


class InputError(ValueError):
    """One or more faults in the user's input. Each argument names a place, a cause and a remedy."""

    def __str__(self) -> str:
        return "\n".join(self.args)


class RunError(RuntimeError):
    """A fault of the machine, the cluster or a remote, with its remedy."""


class Problems:
    """Gathers faults, so that the user sees all of them at once."""

    def __init__(self) -> None:
        self.messages: list[str] = []

    def add(self, place: str, message: str) -> None:
        self.messages.append(f"{place}: {message}" if place else message)

    @contextmanager
    def at(self, place: str = "") -> Iterator[None]:
        """Record an `InputError` of the block under `place`, and go on after the block."""
        try:
            yield
        except InputError as error:
            for message in error.args:
                self.add(place, message)

    def raise_any(self) -> None:
        if self.messages:
            raise InputError(*dict.fromkeys(self.messages))


@contextmanager
def reading(path: Path | str, kind: str) -> Iterator[None]:
    """Blame the file for whatever a third-party reader raises: they have no common error type."""
    try:
        yield
    except InputError, MemoryError:
        raise
    except UnicodeDecodeError as error:
        raise InputError(
            f"{path} is not UTF-8 text. Save it again as UTF-8 (in Excel: 'CSV UTF-8', or a workbook)."
        ) from error
    except Exception as error:
        if disk_full(error):
            raise
        cause = " ".join(str(error).split())[:300] or type(error).__name__
        raise InputError(f"{path} cannot be read as {kind} ({cause}). Mend or replace it.") from error


def disk_full(error: BaseException) -> str | None:
    """What to tell the user, if this error comes of a full disk."""
    if not (isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)):
        return None
    return "the disk is full. Free some space and run again; what was finished is kept."


def listing(names: Iterable[object], most: int = 12) -> str:
    """Join names for a message, cutting a long list short.

    >>> listing("abcd", most=3)
    'a, b, c and 1 more'
    """
    texts = [str(name) for name in names]
    rest = f" and {len(texts) - most} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest or "none"


def suggest(name: str, valid: Iterable[str]) -> str:
    """Point from a wrong name to the nearest right one, or else to all of them.

    >>> suggest("refrence", ["reference", "eog"])
    "Did you mean 'reference'?"
    """
    by_folded = {option.casefold(): option for option in valid}
    nearest = difflib.get_close_matches(name.casefold(), by_folded, n=1)
    if nearest:
        return f"Did you mean '{by_folded[nearest[0]]}'?"
    return f"The choices are: {listing(by_folded.values())}."
