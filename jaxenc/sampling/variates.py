"""Random variates without branches, which XLA fuses into the code that uses them."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

GENERATOR = "philox4x32"
Shape = tuple[int, ...]


def keys(seed: Sequence[int], count: int) -> np.ndarray:
    """A batch of independent keys, as plain words that `as_key` reads inside compiled code."""
    words = np.random.SeedSequence([len(seed), *seed]).generate_state(2 * count)
    return words.reshape(count, 2)


def as_key(words: Array) -> Array:
    return jax.random.wrap_key_data(words, impl=GENERATOR)


def uniform(key: Array, shape: Shape) -> Array:
    """Float32 in (0, 1], with 32 bits of resolution near 0."""
    return (jax.random.bits(key, shape, jnp.uint32).astype(jnp.float32) + 0.5) * 2.0**-32


def normal(key: Array, shape: Shape) -> Array:
    """Standard normal, float32."""
    return jax.random.normal(key, shape, jnp.float32)


def propose_gamma(shape: Array, z: Array, u: Array) -> tuple[Array, Array]:
    """One Marsaglia-Tsang round, for a shape of at least 1, from a normal and a uniform.

    Returns the proposal and whether it is accepted. Acceptance depends on nothing else, so a Gibbs
    step may keep its old value on a rejection, and a count may drop the vector.
    """
    d = shape - 1 / 3
    w = z * jax.lax.rsqrt(9 * d)
    # log(1 + w) less its first three terms; the series avoids cancellation at large shapes.
    series = w**4 * (-1 / 4 + w * (1 / 5 + w * (-1 / 6 + w * (1 / 7 - w / 8))))
    direct = jnp.log(jnp.maximum(1 + w, 1e-30)) - w * (1 + w * (-1 / 2 + w / 3))
    log_acceptance = 3 * d * jnp.where(jnp.abs(w) < 0.125, series, direct)
    return d * (1 + w) ** 3, (w > -1) & (u < jnp.exp(log_acceptance))
