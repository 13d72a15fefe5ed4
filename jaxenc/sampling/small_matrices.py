"""Many small matrices at once, shaped (rows, columns, ...) with the chains last.

Batched LAPACK spends its time on calls, not arithmetic, so small matrices are worked column by
column, elementwise over the trailing axes. Past `UNROLLED` rows that would cost more to compile
than it saves.
"""

import operator
from functools import reduce

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

UNROLLED = 9


def identity_like(matrix: Array) -> np.ndarray:
    size = len(matrix)
    return np.eye(size, dtype=matrix.dtype).reshape(size, size, *[1] * (matrix.ndim - 2))


def transpose(matrix: Array) -> Array:
    return matrix.swapaxes(0, 1)


def diagonal(matrix: Array) -> Array:
    return jnp.sum(matrix * identity_like(matrix), axis=1)


def times(matrix: Array, vector: Array) -> Array:
    """A matrix times a vector shaped (columns, ...)."""
    if len(vector) > UNROLLED:
        return jnp.sum(matrix * vector, axis=1)
    return reduce(operator.add, (matrix[:, k] * vector[k] for k in range(len(vector))))


def product(left: Array, right: Array) -> Array:
    return times(left[:, :, None], right)


def gram(matrix: Array) -> Array:
    """`matrix.T @ matrix`."""
    return product(transpose(matrix), matrix)


def cholesky(matrix: Array) -> Array:
    """The lower Cholesky factor; NaN where a matrix is not positive definite."""
    size = len(matrix)
    if size > UNROLLED:
        return _rows_first(jax.lax.linalg.cholesky(_rows_last(matrix), symmetrize_input=False))
    row = np.arange(size).reshape(size, *[1] * (matrix.ndim - 2))
    columns: list[Array] = []
    for k in range(size):
        rest = reduce(operator.sub, (column * column[k] for column in columns), matrix[:, k])
        columns.append(jnp.where(row >= k, rest, 0) / jnp.sqrt(rest[k]))
    return jnp.stack(columns, axis=1)


def invert_lower(lower: Array) -> Array:
    identity = identity_like(lower)
    if len(lower) > UNROLLED:
        left, right = _rows_last(lower), _rows_last(jnp.broadcast_to(identity, lower.shape))
        return _rows_first(jax.lax.linalg.triangular_solve(left, right, left_side=True, lower=True))
    rows: list[Array] = []
    for i, unit in enumerate(identity):
        rest = reduce(operator.sub, (lower[i, k] * row for k, row in enumerate(rows)), unit)
        rows.append(rest / lower[i, i])
    return jnp.stack(rows)


def inverse_root(matrix: Array) -> Array:
    """The lower triangle whose `gram` is the inverse of a positive definite matrix."""
    return invert_lower(cholesky(matrix))


def _rows_last(matrix: Array) -> Array:
    return jnp.moveaxis(matrix, (0, 1), (-2, -1))


def _rows_first(matrix: Array) -> Array:
    return jnp.moveaxis(matrix, (-2, -1), (0, 1))
