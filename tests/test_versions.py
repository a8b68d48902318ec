"""git and DVC: `init`, agreement with `dvc repro`, remotes, clones and old revisions."""

import hashlib
import json
import os
import shutil

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from ruamel.yaml import YAML

import echolake as package
from echolake.flows import hashing
from echolake.flows.graph import stage_of
from echolake.lake.fingerprint import Hasher
from tests.processes import background, eventually, free_port, listens
from tests.studies import (
    add_participant,
    assert_same_lake,
    commit_all,
    dvc,
    echolake,
    edit_cell,
    edit_settings,
    git,
    read_rows,
    status_of,
    write_rows,
)


def stale_by_dvc(root):
    return set(json.loads(dvc(root, "status", "--json")))


@pytest.fixture(scope="module")
def history(root, stack, tmp_path_factory):
    """A study with two revisions: `v1` is the small study, and `main` has one more participant."""
    study = shutil.copytree(root, tmp_path_factory.mktemp("history") / "a study")
    echolake("init", study)
    stack.run(study)
    commit_all(study)
    git(study, "tag", "v1")
    add_participant(study, "00")
    stack.run(study)
    commit_all(study)
    return study


@pytest.fixture
def versioned(history, tmp_path):
    return shutil.copytree(history, tmp_path / "versioned")


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    import boto3

    port, log = free_port(), tmp_path_factory.mktemp("s3") / "log"
    with (
        background("moto.server", "--host", "127.0.0.1", "--port", port, log=log),
        pytest.MonkeyPatch.context() as patch,
    ):
        for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
            patch.setenv(name, "test")
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        eventually(lambda: listens(port))
        client = boto3.client("s3", endpoint_url=f"http://127.0.0.1:{port}", region_name="us-east-1")
        client.create_bucket(Bucket="lab")
        yield client


@pytest.fixture(scope="module", params=[pytest.param("folder", marks=pytest.mark.slow), "s3"])
def published(request, history, tmp_path_factory):
    """The address of a git remote whose DVC remote holds both revisions, and a way to take an object off that."""
    folder = tmp_path_factory.mktemp("published")
    study = shutil.copytree(history, folder / "study")
    if request.param == "s3":
        client = request.getfixturevalue("s3")
        dvc(study, "remote", "add", "--default", "lab", "s3://lab/study")
        dvc(study, "remote", "modify", "lab", "endpointurl", client.meta.endpoint_url)
    else:
        dvc(study, "remote", "add", "--default", "lab", folder / "remote")
    commit_all(study)
    # DVC pushes a revision to the remote that it names, or that the local settings do.
    shutil.copy(study / ".dvc/config", study / ".dvc/config.local")
    dvc(study, "push", "--all-commits")
    git(folder, "clone", "--bare", study, "study.git")

    def lose(md5):
        key = f"files/md5/{md5[:2]}/{md5[2:]}"
        if request.param == "s3":
            client.delete_object(Bucket="lab", Key=f"study/{key}")
        else:
            (folder / "remote" / key).unlink()

    return (folder / "study.git").as_uri(), lose


def md5_of(path):
    return hashlib.md5(path.read_bytes()).hexdigest()


def test_init_starts_a_study_and_overwrites_nothing(tmp_path):
    study = tmp_path / "new study"
    echolake("init", study)
    assert "stimuli.tsv: the table has no rows" in echolake("check", study, status=2).stderr
    assert '"eeg" -> "trf"' in dvc(study, "dag", "--dot")
    assert "analytics = false" in (study / ".dvc/config").read_text()
    (study / "study.yaml").write_text("seed: 1")
    before = {path: path.read_bytes() for path in study.iterdir() if path.is_file()}
    assert "set up already" in echolake("init", study).stdout
    assert before == {path: path.read_bytes() for path in study.iterdir() if path.is_file()}


def test_no_recording_enters_git_or_dvc(history):
    assert set(git(history, "ls-files").split()) == {
        *("study.yaml", "stimuli.tsv", "trials.tsv", "prefect.yaml", "dvc.yaml", "dvc.lock"),
        *(".gitignore", ".dvcignore", ".dvc/config", ".dvc/.gitignore"),
    }
    cached = {path.parent.name + path.name for path in history.glob(".dvc/cache/files/md5/*/*")}
    assert md5_of(history / "results/trf.csv") in cached
    assert not cached & {md5_of(path) for pattern in ("*.npy", "*.wav") for path in history.glob(pattern)}


