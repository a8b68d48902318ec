"""Embeddings that were computed elsewhere."""

from pathlib import Path

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from echolake import media
from echolake.networks.network import on_clock
from echolake.schemas.problems import InputError, reading
from echolake.schemas.settings import Frozen

MAX_LAYERS, MAX_WIDTH = 256, 16_384


class Precomputed(Frozen):
    """One stimulus's array (layer, frame, dim) or (frame, dim). Frame k lies at k / `sfreq` seconds."""

    path: Path
    sfreq: float

    def frames(self, seconds: float) -> NDArray:
        """(layer, frame, dim), for a stimulus that lasts so long. A `.npy` is mapped and not read."""
        with reading(self.path, "an array of numbers"):
            array = np.asarray(media.read_variable(self.path, "embedding"))
        if array.dtype.kind not in "iuf" or array.ndim not in (2, 3) or not array.size:
            raise InputError(f"{self.path} holds {array.dtype} of shape {array.shape}. Save (layer, frame, dim).")
        layers = array if array.ndim == 3 else array[None]
        if not media.is_as_long(found := layers.shape[1] / self.sfreq, seconds):
            raise InputError(
                f"{self.path} has shape {array.shape}, and so lasts {found:.2f} s at {self.sfreq:g} Hz, but its "
                f"stimulus {seconds:.2f} s. Check the model's sfreq, and save (layer, frame, dim)."
            )
        if len(layers) > MAX_LAYERS or layers.shape[2] > MAX_WIDTH:
            raise InputError(f"{self.path} has over {MAX_LAYERS} layers or {MAX_WIDTH:,} dimensions. Save fewer.")
        return layers

    def embed(self, length: int, rate: float) -> xr.DataArray:
        layers = self.frames(length / rate)
        embedding = on_clock(
            ((own.astype(np.float32), np.arange(len(own)) / self.sfreq) for own in layers), length, rate
        )
        if not np.isfinite(embedding.values).all():
            raise InputError(f"{self.path} holds NaN or infinite values. Save it without padding.")
        return embedding
