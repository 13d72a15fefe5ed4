"""Random variates without branches, which XLA fuses into the code that uses them."""

import math
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

GENERATOR = "philox4x32"
SINE = (0.000151675118, -0.00467415067, 0.0796899226, -0.64596376, 1.57079632)
Shape = tuple[int, ...]


def keys(seed: Sequence[int], count: int) -> np.ndarray:
    """A batch of independent keys, as plain words that `as_key` reads inside compiled code."""
    words = np.random.SeedSequence([len(seed), *seed]).generate_state(2 * count)
    return words.reshape(count, 2)


def as_key(words: Array) -> Array:
    return jax.random.wrap_key_data(words, impl=GENERATOR)


def _stored(compute: Callable[[], Array]) -> Array:
    """A value computed once. On a CPU, XLA would repeat it for each reader, but for a branch."""
    if jax.default_backend() != "cpu":
        return compute()
    nothing = jax.eval_shape(compute)
    always = jax.lax.optimization_barrier(True)
    return jax.lax.cond(always, compute, lambda: jnp.zeros(nothing.shape, nothing.dtype))


def kept(value: Array) -> Array:
    """A value written to memory once, instead of being recomputed by each of its readers."""
    return _stored(lambda: value)


def uniform(key: Array, shape: Shape) -> Array:
    """Float32 in (0, 1], with 31 bits of resolution near 0."""
    words = (jax.random.bits(key, shape, jnp.uint32) >> 1).astype(jnp.int32)
    return kept((words.astype(jnp.float32) + 0.5) * 2.0**-31)


def normal(key: Array, shape: Shape) -> Array:
    """Standard normal, float32, by Box-Muller. The radius has 40 bits, and so reaches 7.5."""
    assert jax.enable_x64.value, "without it, JAX would cut the words to 32 bits"
    rows, *rest = shape or (1,)
    pairs = (-(-rows // 2), *rest)
    words = _stored(lambda: jax.random.bits(key, (math.prod(pairs),), jnp.uint64)).reshape(pairs)
    high, low = (words >> 33).astype(jnp.int32), words.astype(jnp.int32)
    tail = high.astype(jnp.float32) * 2.0**-31 + ((low & 511).astype(jnp.float32) + 0.5) * 2.0**-40
    # As a signed integer, the angle wraps round by itself when a quarter turn is added.
    angles = low + np.array([0, 2**30], np.int32).reshape(2, *[1] * len(pairs))
    waves = _sine(jnp.abs(angles.astype(jnp.float32)) * 2.0**-30 - 1)
    return (jnp.sqrt(-2 * jnp.log(tail)) * waves).reshape(-1, *rest)[:rows].reshape(shape)


def _sine(t: Array) -> Array:
    """sin(pi t / 2) on [-1, 1], to float32's accuracy, as a polynomial that vectorises."""
    total = jnp.zeros_like(t)
    for term in SINE:
        total = total * t**2 + term
    return t * total


def propose_gamma(shape: Array, z: Array, u: Array) -> tuple[Array, Array]:
    """One Marsaglia-Tsang round, for a shape of at least 1, from a normal and a uniform.

    Returns the proposal and whether it is accepted. Acceptance depends on nothing else, so a Gibbs
    step may keep its old value on a rejection, and a count may drop the vector.
    """
    w, log_acceptance = gamma_candidate(shape, z)
    return (shape - 1 / 3) * (1 + w) ** 3, jnp.log(u) < log_acceptance


def gamma_candidate(shape: Array, z: Array) -> tuple[Array, Array]:
    """The w that makes (shape - 1/3)(1 + w)^3 a proposal, and the log of its chance to be kept."""
    d = shape - 1 / 3
    w = z * jax.lax.rsqrt(9 * d)
    # log(1 + w) less its first three terms; the series avoids cancellation at large shapes.
    series = w**4 * (-1 / 4 + w * (1 / 5 + w * (-1 / 6 + w * (1 / 7 - w / 8))))
    direct = jnp.log(jnp.maximum(1 + w, 0)) - w * (1 + w * (-1 / 2 + w / 3))
    return w, 3 * d * jnp.where(jnp.abs(w) < 0.125, series, direct)
