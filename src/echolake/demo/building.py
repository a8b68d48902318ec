"""Write the demo's inputs, and compare its results with what was planted."""

import csv
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import soundfile
import xarray as xr

from echolake import features, media, simulate
from echolake.lake.store import Store
from echolake.schemas.problems import InputError
from echolake.schemas.tables import Sound
from echolake.seeds import generator
from echolake.simulate.responses import Drivers
from echolake.tables import read_text

PARTICIPANTS = 16
MICROVOLTS = 0.65  # of each feature's response, which gives a held-out r of about 0.1
SNR = 5.0
FOLDER = "simulated"
OUTPUTS = ("stimuli.tsv", "trials.tsv", FOLDER)

_HERE = Path(__file__).parent
_DRAFT = ".simulated-draft"


def build(root: Path, say: Callable[[str], object] = print, listeners: int = PARTICIPANTS, texts: int = 8) -> None:
    """Write whatever the demo in `root` lacks. No file that exists is changed."""
    settings = read_text(_HERE / "study.yaml")
    if (root / "study.yaml").is_file():
        ours = read_text(root / "study.yaml").partition("\n")[0] == settings.partition("\n")[0]
    else:
        ours = not root.is_file() and not any((root / name).exists() for name in (*OUTPUTS, "lake", "results"))
    if not ours:
        raise InputError(f"{root} holds other work. Name a new folder for the demo.")
    root.mkdir(parents=True, exist_ok=True)
    if not (root / "study.yaml").exists():
        (root / "study.yaml").write_text(settings, encoding="utf-8")

    passages = read_text(_HERE / "passages.txt").splitlines()[:texts]
    participants = [f"sim{number:02}" for number in range(1, listeners + 1)]
    stimuli = _stimuli(len(passages))
    if not (root / FOLDER).is_dir():
        # The folder gets its name once it is whole.
        draft = root / _DRAFT
        shutil.rmtree(draft, ignore_errors=True)
        (draft / FOLDER).mkdir(parents=True)
        say("Speaking and aligning the passages (a first run downloads 1.1 GB of models)")
        drivers = _write_stimuli(draft, passages, stimuli)
        say(f"Simulating the EEG of {listeners} listeners")
        write_recordings(draft / FOLDER, participants, drivers, stimuli)
        (draft / FOLDER).rename(root / FOLDER)
        draft.rmdir()
    write_table(root / "stimuli.tsv", stimuli)
    write_table(root / "trials.tsv", [{"participant": name, "eeg": f"{FOLDER}/{name}.bdf"} for name in participants])


def _stimuli(passages: int) -> list[dict[str, str]]:
    """Each passage in the noise of its own scene, once with that scene's picture and once with the next one's."""
    return [
        {
            "stimulus": f"passage{number}_{condition}",
            "condition": condition,
            "speech": f"{FOLDER}/speech{number}.wav",
            "noise": f"{FOLDER}/noise{number}.wav",
            "snr": f"{SNR:g}",
            "video": f"{FOLDER}/scene{(number + turn - 1) % passages + 1}.mp4",
            "words": f"{FOLDER}/speech{number}.TextGrid",
            "transcript": f"{FOLDER}/speech{number}.txt",
            "trigger": str(100 * turn + number),
        }
        for turn, condition in enumerate(("congruent", "incongruent"))
        for number in range(1, passages + 1)
    ]


def _write_stimuli(root: Path, passages: Sequence[str], stimuli: Sequence[dict[str, str]]) -> dict[str, Drivers]:
    spoken = [simulate.speak(passage) for passage in passages]
    longest = max(len(audio) / sfreq for audio, sfreq in spoken)
    words = {}
    for scene, (row, passage, (audio, sfreq)) in enumerate(zip(stimuli, passages, spoken, strict=False)):
        soundfile.write(root / row["speech"], audio, sfreq)
        soundfile.write(root / row["noise"], simulate.scene_noise(len(audio) / sfreq, sfreq, scene), sfreq)
        simulate.write_scene_video(longest, scene, root / row["video"])
        (root / row["transcript"]).write_text(passage + "\n", encoding="utf-8")
        timed = features.align(audio, sfreq, passage)
        simulate.write_textgrid(timed, len(audio) / sfreq, root / row["words"])
        words[row["speech"]] = timed.assign(surprisal=features.surprisal(timed["word"].tolist(), passage))
    return {
        row["stimulus"]: simulate.drivers(
            media.read_sound(Sound(speech=root / row["speech"], noise=root / row["noise"], snr=SNR)),
            words[row["speech"]],
            root / row["video"],
        )
        for row in stimuli
    }


def write_recordings(
    folder: Path, participants: Sequence[str], drivers: dict[str, Drivers], stimuli: Sequence[dict[str, str]]
) -> None:
    kernels = simulate.plant(drivers, MICROVOLTS)
    np.savez(folder / "planted.npz", kernel=kernels, feature=kernels.feature, channel=kernels.channel, lag=kernels.lag)
    for name in participants:
        rng = generator(0, "demo", name)
        order = [stimuli[index] for index in rng.permutation(len(stimuli)).tolist()]
        raw = simulate.record([(int(row["trigger"]), drivers[row["stimulus"]]) for row in order], kernels, rng)
        simulate.write_bdf(raw, folder / f"{name}.bdf")


def write_table(path: Path, rows: Sequence[dict[str, str]]) -> None:
    if not path.exists():
        with path.open("w", encoding="utf-8", newline="") as file:
            writer = csv.DictWriter(file, list(rows[0]), delimiter="\t", lineterminator="\n")
            writer.writeheader()
            writer.writerows(rows)


def recovery(root: Path) -> dict[str, float]:
    """For each feature, how well the mean TRF of a finished demo correlates with the planted one."""
    with np.load(root / FOLDER / "planted.npz", allow_pickle=False) as planted:
        kernels = xr.DataArray(planted["kernel"], {dim: planted[dim] for dim in ("feature", "channel", "lag")})
    return simulate.recovery(Store(root / "lake", "trf").read()["weight"], kernels).to_series().to_dict()