def test_dvc_and_echolake_agree_about_what_is_current(versioned, stack):
    def stale():
        return {stage_of(name) for name, line in status_of(versioned).items() if line != "current"}

    assert stale() == stale_by_dvc(versioned) == set()
    np.save(versioned / "s3_bands.npy", np.load(versioned / "s3_bands.npy") * 2)
    assert stale_by_dvc(versioned) == {"features"}
    assert stale() >= {"features"} and not stale() & {"eeg", "embeddings", "rdms"}
    np.save(versioned / "s3_bands.npy", np.load(versioned / "s3_bands.npy") / 2)

    edit_settings(versioned, rsa={"permutations": 99})
    assert stale_by_dvc(versioned) == {"rdms", "group", "similarity", "baselines", "ceilings", "report"}
    pipeline = versioned / "dvc.yaml"
    pipeline.write_text(pipeline.read_text().replace("--until report", f"--until report --scheduler {stack.scheduler}"))
    stack.run(versioned, until="stats")
    assert stale() == stale_by_dvc(versioned) == {"report"}
    dvc(versioned, "repro")
    assert stale() == stale_by_dvc(versioned) == set()
    assert "--scheduler" in pipeline.read_text()


def test_metrics_diff_shows_what_a_participant_changed(root, history):
    changed = json.loads(dvc(history, "metrics", "diff", "v1", "--json"))["results/metrics.json"]
    assert changed["participants"] == {"old": 3, "new": 4, "diff": 1}
    for side, study in (("old", root), ("new", history)):
        table = pd.read_csv(study / "results/trf.csv").set_index(["condition", "feature"])
        assert changed["trf.quiet.all.gain"][side] == pytest.approx(table.gain["quiet", "all"], abs=1e-6)


def test_a_colleague_pulls_one_store_and_then_reruns_the_statistics(published, history, stack, tmp_path):
    git(tmp_path, "clone", published[0], "clone")
    clone = tmp_path / "clone"
    dvc(clone, "pull", "lake/similarity/tiny.zarr")
    assert [path.name for path in (clone / "lake").iterdir()] == ["similarity"]
    rho = xr.open_zarr(clone / "lake/similarity/tiny.zarr").rho
    xr.testing.assert_identical(rho, package.open(history)["similarity/tiny"].rho)
    assert "dvc pull lake/trf.zarr" in echolake("run", clone, "--from", "stats", status=2).stderr

    dvc(clone, "pull", "eeg", "trf", "group", "similarity", "encoding", "baselines", "ceilings")
    assert not list(clone.glob("*.npy"))
    assert {stage_of(store) for store, _ in stack.run(clone, first="stats")} == {"stats", "report"}
    for name in ("alignment.csv", "trf.csv", "contrasts.csv", "report.html"):
        assert (clone / "results" / name).read_bytes() == (history / "results" / name).read_bytes()
    assert not git(clone, "status", "--porcelain")


def test_from_reruns_later_stages_without_the_files_and_refuses_what_it_cannot_vouch_for(root, copy, stack, tmp_path):
    edit_settings(copy, models={"tiny": {"source": "gone/network"}}, rsa={"permutations": 99})
    for path in [*copy.glob("*.npy"), *copy.glob("*.wav")]:
        path.unlink()
    assert "does not exist" in echolake("run", copy, status=2).stderr
    computed = {store for store, _ in stack.run(copy, first="trf")}
    assert computed == {"group/tiny", "alignment/tiny", "contrasts", "results"}
    assert package.open(copy)["group/tiny"].null.sizes["permutation"] == 99

    edit_settings(copy, trf={"tmax": 0.3})
    with pytest.raises(package.InputError, match=r"trf\.tmax changed from 0\.4 to 0\.3\. .* --from trf"):
        stack.run(copy, first="stats")
    edit_settings(copy, trf={"tmax": 0.4})
    trials = read_rows(copy / "trials.tsv")
    write_rows(copy / "trials.tsv", trials.query("participant != 'NA'"))
    with pytest.raises(package.InputError, match=r"lake/trf\.zarr: since it was made, NA removed"):
        stack.run(copy, first="stats")
    write_rows(copy / "trials.tsv", trials)
    edit_cell(copy / "stimuli.tsv", 11, "condition", "quiet")
    with pytest.raises(package.InputError, match=r"stimuli\.s12\.condition changed"):
        stack.run(copy, first="stats")


