"""Kills, dead workers, full disks and damaged stores."""

import json
import os
import shutil
import signal
import subprocess
import time
import warnings
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import echolake as package
from echolake.flows.plan import read_plan
from echolake.flows.study import _jobs
from echolake.schemas.problems import RunError
from tests.processes import survivors, watch
from tests.studies import (
    add_participant,
    assert_same_lake,
    echolake,
    edit_settings,
    without_lake,
)


def served(root):
    """The stores that `echolake.open` gives out."""
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        try:
            return {node.path: node.to_dataset() for node in package.open(root).leaves if node.has_data}
        except package.InputError:
            return {}


def assert_serves_one_version(root, *versions):
    found = served(root)
    assert any(all(own.identical(version[path]) for path, own in found.items()) for version in map(served, versions))


@pytest.fixture(scope="module")
def revised(root, stack, tmp_path_factory):
    """The study with one more participant and other lags, after a run that nothing disturbed."""
    study = shutil.copytree(root, tmp_path_factory.mktemp("revised") / "study")
    add_participant(study, "00")
    edit_settings(study, trf={"tmax": 0.3})
    stack.run(study)
    return study


@pytest.fixture
def behind(root, revised, tmp_path):
    """The revised study with the first one's lake."""
    study = without_lake(revised, tmp_path / "behind")
    for name in ("lake", "results"):
        shutil.copytree(root / name, study / name)
    return study


def is_laid_out(study, store, since):
    """Whether a run has come to a store."""
    try:
        return (study / "lake" / f"{store}.zarr" / "marks" / "zarr.json").stat().st_mtime > since
    except FileNotFoundError:
        return False


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 31))])
def test_killed_at_a_random_moment(root, revised, behind, stack, seed):
    """The moment is drawn among the run's own steps, so that a faster machine is hit as often."""
    rng = np.random.default_rng(seed)
    if seed % 3 == 2:
        shutil.rmtree(behind / "lake")
    steps = [name for name, target in read_plan(behind).targets.items() if target.stale and name != "results"]
    step, since, delay = rng.choice(steps), time.time(), rng.exponential(0.15)

    def kill(run, family):
        if not is_laid_out(behind, step, since):
            return False
        time.sleep(delay)
        # Either everything at once, as in a batch system, or the command alone.
        (os.killpg if seed % 2 else os.kill)(run.pid, signal.SIGKILL)
        return True

    status, family, _ = watch(behind, interfere=kill)
    assert status == -signal.SIGKILL
    assert not survivors(family)
    assert_serves_one_version(behind, revised)
    stack.run(behind)
    assert_same_lake(behind, revised)
    assert (behind / "results/report.html").read_bytes() == (revised / "results/report.html").read_bytes()
    assert not [path for path in behind.glob("lake/**/*") if path.suffix == ".partial" or path.name == ".drafts"]


@pytest.mark.slow
def test_ctrl_c_stops_everything_and_a_second_run_is_refused_meanwhile(root, revised, behind):
    def interrupt(run, family):
        if "fingerprint" in json.loads((behind / "results/provenance.json").read_text()):
            return False
        assert "another run is at work" in echolake("run", behind, status=2).stderr
        os.killpg(run.pid, signal.SIGINT)
        return True

    status, family, _ = watch(behind, interfere=interrupt)
    assert status == 130
    assert not survivors(family)
    assert_serves_one_version(behind, revised)


@pytest.mark.slow
def test_a_run_outlives_a_killed_worker(revised, behind):
    killed, since = [], time.time()

    def kill(run, family):
        if is_laid_out(behind, "similarity/tiny", since):
            killed.append(next(member for member in family if "--multiprocessing-fork" in member.cmdline()))
            killed[0].kill()
        return killed

    status, family, _ = watch(behind, interfere=kill)
    assert (status, len(killed)) == (0, 1)
    assert not survivors(family)
    assert_same_lake(behind, revised)


@pytest.fixture
def small_disk(tmp_path):
    """A real file system of 64 MB, mounted in a namespace of its own."""
    (tmp_path / "disk").mkdir()
    script = 'mount -t tmpfs -o size=64m tmpfs "$0" && echo mounted && read line'
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, tmp_path / "disk"]
    if not shutil.which("unshare"):
        pytest.skip("needs Linux's unshare")
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        if not holder.stdout.readline():
            pytest.skip("this system allows no mount namespace")
        yield Path(f"/proc/{holder.pid}/root{tmp_path}/disk")


@pytest.mark.slow
@pytest.mark.parametrize("room", [0, 40_000, 200_000, 500_000])
def test_a_full_disk_is_named_and_the_next_run_finishes(root, revised, behind, stack, small_disk, room):
    study = shutil.copytree(behind, small_disk / "study")
    (small_disk / "ballast").write_bytes(bytes(shutil.disk_usage(small_disk).free - room))
    assert "the disk is full" in echolake("run", study, "--scheduler", stack.scheduler, status=1).stderr
    assert_serves_one_version(study, revised, root)
    (small_disk / "ballast").unlink()
    stack.run(study)
    assert_same_lake(study, revised)


def test_a_missing_shard_is_an_error_and_is_made_again(root, copy, stack):
    (copy / "lake/eeg.zarr/eeg/c/1/0/0/0").unlink()
    eeg = package.open(copy)["eeg"].eeg
    assert eeg.sel(participant="01").notnull().any()
    with pytest.raises(OSError, match="lacks the file eeg/c/1/0/0/0"):
        eeg.sel(participant="NA").load()
    assert stack.run(copy) == {("eeg", "NA")}
    assert_same_lake(copy, root)


def test_stores_of_two_versions_are_not_served_together(revised, copy):
    shutil.rmtree(copy / "lake/eeg.zarr")
    shutil.copytree(revised / "lake/eeg.zarr", copy / "lake/eeg.zarr")
    with pytest.warns(UserWarning, match="another version of the other stores: trf, responses"):
        assert set(package.open(copy).children) == {"eeg", "quality", "features", "acoustics", "embeddings", "rdms"}


def test_a_lake_that_changes_after_it_was_opened_raises(copy, stack):
    lake = package.open(copy)
    edit_settings(copy, trf={"tmax": 0.3})
    stack.run(copy, until="trf")
    assert lake["eeg"].eeg.notnull().any()
    with pytest.raises(OSError, match="has changed since it was opened"):
        lake["trf"].weight.load()


def test_a_task_writes_nothing_once_its_run_or_its_input_is_gone(copy):
    from echolake.tasks.eeg import compute

    edit_settings(copy, eeg={"latency": 0.01})
    plan, permit = read_plan(copy), copy / ".echolake/permit-test"
    job, arguments = _jobs(plan, [plan.targets["eeg"]], permit)[0]
    with pytest.raises(RunError, match="shared file system"):
        job.write(xr.Dataset())
    permit.touch()
    np.save(copy / "eeg0_s1.npy", np.load(copy / "eeg0_s1.npy") * 2)
    with pytest.raises(RunError, match=r"eeg0_s1\.npy changed during the run"):
        compute.fn(job, **arguments)
    assert read_plan(copy).targets["eeg"].found == plan.targets["eeg"].found


def test_a_newer_format_is_refused_by_name(copy):
    path = copy / "lake/trf.zarr/zarr.json"
    metadata = json.loads(path.read_text())
    metadata["attributes"]["format_version"] = 99
    path.write_text(json.dumps(metadata))
    assert "trf.zarr has format version 99" in echolake("run", copy, status=2).stderr
    with pytest.raises(package.InputError, match=r"trf\.zarr has format version 99"):
        package.open(copy)
    assert json.loads(path.read_text()) == metadata
