"""The tests of both presets, as functions of the lake's arrays, and the mixed model."""

from echolake.schemas.settings import StatsSettings
from echolake.stats.association import alignment_test, geometry_test, trf_test
from echolake.stats.clusters import cluster_test
from echolake.stats.contrasts import contrast_test, gain_contrasts
from echolake.stats.controls import control_test, encoding_contrasts, encoding_test
from echolake.stats.mixed import MixedFit, mixed_model
from echolake.stats.p_values import permutation_p
from echolake.stats.paper_tables import paper_tables

__all__ = [
    "MixedFit",
    "StatsSettings",
    "alignment_test",
    "cluster_test",
    "contrast_test",
    "control_test",
    "encoding_contrasts",
    "encoding_test",
    "gain_contrasts",
    "geometry_test",
    "mixed_model",
    "paper_tables",
    "permutation_p",
    "trf_test",
]
