"""Say what has changed between the inputs that a partition was made from and its present ones."""

from collections.abc import Iterator, Mapping
from typing import Any

from echolake.schemas.settings import Settings
from echolake.schemas.tables import UNREAD

_SECTIONS = {type(value): name for name, value in Settings()}
_ABSENT = object()


def changes(
    was: Mapping[str, Any], now: Mapping[str, Any], arguments: Mapping[str, Any], files: Mapping[str, str]
) -> Iterator[str]:
    """One phrase for each difference. `files` gives the name of a file by its hash.

    >>> list(changes({"a": {"b": 1}, "c": "md5:0"}, {"a": {"b": 2, "d": 3}, "c": "md5:1"}, {}, {"md5:1": "f"}))
    ['a.b changed from 1 to 2', 'a.d added', 'f changed']
    """
    for key, value in now.items():
        name = _SECTIONS.get(type(arguments.get(key)), key) if key == "settings" else key
        if key == "code" or key.endswith(".zarr"):
            yield from [f"{name} changed"] * (was.get(key) != value)
        else:
            yield from _differences(name, was.get(key, _ABSENT), value, files)


def _has_parts(entry: Any) -> bool:
    """Whether a list of such entries is compared one by one."""
    return isinstance(entry, dict) or str(entry).startswith("md5:")


def _differences(name: str, was: Any, now: Any, files: Mapping[str, str]) -> Iterator[str]:
    name = name.removeprefix("summary.").removeprefix("analysis.").removeprefix("settings.")
    if now in (UNREAD, was):
        return
    if was is _ABSENT or now is _ABSENT:
        yield f"{name} {'added' if was is _ABSENT else 'removed'}"
    elif isinstance(was, dict) and isinstance(now, dict):
        for key in now | was:
            yield from _differences(f"{name}.{key}", was.get(key, _ABSENT), now.get(key, _ABSENT), files)
    elif isinstance(was, list) and isinstance(now, list) and len(was) == len(now) and _has_parts(now[0]):
        for before, after in zip(was, now, strict=True):
            yield from _differences(name, before, after, files)
    elif isinstance(now, str) and now in files:
        yield f"{files[now]} changed"
    else:
        yield f"{name} changed" + f" from {was} to {now}" * (len(f"{was}{now}") < 50)
