"""Fit a mixed model, and report it in the tables of lmerTest and emmeans."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.special import fdtrc, ndtr, ndtri, stdtr
from statsmodels.stats.multitest import multipletests

from echolake.schemas.problems import InputError, listing, suggest
from echolake.stats.mixed.columns import read
from echolake.stats.mixed.design import MOST_ENTRIES, Design
from echolake.stats.mixed.formula import parse
from echolake.stats.mixed.inference import Estimates, tukey_p
from echolake.stats.mixed.moments import Moments, summarise
from echolake.stats.mixed.reml import Point, optimise

Weights = ArrayLike | Mapping[Any, float]


def mixed_model(table: pd.DataFrame, formula: str) -> MixedFit:
    """Fit lme4's formula with random intercepts by REML. Rows with a missing value are dropped.

    >>> table = pd.DataFrame({"y": [1, 3, 5, 7, 9, 11], "group": list("aabbcc")})
    >>> mixed_model(table, "y ~ 1 + (1|group)").variances.round(6).to_dict()
    {'group': 15.0, 'Residual': 2.0}
    """
    parsed = parse(formula)
    columns = read(table, parsed)
    design = Design.of(parsed, columns)
    moments = summarise(columns, design)
    return MixedFit(design, moments, optimise(moments))


class MixedFit:
    """What `mixed_model` returns. It keeps none of the rows."""

    def __init__(self, design: Design, moments: Moments, point: Point) -> None:
        self._design, self._estimates = design, Estimates.of(moments, point)
        self.formula = design.formula.text
        self.n_obs, self.n_fixed = moments.rows, design.size
        terms = [":".join(term) for term in design.formula.random]
        ratios = [point.ratios[moments.terms.index(term)] for term in terms]
        self.variances = pd.Series(
            self._estimates.variance * np.append(ratios, 1), [*terms, "Residual"], name="variance"
        )
        # lme4's isSingular: a standard deviation below 1e-4 of the residual's.
        self.singular = bool(point.ratios.min() < 1e-8)
        self.reml_criterion_contr_treatment = float(point.criterion)
        self.reml_criterion_contr_sum = float(point.criterion) + 2 * design.log_determinant_of_sum_coding()

    def __repr__(self) -> str:
        width = max(map(len, self.variances.index))
        return "\n".join(
            [
                f"Mixed model by REML: {self.formula}",
                f"{self.n_obs} rows, {self.n_fixed} fixed effects, "
                f"REML criterion {self.reml_criterion_contr_treatment:.2f} (contr.treatment)",
                "Variances (singular fit):" if self.singular else "Variances:",
                *(f"  {term:<{width}}  {variance:.6g}" for term, variance in self.variances.items()),
            ]
        )

    @property
    def coefficients(self) -> pd.Series:
        """The fixed effects in R's default coding, contr.treatment, under R's names."""
        rows = [self._design.effects(term, averaged=False) for term in [(), *self._design.formula.fixed]]
        return pd.Series(np.vstack(rows) @ self._estimates.coefficients, self._design.names(), name="estimate")

    def anova(self) -> pd.DataFrame:
        """Type III F tests of the fixed terms, with Satterthwaite's degrees of freedom."""
        terms = self._design.formula.fixed
        hypotheses = [self._design.effects(term, averaged=True) for term in terms]
        f, den_df = np.reshape([self._estimates.joint_test(own) for own in hypotheses], (-1, 2)).T
        num_df, mean_sq = np.array([len(own) for own in hypotheses], int), f * self._estimates.variance
        squares = {"term": list(map(self._design.label, terms)), "sum_sq": mean_sq * num_df, "mean_sq": mean_sq}
        return pd.DataFrame(squares | {"num_df": num_df, "den_df": den_df, "F": f, "p": fdtrc(num_df, den_df, f)})

    def emmeans(self, *factors: str | Iterable[str]) -> pd.DataFrame:
        """The mean of each combination of `factors` (by default all), with equal weights over the other factors.

        Covariates are at their means. `lower` and `upper` bound 95% by normal quantiles.
        """
        names = self._factors(*factors) if factors else list(self._design.levels)
        mean, se, df = self._test(names, {})
        half = ndtri(0.975) * se
        columns = {"emmean": mean, "se": se, "lower": mean - half, "upper": mean + half, "df_satterthwaite": df}
        return self._table(names, columns)

    def contrasts(
        self, factor: str, by: str | Iterable[str] | None = None, weights: Mapping[str, Weights] | None = None
    ) -> pd.DataFrame:
        """Compare the levels of `factor` within each combination of `by`, which by default is all other factors.

        All pairs are compared, unless `weights` gives contrasts by name: each a weight for every level in order,
        or a mapping from some levels to their weights. `_within` corrects for one combination, `_all` for all rows.
        """
        if not isinstance(factor, str):
            raise InputError("Contrasts compare the levels of one factor. Give its name, and the others as `by`.")
        factor, *names = self._factors(factor, [] if by is None else by)
        if by is None:
            names = [name for name in self._design.levels if name != factor]
        levels = self._design.levels[factor]
        if weights is None:
            self._require_room(names, math.comb(len(levels), 2))
            first, second = np.triu_indices(len(levels), 1)
            labels = [f"{one} - {other}" for one, other in zip(levels[first], levels[second], strict=True)]
            matrix = np.eye(len(levels))[first] - np.eye(len(levels))[second]
        elif isinstance(weights, Mapping) and weights:
            labels, matrix = list(weights), np.array([_weights(*item, levels) for item in weights.items()])
        else:
            raise InputError("`weights` must name each contrast. Write it like {'a - b': [1, -1, 0]}.")
        estimate, se, df = self._test(names, {factor: matrix})
        z = estimate / se
        p = 2 * ndtr(-np.abs(z))
        columns = {"contrast": labels * (len(z) // len(labels)), "estimate": estimate, "se": se, "z": z}
        columns["p_unadjusted"] = p
        if weights is None:
            columns["p_tukey_within"] = tukey_p(z, len(levels))
        columns |= {
            "p_bonferroni_within": np.minimum(p * len(labels), 1),
            "p_bonferroni_all": multipletests(p, method="bonferroni")[1],
            "p_fdr_all": multipletests(p, method="fdr_bh")[1],
            "df_satterthwaite": df,
            "p_satterthwaite_unadjusted": 2 * stdtr(df, -np.abs(z)),
        }
        return self._table(names, columns, len(labels))

    def _factors(self, *given: str | Iterable[str]) -> list[str]:
        names = [name for own in given for name in ([own] if isinstance(own, str) else own)]
        for name in names:
            if name in self._design.means:
                raise InputError(f"'{name}' is a covariate and has no levels. Write factor({name}) in the formula.")
            if name not in self._design.levels:
                raise InputError(f"'{name}' is no fixed factor of the model. {suggest(str(name), self._design.levels)}")
            if names.count(name) > 1:
                raise InputError(f"The factor '{name}' is given twice. Name it once.")
        return names

    def _require_room(self, names: list[str], each: int) -> None:
        rows = each * math.prod(len(self._design.levels[name]) for name in names)
        if rows * max(self.n_fixed, 100) > MOST_ENTRIES:
            raise InputError(f"A table of {rows} rows is too large for memory. Ask for fewer factors or contrasts.")

    def _test(self, names: list[str], weights: dict[str, NDArray]) -> tuple[NDArray, NDArray, NDArray]:
        self._require_room(names, math.prod(map(len, weights.values())))
        grid = {name: np.eye(len(self._design.levels[name])) for name in names}
        return self._estimates.test(self._design.functions(grid | weights))

    def _table(self, names: list[str], columns: dict[str, Any], each: int = 1) -> pd.DataFrame:
        if clashes := [name for name in names if name in columns]:
            raise InputError(f"The factor '{clashes[0]}' has the name of a column of the result. Rename it.")
        levels = [self._design.levels[name] for name in names]
        codes = np.indices([*map(len, levels), each])[:-1]
        grid = {name: own[at.ravel()] for name, own, at in zip(names, levels, codes, strict=True)}
        return pd.DataFrame(grid | columns)


def _weights(label: str, given: Weights, levels: NDArray) -> NDArray:
    own: Any = given
    if isinstance(own, Mapping | pd.Series):
        by_name, names = {str(level): weight for level, weight in own.items()}, list(map(str, levels))
        if unknown := [name for name in by_name if name not in names]:
            raise InputError(f"Contrast '{label}': there is no level '{unknown[0]}'. {suggest(unknown[0], names)}")
        own = [by_name.get(name, 0) for name in names]
    try:
        row = np.asarray(own, float)
    except TypeError, ValueError:
        row = np.zeros(0)
    if row.shape != levels.shape or not np.isfinite(row).all() or not row.any():
        raise InputError(f"Contrast '{label}': give one finite weight, not all zero, for each of {listing(levels)}.")
    return row
