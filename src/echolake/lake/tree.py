"""Open a study's lake."""

import os
import warnings
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import xarray as xr

from echolake.lake.reading import Files, Folder, Strict
from echolake.lake.revisions import is_repository, stores_at
from echolake.lake.store import attributes_of, contradicted, stores
from echolake.schemas.problems import InputError, listing


def open(study: Path | str = ".", rev: str | None = None) -> xr.DataTree:
    """The lake of a study, as a lazy tree with a node for each store: `lake["similarity/whisper"].rho`.

    `study` is a folder, or the address of a git repository. With `rev` (a commit, tag or branch), arrays come from
    DVC's cache or remote as they are asked for, and nothing is checked out.

    A store that is unfinished, or was made from another version of a store beside it, is left out with a warning.
    """
    study = os.path.expanduser(study)  # noqa: PTH111 - a Path would spoil the slashes of an address
    found: Mapping[str, Files]
    if rev is not None or is_repository(study):
        found = stores_at(study, rev or "HEAD")
    else:
        path = Path(study).absolute()
        found = {
            store.name: Folder(store.path, (store.path / "zarr.json").read_bytes())
            for store in stores(path / "lake") or stores(path)
        }
    if not found:
        raise InputError(f"{study} has no lake. Name a study's folder, after `echolake run` or `dvc pull`.")
    with ThreadPoolExecutor() as pool:
        read = pool.map(lambda files: attributes_of(files.read("zarr.json") or b"{}", files.place), found.values())
        seals = dict(zip(found, read, strict=True))
        unfinished = [name for name in found if "fingerprint" not in seals[name]]
        mixed = [name for name in contradicted(seals) if name not in unfinished]
        for names, reason in ((unfinished, "unfinished"), (mixed, "made from another version of the other stores")):
            if names:
                warnings.warn(f"Left out as {reason}: {listing(names)}. `echolake run` mends this.", stacklevel=2)
        served = [name for name in found if name not in (*unfinished, *mixed)]
        return xr.DataTree.from_dict(
            dict(zip(served, pool.map(_dataset, (found[name] for name in served)), strict=True))
        )


def _dataset(files: Files) -> xr.Dataset:
    data = xr.open_zarr(Strict(files), consolidated=True, zarr_format=3)
    # Coordinates are read at once, since xarray cannot group or select by lazy ones.
    return data.assign_coords(data.coords.to_dataset().compute(scheduler="synchronous").coords)
