"""Design matrices in which a level is always its own mean or slope, never a contrast.

Terms with the same covariates form a block: the means, or the slopes of one covariate. A block has
a coefficient for each cell of its first factors. Further factors add orthonormal contrasts that
sum to zero, and their levels are named as margins: unweighted means over the other factors.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import combinations, product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from jaxenc import limits
from jaxenc.arrays import Floats
from jaxenc.data.factors import Factor
from jaxenc.data.formula import Term
from jaxenc.data.rows import Rows
from jaxenc.errors import InputError
from jaxenc.hypotheses.names import Name, spell

INTERCEPT = "Intercept"
# Columns such as 1e9 + x come within 1e-9 of the intercept; rounding leaves about 1e-16.
COLLINEAR = 1e-13


class Coefficients(NamedTuple):
    """What a default prior needs to know of each column."""

    terms: tuple[str, ...]
    spreads: Floats  # the standard deviation of its covariate; 1 for means
    is_slope: NDArray[np.bool_]
    is_contrast: NDArray[np.bool_]


@dataclass(frozen=True)
class Design:
    matrix: Floats  # (rows, coefficients)
    names: tuple[Name | None, ...]  # None for a contrast
    margins: dict[Name, dict[int, float]]
    coefficients: Coefficients


class Part(NamedTuple):
    """Adjacent columns: a product of covariates, times the cells or contrasts of some factors."""

    covariates: Term
    factors: Term
    is_contrast: bool

    @property
    def label(self) -> str:
        return ":".join(self.covariates + self.factors) or INTERCEPT


def build_design(
    terms: Sequence[Term], intercept: bool, rows: Rows, *, standardize: bool = False
) -> Design:
    """With `standardize`, slopes are per standard deviation of their covariates."""
    blocks = _blocks(terms, intercept, rows)
    parts = [part for covariates, sets in blocks.items() for part in _parts(covariates, sets)]
    if not parts:
        raise InputError("The formula has no predictor and no intercept; write 'y ~ 1' at least.")
    widths = [_width(part, rows) for part in parts]
    limits.require_within(sum(widths), limits.PARAMETERS, "coefficients")
    for factors in dict.fromkeys(part.factors for part in parts if len(part.factors) > 1):
        _require_filled_cells(factors, rows)
    covariates = _covariates(blocks, rows, standardize)

    starts = np.cumsum([0, *widths])
    matrix = np.empty((rows.n, starts[-1]), order="F")
    for part, start, width in zip(parts, starts, widths, strict=False):
        matrix.T[start : start + width] = _columns(part, blocks.get((), []), covariates, rows)
    names = tuple(name for part in parts for name in _names(part, rows))
    owners = [part for part, width in zip(parts, widths, strict=True) for _ in range(width)]
    _require_independent(matrix, [part.label for part in owners])

    spreads = {block: _spread(block, covariates) for block in blocks}
    coefficients = Coefficients(
        tuple(part.label for part in owners),
        np.array([spreads[part.covariates] for part in owners]),
        np.array([bool(part.covariates) for part in owners]),
        np.array([part.is_contrast for part in owners]),
    )
    margins = dict(_margins(blocks, dict(zip(parts, starts.tolist(), strict=False)), rows))
    return Design(matrix, names, margins, coefficients)


def _blocks(terms: Sequence[Term], intercept: bool, rows: Rows) -> dict[Term, list[Term]]:
    """For each product of covariates, every set of factors by which it varies, subsets included."""
    order = list(dict.fromkeys(column for term in terms for column in term))
    blocks: dict[Term, dict[Term, None]] = {(): {(): None}} if intercept else {}
    for term in terms:
        columns = sorted(term, key=order.index)
        factors = tuple(column for column in columns if isinstance(rows[column], Factor))
        covariates = tuple(column for column in columns if column not in factors)
        cells = math.prod(max(len(rows[factor].levels), 2) for factor in factors)
        limits.require_within(cells, limits.PARAMETERS, f"coefficients for {':'.join(term)}")
        blocks.setdefault(covariates, {}).update(dict.fromkeys(_subsets(factors)))
    return {block: list(blocks[block]) for block in sorted(blocks, key=bool)}


def _subsets(factors: Term) -> list[Term]:
    return [subset for size in range(len(factors) + 1) for subset in combinations(factors, size)]


def _parts(covariates: Term, sets: list[Term]) -> list[Part]:
    """The cells of the largest set that has the first factor, and contrasts for what is left."""
    first = sets[1] if len(sets) > 1 else ()
    cells = max((factors for factors in sets if set(first) <= set(factors)), key=len)
    further = [Part(covariates, factors, True) for factors in sets if set(factors) - set(cells)]
    return [Part(covariates, cells, False), *further]


def _width(part: Part, rows: Rows) -> int:
    return math.prod(len(rows[factor].levels) - part.is_contrast for factor in part.factors)


def _coding(part: Part, varying: Term, rows: Rows) -> Floats:
    """A part's columns in each cell of the `varying` factors, averaged over its other factors."""
    axes = []
    for factor in dict.fromkeys(varying + part.factors):
        size = len(rows[factor].levels)
        basis = _contrasts(size) if part.is_contrast else np.eye(size)
        if factor not in part.factors:
            basis = np.ones((size, 1))
        axes.append((factor, basis if factor in varying else basis.mean(axis=0, keepdims=True)))
    table: Floats = np.ones((1, 1))
    for _, basis in axes:
        table = np.asarray(np.kron(table, basis))
    # The columns must run in the order of the part's own factors.
    order = [factor for factor, _ in axes]
    ranks = np.argsort([(part.factors + varying).index(factor) for factor in order])
    shaped = table.reshape(len(table), *(basis.shape[1] for _, basis in axes))
    return shaped.transpose(0, *(ranks + 1)).reshape(table.shape)


