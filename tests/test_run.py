"""Whole runs of a small study, on a real Prefect server and a real Dask cluster."""

import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import echolake as package
from echolake import features, networks, rsa, trf
from echolake.lake.store import stores
from echolake.schemas.arrays import FORMAT_VERSION, LAYOUTS
from tests.studies import (
    PARTICIPANTS,
    add_participant,
    assert_same_lake,
    echolake,
    edit_cell,
    edit_settings,
    read_rows,
    status_of,
    without_lake,
    write_rows,
)


def test_stays_on_loopback_and_leaves_no_process(finished):
    _, seen = finished
    assert seen["processes"] >= 2
    assert (seen["addresses"], seen["survivors"]) == (["127.0.0.1"], 0)


def test_every_store_is_plain_zarr_as_registered(root):
    found = stores(root / "lake")
    assert {store.name.partition("/")[0] for store in found} == set(LAYOUTS) - {"words", "anova"}
    for store in found:
        with warnings.catch_warnings(action="error"):
            data = xr.open_zarr(store.path).load()
        assert data.attrs["format_version"] == FORMAT_VERSION
        assert data.attrs["simulated"]
        assert "numpy" in data.attrs["provenance"]["packages"]
        for name, array in store.layout.arrays.items():
            is_absent = array.optional and "network" not in name
            assert name not in data if is_absent else data[name].dims == tuple(array.dims.split())
    assert str(root) not in "".join(path.read_text() for path in root.glob("lake/**/zarr.json"))


def test_the_lake_is_lazy_and_labelled(root):
    lake = package.open(root)
    eeg = lake["eeg"].to_dataset()
    assert eeg.eeg.chunks
    assert list(eeg.participant.values) == PARTICIPANTS
    assert eeg.eeg.groupby("condition").mean(...).size == 2
    assert list(eeg.repeats.sel(stimulus="s8").values) == [1, 0, 1]
    assert eeg.eeg.sel(participant="NA", stimulus="s8").isnull().all()
    assert eeg.eeg.sel(participant="01", stimulus="s1", channel="Cz").count() == 200 == lake["features"].length[0]
    assert lake["features"].mel.dims == ("stimulus", "time", "mel_band")
    rho = lake["similarity/tiny"].rho
    assert list(rho.response.values) == ["eeg", "speech_envelope", "noise_envelope", "mel", "residual"]
    assert rho.sel(response="noise_envelope", condition="quiet").isnull().all()
    assert rho.drop_sel(response="noise_envelope").notnull().all()


def test_the_lake_holds_what_the_functions_give(root, network):
    lake = package.open(root)
    audio, sfreq = features.read_audio(root / "s2.wav")
    embedding = lake["embeddings/tiny"].embedding.sel(stimulus="s2").dropna("frame")
    np.testing.assert_allclose(embedding, networks.load(network).embed(audio, sfreq), atol=1e-4)

    eeg = lake["eeg"].eeg.sel(participant="01").where(lambda data: data.condition == "quiet", drop=True).load()
    own = lake["features"].to_dataset()[["speech_envelope", "mel"]].load()
    fit = trf.fit(own, eeg, trf.TrfSettings(tmax=0.4, surrogates=99))
    stored = lake["trf"].to_dataset().sel(participant="01", condition="quiet", feature=fit.feature, tested=fit.tested)
    for name in ("weight", "r", "gain"):
        np.testing.assert_allclose(stored[name], fit[name], atol=1e-5)

    responses = lake["responses"].to_dataset().sel(participant="01", stimulus="s2")
    whole = responses.simulated.sum("feature") + responses.residual + fit.intercept
    np.testing.assert_allclose(whole.transpose("channel", "time"), eeg.sel(stimulus="s2"), atol=1e-4)
    predicted = lake["predictions"].predicted.sel(participant="01", condition="quiet", feature="all")
    assert list(predicted.stimulus.values) == ["s12"]
    assert "not a measurement" in predicted.long_name
    np.testing.assert_allclose(predicted, trf.predict(own.sel(stimulus=["s12"]), fit), atol=1e-4)


