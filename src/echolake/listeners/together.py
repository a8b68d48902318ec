"""The listeners together: their mean response, and the mean of their RDMs."""

from collections.abc import Iterable

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from echolake import rsa
from echolake.listeners import responses
from echolake.listeners.alone import shuffled
from echolake.listeners.responses import Condition
from echolake.rsa.rdms import channel_matrices, labelled, mean_rdm
from echolake.schemas.features import MEASURED


class _Mean:
    """The running mean of arrays of one shape, whose NaN do not count."""

    def __init__(self) -> None:
        self._sum: NDArray = np.zeros(())
        self._count: NDArray = np.zeros((), np.int32)

    def add(self, values: NDArray) -> None:
        known = np.isfinite(values)
        self._sum, self._count = self._sum + np.where(known, values, 0), self._count + known

    def value(self) -> NDArray:
        return self._sum / np.where(self._count, self._count, np.nan)


def pool(listeners: Iterable[xr.Dataset]) -> xr.Dataset:
    """The mean listener. Each is first scaled by their median channel's deviation, so that all count alike.

    All must have the same labels, with NaN for what they lack.
    """
    means: dict[str, _Mean] = {}
    participant_count = 0
    for listener in listeners:
        eeg = listener["eeg"].variable.transpose("channel", ...).values.astype(float)
        deviations = [np.nanstd(channel) for channel in eeg if np.isfinite(channel).any()]
        scale = np.median(deviations) if deviations else np.nan
        participant_count += bool(deviations)
        for name, array in listener.data_vars.items():
            unscaled = name in ("centre", "residual_penalty")
            means.setdefault(str(name), _Mean()).add(array.values.astype(float) / (1 if unscaled else scale))
    pooled = listener.copy(data={name: mean.value() for name, mean in means.items()})
    return pooled.assign(participants=participant_count)


def group(mean: xr.Dataset, condition: Condition, permutations: int) -> xr.Dataset:
    """The lake's `group` store in one condition, from the mean listener.

    The floor of a measured response is rho with permuted labels. That of a simulated response is rho through
    surrogate TRFs, which know nothing of the brain.
    """
    names, layers, windows = list(condition.responses), condition.layers, condition.windows
    coords = {
        "response": names,
        "layer": layers.rdms["layer"].values,
        "channel": mean["channel"].values,
        "permutation": np.arange(permutations),
    }
    shape = (len(names), layers.rdms.sizes["layer"])
    rho, null, floor = (np.full((*shape, *rest), np.nan) for rest in ([mean.sizes["channel"]], [permutations], []))
    rdm = np.full((len(names), len(windows), len(windows)), np.nan)
    for name, response in (responses.measured(mean) | responses.simulated(mean, condition)).items():
        index, comparison = names.index(name), rsa.compare(response, layers, windows)
        rho[index], rdm[index] = comparison.rho.values, mean_rdm(response, windows)
        null[index] = rsa.null(comparison, permutations, condition.seed).values
        floor[index] = null[index].mean(axis=1) * (name in MEASURED)
        null[index] *= np.nan if comparison.windows.untestable() else 1
    for draw in range(mean.sizes["draw"]):
        for name, response in responses.simulated(mean, condition, draw).items():
            floor[names.index(name)] += rsa.compare(response, layers, windows).mean_rho / mean.sizes["draw"]
    arrays = {
        "rho": (("response", "layer", "channel"), rho),
        "null": (("response", "layer", "permutation"), null),
        "floor": (("response", "layer"), floor),
        "rdm": labelled(rdm, windows, xr.DataArray(names, dims="response", name="response")),
        "note": windows.untestable(),
        "participants": mean["participants"],
    }
    return xr.Dataset(arrays, coords)


def averaged(listeners: Iterable[xr.Dataset], condition: Condition, shuffles: int) -> xr.Dataset:
    """The second paper's analysis: each channel's RDM of measured and residual EEG, averaged over listeners."""
    layers, windows = condition.layers, condition.windows
    means: dict[tuple[str, int], _Mean] = {}
    for listener in listeners:
        # The real responses are draw 0.
        for draw, own in enumerate([responses.measured(listener), *responses.turned(listener, condition)]):
            for name, response in own.items():
                means.setdefault((name, draw), _Mean()).add(channel_matrices(response, windows))

    def compared(name: str, draw: int) -> rsa.Comparison:
        return rsa.compare_rdms(labelled(means[name, draw].value(), windows, listener["channel"]), layers, windows)

    real = {name: compared(name, 0) for name, draw in means if not draw}
    draws = range(1, listener.sizes["draw"] + 1)
    chance = {name: np.mean([compared(name, draw).mean_rho for draw in draws], axis=0) for name in real}
    nulls = [shuffled(own, shuffles, condition.seed, "") for own in real.values()]
    permuted = rsa.null(real["eeg"], shuffles, condition.seed).values.mean(axis=1)
    arrays = {
        "averaged_rho": (("response", "layer", "channel"), [own.rho.values for own in real.values()]),
        "averaged_null": (("response", "layer", "channel", "permutation"), nulls),
        "averaged_floor": (("response", "layer"), [permuted + chance[name] - chance["eeg"] for name in real]),
    }
    return xr.Dataset(arrays, {"response": list(real), **real["eeg"].rho.coords, "permutation": np.arange(shuffles)})
