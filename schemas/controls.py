"""What the controls measure, as labels of the lake's arrays."""

from typing import NamedTuple

from echolake.schemas.features import KINDS

UNTRAINED = "-untrained"  # after a model's name, that of its stores with untrained weights

ENCODING_SCORES = ("r", "acoustic_r", "unique", "explained", *(f"shared_{kind}" for kind in KINDS))
RSA_SCORES = ("rho", "untrained_rho", "acoustic_rho", *(f"partial_{kind}" for kind in KINDS))
SHARED = "shared"  # the `response` of the contrasts of acoustic with linguistic shared variance
BOUNDS = ("ceiling_low", "ceiling", "ceiling_high")


class EnvelopeTransform(NamedTuple):
    smoothing_seconds: float  # the standard deviation of a Gaussian; 0.015 passes about 10 Hz
    exponent: float
    rises: bool  # whether to take the half-wave rectified derivative


ENVELOPE_TRANSFORMS = {
    "compressed": EnvelopeTransform(0.015, 0.3, False),
    "rises": EnvelopeTransform(0.015, 1.0, True),
    "compressed_rises": EnvelopeTransform(0.015, 0.3, True),
    "fast_rises": EnvelopeTransform(0.002, 0.5, True),
    "slow_rises": EnvelopeTransform(0.035, 1.0, True),
}


class Measure(NamedTuple):
    sides: int  # of its test; 0 if it has none
    absent: str  # why it may have no value


_NO_DATA, _NO_WEIGHTS = "too little EEG in this condition", "no untrained network"
_NO_FEATURE = {kind: f"no {kind} feature in this condition" for kind in KINDS}

MEASURES = {
    "r": Measure(1, _NO_DATA),
    "unique": Measure(1, _NO_FEATURE["acoustic"]),
    "acoustic_r": Measure(0, _NO_FEATURE["acoustic"]),
    "untrained_r": Measure(1, _NO_WEIGHTS),
    "untrained_unique": Measure(1, _NO_WEIGHTS),
    "training_r": Measure(2, _NO_WEIGHTS),
    "explained": Measure(0, _NO_DATA),
    **{f"shared_{kind}": Measure(0, absent) for kind, absent in _NO_FEATURE.items()},
    "rho": Measure(0, _NO_DATA),
    "acoustic_rho": Measure(0, _NO_FEATURE["acoustic"]),
    "untrained_rho": Measure(0, _NO_WEIGHTS),
    "training_rho": Measure(2, _NO_WEIGHTS),
    **{f"partial_{kind}": Measure(int(kind == "acoustic"), absent) for kind, absent in _NO_FEATURE.items()},
}
