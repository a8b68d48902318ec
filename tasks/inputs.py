"""What several tasks read from the lake."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from echolake import listeners, rsa
from echolake.schemas.study import Analysis
from echolake.tasks.job import Job

Conditions = dict[str, dict[str, str]]  # each condition's stimuli, and the item of each


def features(job: Job, names: Sequence[str], stimuli: Sequence[str]) -> xr.Dataset:
    """Those of `names` that are features."""
    stored = job.read("features")
    return stored[[name for name in names if name in stored]].sel(stimulus=list(stimuli)).load()


def _own(job: Job, store: str, participant: str, *names: str) -> xr.Dataset:
    """A participant's arrays, whole: Zarr takes four times as long to pick some stimuli from their chunks."""
    return job.read(store)[list(names)].sel(participant=participant, drop=True).load()


def trials(
    job: Job, participant: str, conditions: Conditions, names: Sequence[str]
) -> Iterator[tuple[str, xr.Dataset, xr.DataArray]]:
    """For each condition that a participant heard: its name, the features that occur in it, and the EEG."""
    recorded = _own(job, "eeg", participant, "eeg", "repeats")
    for condition, items in conditions.items():
        heard = [name for name in items if recorded["repeats"].sel(stimulus=name)]
        candidates = features(job, names, heard) if heard and names else xr.Dataset()
        if (present := listeners.present(candidates)).data_vars:
            yield condition, present, recorded["eeg"].sel(stimulus=heard)


def model(job: Job, participant: str, condition: str) -> xr.Dataset:
    """One participant's TRF in one condition."""
    fits = _own(job, "trf", participant, "weight", "intercept", "centre", "surrogate_weight")
    return fits.sel(condition=condition, drop=True)


def listener(job: Job, participant: str, condition: str, analysis: Analysis) -> xr.Dataset:
    """A participant in one condition, as `echolake.listeners` takes them."""
    parts = [_own(job, "eeg", participant, "eeg")]
    parts += [_own(job, "responses", participant, "residual", "residual_penalty")] if analysis.removed else []
    heard = (part.sel(stimulus=list(analysis.conditions[condition])) for part in parts)
    return xr.merge([*heard, model(job, participant, condition)], join="exact")


def acoustics(job: Job, stimuli: Sequence[str]) -> xr.Dataset:
    return job.read("acoustics").drop_vars(["condition", "item"]).sel(stimulus=list(stimuli)).load()


def read_embedding(job: Job, network: str) -> xr.DataArray:
    """Return a network's lazy embeddings, with the coordinate `position` unless release 0.1.0 stored them."""
    store = job.read(f"embeddings/{network}")
    return store.set_coords([name for name in ("position",) if name in store])["embedding"]


def eeg(job: Job, participant: str, stimuli: Iterable[str], array: str = "eeg") -> xr.DataArray:
    return _own(job, "eeg", participant, array)[array].sel(stimulus=list(stimuli))


def models(job: Job) -> dict[str, str]:
    """Each model that has a store among the job's, and that store."""
    return {store.partition("/")[2]: store for store in job.stores if "/" in store}


def rdms(job: Job, network: str, condition: str, set_index: int, window_count: int) -> NDArray:
    """The RDMs (layer, window, other_window) of one set of windows, without the padding."""
    store = job.read(f"rdms/{network}").sel(condition=condition)
    matrices = store["further_rdm"].isel(window_set=set_index - 1) if set_index else store["rdm"]
    return matrices.values[:, :window_count, :window_count]


def read_condition_sets(job: Job, name: str, analysis: Analysis, seed: int) -> Iterator[listeners.Condition]:
    """Yield one condition for each set of its windows.

    The layers of all the job's models stand end to end, so that a response is ranked once for all.
    """
    items = analysis.conditions[name]
    compared = features(job, list(dict.fromkeys([*analysis.compared, *analysis.removed])), list(items))
    for index, windows in enumerate(rsa.cut_each({name: items}, analysis.lengths, analysis.rate, analysis.rsa)[name]):
        stack = [rdms(job, network, name, index, len(windows)) for network in models(job)]
        matrices = np.concatenate(stack) if stack else np.empty((0, len(windows), len(windows)))
        layers = xr.DataArray(matrices, {"layer": np.arange(len(matrices))}, ("layer", "window", "other_window"))
        yield listeners.Condition(
            compared,
            windows,
            rsa.Layers(layers),
            analysis.compared,
            analysis.removed,
            analysis.trf,
            analysis.responses,
            seed,
        )


def write_by_model(job: Job, result: xr.Dataset, label: str | None = None) -> None:
    """Part a result along the layers that `read_condition_sets` joined, and write each model's."""
    first = 0
    for network, store in models(job).items():
        labels = job.read(f"rdms/{network}")["layer"].values
        job.write(result.isel(layer=slice(first, first + len(labels))).assign_coords(layer=labels), store, label)
        first += len(labels)


def by_condition(results: dict[str, xr.Dataset]) -> xr.Dataset:
    """Stack the results of conditions, whose other labels may differ."""
    empty_text = dict.fromkeys(["window_stimulus", "further_window_stimulus"], "")
    parts = [result.reset_coords().expand_dims(condition=[name]) for name, result in results.items()]
    return xr.concat(parts, "condition", "all", join="outer", fill_value=empty_text) if parts else xr.Dataset()
