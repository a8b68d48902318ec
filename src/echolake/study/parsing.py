"""Read a file of settings, and say what is wrong with them."""

import re
import typing
from datetime import date
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails
from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.constructor import SafeConstructor

from echolake.schemas.problems import InputError, Problems, suggest
from echolake.tables import read_text

_MAX_CHARACTERS = 200_000
_MAX_DEPTH = 10


class _Constructor(SafeConstructor):
    """A name such as 01 or 1.10 stays as it was typed. Where a number is due, pydantic makes one of it."""

    def construct_object(self, node: Any, deep: bool = False) -> Any:
        value = super().construct_object(node, deep)
        is_name = isinstance(value, int | float | date) and re.fullmatch(r"\d[\d._-]*", node.value)
        return node.value if is_name and (isinstance(value, date) or str(value) != node.value) else value


def parse(path: Path) -> dict[Any, Any]:
    text, name = read_text(path), path.name
    if len(text) > _MAX_CHARACTERS:
        raise InputError(f"{name} is longer than the limit of {_MAX_CHARACTERS:,} characters. Is it the right file?")
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = _Constructor
    try:
        given = _unshared(yaml.load(text) or {}, [_MAX_CHARACTERS])
    except RecursionError as error:
        raise InputError(f"{name} is nested too deeply, or repeats too much through aliases. Simplify it.") from error
    except (YAMLError, ValueError, TypeError) as error:
        line = f", line {mark.line + 1}" if (mark := getattr(error, "problem_mark", None)) else ""
        raise InputError(
            f"{name}{line}: {getattr(error, 'problem', error)}. Indent with spaces, give each setting once, and put "
            "text with special characters in single quotes."
        ) from error
    if not isinstance(given, dict):
        raise InputError(f"{name} must hold settings as 'name: value', one on a line.")
    return given


def _unshared(value: Any, budget: list[int], depth: int = 0) -> Any:
    """A copy with YAML's aliases spelled out, within limits."""
    budget[0] -= 1
    if budget[0] < 0 or depth > _MAX_DEPTH:
        raise RecursionError
    if isinstance(value, dict):
        return {str(key): _unshared(entry, budget, depth + 1) for key, entry in value.items()}
    return [_unshared(entry, budget, depth + 1) for entry in value] if isinstance(value, list) else value


def _existing(given: Any, location: tuple[Any, ...]) -> tuple[Any, ...]:
    """As much of an error's location as the user wrote."""
    if location and isinstance(given, dict) and location[0] in given:
        return (location[0], *_existing(given[location[0]], location[1:]))
    return ()


def section_of(annotation: Any) -> type[BaseModel] | None:
    """The model of a setting that is a section, or a mapping of names to sections."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(section_of, typing.get_args(annotation))), None)


def _explain(model: type[BaseModel], error: ErrorDetails) -> str:
    name = str(error["loc"][-1])
    if error["type"] == "extra_forbidden":
        for step in error["loc"][:-1]:
            if step in model.model_fields:
                model = section_of(model.model_fields[str(step)].annotation) or model
        return f"unknown setting. {suggest(name, model.model_fields)}"
    if error["type"] == "missing" and not name.isdigit():
        return f"'{name}' is missing. Add it."
    if error["type"] in ("model_type", "dict_type"):
        return "must hold settings as 'name: value', indented under it."
    if error["type"] == "string_pattern_mismatch":
        return "use only letters, digits, '_', '-', '.', ',' and ':'."
    if error["type"] == "value_error":
        return error["msg"].removeprefix("Value error, ") + "."
    return f"{error['msg']}, not {str(error['input'])[:60]!r}."


def report(
    invalid: ValidationError, model: type[BaseModel], given: dict[Any, Any], file: str, problems: Problems
) -> list[tuple[Any, ...]]:
    """Add a problem for each faulty setting and each missing one, and return the places where they stand."""
    faults: dict[tuple[Any, ...], tuple[tuple[Any, ...], ErrorDetails]] = {}
    for error in invalid.errors():
        place = _existing(given, error["loc"])
        named = error["type"] == "missing" and isinstance(error["loc"][-1], str)
        faults.setdefault(error["loc"] if named else place, (place, error))
    for place, error in faults.values():
        problems.add(", ".join(filter(None, [file, ".".join(map(str, place))])), _explain(model, error))
    return list(dict.fromkeys(place for place, _ in faults.values()))
