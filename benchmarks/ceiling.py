"""How long the device takes to make a count's random bits, and nothing else."""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any
from unittest import mock

import jax
import jax.numpy as jnp

from benchmarks.harness import cores, timed
from jaxenc.estimators import chains
from jaxenc.estimators.count import FIXED_WORK
from jaxenc.sampling import variates


def seconds_for_bits(count: Callable[[int], Any], draws: int) -> float:
    """`count(draws)` runs the sampler. The words of its warm-up are left out."""
    needed = _words_for_each_draw(count, max(draws // 20, FIXED_WORK + 1))
    return draws * sum(words / _words_a_second(dtype) for dtype, words in needed.items())


def _words_for_each_draw(count: Callable[[int], Any], draws: int) -> dict[Any, float]:
    """Recompile the sampler with a meter on its generator, and read that after two short runs."""
    bits, made = jax.random.bits, []

    def metered(key: jax.Array, shape: tuple[int, ...], dtype: Any) -> jax.Array:
        jax.debug.callback(lambda: made.append((dtype, math.prod(shape))))
        return bits(key, shape, dtype)

    words: dict[Any, float] = {}
    jax.clear_caches()
    with mock.patch("jax.random.bits", metered), mock.patch.object(chains, "COMPILED_WORK", 0):
        for sign, size in ((-1, draws), (1, 2 * draws)):
            count(size)
            jax.effects_barrier()
            for dtype, number in made:
                words[dtype] = words.get(dtype, 0) + sign * number / draws
            made.clear()
    return words


def _words_a_second(dtype: Any) -> float:
    """The best of a few runs of the samplers' own generator, on all cores."""
    on_cpu = jax.default_backend() == "cpu"
    threads, width, steps = (cores(), 2**13, 2**12) if on_cpu else (1, 2**24, 2**9)

    @jax.jit
    def generate(words: jax.Array) -> jax.Array:
        def step(index: jax.Array, total: jax.Array) -> jax.Array:
            key = jax.random.fold_in(variates.as_key(words), index)
            bits = jax.random.bits(key, (width,), dtype)
            # Folded to 32 bits, as a sampler's results are: storing 64 would halve the rate.
            return total ^ (bits ^ bits >> 8 * bits.itemsize // 2).astype(jnp.uint32)

        return jax.lax.fori_loop(0, steps, step, jnp.zeros(width, jnp.uint32))

    def on_a_thread(words: Any) -> None:
        with jax.enable_x64(True):
            generate(words).block_until_ready()

    def on_all(seed: int) -> None:
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(on_a_thread, variates.fresh_keys(variates.generator([seed]), threads)))

    return threads * width * steps / min(timed(on_all, seed)[0] for seed in range(4))
