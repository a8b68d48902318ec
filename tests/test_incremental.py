"""What each kind of change recomputes, and that the outcome equals a lake built from nothing."""

import os
import shutil
import sys
import tempfile
from pathlib import Path

import hypothesis
import numpy as np
import pandas as pd
import pytest
import soundfile
from hypothesis import strategies as st
from ruamel.yaml import YAML

from echolake import simulate
from echolake.flows.graph import STAGES, stage_of
from echolake.flows.plan import read_plan
from tests.studies import (
    PARTICIPANTS,
    add_participant,
    assert_same_lake,
    echolake,
    edit_settings,
    read_rows,
    status_of,
    without_lake,
    write_rows,
    write_settings,
)


def settings_of(root):
    return YAML(typ="safe").load(root / "study.yaml")


def everyone(root):
    return set(read_rows(root / "trials.tsv").participant)


def consequences(root, eeg=(), sounds=(), models=(), fits=False, design=False, roster=False, groups=False):
    """What rests on a change, worked out here without the product's graph.

    `fits`: every TRF changes. `design`: the heard stimuli do. `roster`: the participants do.
    """
    stimuli, trials = read_rows(root / "stimuli.tsv"), read_rows(root / "trials.tsv")
    all_models, unheard = set(settings_of(root)["models"]), set(stimuli.stimulus[stimuli.heard == "False"])
    design = design or bool(set(sounds) - unheard)
    trf = everyone(root) if fits else {*eeg, *trials.participant[trials.stimulus.isin(sounds)]}
    rdms = all_models if design else set(models)
    similarity = {(model, name) for model in all_models for name in everyone(root) if model in rdms or name in trf}
    group = all_models if trf or roster or groups else rdms
    controlled = {(model, name) for model in all_models for name in everyone(root) if model in rdms or name in eeg}
    encoded = {(model, name) for model in all_models for name in everyone(root)} if fits else controlled
    controls = all_models if roster else {model for model, _ in encoded}
    both = ("", "-untrained")
    return {
        *(("acoustics", name) for name in set(sounds) - unheard),
        *((f"encoding/{model}{kind}", name) for model, name in encoded for kind in both),
        *((f"baselines/{model}", name) for model, name in controlled),
        *((f"controls/{model}", "") for model in controls),
        *[("encoding_contrasts", "")] * bool(controls),
        *[("ceilings", "")] * bool(eeg or roster),
        *((store, name) for store in ("eeg", "quality") for name in eeg),
        *(("features", name) for name in sounds),
        *((f"embeddings/{model}{kind}", name) for model in all_models for name in sounds for kind in both),
        *((f"embeddings/{model}{kind}", name) for model in models for name in stimuli.stimulus for kind in both),
        *((store, name) for store in ("trf", "responses") for name in trf),
        *(("predictions", name) for name in (everyone(root) if unheard & set(sounds) else trf) if unheard),
        *((f"rdms/{model}{kind}", "") for model in rdms for kind in both),
        *((f"similarity/{model}", name) for model, name in similarity),
        *((f"{store}/{model}", "") for store in ("group", "alignment") for model in group),
        *(("geometry", name) for name in (everyone(root) if design else trf)),
        *((store, "") for store in ("trf_stats", "clusters", "geometry_stats") if trf or roster),
        *[("contrasts", "")] * bool(group or trf or roster),
        *[("results", "")] * bool(group or trf or roster),
    }


def new_participant(root, step):
    add_participant(root, f"00{step}", step)
    return consequences(root, eeg=[f"00{step}"])


def drop_participant(root, step):
    if not (others := sorted(everyone(root) - {PARTICIPANTS[0]})):
        return set()
    trials = read_rows(root / "trials.tsv")
    write_rows(root / "trials.tsv", trials[trials.participant != others[step % len(others)]])
    return consequences(root, roster=True)


def replace_recording(root, step):
    row = read_rows(root / "trials.tsv").iloc[-1]
    np.save(root / row.eeg, np.roll(np.load(root / row.eeg), 1, axis=1))
    return consequences(root, eeg=[row.participant])


