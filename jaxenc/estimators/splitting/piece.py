"""The estimate of one piece's mass: first by scouts, then by importance sampling or full runs."""

import math
from collections.abc import Iterator
from copy import copy
from itertools import cycle

import numpy as np

from jaxenc.arrays import Floats
from jaxenc.estimators.splitting.importance import Importance
from jaxenc.estimators.splitting.levels import Climb
from jaxenc.estimators.splitting.runs import FULL_RUN, Runner

MOST_SCOUTINGS = 4  # one population can lose a mode by chance; several seldom all do
LEAP_FROM = -25.0  # the log mass below which scouts try to skip levels
MOST_LEAPS, MOST_VAIN_LEAPS = 40, 3
ENOUGH_RUNS = 12  # for their spread to stand as the error on its own
DEPENDENCE = 3.0  # how many times clones inflate the variance of a climb, when moves mix well


class Piece:
    def __init__(self, runner: Runner, signs: Floats) -> None:
        self._runner, self._signs = runner, signs
        self._scoutings = [runner.start(signs, runner.scouts)]
        self._scouting_work = 0.0
        self._sampler: Importance | None = None
        self._runs: list[float] = []
        self._run_size = 1  # in populations of scouts
        self.promise = np.sort(self._scoutings[0].particles.score)[-5]

    def scout(self, floor: float, allowance: float, may_leap: bool) -> None:
        """Look for the piece, unless its log mass proves to be below `floor`."""
        runner, before, climb = self._runner, self._runner.work, self._scoutings[0]
        if may_leap and floor < LEAP_FROM:
            runner.climb(climb, LEAP_FROM, before + allowance)
            if climb.threshold < 0 and climb.log_mass <= LEAP_FROM:
                self._sampler = self._sampler_by_leaps(floor, before, allowance)
        if self._sampler is None:
            runner.climb(climb, floor, before + allowance)
            self._scouting_work = runner.work - before

    def settle(self, allowance: float) -> None:
        """Choose importance sampling if, within the allowance, it proves sound and agrees."""
        runner, limit = self._runner, self._runner.work + allowance / 2
        if self._sampler is not None:
            return
        for _ in range(min(MOST_SCOUTINGS - 1, int(allowance / 4 / self._scouting_work))):
            climb = runner.climb(runner.start(self._signs, runner.scouts), limit=limit)
            self._scoutings += [climb] if climb.threshold == 0 else []
        sampler = self._sound_sampler(self._scoutings, limit)
        if sampler and abs(sampler.log - runner.normaliser.log - self.log) < self.leeway:
            self._sampler = sampler
        left = limit + allowance / 2 - runner.work
        self._run_size = int(np.clip(left / self._scouting_work / ENOUGH_RUNS, 1, FULL_RUN))

    def refine(self) -> None:
        if self._sampler is not None:
            self._sampler.refine()
            return
        runner = self._runner
        climb = runner.climb(runner.start(self._signs, self._run_size * runner.scouts))
        if not self._runs and self._run_size == 1:
            self._runs += [scouting.log_mass for scouting in self._scoutings]
        self._runs += [climb.log_mass] if climb.threshold == 0 else []

    def wander(self) -> Iterator[Floats]:
        """The scouts' populations in turn, each moved on inside the piece, without end."""
        for climb in cycle(self._scoutings):
            climb.move()
            yield climb.particles.latent

    @property
    def is_reached(self) -> bool:
        return self.is_sampled or self._scoutings[0].threshold == 0

    @property
    def is_sampled(self) -> bool:
        return self._sampler is not None

    @property
    def log(self) -> float:
        if self._sampler is not None:
            return self._sampler.log - self._runner.normaliser.log
        if self._runs:
            return np.logaddexp.reduce(self._runs) - math.log(len(self._runs))
        return float(np.mean([climb.log_mass for climb in self._scoutings]))

    @property
    def error(self) -> float:
        """Without that of the normaliser, which all the pieces share."""
        if self._sampler is not None:
            return self._sampler.error
        if not self._runs:
            return math.hypot(math.sqrt(self._variance / len(self._scoutings)), self._variance / 2)
        runs, expected = len(self._runs), self._variance / self._run_size
        observed = np.var(np.exp(np.subtract(self._runs, self.log)), ddof=runs > 1)
        # The wider the runs spread, the more of them it takes to see their upper tail.
        is_enough = runs >= ENOUGH_RUNS * (1 + expected) ** 2
        return math.sqrt(
            (observed if is_enough else np.maximum(observed, expected * (1 + expected))) / runs
        )

    @property
    def leeway(self) -> float:
        """How far the log mass can be from the truth, before any full run."""
        if self._sampler is not None:
            return 4.5 * self.error
        return 4.5 * math.sqrt(self._variance / len(self._scoutings)) + self._variance / 2 + 0.05

    @property
    def _variance(self) -> float:
        """Of the log mass from one population of scouts."""
        expected = DEPENDENCE * max(self._scoutings[0].variance, 1 / self._runner.scouts**2)
        logs = [climb.log_mass for climb in self._scoutings]
        return max(expected, float(np.var(logs, ddof=len(logs) > 1)))

    def _sampler_by_leaps(self, floor: float, before: float, allowance: float) -> Importance | None:
        runner, limit = self._runner, before + allowance
        arrivals, climb = [], copy(self._scoutings[0])
        while True:
            if not self._arrives_by_leaps(climb, limit):
                return None
            arrivals.append(climb)
            spent = (runner.work - before) * (1 + 1 / len(arrivals))
            if len(arrivals) == MOST_SCOUTINGS or spent > allowance / 8:
                break
            climb = runner.climb(runner.start(self._signs, runner.scouts), LEAP_FROM)
        sampler = self._sound_sampler(arrivals, (runner.work + limit) / 2, floor)
        is_possible = sampler and sampler.log - runner.normaliser.log < self.log + self.leeway
        return sampler if is_possible else None

    def _arrives_by_leaps(self, climb: Climb, limit: float) -> bool:
        vain = 0
        for _ in range(MOST_LEAPS):
            vain = 0 if climb.leap() else vain + 1
            is_stuck = vain == MOST_VAIN_LEAPS or (vain > 0 and not climb.ascend())
            if is_stuck or self._runner.work >= limit:
                return False
            if climb.threshold == 0:
                climb.relax()
                return True
        return False

    def _sound_sampler(
        self, climbs: list[Climb], limit: float, floor: float = -np.inf
    ) -> Importance | None:
        """A sampler that is sound, or so far below `floor` that it need not be."""
        runner = self._runner
        points = np.concatenate([climb.particles.latent for climb in climbs], axis=1)
        sampler = runner.sampler(self._signs, points)
        sampler.prepare(gives_up=lambda: runner.work >= limit)
        is_negligible = -np.inf < sampler.log - runner.normaliser.log < floor + LEAP_FROM
        return (
            sampler if is_negligible or (sampler.is_sound and runner.normaliser.is_sound) else None
        )
