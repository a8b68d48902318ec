"""Which channels lie on the scalp, what they are called and where they are."""

import re
from dataclasses import dataclass
from functools import cache

import mne
import numpy as np
from numpy.typing import NDArray

from echolake.schemas.problems import InputError, suggest
from echolake.schemas.settings import EegSettings

_EYE = re.compile(r"EOG", re.IGNORECASE)
_EXTERNAL = re.compile(r"EOG|ECG|EKG|EMG|^(EXG|Erg|GSR|Resp|Plet|Temp|Aux|Status|Trig)|^M[12]$", re.IGNORECASE)
_EARS = ("A1", "A2")  # in a 10-20 cap
_DECORATION = re.compile(r"^EEG[ _-]*|[ _-]+(Ref|LE|AVG)$|\.+$", re.IGNORECASE)  # as in EDF's "EEG Fp1-Ref"


@dataclass(frozen=True)
class Channels:
    """A recording's channels by role, each under its name in the file."""

    scalp: dict[str, str]  # to the name in the lake
    positions: NDArray  # (scalp channel, xyz) in metres; NaN where unknown
    reference: list[str]  # none: the average of the scalp
    eog: list[str]
    others: list[str]  # which are not read
    bad: list[str]  # by the settings
    good: list[str]


@cache
def standard_positions(montage: str) -> dict[str, NDArray]:
    """The channels of one of MNE's caps, in head coordinates."""
    cap = mne.channels.make_standard_montage(montage)
    info = mne.create_info(cap.ch_names, 1.0, "eeg").set_montage(cap)
    return {channel["ch_name"]: channel["loc"][:3] for channel in info["chs"]}


def _cap(names: list[str], montage: str | None) -> dict[str, tuple[str, NDArray]]:
    """The standard name and place of each channel, if the names as a whole are those of a known cap."""
    if montage and montage not in (montages := mne.channels.get_builtin_montages()):
        raise InputError(f"eeg.montage names no cap that MNE knows. {suggest(montage, montages)}")
    sockets = [f"{chr(ord('A') + index // 32)}{index % 32 + 1}" for index in range(len(names))]
    biosemi = f"biosemi{len(names)}"
    if (len(names) in (32, 64, 128, 160, 256) or montage) and montage in (None, biosemi) and set(names) == set(sockets):
        return dict(zip(sockets, standard_positions(biosemi).items(), strict=True))
    known = {name.lower(): (name, place) for name, place in standard_positions(montage or "colin27_1005").items()}
    found = {name: known[plain] for name in names if (plain := _DECORATION.sub("", name).lower()) in known}
    if len({standard for standard, _ in found.values()}) == len(found) >= 0.75 * len(names):
        return found
    if montage:
        raise InputError(f"only {len(found)} of its {len(names)} channels are in {montage}. Correct eeg.montage.")
    return {}


def _named(wanted: tuple[str, ...], names: dict[str, str], setting: str) -> list[str]:
    for name in wanted:
        if name.lower() not in names:
            raise InputError(f"it has no channel '{name}', which {setting} names. {suggest(name, names.values())}")
    return [names[name.lower()] for name in wanted]


def assign(info: mne.Info, settings: EegSettings) -> Channels:
    """Tell scalp, reference and eye channels apart, by the settings, the file's types and the names."""
    types = dict(zip(info.ch_names, info.get_channel_types(), strict=True))
    names = {name.lower(): name for name in types}
    wanted, ignored = _named(settings.scalp, names, "eeg.scalp"), _named(settings.ignore, names, "eeg.ignore")
    electrodes = [
        name
        for name, kind in types.items()
        if name in wanted or (kind == "eeg" and name not in ignored and not _EXTERNAL.search(name))
    ]
    eyes = [name.lower() for name in settings.eog or ()]
    cap = _cap([name for name in electrodes if name.lower() not in eyes], settings.montage)
    names = {standard.lower(): name for name, (standard, _) in cap.items()} | names
    places = {own["ch_name"]: own["loc"][:3] for own in info["chs"] if np.linalg.norm(own["loc"][:3]) > 0}
    if cap:
        # Among a cap's names, an unknown one without a place is an extra electrode, such as one for the brainstem.
        ten_twenty = "cz" in names
        extra = {name for name in electrodes if name not in cap and name not in places}
        extra |= {name for name, (standard, _) in cap.items() if ten_twenty and standard in _EARS}
        electrodes = [name for name in electrodes if name in wanted or name not in extra]

    reference: list[str] = []
    if settings.reference is None:
        reference = [names["m1"], names["m2"]] if {"m1", "m2"} <= names.keys() else []
    elif settings.reference != ("average",):
        reference = _named(settings.reference, names, "eeg.reference")
    if settings.eog is None:
        eog = [name for name, kind in types.items() if (kind == "eog" or _EYE.search(name)) and name not in ignored]
    else:
        eog = _named(settings.eog, names, "eeg.eog")
    if not settings.clean:
        reference = []

    scalp = [name for name in electrodes if name not in reference + eog]
    if not scalp:
        raise InputError("it has no scalp EEG channel. Check its channel types, eeg.reference and eeg.eog.")
    if settings.clean and not reference and len(scalp) == 1:
        raise InputError("one channel cannot be referenced to its average. Set eeg.reference, or eeg.clean: false.")
    if settings.montage or places.keys().isdisjoint(scalp):
        places = {name: place for name, (_, place) in cap.items()}
    return Channels(
        {name: cap[name][0] if name in cap else name for name in scalp},
        np.array([places.get(name, np.full(3, np.nan)) for name in scalp]),
        reference,
        eog,
        [name for name, kind in types.items() if kind != "stim" and name not in (*scalp, *reference, *eog)],
        _named(settings.bad_channels, names, "bad_channels"),
        _named(settings.good_channels, names, "good_channels"),
    )