def new_stimulus(root, step):
    """It is longer than all others, so every time axis grows. Only the first participant heard it."""
    name, seconds, rng = f"s0{step}x", 12 + step, np.random.default_rng(step)
    soundfile.write(root / f"{name}.wav", simulate.scene_noise(seconds, 16000, 50 + step), 16000)
    np.save(root / f"{name}_bands.npy", rng.standard_normal((seconds * 100, 2)))
    np.save(root / f"eeg0_{name}.npy", rng.standard_normal((seconds * 50, 8)))
    stimulus = {"stimulus": name, "condition": "quiet", "speech": f"{name}.wav", "bands": f"{name}_bands.npy"}
    trial = {"participant": PARTICIPANTS[0], "eeg": f"eeg0_{name}.npy", "stimulus": name}
    for table, row in (("stimuli.tsv", stimulus), ("trials.tsv", trial)):
        write_rows(root / table, pd.concat([read_rows(root / table), pd.DataFrame([row])]))
    return consequences(root, eeg=PARTICIPANTS[:1], sounds=[name])


def drop_stimulus(root, step):
    trials = read_rows(root / "trials.tsv")
    name = next(name for name in ("s8", "s11", "s4", "s10", "s5") if name in set(trials.stimulus))
    write_rows(root / "trials.tsv", trials[trials.stimulus != name])
    write_rows(root / "stimuli.tsv", read_rows(root / "stimuli.tsv").query("stimulus != @name"))
    return consequences(root, eeg=set(trials.participant[trials.stimulus == name]), design=True)


def _replace_sound(root, name):
    audio, sfreq = soundfile.read(root / f"{name}.wav")
    soundfile.write(root / f"{name}.wav", np.roll(audio, 999), sfreq)
    return consequences(root, sounds=[name])


def replace_heard_sound(root, step):
    return _replace_sound(root, "s2")


def replace_unheard_sound(root, step):
    return _replace_sound(root, "s12")


def _variant(root, step):
    """The first network with another activation."""
    folder = shutil.copytree(settings_of(root)["models"]["tiny"]["source"], root / f"network{step}")
    config = (folder / "config.json").read_text()
    activation = ("relu", "silu", "tanh", "mish", "sigmoid")[step]
    (folder / "config.json").write_text(config.replace('"hidden_act": "gelu"', f'"hidden_act": "{activation}"'))
    return {"source": folder.name}


def add_or_replace_model(root, step):
    edit_settings(root, models={"other": _variant(root, step)})
    return consequences(root, models=["other"])


def drop_model(root, step):
    settings = settings_of(root)
    had = settings["models"].pop("other", None)
    write_settings(root, settings)
    return {("contrasts", ""), ("encoding_contrasts", ""), ("results", "")} if had else set()


def toggle_lags(root, step):
    edit_settings(root, trf={"tmax": {0.4: 0.3, 0.3: 0.4}[settings_of(root)["trf"]["tmax"]]})
    return consequences(root, fits=True)


def toggle_permutations(root, step):
    edit_settings(root, rsa={"permutations": {199: 99, 99: 199}[settings_of(root)["rsa"]["permutations"]]})
    return consequences(root, groups=True)


def touch_and_reorder(root, step):
    for path in root.glob("*.*"):
        os.utime(path)
    for name in ("stimuli.tsv", "trials.tsv"):
        write_rows(root / name, read_rows(root / name)[::-1])
    return set()


CHANGES = [
    new_participant,
    drop_participant,
    replace_recording,
    new_stimulus,
    drop_stimulus,
    replace_heard_sound,
    replace_unheard_sound,
    add_or_replace_model,
    drop_model,
    toggle_lags,
    toggle_permutations,
    touch_and_reorder,
]


@pytest.mark.parametrize("change", CHANGES)
def test_each_change_makes_stale_only_what_rests_on_it(copy, change):
    expected = change(copy, 0)
    assert {(name, label) for name, own in read_plan(copy).targets.items() for label in own.stale} == expected


