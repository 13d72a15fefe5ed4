"""Where the draws of a distribution come from, and the vectors themselves."""

from typing import Any, Protocol

import numpy as np

from jaxenc.arrays import Array, Floats, run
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
from jaxenc.estimators.teams import share_out
from jaxenc.hypotheses.kernel import inside, margin_of
from jaxenc.hypotheses.region import EVERYTHING, AllOf, Region
from jaxenc.sampling import variates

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

    @property
    def autocorrelation_time(self) -> np.ndarray:
        """The draws so far, for each that is independent."""

    def next(self, draws: float) -> tuple[Sampler, float]:
        """Towards these many draws: a sampler, and how many of them to take from it."""


class Direct:
    """A `Source` of independent draws."""

    def __init__(self, batch: Any) -> None:
        self._batch = batch.sampler() if offers(batch, Preparable) else batch
        self.converged = np.ones(size_of(batch), bool)
        self.autocorrelation_time = np.ones(size_of(batch))

    def next(self, draws: float) -> tuple[Sampler, float]:
        return self._batch, draws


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
        sampler, some = source.next(n)
        teams, chains, _ = share_out(sampler, some, compiled)
        for _ in range(teams):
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
