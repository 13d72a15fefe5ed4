"""Many small matrices at once, shaped (rows, columns, ...) with the chains last.

Batched LAPACK spends its time on calls, not arithmetic, so matrices of up to `SMALL` rows are
worked elementwise over the trailing axes.
"""

import operator
from collections.abc import Callable
from functools import reduce

import numpy as np

from jaxenc.arrays import Array, is_host, library_of

SMALL = 64
MOST_FACTORS = 12  # in a product that saves logarithms and is safe from underflow


def identity_like(matrix: Array) -> np.ndarray:
    size = len(matrix)
    return np.eye(size, dtype=matrix.dtype).reshape(size, size, *[1] * (matrix.ndim - 2))


def transpose(matrix: Array) -> Array:
    return matrix.swapaxes(0, 1)


def log_determinant(triangle: Array) -> Array:
    xp = library_of(triangle)
    if len(triangle) > MOST_FACTORS:
        return xp.log(xp.diagonal(triangle)).sum(axis=-1)
    return xp.log(reduce(operator.mul, (triangle[k, k] for k in range(len(triangle)))))


def times(matrix: Array, vector: Array) -> Array:
    """A matrix times a vector shaped (columns, ...)."""
    if len(vector) > SMALL:
        return (matrix * vector).sum(axis=1)
    return reduce(operator.add, (matrix[:, k] * vector[k] for k in range(len(vector))))


def product(left: Array, right: Array) -> Array:
    return times(left[:, :, None], right)


def gram(matrix: Array) -> Array:
    """`matrix.T @ matrix`."""
    return product(transpose(matrix), matrix)


def inverse_root(matrix: Array) -> Array:
    """The inverse of the lower Cholesky factor; NaN where a matrix is not positive definite."""
    xp = library_of(matrix)
    if len(matrix) <= SMALL or is_host(matrix):  # NumPy's LAPACK raises instead
        return _eliminate(matrix, xp.rsqrt)
    lower = xp.linalg.cholesky(xp.moveaxis(matrix, (0, 1), (-2, -1)), symmetrize_input=False)
    return xp.moveaxis(xp.solve_lower(lower, np.eye(len(matrix)) + 0 * lower), (-2, -1), (0, 1))


def invert_lower(triangle: Array) -> Array:
    return _eliminate(triangle, lambda pivot: 1 / pivot)


def _eliminate(matrix: Array, row_scale: Callable[[Array], Array]) -> Array:
    """The row operations that clear the lower triangle, each row scaled by its pivot's function.

    They are recorded in the columns that they clear. Unrolled, this compiles slowly at any size,
    and runs no faster, as XLA then recomputes the early steps for the later ones.
    """
    columns = np.arange(len(matrix)).reshape(-1, *[1] * (matrix.ndim - 2))
    xp, rows = library_of(matrix), columns[:, None]

    def clear(k: Array, matrix: Array) -> Array:
        pivot, row = matrix[k, k], xp.where(columns == k, 1, matrix[k])
        multiples = xp.where(rows > k, matrix[:, k, None] / pivot, 0)
        cleared = matrix * ((rows <= k) | (columns != k)) - multiples * row
        return xp.overwrite(cleared, k, xp.where(columns <= k, row * row_scale(pivot), 0))

    return xp.fori_loop(0, len(matrix), clear, matrix)
