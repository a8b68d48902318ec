"""Small studies of invented features, networks and EEG, drawn at the clock's rate, for measuring error rates."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import scipy.fft
import scipy.signal
import xarray as xr
from numpy.typing import NDArray

from echolake.clock import times
from echolake.simulate.responses import time_course
from echolake.simulate.scenes import coloured

RATE = 25.0
FEATURES = ("speech_envelope", "word_onset", "word_surprisal")  # of the speech
BACKGROUND = "noise_envelope"  # which networks hear and simulated listeners do not
_WIDTH = 6  # of a network's layer


@dataclass(frozen=True)
class Material:
    """Speech items, each heard once in each condition."""

    features: xr.Dataset  # (stimulus, time), NaN past a clip's end
    conditions: dict[str, dict[str, str]]  # each one's stimuli, and the item of each
    lengths: dict[str, int]
    uneven: bool  # whether the speech's level, the noise's gain and a layer's fidelity vary by clip

    @classmethod
    def draw(
        cls, rng: np.random.Generator, items: int, seconds: float, conditions: Sequence[str], uneven: bool = True
    ) -> Material:
        """Clips within 5% of `seconds`."""
        lengths = np.rint(rng.uniform(0.95, 1.05, items) * seconds * RATE).astype(int)
        return cls._of_lengths(rng, lengths, conditions, uneven)

    def elsewhere(self, rng: np.random.Generator) -> Material:
        """Other speech under the same names and lengths."""
        lengths = np.array([self.lengths[name] for name in next(iter(self.conditions.values()))])
        return self._of_lengths(rng, lengths, list(self.conditions), self.uneven)

    @classmethod
    def _of_lengths(
        cls, rng: np.random.Generator, lengths: NDArray, conditions: Sequence[str], uneven: bool
    ) -> Material:
        """Words start with a rise of the envelope, and long ones are more surprising."""
        items = len(lengths)
        values = np.zeros((len(FEATURES) + 1, items, lengths.max()))
        envelope, onsets, surprisal, background = values
        for item in range(items):
            durations = 2 + rng.poisson(rng.gamma(3, rng.uniform(2, 2.8), lengths.max()))
            starts = np.cumsum(durations) - durations + rng.integers(8)
            inside = starts < lengths.max()
            onsets[item, starts[inside]] = 1
            surprisal[item, starts[inside]] = (rng.gamma(2, 1.5, len(starts)) + 0.2 * durations)[inside]
        rises = _band_pass(scipy.signal.lfilter([0.3, 1, 0.7, 0.3], 1, onsets))
        envelope[:] = 0.5 * rises / rises.std() + _band_pass(coloured(rng, onsets.shape, RATE, 3, 2))
        envelope *= rng.lognormal(0, 0.15 * uneven, (items, 1))
        background[:] = _band_pass(coloured(rng, onsets.shape, RATE, 3, 2))
        values[:, np.arange(lengths.max()) >= lengths[:, None]] = np.nan
        design = {own: {f"{own}{item}": f"item{item}" for item in range(items)} for own in conditions}
        samples = {name: int(size) for own in design.values() for name, size in zip(own, lengths, strict=True)}
        arrays = {
            name: (("stimulus", "time"), np.tile(own, (len(design), 1)))
            for name, own in zip((*FEATURES, BACKGROUND), values, strict=True)
        }
        features = xr.Dataset(arrays, {"stimulus": list(samples), "time": times(lengths.max(), RATE)})
        return cls(features, design, samples, uneven)

    def _unit(self, name: str, kernel: NDArray | Sequence[float]) -> NDArray:
        """A feature through a kernel, with unit variance."""
        response = scipy.signal.lfilter(kernel, 1, np.nan_to_num(self.features[name].values))
        return (response - response.mean()) / response.std()

    def network(self, rng: np.random.Generator, linguistic: Sequence[float]) -> xr.DataArray:
        """Embeddings. In each layer, words have this `linguistic` share of the speech, and the envelope the rest.

        How faithful a layer is varies by clip and layer, so two layers with one share are equal only over all clips.
        """
        envelope, onsets, surprisal = (self._unit(name, [0.5, 1, 0.5]) for name in FEATURES)
        share = np.array(linguistic)[:, None, None]
        signal = np.zeros((_WIDTH, len(share), *envelope.shape))
        signal[:3] = np.sqrt(1 - share) * envelope, np.sqrt(share / 2) * onsets, np.sqrt(share / 2) * surprisal
        signal[3] = 0.7 * self._unit(BACKGROUND, [0.5, 1, 0.5])
        signal *= rng.lognormal(0, 0.25 * self.uneven, (*signal.shape[1:3], 1))
        values = (signal + 0.5 * coloured(rng, signal.shape, RATE, 3, 2)).transpose(2, 1, 3, 0)
        values = values + 0 * self.features[FEATURES[0]].values[:, None, :, None]
        coords = {"stimulus": list(self.lengths), "layer": np.arange(1, len(share) + 1)}
        return xr.DataArray(values, coords, ("stimulus", "layer", "frame", "dim"))

    def listeners(
        self,
        rng: np.random.Generator,
        count: int,
        channels: Sequence[str],
        amplitude: float,
        drivers: Collection[str] = FEATURES,
        kernels: Mapping[str, NDArray] | None = None,
    ) -> xr.DataArray:
        """EEG (participant, stimulus, channel, time), whose response to `drivers` is `amplitude` times its noise.

        Noise is correlated over channels and time. Its gain varies by clip, partly alike for all listeners. Listeners
        differ in the strength and latency of each response. `kernels` replaces the usual kernel of each driver by one
        that all listeners share.
        """
        clips, samples = self.features.sizes["stimulus"], self.features.sizes["time"]
        mixing = np.exp(-np.abs(np.subtract.outer(*[np.arange(len(channels))] * 2)))
        noise = mixing @ _band_pass(coloured(rng, (count, clips, len(channels), samples), RATE, 1, 1.3))
        gain = rng.lognormal(0, 0.2, (clips, 1, 1)) * rng.lognormal(0, 0.15, (count, clips, 1, 1))
        eeg = noise / noise.std() * gain**self.uneven
        scalp = np.linspace(1.3, 0.6, len(channels))[:, None]
        for own in eeg:
            filters = kernels or {name: time_course(name, times(16, RATE) - rng.normal(0, 0.012)) for name in drivers}
            response = np.sum([rng.uniform(0.7, 1.3) * self._unit(*entry) for entry in filters.items()], axis=0)
            own += amplitude * scalp * response[:, None] / np.sqrt(len(drivers) * np.mean(scalp**2))
        coords = {
            "participant": [f"sim{number}" for number in range(1, count + 1)],
            "stimulus": list(self.lengths),
            "channel": list(channels),
            "time": self.features["time"].values,
        }
        return xr.DataArray(eeg + 0 * self.features[FEATURES[0]].values[:, None], coords)

    def response_to(self, rng: np.random.Generator, layer: xr.DataArray, channels: Sequence[str]) -> xr.DataArray:
        """A response (stimulus, channel, time) with unit variance to a `layer` (stimulus, frame, dim).

        Each channel follows another random projection of the z-scored dimensions.
        """
        frames = layer.sel(stimulus=list(self.lengths)).transpose("stimulus", "frame", "dim").values
        frames = frames / np.nanstd(frames, axis=(0, 1))
        projected = (frames @ rng.standard_normal((frames.shape[2], len(channels)), np.float32)).mT
        centred = np.nan_to_num(projected - np.nanmean(projected, axis=2, keepdims=True))
        response = _band_pass(scipy.signal.lfilter(time_course("speech_envelope", times(16, RATE)), 1, centred))
        coords = {"stimulus": list(self.lengths), "channel": list(channels), "time": self.features["time"].values}
        return xr.DataArray(response / np.nanstd(response + 0 * projected), coords)


def _band_pass(signal: NDArray) -> NDArray:
    """Keep about 1 to 10 Hz along the last axis."""
    hertz = scipy.fft.rfftfreq(signal.shape[-1], 1 / RATE)
    gain = np.interp(hertz, [0, 1, 10, 12.5], [0, 1, 1, 0.02])
    return scipy.fft.irfft(scipy.fft.rfft(signal) * gain, signal.shape[-1])
