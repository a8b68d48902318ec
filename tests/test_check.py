"""What `check` says of faulty studies."""

import re

import numpy as np
import pytest
import soundfile

from echolake.cli import main
from echolake.lake.store import stores
from tests.studies import PARTICIPANTS, edit_cell, edit_settings, read_rows, write_rows


@pytest.fixture
def check(study, capsys):
    def run(status=2):
        assert main(["check", str(study)]) == status
        assert not (study / "lake").exists()
        return "".join(capsys.readouterr())

    return run


def test_a_sound_study_is_summed_up(check):
    text = check(0)
    assert "11 heard (1.7 min), 1 to predict" in text
    assert "NA has no trial of s8" in text
    assert "32, 10 to 11 for each participant" in text
    assert "8 channels, 8 with a position" in text
    assert "tiny (2 layers; audio)" in text


def test_it_names_the_tests_that_a_design_cannot_have(study, check):
    assert re.findall(r"Not tested +(\w+)", check(0)) == ["Clusters", "Acoustic"]
    trials = read_rows(study / "trials.tsv").query("stimulus in ['s1', 's2'] and participant != '01'")
    write_rows(study / "trials.tsv", trials)
    write_rows(study / "stimuli.tsv", read_rows(study / "stimuli.tsv")[:2])
    edit_settings(study, features={}, controls={"untrained": False})
    edit_settings(study, features={"speech_envelope": None})
    text = " ".join(check(0).split())
    for reason in (
        "fewer than 5 items or segments",
        "fewer than 3 participants",
        "untrained is false",
    ):
        assert reason in text


def test_it_names_the_settings_that_have_no_effect(study, check):
    assert "No effect" not in check(0)
    edit_settings(study, rsa={"span": 20}, stats={"drop_last_layer": False}, controls={"enabled": False})
    assert re.findall(r"No effect +(\S+):", check(0)) == ["encoding.components", "rsa.span", "stats.drop_last_layer"]


def test_the_disk_that_it_names_is_about_what_a_run_takes(root, capsys):
    assert main(["check", str(root)]) == 0
    named = 1e9 * float(re.search(r"about (\S+) GB", capsys.readouterr().out)[1])
    arrays = sum(store.read().nbytes for store in stores(root / "lake"))
    assert 0.5 < named / arrays < 2


def test_a_very_short_clip_is_named(study, check):
    soundfile.write(study / "s1.wav", soundfile.read(study / "s1.wav")[0][:8000], 16000)
    edit_settings(study, features={})  # the others' arrays would be too long
    edit_settings(study, features={"speech_envelope": None})
    write_rows(study / "trials.tsv", read_rows(study / "trials.tsv").assign(onset=0))
    assert "Too short to be compared with the networks: s1" in check(0)


