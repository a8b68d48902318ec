"""Representational similarity of a network's layers and a listener's responses."""

from echolake.rsa.partial import partial
from echolake.rsa.peers import to_rsatoolbox
from echolake.rsa.rdms import model_rdms, response_rdms
from echolake.rsa.sets import combine_sets
from echolake.rsa.similarity import Comparison, Layers, compare, compare_rdms, null
from echolake.rsa.windows import Windows, cut, cut_each, cut_sets
from echolake.schemas.settings import RsaSettings

__all__ = [
    "Comparison",
    "Layers",
    "RsaSettings",
    "Windows",
    "combine_sets",
    "compare",
    "compare_rdms",
    "cut",
    "cut_each",
    "cut_sets",
    "model_rdms",
    "null",
    "partial",
    "response_rdms",
    "to_rsatoolbox",
]
