"""The runs behind a splitting estimate for one item, and the account of what they cost."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import jax
import numpy as np

from jaxenc.batch import take
from jaxenc.estimators.chains import work_of
from jaxenc.estimators.importance import Importance, Mixture
from jaxenc.estimators.splitting_levels import Climb, Particles, Probe, Target, ascend, probe
from jaxenc.estimators.uncertain import Floats
from jaxenc.hypotheses.region import Region

LEVELS_PER_CALL = 16  # keeps calls short, for Ctrl-C and the budget
LOWEST_LOG_MASS = -5000.0
MOST_SCOUTINGS = 4  # one population can lose a mode by chance; several seldom all do
FOLLOWERS_PER_SCOUT = 7
ENOUGH_RUNS = 12  # for their spread to stand as the error on its own
DEPENDENCE = 3.0  # how many times clones inflate the variance of a climb, when moves mix well


class Runner:
    """A batch of one, with its source of randomness and the work done on it so far."""

    def __init__(self, single: Any, parts: tuple[Region, ...], seed: tuple[int, ...]) -> None:
        self.rng = np.random.default_rng([len(seed), *seed])
        self.dimensions = dimensions = single.latent_size
        self.scouts = 2 ** round(math.log2(np.clip(64 * dimensions, 512, 4096)))
        self.chunk = (1 + FOLLOWERS_PER_SCOUT) * self.scouts
        self.draws = 0
        whole = Target(jax.device_put(take(single, 0)), np.zeros(len(parts)), (), parts)
        count = len(whole.constraints)
        self.cost = max(2 * dimensions, work_of(single)) + dimensions**2 / 100 + count / 2
        self.whole = replace(whole, scales=np.ones(count))
        _, log_weight, self.margins = self.probe(self.whole, self._normals())
        self.is_finite = np.isfinite(log_weight).any()
        self.whole = replace(whole, scales=np.array(list(map(_spread, self.margins))))

    @property
    def work(self) -> float:
        return self.draws * self.cost

    @cached_property
    def normaliser(self) -> Importance:
        """The mean weight, as distributions give their weights up to a constant."""
        return self.sampler(self.whole, Mixture.standard(self.dimensions))

    def probe(self, target: Target, latent: Floats) -> Probe:
        self.draws += latent.shape[1]
        return jax.device_get(probe(target, latent))

    def start(self, target: Target) -> Particles:
        latent = self._normals()
        return Particles(latent, *self.probe(target, latent)[:2])

    def climb(
        self, target: Target, start: Particles, floor: float = -np.inf, allowance: float = np.inf
    ) -> Climb:
        """Climb until the region, the floor or the end of the allowance of work."""
        climb, limit = Climb(start, np.eye(self.dimensions)), self.work + allowance
        floor = max(float(floor), LOWEST_LOG_MASS)
        while True:
            climb = self.ascend(target, climb, floor)
            is_open = climb.threshold < 0 and climb.log_mass[0] > floor and not climb.is_stuck
            if not is_open or self.work >= limit:
                return climb

    def ascend(self, target: Target, climb: Climb, floor: float = -np.inf) -> Climb:
        words = self.rng.integers(2**32, size=2, dtype=np.uint32)
        higher = jax.device_get(ascend(target, climb, words, LEVELS_PER_CALL, floor, self.scouts))
        self.draws += int(higher.moves - climb.moves) * len(climb.particles.score)
        return higher

    def sampler(self, target: Target, mixture: Mixture) -> Importance:
        def log_integrand(latent: Floats) -> Floats:
            score, log_weight, _ = self.probe(target, latent)
            return np.where(score > 0, log_weight, -np.inf)

        sampler = Importance(log_integrand, mixture, self.chunk, self.rng)
        sampler.adapt(rounds=4)
        sampler.refine()
        return sampler

    def _normals(self) -> Floats:
        return self.rng.standard_normal((self.dimensions, self.chunk))


class Piece:
    """The estimate of one piece's mass: by scouts, then by importance sampling or by followers."""

    def __init__(self, runner: Runner, signs: Floats) -> None:
        self._runner, self._target = runner, replace(runner.whole, signs=signs)
        self._first = runner.start(self._target)
        self.promise = np.quantile(self._first.score, 0.99, method="lower")
        self._scoutings: list[Climb] = []
        self._sampler: Importance | None = None
        self._followed: list[float] = []

    def scout(self, floor: float, allowance: float) -> None:
        runner, before = self._runner, self._runner.work
        first = len(self._scoutings) * runner.scouts
        start = Particles(*(part[..., first : first + runner.scouts] for part in self._first))
        climb = runner.climb(self._target, start, floor, allowance)
        self._scouting_work = runner.work - before
        if climb.threshold == 0 or not self._scoutings:
            self._scoutings.append(climb)

    def settle(self, allowance: float) -> None:
        """Choose how to refine: by importance sampling if it proves sound within the allowance."""
        runner, before = self._runner, self._runner.work
        for _ in range(min(MOST_SCOUTINGS - 1, int(allowance / 4 / self._scouting_work))):
            self.scout(-np.inf, allowance / 4)
        points = np.concatenate([climb.particles.latent for climb in self._scoutings], axis=1)
        mixture = Mixture.fit(points, np.zeros(points.shape[1]), runner.rng)
        sampler = runner.sampler(self._target, mixture)
        while not sampler.is_sound and runner.work < before + allowance / 2:
            sampler.refine()
        if sampler.is_sound and runner.normaliser.is_sound:
            agrees = abs(sampler.log - runner.normaliser.log - self.log) < self.leeway
            self._sampler = sampler if agrees else None

    def refine(self) -> None:
        if self._sampler is not None:
            self._sampler.refine()
            return
        climb = self._runner.climb(self._target, self._runner.start(self._target))
        if climb.threshold == 0:
            self._followed.append(climb.log_mass[1])

    def wander(self, count: int) -> Iterator[Floats]:
        """Populations inside the piece, with at least `count` particles among them."""
        climbs = list(self._scoutings)
        for turn in range(-(-count // self._runner.scouts)):
            which = turn % len(climbs)
            climbs[which] = self._runner.ascend(self._target, climbs[which])
            yield climbs[which].particles.latent

    @property
    def is_reached(self) -> bool:
        return self._scoutings[0].threshold == 0

    @property
    def is_sampled(self) -> bool:
        return self._sampler is not None

    @property
    def log(self) -> float:
        if self._sampler is not None:
            return self._sampler.log - self._runner.normaliser.log
        if np.isfinite(self._followed).any():
            return np.logaddexp.reduce(self._followed) - math.log(len(self._followed))
        return float(np.mean([climb.log_mass[0] for climb in self._scoutings]))

    @property
    def error(self) -> float:
        if self._sampler is not None:
            return self._sampler.error
        runs = len(self._followed)
        if not np.isfinite(self._followed).any():
            return math.hypot(math.sqrt(self._variance / len(self._scoutings)), self._variance / 2)
        expected = self._variance / FOLLOWERS_PER_SCOUT
        observed = np.var(np.exp(np.subtract(self._followed, self.log)), ddof=runs > 1)
        return math.sqrt((observed if runs >= ENOUGH_RUNS else max(observed, expected)) / runs)

    @property
    def leeway(self) -> float:
        """How far the scouts' log mass can be from the truth."""
        return 4.5 * math.sqrt(self._variance / len(self._scoutings)) + self._variance / 2 + 0.05

    @property
    def _variance(self) -> float:
        """Of one population of scouts' log mass."""
        expected = DEPENDENCE * max(self._scoutings[0].variance, 1 / self._runner.scouts**2)
        logs = [climb.log_mass[0] for climb in self._scoutings]
        return max(expected, float(np.var(logs, ddof=len(logs) > 1)))


def _spread(margin: Floats) -> float:
    """The interquartile range, as the margin of a ratio need have no variance."""
    finite = margin[np.isfinite(margin)]
    if not len(finite):
        return 1.0
    lower, upper = np.quantile(finite, [0.25, 0.75])
    return upper - lower or np.ptp(finite) or 1.0
