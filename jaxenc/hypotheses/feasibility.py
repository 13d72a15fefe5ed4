"""Whether a region has anything in it, by a search over the truth of its constraints."""

from collections.abc import Iterable, Iterator
from functools import lru_cache

import numpy as np

from jaxenc.hypotheses.inequalities import FEW_ROWS, Polyhedron, try_points
from jaxenc.hypotheses.kernel import inside
from jaxenc.hypotheses.region import (
    EVERYTHING,
    NOTHING,
    AllOf,
    AnyOf,
    Constraint,
    Region,
    complement,
    conjuncts,
    constraints_of,
)
from jaxenc.hypotheses.space import Space, System

EFFORT = 1_000_000  # looks at single constraints, after which a search gives up: about a second
MOST_ROWS_TO_TRY = 2_000


@lru_cache(maxsize=1024)
def is_empty(region: Region, equalities: tuple[Constraint, ...] = ()) -> bool:
    """Whether a region is proved to have no volume within the equalities."""
    space = Space(region, equalities)
    return is_empty_within(region, space, space.whole)


def is_empty_within(region: Region, space: Space, system: System | None) -> bool:
    if isinstance(system, Polyhedron) and _has_witness(region, space, system):
        return False
    return not any(True for _ in branches(region, space, system))


def branches(
    region: Region, space: Space, system: System | None
) -> Iterator[tuple[Constraint, ...] | None]:
    """The non-empty leaves of a decision tree that make up a region, and None if it gives up."""
    effort = 0
    stack: list[tuple[System | None, tuple[Constraint, ...], Region]] = [(system, (), region)]
    while stack:
        system, held, rest = stack.pop()
        forced, clauses = split(rest)
        system = system and system.restricted([space.row(constraint) for constraint in forced])
        if system is None:
            continue
        held, rest = (*held, *forced), undecided(AllOf(clauses), space, system)
        effort += system.cost + sum(1 for _ in constraints_of(rest))
        if rest == EVERYTHING:
            yield held
        elif effort > EFFORT:
            yield None
            return
        elif split(rest)[0]:
            stack.append((system, held, rest))
        elif rest != NOTHING:
            choice = _nearest_to_deciding(rest)
            stack += [(system, held, all_of([side, rest])) for side in (complement(choice), choice)]


def all_of(parts: Iterable[Region]) -> Region:
    return _joined(AllOf, parts)


def any_of(parts: Iterable[Region]) -> Region:
    return _joined(AnyOf, parts)


def split(region: Region) -> tuple[list[Constraint], tuple[Region, ...]]:
    """A region's conjuncts: the plain constraints, and the rest."""
    parts = conjuncts(region)
    plain = [part for part in parts if isinstance(part, Constraint)]
    return plain, tuple(part for part in parts if not isinstance(part, Constraint))


def undecided(region: Region, space: Space, system: System) -> Region:
    """What is left of a region, without the constraints that a system plainly decides."""
    if isinstance(region, Constraint):
        verdict = system.decides(space.row(region))
        return region if verdict is None else EVERYTHING if verdict else NOTHING
    return _joined(type(region), (undecided(part, space, system) for part in region.parts))


def _joined(kind: type[AllOf] | type[AnyOf], parts: Iterable[Region]) -> Region:
    flat: list[Region] = []
    for part in parts:
        if isinstance(part, kind):
            flat += part.parts
        elif isinstance(part, Constraint) or part.parts:
            flat.append(part)
        else:
            return part
    return flat[0] if len(flat) == 1 else kind(tuple(flat))


def _has_witness(region: Region, space: Space, system: Polyhedron) -> bool:
    """Whether a scattered point lies in the region, which spares a search of many clauses."""
    rows = system.rows.union(map(space.row, constraints_of(region)))
    if not split(region)[1] or not FEW_ROWS < len(rows) < MOST_ROWS_TO_TRY:
        return False
    holds = try_points(rows)
    found = inside(region, lambda each: holds[space.row(each)])
    return bool(np.all([found, *(holds[row] for row in system.rows)], axis=0).any())


def _nearest_to_deciding(region: Region) -> Constraint:
    while not isinstance(region, Constraint):
        region = min(region.parts, key=lambda part: len(getattr(part, "parts", ())))
    return region
