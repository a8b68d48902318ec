"""Simulated stimuli and recordings with known responses, for the demo, tests and benchmarks."""

from echolake.simulate.recordings import record, write_bdf
from echolake.simulate.responses import drivers, on_clock, plant, recovery
from echolake.simulate.scenes import scene_noise, write_scene_video
from echolake.simulate.speech import speak, write_textgrid

__all__ = [
    "drivers",
    "on_clock",
    "plant",
    "record",
    "recovery",
    "scene_noise",
    "speak",
    "write_bdf",
    "write_scene_video",
    "write_textgrid",
]
