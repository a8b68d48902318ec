"""Deployments on real Prefect servers, and how a scheduled run takes in new files."""

import itertools
import os
import re
import shutil
import signal
import sys
import threading
import time
from contextlib import contextmanager

import httpx
import pytest

import echolake as package
from echolake.flows import arrivals, publishing
from echolake.flows.plan import read_plan
from tests.processes import background, eventually, free_port, survivors
from tests.studies import (
    PARTICIPANTS,
    add_participant,
    commit_all,
    dvc,
    echolake,
    edit_settings,
    git,
    read_rows,
)

PATTERN = "eeg{participant}_{stimulus}.npy"


class Api:
    def __init__(self, url, auth=None):
        self.client = httpx.Client(base_url=url, auth=auth, trust_env=False, timeout=60)

    def find(self, kind, **filters):
        return self.client.post(f"/{kind}/filter", json=filters).raise_for_status().json()

    def ended(self):
        time.sleep(0.5)
        runs = self.find("flow_runs", sort="START_TIME_ASC")
        return [run for run in runs if run["state_type"] in ("COMPLETED", "FAILED", "CRASHED")]

    def summary(self, run):
        (artifact,) = self.find("artifacts", flow_runs={"id": {"any_": [run["id"]]}})
        return artifact["data"]

    def is_up(self):
        try:
            return self.client.get("/health").is_success
        except httpx.TransportError:
            return False


@pytest.fixture
def server(tmp_path):
    """`prefect server start`, and the environment of a user of it."""
    port = free_port()
    environment = os.environ | {
        "PREFECT_HOME": str(tmp_path / "prefect"),
        "PREFECT_API_URL": f"http://127.0.0.1:{port}/api",
        "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
        "PREFECT_RUNNER_POLL_FREQUENCY": "3",
        "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",
        "DO_NOT_TRACK": "1",
    }
    command = ("prefect", "server", "start", "--host", "127.0.0.1", "--port", port, "--no-ui")
    with background(*command, log=tmp_path / "server.log", env=environment):
        yield Api(environment["PREFECT_API_URL"]), environment


@contextmanager
def being_copied(path):
    """A file that grows for as long as the block lasts, and is whole afterwards."""
    content, done = path.read_bytes(), threading.Event()

    def copy():
        with path.open("wb", buffering=0) as file:
            while not done.wait(0.05):
                file.write(content[file.tell() :][:1])
            file.write(content[file.tell() :])

    thread = threading.Thread(target=copy)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def test_a_schedule_takes_in_a_participant_between_two_runs(copy, server, stack, tmp_path):
    api, environment = server
    echolake("init", copy)
    dvc(copy, "remote", "add", "--default", "lab", tmp_path / "storage")
    (copy / "notes.txt").write_text("first")
    commit_all(copy)
    git(tmp_path, "init", "--bare", "origin.git")
    git(copy, "remote", "add", "origin", tmp_path / "origin.git")
    git(copy, "push", "--set-upstream", "origin", "HEAD")
    (copy / "notes.txt").write_text("staged, and the user's own")
    git(copy, "add", "notes.txt")
    eventually(api.is_up)

    # The sixth field of the schedule counts seconds.
    options = ("--cron", "* * * * * */5", "--push", "--settle", 1, "--scheduler", stack.scheduler)
    with background("echolake", "serve", copy, *options, log=tmp_path / "serve.log", env=environment) as serving:
        first = eventually(api.ended)[0]
        assert "Participants: 3" in api.summary(first)
        add_participant(copy, "new_1")
        second = eventually(lambda: [run for run in api.ended() if "Participants: 3" not in api.summary(run)])[0]
        if second["state_name"] == "Postponed":
            second = eventually(lambda: [run for run in api.ended() if "Participants: 4" in api.summary(run)])[0]
        family = serving.children(recursive=True)
        os.killpg(serving.pid, signal.SIGINT)
        serving.wait(60)
        assert not survivors(family)

    assert (first["state_name"], second["state_name"]) == ("Completed", "Completed")
    assert first["auto_scheduled"] and second["auto_scheduled"]
    runs = api.ended()
    assert all(earlier["end_time"] <= later["start_time"] for earlier, later in itertools.pairwise(runs))
    assert "Computed eeg of new\\_1" in api.summary(second)
    stores = ("eeg, quality", "trf", "responses", "predictions", "similarity/tiny, geometry")
    stores += ("encoding/tiny", "encoding/tiny-untrained", "baselines/tiny")
    expected = {f"{store} of new_1" for store in stores}
    own = {"id": {"any_": [second["id"]]}}
    eventually(
        lambda: {run["name"] for run in api.find("task_runs", flow_runs=own) if " of " in run["name"]} == expected
    )
    assert set(git(copy, "show", "--name-only", "--format=").split()) == {"trials.tsv", "dvc.yaml", "dvc.lock"}
    assert git(copy, "status", "--porcelain") == "M  notes.txt\n"
    assert "new_1" in package.open(tmp_path / "origin.git")["trf"].participant


