"""Clean a continuous recording: 128 Hz, 0.5-30 Hz, reference, EOG regression, ICA and clipping."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import mne
import numpy as np
import scipy.linalg
import scipy.signal
from numpy.typing import NDArray

from echolake.clock import resample
from echolake.eeg import components, gaps, samples
from echolake.eeg.channels import Channels, assign
from echolake.eeg.spectra import density
from echolake.schemas.problems import InputError, listing
from echolake.schemas.settings import WORKING_RATE, EegSettings

FIR_ORDER = 768
FIR_BAND = (0.5, 30.0)
WILD, FLAT = 10.0, 1e-3  # a bad channel's standard deviation, over the median channel's


@dataclass(frozen=True)
class Cleaned:
    """Channels go by their names in `raw`."""

    raw: mne.io.BaseRaw  # the scalp channels at 128 Hz, less the bad ones that could not be interpolated
    bad: dict[str, str]  # and why: "marked", "gaps", "flat" or "wild"
    components: list[components.Component]
    clipped: float  # share of the samples
    gaps: list[gaps.Gap]
    spectra: NDArray  # (before or after, frequency): the median good channel's µV²/Hz, against the same reference


def clean(
    raw: mne.io.BaseRaw, settings: EegSettings = EegSettings(), seed: int = 0, chosen: Mapping[int, bool] | None = None
) -> Cleaned:
    """Clean a recording, which is left as it is. With `settings.clean` off, only bad channels are dealt with.

    `chosen` says whether to remove the components with these numbers, whatever the rules would do.
    """
    channels, holes = assign(raw.info, settings), list[gaps.Gap]()
    info = _info(raw, channels)
    names, sfreq = info["ch_names"], raw.info["sfreq"]
    streamed = gaps.bridged((own.T for own in samples.blocks(raw, names)), names, sfreq, holes)
    data = resample(streamed, sfreq, WORKING_RATE).T
    filtered = _fir(data)
    bad = _bad_channels(info, np.array([row.std() for row in filtered]), data.shape[1], channels, holes)
    good = np.flatnonzero([name not in bad for name in channels.scalp])
    reference = [names.index(name) for name in channels.reference] or good
    if settings.clean:
        _rereference(data, reference)
    before, parts, clipped = _spectrum(data, good), [], 0.0
    if settings.clean:
        _rereference(data := filtered, reference)
        _regress_eog(data, [names.index(name) for name in channels.eog if name not in bad])
        _silence(data, names, holes, channels)
    del filtered
    if settings.clean or chosen:
        parts = components.remove(data, good, names, settings.ica_components * settings.clean, seed, chosen or {})
    if settings.clean and settings.clip:
        clipped = float(np.mean([_clip(data[row], settings.clip) for row in good]))
    spectra = np.array([before, _spectrum(data, good) if settings.clean else before])

    info["bads"] = list(bad)
    work = mne.io.RawArray(
        data[: len(channels.scalp)], mne.pick_info(info, range(len(channels.scalp))), verbose="error"
    )
    _interpolate(work, channels)
    work.rename_channels({name: channels.scalp[name] for name in work.ch_names})
    return Cleaned(
        work,
        {channels.scalp[name]: reason for name, reason in bad.items() if name in channels.scalp},
        [own._replace(pattern={channels.scalp[name]: value for name, value in own.pattern.items()}) for own in parts],
        clipped,
        [own._replace(channel=channels.scalp.get(own.channel, own.channel)) for own in holes],
        spectra,
    )


def _info(raw: mne.io.BaseRaw, channels: Channels) -> mne.Info:
    """Of the channels that are used, at the working rate. Those of the scalp come first."""
    names = list(dict.fromkeys([*channels.scalp, *channels.reference, *channels.eog]))
    info = mne.create_info(names, WORKING_RATE, "eeg")
    info["bads"] = [name for name in raw.info["bads"] if name in names]
    if np.isfinite(channels.positions).any():
        places = dict(zip(channels.scalp, channels.positions, strict=True))
        places = {name: place for name, place in places.items() if np.isfinite(place).all()}
        info.set_montage(
            mne.channels.make_dig_montage(places, coord_frame="head"), on_missing="ignore", verbose="error"
        )
    return info


def _fir(data: NDArray) -> NDArray:
    """The linear-phase Hamming filter of MATLAB's `fir1(768, [0.5 30] / 64)`, with its delay compensated."""
    taps = scipy.signal.firwin(FIR_ORDER + 1, FIR_BAND, pass_zero=False, fs=WORKING_RATE)
    ramp, filtered = np.linspace(-1, 1, data.shape[1] + FIR_ORDER), np.empty(data.shape)
    for row, target in zip(data, filtered, strict=True):
        padded = np.pad(row, FIR_ORDER // 2, "reflect", reflect_type="odd")
        # The stop band lets through a part in a thousand of an electrode's offset, which would dwarf the EEG.
        padded -= padded.mean() + ramp * (padded @ ramp / (ramp @ ramp))
        target[:] = scipy.signal.oaconvolve(padded, taps, "valid")
    return filtered


def _bad_channels(
    info: mne.Info, deviations: NDArray, length: int, channels: Channels, holes: list[gaps.Gap]
) -> dict[str, str]:
    """Each with its fault. Eye channels are large by nature, so they are never wild."""
    typical = np.median(deviations[: len(channels.scalp)])
    if not typical > 1e-20:
        raise InputError("most of its channels are flat or not numbers. Is it the right file?")
    missing, bad = gaps.missing(holes, info.ch_names, 0, length / WORKING_RATE), {}
    for name, ratio, lacking in zip(info.ch_names, deviations / typical, missing - np.median(missing), strict=True):
        faults = {
            "marked": name in info["bads"] or name in channels.bad,
            "gaps": lacking > gaps.MOST_MISSING,
            # A flat reference channel is the one that the amplifier referred to, and as good as any.
            "flat": ratio < FLAT and name not in channels.reference,
            "wild": ratio > WILD and name not in channels.eog,
        }
        if any(faults.values()) and name not in channels.good:
            bad[name] = max(faults, key=faults.__getitem__)
    if faulty := [f"{name} is bad ({bad[name]})" for name in channels.reference if name in bad]:
        raise InputError(f"its reference channel {listing(faulty)}. Name others in eeg.reference.")
    if set(channels.scalp) <= set(bad):
        raise InputError("all of its scalp channels are marked bad. Is it the right file?")
    return bad


def _spectrum(data: NDArray, rows: NDArray) -> NDArray:
    return 1e12 * np.median([density(data[row]) for row in rows], axis=0)


def _silence(data: NDArray, names: list[str], holes: list[gaps.Gap], channels: Channels) -> None:
    """Referencing has put the other electrodes' signal into a gap, and a reference's gap into all channels."""
    for gap in holes:
        rows = slice(None) if gap.channel in channels.reference else names.index(gap.channel)
        data[rows, int(gap.start * WORKING_RATE) : math.ceil(gap.end * WORKING_RATE)] = 0


def _interpolate(work: mne.io.BaseRaw, channels: Channels) -> None:
    """Bad channels are made anew from those with a place, or else dropped."""
    unplaced = [name for name, place in zip(channels.scalp, channels.positions, strict=True) if np.isnan(place).any()]
    bad = work.info["bads"]
    if set(bad) - set(unplaced) and len(set(work.ch_names) - {*bad, *unplaced}) >= 8:
        sphere = (0.0, 0.0, 0.04)  # the centre of a typical head, in head coordinates
        work.interpolate_bads(origin=sphere, exclude=unplaced, verbose="error")
    if work.info["bads"]:
        work.drop_channels(work.info["bads"])


def _rereference(data: NDArray, rows: Iterable[int]) -> None:
    weights = np.bincount(list(rows), minlength=len(data))
    data -= (weights / weights.sum()) @ data


def _regress_eog(data: NDArray, eyes: list[int]) -> None:
    """Subtract each channel's least-squares fit on the eye channels, which may be collinear."""
    if eyes:
        basis = scipy.linalg.orth((data[eyes] - data[eyes].mean(axis=1, keepdims=True)).T, rcond=1e-6).T.copy()
        for row, weights in zip(data, data @ basis.T, strict=True):
            row -= weights @ basis


def _clip(row: NDArray, factor: float) -> float:
    """Clip a channel at `factor` times its median absolute amplitude. Returns the share clipped."""
    sizes = np.abs(row)
    limit = factor * np.median(sizes, overwrite_input=True)
    np.clip(row, -limit, limit, out=row)
    return np.count_nonzero(sizes > limit) / len(row)
