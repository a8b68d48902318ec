"""A BIDS data set: its recordings, and the channels and events of their sidecars."""

import json
from collections import defaultdict
from pathlib import Path
from typing import Any

from echolake.importing import events, files
from echolake.importing.drafts import Draft
from echolake.importing.events import Run
from echolake.schemas.ordering import in_order
from echolake.schemas.problems import InputError, listing, reading
from echolake.tables import read_table, read_text

_RECORDINGS = (".vhdr", ".bdf", ".edf", ".set", ".fif")
_EYES = ("EOG", "HEOG", "VEOG")


def fits(folder: Path) -> bool:
    return (folder / "dataset_description.json").is_file()


def _runs(draft: Draft, folder: Path) -> list[Run]:
    """A data set that was cloned without its large files has only their sidecars, or links that lead nowhere."""
    import mne
    from mne_bids import find_matching_paths

    with reading(folder, "a BIDS data set"), mne.use_log_level("error"):
        paths = find_matching_paths(folder, datatypes="eeg", suffixes=["eeg", "events", "channels"], ignore_nosub=True)
        stems = {own.copy().update(suffix="eeg", extension=None).basename: own for own in paths}
        runs = []
        for stem in in_order(stems):
            path = stems[stem]
            named = [path.directory / f"{stem}{suffix}" for suffix in _RECORDINGS]
            recording = next((own for own in named if own.is_symlink() or own.exists()), None)
            # A sidecar that several runs inherit is no run itself.
            entities = {*stem.split("_")}
            if recording or not any(entities < {*other.split("_")} for other in stems):
                channels, table, facts = (
                    path.find_matching_sidecar(suffix, extension, on_error="ignore")
                    for suffix, extension in (("channels", ".tsv"), ("events", ".tsv"), ("eeg", ".json"))
                )
                label = "-".join(filter(None, [path.task, path.run]))
                runs.append(Run(path.subject, recording or named[0], label, path.run, channels, table, _facts(facts)))
    if not runs:
        raise InputError(f"{folder} is a BIDS data set without EEG. Name another.")
    if absent := [run.recording.name for run in runs if not run.recording.exists()]:
        draft.note(
            f"Recordings that are not there, so that their suffix may be wrong: {listing(absent, 3)}. Fetch them."
        )
    return runs


def _facts(path: Path | None) -> dict[str, Any]:
    with reading(path or "", "JSON"):
        return dict(json.loads(read_text(path))) if path else {}


def _channels(draft: Draft, runs: list[Run]) -> None:
    """A channel that is bad in one of a participant's runs counts as bad in all."""
    found: dict[str, dict[str, list[str]]] = {name: defaultdict(list) for name in ("eog", "ignore", "bad_channels")}
    for run in runs:
        for cells in read_table(run.channels, "name").rows.values() if run.channels else ():
            kind = cells.get("type", "EEG").upper()
            roles = {
                "eog": kind in _EYES,
                "ignore": kind not in ("EEG", "TRIG", *_EYES),
                "bad_channels": cells.get("status", "").lower() == "bad" and kind in ("EEG", *_EYES),
            }
            for role in filter(roles.get, roles):
                found[role][run.participant].append(cells.get("name", ""))
    for role, names in found.items():
        draft.for_each(role, {run.participant: in_order(names[run.participant]) for run in runs})
    if any(any(run.recording.parent.glob("*_electrodes.tsv")) for run in runs):
        draft.note("electrodes.tsv is not read. If `check` finds no positions, name the cap in eeg.montage.")


def fill(draft: Draft, folder: Path) -> None:
    draft.kind, runs = "a BIDS data set", _runs(draft, folder)
    _channels(draft, runs)
    material = files.walk(folder / "stimuli")
    events.fill(draft, runs, folder / "stimuli", material)
    files.add_companions(draft, material, "audio")
    draft.note(
        "The reference: without eeg.reference, it is M1 and M2 where a recording has them, and else the average."
    )
    draft.note("How long after its event a sound began: set eeg.latency, if the data set's authors give it.")
