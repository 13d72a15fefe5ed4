"""Hypotheses without their redundant constraints, and the reason why one cannot hold."""

from collections.abc import Sequence

from jaxenc.errors import InputError
from jaxenc.hypotheses.feasibility import all_of, is_empty, is_empty_within, split, undecided
from jaxenc.hypotheses.region import (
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

MOST_CLAUSES_TO_THIN = 16
MOST_PARTS_TO_BLAME = 200


def simplify(
    region: Region, equalities: tuple[Constraint, ...]
) -> tuple[Region, tuple[Constraint, ...]]:
    """The same set, with nothing redundant. Raises `InputError` if it is empty."""
    space = Space(region, equalities)
    if space.whole is None or is_empty_within(region, space, space.whole):
        raise InputError(_conflict(conjuncts(region), equalities))
    return _simplified(region, space, space.whole), tuple(space.independent)


def _simplified(region: Region, space: Space, system: System) -> Region:
    region = undecided(region, space, system)
    if isinstance(region, AnyOf):
        return complement(_simplified(complement(region), space, system))
    plain, clauses = split(region)
    within = system.restricted([space.row(constraint) for constraint in plain])
    if within is None or (clauses and is_empty_within(AllOf(clauses), space, within)):
        return NOTHING
    uncovered, simpler = split(all_of(_simplified(clause, space, within) for clause in clauses))
    if uncovered:
        return _simplified(all_of([*plain, *uncovered, *simpler]), space, system)
    parts = [*space.needed(plain, system), *dict.fromkeys(simpler)]
    if simpler and len(parts) <= MOST_CLAUSES_TO_THIN:
        for part in parts[::-1]:
            others = [other for other in parts if other is not part]
            if is_empty_within(all_of([*others, complement(part)]), space, system):
                parts = others
    return all_of(parts)


def _conflict(parts: Sequence[Region], equalities: Sequence[Constraint]) -> str:
    """Name some parts that cannot hold together, though any fewer of them can."""
    blamed = [(part, True) for part in equalities] + [(part, False) for part in parts]
    if len(blamed) > MOST_PARTS_TO_BLAME:
        return "Its constraints contradict each other."
    for candidate in blamed[::-1]:
        others = [other for other in blamed if other is not candidate]
        region = all_of(part for part, is_equality in others if not is_equality)
        if is_empty(region, tuple(part for part, is_equality in others if is_equality)):
            blamed = others
    texts = list(dict.fromkeys(_text(part) for part, _ in blamed))
    if len(texts) == 1:
        return f"{texts[0]} can never hold."
    return f"{', '.join(texts[:-1])} and {texts[-1]} contradict each other."


def _text(region: Region) -> str:
    texts = {constraint.text for constraint in constraints_of(region)}
    if len(texts) == 1 or isinstance(region, Constraint):
        return texts.pop()
    joint = " & " if isinstance(region, AllOf) else " or "
    return f"({joint.join(dict.fromkeys(map(_text, region.parts)))})"
