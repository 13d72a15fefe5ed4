"""Warmed-up Markov chains, which hand over the normal distribution given each of their states.

Kept apart from the regions, the chains compile once for all hypotheses, if at all.
"""

from typing import Any

import numpy as np

from jaxenc.arrays import Array, jax_library, library_of, run
from jaxenc.batch import map_items, size_of
from jaxenc.distributions.base import Markov, needs_compiling
from jaxenc.distributions.normal_sampler import ChainNormals
from jaxenc.estimators.teams import GROUPS
from jaxenc.sampling import variates
from jaxenc.sampling.numerics import power_of_two_within
from jaxenc.sampling.warm_up import FIRST_WINDOW, Warm, warm_up
from jaxenc.trees import map_arrays

# In plain draws: a typical warm-up, the sweeps of one call, and the work that repays compiling.
WARM_UP_WORK, BLOCK_WORK, COMPILED_WORK = 5e5, 2**18, 2**25


class Chains:
    """A `Source` of draws.

    Draws given a state are far cheaper than a sweep, and barely depend on it. So both get equal
    time, which at worst halves the efficiency and mostly multiplies it.
    """

    def __init__(self, batch: Markov, rng: np.random.Generator) -> None:
        self._batch, self._rng, self._copies = batch, rng, 1
        self._compiled = size_of(batch) > 1 or needs_compiling(batch)
        work = self._sweep_work * size_of(batch)
        self._chains = max(power_of_two_within(WARM_UP_WORK / (4 * FIRST_WINDOW * work)), GROUPS)
        self._sweeps = power_of_two_within(BLOCK_WORK / (work * self._chains))
        self._state, converged, times = self._run(_start, chains=self._chains)
        self.converged, self._sweeps_to_forget = np.asarray(converged), np.asarray(times)
        self._redraws, self._draws, self._states = 4.0, 0.0, 0.0

    @property
    def autocorrelation_time(self) -> np.ndarray:
        """At worst, all the draws from one state are worth one. Chains are independent."""
        effective = np.fmax(self._states / self._sweeps_to_forget, min(self._states, self._chains))
        return max(self._draws, 1) / np.maximum(effective, 1)

    def next(self, draws: float) -> tuple[ChainNormals, float]:
        self._compiled |= draws * self._batch.work > COMPILED_WORK
        if self._compiled and self._copies < jax_library().width():
            # A GPU needs more chains. A copy stays in its original's group.
            self._copies = jax_library().width()
            self._state = map_arrays(lambda leaf: np.tile(leaf, self._copies), self._state)
        self._state, normals = self._run(_advance, self._state, sweeps=self._sweeps)
        # The redraws grow, so that a short count rests on many states too.
        self._redraws = min(4 * self._redraws, max(2 * self._sweep_work / self._batch.work, 1))
        draws = min(draws, self._redraws * normals.at_once)
        self._draws, self._states = self._draws + draws, self._states + min(draws, normals.at_once)
        return normals, draws

    @property
    def _sweep_work(self) -> float:
        overhead = 0 if self._compiled else getattr(self._batch, "sweep_overhead", 0)
        return self._batch.sweep_work + overhead

    def _run(self, kernel: Any, *state: Any, **static: int) -> Any:
        keys = variates.fresh_keys(self._rng, size_of(self._batch), self._compiled)
        return run(kernel, self._compiled, self._batch, keys, *state, **static)


def _start(batch: Markov, keys: Array, chains: int) -> Warm:
    def start(one: Markov, words: Array) -> Warm:
        key = variates.as_key(words)
        cold = one.start(variates.fold_in(key, 0), chains)
        return warm_up(variates.fold_in(key, 1), lambda *at: one.sweep(*at)[0], cold)

    return map_items(start, batch, keys)


def _advance(batch: Markov, keys: Array, state: Any, sweeps: int) -> tuple[Any, ChainNormals]:
    xp = library_of(keys)

    def advance(one: Markov, words: Array, state: Any) -> tuple[Any, ChainNormals]:
        def sweep(state: Any, number: Array) -> tuple[Any, ChainNormals]:
            return one.sweep(variates.fold_in(variates.as_key(words), number), state)

        state, (centre, scale, *each) = xp.scan(sweep, state, np.arange(sweeps))
        joined = (xp.concatenate(part, axis=-1) for part in each)
        return state, ChainNormals(centre[0], scale[0], *joined)

    return map_items(advance, batch, keys, state)
