"""Which estimator measures what: integrate if possible, else count, and split if hits are few."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from jaxenc.batch import size_of, take
from jaxenc.distributions.base import ConditionallyNormal
from jaxenc.errors import InputError
from jaxenc.estimators.base import Event, Flag, Goal, Mass, SelfMeasuring, product_of
from jaxenc.estimators.count import count
from jaxenc.estimators.integrate import Integrator, independent_factors
from jaxenc.estimators.latent import as_transformed
from jaxenc.estimators.splitting.estimate import split
from jaxenc.hypotheses.feasibility import is_empty
from jaxenc.hypotheses.region import EVERYTHING, complement

HOPELESS = 0.1  # an integral with a larger error than this is tried again by drawing
COMPLEMENT_BUDGET = 0.1  # of `max_draws`, since no model probability rests on a complement


class Measured(NamedTuple):
    mass: Mass
    complement: Mass | None  # None with equalities, or if nothing lies outside


def measure(
    distribution: Any, events: Sequence[Event], method: str, goal: Goal, complements: bool
) -> list[Measured]:
    """Each event's mass. Without `complements`, theirs are only as good as 1 - mass is."""
    outsides = {event: Event(complement(event.region)) for event in events if _has_outside(event)}
    proper = [event for event in dict.fromkeys(events) if event.equalities or event in outsides]
    if isinstance(distribution, SelfMeasuring):
        wanted = proper + (list(outsides.values()) if complements else [])
        masses = dict(zip(wanted, distribution.measure(wanted, goal), strict=True))
    else:
        estimate = _count_only if method == "count" else _best
        masses = dict(zip(proper, estimate(distribution, proper, goal, complements), strict=True))

    measured = {}
    for event in proper:
        mass, outside = masses[event], None
        if event in outsides and complements and isinstance(distribution, SelfMeasuring):
            outside = masses[outsides[event]]
        elif event in outsides and complements and method == "auto":
            mass, outside = _both_sides(distribution, outsides[event], mass, goal)
        elif event in outsides:
            outside = mass.complement()
        measured[event] = Measured(mass, outside)
    certain = Measured(Mass.exact(np.zeros(size_of(distribution))), None)
    return [measured.get(event, certain) for event in events]


def _has_outside(event: Event) -> bool:
    return not event.equalities and not is_empty(complement(event.region))


def _count_only(distribution: Any, events: list[Event], goal: Goal, _: bool) -> list[Mass]:
    for event in events:
        if event.equalities:
            raise InputError(
                f"No drawn vector ever meets the equality {event.equalities[0].text!r}, so it "
                "cannot be counted. Use method='auto', or write a range such as abs(a - b) < 0.1."
            )
    return count(distribution, [event.region for event in events], goal) if events else []


def _best(distribution: Any, events: list[Event], goal: Goal, both_sides: bool) -> list[Mass]:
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
        regions, worth = [event.region for event in countable], goal.max_draws / 4
        counted = count(distribution, regions, shared, worth=worth, both_sides=both_sides)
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
    if not event.equalities:
        estimate = split(as_transformed(distribution, only=event.region), event.region, goal)
    elif isinstance(distribution, ConditionallyNormal):
        density = integrator.for_items(items).mass(Event(EVERYTHING, event.equalities))
        share = split(
            as_transformed(distribution, event.equalities, event.region), event.region, goal
        )
        estimate = product_of([density, share])  # type: ignore[list-item]
    elif mass is not None:
        return mass
    else:
        raise InputError(
            f"The equality {event.equalities[0].text!r} has no sound treatment here. In a table, "
            "equalities take equal cells or equal rates, alone or within an order of the same "
            "kind, or constants for them. Write a range instead, such as abs(a - b) < 0.05."
        )
    return estimate if mass is None else mass.improved(items, estimate)


def _both_sides(distribution: Any, outside: Event, mass: Mass, goal: Goal) -> tuple[Mass, Mass]:
    """Where a mass is near 1, its complement is measured directly, and corrects the mass too."""
    rest = mass.complement()
    tolerance = HOPELESS if goal.draws else 2 * goal.precision
    items = np.flatnonzero(rest.falls_short(tolerance) & (mass.log.value > np.log(0.5)))
    if not len(items):
        return mass, rest
    goal = replace(goal.with_stream(1), max_draws=int(COMPLEMENT_BUDGET * goal.max_draws) + 1)
    integrator = Integrator(take(distribution, items), goal)
    direct = integrator.mass(outside)
    direct = _split_if_short(integrator, outside, direct, HOPELESS, goal)
    better = rest.improved(items, direct)
    changed = np.flatnonzero(better.log.value != rest.log.value)
    corrected = better.complement()
    corrected = replace(corrected, methods=mass.methods, draws=mass.draws)
    return mass.replace_items(changed, corrected.of_items(changed)), better
