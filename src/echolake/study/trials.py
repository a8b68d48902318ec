"""Where the rows of trials come from: a table, or the files that match a pattern."""

import glob
import re
from collections.abc import Collection, Iterator
from pathlib import Path

from echolake.lake.fingerprint import parts, relative
from echolake.lake.store import Store
from echolake.schemas.problems import InputError, Problems, suggest
from echolake.schemas.settings import Settings
from echolake.study.cells import locate
from echolake.study.rows import FOUND
from echolake.study.settings import FILE, table_path
from echolake.tables import Table, read_table

_WILDCARDS = re.compile(r"(\{participant\}|\{stimulus\}|\*)")


def is_pattern(settings: Settings) -> bool:
    return bool(_WILDCARDS.search(settings.trials))


def tables_of(root: Path, settings: Settings) -> list[Path]:
    """The files of the study's tables, of which a pattern leaves one."""
    names = [settings.stimuli] if is_pattern(settings) else [settings.stimuli, settings.trials]
    return [locate(name, root, needed=False) for name in names]


def trial_table(
    root: Path,
    settings: Settings,
    trusted: Collection[str] = (),
    without: Collection[str] = (),
    problems: Problems | None = None,
) -> tuple[Table, Path]:
    """The rows of all participants but the excluded and those in `without`, and the file from which paths start."""
    if is_pattern(settings):
        path = root / FILE
        rows = _recorded(root) if "eeg" in trusted else _matching(root, settings.trials)
        table = Table(["participant", "eeg", "stimulus"], dict(enumerate(rows)), decimal_comma=False)
        if not table.rows:
            raise InputError(f"{FILE}, trials: no file matches '{settings.trials}'. Paths start from {root}.")
    else:
        path = table_path(root, settings, "trials")
        table = read_table(path, "participant")
        if "eeg" not in table.columns:
            raise InputError(f"{path.name} has no column 'eeg'. Add it, with each trial's recording.")
    names = {cells.get("participant", "") for cells in table.rows.values()}
    excluded = {name for name, own in settings.participants.items() if own.exclude}
    for name in settings.participants if problems and not (is_pattern(settings) and "eeg" in trusted) else ():
        if problems and name not in names:
            problems.add(f"{FILE}, participants.{name}", f"no such participant. {suggest(name, sorted(names))}")
    if names and names <= excluded:
        raise InputError(f"{FILE}, participants: everyone is excluded. Keep someone.")
    kept = {line: cells for line, cells in table.rows.items() if cells.get("participant") not in {*without, *excluded}}
    return Table(table.columns, kept, table.decimal_comma), path


def _matching(root: Path, pattern: str) -> Iterator[dict[str, str]]:
    if "{participant}" not in pattern:
        raise InputError(f"{FILE}, trials: a pattern needs {{participant}}, as in 'raw/{{participant}}.bdf'.")
    pieces = _WILDCARDS.split(Path(pattern.replace("\\", "/")).expanduser().as_posix())
    wild, exact = "", ""
    for index, piece in enumerate(pieces):
        wild += "*" if index % 2 else glob.escape(piece)
        if piece == "*" or not index % 2:
            exact += "[^/]*" if piece == "*" else re.escape(piece)
        else:
            exact += f"(?P={piece[1:-1]})" if piece in pieces[:index] else f"(?P<{piece[1:-1]}>[^/]+?)"
    # Unlike pathlib's, this glob passes over hidden files, such as rsync's unfinished ones.
    names = sorted(glob.glob(wild, root_dir=root))  # noqa: PTH207
    found = {root / name: match for name in names if (match := re.fullmatch(exact, Path(name).as_posix()))}
    later_parts = {part for path in found if path.is_file() for part in parts(path) if part.name != path.name}
    for path, match in found.items():
        if path.is_file() and path not in later_parts:
            yield match.groupdict() | {"eeg": str(path), FOUND: relative(path, root)}


def _recorded(root: Path) -> Iterator[dict[str, str]]:
    """What the pattern matched when the lake's EEG was made."""
    marks = Store(root / "lake", "eeg").marks()
    if not marks:
        raise InputError("--from takes the participants from lake/eeg.zarr. Get it with `dvc pull lake/eeg.zarr`.")
    for participant, mark in marks.items():
        for index, recording in enumerate(mark["inputs"]["recordings"]):
            for stimulus, *_ in recording["rows"]:
                row = {"participant": participant, "eeg": f"{index:06}/{recording['name']}", FOUND: "lake/eeg.zarr"}
                yield row | ({"stimulus": stimulus} if stimulus else {})
