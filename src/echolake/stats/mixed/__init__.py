"""Linear mixed models with random intercepts, as lme4, lmerTest and emmeans compute them."""

from echolake.stats.mixed.fit import MixedFit, mixed_model

__all__ = ["MixedFit", "mixed_model"]
