"""Counting on draws that were made elsewhere, with errors from effective sample sizes."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from jaxenc.arrays import Floats
from jaxenc.errors import InputError
from jaxenc.estimators.base import Goal, Mass, Measured
from jaxenc.estimators.count import mass_of_hits
from jaxenc.estimators.uncertain import Uncertain
from jaxenc.hypotheses.kernel import depth, evaluate
from jaxenc.hypotheses.region import (
    Constraint,
    Event,
    Region,
    constraints_of,
    distinct_constraints,
    parameters_in,
)

Columns = Mapping[int, Floats]  # (chains, draws) for some of the parameters, by their index

STRETCHES = 64  # of consecutive draws, whose counts show how the errors of two masses go together
MOST_TIES = 1e-3  # rounded output has a few


class Drawn(ABC):
    """A distribution that is known only through its draws: always a batch of one."""

    def __len__(self) -> int:
        return 1

    def measure(self, events: Sequence[Event], goal: Goal) -> list[Measured]:
        return [Measured(mass, mass.complement()) for mass in self.count(regions_of(events), goal)]

    @abstractmethod
    def count(self, regions: tuple[Region, ...], goal: Goal) -> list[Mass]: ...

    @abstractmethod
    def vectors(self, n: int, seed: int) -> Floats:
        """(n, parameters) draws, or all that there are."""

    def vectors_within(self, event: Event, n: int, seed: int) -> Floats:
        """Those of `n` draws that lie in a region."""
        regions, vectors = regions_of([event]), self.vectors(n, seed)
        if not (columns := {index: vectors[:, index] for index in indices_in(regions)}):
            return vectors
        vectors = vectors[depths(columns, regions)[0] > 0]
        if len(vectors) < STRETCHES:
            raise InputError(
                f"Only {len(vectors)} posterior draws obey this hypothesis, which is too few to "
                "summarise. Use more draws."
            )
        return vectors


def regions_of(events: Sequence[Any]) -> tuple[Region, ...]:
    for event in events:
        if event.equalities:
            raise InputError(
                f"No draw ever meets the equality {event.equalities[0].text!r}, and a density "
                "smoothed from draws would not be reliable. Write a range such as "
                "abs(a - b) < 0.1, or use Estimates or one of the built-in models."
            )
    return tuple(event.region for event in events)


def indices_in(regions: Sequence[Region]) -> list[int]:
    return parameters_in(distinct_constraints(regions))


def depths(columns: Columns, regions: tuple[Region, ...]) -> Floats:
    """How far inside each region each draw lies. Refuses regions that leave draws undecided."""
    known: dict = {}

    def margin(constraint: Constraint) -> Any:
        return evaluate(constraint.form, lambda parameter: columns[parameter.index], known)

    with np.errstate(all="ignore"):
        found = np.stack([depth(region, margin) for region in regions])
    for region, values in zip(regions, found, strict=True):
        undecided = np.mean(~(np.abs(values) > 0))
        if undecided > max(MOST_TIES, 2 / values.size):
            texts = " & ".join(dict.fromkeys(each.text for each in constraints_of(region)))
            raise InputError(
                f"{undecided:.1%} of the draws are tied or undefined in {texts}, so they lie on "
                "neither side. For a discrete parameter, put the boundary between its values, as "
                "in k > 2.5; if the draws were rounded, keep more digits."
            )
    return found


def count_depths(found: Floats) -> list[Mass]:
    """The mass of each region, from its (chains, draws) depths."""
    source = object()
    return [_mass(values, source) for values in found]


def _mass(values: Floats, source: object) -> Mass:
    inside = values > 0
    starts = np.linspace(0, inside.size, STRETCHES + 1).astype(int)
    hits = np.add.reduceat(inside.ravel(), starts[:-1], dtype=np.int64)
    share = inside.mean()
    # Where every draw falls on one side, the depths still show how fast the chains move.
    time = _autocorrelation_time(inside if 0 < share < 1 else values > np.nanmedian(values))
    mass = mass_of_hits(hits[None], np.diff(starts)[None], max(time, 1.0), source)
    if not 0 < share < 1:
        return mass
    # Stretches miss slow drift and chains that disagree. The effective sample size does not.
    lacking = max((1 - share) / share * time / inside.size - mass.log.error[0] ** 2, 0.0)
    return replace(mass, log=mass.log + Uncertain.with_error([0.0], [np.sqrt(lacking)]))


def _autocorrelation_time(series: np.ndarray) -> float:
    from numpyro.diagnostics import effective_sample_size

    half = series.shape[1] // 2
    halves = np.concatenate([series[:, :half], series[:, -half:]]).astype(float)
    if np.ptp(halves) == 0:
        return 1.0
    return float(np.clip(halves.size / effective_sample_size(halves), 0.1, halves.size))
