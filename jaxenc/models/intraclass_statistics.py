"""Clustered rows, reduced to independent sums of squares."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from jaxenc.arrays import Floats
from jaxenc.batch import repeat

TIE = 1e-10  # directions whose between-cluster shares are this close form one group


class Squares(NamedTuple):
    """The residuals' sums of squares, in groups of directions that have one variance.

    With equal cluster sizes, the groups are within clusters, between clusters, and one for each
    covariate that varies in both ways. Batches are padded with groups that have no `df`.
    """

    between: Floats  # (items, groups): 0 within clusters, 1 between the largest clusters
    df: Floats
    squares: Floats  # they sum to 1; those that are only rounding error are 0
    sizes: Floats  # (items, distinct cluster sizes), the largest first
    clusters: Floats  # how many have each size


def reduce_rows(design: Floats, outcomes: Floats, cluster: NDArray[np.integer]) -> Squares:
    """An item for each column of `outcomes`."""
    basis = _orthonormal_basis(design)
    largest = np.abs(outcomes).max(0)
    residuals = outcomes = outcomes / np.where(largest, largest, 1.0)
    for _ in range(2):  # the second pass removes the first one's rounding error
        residuals = residuals - basis @ (basis.T @ residuals)

    _, cluster, size_of = np.unique(cluster, return_inverse=True, return_counts=True)
    sizes, clusters = (part[::-1] for part in np.unique(size_of, return_counts=True))
    columns, width = np.column_stack([basis, residuals]), basis.shape[1]
    sums = np.add.reduceat(columns[np.argsort(cluster)], np.cumsum(size_of) - size_of)
    means = sums / size_of[:, None]

    # The covariance is diagonal in these strata. A rotation puts the design in a few rows of each.
    strata = [columns - means[cluster], *(np.sqrt(size) * means[size_of == size] for size in sizes)]
    shares = np.append(0.0, sizes / sizes[0])
    rotated, other_squares = [], []
    for stratum in strata:
        rotation = np.linalg.qr(stratum[:, :width])[0]
        rotated.append(rotation.T @ stratum)
        other_squares.append(((stratum - rotation @ rotated[-1])[:, width:] ** 2).sum(0))
    kept = np.array([len(rows) for rows in rotated])
    other_df = np.append(len(cluster) - len(size_of), clusters) - kept

    rows = np.concatenate(rotated)
    contrasts = np.linalg.qr(rows[:, :width], mode="complete")[0][:, width:]
    between, directions = np.linalg.eigh(contrasts.T * np.repeat(shares, kept) @ contrasts)
    between, df, squares = _merge_ties(
        np.append(between, shares),
        np.append(np.ones(len(between)), other_df),
        np.vstack([((contrasts @ directions).T @ rows[:, width:]) ** 2, other_squares]),
    )
    squares[squares < 1e-29 * (outcomes**2).sum(0) + 1e-22 * squares.sum(0)] = 0.0
    layout = Squares(*(np.array([part], float) for part in (between, df, df, sizes, clusters)))
    return with_squares(layout, squares.T)


def with_squares(layout: Squares, squares: Floats) -> Squares:
    """A batch of data sets that share the design of a batch of one."""
    total = squares @ np.ones((squares.shape[1], 1))
    return repeat(layout, len(squares))._replace(squares=squares / np.where(total, total, 1.0))


def gather(parts: Sequence[tuple[Sequence[int], Squares]], count: int) -> Squares:
    """One batch, from smaller ones with their items' positions. Other items have no rows."""
    tables = []
    for field, fill in enumerate((0.0, 0.0, 0.0, 1.0, 0.0)):
        width = max([1, *(batch[field].shape[1] for _, batch in parts)])
        tables.append(np.full((count, width), fill))
        for items, batch in parts:
            tables[-1][items, : batch[field].shape[1]] = batch[field]
    return Squares(*tables)


def defects(statistics: Squares) -> dict[str, NDArray[np.bool_]]:
    """Each cause of there being no Bayes factor, with the items that it affects."""
    between, df, squares, sizes, clusters = statistics
    # Products with ones, because NumPy is slow to reduce a short last axis.
    ones = np.ones(df.shape[1])
    vanishing = (df > 0) & (squares == 0)
    return {
        "Every cluster has one row, so there are no pairs of rows to correlate. "
        "Is `cluster` the column that rows share?": sizes[:, 0] < 2,
        "There is only one cluster, which cannot show how clusters differ.": (
            clusters @ np.ones(clusters.shape[1]) < 2
        ),
        "The formula has as many coefficients as there are rows. Remove terms.": df @ ones == 0,
        "The outcome is constant, or the formula fits it exactly: no variation is left.": (
            squares @ ones == 0
        ),
        "The formula's terms absorb all the variation between clusters, or all of that within "
        "them, so the data say nothing of rho. Leave the cluster column, and any term that "
        "identifies clusters, out of the formula.": (df > 0) @ ones < 2,
        "Apart from the formula's terms, the outcome does not vary within clusters: rho is 1, and "
        "the Bayes factor against 0 is infinite.": (vanishing & (between == 0)) @ ones > 0,
        "Apart from the formula's terms, the largest clusters all have exactly the same mean (were "
        "the data centred or ranked within clusters?): rho is at its lower bound, and the Bayes "
        "factor against 0 is infinite.": (vanishing & (between == 1)) @ ones > 0,
    }


def _orthonormal_basis(design: Floats) -> Floats:
    """Part of the data can have a design of lower rank than the whole."""
    lengths = np.linalg.norm(design, axis=0)
    basis, values, _ = np.linalg.svd(design / np.where(lengths, lengths, 1.0), full_matrices=False)
    return basis[:, values > 1e-11]


def _merge_ties(between: Floats, df: Floats, squares: Floats) -> tuple[Floats, Floats, Floats]:
    order = np.argsort(between)
    starts = np.flatnonzero(np.diff(between[order], prepend=-1.0) > TIE)
    between = between[order][starts]
    between = np.where(np.minimum(between, 1 - between) < TIE, between.round(), between)
    df, squares = np.add.reduceat(df[order], starts), np.add.reduceat(squares[order], starts)
    return np.abs(between[df > 0]), df[df > 0], squares[df > 0]
