"""A participant's file in the Continuous-event Neural Data format (CND), as one recording."""

from pathlib import Path
from typing import Any

import mne
import numpy as np
from numpy.typing import NDArray

from echolake.schemas.problems import InputError, reading

_RADIUS = 0.095  # metres, of a typical head


def cells(value: Any) -> list[Any]:
    """A MATLAB cell array as a list, also where it has only one cell."""
    return value if isinstance(value, list) else [value]


def _external(struct: dict[str, Any]) -> dict[str, list[NDArray]]:
    """Each external channel's trials."""
    found: dict[str, list[NDArray]] = {}
    for group in cells(struct.get("extChan", [])):
        if isinstance(group, dict):
            trials = [np.reshape(own, (len(own), -1)) for own in cells(group["data"])]
            count, title = trials[0].shape[1], str(group.get("description", "")).lower()
            for index in range(count):
                mastoid = "mastoid" in title and count == 2
                name = f"M{index + 1}" if mastoid else f"{'EOG' if 'eog' in title else 'EXG'}{len(found) + 1}"
                found[name] = [own[:, index] for own in trials]
    return found


def _montage(places: dict[str, Any], names: list[str]) -> mne.channels.DigMontage | None:
    """EEGLAB's x points to the nose and its y to the left ear, on a sphere of any size."""
    columns = [[own if np.size(own) else np.nan for own in cells(places.get(axis, []))] for axis in "YXZ"]
    if any(len(own) != len(names) for own in columns):
        return None
    xyz = np.array(columns, float).T * [-1, 1, 1]
    known = {name: own for name, own in zip(names, xyz, strict=True) if np.linalg.norm(own) > 0}
    positions = {name: _RADIUS * own / np.linalg.norm(own) + [0, 0, 0.04] for name, own in known.items()}
    return mne.channels.make_dig_montage(positions, coord_frame="head") if positions else None


def as_recording(struct: dict[str, Any], path: Path) -> mne.io.BaseRaw:
    """The trials end to end, each announced by its number. The values are taken to be microvolts."""
    if not {"data", "fs"} <= struct.keys():
        raise InputError(f"{path} holds a structure without CND's 'data' and 'fs'. Save a plain array, or CND.")
    with reading(path, "CND"):
        trials, external = [np.reshape(own, (len(own), -1)) for own in cells(struct["data"])], _external(struct)
        sfreq, places, count = float(struct["fs"]), struct.get("chanlocs"), trials[0].shape[1]
        places = places if isinstance(places, dict) else {}
        names = [str(own) for own in cells(places.get("labels", []))][:count] or [f"ch{n + 1}" for n in range(count)]
        starts = np.cumsum([0, *map(len, trials)])
        data = np.empty((count + len(external), starts[-1]))
        for index, (start, trial) in enumerate(zip(starts, trials, strict=False)):
            part = np.column_stack([trial, *(own[index] for own in external.values())]).T * 1e-6
            # An electrode drifts between trials, and a step would ring in the filters.
            step = np.nan_to_num(part[:, :1] - data[:, start - 1 : start]) if start else 0
            data[:, start : start + len(trial)] = part - step
        raw = mne.io.RawArray(data, mne.create_info([*names, *external], sfreq, "eeg"), verbose="error")
        raw.set_montage(_montage(places, names), on_missing="ignore", verbose="error")
        onsets = (starts[:-1] + int(struct.get("paddingStartSample", 0))) / sfreq
        return raw.set_annotations(mne.Annotations(onsets, 0, [str(own + 1) for own in range(len(trials))]))
