"""One simulated study through the functions that a run's tasks call, in memory."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import xarray as xr

from echolake import encoding, listeners, rsa, trf
from echolake.schemas.blocks import Blocks
from echolake.schemas.features import BUILT_IN
from echolake.schemas.settings import Settings
from echolake.simulate.synthetic import FEATURES, RATE, Material

KINDS = {name: entry.kind for name, entry in BUILT_IN.items()}
# `rsa` compares the measured EEG with the layers; `predicted` adds the TRF-predicted and the residual responses.
STAGES = ("trf", "rsa", "predicted", "encoding", "baselines")

type Stores = dict[str, xr.Dataset]  # by network


@dataclass(frozen=True)
class Lake:
    """The stores that the tests read. Those of a stage that did not run are empty."""

    trf: xr.Dataset = field(default_factory=xr.Dataset)
    geometry: xr.Dataset = field(default_factory=xr.Dataset)
    similarity: Stores = field(default_factory=dict)
    group: Stores = field(default_factory=dict)
    encoding: Stores = field(default_factory=dict)
    baselines: Stores = field(default_factory=dict)

    def select_participants(self, indices: slice) -> Lake:
        def select(store: xr.Dataset | Stores) -> Any:
            if isinstance(store, dict):
                return {name: select(dataset) for name, dataset in store.items()}
            return store.isel(participant=indices, missing_dims="ignore")

        return Lake(**{name: select(store) for name, store in vars(self).items()})


def stack(parts: Sequence[xr.Dataset], dim: str, labels: Sequence[str]) -> xr.Dataset:
    """`xr.concat` for parts with the same labels, which takes a tenth of its time."""
    arrays = {
        name: ((dim, *array.dims), np.array([part.variables[name].values for part in parts]))
        for name, array in parts[0].data_vars.items()
    }
    return xr.Dataset(arrays, parts[0].coords).assign_coords({dim: list(labels)})


@dataclass(frozen=True)
class _Study:
    material: Material
    networks: Mapping[str, xr.DataArray]
    eeg: xr.DataArray
    settings: Settings
    blocks: Blocks

    @property
    def participants(self) -> list[str]:
        return self.eeg["participant"].values.tolist()

    @property
    def fitted(self) -> list[str]:
        return list(self.settings.trf.features or FEATURES)

    def join_layers(self) -> xr.DataArray:
        embedding = xr.concat(self.networks.values(), "layer")
        return embedding.assign_coords(layer=np.arange(embedding.sizes["layer"]))

    def split_layers(self, by_condition: Sequence[xr.Dataset]) -> Stores:
        """Stack the conditions, and separate the networks that `join_layers` joined."""
        joined, stores, first = stack(by_condition, "condition", list(self.material.conditions)), {}, 0
        for name, network in self.networks.items():
            layers = network["layer"].values
            stores[name] = joined.isel(layer=slice(first, first + len(layers))).assign_coords(layer=layers)
            first += len(layers)
        return stores

    def split_participants(self, condition: str) -> list[xr.DataArray]:
        eeg = self.eeg.sel(stimulus=list(self.material.conditions[condition]))
        return [eeg.isel(participant=index, drop=True) for index in range(eeg.sizes["participant"])]

    def select_features(self, condition: str, names: Sequence[str]) -> xr.Dataset:
        return self.material.features[list(names)].sel(stimulus=list(self.material.conditions[condition]))

    def cut_windows(self, condition: str) -> list[rsa.Windows]:
        items = self.material.conditions[condition]
        return rsa.cut_each({condition: items}, self.material.lengths, RATE, self.settings.rsa)[condition]


def _fit_trfs(study: _Study, covariates: xr.Dataset | None) -> dict[str, list[xr.Dataset]]:
    """Return each condition's fits, one for each participant."""
    conditions, settings = study.material.conditions, study.settings
    features = {name: study.select_features(name, study.fitted) for name in conditions}
    options = {"roles": {name: BUILT_IN[name].role for name in study.fitted}, "covariates": covariates}
    fits: dict[str, list[xr.Dataset]] = {name: [] for name in conditions}
    for recordings in zip(*map(study.split_participants, conditions), strict=True):
        trials = {name: (features[name], eeg) for name, eeg in zip(conditions, recordings, strict=True)}
        fitted = trf.fit_conditions(trials, conditions, settings.trf, settings.seed, **options, blocks=study.blocks)
        for name, fit in fitted.items():
            fits[name].append(fit.drop_dims("stimulus"))
    return fits


