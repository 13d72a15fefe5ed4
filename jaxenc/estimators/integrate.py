"""Masses of linear constraints by integration, which sees as far into a tail as it is asked to."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np

from jaxenc.batch import size_of, take
from jaxenc.distributions.base import (
    ConditionallyNormal,
    Independent,
    Restricted,
    Separable,
    offers,
)
from jaxenc.distributions.gaussian import Gaussian
from jaxenc.estimators.base import Goal, Mass, product_of, sum_of
from jaxenc.estimators.closed_form import by_symmetry, under_normal
from jaxenc.estimators.fixed_shares import fix_shares
from jaxenc.estimators.orders.poset import as_order
from jaxenc.estimators.orders.quadrature import integrate_order
from jaxenc.estimators.tilting.estimate import Tilting
from jaxenc.estimators.uncertain import Uncertain
from jaxenc.hypotheses.feasibility import all_of, is_empty
from jaxenc.hypotheses.pieces import disjoint_pieces
from jaxenc.hypotheses.region import (
    EVERYTHING,
    AllOf,
    AnyOf,
    Constraint,
    Event,
    Region,
    all_constraints,
    complement,
    conjuncts,
    constraints_of,
    is_linear,
)

MOST_PIECES = 128
Rows = tuple[Constraint, ...]


def independent_factors(distribution: Any, event: Event) -> list[Event]:
    """Events whose masses multiply to this one's."""
    parts = conjuncts(event.region)
    if not offers(distribution, Separable) or len(parts) + len(event.equalities) < 2:
        return [event]
    rows: Sequence[Any] = (*parts, *event.equalities)
    return [
        Event(
            all_of(rows[index] for index in block if index < len(parts)),
            tuple(rows[index] for index in block if index >= len(parts)),
        )
        for block in distribution.blocks(rows)
    ]


class Integrator:
    """Integrates events under one batch of distributions, each at most once."""

    def __init__(self, distribution: Any, goal: Goal) -> None:
        self.distribution, self.goal = distribution, goal
        self.size = size_of(distribution)
        self._known: dict[tuple[frozenset, Rows], Mass | None] = {}

    def mass(self, event: Event) -> Mass | None:
        """None if the event is not linear, or the distribution offers no way to integrate it."""
        if not all(map(is_linear, all_constraints([event]))):
            return None
        if _is_conjunction(event.region):
            return self._conjunction(tuple(constraints_of(event.region)), event.equalities)
        outside = None if event.equalities else complement(event.region)
        if outside is None or not _is_disjoint_union(outside):
            return self._union(event)

        # What some disjoint hypotheses leave over is had for free, unless it is next to nothing.
        if (taken := self._union(Event(outside))) is None:
            return None
        mass = taken.complement()
        short = np.flatnonzero(mass.falls_short(self.goal.precision))
        direct = self.for_items(short)._union(event) if len(short) else None
        return mass if direct is None else mass.improved(short, direct)

    def for_items(self, items: np.ndarray) -> "Integrator":
        if len(items) == self.size:
            return self
        return Integrator(take(self.distribution, items), self.goal.with_stream(len(self._known)))

    def _union(self, event: Event) -> Mass | None:
        region, neglected = event.region, None
        if isinstance(region, AnyOf) and len(region.parts) > 8 and not event.equalities:
            region, neglected = self._without_negligible(region)
        if not event.equalities and isinstance(region, AnyOf) and _is_disjoint_union(region):
            pieces: Any = [tuple(constraints_of(part)) for part in _disjuncts(region)]
        elif (pieces := disjoint_pieces(region, MOST_PIECES, event.equalities)) is None:
            return None
        masses = []
        for piece in pieces:
            if (mass := self._conjunction(piece, event.equalities)) is None:
                return None
            masses.append(mass)
        total = sum_of(masses) if masses else Mass.exact(np.full(self.size, -np.inf))
        return total if neglected is None else replace(total, log=total.log + neglected)

    def _without_negligible(self, region: AnyOf) -> tuple[Region, Uncertain | None]:
        """The parts that matter, likeliest first, and the error of leaving out the others."""
        masses = [self.mass(Event(part)) for part in region.parts]
        if any(mass is None for mass in masses):
            return region, None
        logs = np.array([mass.log.value for mass in masses if mass is not None])
        shares = np.exp(logs - logs.max(axis=0))
        kept = shares.max(axis=1) > self.goal.precision / (10 * len(shares))
        parts = tuple(region.parts[i] for i in np.argsort(-shares.mean(axis=1)) if kept[i])
        return AnyOf(parts), Uncertain.with_error(np.zeros(self.size), shares[~kept].sum(axis=0))

    def _conjunction(self, constraints: Rows, equalities: Rows) -> Mass | None:
        key = frozenset(constraints), equalities
        if key not in self._known:
            self._known[key] = self._product(Event(AllOf(constraints), equalities))
        return self._known[key]

    def _product(self, event: Event) -> Mass | None:
        if event == Event(EVERYTHING):
            return Mass.exact(np.zeros(self.size))
        factors = independent_factors(self.distribution, event)
        goal = self.goal.with_stream(len(self._known)).shared_by(len(factors))
        masses = []
        for region, equalities in factors:
            best = None
            for mass in self._candidates(tuple(constraints_of(region)), equalities, goal):
                if mass is not None:
                    best = mass if best is None else best.improved(np.arange(self.size), mass)
                    if not best.falls_short(goal.precision).any():
                        break
            if best is None:
                return None
            masses.append(best)
        return product_of(masses)

    def _candidates(self, constraints: Rows, equalities: Rows, goal: Goal) -> Iterator[Mass | None]:
        """The rule: each way that applies, best first, until one is precise enough."""
        distribution, order = self.distribution, as_order(constraints, equalities)
        yield by_symmetry(distribution, order)
        if isinstance(distribution, Gaussian):
            yield under_normal(distribution, constraints, equalities)
        if fixed := fix_shares(distribution, constraints, equalities):
            rest = self.mass(fixed.rest)
            yield rest and product_of([fixed.density, rest])
        if order and offers(distribution, Independent):
            family = distribution.family(order.variables)
            yield family and integrate_order(family, order, goal.precision)
        if offers(distribution, ConditionallyNormal):
            yield self._tilting.measure(constraints, equalities, goal)
        if offers(distribution, Restricted):
            yield self._within_support(constraints, equalities)

    @cached_property
    def _tilting(self) -> Tilting:
        return Tilting(self.distribution, self.goal.seed)

    @cached_property
    def _unrestricted(self) -> "Integrator":
        return Integrator(self.distribution.unrestricted(), self.goal.shared_by(2))

    def _within_support(self, constraints: Rows, equalities: Rows) -> Mass | None:
        support = self.distribution.support()
        part = self._unrestricted._union(Event(AllOf((*constraints, *support)), equalities))
        whole = self._unrestricted._conjunction(support, ())
        return part and whole and replace(part, log=part.log - whole.log)


def _is_conjunction(region: Region) -> bool:
    return all(isinstance(part, Constraint) for part in conjuncts(region))


def _disjuncts(region: Region) -> tuple[Region, ...]:
    return region.parts if isinstance(region, AnyOf) else (region,)


def _is_disjoint_union(region: Region) -> bool:
    parts = _disjuncts(region)
    return all(map(_is_conjunction, parts)) and all(
        is_empty(all_of(pair)) for pair in combinations(parts, 2)
    )
