"""Estimates that carry their errors, and the correlations between them, through arithmetic."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import starmap

import numpy as np
from numpy.typing import ArrayLike, NDArray

from jaxenc.arrays import Floats

Loadings = Mapping[Hashable, Floats]


@dataclass(frozen=True)
class Uncertain:
    """A value for each item, whose error is linear in independent errors of unit variance.

    `loadings` holds an (items, k) array of weights for each source of k such errors. Estimates made
    from the same draws share a source, which makes their errors add or cancel as they should.
    """

    value: Floats
    loadings: Loadings = field(default_factory=dict)

    @staticmethod
    def with_error(value: ArrayLike, error: ArrayLike) -> Uncertain:
        """A value whose error is independent of all others."""
        return Uncertain(np.asarray(value, float), {object(): np.asarray(error, float)[:, None]})

    @cached_property
    def error(self) -> Floats:
        squares = (np.einsum("ik,ik->i", part, part) for part in self.loadings.values())
        return np.sqrt(sum(squares, np.zeros(len(self.value))))

    def __add__(self, other: Uncertain) -> Uncertain:
        return Uncertain(self.value + other.value, _merged([self.loadings, other.loadings]))

    @np.errstate(invalid="ignore")
    def __sub__(self, other: Uncertain) -> Uncertain:
        return self + Uncertain(-other.value, {key: -part for key, part in other.loadings.items()})

    def of_items(self, items: NDArray[np.intp]) -> Uncertain:
        loadings = {source: part[items % len(part)] for source, part in self.loadings.items()}
        return Uncertain(self.value[items], loadings)

    def exp(self) -> Uncertain:
        value = np.exp(self.value)
        return propagate(value, [(value, self)])


@np.errstate(invalid="ignore")
def propagate(value: Floats, slopes: Sequence[tuple[Floats, Uncertain]]) -> Uncertain:
    """The delta method: a function's value, from its slope in each of its arguments."""

    def scaled(slope: Floats, argument: Uncertain) -> Loadings:
        column, parts = slope[:, None], argument.loadings.items()
        # What has no weight adds no error, even an infinite one.
        return {source: np.where(column, column * part, 0.0) for source, part in parts}

    return Uncertain(value, _merged(starmap(scaled, slopes)))


def _merged(terms: Iterable[Loadings]) -> Loadings:
    total: dict[Hashable, Floats] = {}
    for loadings in terms:
        for source, part in loadings.items():
            total[source] = total[source] + part if source in total else part
    return total


def log_sum(logs: Sequence[Uncertain]) -> Uncertain:
    total = np.logaddexp.reduce(np.broadcast_arrays(*(log.value for log in logs)))
    finite = np.where(np.isfinite(total), total, 0.0)
    return propagate(total, [(np.exp(log.value - finite), log) for log in logs])


@np.errstate(invalid="ignore")
def share_of(log: Uncertain, total: Uncertain) -> Uncertain:
    """A term's share of a `log_sum`. The other terms' sources become one, or H terms cost H^2."""
    own = Uncertain(total.value, {source: total.loadings[source] for source in log.loadings})
    others = np.sqrt(np.fmax(total.error**2 - own.error**2, 0))
    return (log - own + Uncertain.with_error(np.zeros_like(others), others)).exp()


def log_one_minus(log: Uncertain) -> Uncertain:
    """log(1 - exp(log)). Where nothing is left, the value is -inf and the error is not finite."""
    with np.errstate(divide="ignore", over="ignore"):
        capped = np.minimum(log.value, 0.0)
        value = np.where(capped < -1, np.log1p(-np.exp(capped)), np.log(-np.expm1(capped)))
        return propagate(value, [(-np.exp(capped - value), log)])
