"""One item of a distribution as splitting sees it: scores, weights, and what they cost."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cached_property, lru_cache, partial
from typing import Any

import numpy as np

from jaxenc.arrays import Array, Floats, library_of, run
from jaxenc.batch import take
from jaxenc.distributions.base import needs_compiling
from jaxenc.estimators.splitting.importance import Importance
from jaxenc.estimators.splitting.levels import Climb, Particles
from jaxenc.estimators.teams import work_of
from jaxenc.hypotheses.kernel import depth, margin_of
from jaxenc.hypotheses.region import AllOf, Constraint, Region, constraints_of
from jaxenc.sampling import variates

LOWEST_LOG_MASS = -5000.0
COMPILED_WORK = 2**25  # in plain draws; after so much, compiling the scores pays
FULL_RUN = 8  # particles, and importance draws at a time, for each scout


class Runner:
    """A batch of one and the parts of a region, with a source of randomness and the work done.

    A piece of the region has a sign for each part: 1 to be inside it, -1 outside, 0 either.
    """

    def __init__(self, single: Any, parts: tuple[Region, ...], seed: tuple[int, ...]) -> None:
        self.rng = variates.generator(seed)
        self.dimensions = dimensions = single.latent_size
        self.scouts = 2 ** round(math.log2(np.clip(64 * dimensions, 512, 2048)))
        self.chunk = FULL_RUN * self.scouts
        self.draws = 0
        self._parts, constraints = parts, tuple(dict.fromkeys(constraints_of(AllOf(parts))))
        self._rows = {constraint: row for row, constraint in enumerate(constraints)}
        self._kernel = _kernel(constraints)
        self._distribution = take(single, 0)
        self.cost = (
            12 + max(1.5 * dimensions, work_of(single)) + dimensions**2 / 100 + len(parts) / 2
        )
        margins, log_weights = self._margins(self.normals(self.chunk))
        self.is_finite = np.isfinite(log_weights).any()
        weights = np.exp(np.fmax(log_weights, -np.inf) - np.nanmax(log_weights, initial=-1e300))
        # Scouts that start from very uneven weights are biased, however many runs there are.
        self.bias = FULL_RUN * (weights @ weights) / max(weights.sum(), 1) ** 2
        self._scales = np.array(list(map(_spread, margins))).reshape(-1, 1)

    @property
    def work(self) -> float:
        return self.draws * self.cost

    @cached_property
    def normaliser(self) -> Importance:
        """The mean weight, as distributions give their weights up to a constant."""
        sampler = self.sampler(np.zeros(len(self._parts)), self.normals(0))
        sampler.prepare(gives_up=lambda: False)
        return sampler

    def normals(self, count: int) -> Floats:
        return self.rng.standard_normal((self.dimensions, count))

    def evaluate(self, signs: Floats, latent: Floats) -> Particles:
        """Scores are the least of the margins, each over its spread, so that units drop out."""
        margins, log_weights = self._margins(latent)
        margins, score = margins / self._scales, np.full(latent.shape[1], np.inf)

        def margin(constraint: Constraint) -> Any:
            return margins[self._rows[constraint]]

        for sign, part in zip(signs, self._parts, strict=True):
            if sign:
                score = np.minimum(score, sign * depth(part, margin))
        return Particles(latent, np.fmax(score, -np.inf), np.fmax(log_weights, -np.inf))

    def start(self, signs: Floats, count: int) -> Climb:
        return Climb(partial(self.evaluate, signs), self.normals(count), self.rng)

    def climb(self, climb: Climb, floor: float = -np.inf, limit: float = np.inf) -> Climb:
        """Go on until the region, a log mass of `floor`, or a total work of `limit`."""
        while climb.threshold < 0 and climb.log_mass > max(floor, LOWEST_LOG_MASS):
            if not climb.ascend() or self.work >= limit:
                break
        return climb

    def sampler(self, signs: Floats, witnesses: Floats) -> Importance:
        def log_integrand(latent: Floats) -> Floats:
            _, score, log_weight = self.evaluate(signs, latent)
            return np.where(score > 0, log_weight, -np.inf)

        return Importance(log_integrand, witnesses, self.chunk, self.rng)

    def _margins(self, latent: Floats) -> tuple[Floats, Floats]:
        """A row for each constraint, and the log weights. Only one shape is ever compiled."""
        self.draws += latent.shape[1]
        compiled = needs_compiling(self._distribution) or self.work > COMPILED_WORK
        tiles = np.split(latent, latent.shape[1] // self.scouts if compiled else 1, axis=1)
        results = [run(self._kernel, compiled, self._distribution, tile) for tile in tiles]
        rows = np.concatenate(results, axis=1)
        return rows[:-1], rows[-1]


@lru_cache(maxsize=256)
def _kernel(constraints: tuple[Constraint, ...]) -> Callable[[Any, Floats], Array]:
    """As a static argument, the constraints would be hashed at every move."""

    def margins(distribution: Any, latent: Array) -> Array:
        xp, (vectors, log_weight) = library_of(latent), distribution.from_latent(latent)
        return xp.stack(
            xp.broadcast_arrays(*map(margin_of(vectors, constraints), constraints), log_weight)
        )

    return margins


def _spread(margin: Floats) -> float:
    """The interquartile range, as the margin of a ratio need have no variance."""
    finite = margin[np.isfinite(margin)]
    if not len(finite):
        return 1.0
    lower, upper = np.quantile(finite, [0.25, 0.75])
    return upper - lower or np.ptp(finite) or 1.0
