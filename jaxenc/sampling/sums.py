"""Sums over the first axis, which XLA's own reduction does several times slower on a CPU."""

import jax.numpy as jnp
from jax import Array

UNROLLED = 12


def sum_of_rows(rows: Array) -> Array:
    if len(rows) <= UNROLLED:
        return sum(rows[1:], rows[0])
    return jnp.matmul(jnp.ones(len(rows), rows.dtype), rows, precision="highest")