def test_the_tables_find_the_planted_feature_and_no_other(root):
    table = pd.read_csv(root / "results/trf.csv").set_index(["condition", "feature"])
    assert set(table.index.get_level_values("condition")) == {"'=noisy", "quiet"}
    assert set(table.index[table.p < 0.05].get_level_values("feature")) == {"speech_envelope", "acoustic", "all"}
    assert "absent" in table.note["quiet", "noise_envelope"]
    assert (table.ci_low < table.gain).sum() == (table.gain < table.ci_high).sum() == 9

    alignment = pd.read_csv(root / "results/alignment.csv")
    assert len(alignment) == 2 * 5 * 2
    assert (alignment.query("response == 'mel'").p > 0.05).all()
    lake = package.open(root)["similarity/tiny"].rho.mean(["participant", "channel"])
    np.testing.assert_allclose(alignment.rho, lake.values.ravel(), atol=1e-6)
    assert (alignment.ci_low < alignment.rho).sum() == (alignment.rho < alignment.ci_high).sum() == 18

    contrasts = pd.read_csv(root / "results/contrasts.csv")
    assert set(contrasts.kind) == {"layers", "depth", "peak", "features", "fall", "conditions", "gain"}
    assert contrasts.p.notna().all()
    rho = alignment.set_index(["condition", "response", "layer"]).rho
    (row,) = contrasts.query("kind == 'conditions' and response == 'mel' and layer == 2").itertuples()
    assert (row.contrast, row.participants, row.scope) == ("'=noisy - quiet", 3, "participants and stimuli")
    assert row.estimate == pytest.approx(rho["'=noisy", "mel", 2] - rho["quiet", "mel", 2], abs=1e-7)
    geometry = pd.read_csv(root / "results/geometry.csv").set_index(["feature", "condition"])
    assert (geometry.rho > 2 * geometry.floor)["speech_envelope"].all()
    assert "fewer than 6 participants" in set(pd.read_csv(root / "results/clusters.csv").note)


def as_in_the_papers(root, network):
    mel = {"column": "bands", "sfreq": 100, "kind": "linguistic"}
    stats = {"zero_insignificant": False, "drop_last_layer": False, "cluster_permutations": 100}
    edit_settings(root, preset="paper", models={"tuned": {"source": str(network)}}, features={"mel": mel}, stats=stats)


@pytest.mark.slow
@pytest.mark.parametrize("preset", ["standard", "paper"])
def test_results_depend_on_neither_the_workers_nor_the_order_of_rows(root, tmp_path, network, preset):
    for workers in (1, 3):
        study = without_lake(root, tmp_path / str(workers))
        as_in_the_papers(study, network)
        edit_settings(study, preset=preset)
        for name in ("stimuli.tsv", "trials.tsv"):
            write_rows(study / name, read_rows(study / name).sample(frac=1, random_state=workers))
        echolake("run", study, "--workers", workers)
    assert_same_lake(tmp_path / "1", study)
    for path in [*study.glob("results/*.csv"), study / "results/report.html"]:
        assert path.read_bytes() == (tmp_path / "1/results" / path.name).read_bytes()


DESIGNS = {
    "one listener": ("participant == '01'", {}),
    "three clips": ("stimulus in ('s1', 's2', 's3')", {}),
    "other listeners in each condition": ("(participant == '01') == (stimulus in ('s1', 's2', 's3', 's4', 's5'))", {}),
    "no network": ("stimulus in ('s1', 's2', 's3', 's4', 's5')", {"models": None}),
    "nothing removed": ("stimulus != ''", {"responses": {"remove": []}, "trf": {"features": ["mel"], "tmin": 0}}),
    "windows": ("stimulus != ''", {"rsa": {"window": 2}}),
}


@pytest.mark.slow
@pytest.mark.parametrize("preset", ["standard", "paper"])
@pytest.mark.parametrize("design", DESIGNS)
def test_every_row_of_an_odd_design_has_a_p_or_a_reason(copy, stack, design, preset):
    query, settings = DESIGNS[design]
    trials, stimuli = read_rows(copy / "trials.tsv").query(query), read_rows(copy / "stimuli.tsv")
    write_rows(copy / "trials.tsv", trials)
    write_rows(copy / "stimuli.tsv", stimuli[stimuli.stimulus.isin([*trials.stimulus, "s12"])])
    edit_settings(copy, preset=preset, **settings)
    stack.run(copy)
    tables = [table for path in copy.glob("results/*.csv") if "note" in (table := pd.read_csv(path))]
    assert len(tables) >= 2
    for table in tables:
        assert (table.p.notna() | table.note.notna()).all(), table
    assert "nan" not in (copy / "results/report.html").read_text().replace(">", " ").replace("<", " ").split()


