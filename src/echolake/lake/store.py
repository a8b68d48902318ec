"""One Zarr store of the lake.

Each partition is one shard of every array, because concurrent writes into a shard lose data silently. A
partition's mark is written after its data, so a mark also means that the data are whole. Shards that hold only
NaN are written too, so that a missing one is always a loss.
"""

import json
import os
import shutil
import warnings
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import zarr
from zarr.codecs import BloscCodec

from echolake.schemas.arrays import AXIS_UNITS, FORMAT_VERSION, LAYOUTS, Array, Layout
from echolake.schemas.problems import InputError

if TYPE_CHECKING:
    import xarray as xr

WHOLE = ""  # the label of the only partition of a store that is not partitioned
Mark = dict[str, Any]  # `fingerprint`, and the `inputs` that it was made from
DRAFTS = ".drafts"  # the folder of the lake in which stores are laid out

_MARKS = "marks/mark"
_WHOLE_SHARDS: Any = {"write_empty_chunks": True}
_FILL = {"float32": np.nan, "float64": np.nan, "int32": 0, "bool": False, "str": ""}


def attributes_of(metadata: bytes, place: object) -> dict[str, Any]:
    """The attributes in a store's `zarr.json`."""
    attributes = dict(json.loads(metadata).get("attributes", {}))
    if attributes.get("format_version", 0) > FORMAT_VERSION:
        raise InputError(
            f"{place} has format version {attributes['format_version']}, and this echolake reads "
            f"{FORMAT_VERSION}. Upgrade echolake."
        )
    return attributes


