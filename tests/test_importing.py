"""`echolake init --from`, and tables as spreadsheets save them."""

import csv
import shutil

import mne
import numpy as np
import openpyxl
import pandas as pd
import pytest
import soundfile
from mne_bids import BIDSPath, write_raw_bids
from scipy.io import savemat

from echolake import InputError, eeg, features, importing, simulate
from echolake.cli import main
from echolake.eeg.participant import process
from echolake.flows.plan import read_plan
from echolake.schemas.problems import Problems
from echolake.study.checking import inspect
from echolake.study.settings import read_settings
from tests.studies import echolake, edit_cell, edit_settings, read_rows, write_rows
from tests.test_eeg import session


def drafted(source, root):
    """The settings, the tables and the notes."""
    before = {path: path.stat().st_mtime_ns for path in source.rglob("*") if path.is_file()}
    draft = importing.draft(source, root)
    draft.write()
    assert before == {path: path.stat().st_mtime_ns for path in before}
    settings = read_settings(root, problems := Problems())
    assert not problems.messages
    return settings, read_rows(root / "stimuli.tsv"), read_rows(root / "trials.tsv"), "\n".join(draft.notes)


def checked(root):
    study = read_plan(root).study
    findings = inspect(study, problems := Problems())
    assert not problems.messages
    return study, findings


def sound(path, seconds=5, number=0):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, simulate.scene_noise(seconds, 8000, number), 8000)
    return path


def test_bids_as_mne_writes_it_needs_no_edit(tmp_path):
    source, onsets = tmp_path / "bids", {}
    for seed, subject in enumerate(("01", "02")):
        raw = session(seed, seconds=5)
        onsets[subject] = eeg.find_triggers(raw).onset.tolist()
        raw.drop_channels("Status").rename_channels({"UEOG": "up", "Oz": "breath"})
        raw.set_channel_types({"up": "eog", "breath": "resp"}, verbose="error").info["bads"] = ["T7"] * seed
        extras = [{"stim_file": f"tales/{name}.wav"} for name in ("a", "b")[:: 1 - 2 * seed]]
        raw.set_annotations(mne.Annotations(onsets[subject], 5, "quiet", extras=extras))
        where = BIDSPath(subject, "1", "listen", root=source, datatype="eeg")
        where = write_raw_bids(raw, where, format="BrainVision", allow_preload=True, verbose="error")
        events = where.copy().update(suffix="events", extension=".tsv").fpath
        table = pd.read_csv(events, sep="\t").assign(stim_file=[own["stim_file"] for own in extras])
        table.to_csv(events, sep="\t", index=False)
    for number, name in enumerate("ab"):
        sound(source / f"stimuli/tales/{name}.wav", number=number).with_suffix(".json").write_text("{}")
    assert "a BIDS data set. Participants: 2" in echolake("init", tmp_path / "study", "--from", source).stdout
    assert (tmp_path / "study/.dvc").is_dir()
    assert "replaces nothing" in echolake("init", tmp_path / "study", "--from", source, status=2).stderr

    study, findings = checked(tmp_path / "study")
    assert list(study.conditions) == ["quiet"] and list(study.features) == ["speech_envelope"]
    for found, order in zip(findings.recordings, ("ab", "ba"), strict=True):
        assert "".join(trial.stimulus for trial in found.trials) == order
        np.testing.assert_allclose([trial.onset for trial in found.trials], onsets[found.participant], atol=1e-5)
        assert "up" in found.channels.eog and "breath" in found.channels.others
        assert found.channels.bad == ["T7"] * (found.participant == "02")


@pytest.mark.parametrize(
    ("name", "count", "first", "last", "note"),
    [
        ("ds004356", 490, ("01", "click000", "21.5597"), "7272.1345", "drift apart"),
        (
            "ds006434",
            47,
            ("dichotic02", "Stimulus/S 1_chapter_ind-0_att_story-0_att_side-0", "40.902"),
            None,
            "Stimulus/S 8 (148)",
        ),
        ("ds004015", 6, ("001", "StartTrigger_1", "236.048"), "4698.126", "beep (20), boundary (1)"),
        ("ds004408", 1, ("001", "listening-01", "0.0"), "0.0", "taken for one trial"),
    ],
)
def test_real_bids_sidecars(data, tmp_path, name, count, first, last, note):
    settings, stimuli, trials, notes = drafted(data / "bids" / name, tmp_path)
    assert len(trials) == count and set(trials.stimulus) == set(stimuli.stimulus) and stimuli.stimulus.is_unique
    assert tuple(trials.iloc[0][["participant", "stimulus", "onset"]]) == first
    assert last in (None, trials.onset.iloc[-1])
    assert note in notes and "Recordings that are not there" in notes
    assert ("fill 'audio'" in notes.lower()) == (name != "ds004356") == (stimuli.audio == "").all()
    assert settings.eeg.drift == (25 if name == "ds004356" else None)
    assert settings.eeg.bad_channels == (("B2", "C20", "C21", "C24", "C25") if name == "ds004408" else ())