def test_names_in_the_settings_stay_as_typed(study, check):
    with (study / "study.yaml").open("a") as file:
        file.write("participants:\n  01: {exclude_trials: [s1], latency: 0.10}\n  NA: {exclude: true}\n")
    text = check(0)
    assert "01 has no trial of s1" in text and "Excluded: NA" in text


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"sede": 1}, "sede: unknown setting. Did you mean 'seed'?"),
        ({"preset": "papers"}, "preset: Input should be 'standard' or 'paper'"),
        ({"trf": {"tmin": 1, "tmax": 0}}, "trf: tmin is after tmax"),
        ({"trf": {"features": ["mell"]}}, "Did you mean 'mel'?"),
        ({"trf": {"surrogates": 10**9}}, "trf.surrogates: Input should be less"),
        ({"clock": {"rate": 16}}, "below half the rate"),
        ({"eeg": {"sfreq": 500}}, "Check the onset, the sampling rate and the file"),
        ({"eeg": {"sfreq": 25}}, "Check eeg.sfreq"),
        ({"eeg": {"channels": ["Cz"]}}, "has 8 channels"),
        ({"features": {"speech_envelop": None}}, "Did you mean 'speech_envelope'?"),
        ({"features": {"speech_envelope": {"loop": True}}}, "has no option loop"),
        ({"features": {"word_onset": None}}, "no stimulus has words or transcript"),
        ({"features": {"mel": {"column": "bands", "sfreq": 50}}}, "Check the feature's sfreq"),
        ({"models": {"../x": {"source": "."}}}, "use up to 64 letters"),
        ({"models": {"tiny": {"source": "a/b/c"}}}, "does not exist"),
        ({"models": {"tiny": "whisper"}}, "must hold settings"),
        ({"participants": {"1": {"exclude": True}}}, "participants.1: no such participant. Did you mean '01'?"),
        ({"participants": {"01": {"exclude_trial": "s1"}}}, "Did you mean 'exclude_trials'?"),
        ({"participants": {"01": {"exclude_trials": "s1@30"}}}, "'s1@30' names no trial"),
        ({"participants": {"01": {"bad_channels": "Czz"}}}, "no channel 'Czz', which bad_channels names"),
        ({"participants": {"01": {"remove_components": 1}}}, "components belong to one recording"),
        ({"participants": {name: {"exclude": True} for name in PARTICIPANTS}}, "everyone is excluded"),
        ({"eeg": {"montage": "GSN-HydroCel-128"}}, "only 0 of its 8 channels are in GSN-HydroCel-128"),
    ],
)
def test_faulty_settings(study, check, settings, message):
    edit_settings(study, **settings)
    assert message in check()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seed: 1\nseed: 2\n", "line 2"),
        ("eeg:\n\tclean: true\n", "Indent with spaces"),
        ("- a\n", "must hold settings"),
        ("seed: !!python/object/apply:os.getpid []\n", "line 1"),
        ("seed: " + "[" * 5000, "nested too deeply"),
        ("a: &a [*a]", "nested too deeply"),
        ("#" * 300_000, "longer than the limit"),
    ],
    ids=range(7),
)
def test_unreadable_settings(study, check, text, message):
    (study / "study.yaml").write_text(text)
    assert message in check()


@pytest.mark.parametrize(
    ("table", "row", "column", "value", "message"),
    [
        ("stimuli", 1, "stimulus", "s1", "row 3: 's1' has a row already"),
        ("stimuli", 0, "speech", "S1.wav", "row 2, speech: the file 'S1.wav' does not exist"),
        ("stimuli", 0, "speech", "study.yaml", "cannot be read as"),
        ("stimuli", 6, "snr", "loud", "row 8, snr: 'loud' is not a number"),
        ("stimuli", 11, "heard", "true", "has no trial of s12"),
        ("stimuli", 0, "heard", "no", "is marked heard: false"),
        ("stimuli", 0, "bands", "", "Every stimulus needs this feature's file"),
        ("trials", 0, "participant", "", "row 2, participant: the cell is empty"),
        ("trials", 0, "onset", "-1", "row 2, onset"),
        ("trials", 0, "onset", "5", "the recording has only 0 to 8 s"),
        ("trials", 0, "stimulus", "", "none has a trigger"),
        ("trials", 0, "eeg", "s1.wav", "no known EEG format"),
    ],
)
def test_faulty_cells(study, check, table, row, column, value, message):
    edit_cell(study / f"{table}.tsv", row, column, value)
    assert message in check()


def test_a_layer_that_the_network_lacks_and_a_feature_that_is_all_zero(study, check, network):
    edit_settings(study, models={"tiny": {"source": str(network), "depth": 3}})
    for path in study.glob("*_bands.npy"):
        np.save(path, 0 * np.load(path))
    text = check()
    assert "models.tiny: it has 2 layers, so no layer 3" in text and "features.mel: it never changes" in text


def test_a_misspelt_column_is_not_passed_over(study, check):
    write_rows(study / "stimuli.tsv", read_rows(study / "stimuli.tsv").rename(columns={"condition": "conditon"}))
    assert "did you mean 'condition'?" in check()


def test_a_pickled_array_is_not_run(study, check, tmp_path):
    class Payload:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    np.save(study / "eeg0_s1.npy", np.array([Payload()]))
    assert "eeg0_s1.npy" in check()
    assert not (tmp_path / "ran").exists()
