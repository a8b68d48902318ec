"""The fixed effects: their columns, and the linear functions of them that means and tests ask for.

A factor is coded by a dummy for each level but the first, less 1 / levels. That has the determinant of
R's contr.treatment, and each coefficient is a difference averaged over the other factors.
"""

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from echolake.schemas.problems import InputError
from echolake.stats.mixed.columns import Columns, Factor
from echolake.stats.mixed.formula import Formula, Term

MOST_ENTRIES = 25_000_000  # of one matrix: 200 MB, of which a fit holds about ten


@dataclass(frozen=True)
class Design:
    formula: Formula
    levels: dict[str, NDArray]  # of each factor
    means: dict[str, float]  # of each covariate
    centres: dict[str, float]  # what is taken off each covariate, against cancellation
    blocks: dict[Term, Term]  # the variables of each block of columns, and the term that it belongs to

    @classmethod
    def of(cls, formula: Formula, columns: Columns) -> Design:
        blocks: dict[Term, Term] = {(): ()}
        # A term brings the margins that no earlier term has, as R's full dummy coding of `a + a:b` does.
        for term in formula.fixed:
            options = [[(), (name,)] if name in columns.factors else [(name,)] for name in term]
            for parts in itertools.product(*options):
                blocks.setdefault(sum(parts, ()), term)
        means = {name: float(values.mean()) for name, values in columns.covariates.items()}
        # Without all its margins, a covariate's origin is part of the model.
        centres = {name: mean * all(_without(own, name) in blocks for own in blocks) for name, mean in means.items()}
        return cls(formula, {name: own.levels for name, own in columns.factors.items()}, means, centres, blocks)

    def width(self, block: Term) -> int:
        return math.prod(len(self.levels[name]) - 1 for name in block if name in self.levels)

    @property
    def size(self) -> int:
        return sum(map(self.width, self.blocks))

    def label(self, term: Term) -> str:
        return ":".join(map(self.formula.written, term))

    def names(self) -> list[str]:
        """R's name for each coefficient."""
        parts = {
            name: [f"{self.formula.written(name)}{level}" for level in self.levels.get(name, ["", ""])[1:]]
            for name in self.formula.variables
        }
        products = (itertools.product(*(parts[name] for name in block)) for block in self.blocks)
        return [":".join(own) or "(Intercept)" for product in products for own in product]

    def coded(self, name: str, weights: NDArray) -> NDArray:
        """Weights (row, level) on a factor, or on a covariate's values 0 and 1, as (row, constant and columns)."""
        total = weights.sum(axis=1, keepdims=True)
        centre = 1 / len(self.levels[name]) if name in self.levels else self.centres[name]
        return np.hstack([total, weights[:, 1:] - centre * total])

    def columns(self, block: Term, codes: Mapping[str, NDArray], rows: int) -> NDArray:
        """A block's columns for rows with these levels, before its covariates multiply them."""
        coded = (self.coded(name, np.eye(len(self.levels[name])))[codes[name], 1:] for name in block if name in codes)
        result = np.ones((rows, 1))
        for own in coded:
            result = (result[:, :, None] * own[:, None]).reshape(rows, -1)
        return result

    def functions(self, weights: Mapping[str, NDArray]) -> NDArray:
        """(row, coefficient) for every combination of the rows of `weights`, the last variable changing fastest.

        The other factors are averaged with equal weights, and the other covariates are at their means.
        """
        coded = {name: self.coded(name, own) for name, own in weights.items()}
        coded |= {name: np.eye(1, len(own)) for name, own in self.levels.items() if name not in coded}
        coded |= {
            name: np.array([[1, own - self.centres[name]]]) for name, own in self.means.items() if name not in coded
        }
        # Each coefficient picks one column of each variable: the constant, unless the variable is in its block.
        picks = {name: np.zeros(self.size, int) for name in coded}
        start = 0
        for block in self.blocks:
            width = self.width(block)
            for name, own in zip(block, np.indices([coded[name].shape[1] - 1 for name in block]), strict=True):
                picks[name][start : start + width] = own.ravel() + 1
            start += width
        result = np.ones((1, self.size))
        for name, own in coded.items():
            result = (result[:, None] * own[:, picks[name]]).reshape(-1, self.size)
        return result

    def effects(self, term: Term, averaged: bool) -> NDArray:
        """A term's differences from the first levels, with the other covariates at 0.

        `averaged` over the other factors they are lmerTest's type III hypothesis; at those factors' first
        levels they are the coefficients of contr.treatment.
        """
        rows = []
        for block in (block for block, owner in self.blocks.items() if owner == term):
            weights = {}
            for name in self.formula.variables:
                each = np.eye(len(self.levels[name]) if name in self.levels else 2)
                if name in block:
                    weights[name] = each[1:] - each[0]
                elif name in self.means or not averaged:
                    weights[name] = each[:1]
            rows.append(self.functions(weights))
        return np.vstack(rows)

    def log_determinant_of_sum_coding(self) -> float:
        """log |det| of the map from these columns to those of contr.sum, which for one factor is log(levels)."""
        return sum(
            self.width(block) / (len(self.levels[name]) - 1) * math.log(len(self.levels[name]))
            for block, term in self.blocks.items()
            for name in block
            if name in self.levels and self.blocks[_without(block, name)] != term
        )

    def require_cells(self, cells: Mapping[str, Factor]) -> None:
        """Name a combination of levels that an interaction needs and no row has."""
        for term in self.formula.fixed:
            names = [name for name in term if name in cells]
            codes, shape = np.zeros(1, int), []
            for name in names:
                shape.append(len(self.levels[name]))
                codes = codes * shape[-1] + cells[name].codes
                found = np.unique(codes)
                if len(found) < math.prod(shape):
                    empty = np.unravel_index((found == np.arange(len(found))).sum(), shape)
                    cell = ", ".join(f"{own}={self.levels[own][at]}" for own, at in zip(names, empty, strict=False))
                    raise InputError(
                        f"No row has {cell}, so '{self.label(term)}' cannot be estimated. "
                        "Leave out that interaction, or the rows of one of these levels."
                    )


def _without(term: Term, name: str) -> Term:
    return tuple(own for own in term if own != name)
