"""Reduce the rows to sums of products, which are all that the likelihood needs.

The largest random terms are *local*: their levels fall into small blocks that share no row, such as single
levels, or all that is nested in one participant. The other terms, the fixed effects and the response form the
dense *border*.
"""

import math
from dataclasses import dataclass

import numpy as np
import scipy.linalg
import scipy.sparse
from numpy.typing import NDArray
from scipy.sparse.csgraph import connected_components

from echolake.schemas.problems import InputError, listing
from echolake.stats.mixed.columns import Columns, Factor, combine
from echolake.stats.mixed.design import MOST_ENTRIES, Design


@dataclass(frozen=True)
class Moments:
    """The response here is what ordinary least squares leaves, so that large means cannot cancel."""

    terms: list[str]  # the local ones first
    sizes: NDArray  # (term): the number of levels
    local: NDArray  # (block, level, level), padded with zeros
    cross: NDArray  # (block, level, border)
    border: NDArray  # (border, border): random levels, then fixed effects, then the response
    local_terms: NDArray  # (block, level, term): 1 where the level belongs to the term
    border_terms: NDArray  # (random level of the border, term)
    least_squares: NDArray  # (coefficient)
    rows: int
    balanced: bool  # whether the levels of each term have equally many rows

    @property
    def freedom(self) -> int:
        return self.rows - len(self.least_squares)

    @property
    def work(self) -> float:
        return _work(*self.cross.shape)


def _work(blocks: int, size: int, border: int) -> float:
    """Proportional to the operations in one evaluation of the criterion."""
    return float(blocks) * size * float(size + border) ** 2 + float(border) ** 3


def no_residual() -> InputError:
    return InputError(
        "The response has no residual variance: it is constant, or the terms explain it to within rounding. "
        "Check the response, drop repeated rows, or leave out the term that determines it."
    )


def summarise(columns: Columns, design: Design) -> Moments:
    terms = sorted(columns.groups, key=lambda term: -columns.groups[term].max())
    sizes = np.array([columns.groups[term].max() + 1 for term in terms])
    rows, levels = len(columns.response), sizes.sum()
    cell, multipliers, coding = _cells(columns, design)
    # A row has one entry for each random term, and one for each product of covariates, in its cell.
    cells = cell.max() + 1
    starts = np.cumsum([0, *sizes, *[cells] * len(multipliers)])
    places = np.column_stack([columns.groups[term] for term in terms] + [cell] * len(multipliers)) + starts[:-1]
    entries = np.column_stack([np.ones(rows)] * len(terms) + multipliers)
    raw = scipy.sparse.csr_array((entries.ravel(), places.ravel(), np.arange(rows + 1) * places.shape[1]))
    products = raw.T.tocsr() @ raw
    count, block, slot = _blocks(products, starts[: len(terms) + 1], design.size + 1, terms)

    with_fixed = products[:, levels:] @ coding
    xx = coding.T @ with_fixed[levels:]
    factor = _full_rank(xx, design)
    mean = columns.response.mean()
    response = columns.response - mean
    least_squares = scipy.linalg.cho_solve((factor, True), coding.T @ (response @ raw)[levels:])
    response -= raw @ np.concatenate([np.zeros(levels), coding @ least_squares])
    least_squares[0] += mean
    if np.abs(response).max() <= 1e-13 * np.abs(columns.response).max():
        raise no_residual()

    sums, split = response @ raw, starts[count]
    xy = coding.T @ sums[levels:]
    random = np.column_stack([products[:levels, split:levels].toarray(), with_fixed[:levels], sums[:levels]])
    fixed = np.block([[xx, xy[:, None]], [xy, response @ response]])
    border = np.vstack([random[split:], np.hstack([random[split:, levels - split :].T, fixed])])
    membership = np.repeat(np.eye(len(terms)), sizes, axis=0)

    def padded(values: NDArray) -> NDArray:
        result = np.zeros((block.max() + 1, slot.max() + 1, values.shape[1]))
        result[block, slot] = values[:split]
        return result

    pairs = products[:split, :split].tocoo()
    local = np.zeros((split, slot.max() + 1))
    local[pairs.row, slot[pairs.col]] = pairs.data
    balanced = bool((products.diagonal()[:levels] == membership @ (rows / sizes)).all())
    arrays = padded(local), padded(random), border, padded(membership), membership[split:]
    return Moments(terms, sizes, *arrays, least_squares, rows, balanced)