def test_a_pattern_finds_the_rows_of_the_table(copy, stack):
    (copy / ".eeg9_s1.npy.Xy12").write_bytes(b"a copy under way")
    rows = {(int(row.eeg[3]), row.stimulus) for row in read_rows(copy / "trials.tsv").itertuples()}
    (copy / "trials.tsv").unlink()
    edit_settings(copy, trials=PATTERN)
    assert {(int(trial.participant), trial.stimulus) for trial in read_plan(copy).study.trials} == rows
    stack.run(copy, until="eeg")
    for path in copy.glob("eeg*.npy"):
        path.unlink()
    assert stack.run(copy, first="trf", until="trf") == {("trf", name) for name in "012"}
    assert f"no file matches '{PATTERN}'" in echolake("check", copy, status=2).stderr
    (copy / "eeg3_s99.npy").touch()
    assert "eeg3_s99.npy: the stimulus 's99' is not in the table" in echolake("check", copy, status=2).stderr


def test_files_that_are_still_being_copied_are_told_apart(copy):
    assert arrivals.unsettled(copy, 0.3) == {}
    growing, absent = add_participant(copy, "a")[0], add_participant(copy, "b")[0]
    add_participant(copy, "c")
    (copy / absent).unlink()
    with being_copied(copy / growing):
        assert arrivals.unsettled(copy, 1) == {"a": [growing], "b": [absent]}
    assert read_plan(copy, without=["a", "b"]).study.participants == [*PARTICIPANTS, "c"]
    for name in ("eeg0_s1.npy", "s1.wav"):
        with being_copied(copy / name):
            assert arrivals.unsettled(copy, 1)[None] == [name]


def test_inputs_are_pushed_only_after_dvc_add(study, tmp_path):
    from echolake.flows.dvc import update

    (study / "raw").mkdir()
    for path in study.glob("eeg*.npy"):
        shutil.move(path, study / "raw")
    edit_settings(study, trials=f"raw/{PATTERN}")
    update(read_plan(study))
    assert publishing.added_inputs(study, ["eeg"]) == []
    echolake("init", study)
    dvc(study, "add", "raw")
    assert publishing.added_inputs(study, ["eeg"]) == [study / "raw.dvc"]


@pytest.mark.slow
def test_a_work_pool_runs_prefect_yaml(copy, server, tmp_path):
    api, environment = server
    echolake("init", copy)
    settings = copy / "prefect.yaml"
    settings.write_text(settings.read_text().replace("0 2 * * *", "* * * * *").replace("settle: 30", "settle: 1"))
    add_participant(copy, "00")
    eventually(api.is_up)
    for line in re.findall(r"^#   prefect (.*)", settings.read_text(), re.M)[:2]:
        echolake(*line.split(), command=[sys.executable, "-m", "prefect"], cwd=copy, env=environment)
    with background("prefect", "worker", "start", "--pool", "echolake", log=tmp_path / "worker.log", env=environment):
        run = eventually(api.ended)[0]
    assert run["state_name"] == "Completed"
    assert "Computed eeg of 00" in api.summary(run)
    assert package.open(copy, rev="HEAD")["trf"].sizes["participant"] == 4


@pytest.mark.slow
def test_serve_starts_its_own_server_and_leaves_a_growing_file_for_later(copy, tmp_path):
    log, growing = tmp_path / "serve.log", add_participant(copy, "a")[0]
    add_participant(copy, "b")
    with background("echolake", "serve", copy, "--cron", "* * * * * */10", "--settle", 2, log=log) as serving:
        with being_copied(copy / growing):
            address = eventually(lambda: re.search(r"at (http://127\.0\.0\.1:\d+)", log.read_text()))[1]
            api = Api(f"{address}/api", tuple((copy / ".echolake/prefect/password").read_text().split(":")))
            assert Api(f"{address}/api").client.post("/flows/filter").status_code == 401
            assert "<html" in Api(address).client.get("/", follow_redirects=True).text
            summary = api.summary(eventually(api.ended)[0])
            assert "Left for the next run: eega\\_s1.npy" in summary
            assert "Computed eeg of b\n" in summary
            eventually(lambda: {"eeg of b", "results"} <= {run["name"] for run in api.find("task_runs")}, 60)
        eventually(lambda: "Participants: 5" in api.summary(api.ended()[-1]))
        assert "another server is at work" in echolake("serve", copy, "--cron", "* * * * *", status=2).stderr
        family = serving.children(recursive=True)
        used = {own.laddr.ip for member in (serving, *family) for own in member.net_connections()}
        serving.terminate()
        serving.wait(60)
        assert not survivors(family)
    assert used == {"127.0.0.1"}
    assert package.open(copy)["trf"].sizes["participant"] == 5
