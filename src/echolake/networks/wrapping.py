"""Any torch module as a network."""

import copy
import runpy
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from echolake.networks.network import Layers, Network
from echolake.schemas.problems import InputError, reading, suggest


class Wrapped(Network):
    def __init__(self, module: Any, sfreq: int, names: Sequence[str] | None) -> None:
        self.model, self.sfreq, self._names = module.eval(), sfreq, names
        known = dict(module.named_modules())
        for name in names or ():
            if name not in known:
                raise InputError(f"the module has no part '{name}'. {suggest(name, known)}")
        short, long = (self._outputs(np.zeros(seconds * sfreq, np.float32)) for seconds in (1, 2))
        grown = [np.flatnonzero(np.not_equal(a.shape, b.shape)) for a, b in zip(short, long, strict=True)]
        if not grown or any(len(axes) != 1 for axes in grown):
            raise InputError("each layer needs exactly one axis that grows with the sound. Name other layers.")
        self._time_axes = [int(axes[0]) for axes in grown]
        self.shape = (
            len(short),
            max(own.size // own.shape[axis] for own, axis in zip(short, self._time_axes, strict=True)),
        )

    def _outputs(self, audio: NDArray) -> list[NDArray]:
        import torch

        found: dict[str, Any] = {}
        with ExitStack() as hooks, self.running():
            for name in self._names or ():
                hook = self.model.get_submodule(name).register_forward_hook(
                    # A later part may change the output in place.
                    lambda _, __, output, name=name: found.update({name: _first(output).clone()})
                )
                hooks.callback(hook.remove)
            returned = self.model(torch.tensor(audio, device=self.device)[None])
        if idle := [name for name in self._names or () if name not in found]:
            raise InputError(f"the module never calls its part '{idle[0]}'. Name other layers.")
        outputs = [found[name] for name in self._names] if self._names else returned
        outputs = [outputs] if torch.is_tensor(outputs) else outputs
        if not isinstance(outputs, Sequence) or not all(map(torch.is_tensor, outputs)):
            raise InputError("the module returns neither a tensor nor a list of them. Name its parts as `layers`.")
        return [own.float().cpu().numpy() for own in outputs]

    def layers(self, audio: NDArray, video: Iterable[NDArray] | None) -> Layers:
        """A layer's frames are taken to cover the sound evenly. Zeros widen a narrow layer."""
        for output, axis in zip(self._outputs(audio), self._time_axes, strict=True):
            frames = np.moveaxis(output, axis, 0).reshape(output.shape[axis], -1)
            stamps = (np.arange(len(frames)) + 0.5) * len(audio) / self.sfreq / len(frames)
            yield np.pad(frames, ((0, 0), (0, self.shape[1] - frames.shape[1]))), stamps

    def fresh(self) -> Any:
        """Each part sets its parameters anew if it can, and any that are left are shuffled."""
        import torch

        model = copy.deepcopy(self.model).cpu()
        for part in reversed(list(model.modules())):
            if reset := getattr(part, "reset_parameters", getattr(part, "_reset_parameters", None)):
                reset()
        for new, old in zip(model.parameters(), self.model.parameters(), strict=True):
            if torch.equal(new, old.cpu()):
                new.data = new.data.flatten()[torch.randperm(new.numel())].view(new.shape)
        return model


def _first(output: Any) -> Any:
    """Recurrent and attention layers return their state or their weights too."""
    return output[0] if isinstance(output, tuple | list) else output


def wrap(module: Any, sfreq: int, layers: Sequence[str] | None = None) -> Wrapped:
    """A torch module that takes sound (1, time) at `sfreq` Hz, in [-1, 1], as a network.

    Its layers are the outputs of the parts named in `layers`, or else the tensors that it returns. Of their axes, the
    one that grows with the sound is time. The module is put in evaluation mode, and runs on the device where it is.
    """
    return Wrapped(module, sfreq, layers)


def from_script(path: Path, weights: Path | None) -> Wrapped:
    """Run a Python file, and call its `load`."""
    with reading(path, "a script whose load() returns echolake.networks.wrap(...)"):
        network = runpy.run_path(str(path))["load"](*[weights] if weights else [])
    if not isinstance(network, Wrapped):
        raise InputError(f"load() of {path} returns a {type(network).__name__}. Return echolake.networks.wrap(...).")
    return network