@pytest.mark.parametrize("times", [1, pytest.param(30, marks=pytest.mark.slow)])
def test_an_old_revision_opens_whole_every_time(published, root, times):
    first = package.open(root).compute()
    for _ in range(times):
        lake = package.open(published[0], rev="v1")
        assert lake["eeg"].eeg.chunks
        assert_same_lake(lake, first)


def test_a_revision_opens_from_the_cache_and_leaves_the_folder_alone(root, history):
    assert_same_lake(package.open(history, rev="v1"), root)
    assert package.open(history, rev="HEAD")["eeg"].sizes["participant"] == 4
    assert not git(history, "status", "--porcelain")
    with pytest.raises(package.InputError, match="no git revision '--v0'"):
        package.open(history, rev="--v0")


def test_an_object_that_the_remote_lacks_raises(published, history):
    address, lose = published
    lose(md5_of(history / "lake/responses.zarr/residual/c/0/0/0/0"))
    residual = package.open(address)["responses"].residual
    assert residual.sel(participant="01", channel="Cz").notnull().any()
    with pytest.raises(OSError, match="neither in DVC's cache nor on a default remote"):
        residual.sel(participant="00", channel="Cz").load()


@pytest.mark.slow
def test_dvc_repro_builds_a_new_study_from_its_first_pipeline(root, tmp_path):
    study = tmp_path / "new"
    echolake("init", study)
    stimuli, trials = read_rows(root / "stimuli.tsv"), read_rows(root / "trials.tsv")
    for table, folder, columns in ((stimuli, "stimuli", ["speech", "noise", "bands"]), (trials, "raw", ["eeg"])):
        for column in columns:
            for name in filter(None, table[column]):
                shutil.copy(root / name, study / folder)
            table[column] = [name and f"{folder}/{name}" for name in table[column]]
    write_rows(study / "stimuli.tsv", stimuli)
    write_rows(study / "trials.tsv", trials)
    settings = YAML(typ="safe").load(root / "study.yaml")
    shutil.copytree(settings["models"]["tiny"]["source"], study / "stimuli/network")
    shutil.copy(root / "study.yaml", study)
    edit_settings(study, models={"tiny": {"source": "stimuli/network"}})
    dvc(study, "repro")
    assert not stale_by_dvc(study)
    assert "Nothing to do" in echolake("run", study).stdout
    assert_same_lake(study, root)
    shutil.copy(study / "raw/eeg0_s1.npy", study / "raw/eeg1_s1.npy")
    assert stale_by_dvc(study) == {"eeg"}


def test_dvc_takes_the_hashes_made_ahead_for_it_unless_the_file_has_changed(tmp_path):
    git(tmp_path, "init")
    dvc(tmp_path, "init")
    same, changed, overtaken = files = [tmp_path / f"{name}.bdf" for name in ("same", "changed", "overtaken")]
    first, other, third = (word.ljust(hashing.BIG) for word in (b"first\r\n", b"other\r\n", b"third"))
    hasher = Hasher(tmp_path)
    for path in files:
        path.write_bytes(first)
        hasher.content(path)
    overtaken.write_bytes(other)
    hashing.hand_over(tmp_path, files, hasher)
    # With its size and time as they were, only reading the file again could tell.
    before = same.stat()
    same.write_bytes(other)
    os.utime(same, ns=(before.st_atime_ns, before.st_mtime_ns))
    changed.write_bytes(third)
    dvc(tmp_path, "add", "--no-commit", *files)
    found = [YAML().load(path.with_suffix(".bdf.dvc"))["outs"][0]["md5"] for path in files]
    assert found == [hashlib.md5(content).hexdigest() for content in (first, third, other)]
