"""Networks whose layers are computed by the script `bridge.py`."""

import copy
import json
import os
import subprocess
import tempfile
import threading
import weakref
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from echolake.networks.avhubert.front_ends import REACH, TASK
from echolake.networks.avhubert.network import Seeing
from echolake.networks.fairseq import bridge
from echolake.networks.network import Convolving, Network
from echolake.schemas.problems import InputError


class Process:
    """It ends when this object does, or when echolake's process does."""

    def __init__(self, checkpoint: Path, python: Path, user_dir: Path | None, seed: int | None = None) -> None:
        self.source = checkpoint, python, user_dir
        if not (python.is_file() and os.access(python, os.X_OK)):
            raise InputError(f"{python} is no program. Name the interpreter of an environment that has fairseq.")
        if user_dir and not (user_dir / "__init__.py").is_file():
            raise InputError(f"{user_dir} has no __init__.py. Name the folder that fairseq takes as --user-dir.")
        stack, self._checkpoint, self._turn = ExitStack(), checkpoint, threading.Lock()
        self.close = weakref.finalize(self, stack.close)
        self._folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="echolake-")))
        arguments = [str(path.absolute()) for path in (python, checkpoint, self._folder, user_dir) if path]
        arguments.insert(3, "" if seed is None else str(seed))
        with (self._folder / "log").open("wb") as log:
            self._process = subprocess.Popen(
                # Without -E it could meet echolake's packages. -B keeps it from writing into the user directory.
                [arguments[0], "-E", "-B", bridge.__file__, *arguments[1:]],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                cwd=self._folder,
                env=os.environ | {"TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD": "1"},
            )
        stack.enter_context(self._process)
        stack.callback(self._process.kill)
        self.facts = self._answer()

    def _answer(self) -> Any:
        assert self._process.stdout is not None
        if line := self._process.stdout.readline():
            return json.loads(line)
        status = self._process.wait()
        said = (self._folder / "log").read_text(errors="replace").strip().splitlines()[-1:] * (status > 0)
        raise InputError(
            f"fairseq failed on {self._checkpoint} ({''.join(said)[:300] or f'status {status}'}). Check the "
            "environment, and whether the model needs a user directory."
        )

    def layers(self, **inputs: NDArray | None) -> NDArray:
        """Every block's output (layer, frame, dim). fairseq may have added frames at the end."""
        given: dict[str, Any] = {name: own for name, own in inputs.items() if own is not None}
        assert self._process.stdin is not None
        with self._turn:
            np.savez(self._folder / "inputs.npz", **given)
            with suppress(BrokenPipeError):
                self._process.stdin.write(b"\n")
            self._answer()
            return np.load(self._folder / "layers.npy")


class _Remote(Network):
    process: Process

    def untrained(self, seed: int = 0) -> Self:
        network = copy.copy(self)
        network.process = Process(*self.process.source, seed)
        return network


class _Hearing(_Remote, Convolving):
    def __init__(self, process: Process) -> None:
        self.process = process
        super().__init__(process.facts["kernels"], process.facts["strides"], process.facts["sfreq"])

    def blocks(self, audio: NDArray) -> NDArray:
        audio = self.filled(audio)
        return self.process.layers(waveform=audio[None])[:, : 1 + (len(audio) - self.field) // self.hop]


class _Seeing(_Remote, Seeing):
    """echolake's front ends before the original's model."""

    def __init__(self, process: Process, modalities: Sequence[str]) -> None:
        self.process, self.modalities = process, tuple(modalities)
        for name, value in TASK.items():
            if process.facts["task"].get(name, str(value)) != str(value):
                raise InputError(f"the model was made with another {name} than {value}, unlike the released ones.")

    def look(self, piece: NDArray) -> NDArray:
        return piece[REACH:-REACH]

    def blocks(self, heard: NDArray | None, seen: NDArray | None) -> NDArray:
        return self.process.layers(
            audio=None if heard is None else heard.T[None], video=None if seen is None else seen[None, None]
        )


def load(process: Process, modalities: Sequence[str]) -> Network:
    return _Seeing(process, modalities) if process.facts["sees"] else _Hearing(process)
