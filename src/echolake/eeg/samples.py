"""Stream a recording's samples."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import mne
import numpy as np
from numpy.typing import NDArray

from echolake.schemas.problems import reading

_BLOCK_VALUES = 2**21
_STATUS_BITS = 2**17 - 1  # those that MNE keeps of BioSemi's status channel


def blocks(raw: mne.io.BaseRaw, names: Sequence[str]) -> Iterator[NDArray]:
    """Consecutive blocks (channel, time), as `raw.get_data` gives them."""
    with reading("the recording", "EEG"):
        if _is_plain_bdf(raw, names):
            yield from _from_bdf(raw, names)
            return
        step = _BLOCK_VALUES // len(names)
        for start in range(0, raw.n_times, step):
            yield raw.get_data(list(names), start, min(start + step, raw.n_times), verbose="error")


def _is_plain_bdf(raw: mne.io.BaseRaw, names: Sequence[str]) -> bool:
    """One whole file that is still on disk, and has these channels at its highest rate."""
    header = raw._raw_extras[0]
    if raw.preload or len(raw.filenames) != 1 or header.get("subtype") != "bdf" or raw._projector is not None:
        return False
    sizes = header["n_samps"][header["sel"][raw._read_picks[0][[raw.ch_names.index(name) for name in names]]]]
    return bool(raw.n_times == header["nsamples"] and (sizes == header["max_samp"]).all())


def _from_bdf(raw: mne.io.BaseRaw, names: Sequence[str]) -> Iterator[NDArray]:
    """MNE decodes all channels of a record to give one, and takes nine passes over the samples where two will do."""
    header, size = raw._raw_extras[0], int(raw._raw_extras[0]["max_samp"])
    places = [raw.ch_names.index(name) for name in names]
    picks = raw._read_picks[0][places]
    starts = 3 * np.cumsum([0, *header["n_samps"]])
    units = header["units"][picks] * raw._cals[places]
    gains, offsets = header["cal"][picks] * units, header["offsets"][picks] * units
    records, step = raw.n_times // size, max(1, _BLOCK_VALUES // max(len(names), 8) // size)
    # Of each record only the wanted stretch is read, which for the triggers is a hundredth of the file.
    # Each sample is taken with the byte before it as 32 bits, whose shift then extends the sign.
    own = starts[header["sel"][picks]]
    begin, width = header["data_offset"] + own.min() - 1, np.ptp(own) + 3 * size + 1
    buffer = np.empty((step, width), np.uint8)
    with Path(raw.filenames[0]).open("rb") as file:
        for first in range(0, records, step):
            count = min(step, records - first)
            for number, record in enumerate(buffer[:count], first):
                file.seek(begin + number * starts[-1])
                if file.readinto(record.data) < width:
                    raise EOFError("it was cut short while it was read")
            block = np.empty((len(names), count * size))
            for row, pick, start, gain, offset in zip(block, picks, own - own.min(), gains, offsets, strict=True):
                words = np.ndarray((count, size), "<i4", buffer, start, (width, 3))
                np.multiply((words >> 8).ravel(), gain, out=row)
                row += offset
                if pick in header["stim_channel_idxs"]:
                    row[:] = row.astype(int) & _STATUS_BITS
            yield block