def _compare_condition(study: _Study, name: str, fits: Sequence[xr.Dataset]) -> tuple[xr.Dataset, ...]:
    """Return one condition of the stores `similarity`, `geometry` and `group`. Without `fits`, of the EEG alone."""
    settings, items, embedding = study.settings, study.material.conditions[name], study.join_layers()
    removed, people = list(settings.responses.remove or ()) if fits else [], []
    responses = ["eeg", *(study.fitted if fits else []), *(["residual"] if removed else [])]
    features = study.select_features(name, list(study.material.features))
    for index, eeg in enumerate(study.split_participants(name)):
        listener = listeners.residual(features[removed], eeg, settings.trf, items) if removed else xr.Dataset()
        if fits:
            listener = listener.assign(fits[index][["weight", "centre", "surrogate_weight"]])
        people.append(listener.assign(eeg=eeg).assign_coords(draw=range(settings.trf.floor_surrogates)))
    shuffles = settings.rsa.permutations * (settings.stats.tests == "paper")
    individual, groups, sets = [], [], study.cut_windows(name)
    for windows in sets:
        layers = rsa.Layers(rsa.model_rdms(embedding, windows, settings.rsa.components))
        condition = listeners.Condition(
            features, windows, layers, responses, removed, settings.trf, settings.responses, settings.seed
        )
        labelled_people = zip(people, study.participants, strict=True)
        individual.append(
            [listeners.individual(data, condition, study.blocks, shuffles, label) for data, label in labelled_people]
        )
        groups.append(listeners.group(listeners.pool(people), condition, settings.rsa.permutations).drop_dims("window"))
        if shuffles:
            groups[-1].update(listeners.averaged(people, condition, shuffles).reindex(response=responses))
    combined = [map(rsa.combine_sets, zip(*by_set, strict=True)) for by_set in zip(*individual, strict=True)]
    similarity, geometry = (stack(parts, "participant", study.participants) for parts in zip(*combined, strict=True))
    return similarity, geometry, rsa.combine_sets(groups, [len(windows.flat_pairs) for windows in sets])


def _fit_encoding(study: _Study) -> Stores:
    conditions, settings = study.material.conditions, study.settings
    names = [*study.fitted, *({"noise_envelope"} & set(study.material.features))]
    designs = {
        name: encoding.Design(
            study.select_features(name, names),
            KINDS,
            xr.Dataset(),
            items,
            settings.encoding,
            settings.trf,
            blocks=study.blocks,
        )
        for name, items in conditions.items()
    }
    eeg = {name: study.eeg.sel(stimulus=list(items)) for name, items in conditions.items()}
    return study.split_layers(list(encoding.fit_conditions(study.join_layers(), eeg, designs).values()))


def _compare_baselines(study: _Study) -> Stores:
    """The first network takes the second as its untrained weights. The others have none."""
    by_condition, names = [], ["speech_envelope", "noise_envelope"]
    for condition in study.material.conditions:
        (windows,) = study.cut_windows(condition)
        trained = rsa.model_rdms(study.join_layers(), windows).values
        depth, untrained = len(trained) // len(study.networks), trained * np.nan
        untrained[:depth] = trained[depth : 2 * depth]
        features, kinds = study.select_features(condition, names), dict.fromkeys(names, "acoustic")
        baselines = listeners.Baselines.of(trained, untrained, features, kinds, xr.Dataset(), windows)
        recordings = study.split_participants(condition)
        parts = [listeners.against_baselines(eeg, baselines, study.blocks, study.settings.seed) for eeg in recordings]
        by_condition.append(stack(parts, "participant", study.participants))
    return study.split_layers(by_condition)


def analyse(
    material: Material,
    networks: Mapping[str, xr.DataArray],
    eeg: xr.DataArray,
    settings: Settings,
    stages: Collection[str] = ("trf", "rsa", "predicted"),
    covariates: xr.Dataset | None = None,
) -> Lake:
    """Run those of `STAGES` that are in `stages`. `covariates` are those of `trf.fit`."""
    study = _Study(material, networks, eeg, settings, Blocks.assign(material.conditions, material.lengths, RATE))
    conditions, stores = list(material.conditions), {}
    if "trf" in stages:
        fits = _fit_trfs(study, covariates)
        by_condition = [stack(fits[name], "participant", study.participants) for name in conditions]
        stores["trf"] = stack(by_condition, "condition", conditions)
    if "rsa" in stages:
        compared = [_compare_condition(study, name, fits[name] if "predicted" in stages else []) for name in conditions]
        similarity, geometry, group = zip(*compared, strict=True)
        stores |= {"similarity": study.split_layers(similarity), "group": study.split_layers(group)}
        stores |= {"geometry": stack(geometry, "condition", conditions)} if "predicted" in stages else {}
    if "encoding" in stages:
        stores["encoding"] = _fit_encoding(study)
    if "baselines" in stages:
        stores["baselines"] = _compare_baselines(study)
    return Lake(**stores)