def _contrasts(size: int) -> Floats:
    """Helmert's, scaled to unit length. Any other orthonormal basis gives the same results."""
    steps = np.arange(1, size)
    basis = np.triu(np.ones((size, size - 1))) - np.eye(size, size - 1, -1) * steps
    return basis / np.sqrt(steps * (steps + 1))


def _columns(part: Part, means: list[Term], covariates: dict[str, Floats], rows: Rows) -> Floats:
    """Shaped (columns, rows). A plain intercept is one value, to be broadcast."""
    cells = rows.cells(part.factors) if part.factors else [0]
    coding = _coding(part, part.factors, rows)
    columns = coding.T.take(cells, axis=1)
    if not part.covariates:
        return columns
    values = _product(part.covariates, covariates)
    if len(means) < 2:  # a plain intercept is the outcome where the covariates are 0
        return columns * values
    # Move the levels to the covariates' means. Only what the levels can absorb is taken off the
    # slopes' columns, so that the model stays the one that the formula wrote.
    centre = math.prod(covariates[name].mean() for name in part.covariates)
    columns = columns * (values - centre)
    for factors in _subsets(part.factors):
        if factors not in means:
            effect = _coding(Part((), factors, True), part.factors, rows)
            columns += centre * (effect @ np.linalg.pinv(effect) @ coding)[cells].T
    return columns


def _covariates(blocks: dict[Term, list[Term]], rows: Rows, standardize: bool) -> dict[str, Floats]:
    covariates = {name: rows[name] for block in blocks for name in block}
    for name, values in covariates.items():
        if values.min() == values.max():
            raise InputError(
                f"{name!r} is {values[0]:g} in every row, so it has no slope. Take it out of the "
                "formula."
            )
        if standardize:
            # Centring would change a model that lacks a lower term, such as y ~ t:treat.
            has_lower_terms = all(
                set(sets) <= set(blocks.get(tuple(other for other in block if other != name), ()))
                for block, sets in blocks.items()
                if name in block
            )
            covariates[name] = (values - has_lower_terms * values.mean()) / values.std(ddof=1)
    return covariates


def _product(block: Term, covariates: dict[str, Floats]) -> Floats:
    return reduce(np.multiply, (covariates[name] for name in block))


def _spread(block: Term, covariates: dict[str, Floats]) -> float:
    return float(_product(block, covariates).std(ddof=1)) if block else 1.0


def _cell_names(covariates: Term, factors: Term, rows: Rows) -> list[Name]:
    slope: Name = tuple((name, None) for name in covariates)
    cells = product(*(rows[factor].levels for factor in factors))
    return [
        slope + tuple(zip(factors, cell, strict=True)) or ((INTERCEPT, None),) for cell in cells
    ]


def _names(part: Part, rows: Rows) -> Sequence[Name | None]:
    if part.is_contrast:
        return [None] * _width(part, rows)
    return _cell_names(part.covariates, part.factors, rows)


def _margins(
    blocks: dict[Term, list[Term]], starts: dict[Part, int], rows: Rows
) -> Iterator[tuple[Name, dict[int, float]]]:
    for covariates, sets in blocks.items():
        cells, *contrasts = _parts(covariates, sets)
        for factors in sets:
            if factors == cells.factors or not (factors or covariates):
                continue
            parts = [cells, *(part for part in contrasts if set(part.factors) <= set(factors))]
            weights = np.hstack([_coding(part, factors, rows) for part in parts])
            indices = np.concatenate([starts[p] + np.arange(_width(p, rows)) for p in parts])
            for name, row in zip(_cell_names(covariates, factors, rows), weights, strict=True):
                yield (
                    name,
                    dict(zip(indices[row != 0].tolist(), row[row != 0].tolist(), strict=True)),
                )


def _require_filled_cells(factors: Term, rows: Rows) -> None:
    names = _cell_names((), factors, rows)
    empty = np.flatnonzero(np.bincount(rows.cells(factors), minlength=len(names)) == 0)
    if len(empty):
        cell = spell(names[empty[0]])
        raise InputError(
            f"No row has {cell}, so the data say nothing of that cell. Leave the interaction out "
            f"({' + '.join(factors)}), or combine the factors into one column."
        )


def _require_independent(matrix: Floats, labels: list[str]) -> None:
    rows, width = matrix.shape
    if rows < width:
        raise InputError(
            f"The formula has {width} coefficients, but there are only {rows} complete rows."
        )
    products = matrix.T @ matrix
    lengths = np.sqrt(np.diag(products))
    lengths[lengths == 0] = 1
    if np.linalg.eigvalsh(products / np.outer(lengths, lengths))[0] > 1e-8:
        return  # the cheap test settles all but nearly singular designs
    _, sizes, directions = np.linalg.svd(np.linalg.qr(matrix / lengths, mode="r"))
    if sizes[-1] < COLLINEAR * sizes[0]:
        involved = dict.fromkeys(labels[i] for i in np.flatnonzero(np.abs(directions[-1]) > 1e-10))
        raise InputError(
            f"The columns of {', '.join(map(repr, involved))} are collinear: one follows from the "
            "others, so their effects cannot be told apart. Take one out of the formula."
        )