def test_runs_without_events_are_paired_with_sounds_by_number(data, tmp_path):
    source = shutil.copytree(data / "bids/ds004408", tmp_path / "bids", copy_function=shutil.copyfile)
    source.chmod(0o755)
    for number in (1, 2, 10):
        sound(source / f"stimuli/audio{number:02}.wav").with_suffix(".TextGrid").touch()
    _, stimuli, _, notes = drafted(source, tmp_path / "study")
    assert stimuli[["audio", "words"]].to_numpy().tolist() == [
        ["../bids/stimuli/audio01.wav", "../bids/stimuli/audio01.TextGrid"]
    ]
    assert "which is a guess: listening-01 with audio01.wav" in notes


def test_real_cnd_is_drafted_and_its_cut_trials_are_named(data, tmp_path, capsys):
    settings, stimuli, trials, _ = drafted(data / "eeg_formats/cnd", tmp_path)
    kinds = {
        "speech_envelope": "acoustic",
        "word_onset": "linguistic",
        "spectrogram": "acoustic",
        "phonetic_features": "linguistic",
    }
    assert {name: own.kind for name, own in settings.features.items()} == kinds
    assert (len(stimuli), set(stimuli.condition), list(trials.participant)) == (20, {"Listening"}, ["1"])
    assert np.load(tmp_path / stimuli.speech_envelope[0])[:2] == pytest.approx([0.03043431, 0.03653028])
    assert main(["check", str(tmp_path)]) == 2
    assert "has shape (11, 16), so it is cut short" in capsys.readouterr().err


def test_cnd_needs_no_edit_and_its_eeg_lines_up_with_its_features(tmp_path, rng):
    def cell(values, shape):
        array = np.empty(len(values), object)
        array[:] = [*values]
        return array.reshape(shape)

    (tmp_path / "dataCND").mkdir()
    waves = [
        np.sin(2 * np.pi * hertz * np.arange(128 * seconds) / 128)[:, None]
        for hertz, seconds in ((3, 9), (4, 10), (5, 11))
    ]
    savemat(
        tmp_path / "dataCND/dataStim.mat",
        {"stim": {"names": cell(["Envelope"], (1, 1)), "fs": 128, "data": cell(waves, (1, 3))}},
    )
    trials = [np.pad(own, ((64, 0), (0, 0))) * [1, 2] + rng.normal(0, 1e4, 2) for own in waves]
    savemat(
        tmp_path / "dataCND/dataSub07.mat", {"eeg": {"fs": 128, "paddingStartSample": 64, "data": cell(trials, (1, 3))}}
    )
    drafted(tmp_path, tmp_path / "study")
    edit_settings(tmp_path / "study", eeg={"clean": False})
    study, _ = checked(tmp_path / "study")
    cut, _ = process(study.recordings["07"], study.timing("07"), study.eeg_settings("07"), eeg.Clock(), 0)
    for name, row in study.stimuli.items():
        feature = features.own_feature(np.load(row.own["envelope"]), 128, study.lengths[name])[25:200]
        np.testing.assert_allclose(cut.eeg.sel(stimulus=name, channel="ch2")[25:200], 2 * feature, atol=0.05)


