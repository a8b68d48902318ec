"""Studies for tests, and ways to edit and run them."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.signal
import soundfile
import xarray as xr
from ruamel.yaml import YAML

import echolake as package
from echolake import features, media, simulate
from echolake.schemas.tables import Sound

PARTICIPANTS = ["01", "NA", "Zoë/../<script>"]
CHANNELS = ["Fz", "Cz", "Pz", "Oz", "C3", "C4", "T7", "T8"]
SMALL_CONTROLS = {"controls": {"bands": 4}, "encoding": {"components": 4}}


def echolake(*arguments, status=0, command=(sys.executable, "-m", "echolake"), **options):
    done = subprocess.run([*command, *map(str, arguments)], capture_output=True, text=True, check=False, **options)
    assert done.returncode == status, done.stdout + done.stderr
    assert "Traceback" not in done.stderr, done.stderr
    return done


def assert_same_lake(left, right):
    """Each is a study's folder or its opened lake. Values must agree to the last bit, and attributes too."""
    left, right = (own if isinstance(own, xr.DataTree) else package.open(own) for own in (left, right))
    assert sorted(left.groups) == sorted(right.groups)
    for path in left.groups:
        ours, theirs = (own[path].to_dataset().compute(scheduler="synchronous") for own in (left, right))
        xr.testing.assert_identical(ours, theirs)


def status_of(root, *arguments):
    return dict(line.split(maxsplit=1) for line in echolake("status", root, *arguments).stdout.splitlines())


def without_lake(root, target):
    return shutil.copytree(root, target, ignore=shutil.ignore_patterns("lake", "results", ".echolake"))


def add_participant(root, name, seed=0, table=True):
    """One more simulated listener, who heard all that the first one did."""
    rng, trials = np.random.default_rng(seed), read_rows(root / "trials.tsv")
    rows = trials[trials.participant == PARTICIPANTS[0]]
    files = [f"eeg{name}_{stimulus}.npy" for stimulus in rows.stimulus]
    for source, file in zip(rows.eeg, files, strict=True):
        array = np.load(root / source)
        np.save(root / file, array + rng.standard_normal(array.shape))
    if table:
        write_rows(root / "trials.tsv", pd.concat([trials, rows.assign(participant=name, eeg=files)]))
    return files


def write_settings(root, settings):
    YAML().dump(settings, root / "study.yaml")


def edit_settings(root, **sections):
    settings = YAML(typ="safe").load(root / "study.yaml")
    for name, value in sections.items():
        settings[name] = (settings.get(name) or {}) | value if isinstance(value, dict) and value else value
    write_settings(root, settings)


def read_rows(path):
    return pd.read_csv(path, sep="\t", dtype=str, keep_default_na=False)


def write_rows(path, rows):
    pd.DataFrame(rows).to_csv(path, sep="\t", index=False)


def edit_cell(path, row, column, value):
    rows = read_rows(path)
    rows.loc[row, column] = value
    write_rows(path, rows)


def tiny_network(folder, family="Wav2Vec2", **options):
    """A narrow network with random weights, saved as transformers saves a model."""
    import torch
    import transformers

    torch.manual_seed(0)
    config = getattr(transformers, f"{family}Config")(
        hidden_size=16, num_hidden_layers=2, num_attention_heads=2, intermediate_size=32, conv_dim=[8] * 7, **options
    )
    getattr(transformers, f"{family}Model")(config).save_pretrained(folder)
    transformers.Wav2Vec2FeatureExtractor().save_pretrained(folder)
    return folder


def small_study(root, network):
    """Three simulated listeners as bare arrays; six clips in noise, five in quiet, and one that nobody heard."""
    rng = np.random.default_rng(1)
    root.mkdir(parents=True)
    soundfile.write(root / "noise.wav", simulate.scene_noise(5, 8000, 99), 8000)
    stimuli, trials = [], []
    for index in range(12):
        name, seconds = f"s{index + 1}", 8 + index / 4
        soundfile.write(root / f"{name}.wav", simulate.scene_noise(seconds, 16000, index), 16000)
        np.save(root / f"{name}_bands.npy", rng.standard_normal((int(seconds * 100), 2)) + 5)
        noisy, heard = index >= 5, index < 11
        row = {"stimulus": name, "condition": "=noisy" if noisy else "quiet", "speech": f"{name}.wav"}
        stimuli.append(row | {"noise": "noise.wav" * noisy, "snr": 3.5, "bands": f"{name}_bands.npy", "heard": heard})
        mixture = media.read_sound(Sound(speech=root / f"{name}.wav"))
        envelope = features.envelope(mixture.speech, 16000).values
        response = scipy.signal.resample_poly(np.convolve(envelope / envelope.std(), [0, 0, 1, -1])[:-3], 2, 1)
        for number, participant in enumerate(PARTICIPANTS):
            if heard and (number, index) != (1, 7):
                eeg = np.outer(response, np.linspace(1, 0.5, 8)) + 3 * rng.standard_normal((len(response), 8))
                np.save(root / f"eeg{number}_{name}.npy", eeg)
                trials.append({"participant": participant, "eeg": f"eeg{number}_{name}.npy", "stimulus": name})
    write_rows(root / "stimuli.tsv", stimuli)
    write_rows(root / "trials.tsv", trials)
    settings = {
        "simulated": True,
        "eeg": {"clean": False, "sfreq": 50, "channels": CHANNELS},
        "features": {"speech_envelope": None, "noise_envelope": None, "mel": {"column": "bands", "sfreq": 100}},
        "models": {"tiny": {"source": str(network)}},
        "trf": {"tmax": 0.4, "surrogates": 99},
        "rsa": {"permutations": 199},
    }
    write_settings(root, settings | SMALL_CONTROLS)
    return root


def git(folder, *arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@localhost"]
    return echolake(*arguments, command=["git", *identity], cwd=folder).stdout


def commit_all(folder):
    git(folder, "add", "--all")
    git(folder, "commit", "--message", "Save the study")


def dvc(folder, *arguments):
    """As in an activated environment, in which `dvc repro` finds echolake."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "DVC_NO_ANALYTICS": "1"}
    return echolake(*arguments, command=[sys.executable, "-m", "dvc"], cwd=folder, env=environment).stdout
