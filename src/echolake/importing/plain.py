"""A folder of recordings and stimuli, laid out in any way."""

import re
from collections import Counter
from pathlib import Path

from echolake import eeg
from echolake.eeg.reading import BARE_SUFFIXES, RAW_SUFFIXES
from echolake.importing import files
from echolake.importing.drafts import Draft
from echolake.lake.fingerprint import parts
from echolake.schemas.ordering import in_order
from echolake.schemas.problems import InputError, listing

_PERSON = re.compile(r"(?<![a-z])(?:participant|subject|subj|sub|pp|vp|p|s)[-_ ]?\d+", re.IGNORECASE)
_NOISE = {"noise", "noises", "babble", "masker", "maskers"}


def fits(folder: Path) -> bool:
    return True


def _recordings(found: list[Path]) -> list[Path]:
    """Bare arrays count only where there is nothing else, since they are as often features or results."""
    for suffixes in (RAW_SUFFIXES, BARE_SUFFIXES):
        if paths := [path for path in found if path.name.lower().endswith(suffixes)]:
            later = {part for path in paths for part in parts(path) if part != path}
            return [path for path in paths if path not in later]
    return []


def _played(recording: Path, sounds: dict[Path, str]) -> str | None:
    """The stimulus whose name stands in the recording's, apart from the participant's."""
    text = " ".join(["", *files.tokens(_PERSON.sub(" ", recording.stem, 1)), ""])
    found = [name for name in sounds.values() if not name.isdigit() and " ".join(["", *files.tokens(name), ""]) in text]
    return max(found, key=len, default=None)


def _participant(recording: Path, folder: Path, stimulus: str | None, unique: str) -> str:
    """The first name such as P07 or sub-01 in the path. Without one, only trials can be of one person."""
    for part in recording.relative_to(folder).parts:
        if match := _PERSON.search(part):
            return match[0]
    if not stimulus:
        return unique
    return re.sub(f"(?i){re.escape(stimulus)}", "", recording.stem).strip("-_ ") or recording.parent.name


def _note_triggers(draft: Draft, recording: Path) -> None:
    try:
        counts = Counter(eeg.find_triggers(eeg.read(recording))["code"])
    except InputError:
        counts = Counter()
    if not counts:
        draft.note(
            f"{recording.name} shows no triggers. In trials.tsv, give each trial a row with its stimulus and onset."
        )
        return
    codes = listing((code + f" ({counts[code]} times)" * (counts[code] > 1) for code in in_order(counts)), most=60)
    draft.note(f"Which trigger announces which stimulus: fill the column 'trigger'. {recording.name} has {codes}.")
    for row in draft.stimuli:
        row["trigger"] = ""


def fill(draft: Draft, folder: Path) -> None:
    draft.kind, found = "a folder of recordings and stimuli", files.walk(folder)
    if not (recordings := _recordings(found)):
        raise InputError(f"{folder} holds no recordings. They end in: {' '.join(RAW_SUFFIXES + BARE_SUFFIXES)}")
    sounds = [path for path in found if path.suffix.lower() in files.SOUNDS]
    sounds = sounds or [path for path in found if path.suffix.lower() in files.VIDEOS]
    noises = [
        path
        for path in sounds
        if files.tokens(path.stem)[:1] in [[own] for own in _NOISE] or path.parent.name.casefold() in _NOISE
    ]
    names = files.names_of(path for path in sounds if path not in noises)
    draft.stimuli = [{"stimulus": name, "condition": "", "speech": path} for path, name in names.items()]
    files.add_companions(draft, found, "speech")
    if not names:
        draft.note("It holds no sounds. Give each stimulus a row in stimuli.tsv.")
    else:
        draft.note("The conditions: fill the column 'condition'. A sound that was played in two needs two rows.")
    if noises:
        draft.note(
            f"Which noise went with which speech, of {listing(own.name for own in noises)}: fill 'noise' and 'snr'."
        )
        draft.stimuli = [row | {"noise": "", "snr": ""} for row in draft.stimuli]
    used = {row.get("video") for row in draft.stimuli}
    if videos := [path.name for path in found if path.suffix.lower() in files.VIDEOS and path not in used]:
        draft.note(f"Which video was shown with which speech, of {listing(videos)}: fill 'video'.")
        draft.stimuli = [{**row, "video": row.get("video", "")} for row in draft.stimuli]

    for recording, unique in files.names_of(recordings).items():
        stimulus = _played(recording, names)
        row = {"participant": _participant(recording, folder, stimulus, unique), "eeg": recording}
        draft.trials.append(row | {"stimulus": stimulus or "", "onset": ""})
    counts = Counter(row["participant"] for row in draft.trials)
    people = listing(name + f" ({counts[name]} files)" * (counts[name] > 1) for name in in_order(counts))
    draft.note(f"Participants are named by their files: {people}.")
    if any(row["stimulus"] for row in draft.trials):
        draft.note("A recording that is named after a stimulus is taken to start with it. If not, fill 'onset'.")
    if recordings[0].name.lower().endswith(BARE_SUFFIXES):
        draft.settings["eeg"] = {"sfreq": None}
        draft.note("The arrays' sampling rate and channel names: set eeg.sfreq, and for scalp maps eeg.channels.")
    if continuous := [row["eeg"] for row in draft.trials if not row["stimulus"]]:
        _note_triggers(draft, continuous[0])
    draft.note("How long after its trigger a sound began: set eeg.latency, if you have measured it.")
