"""Whether quality control points to the listeners whose timing is wrong, and to no others."""

import numpy as np
import pytest
import xarray as xr

from echolake import trf
from echolake.eeg.channels import standard_positions
from echolake.report import quality
from echolake.report.scalp import Head
from echolake.report.sheets import sheet
from echolake.simulate.synthetic import Material
from tests.studies import CHANNELS


def flags(seed, delays, amplitude=0.3, deaf=()):
    """Each listener's EEG is cut `delays` samples too early."""
    rng = np.random.default_rng(seed)
    material = Material.draw(rng, 6, 40, ["all"])
    eeg = material.listeners(rng, len(delays), CHANNELS, amplitude, ["speech_envelope"]).isel(time=slice(940))
    features = material.features[["speech_envelope"]].isel(time=slice(940))
    fits = []
    for index, (own, delay) in enumerate(zip(eeg, delays, strict=True)):
        own = own.copy(data=rng.standard_normal(own.shape)) if index in deaf else own.roll(time=delay)
        fits.append(trf.fit(features, own.drop_vars("participant"), trf.TrfSettings(surrogates=99)))
    fitted = xr.concat(fits, eeg.participant).expand_dims(condition=["all"])
    return quality.timing(fitted, "speech_envelope")


def test_late_early_and_absent_responses_are_flagged():
    table = flags(0, [0, 0, 0, 0, 0, 3, -8, 0], deaf=[7])
    assert list(table.flag[:5]) == [""] * 5 and table.latency[:5].between(0.08, 0.24).all()
    assert list(table.flag[5:]) == [
        "120 ms later than the others",
        "peaks before the sound; 320 ms earlier than the others",
        "no measurable response",
    ]


def test_a_delay_that_all_share_shows_in_the_latency():
    assert list(flags(0, [10, 10, 10]).flag) == ["peaks late"] * 3


def test_the_removed_components_of_several_recordings_are_drawn_with_their_files(rng):
    places = dict(list(standard_positions("biosemi32").items())[::2])
    positions = xr.DataArray(list(places.values()), {"channel": list(places), "xyz": list("xyz")})
    coords = {"recording": [1, 2], "component": [1, 2, 3], "channel": list(places), "cleaning": ["before", "after"]}
    facts = {
        "file": ("recording", ["a", "b"]),
        "removed": (("recording", "component"), [["", "peaked", ""], ["chosen", "", ""]]),
        "pattern": (("recording", "component", "channel"), rng.standard_normal((2, 3, 16))),
        "spectrum": (("recording", "cleaning", "frequency"), rng.random((2, 2, 5))),
    }
    kernel = xr.DataArray(rng.standard_normal((16, 4)), {"channel": list(places), "lag": np.arange(4) / 25})
    facts = xr.Dataset(facts, coords | {"frequency": np.arange(5)})
    for own, expected in (
        (facts, ["file 1: 2\npeaked", "file 2: 1\nchosen"]),
        (facts.isel(recording=[0]), ["2\npeaked", "1", "3"]),
    ):
        maps = sheet(own, kernel, kernel, "speech_envelope", Head(positions), "P1").figure.axes[-1]
        assert [label.get_text() for label in maps.texts] == expected


@pytest.mark.slow
@pytest.mark.parametrize("amplitude", [0.1, 0.3])
def test_few_listeners_with_right_timing_are_flagged(amplitude):
    tables = [flags(seed, [0] * 9 + [3], amplitude) for seed in range(30)]
    false, found = (
        np.mean([own.flag[part].str.contains("peaks|others") for own in tables]) for part in (slice(9), slice(9, 10))
    )
    print(f"Amplitude {amplitude}: {false:.1%} flagged falsely, and {found:.0%} of those 120 ms late")
    assert false < 0.05
