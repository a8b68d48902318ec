"""Compare all of a listener's responses, measured, simulated and residual, with a network's layers.

A listener is a Dataset of one condition: `eeg` (stimulus, channel, time); the `weight`, `centre` and
`surrogate_weight` of their TRF; and perhaps `residual`, with the `residual_penalty` of its fit.
"""

from echolake.listeners.alone import individual
from echolake.listeners.baselines import Baselines, against_baselines
from echolake.listeners.ceilings import ceilings
from echolake.listeners.responses import Condition, fitted, present, residual
from echolake.listeners.together import averaged, group, pool

__all__ = [
    "Baselines",
    "Condition",
    "against_baselines",
    "averaged",
    "ceilings",
    "fitted",
    "group",
    "individual",
    "pool",
    "present",
    "residual",
]
