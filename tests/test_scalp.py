"""Scalp maps."""

import io

import numpy as np
import PIL.Image
import xarray as xr

from echolake.report.scalp import PIXELS, Head


def test_a_map_without_values_is_blank_and_leaves_its_neighbour_as_it_is(rng):
    places = np.abs(rng.normal(size=(16, 3))) * np.tile([[1, 1, 1], [-1, 1, 1], [1, -1, 1], [-1, -1, 1]], (4, 1))
    places /= np.linalg.norm(places, axis=1, keepdims=True)
    head = Head(xr.DataArray(places, {"channel": range(16)}, ("channel", "xyz")))
    values = xr.DataArray(rng.uniform(0.5, 1, (2, 16)), {"channel": range(16)}, ("feature", "channel"))

    def drawn():
        return np.asarray(PIL.Image.open(io.BytesIO(head.picture([(values, values > 1)]))).convert("RGB"))

    both = drawn()
    values[1] = np.nan
    one = drawn()
    np.testing.assert_array_equal(one[:, :PIXELS], both[:, :PIXELS])
    assert (one[:, :PIXELS] < 255).any() and (one[:, PIXELS:] == 255).all()
