"""One participant's recordings, cleaned and cut."""

from echolake.eeg.participant import process
from echolake.schemas.settings import Clock, EegSettings
from echolake.schemas.tables import Recording, Timing
from echolake.tasks.job import Job, lake_task


@lake_task
def compute(
    job: Job, recordings: list[Recording], timing: Timing, settings: EegSettings, clock: Clock, seed: int
) -> None:
    for store, data in zip(("eeg", "quality"), process(recordings, timing, settings, clock, seed), strict=True):
        job.write(data, store)
