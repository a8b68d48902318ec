"""Draw many scalp maps at once, through one interpolation from the electrodes to a disc."""

import io

import matplotlib as mpl
import numpy as np
import PIL.Image
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from numpy.typing import NDArray
from scipy.interpolate import RBFInterpolator

MIN_CHANNELS = 6
COLOUR_MAP = "RdBu_r"
PIXELS = 80  # across one map's cell
_RADIUS = 0.44  # of a cell
_LEVELS = 128  # of colour in a picture, after which come the background and the dots


class Head:
    """Electrodes (channel, xyz) on the unit disc, by their angle from the vertex, with the nose up.

    Values are (map, channel), and from -1 to 1.
    """

    def __init__(self, positions: xr.DataArray) -> None:
        places = positions.transpose("channel", "xyz").values.astype(float)
        sphere = np.linalg.lstsq(np.column_stack([2 * places, np.ones(len(places))]), np.square(places).sum(axis=1))[0]
        x, y, z = (places - sphere[:3]).T
        angle, bearing = np.arctan2(np.hypot(x, y), z), np.arctan2(y, x)
        self.channels = positions["channel"].values
        self.places = (angle / max(angle.max(), np.pi / 2))[:, None] * np.column_stack(
            [np.cos(bearing), np.sin(bearing)]
        )
        self._splines: dict[bytes, NDArray] = {}

    def _values(self, array: xr.DataArray) -> NDArray:
        return array.sel(channel=self.channels).transpose(..., "channel").values

    def _mosaic(self, values: xr.DataArray) -> NDArray:
        """(pixel, map * pixel) from the bottom up, between -1 and 1."""
        own = self._values(values)
        # A map with no value at all stays blank, and takes no channel from the others.
        known = np.isfinite(own[np.isfinite(own).any(axis=1)]).all(axis=0)
        ticks = (np.arange(PIXELS) + 0.5 - PIXELS / 2) / (PIXELS * _RADIUS)
        grid = np.stack(np.meshgrid(ticks, ticks), axis=-1).reshape(-1, 2)
        maps, inside = np.full((len(grid), len(own)), np.nan), np.hypot(*grid.T) <= 1.01
        if known.sum() >= MIN_CHANNELS:
            if known.tobytes() not in self._splines:
                spline = RBFInterpolator(self.places[known], np.eye(known.sum()), kernel="linear", smoothing=1e-6)
                self._splines[known.tobytes()] = spline(grid[inside])
            maps[inside] = (self._splines[known.tobytes()] @ own[:, known].T).clip(-1, 1)
        return maps.reshape(PIXELS, PIXELS, len(own)).transpose(0, 2, 1).reshape(PIXELS, -1)

    def _dots(self, marked: xr.DataArray) -> NDArray:
        """(xy, dot) in cells, from the first map's centre."""
        maps, channels = np.nonzero(self._values(marked))
        return _RADIUS * self.places[channels].T + [maps, 0 * maps]

    def draw(self, axes: Axes, values: xr.DataArray, marked: xr.DataArray | None = None, y: float = 0) -> None:
        """A row of maps, each in a cell of size 1, the first centred at (0, `y`). Dots stand where `marked`."""
        mosaic = self._mosaic(values)
        count = mosaic.shape[1] // PIXELS
        extent = (-0.5, count - 0.5, y - 0.5, y + 0.5)
        axes.imshow(mosaic, COLOUR_MAP, vmin=-1, vmax=1, origin="lower", extent=extent, interpolation="none")
        turn = np.linspace(0, 2 * np.pi, 41)
        outline = np.vstack([np.column_stack([np.sin(turn), np.cos(turn)]), [[0.15, 0.99], [0, 1.12], [-0.15, 0.99]]])
        lines = [_RADIUS * outline + np.array([index, y]) for index in range(count)]
        axes.add_collection(LineCollection(lines, colors="0.25", linewidths=0.6))
        if marked is not None:
            across, up = self._dots(marked)
            axes.plot(across, y + up, "o", markersize=1.5, color="black", mec="white", mew=0.25)
        axes.set_axis_off()

    def picture(self, rows: list[tuple[xr.DataArray, xr.DataArray]]) -> bytes:
        """Rows of maps and their dots as one small PNG."""
        strips = []
        for values, marked in rows:
            strip = np.nan_to_num(((self._mosaic(values) + 1) / 2 * (_LEVELS - 1)).round(), nan=_LEVELS).astype(
                np.uint8
            )
            for x, y in ((self._dots(marked) + 0.5) * PIXELS).round().astype(int).T:
                strip[y - 2 : y + 2, x - 2 : x + 2] = _LEVELS
                strip[y - 1 : y + 1, x - 1 : x + 1] = _LEVELS + 1
            strips.append(strip[::-1])
        image, file = PIL.Image.fromarray(np.vstack(strips)), io.BytesIO()
        colours = mpl.colormaps[COLOUR_MAP](np.linspace(0, 1, _LEVELS), bytes=True)[:, :3]
        image.putpalette([*colours.ravel().tolist(), 255, 255, 255, 0, 0, 0])
        image.save(file, "png")
        return file.getvalue()


def limit(values: xr.DataArray) -> float:
    return float(np.nan_to_num(np.abs(values.values)).max(initial=0)) or 1.0
