"""Which layers of a speech network represent what a listener's brain represents?

`echolake.open(study)` returns a study's lake. The science is in the modules `eeg`, `features`, `networks`,
`trf`, `rsa`, `encoding`, `stats` and `simulate`, and the figures in `plot`. They load on first use.
"""

import importlib
import os
from typing import Any

# The hub's client reads this once, when it is first imported.
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")

_MODULES = ("eeg", "encoding", "features", "media", "networks", "plot", "rsa", "simulate", "stats", "trf")
_NAMES = {"open": "echolake.lake.tree", "InputError": "echolake.schemas.problems"}


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return importlib.import_module(f"echolake.{name}")
    if name in _NAMES:
        return getattr(importlib.import_module(_NAMES[name]), name)
    if name == "__version__":
        return importlib.import_module("importlib.metadata").version("echolake")
    raise AttributeError(f"module 'echolake' has no attribute '{name}'")


def __dir__() -> list[str]:
    return [*_MODULES, *_NAMES, "__version__"]
