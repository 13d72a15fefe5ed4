"""Small numerical tools that several kernels share."""

import jax.numpy as jnp
from jax import Array


def quick_log(x: Array) -> Array:
    """A log good to seven digits. XLA vectorises it in float32 only, at five times the speed."""
    return jnp.log(x.astype(jnp.float32)).astype(x.dtype)


def log_trapezoid(log_terms: Array) -> tuple[Array, Array]:
    """The log of a sum over the first axis, and its relative error as a trapezoid rule.

    For a smooth peak, halving the step at least squares the error. The other terms grow when the
    peak rests on too few nodes, or reaches an end.
    """
    top = log_terms.max(axis=0)
    if len(log_terms) == 1:
        return top, jnp.zeros_like(top)
    terms = jnp.exp(log_terms - top)
    total = terms.sum(axis=0)
    shares = terms / total
    halved = shares[::2].sum(axis=0) - shares[1::2].sum(axis=0)
    crowded = jnp.exp(-0.8 / jnp.sum(shares**2, axis=0) ** 2)
    return top + jnp.log(total), halved**2 + 2 * crowded + shares[0] + shares[-1]


def bucket(size: int) -> int:
    """The next of 4, 6, 8, 12, 16, 24, ...: problems padded to it share their compiled code."""
    power = 1 << (max(size, 4) - 1).bit_length()
    return power * 3 // 4 if 4 < size <= power * 3 // 4 else power
