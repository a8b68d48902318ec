"""A lake as the tables and figures see it."""

from collections.abc import Callable, Sequence
from functools import cache, cached_property

import numpy as np
import pandas as pd
import xarray as xr

from echolake.report import quality, tables
from echolake.report.scalp import MIN_CHANNELS, Head
from echolake.schemas.features import feature_of
from echolake.schemas.problems import InputError, listing, suggest
from echolake.stats.results import mean


class Absent(InputError):
    """The lake has nothing for a figure."""


def _has_all_labels(lake: xr.DataTree) -> bool:
    """Whether every store of `lake` still has all the channels and participants that its tests are based on."""
    for dim in ("participant", "channel"):
        if len({frozenset(node.coords[dim].values.ravel()) for node in lake.leaves if dim in node.coords}) > 1:
            return False
    if not {"trf", "trf_stats"} <= lake.children.keys():
        return True
    r, tested_r = (lake.children[name].to_dataset()["r"].compute() for name in ("trf", "trf_stats"))
    if not {"participant", "channel"} <= set(r.dims):
        return False
    return bool(np.allclose(mean(r, "channel", "participant"), tested_r[..., 0], 0, 1e-9, equal_nan=True))


class Source:
    """`read` opens one of the `stores` by its name."""

    def __init__(self, read: Callable[[str], xr.Dataset], stores: Sequence[str]) -> None:
        self._read, self.stores = cache(read), stores

    @classmethod
    def of(cls, lake: xr.DataTree | Source) -> Source:
        if isinstance(lake, Source):
            return lake
        stores = [node.path[1:] for node in lake.leaves]

        def read(name: str) -> xr.Dataset:
            if "participant" not in lake[name].coords and not is_whole():
                raise InputError(
                    f"the lake has a subset of its channels or participants selected, but the store {name} holds "
                    "tests of all of them. Pass the whole lake, or use eeg.ignore or participants.NAME.exclude."
                )
            return lake[name].to_dataset().reset_coords()

        is_whole = cache(lambda: _has_all_labels(lake))
        return cls(read, stores)

    def __getitem__(self, store: str) -> xr.Dataset:
        if store not in self.stores:
            raise Absent(f"the lake has no store {store}. Run the study with the settings that make it.")
        return self._read(store)

    @cached_property
    def tables(self) -> dict[str, pd.DataFrame]:
        return tables.gather(self.__getitem__, self.stores)

    def rows(self, table: str, **labels: object) -> pd.DataFrame:
        """Those with these values in their columns."""
        if table not in self.tables:
            raise Absent(f"this study has no table {table}, only: {listing(self.tables)}.")
        rows = self.tables[table]
        return rows[(rows[list(labels)] == list(labels.values())).all(axis=1)]

    @property
    def models(self) -> list[str]:
        return tables.models(self.stores, "alignment")

    def labels(self, kind: str) -> list[str]:
        """The models, conditions or participants."""
        return self.models if kind == "model" else self["trf"][kind].values.tolist()

    @property
    def simulated(self) -> bool:
        return bool(self["trf"].attrs["simulated"])

    @cached_property
    def head(self) -> Head | None:
        """None if too few channels have a place."""
        positions = self["eeg"]["position"].mean("participant").load().dropna("channel")
        return Head(positions) if len(positions) >= MIN_CHANNELS else None

    @cached_property
    def kernels(self) -> tuple[str, xr.DataArray]:
        """The feature whose TRF shows the timing, and each participant's TRF of it."""
        feature = quality.reference_feature([feature_of(label) for label in self["trf"]["feature"].values])
        return feature, quality.kernels(self["trf"], feature)

    def chosen(self, kind: str, label: str | None) -> str:
        """A model, condition or participant by its label, which may be left out where there is only one."""
        options = self.labels(kind)
        if label is None and len(options) != 1:
            raise InputError(f"name a {kind}. The choices are: {listing(options)}.")
        if label is not None and label not in options:
            raise InputError(f"the lake has no {kind} '{label}'. {suggest(str(label), options)}")
        return label or options[0]