@dataclass(frozen=True)
class Store:
    lake: Path
    name: str  # such as "eeg" or "embeddings/whisper"

    @property
    def path(self) -> Path:
        return self.lake / f"{self.name}.zarr"

    @property
    def layout(self) -> Layout:
        return LAYOUTS[self.name.partition("/")[0]]

    def attributes(self) -> dict[str, Any]:
        """The store's attributes, or none if it does not exist."""
        try:
            return attributes_of((self.path / "zarr.json").read_bytes(), self.path)
        except FileNotFoundError, NotADirectoryError, json.JSONDecodeError:
            return {}

    def seal(self) -> str | None:
        """The fingerprint of the whole store, which it has only while it is complete."""
        return self.attributes().get("fingerprint")

    def labels(self) -> list[str]:
        dim = self.layout.partition
        return list(np.asarray(zarr.open_array(self.path / dim, mode="r")[:])) if dim else [WHOLE]

    def marks(self) -> dict[str, Mark]:
        """The marks of the partitions whose files are all there: a copy or a pull may have been cut short."""
        if not self.attributes():
            return {}
        shared, own = self._files()
        if not all((self.path / name).is_file() for name in shared):
            return {}
        texts = np.asarray(zarr.open_array(self.path / _MARKS, mode="r")[:])
        return {
            label: json.loads(text)
            for index, (label, text) in enumerate(zip(self.labels(), texts, strict=True))
            if text and all((self.path / name.format(index)).is_file() for name in own)
        }

    def holds(self, label: str, mark: Mark) -> bool:
        if not self.attributes():
            return False
        text = zarr.open_array(self.path / _MARKS, mode="r")[self.labels().index(label)]
        return bool(text == json.dumps(mark))

    def _files(self) -> tuple[list[str], list[str]]:
        """The files that all partitions need, and those of one partition, with `{}` for its index."""
        shared, own = list[str](), list[str]()
        nodes = json.loads((self.path / "zarr.json").read_bytes())["consolidated_metadata"]["metadata"]
        for name, node in nodes.items():
            shared.append(f"{name}/zarr.json")
            if node["node_type"] == "array" and all(node["shape"]):
                written = name == _MARKS or "long_name" in node["attributes"]
                cut = (self.layout.partition, "partition") if written else ()
                indices = ("{0}" if dim in cut else "0" for dim in node["dimension_names"])
                (own if written else shared).append("/".join([name, "c", *indices]))
        return shared, own

    def read(self) -> xr.Dataset:
        """The store, read lazily and without Dask."""
        import xarray as xr

        return xr.open_zarr(self.path, chunks=None)

    def set_seal(self, attributes: Mapping[str, Any]) -> None:
        """Replace what the store says of itself. Without a `fingerprint` among them, it counts as unfinished."""
        if self.attributes():
            with warnings.catch_warnings(action="ignore", category=zarr.errors.ZarrUserWarning):
                zarr.open_group(self.path, mode="r+").attrs.put({"format_version": FORMAT_VERSION, **attributes})

    def prepare(self, axes: xr.Dataset, arrays: Mapping[str, Array], keep: Collection[str] = ()) -> None:
        """Lay the store out on the coordinates of `axes`, with only the partitions in `keep` filled."""
        draft = Store(self.lake / DRAFTS, self.name)
        shutil.rmtree(draft.path, ignore_errors=True)
        draft._create(axes, arrays)
        if keep:
            draft._take(self, keep)
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.remove(successor=draft.path)

    def remove(self, successor: Path | None = None) -> None:
        """Take the store out of the lake in one step, and put another in its place before the slow part."""
        former = Store(self.lake / DRAFTS, self.name).path.with_suffix(".former")
        shutil.rmtree(former, ignore_errors=True)
        former.parent.mkdir(parents=True, exist_ok=True)
        if self.path.exists():
            self.path.rename(former)
        if successor:
            successor.rename(self.path)
        shutil.rmtree(former, ignore_errors=True)

    def write(self, label: str, data: xr.Dataset, mark: Mark) -> None:
        """Write one partition, joined to the store by label. What `data` lacks stays NaN, 0 or empty."""
        dim = self.layout.partition
        if dim is None:
            arrays = {name: array for name, array in self.layout.arrays.items() if name in data.variables}
            self.prepare(data.drop_vars(arrays), arrays)
        group, index = zarr.open_group(self.path, mode="r+"), self.labels().index(label)
        layout = self.read()
        indexes = layout.indexes
        for name, stored in group.arrays():
            if "long_name" not in stored.attrs:
                continue
            dims = layout[name].dims
            inner = [other for other in dims if other != dim]
            values: Any = stored.fill_value
            if name in data.variables:
                for other in inner:
                    if not (known := data.indexes[other].isin(indexes[other])).all():
                        raise ValueError(f"{self.name} has no {other} {data.indexes[other][~known][0]!r}")
                joined = data[name].reindex({other: indexes[other] for other in inner}, copy=False, fill_value=values)
                values = joined.transpose(*inner).values.astype(stored.dtype, copy=False)
            region = tuple(index if other == dim else slice(None) for other in dims)
            stored.with_config(_WHOLE_SHARDS)[region] = values
        zarr.open_array(self.path / _MARKS, mode="r+")[index] = json.dumps(mark)

    def _create(self, axes: xr.Dataset, arrays: Mapping[str, Array]) -> None:
        """Write the axes, and `arrays` empty. Only these have a `long_name`, by which `write` knows them."""
        group = zarr.create_group(self.path, attributes={"format_version": FORMAT_VERSION})
        layout = self.layout
        for name, labels in axes.coords.items():
            text = labels.dtype.kind in "OUT"
            stored = group.create_array(
                str(name),
                shape=labels.shape,
                chunks=tuple(max(1, size) for size in labels.shape),
                dtype="str" if text else labels.dtype,
                dimension_names=[str(dim) for dim in labels.dims],
                attributes={"units": AXIS_UNITS[name]} if name in AXIS_UNITS else {},
                config=_WHOLE_SHARDS,
            )
            stored[:] = labels.values.astype(object) if text else labels.values
        extras = {str(name): set(labels.dims) for name, labels in axes.coords.items() if name not in axes.dims}
        extras |= {name: set(array.dims.split()) for name, array in arrays.items() if array.coordinate}
        for name, array in arrays.items():
            dims = array.dims.split()
            shard = tuple(1 if dim == layout.partition else max(1, axes.sizes[dim]) for dim in dims)
            split = set(layout.split.split()) & set(dims) if len(dims) > 3 else set()
            attributes: dict[str, Any] = {"long_name": array.meaning}
            attributes |= {"units": array.units} if array.units else {}
            if not array.coordinate and (beside := [extra for extra, own in extras.items() if own <= set(dims)]):
                attributes["coordinates"] = " ".join(beside)
            group.create_array(
                name,
                shape=tuple(axes.sizes[dim] for dim in dims),
                shards=shard if split else None,
                chunks=tuple(1 if dim in split else size for dim, size in zip(dims, shard, strict=True)),
                dtype=array.dtype,
                fill_value=_FILL[array.dtype],
                compressors=BloscCodec(cname="lz4", shuffle="shuffle"),
                dimension_names=dims,
                attributes=attributes,
            )
        count = axes.sizes[layout.partition] if layout.partition else 1
        group.create_array(_MARKS, shape=(count,), chunks=(1,), dtype="str", dimension_names=["partition"])
        # Zarr warns that consolidated metadata is an extension; xarray warns on each opening without it.
        with warnings.catch_warnings(action="ignore", category=zarr.errors.ZarrUserWarning):
            zarr.consolidate_metadata(self.path)

    def _take(self, old: Store, keep: Collection[str]) -> None:
        """Carry partitions over: their very files if the other axes are unchanged, and else joined by label."""
        dim, before, after, marks = self.layout.partition, old.read(), self.read(), old.marks()
        assert dim is not None
        inner = [name for name in after.indexes if name != dim]
        if not all(name in before.indexes and before.indexes[name].equals(after.indexes[name]) for name in inner):
            for label in keep:
                part = before.sel({dim: label}).reset_coords()
                shared = {name: part.indexes[name].isin(after.indexes[name]) for name in inner if name in part.indexes}
                self.write(label, part.isel(shared), marks[label])
            return
        was, now = ({label: index for index, label in enumerate(store.labels())} for store in (old, self))
        for name in self._files()[1]:
            for label in keep:
                target = self.path / name.format(now[label])
                target.parent.mkdir(parents=True, exist_ok=True)
                _link(old.path / name.format(was[label]), target)


def _link(source: Path, target: Path) -> None:
    try:
        os.link(source, target)
    except OSError:  # many network and removable drives have no hard links
        shutil.copyfile(source, target)


def stores(lake: Path) -> list[Store]:
    """The stores that echolake has written into a lake."""
    found = (
        Store(lake, path.relative_to(lake).as_posix().removesuffix(".zarr"))
        for kind in LAYOUTS
        for path in sorted([*lake.glob(f"{kind}.zarr"), *lake.glob(f"{kind}/*.zarr")])
    )
    return [store for store in found if "format_version" in store.attributes()]


def contradicted(seals: Mapping[str, Mapping[str, Any]]) -> list[str]:
    """Of stores with their attributes, those that were made from another version of one among them."""
    return [
        name
        for name, own in seals.items()
        if any(
            other in seals and seals[other].get("fingerprint") != fingerprint
            for other, fingerprint in own.get("provenance", {}).get("upstream", {}).items()
        )
    ]
