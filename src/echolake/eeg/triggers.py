"""Find the trigger codes of a recording, at its native rate."""

import re

import mne
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from echolake.eeg.samples import blocks


def code_of(text: str) -> str:
    """A trigger as it is compared: a stimulus marker's number, or else its whole text.

    >>> code_of("Stimulus/S 12"), code_of("012"), code_of("12.0"), code_of("Response/R 12")
    ('12', '12', '12', 'Response/R 12')
    """
    number = re.fullmatch(r"(?:Stimulus/)?S?\s*(\d+)(?:\.0+)?", text.strip())
    return str(int(number[1])) if number else text.strip()


def steps(status: NDArray) -> tuple[NDArray, NDArray]:
    """The first sample and the settled value of each trigger on a status line.

    A value that lasts one sample beside another trigger is the line on its way up or down. The line is idle
    at 0, and at its first value if that is also its commonest. If it is never idle, how it starts is no event.

    >>> steps(np.array([0, 0, 4, 5, 5, 1, 0, 0, 7, 0]))
    (array([2, 8]), array([5, 7]))
    """
    starts = np.flatnonzero(np.diff(status, prepend=status[0] - 1))
    values, lengths = status[starts], np.diff(starts, append=len(status))
    active = values != 0
    if lengths[values == values[0]].sum() > len(status) / 2:
        active &= values != values[0]
    active[0] &= active.size > active.sum()
    before, after = np.append(False, active[:-1]), np.append(active[1:], False)
    settling = active & (lengths == 1) & (before | after)
    events = np.flatnonzero(active & ~settling)
    rising = np.append(False, settling[:-1])[events]
    return starts[events] - rising, values[events]


def find_triggers(raw: mne.io.BaseRaw, mask: int = 0xFFFF) -> pd.DataFrame:
    """All events of the status channel and the annotations: `onset` in seconds from the first sample, `code`."""
    sfreq = raw.info["sfreq"]
    events = [
        (onset - raw.first_time, code_of(text))
        for onset, text in zip(raw.annotations.onset, raw.annotations.description, strict=True)
    ]
    lines = [raw.ch_names[index] for index in mne.pick_types(raw.info, stim=True, exclude=())]
    if lines:
        line = next((name for name in ("STI101", "STI 014") if name in lines), lines[0])
        samples, values = steps(
            np.concatenate([np.rint(own[0]).astype(np.int64) & mask for own in blocks(raw, [line])])
        )
        events += [(sample / sfreq, str(value)) for sample, value in zip(samples, values, strict=True)]
    table = pd.DataFrame(sorted(events), columns=["onset", "code"]).astype({"onset": float})
    # Some files note each trigger twice, on the line and as an annotation.
    echo = table.groupby("code")["onset"].diff() < 2 / sfreq
    return table[~echo].reset_index(drop=True)
