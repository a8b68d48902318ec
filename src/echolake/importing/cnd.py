"""A folder in the Continuous-event Neural Data format: `dataStim.mat`, and `dataSubN.mat` for each participant."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from echolake import media
from echolake.eeg.cnd import cells
from echolake.importing import files
from echolake.importing.drafts import Draft
from echolake.schemas.ordering import in_order
from echolake.schemas.problems import InputError, listing, reading
from echolake.schemas.tables import Stimulus
from echolake.study.settings import RESERVED

_LINGUISTIC = re.compile(r"word|phon|sem|surpris|lexic|syll|entropy", re.IGNORECASE)
# Names that the lake or the table of stimuli has a use for.
_TAKEN = {*RESERVED, *Stimulus.model_fields}


def _home(folder: Path) -> Path | None:
    return next((own for own in (folder, folder / "dataCND") if any(own.glob("dataStim*.mat"))), None)


def fits(folder: Path) -> bool:
    return _home(folder) is not None


def _by_feature(data: Any, count: int) -> list[list[Any]]:
    """MATLAB's cells (feature, trial), of which the reader drops a dimension that has only one."""
    rows = cells(data)
    return [rows] if count == 1 and not isinstance(rows[0], list) else [cells(own) for own in rows]


def fill(draft: Draft, folder: Path) -> None:
    draft.kind, home = "a CND folder", _home(folder) or folder
    if not (path := home / "dataStim.mat").is_file():
        raise InputError(f"{home} has stimuli for each participant apart, and --from needs one dataStim.mat for all.")
    stim = media.read_variable(path, "stim")
    with reading(path, "CND's stimuli"):
        titles, sfreq = [str(own) for own in cells(stim["names"])], float(stim["fs"])
        data = _by_feature(stim["data"], len(titles))
        numbers = np.ravel(stim.get("stimIdxs", np.arange(len(data[0])) + 1)).astype(int)
        labels, indices = cells(stim.get("condNames", "all")), np.ravel(stim.get("condIdxs", np.ones(len(numbers))))
        # Trials that repeat a stimulus stay apart, as one item.
        draft.stimuli = [
            {
                "stimulus": f"trial{trial}",
                "condition": labels[int(index) - 1],
                "item": f"item{number}",
                "trigger": trial,
            }
            for trial, (number, index) in enumerate(zip(numbers, indices, strict=True), 1)
        ]
        features: dict[str, Any] = {}
        for number, (title, arrays) in enumerate(zip(titles, data, strict=True), 1):
            name = "_".join(own for own in files.tokens(title) if own != "vectors")[:50] or "feature"
            name += f"_{number}" * (name in features or name in _TAKEN)
            kind = "linguistic" if _LINGUISTIC.search(title) else "acoustic"
            features[name] = {"column": name, "sfreq": sfreq, "kind": kind}
            for row, array in zip(draft.stimuli, arrays, strict=True):
                row[name] = draft.root / "stimuli" / f"{row['stimulus']}_{name}.npy"
                draft.arrays[row[name]] = np.asarray(array, np.float32)
    recordings = {match[1]: own for own in home.iterdir() if (match := re.fullmatch(r"dataSub(\w+)\.mat", own.name))}
    if not recordings:
        raise InputError(f"{home} holds no recordings such as dataSub1.mat.")
    draft.trials = [{"participant": name, "eeg": recordings[name]} for name in in_order(recordings)]
    draft.settings["features"] = features
    kinds = listing(f"{name} ({own['kind']})" for name, own in features.items())
    draft.note(f"Each feature's kind is a guess from its name: {kinds}. Remove those that you do not want fitted.")
    draft.note("CND holds no sound. For networks, add each stimulus's file as the column 'audio'.")
    draft.note("The EEG is taken to be raw, in microvolts. If it is cleaned already, set eeg.clean: false.")
