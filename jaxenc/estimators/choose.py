"""Which estimator measures what: integrate if possible, else count, and split if hits are few."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from jaxenc.batch import size_of, take
from jaxenc.distributions.base import ConditionallyNormal, Marginal, offers, uncut
from jaxenc.errors import InputError
from jaxenc.estimators.base import Flag, Goal, Mass, Measured, SelfMeasuring, product_of
from jaxenc.estimators.count import Worth, count
from jaxenc.estimators.integrate import Integrator, independent_factors
from jaxenc.estimators.latent import as_transformed
from jaxenc.estimators.splitting.estimate import split
from jaxenc.hypotheses.feasibility import all_of, is_empty
from jaxenc.hypotheses.region import (
    EVERYTHING,
    Event,
    all_constraints,
    complement,
    parameters_in,
    renumbered,
)

HOPELESS = 0.1  # an integral with a larger error than this is tried again by drawing


def measure(distribution: Any, events: Sequence[Event], method: str, goal: Goal) -> list[Measured]:
    """Each event's mass, and that of its complement."""
    if offers(distribution, Marginal):
        distribution, events = _named_only(distribution, events)
    proper = [
        event
        for event in dict.fromkeys(events)
        if event.equalities or not is_empty(complement(event.region))
    ]
    if offers(distribution, SelfMeasuring):
        found = distribution.measure(proper, goal) if proper else []
    else:
        masses = (_count_only if method == "count" else _best)(distribution, proper, goal)
        directly = goal.complements and method == "auto"
        found = [
            _with_complement(distribution, event, mass, goal if directly else None)
            for event, mass in zip(proper, masses, strict=True)
        ]
    measured = dict(zip(proper, found, strict=True))
    certain = Measured(Mass.exact(np.zeros(size_of(distribution))), None)
    return [measured.get(event, certain) for event in events]


def _named_only(distribution: Marginal, events: Sequence[Event]) -> tuple[Any, Sequence[Event]]:
    named = parameters_in(all_constraints(events))
    if not named or (marginal := distribution.marginal_of(named)) is None:
        return distribution, events
    positions = {index: position for position, index in enumerate(named)}
    return marginal, [Event(*renumbered(event, positions)) for event in events]


def _count_only(distribution: Any, events: list[Event], goal: Goal) -> list[Mass]:
    for event in events:
        if event.equalities:
            raise InputError(
                f"No drawn vector ever meets the equality {event.equalities[0].text!r}, so it "
                "cannot be counted. Use method='auto', or write a range such as abs(a - b) < 0.1."
            )
    return count(distribution, [event.region for event in events], goal) if events else []


def _best(distribution: Any, events: list[Event], goal: Goal) -> list[Mass]:
    integrator = Integrator(distribution, goal)
    masses = {event: integrator.mass(event) for event in events}
    factors = {
        event: independent_factors(distribution, event) for event in events if not masses[event]
    }
    shared = goal.shared_by(max(map(len, factors.values()), default=1))
    if shared != goal:
        integrator = Integrator(distribution, shared.with_stream(0))
    for parts in factors.values():
        masses |= {part: integrator.mass(part) for part in parts if len(parts) > 1}

    # Whatever is left to count shares its draws.
    left = [e for e, mass in masses.items() if not mass and len(factors.get(e, [e])) == 1]
    countable = [event for event in left if not event.equalities]
    if countable:
        worth = Worth(goal.max_draws / 4, goal.for_complements().max_draws / 5)
        counted = count(distribution, [event.region for event in countable], shared, worth)
        masses |= zip(countable, counted, strict=True)

    done: dict[Event, Mass] = {}
    for stream, (event, mass) in enumerate(masses.items()):
        if mass or event in left:
            tolerance = shared.precision if event in left and not goal.draws else HOPELESS
            own = shared.with_stream(stream)
            done[event] = _split_if_short(integrator, event, mass, tolerance, own)
    return [done.get(event) or product_of([done[f] for f in factors[event]]) for event in events]


def _split_if_short(
    integrator: Integrator, event: Event, mass: Mass | None, tolerance: float, goal: Goal
) -> Mass:
    items = np.arange(integrator.size)
    if mass is not None:
        items = items[mass.falls_short(tolerance) & (mass.flags & Flag.NOT_CONVERGED == 0)]
        if not len(items) or (event.equalities and event.region == EVERYTHING):
            return mass
    distribution = take(integrator.distribution, items)
    if uncut(distribution)[1]:
        estimate = _split_within_support(distribution, event, goal.shared_by(2))
    elif not event.equalities:
        estimate = split(as_transformed(distribution, only=event.region), event.region, goal)
    elif offers(distribution, ConditionallyNormal):
        density = integrator.for_items(items).mass(Event(EVERYTHING, event.equalities))
        within = as_transformed(distribution, event.equalities, event.region)
        estimate = product_of([density, split(within, event.region, goal)])  # type: ignore[list-item]
    elif mass is not None:
        return mass
    else:
        raise InputError(
            f"The equality {event.equalities[0].text!r} has no sound treatment here. In a table, "
            "equalities take equal cells or equal rates, alone or within an order of the same "
            "kind, or constants for them. Write a range instead, such as abs(a - b) < 0.05."
        )
    return estimate if mass is None else mass.improved(items, estimate)


def _split_within_support(distribution: Any, event: Event, goal: Goal) -> Mass:
    whole, support = uncut(distribution)
    integrator, bounds = Integrator(whole, goal), Event(all_of(support))
    cut = Event(all_of([event.region, *support]), event.equalities)
    part = _split_if_short(integrator, cut, None, HOPELESS, goal.with_stream(0))
    total = _split_if_short(integrator, bounds, integrator.mass(bounds), HOPELESS, goal)
    return replace(part, log=part.log - total.log, flags=part.flags | total.inverse_flags())


def _with_complement(distribution: Any, event: Event, mass: Mass, goal: Goal | None) -> Measured:
    """With a goal, a complement near 0 is measured directly, and corrects the mass too."""
    rest = None if event.equalities else mass.complement()
    if rest is None or goal is None:
        return Measured(mass, rest)
    goal = goal.for_complements()
    tolerance = HOPELESS if goal.draws else goal.precision
    items = np.flatnonzero(rest.falls_short(tolerance) & (mass.log.value > np.log(0.5)))
    if not len(items):
        return Measured(mass, rest)
    outside = Event(complement(event.region))
    integrator = Integrator(take(distribution, items), goal)
    direct = integrator.mass(outside)
    direct = _split_if_short(integrator, outside, direct, HOPELESS, goal)
    better = rest.improved(items, direct)
    changed = np.flatnonzero(better.log.value != rest.log.value)
    corrected = better.complement()
    corrected = replace(corrected, methods=mass.methods, draws=mass.draws)
    return Measured(mass.replace_items(changed, corrected.of_items(changed)), better)
