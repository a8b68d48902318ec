"""A run's own Dask cluster on SLURM: the scheduler here, and one worker in each job."""

import logging
import math
import shlex
import shutil
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import dask
from distributed import SpecCluster, Status

from echolake.flows.runtime import worker_environment
from echolake.lake.fingerprint import work_folder
from echolake.schemas.problems import InputError, RunError
from echolake.schemas.settings import SlurmSettings

GPU_JOB = "gpu"
_RENEW_SECONDS = 10


def job_options(root: Path, settings: SlurmSettings, gpu: bool) -> dict[str, Any]:
    """The arguments of dask-jobqueue's SLURMJob. What a site needs besides comes from Dask's own `jobqueue.yaml`."""

    def of_site(name: str) -> list[str]:
        return list(dask.config.get(f"jobqueue.slurm.{name}", None) or [])

    # SLURM takes a backslash or a percent sign in a log's name as a pattern, but not in the working directory.
    directives = [f"--chdir={shlex.quote(str(work_folder(root)))}", "--output=slurm-%j.log", *["--gres=gpu:1"] * gpu]
    exports = [f"export {name}={value}" for name, value in worker_environment(settings.cores).items()]
    return {
        "job_name": "echolake",
        "queue": (gpu and settings.gpu_partition) or settings.partition,
        "account": settings.account,
        "walltime": str(math.ceil(settings.hours * 60)),
        # One task at a time, which computes with all the job's cores.
        "cores": 1,
        "processes": 1,
        "job_cpu": settings.cores,
        "memory": f"{settings.memory}GiB",
        "python": f"{shlex.quote(sys.executable)} -P",
        "job_extra_directives": of_site("job-extra-directives") + directives,
        "job_script_prologue": of_site("job-script-prologue") + exports,
        "worker_extra_args": [
            *of_site("worker-extra-args"),
            *("--memory-limit", "0", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"),
            *["--resources", "GPU=1"] * gpu,
        ],
    }


@contextmanager
def cluster(root: Path, settings: SlurmSettings, jobs: int, networks: bool) -> Iterator[SpecCluster]:
    """Jobs that reach their time limit are submitted again, and all are cancelled at the end."""
    from dask_jobqueue.slurm import SLURMCluster, SLURMJob

    class Job(SLURMJob):
        job_id = refusal = None

        async def start(self) -> None:
            # A cluster in which a job failed to start never finishes closing.
            try:
                await super().start()
            except RuntimeError as error:
                self.refusal = f"SLURM refused a job. {str(error).rpartition('stderr:')[2].strip()}"
                self.status = Status.running

        async def close(self) -> None:
            await super().close()
            self.status = Status.closed

        def job_script(self) -> str:
            # dask-jobqueue puts the paths of its keys on the command line as they are.
            return str(super().job_script()).replace(keys, shlex.quote(keys))

    if not shutil.which("sbatch"):
        raise InputError("study.yaml, slurm: this machine has no `sbatch`. To compute here, give --workers.")
    # Other people share the network, so the cluster admits only those who can read this folder's keys.
    keys = str(work_folder(root) / "keys")
    shutil.rmtree(keys, ignore_errors=True)
    Path(keys).mkdir(mode=0o700)
    try:
        jobqueue = SLURMCluster(
            job_cls=Job,  # type: ignore[arg-type]
            security=True,
            shared_temp_directory=keys,
            interface=settings.interface,
            scheduler_options={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            silence_logs=logging.CRITICAL,
            **job_options(root, settings, gpu=False),
        )
    except ValueError as error:
        raise InputError(f"study.yaml, slurm: {error}") from error
    for kind, count in (("cpu", settings.jobs), (GPU_JOB, settings.gpu_jobs * networks)):
        options = jobqueue.new_spec["options"] | job_options(root, settings, kind == GPU_JOB)
        for index in range(min(count, jobs)):
            jobqueue.worker_spec[f"{kind}-{index}"] = {"cls": Job, "options": options}
    ended = threading.Event()

    def refusals() -> list[str]:
        """What SLURM said of the jobs that it refused. They are forgotten, so that they can be tried again."""
        return [jobqueue.workers.pop(name).refusal for name, job in list(jobqueue.workers.items()) if job.refusal]

    def renew() -> None:
        while not ended.wait(_RENEW_SECONDS):
            for refusal in refusals()[:1]:
                print(refusal, file=sys.stderr)
            jobqueue.scale(len(jobqueue.worker_spec))

    with jobqueue:
        if refused := refusals():
            raise RunError(refused[0])
        print(f"Submitted {len(jobqueue.worker_spec)} SLURM jobs; logs in {work_folder(root)}", file=sys.stderr)
        threading.Thread(target=renew, daemon=True).start()
        try:
            yield jobqueue
        finally:
            ended.set()
