"""One stimulus's spectrogram, onsets and transformed envelope."""

import numpy as np

from echolake import media
from echolake.features.spectrogram import SFREQ, acoustics, transform_envelope
from echolake.schemas.settings import Clock
from echolake.schemas.tables import Sound
from echolake.tasks.job import Job, lake_task


@lake_task
def compute(job: Job, sound: Sound, clock: Clock, length: int, bands: int) -> None:
    if sound.audio or sound.speech or sound.noise:
        mixture = media.read_sound(sound)
    else:
        silence = np.zeros(round(length / clock.rate * SFREQ))
        mixture = media.Mixture(silence, silence, silence, SFREQ)
    result = acoustics(mixture.audio, mixture.sfreq, clock, bands)
    result["transformed_envelope"] = transform_envelope(mixture.speech, mixture.sfreq, clock)
    job.write(result.isel(time=slice(length)))
