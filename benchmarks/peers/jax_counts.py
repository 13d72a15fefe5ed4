"""The counts of `numpy_counts` in plain JAX: `jax.random`'s samplers, in one compiled loop."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.peers.numpy_counts import WARM_UP, Inside, one_way_statistics

CHUNK = 2**13 if jax.default_backend() == "cpu" else 2**20


def shares(step: Callable, state: Any, inside: Inside, draws: int, warm_up: int = 0) -> Callable:
    """From `step(state, key)`, which gives a new state, and prior and posterior chunks."""

    def count(state: Any, key: jax.Array) -> tuple[Any, jax.Array]:
        state, chunks = step(state, key)
        return state, jnp.array([[obeys.sum() for obeys in inside(chunk)] for chunk in chunks])

    @jax.jit
    def run(seed: int) -> jax.Array:
        keys = jax.random.split(jax.random.key(seed), warm_up + draws // CHUNK)
        return jax.lax.scan(count, state, keys)[1][warm_up:].mean(axis=0) / CHUNK

    compiled = run.lower(0).compile()
    return lambda seed: np.asarray(compiled(seed))


def one_way(
    y: np.ndarray, group: np.ndarray, prior: dict[str, float], inside: Inside, draws: int
) -> Callable[[int], np.ndarray]:
    n, averages, scatter = one_way_statistics(y, group, prior)

    def step(precision: jax.Array, key: jax.Array) -> tuple[jax.Array, tuple]:
        normal_key, gamma_key = jax.random.split(key)
        from_prior, noise = jax.random.normal(normal_key, (2, len(n), CHUNK))
        information = n * precision
        variance = 1 / (information + 1 / prior["variance"])
        means = variance * (information * averages + prior["mean"] / prior["variance"])
        means += jnp.sqrt(variance) * noise
        squares = scatter + (n * (means - averages) ** 2).sum(axis=0)
        gamma = jax.random.gamma(gamma_key, (len(y) + prior["df"]) / 2, (CHUNK,))
        return 2 * gamma / squares, (from_prior, means)

    return shares(step, np.full(CHUNK, len(y) / scatter, np.float32), inside, draws, WARM_UP)


def table(counts: np.ndarray, inside: Inside, draws: int) -> Callable[[int], np.ndarray]:
    def step(_: None, key: jax.Array) -> tuple[None, tuple]:
        first, second = jax.random.split(key)
        shape = (*counts.shape, CHUNK)
        posterior = jax.random.gamma(second, counts[..., None] + 1.0, shape)
        return None, (jax.random.exponential(first, shape), posterior)

    return shares(step, None, inside, draws)
