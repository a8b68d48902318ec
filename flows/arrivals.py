"""Tell the files that have arrived from those that are still being copied."""

import contextlib
import time
from pathlib import Path

from echolake.flows.graph import STAGES
from echolake.lake.fingerprint import paths_in, relative, stamps
from echolake.lake.store import Store
from echolake.schemas.problems import InputError, Problems
from echolake.study.cells import locate
from echolake.study.loading import stimuli_of
from echolake.study.settings import FILE, read_settings
from echolake.study.trials import tables_of, trial_table

# The stamps of each file, by its participant, or by none if it is the whole study's.
_Snapshot = dict[tuple[str | None, Path], list[list[int]]]


def unsettled(root: Path, settle: float) -> dict[str | None, list[str]]:
    """The files that change within `settle` seconds, and the recordings that are listed but not there yet.

    They are given by participant, for those who are new to the lake. Any other file stands under none: the study
    cannot do without it.
    """
    before = _snapshot(root)
    newest = max((changed for own in before.values() for *_, changed in own), default=0) / 1e9
    time.sleep(min(settle, max(0, newest + settle - time.time())))
    after = _snapshot(root)
    eeg = Store(root / "lake", "eeg")
    known = {*eeg.labels()} if eeg.marks() else set()
    found: dict[str | None, list[str]] = {}
    for participant, path in before | after:
        new = participant is not None and participant not in known
        now = after.get((participant, path))
        if before.get((participant, path)) != now or (new and not now):
            found.setdefault(participant if new else None, []).append(relative(path, root))
    return found


def _snapshot(root: Path) -> _Snapshot:
    """Whatever cannot be read is passed over here: if it stays so, the run names it."""
    files: list[tuple[str | None, Path]] = [(None, root / FILE)]
    with contextlib.suppress(InputError):
        settings = read_settings(root, Problems())
        models = [root / own for entry in settings.models.values() for own in (entry.source, entry.weights) if own]
        files += [(None, path) for path in [*tables_of(root, settings), *models]]
        files += [(None, path) for path in paths_in(stimuli_of(root, settings, Problems(), STAGES)[0])]
        table, path = trial_table(root, settings)
        rows = [cells for cells in table.rows.values() if "eeg" in cells]
        files += [(cells.get("participant"), locate(cells["eeg"], path.parent, needed=False)) for cells in rows]
    return {(participant, path): stamps(path) for participant, path in files}
