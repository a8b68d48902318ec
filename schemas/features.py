"""The built-in features. Each is computed by the function of its name in `echolake.features.builtin`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple, get_args

Kind = Literal["acoustic", "linguistic", "visual"]
KINDS: tuple[str, ...] = get_args(Kind)


Surrogate = Literal["shift", "shuffle"]  # shift the series circularly, or permute the heights of its impulses
ALL_FEATURES = "all"  # the label of the joint test of every feature


class Role(NamedTuple):
    """How a feature enters the tests of a TRF. The defaults are those of a user's own feature."""

    kind: Kind = "acoustic"
    surrogate: Surrogate = "shift"


@dataclass(frozen=True)
class BuiltIn:
    kind: Kind
    columns: tuple[str, ...]  # a stimulus has the feature if it fills one of these
    units: str
    meaning: str
    options: tuple[str, ...] = ()
    surrogate: Surrogate = "shift"

    @property
    def role(self) -> Role:
        return Role(self.kind, self.surrogate)


WORD_COLUMNS = ("words", "transcript")
MEASURED = ("eeg", "residual")  # the responses that are not simulated from a feature

BUILT_IN = {
    "speech_envelope": BuiltIn("acoustic", ("speech", "audio"), "full scale", "Band-passed rectified speech"),
    "noise_envelope": BuiltIn("acoustic", ("noise",), "full scale", "Band-passed rectified noise, as mixed"),
    "word_onset": BuiltIn("linguistic", WORD_COLUMNS, "words", "An impulse at each word's onset"),
    "word_surprisal": BuiltIn(
        "linguistic", WORD_COLUMNS, "nat", "Each word's surprisal, at its onset", ("model",), "shuffle"
    ),
    "optical_flow": BuiltIn("visual", ("video",), "frame widths/s", "Mean speed of the picture", ("loop",)),
}


def list_tests(roles: Mapping[str, Role]) -> dict[str, list[str]]:
    """Return the features of each test of a TRF, by its label: each feature, each kind that has several, and all.

    >>> list_tests({"a": Role(), "b": Role(), "c": Role("visual")})
    {'a': ['a'], 'b': ['b'], 'c': ['c'], 'acoustic': ['a', 'b'], 'all': ['a', 'b', 'c']}
    """
    tests = {name: [name] for name in roles}
    for kind in KINDS:
        if len(members := [name for name, role in roles.items() if role.kind == kind]) > 1:
            tests[f"{ALL_FEATURES} {kind}" if kind in roles else kind] = members
    return tests | {ALL_FEATURES: list(roles)}


def band_labels(name: str, bands: int | None) -> list[str]:
    """The labels of a feature along a TRF's `feature` dimension.

    >>> band_labels("pitch", None), band_labels("mel", 2)
    (['pitch'], ['mel[0]', 'mel[1]'])
    """
    return [name] if bands is None else [f"{name}[{band}]" for band in range(bands)]


def feature_of(label: str) -> str:
    """The feature to which one of `band_labels` belongs."""
    return label.partition("[")[0]