@pytest.mark.parametrize("examples", [0, pytest.param(12, marks=pytest.mark.slow)])
def test_any_sequence_of_changes_ends_in_the_lake_built_from_nothing(root, stack, examples):
    @hypothesis.settings(
        max_examples=examples or 1,
        phases=["explicit", "generate"][: 1 + bool(examples)],
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(st.lists(st.sampled_from(CHANGES), min_size=2, max_size=4))
    @hypothesis.example([new_stimulus, *[add_or_replace_model] * bool(examples), drop_participant, touch_and_reorder])
    def holds(changes):
        with tempfile.TemporaryDirectory() as folder:
            study = shutil.copytree(root, Path(folder, "study"))
            for step, change in enumerate(changes):
                expected = change(study, step)
                assert stack.run(study) == expected, change.__name__
            fresh = without_lake(study, Path(folder, "fresh"))
            stack.run(fresh)
            assert_same_lake(study, fresh)
            for name in ("report.html", "alignment.csv", "trf.csv", "contrasts.csv", "encoding.csv", "metrics.json"):
                assert (study / "results" / name).read_bytes() == (fresh / "results" / name).read_bytes()

    holds()


def test_a_setting_changed_back_gives_the_first_result(root, copy, stack):
    (copy / "results" / "notes.txt").write_text("mine")
    toggle_lags(copy, 0)
    stack.run(copy, until="trf")
    toggle_lags(copy, 0)
    assert {store for store, _ in stack.run(copy)} == {"trf"}
    assert_same_lake(copy, root)
    assert (copy / "results" / "notes.txt").read_text() == "mine"


def test_status_names_the_partition_the_file_and_the_setting(copy):
    replace_heard_sound(copy, 0)
    edit_settings(copy, eeg={"latency": 0.01}, slurm={"jobs": 2})
    status = status_of(copy)
    assert status["features"] == status["embeddings/tiny"] == "1 of 12 stale (s2): s2.wav changed"
    assert status["eeg"] == "3 of 3 stale: eeg.latency changed from 0.0 to 0.01"
    assert status["trf"] == "3 of 3 stale: eeg.zarr changed, features.zarr changed"
    assert "slurm" not in status["results"]


def test_a_moved_touched_and_reordered_study_starts_nothing(copy):
    touch_and_reorder(copy, 0)
    done = echolake("-X", "importtime", "-m", "echolake", "run", copy, command=[sys.executable])
    assert "Nothing to do" in done.stdout
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert not {"prefect", "torch", "mne", "scipy.signal._signaltools"} & imported


@pytest.mark.parametrize(
    ("section", "value", "stages"),
    [
        ("seed", 1, "embeddings trf group similarity baselines stats"),
        ("clock", {"band": [1, 8]}, "eeg features acoustics encoding"),
        (
            "clock",
            {"rate": 32},
            "eeg features acoustics embeddings trf rdms group similarity encoding baselines ceilings",
        ),
        ("eeg", {"latency": 0.01}, "eeg"),
        ("participants", {"01": {"bad_channels": ["Cz"]}}, "eeg"),
        (
            "features",
            {"mel": {"column": "bands", "sfreq": 100, "kind": "linguistic"}},
            "trf responses group similarity encoding baselines stats",
        ),
        ("trf", {"features": ["mel"]}, "trf responses predictions group similarity stats"),
        ("responses", {"min_lag": 0}, "responses group similarity"),
        ("rsa", {"window": 2}, "rdms group similarity baselines ceilings"),
        ("controls", {"bands": 5}, "acoustics"),
        ("controls", {"untrained": False}, "embeddings rdms encoding"),
        ("encoding", {"components": 5}, "encoding"),
        ("rsa", {"components": 3}, "rdms"),
        ("stats", {"resamples": 500}, "stats"),
        ("stats", {"tests": "paper"}, "group similarity stats"),
        (
            "preset",
            "paper",
            "acoustics embeddings trf responses rdms group similarity encoding baselines ceilings stats",
        ),
    ],
)
def test_a_setting_reaches_only_the_stages_that_declare_it(copy, section, value, stages):
    def arguments():
        plan = read_plan(copy)
        for target in plan.targets.values():
            assert {stage_of(name) for name in target.upstream} <= set(STAGES[target.stage].reads.split())
        found = {stage: [] for stage in STAGES}
        for own in plan.targets.values():
            found[own.stage] += [part.arguments for part in own.partitions.values()]
        return found

    before = arguments()
    edit_settings(copy, **{section: value})
    after = arguments()
    changed = {stage for stage in STAGES if after[stage] != before[stage]}
    assert changed == {*stages.split(), "report"}
    assert all(section in STAGES[stage].settings.split() for stage in changed)
