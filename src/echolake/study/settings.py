"""Read `study.yaml`."""

import re
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from echolake.schemas.controls import UNTRAINED
from echolake.schemas.features import BUILT_IN
from echolake.schemas.problems import InputError, Problems, listing, suggest
from echolake.schemas.settings import FeatureSettings, Settings
from echolake.study.cells import locate
from echolake.study.parsing import parse, report

FILE = "study.yaml"
# Names that the lake uses for something else.
RESERVED = {"eeg", "residual", "all", "time", "stimulus", "length", "condition", "item", "marks", "band"}


def settings_path(root: Path) -> Path:
    if not (root / FILE).is_file():
        raise InputError(f"{root / FILE} does not exist. Name a study's folder, or start one with `echolake init`.")
    return root / FILE


def as_written(root: Path) -> dict[Any, Any]:
    return parse(settings_path(root))


def table_path(root: Path, settings: Settings, name: str) -> Path:
    try:
        return locate(getattr(settings, name), root)
    except InputError as error:
        raise InputError(f"{FILE}, {name}: {error}") from error


def read_settings(root: Path, problems: Problems) -> Settings:
    """The settings. A faulty one is reported and left at its default, so that the tables can be checked too."""
    given = as_written(root)
    while True:
        try:
            settings = Settings.model_validate(given)
        except ValidationError as invalid:
            places = report(invalid, Settings, given, FILE, problems)
            for place in sorted(places, key=len, reverse=True):
                _parent(given, place).pop(place[-1], None)
        else:
            return _checked_names(settings, problems)


def _parent(given: dict[Any, Any], place: tuple[Any, ...]) -> dict[Any, Any]:
    return _parent(given[place[0]], place[1:]) if len(place) > 1 else given


def _checked_names(settings: Settings, problems: Problems) -> Settings:
    """Refuse names that cannot be a file's or a variable's, and options that their feature does not read."""
    for section, names in (("models", settings.models), ("features", settings.features or {})):
        for name in names:
            if not re.fullmatch(r"[^\W_][\w.-]{0,63}", name):
                problems.add(f"{FILE}, {section}.{name}", "use up to 64 letters, digits, '_', '-' and '.' in a name.")
        if len({name.casefold() for name in names}) < len(names):
            problems.add(f"{FILE}, {section}", "two names differ only in case, which some disks ignore. Rename one.")
    for name in settings.models:
        if name.endswith(UNTRAINED) and name.removesuffix(UNTRAINED) in settings.models:
            problems.add(f"{FILE}, models.{name}", "the lake has this name for another model's baseline. Rename it.")
    features = {}
    for name, entry in (settings.features or {}).items():
        with problems.at(f"{FILE}, features.{name}"):
            _check_feature(name, entry)
            features[name] = entry
    if settings.features == {}:
        problems.add(f"{FILE}, features", "name at least one feature, or leave the setting out.")
    if not settings.trf.surrogates:
        problems.add(f"{FILE}, trf.surrogates", "a study's tests need surrogates. Give at least 1.")
    if (start := settings.stats.starting_model) not in (None, *settings.models):
        problems.add(f"{FILE}, stats.starting_model", f"no such model. {suggest(str(start), settings.models)}")
    return settings.model_copy(update={"features": None if settings.features is None else features})


def _check_feature(name: str, entry: FeatureSettings) -> None:
    if entry.column is None and name not in BUILT_IN:
        raise InputError(f"no such built-in feature. {suggest(name, BUILT_IN)} One of your own needs a 'column'.")
    if name in RESERVED or name.endswith("_band"):
        raise InputError("the lake uses this name for something else. Rename the feature.")
    options = ("column", "sfreq", "kind") if entry.column else BUILT_IN[name].options
    if unread := sorted(entry.model_fields_set - set(options)):
        raise InputError(f"this feature has no option {listing(unread)}. Its options are: {listing(options)}.")
    if entry.column and entry.sfreq is None:
        raise InputError("'sfreq' is missing. Give the arrays' sampling rate in Hz.")
