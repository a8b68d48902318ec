"""Workers on this machine, on an existing scheduler and on SLURM."""

import os
import shlex
import subprocess
import sys

import hypothesis
import pytest
from hypothesis import strategies as st

import echolake as package
from echolake.schemas.problems import RunError
from echolake.schemas.settings import SlurmSettings
from tests.processes import Stack, eventually, free_port, survivors, watch
from tests.studies import assert_same_lake, echolake, edit_settings, without_lake


def test_an_existing_cluster_gives_the_local_result_and_networks_go_to_its_gpu_worker(root, stack, tmp_path):
    from distributed import Client, get_task_stream

    study = without_lake(root, tmp_path / "study")
    with Client(stack.scheduler, set_as_default=False) as client, get_task_stream(client) as stream:
        echolake("run", study, "--scheduler", stack.scheduler)
        names = {address: worker["name"] for address, worker in client.scheduler_info()["workers"].items()}
    assert_same_lake(study, root)
    assert sorted(names.values()) == ["gpu", "plain"] == sorted({names[task["worker"]] for task in stream.data})
    assert [names[task["worker"]] for task in stream.data if task["key"].startswith("embeddings")] == ["gpu"] * 24


@pytest.mark.slow
def test_workers_with_several_threads_give_the_same_result(root, tmp_path):
    study = without_lake(root, tmp_path / "study")
    with Stack.started(tmp_path, threads=4) as threaded:
        echolake("run", study, "--scheduler", threaded.scheduler)
    assert_same_lake(study, root)


def test_a_scheduler_that_does_not_answer_leaves_the_lake_alone(root, copy, stack, monkeypatch):
    from echolake.flows import cluster

    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.5)
    monkeypatch.setattr(stack, "scheduler", f"127.0.0.1:{free_port()}")
    edit_settings(copy, seed=1)
    with pytest.raises(package.InputError, match="no Dask scheduler answers"):
        stack.run(copy)
    assert_same_lake(copy, root)


@hypothesis.given(st.integers(1, 256), st.integers(1, 2000), st.integers(1, 1000))
def test_local_workers_fit_the_cores_and_the_memory(cores, gibibytes, jobs):
    from echolake.flows.cluster import size

    workers, threads = size(cores, gibibytes * 2**30, jobs)
    assert 1 <= workers * threads <= cores
    assert workers <= min(jobs, max(1, gibibytes // 3))
    assert workers == jobs or workers * threads > cores / 2
    assert size(cores, gibibytes * 2**30, jobs, asked=1) == (1, threads)


def test_local_workers_keep_to_their_threads_and_each_gpu_has_one_worker(monkeypatch):
    from distributed import Client

    from echolake.flows.cluster import local

    def look(dask_worker):
        import cv2
        import threadpoolctl

        threads = {pool["num_threads"] for pool in threadpoolctl.threadpool_info()} | {cv2.getNumThreads()}
        return dask_worker.name, (threads, os.environ.get("CUDA_VISIBLE_DEVICES"), dask_worker.state.total_resources)

    monkeypatch.setenv("OMP_NUM_THREADS", "64")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    with local(2, 1, ["3"]) as cluster, Client(cluster, set_as_default=False) as client:
        assert dict(client.run(look).values()) == {0: ({1}, "3", {"GPU": 1}), 1: ({1}, None, {})}


@pytest.mark.parametrize("gpu", [False, True])
def test_the_slurm_job_script(tmp_path, gpu):
    from dask_jobqueue.slurm import SLURMJob

    from echolake.flows.slurm import job_options

    (root := tmp_path / "my study").mkdir()
    settings = SlurmSettings(cores=4, memory=16, hours=1.5, partition="short", account="lab", gpu_partition="cuda")
    script = SLURMJob("tls://head:1", name="one", **job_options(root, settings, gpu)).job_script()
    subprocess.run(["bash", "-n"], input=script, text=True, check=True)
    directives = {" ".join(shlex.split(line)[1:]) for line in script.splitlines() if line.startswith("#SBATCH")}
    assert directives == {
        *("-J echolake", "-A lab", "-n 1", "--cpus-per-task=4", "--mem=16G", "-t 90", "--output=slurm-%j.log"),
        f"--chdir={root}/.echolake",
        *(["-p cuda", "--gres=gpu:1"] if gpu else ["-p short"]),
    }
    assert "export OMP_NUM_THREADS=4\n" in script
    command = script.strip().splitlines()[-1]
    assert command.startswith(
        f"{sys.executable} -P -m distributed.cli.dask_worker tls://head:1 --name one --nthreads 1"
    )
    assert ("--resources GPU=1" in command) == gpu


def test_slurm_settings_cannot_carry_a_command(study):
    edit_settings(study, slurm={"partition": "a\ntouch here"})
    assert "slurm.partition: use only letters" in echolake("check", study, status=2).stderr


def test_a_job_that_slurm_refuses_ends_the_run_with_its_words(tmp_path, monkeypatch):
    from echolake.flows import slurm

    (tmp_path / "sbatch").write_text("#!/bin/sh\necho invalid partition >&2; exit 1\n")
    (tmp_path / "sbatch").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    with pytest.raises(RunError, match=r"refused a job\. invalid partition"):
        slurm.cluster(tmp_path, SlurmSettings(interface="lo"), 2, False).__enter__()


@pytest.mark.slow
def test_slurm_jobs_do_the_run_and_one_that_ends_is_replaced(root, tmp_path, monkeypatch):
    """`sbatch` and `scancel` are stand-ins that run each real job script on this machine."""
    study, jobs = without_lake(root, tmp_path / "my study"), tmp_path / "jobs"
    edit_settings(study, slurm={"jobs": 1, "gpu_jobs": 1, "interface": "lo"})
    scripts = {
        "sbatch": f'cp "$1" {tmp_path}/job$$; setsid bash {tmp_path}/job$$ >{tmp_path}/log$$ 2>&1 &\n'
        f'echo $! >>{jobs}; echo "Submitted batch job $!"',
        "scancel": "kill -9 -- -$1",
    }
    for name, text in scripts.items():
        (tmp_path / name).write_text(f"#!/bin/bash\n{text}\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")

    def end_both(run, family):
        if ready := any(study.glob("lake/eeg.zarr/marks/mark/c/*")):
            for job in jobs.read_text().split():
                subprocess.run([tmp_path / "scancel", job], check=True)
        return ready

    status, family, addresses = watch(study, interfere=end_both)
    assert (status, addresses) == (0, {"127.0.0.1"})
    assert len(jobs.read_text().split()) == 4
    assert all("tls://127.0.0.1" in path.read_text() for path in tmp_path.glob("job[0-9]*"))
    assert not survivors(family)
    eventually(lambda: subprocess.run(["pgrep", "-f", str(study)], check=False).returncode, 20)
    assert_same_lake(study, root)
