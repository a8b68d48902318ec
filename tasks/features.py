"""One stimulus's features."""

from pathlib import Path

import xarray as xr

from echolake import media
from echolake.features import builtin, series
from echolake.schemas.settings import Clock, FeatureSettings
from echolake.schemas.tables import Sound
from echolake.tasks.job import Job, lake_task


@lake_task
def compute(
    job: Job,
    features: dict[str, FeatureSettings],
    clock: Clock,
    length: int,
    sound: Sound,
    video: Path | None,
    words_of: str | None,
    own: dict[str, Path],
) -> None:
    words = None
    if words_of is not None:
        words = job.read("words")[["onset", "surprisal"]].sel(stimulus=words_of).to_dataframe().dropna(subset="onset")
    material = builtin.Material(clock, length, sound, video, words)
    result = xr.Dataset({"length": length})
    for name, settings in features.items():
        if settings.sfreq is None:
            result[name] = builtin.compute(name, material, settings)
        else:
            values = series.own_feature(media.read_array(own[name], name), settings.sfreq, length, clock.rate)
            result[name] = values.rename(band=f"{name}_band") if "band" in values.dims else values
    job.write(result)