def test_one_participant_with_repeats_and_several_sets_of_windows(copy, stack):
    trials = read_rows(copy / "trials.tsv").query("participant == '01'")
    repeats = read_rows(copy / "trials.tsv").query("participant == @PARTICIPANTS[2]").assign(participant="01")
    write_rows(copy / "trials.tsv", pd.concat([trials, repeats]))
    edit_settings(copy, rsa={"max_windows": 20})
    assert "Generalisation over participants in quiet: fewer than 3" in " ".join(echolake("check", copy).stdout.split())
    stack.run(copy)

    lake, cell = package.open(copy), {"condition": "quiet", "participant": "01"}
    lengths = lake["features"].length.to_series()[[f"s{number}" for number in range(1, 6)]]
    sets = rsa.cut_sets(lengths.to_dict(), 25, rsa.RsaSettings(max_windows=20))
    rdms = lake["rdms/tiny"].to_dataset().sel(condition="quiet")
    assert rdms.window_start.count() + rdms.further_window_start.count() == sum((lengths - 8) // 25)
    eeg, embedding = lake["eeg"].eeg.sel(participant="01").load(), lake["embeddings/tiny"].embedding
    rhos = [rsa.compare(eeg, rsa.Layers(rsa.model_rdms(embedding, windows)), windows).rho for windows in sets]
    expected = np.average(rhos, axis=0, weights=[len(windows.flat_pairs) for windows in sets])
    np.testing.assert_allclose(lake["similarity/tiny"].rho.sel(cell).sel(response="eeg"), expected, atol=1e-4)

    for name in ("trf", "alignment", "encoding", "contrasts", "encoding_contrasts"):
        table = pd.read_csv(copy / f"results/{name}.csv")
        assert (
            set(table.scope.dropna()) == {"stimuli"}
            and (table.p.notna() | table.note.astype(str).str.contains("absent")).all()
        )
    table = pd.read_csv(copy / "results/encoding.csv")
    assert (table.r_p < 0.05).all() and (table.acoustic_r < table.ceiling).all()
    text = " ".join((copy / "results/report.html").read_text().split())
    for phrase in ("tested over stimuli only; in 1 of 1 participant", "interleaved sets", "mean over repeats"):
        assert phrase in text
    assert "Not tested: clusters" in text and "cluster tests" not in text


def test_the_paper_preset_gives_the_papers_tables(copy, stack, network):
    as_in_the_papers(copy, network)
    stack.run(copy)
    lake = package.open(copy)
    assert not {"encoding", "acoustics"} & set(lake) and set(lake["embeddings"]) == {"tiny", "tuned"}
    for store in stores(copy / "lake"):
        missing = set(store.layout.arrays) - set(lake[store.name].variables)
        assert all(name.startswith("further_") or "network" in name for name in missing)
    s1, s2, s3, s4 = (pd.read_csv(copy / f"results/table_s{number}.csv") for number in (1, 2, 3, 4))
    assert [len(table) for table in (s1, s2, s3, s4)] == [(3 + 1) * 2 * 2, (3 + 2) * 2, 2 * 2 * 2, 2 * 3]
    assert (s2.contrast == "tiny - tuned").all() and (s2.p == 1).all()
    assert pd.concat([s1, s2, s3])[["estimate", "floor", "p", "p_fdr_all"]].notna().all(axis=None)
    alignment = pd.read_csv(copy / "results/alignment.csv")
    assert alignment.floor.count() == alignment.rho.count() == 36
    exceeding = alignment.p_uncorrected.dropna() * 199.01 - 0.01
    np.testing.assert_allclose(exceeding, exceeding.round(), atol=1e-4)
    clusters = pd.read_csv(copy / "results/clusters.csv").query("condition == 'quiet'")
    (cluster,) = clusters.query("feature == 'speech_envelope' and cluster == 1").itertuples()
    assert cluster.start <= (0.08 if cluster.t_sum > 0 else 0.12) <= cluster.end < 0.2
    assert "Cz" in cluster.channels
    assert "They do not show that a network resembles a brain" in (copy / "results/report.html").read_text()
    assert (lake["trf"].penalty == 0.01).all()
    cell = {"condition": "=noisy", "response": "eeg", "participant": "01", "channel": "Cz"}
    clips = lake["eeg"].eeg.sel(participant="01", channel="Cz", stimulus=[f"s{n}" for n in range(6, 12)]).values
    clips = np.array([clip[np.isfinite(clip)][(np.isfinite(clip).sum() - 232) // 2 :][:232] for clip in clips])
    expected = np.linalg.norm(clips[:, None] - clips, axis=2)
    np.testing.assert_allclose(lake["similarity/tiny"].rdm.sel(cell), expected, rtol=1e-5)
    assert "the middle 9.28 s" in " ".join((copy / "results/report.html").read_text().split())


def test_a_failed_task_is_named_and_the_rest_is_kept(copy, stack, network):
    """One file cannot be opened, and in another most of a trial is missing, which only its task finds."""
    add_participant(copy, "new")
    (copy / "eeg1_s2.npy").write_bytes(b"broken")
    array = np.load(copy / "eeg0_s1.npy")
    array[100:300] = np.nan
    np.save(copy / "eeg0_s1.npy", array)
    with pytest.raises(package.InputError) as raised:
        stack.run(copy)
    gap, broken = sorted(raised.value.args)
    assert "of 01: eeg0_s1.npy: over a tenth of 's1' at 0 s is not a number: 2 to 6 s in Fz" in gap
    assert "of NA: eeg1_s2.npy" in broken
    assert status_of(copy)["eeg"] == "2 of 4 stale (01, NA): not computed"
    with pytest.warns(UserWarning, match="unfinished: eeg, quality, trf"):
        assert set(package.open(copy).children) == {"features", "acoustics", "embeddings", "rdms"}

    own = {"NA": {"exclude": True}, "01": {"exclude_trials": "s1", "bad_channels": "Oz"}}
    edit_settings(copy, participants=own, models={"tiny": {"source": str(network), "depth": 1}})
    assert {label for store, label in stack.run(copy) if store == "eeg"} == {"01"}
    lake, table = package.open(copy), pd.read_csv(copy / "results/quality.csv", dtype=str, keep_default_na=False)
    assert list(lake["similarity/tiny"].participant) == list(table.participant) == ["01", PARTICIPANTS[2], "new"]
    assert list(lake["similarity/tiny"].layer) == [1]
    assert (table.missing[0], table.excluded[0]) == ("s1", "eeg0_s1.npy: s1@0")
    assert "eeg0_s2.npy: Oz (marked)" in table.bad_channels[0]
    assert "Excluded by the settings, and in no result: NA." in (copy / "results/report.html").read_text()


def test_bad_input_is_listed_at_once_and_leaves_the_lake_alone(copy):
    edit_settings(copy, eeg={"refrence": ["Cz"]})
    edit_cell(copy / "stimuli.tsv", 0, "speech", "gone.wav")
    edit_cell(copy / "trials.tsv", 5, "stimulus", "s99")
    before = {path: path.stat().st_mtime_ns for path in (copy / "lake").rglob("*")}
    for command in ("check", "run"):
        message = echolake(command, copy, status=2).stderr
        assert "3 problems" in message
        assert "eeg.refrence: unknown setting. Did you mean 'reference'?" in message
        assert "stimuli.tsv, row 2, speech: the file 'gone.wav' does not exist" in message
        assert "trials.tsv, row 7: the stimulus 's99' is not in the table" in message
    assert before == {path: path.stat().st_mtime_ns for path in (copy / "lake").rglob("*")}


def test_help_imports_no_science():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "echolake", "--help"], capture_output=True, text=True, check=True
    )
    assert "numpy" not in done.stderr
