"""Many small matrices at once, shaped (rows, columns, ...) with the chains last.

Batched LAPACK spends its time on calls, not arithmetic, so matrices of up to `SMALL` rows are
worked elementwise over the trailing axes.
"""

import operator
from collections.abc import Callable
from functools import reduce

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

SMALL = 64
MOST_FACTORS = 12  # in a product that saves logarithms and is safe from underflow


def identity_like(matrix: Array) -> np.ndarray:
    size = len(matrix)
    return np.eye(size, dtype=matrix.dtype).reshape(size, size, *[1] * (matrix.ndim - 2))


def transpose(matrix: Array) -> Array:
    return matrix.swapaxes(0, 1)


def log_determinant(triangle: Array) -> Array:
    if len(triangle) > MOST_FACTORS:
        return jnp.log(jnp.diagonal(triangle)).sum(axis=-1)
    return jnp.log(reduce(operator.mul, (triangle[k, k] for k in range(len(triangle)))))


def times(matrix: Array, vector: Array) -> Array:
    """A matrix times a vector shaped (columns, ...)."""
    if len(vector) > SMALL:
        return jnp.sum(matrix * vector, axis=1)
    return reduce(operator.add, (matrix[:, k] * vector[k] for k in range(len(vector))))


def product(left: Array, right: Array) -> Array:
    return times(left[:, :, None], right)


def gram(matrix: Array) -> Array:
    """`matrix.T @ matrix`."""
    return product(transpose(matrix), matrix)


def inverse_root(matrix: Array) -> Array:
    """The inverse of the lower Cholesky factor; NaN where a matrix is not positive definite."""
    if len(matrix) <= SMALL:
        return _eliminate(matrix, jax.lax.rsqrt)
    rows_last = jnp.moveaxis(matrix, (0, 1), (-2, -1))
    lower = jax.lax.linalg.cholesky(rows_last, symmetrize_input=False)
    identity = jnp.broadcast_to(jnp.eye(len(matrix), dtype=matrix.dtype), lower.shape)
    inverse = jax.lax.linalg.triangular_solve(lower, identity, left_side=True, lower=True)
    return jnp.moveaxis(inverse, (-2, -1), (0, 1))


def invert_lower(triangle: Array) -> Array:
    return _eliminate(triangle, jnp.reciprocal)


def _eliminate(matrix: Array, row_scale: Callable[[Array], Array]) -> Array:
    """The row operations that clear the lower triangle, each row scaled by its pivot's function.

    They are recorded in the columns that they clear. Unrolled, this compiles slowly at any size,
    and runs no faster, as XLA then recomputes the early steps for the later ones.
    """
    columns = np.arange(len(matrix)).reshape(-1, *[1] * (matrix.ndim - 2))
    rows = columns[:, None]

    def clear(k: Array, matrix: Array) -> Array:
        row = jax.lax.dynamic_index_in_dim(matrix, k, keepdims=False)
        pivot = jax.lax.dynamic_index_in_dim(row, k)
        row = jnp.where(columns == k, 1, row)
        multiples = jax.lax.dynamic_index_in_dim(matrix, k, axis=1) / pivot
        below = jnp.where(columns == k, 0, matrix) - multiples * row
        finished = jnp.where(columns <= k, row * row_scale(pivot), 0)
        return jnp.where(rows > k, below, jnp.where(rows == k, finished, matrix))

    return jax.lax.fori_loop(0, len(matrix), clear, matrix)