def test_a_plain_folder_needs_only_its_triggers(tmp_path):
    source = tmp_path / "lab"
    for number in (1, 2):
        sound(source / f"audio/story{number}.wav", number=number)
        (source / f"audio/story{number}.txt").write_text("once upon a time")
        (source / f"eeg/{'=b' * number}\nc").mkdir(parents=True)
        simulate.write_bdf(session(number, seconds=5), source / f"eeg/P0{number}_day1.bdf")
    sound(source / "noise/cafe.wav")
    sound(source / "noise/a\nmodels: {x: 1}.wav")
    _, stimuli, trials, notes = drafted(source, source)
    assert list(trials.participant) == ["P01", "P02"] and list(trials.eeg) == ["eeg/P01_day1.bdf", "eeg/P02_day1.bdf"]
    assert list(stimuli.transcript) == ["audio/story1.txt", "audio/story2.txt"]
    assert "P01_day1.bdf has 1, 2." in notes and "cafe.wav: fill 'noise'" in notes
    with pytest.raises(InputError, match="none has a trigger"):
        read_plan(source)
    write_rows(source / "stimuli.tsv", stimuli.assign(trigger=[2, 1]).drop(columns="transcript"))
    assert [trial.stimulus for trial in checked(source)[1].recordings[0].trials] == ["story2", "story1"]


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (
            ["sub-1/sub-1_tale_01.npy", "sub-1/tale10.npy", "S2 tale1.npy"],
            [("S2", "tale1"), ("sub-1", "tale1"), ("sub-1", "tale10")],
        ),
        (
            ["left/tale1.npy", "left/tale10.npy", "right_tale1.npy"],
            [("left", "tale1"), ("left", "tale10"), ("right", "tale1")],
        ),
        (["left/eeg.npy", "right/eeg.npy"], [("left-eeg", ""), ("right-eeg", "")]),
    ],
)
def test_participants_and_stimuli_are_read_from_names(tmp_path, files, expected):
    for name in [*files, "tale1.wav", "tale10.wav"]:
        (tmp_path / "lab" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "lab" / name).touch()
    _, _, trials, notes = drafted(tmp_path / "lab", tmp_path / "study")
    assert list(zip(trials.participant, trials.stimulus, strict=True)) == expected
    assert "set eeg.sfreq" in notes


def test_a_folder_without_recordings_leaves_nothing_behind(tmp_path):
    with pytest.raises(InputError, match="holds no recordings"):
        importing.draft(tmp_path, tmp_path / "study")
    assert not list(tmp_path.iterdir())


def save_as(table, path, way):
    """As Excel or Notepad would, in an English or a German Windows."""
    german = "german" in way
    rows = [list(table.columns), *table.to_numpy().tolist()]
    flags = {"True": "WAHR", "False": "FALSCH"} if german else {"True": "TRUE", "False": "FALSE"}

    def number(cell):
        return cell.replace(".", "", 1).isdigit() and "." in cell

    if "workbook" in way:
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(
                [float(own) if number(own) else own == "True" if own in flags else own or None for own in row]
            )
        for cell in (cell for row in book.active.iter_rows() for cell in row if cell.data_type == "f"):
            cell.data_type = "s"
        book.save(path)
        return
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file, delimiter="\t" if "text" in way else ";" if german else ",")
        for row in [*rows, [""] * len(rows[0])]:
            writer.writerow(
                [
                    own.replace(".", ",") if german and number(own) else flags.get(own, own).replace("w/", "w\\")
                    for own in row
                ]
            )


@pytest.mark.parametrize("way", ["english csv", "german csv", "english text", "german text", "workbook"])
def test_tables_from_excel_give_the_same_lake(study, way):
    """A partition is a function of its task's arguments. Those of the words are files, so they are read."""
    (study / "w").mkdir()
    words = pd.DataFrame(
        {"word": ["Zoë", "said;", '"NA",'], "onset": ["0.046", "1.250", "2.5"], "offset": ["1.250", "2.5", "3.125"]}
    )
    write_rows(study / "w/words.tsv", words)
    write_rows(study / "stimuli.tsv", read_rows(study / "stimuli.tsv").assign(words="w/words.tsv"))
    edit_cell(study / "trials.tsv", 0, "onset", "0.125")
    edit_settings(study, features={"word_onset": None})

    def arguments():
        plan = read_plan(study)
        found = {
            (name, label): dict(own.arguments)
            for name, target in plan.targets.items()
            for label, own in target.partitions.items()
            if name != "results"
        }
        for own in found.values():
            if "timings" in own:
                own["timings"] = features.read_words(own["timings"]).to_dict()
        return found, plan.study.conditions

    clean, suffix = arguments(), {"csv": "csv", "text": "txt", "workbook": "xlsx"}[way.split()[-1]]
    save_as(words, study / f"w/words.{suffix}", way)
    save_as(read_rows(study / "stimuli.tsv").assign(words=f"w/words.{suffix}"), study / f"stimuli.{suffix}", way)
    save_as(read_rows(study / "trials.tsv"), study / f"trials.{suffix}", way)
    edit_settings(study, stimuli=f"stimuli.{suffix}", trials=f"trials.{suffix}")
    for ours, theirs in zip(arguments(), clean, strict=True):
        assert ours.keys() == theirs.keys()
        for key in ours:
            assert ours[key] == theirs[key]