def _cells(columns: Columns, design: Design) -> tuple[NDArray, list[NDArray], NDArray]:
    """The fixed columns in factored form: each row's cell, the products of covariates, and a coding.

    The coding is (product and cell, coefficient).
    """
    rows = len(columns.response)
    cell = combine(columns.factors.values(), rows)
    examples = np.zeros(cell.max() + 1, int)
    examples[cell] = np.arange(rows)
    cells = {name: Factor(own.codes[examples], own.levels) for name, own in columns.factors.items()}
    design.require_cells(cells)
    covariates = {block: tuple(name for name in block if name in design.means) for block in design.blocks}
    kinds = list(dict.fromkeys(covariates.values()))
    if design.size >= rows or len(kinds) * len(examples) * design.size > MOST_ENTRIES:
        largest = design.label(max(design.blocks, key=design.width))
        raise InputError(
            f"The {design.size} fixed effects are too many for {f'{rows} rows' if design.size >= rows else 'memory'}. "
            f"Leave out '{largest}', or make it a random term."
        )
    coding = np.zeros((len(kinds), len(examples), design.size))
    codes, start = {name: own.codes for name, own in cells.items()}, 0
    for block, kind in covariates.items():
        coding[kinds.index(kind), :, start : start + design.width(block)] = design.columns(block, codes, len(examples))
        start += design.width(block)
    centred = {name: values - design.centres[name] for name, values in columns.covariates.items()}
    multipliers = [math.prod((centred[name] for name in kind), start=np.ones(rows)) for kind in kinds]
    return cell, multipliers, coding.reshape(-1, design.size)


def _full_rank(xx: NDArray, design: Design) -> NDArray:
    """The Cholesky factor, whose pivots tell which column repeats the earlier ones."""
    factor, failed = scipy.linalg.lapack.dpotrf(xx, lower=True)
    repeats = np.diag(factor) ** 2 <= 1e-11 * np.diag(xx)
    if failed:
        repeats[failed - 1] = True
    if repeats.any():
        raise InputError(
            f"The fixed effect '{design.names()[repeats.argmax()]}' is constant or follows from the others, "
            "so it cannot be estimated. Leave out its term, or the one that it repeats."
        )
    return factor


def _blocks(
    products: scipy.sparse.csr_array, starts: NDArray, fixed: int, terms: list[str]
) -> tuple[int, NDArray, NDArray]:
    """How many terms are best made local, and for each of their levels its block and its place there."""
    options = []
    for count, split in enumerate(starts[1:], 1):
        block = connected_components(products[:split, :split], directed=False)[1] if count > 1 else np.arange(split)
        blocks, size, border = int(block.max()) + 1, int(np.bincount(block).max()), int(starts[-1] - split + fixed)
        if blocks * size * (size + border) + border**2 <= MOST_ENTRIES:
            options.append((_work(blocks, size, border), count, block))
    if not options:
        counts = listing(f"{size} of '{term}'" for term, size in zip(terms, np.diff(starts), strict=True))
        raise InputError(
            f"There are too many levels for memory: {counts}, with {fixed - 1} fixed effects. "
            "Leave out a large term, or average over it first."
        )
    _, count, block = min(options)
    order = np.argsort(block, kind="stable")
    slot = np.empty_like(order)
    slot[order] = np.arange(len(block)) - np.searchsorted(block[order], block[order])
    return count, block, slot
