"""Turn the columns that a formula uses into numbers, without the rows that lack a value."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from echolake.schemas.ordering import in_order
from echolake.schemas.problems import InputError, suggest
from echolake.stats.mixed.formula import Formula


@dataclass(frozen=True)
class Factor:
    codes: NDArray  # (row), -1 where the value is missing
    levels: NDArray

    def at(self, rows: NDArray) -> Factor:
        """These rows alone, without the levels that they do not use."""
        codes = self.codes[rows]
        used = np.bincount(codes, minlength=len(self.levels)) > 0
        return Factor(codes if used.all() else (used.cumsum() - 1)[codes], self.levels[used])


@dataclass(frozen=True)
class Columns:
    response: NDArray
    covariates: dict[str, NDArray]
    factors: dict[str, Factor]  # of the fixed terms
    groups: dict[str, NDArray]  # for each random term, the level of each row


def read(table: pd.DataFrame, formula: Formula) -> Columns:
    if not isinstance(table, pd.DataFrame):
        raise InputError(f"The table must be a pandas DataFrame, not {type(table).__name__}. Convert it first.")
    grouping = [name for term in formula.random for name in term]
    used = {name: _column(table, name) for name in dict.fromkeys([formula.response, *formula.variables, *grouping])}
    if used[formula.response].dtype.kind not in "iuf":
        raise InputError(f"The response '{formula.response}' is not numeric. Convert it with pandas.to_numeric.")
    fixed = [name for name in formula.variables if name in formula.factors or used[name].dtype.kind not in "iuf"]
    factors = {name: _factor(used[name]) for name in dict.fromkeys(fixed + grouping)}
    numeric = [formula.response, *(name for name in formula.variables if name not in fixed)]
    numbers = {name: used[name].to_numpy(float, na_value=np.nan) for name in numeric}

    present = [~np.isnan(values) for values in numbers.values()] + [own.codes >= 0 for own in factors.values()]
    rows = np.logical_and.reduce(present)
    if not rows.any():
        raise InputError("No row has a value in every column of the formula. Fill or leave out the empty columns.")
    factors = {name: factor.at(rows) for name, factor in factors.items()}
    numbers = {name: values[rows] for name, values in numbers.items()}
    for name, values in numbers.items():
        if np.isinf(values).any():
            raise InputError(f"'{name}' has infinite values. Mend them, or set them to NaN to drop their rows.")
    for name in fixed:
        if len(levels := factors[name].levels) == 1:
            raise InputError(f"The factor '{name}' has only one level, {levels[0]}. Leave it out of the formula.")

    count = int(rows.sum())
    groups = {":".join(term): combine((factors[name] for name in term), count) for term in formula.random}
    for label, codes in groups.items():
        if codes.max() == 0:
            raise InputError(f"The grouping factor '{label}' has only one level. Leave out (1|{label}).")
        if codes.max() + 1 == count:
            raise InputError(
                f"The grouping factor '{label}' has one level per row, as the residual has. Leave out (1|{label})."
            )
    return Columns(numbers.pop(formula.response), numbers, {name: factors[name] for name in fixed}, groups)


def combine(factors: Iterable[Factor], rows: int) -> NDArray:
    """Number the combinations of levels that occur, in the order of the levels."""
    codes = np.zeros(rows, int)
    for factor in factors:
        codes = codes * len(factor.levels) + factor.codes
        if codes.max() < rows:
            codes = ((np.bincount(codes) > 0).cumsum() - 1)[codes]
        else:
            codes = np.unique(codes, return_inverse=True)[1]
    return codes


def _column(table: pd.DataFrame, name: str) -> pd.Series:
    if name not in table.columns:
        raise InputError(f"The table has no column '{name}'. {suggest(name, map(str, table.columns))}")
    column = table[name]
    if column.ndim > 1:
        raise InputError(f"The table has several columns named '{name}'. Rename or drop all but one.")
    return column.infer_objects() if column.dtype == object else column


def _factor(column: pd.Series) -> Factor:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return Factor(column.array.codes.astype(int), column.array.categories.to_numpy())
    if column.dtype.kind != "O":
        codes, levels = pd.factorize(column, sort=True)
        return Factor(codes, levels.to_numpy())
    # A plain array is hashed several times faster than pandas' own text.
    codes, found = pd.factorize(np.asarray(column))
    ranks = {label: rank for rank, label in enumerate(in_order(map(str, found)))}
    return Factor(np.array([*(ranks[str(label)] for label in found), -1])[codes], np.array(list(ranks), object))
