"""Warmed-up Markov chains, which hand over their draws in blocks.

The chains are slow to compile. Kept apart from the regions, they compile once for all hypotheses.
"""

from typing import Any, NamedTuple

import numpy as np

from jaxenc.arrays import Array, jax_library
from jaxenc.batch import map_items, size_of
from jaxenc.distributions.base import Markov, Start
from jaxenc.distributions.vectors import Deviations
from jaxenc.estimators.teams import GROUPS, side_by_side, work_of
from jaxenc.sampling import variates
from jaxenc.sampling.numerics import power_of_two_within

MOST_CHAINS = 2**14  # in a team
BLOCK_WORK = 2**18  # in plain draws


class Block(NamedTuple):
    """A `Sampler` for one use. Its draws run through all the chains, one step after another."""

    vectors: Deviations

    def draw(self, key: variates.Key, chains: int) -> tuple[Deviations, bool]:
        return self.vectors, True


class Chains:
    """A `Source` of draws."""

    def __init__(self, batch: Markov, rng: np.random.Generator) -> None:
        self._batch, self._rng, width = batch, rng, jax_library().width() / size_of(batch)
        total = 2 ** round(np.log2(max(min(batch.most_chains, 2 * MOST_CHAINS) * width, GROUPS)))
        teams = 2 if total > GROUPS and jax_library().width() == 1 else 1
        self._chains = total // teams
        self._steps = power_of_two_within(BLOCK_WORK * width / (work_of(batch) * self._chains))
        starts = side_by_side(_start, True, [batch] * teams, self._keys(teams), chains=self._chains)
        self._states, agreed, times = zip(*starts, strict=True)
        self.converged, self.autocorrelation_time = np.all(agreed, axis=0), np.max(times, axis=0)

    def next(self, draws: float, compiled: bool) -> tuple[list[Block], int, int]:
        teams = [self._batch] * len(self._states), self._keys(len(self._states)), self._states
        moved = side_by_side(_advance, True, *teams, steps=self._steps, chains=self._chains)
        self._states, blocks = zip(*moved, strict=True)
        return list(blocks), self._steps * self._chains, 1

    def _keys(self, teams: int) -> list[np.ndarray]:
        return [variates.fresh_keys(self._rng, size_of(self._batch)) for _ in range(teams)]


def _start(batch: Markov, keys: Array, chains: int) -> Start:
    return map_items(lambda one, words: one.start(variates.as_key(words), chains), batch, keys)


def _advance(batch: Markov, keys: Array, state: Any, steps: int, chains: int) -> tuple[Any, Block]:
    xp = jax_library()

    def advance(distribution: Markov, words: Array, state: Any) -> tuple[Any, Block]:
        def step(state: Any, key: Array) -> tuple[Any, Deviations]:
            return distribution.step(key, state, chains)

        state, each = xp.scan(step, state, xp.random.split(variates.as_key(words), steps))
        rows = each.rows.swapaxes(0, 1).reshape(-1, steps * chains)
        return state, Block(Deviations(each.centre[0], each.factor[0], rows))

    return map_items(advance, batch, keys, state)
