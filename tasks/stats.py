"""The tests: of the TRFs, of each network's alignment and controls, and of the differences between these."""

import pandas as pd
import xarray as xr

from echolake import stats
from echolake.schemas.controls import UNTRAINED
from echolake.schemas.settings import StatsSettings
from echolake.stats.clusters import neighbours
from echolake.stats.results import mean
from echolake.tasks.job import Job, lake_task


@lake_task
def compute(
    job: Job,
    store: str,
    models: list[str],
    kinds: dict[str, str],
    settings: StatsSettings,
    seed: int,
) -> None:
    if store == "controls":
        (model,) = models
        untrained = f"encoding/{model}{UNTRAINED}"
        before = job.read(untrained) if untrained in job.upstream(f"controls/{model}") else None
        job.write(
            stats.control_test(job.read(f"encoding/{model}"), before, job.read(f"baselines/{model}"), settings, seed)
        )
    elif store == "encoding_contrasts":
        job.write(
            _stored(stats.encoding_contrasts({name: job.read(f"encoding/{name}") for name in models}, settings, seed))
        )
    else:
        _resting_on_trfs(job, store, models, kinds, settings, seed)


def _resting_on_trfs(
    job: Job,
    store: str,
    models: list[str],
    kinds: dict[str, str],
    settings: StatsSettings,
    seed: int,
) -> None:
    trf = job.read("trf")
    of_trf = stats.trf_test(trf, settings, seed)
    similarities = {name: job.read(f"similarity/{name}") for name in models}
    alignments = {
        name: stats.alignment_test(own, job.read(f"group/{name}"), of_trf, settings, seed)
        for name, own in similarities.items()
    }
    match store:
        case "trf_stats":
            job.write(of_trf)
        case "clusters":
            adjacency = neighbours(mean(job.read("eeg")["position"], "participant"))
            job.write(stats.cluster_test(trf, adjacency, of_trf, settings, seed))
        case "geometry_stats":
            job.write(stats.geometry_test(job.read("geometry"), of_trf, settings, seed))
        case "alignment":
            job.write(alignments[models[0]])
        case "contrasts" if settings.tests == "paper":
            contrasts, anova = stats.paper_tables(similarities, alignments, kinds, settings)
            job.write(_stored(contrasts), "contrasts")
            job.write(_stored(anova), "anova")
        case "contrasts":
            tables = [stats.contrast_test(similarities, alignments, of_trf, kinds, settings, seed)] if models else []
            job.write(_stored(pd.concat([*tables, stats.gain_contrasts(trf, settings, seed)])))


def _stored(table: pd.DataFrame) -> xr.Dataset:
    return xr.Dataset({name: ("row", table[name].to_numpy()) for name in table}, {"row": range(len(table))})
