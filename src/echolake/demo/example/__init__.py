"""The example: the papers' design from the corpus on, with simulated inputs and narrow models."""

from echolake.demo.example.building import COMMANDS, build

__all__ = ["COMMANDS", "build"]
