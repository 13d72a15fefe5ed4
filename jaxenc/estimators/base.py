"""What every estimator is asked for, and what it answers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import IntFlag
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from jaxenc.arrays import Floats
from jaxenc.estimators.uncertain import Uncertain, log_one_minus, log_sum
from jaxenc.hypotheses.region import Event


class Flag:
    """What a reader must know of a log mass. One that is both kinds of bound says nothing.

    These are plain bits, as NumPy is slow to take in an enum.
    """

    UPPER_BOUND = 1
    LOWER_BOUND = 2
    NOT_CONVERGED = 4


class Method(IntFlag):
    EXACT = 1
    QUADRATURE = 2
    TILTING = 4
    COUNT = 8
    SPLITTING = 16


@dataclass(frozen=True)
class Goal:
    """When to stop: at `precision` or `max_draws`, or after `draws` if that is set."""

    precision: float  # the standard error of a log mass
    max_draws: int  # for each item; dearer estimators count their work in plain draws
    seed: tuple[int, ...]  # entropy for `variates.generator`; extend it for a separate stream
    draws: int | None = None
    progress: Callable[[float], None] = lambda share_done: None
    complements: bool = False  # without them, a complement is only as good as 1 - mass is

    def for_complements(self) -> Goal:
        """No model probability rests on one, so it gets twice the error and a tenth of the work."""
        budget = self.max_draws // 10 + 1 if self.complements else 0
        return replace(self.with_stream(1), precision=2 * self.precision, max_draws=budget)

    def with_stream(self, number: int) -> Goal:
        return replace(self, seed=(*self.seed, number))

    def shared_by(self, factors: int) -> Goal:
        """The goal for each of some independent factors."""
        return replace(self, precision=self.precision / factors**0.5)


@dataclass(frozen=True)
class Mass:
    """A log mass for each item of a batch. The arrays of integers have the shape of its value."""

    log: Uncertain
    methods: NDArray[np.int64]
    draws: NDArray[np.int64]
    flags: NDArray[np.int64]

    @staticmethod
    def of(log: Uncertain, method: int, draws: Any = 0, flags: Any = 0) -> Mass:
        zeros = np.zeros(len(log.value), np.int64)
        return Mass(log, zeros + int(method), zeros + draws, zeros + flags)

    @staticmethod
    def exact(log: Floats) -> Mass:
        return Mass.of(Uncertain(log), Method.EXACT)

    def falls_short(self, precision: float) -> NDArray[np.bool_]:
        doubtful = self.flags & (Flag.UPPER_BOUND | Flag.NOT_CONVERGED)
        return ~(self.log.error <= precision) | (doubtful != 0)

    def inverse_flags(self) -> NDArray[np.int64]:
        """The flags of anything that falls as this mass rises."""
        return (self.flags & 1) << 1 | (self.flags & 2) >> 1 | self.flags & Flag.NOT_CONVERGED

    def complement(self) -> Mass:
        return Mass(log_one_minus(self.log), self.methods, self.draws, self.inverse_flags())

    def of_items(self, items: NDArray[np.intp]) -> Mass:
        log = self.log.of_items(items)
        return Mass(log, self.methods[items], self.draws[items], self.flags[items])

    def improved(self, items: NDArray[np.intp], other: Mass) -> Mass:
        """Take another estimate of some items where it is better. A bound beats only a failure."""

        def doubt(mass: Mass) -> Floats:
            failed = np.isnan(mass.log.value) | np.isnan(mass.log.error)
            return np.where(failed, np.inf, mass.log.error) + 10 * (mass.flags != 0)

        both_bounded = (other.flags == Flag.UPPER_BOUND) & (self.flags[items] == Flag.UPPER_BOUND)
        tighter = other.log.value < self.log.value[items]
        better = np.flatnonzero(np.where(both_bounded, tighter, doubt(other) <= doubt(self)[items]))
        return self.replace_items(items[better], other.of_items(better))

    def replace_items(self, items: NDArray[np.intp], other: Mass) -> Mass:
        """This mass, with those of its items taken from a batch that holds just them."""

        def merged(own: NDArray, new: ArrayLike) -> NDArray:
            result = np.array(np.broadcast_to(own, (len(self.flags), *own.shape[1:])))
            result[items] = new
            return result

        loadings = {source: merged(part, 0.0) for source, part in self.log.loadings.items()}
        for source, part in other.log.loadings.items():
            loadings[source] = merged(loadings.get(source, np.zeros((1, *part.shape[1:]))), part)
        return Mass(
            Uncertain(merged(self.log.value, other.log.value), loadings),
            merged(self.methods, other.methods),
            merged(self.draws, other.draws),
            merged(self.flags, other.flags),
        )


def sum_of(masses: Sequence[Mass]) -> Mass:
    """The mass of a union of disjoint regions."""
    return (
        masses[0] if len(masses) == 1 else _combine(log_sum([mass.log for mass in masses]), masses)
    )


def product_of(masses: Sequence[Mass]) -> Mass:
    """The mass of an intersection of independent regions."""
    first, *others = masses
    return _combine(sum((mass.log for mass in others), first.log), masses) if others else first


def _combine(log: Uncertain, masses: Sequence[Mass]) -> Mass:
    return Mass(
        log,
        np.bitwise_or.reduce([mass.methods for mass in masses]),
        np.max([mass.draws for mass in masses], axis=0),
        np.bitwise_or.reduce([mass.flags for mass in masses]),
    )


class Measured(NamedTuple):
    mass: Mass
    complement: Mass | None  # None with equalities, or if nothing lies outside


class SelfMeasuring(Protocol):
    """A distribution that only it knows how to measure, such as a fixed set of draws."""

    def measure(self, events: Sequence[Event], goal: Goal) -> list[Measured]:
        """Host: each event's mass, and that of its complement."""
