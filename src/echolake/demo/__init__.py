"""The demo: a study of the papers' design, with a synthetic voice, generated scenes and simulated listeners."""

from echolake.demo.building import build, recovery

__all__ = ["build", "recovery"]
