"""Running a sampler's chains: how many, how they start, and their vectors."""

import math
import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from jaxenc.batch import map_items, size_of
from jaxenc.distributions.base import Sampler, Start, sampler_of
from jaxenc.errors import ConvergenceError
from jaxenc.hypotheses.kernel import inside
from jaxenc.hypotheses.region import EVERYTHING, Region
from jaxenc.sampling import variates

GROUPS = 128  # independent groups of chains, whose spread gives the standard error
MOST_TRIES = 200  # draws for each one kept
NOT_CONVERGED = (
    "The chains did not come to agree during warm-up, so their draws cannot be trusted. The data "
    "may say too little about some variances: simplify the model, or give those a firmer prior."
)


def work_of(distribution: Any) -> float:
    """The cost of a draw, in plain draws: those of a four-group ANOVA."""
    return getattr(distribution, "work", 1.0)


def chains_for(batch: Sampler) -> tuple[int, int]:
    """How many teams of chains to run side by side, and the chains that each item has in a team.

    A GPU takes one huge team. On a CPU each runs on a thread, and is small enough for its cache.
    Neither number depends on the cores, so the draws do not either.
    """
    on_cpu = jax.default_backend() == "cpu"
    team, full = (2**13, 2**15) if on_cpu else (2**22, 2**22)
    wanted = getattr(batch, "most_chains", full / work_of(batch)) / size_of(batch)
    total = 2 ** round(np.log2(np.clip(wanted, GROUPS, full)))
    chains = min(team, max(total // 2, GROUPS)) if on_cpu else total
    return total // chains, chains


def side_by_side(function: Callable[..., Any], *arguments: Iterable[Any]) -> list[Any]:
    """`map` on threads, each of which inherits the caller's JAX settings."""
    device = jax.default_device.value

    def call(*parts: Any) -> Any:
        with jax.enable_x64(True), jax.default_device(device):
            return jax.block_until_ready(function(*parts))

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return list(pool.map(call, *arguments))


def start_chains(batch: Sampler, keys: NDArray, chains: int) -> tuple[Any, NDArray, NDArray]:
    state, converged, autocorrelation_time = _start(batch, keys, chains)
    return state, np.asarray(converged), np.asarray(autocorrelation_time)


def draw(
    single: Sampler, n: int, seed: tuple[int, ...], region: Region = EVERYTHING
) -> NDArray[np.float64]:
    """(n, parameters) vectors from a batch of one; consecutive rows come from different chains.

    There are fewer if the region is too rare for rejection.
    """
    single = sampler_of(single)
    keys, chains = variates.keys(seed, 1), math.prod(chains_for(single))
    state, converged, _ = start_chains(single, keys, chains)
    if not converged.all():
        raise ConvergenceError(NOT_CONVERGED)
    parts: list[NDArray] = []
    tries = MOST_TRIES * n // chains + 4
    while n > 0 and len(parts) < tries:
        state, values, valid = _step(single, keys, state, len(parts) + 1, region, chains)
        parts.append(np.asarray(values)[0].T[np.asarray(valid)[0]][:n])
        n -= len(parts[-1])
    return np.concatenate(parts)


@partial(jax.jit, static_argnames="chains")
def _start(batch: Sampler, keys: Array, chains: int) -> Start:
    def start(distribution: Sampler, words: Array) -> Start:
        return distribution.start(jax.random.fold_in(variates.as_key(words), 0), chains)

    return map_items(start, batch, keys)


@partial(jax.jit, static_argnames=("region", "chains"))
def _step(
    batch: Sampler, keys: Array, state: Any, step: int, region: Region, chains: int
) -> tuple[Any, ...]:
    def advance(distribution: Sampler, words: Array, state: Any) -> tuple[Any, ...]:
        key = jax.random.fold_in(variates.as_key(words), step)
        state, vectors, valid = distribution.step(key, state, chains)
        return (
            state,
            vectors.values(),
            jnp.broadcast_to(valid & inside(region, vectors.margin), chains),
        )

    return map_items(advance, batch, keys, state)
