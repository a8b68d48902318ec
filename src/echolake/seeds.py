"""Random generators that depend on labels, never on the order of work."""

import hashlib

import numpy as np


def generator(seed: int, *labels: object) -> np.random.Generator:
    """The generator of one purpose: every process that names the same labels draws the same numbers."""
    digest = hashlib.sha256(repr([str(label) for label in labels]).encode()).digest()
    return np.random.default_rng([seed, int.from_bytes(digest[:16])])
