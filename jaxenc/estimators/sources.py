"""Where the draws of a distribution come from, and the vectors themselves."""

import math
from typing import Any, Protocol

import numpy as np

from jaxenc.arrays import Array, Floats, jax_library, run
from jaxenc.batch import map_items, size_of
from jaxenc.distributions.base import (
    Markov,
    Preparable,
    Sampler,
    needs_compiling,
    offers,
    uncut,
)
from jaxenc.errors import ConvergenceError
from jaxenc.estimators.chains import Chains
from jaxenc.estimators.teams import GROUPS, work_of
from jaxenc.hypotheses.kernel import inside, margin_of
from jaxenc.hypotheses.region import EVERYTHING, AllOf, Region
from jaxenc.sampling import variates
from jaxenc.sampling.numerics import power_of_two_within

TEAMS = 8
CACHED_VALUES = 2**17  # drawn at once by a team, so that they stay in a CPU's cache
WORK_PER_CALL = 2**22  # of a team: a moment, for Ctrl-C; its int32 counts cannot overflow
MOST_TRIES = 200  # draws for each one kept
NOT_CONVERGED = (
    "The chains did not come to agree during warm-up, so their draws cannot be trusted. The data "
    "may say too little about some variances: simplify the model, or give those a firmer prior."
)
OUT_OF_BOUNDS = (
    "Hardly any posterior draw has all its means within the bounds of the uniform prior. Widen the "
    "bounds or use a normal prior; linear hypotheses need no draws under method='auto'."
)


class Source(Protocol):
    converged: np.ndarray  # (items,)
    autocorrelation_time: np.ndarray

    def next(self, draws: float, compiled: bool) -> tuple[list[Any], int, int]:
        """Towards these many draws: a `Sampler` for each team, its chains, and its most steps."""


class Direct:
    """A `Source` of independent draws."""

    def __init__(self, batch: Any) -> None:
        self._batch = batch.sampler() if offers(batch, Preparable) else batch
        self.converged = np.ones(size_of(batch), bool)
        self.autocorrelation_time = np.ones(size_of(batch))

    def next(self, draws: float, compiled: bool) -> tuple[list[Any], int, int]:
        batch, size = self._batch, size_of(self._batch)
        room = CACHED_VALUES / (size * max(getattr(batch, "values_per_draw", 0), 4))
        if compiled:
            width = jax_library().width()
            teams = TEAMS if width == 1 else 1
            chains = max(power_of_two_within(width * room), GROUPS)
        else:  # threads wait for each other unless their arrays are large; any shape will do
            width, teams = 1, 2
            rounds = teams * math.ceil(draws / (teams * 2 * room))
            chains = GROUPS * math.ceil(draws / (rounds * GROUPS))
        steps = width * WORK_PER_CALL / (chains * size * work_of(batch))
        return [batch] * min(math.ceil(draws / chains), teams), chains, math.ceil(steps)


def source_of(batch: Any, rng: np.random.Generator) -> tuple[Source, Region]:
    """The source, and the region outside which its draws are not valid."""
    batch, support = uncut(batch)
    return Chains(batch, rng) if offers(batch, Markov) else Direct(batch), AllOf(support)


def draw(single: Any, n: int, seed: tuple[int, ...], region: Region = EVERYTHING) -> Floats:
    """(n, parameters) vectors from a batch of one; consecutive rows come from different chains.

    There are fewer if the region is too rare for rejection.
    """
    rng, compiled = variates.generator(seed), needs_compiling(single)
    source, support = source_of(single, rng)
    if not source.converged.all():
        raise ConvergenceError(NOT_CONVERGED)
    parts: list[Floats] = []
    tries, region = MOST_TRIES * n + 2**17, AllOf((region, support))
    while n > 0 and tries > 0:
        samplers, chains, _ = source.next(n, compiled)
        for sampler in samplers:
            keys = variates.fresh_keys(rng, 1, compiled)
            values, valid = run(_vectors, compiled, sampler, keys, region=region, chains=chains)
            parts.append(np.asarray(values)[0].T[np.broadcast_to(valid[0], chains)][:n])
            n, tries = n - len(parts[-1]), tries - chains
    return np.concatenate(parts)


def _vectors(batch: Sampler, keys: Array, region: Region, chains: int) -> tuple[Array, Array]:
    def one(sampler: Sampler, words: Array) -> tuple[Array, Array]:
        vectors, valid = sampler.draw(variates.as_key(words), chains)
        return vectors.values(), valid & inside(region, margin_of(vectors, [region]))

    return map_items(one, batch, keys)
