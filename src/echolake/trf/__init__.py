"""Multivariate temporal response functions: ridge regression of EEG on lagged features."""

from echolake.schemas.features import Role
from echolake.schemas.settings import TrfSettings
from echolake.trf.conditions import fit_conditions
from echolake.trf.evoked import to_evoked
from echolake.trf.fitting import fit, turn
from echolake.trf.responses import predict, residual, simulate

__all__ = ["Role", "TrfSettings", "fit", "fit_conditions", "predict", "residual", "simulate", "to_evoked", "turn"]
