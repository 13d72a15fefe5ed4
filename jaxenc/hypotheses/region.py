"""The canonical form of a hypothesis.

Every constraint is affine in some variables. Whatever is not affine, such as a product or an
odds ratio, is a variable of its own, so one linear algebra serves all hypotheses. Everything here
is hashable, and can be a static argument of compiled code.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, NamedTuple

Cells = frozenset[int]


@dataclass(frozen=True)
class Parameter:
    """An element of the model's parameter vector, with the range that it can take."""

    index: int
    lower: float = -math.inf
    upper: float = math.inf


@dataclass(frozen=True)
class Share:
    """The probability of some cells of a table, given a set of cells that holds them."""

    cells: Cells
    given: Cells


@dataclass(frozen=True)
class Call:
    """A function: multiply, divide, abs, log, exp, min or max."""

    function: str = field(hash=False)  # as a string's hash differs between processes
    arguments: tuple[Affine, ...]


Variable = Parameter | Share | Call


@dataclass(frozen=True)
class Affine:
    """A weighted sum of distinct variables, plus a constant. No weight is zero."""

    terms: tuple[tuple[Variable, float], ...] = ()
    constant: float = 0.0

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def _hash(self) -> int:
        return hash((self.terms, self.constant))


@dataclass(frozen=True)
class Constraint:
    """`form > 0`, or `form = 0` among a hypothesis's equalities."""

    form: Affine
    text: str = field(default="", compare=False)

    @cached_property
    def opposite(self) -> Constraint:
        terms = tuple((variable, -weight) for variable, weight in self.form.terms)
        text = self.text[5:-1] if self.text.startswith("not (") else f"not ({self.text})"
        return Constraint(Affine(terms, -self.form.constant), text)


@dataclass(frozen=True)
class AllOf:
    parts: tuple[Region, ...]


@dataclass(frozen=True)
class AnyOf:
    parts: tuple[Region, ...]


Region = Constraint | AllOf | AnyOf
EVERYTHING = AllOf(())
NOTHING = AnyOf(())


class Event(NamedTuple):
    """A region within equalities. With any, its mass is their density times the region's share."""

    region: Region
    equalities: tuple[Constraint, ...] = ()


@dataclass(frozen=True)
class Hypothesis:
    """A region within linearly independent equalities. No constraint in it is redundant."""

    name: str
    text: str
    region: Region
    equalities: tuple[Constraint, ...] = ()
    notes: tuple[str, ...] = ()  # sentences to print with it, such as an odds ratio's direction

    @property
    def event(self) -> Event:
        return Event(self.region, self.equalities)


def constraints_of(region: Region) -> Iterator[Constraint]:
    if isinstance(region, Constraint):
        yield region
    else:
        for part in region.parts:
            yield from constraints_of(part)


def all_constraints(events: Iterable[Event | Hypothesis]) -> list[Constraint]:
    """The distinct equalities and inequalities."""
    return list({c: None for e in events for c in (*e.equalities, *constraints_of(e.region))})


def leaves_of(form: Affine) -> Iterator[Parameter | Share]:
    """The parameters and shares in a form, inside its calls too."""
    for variable, _ in form.terms:
        if isinstance(variable, Call):
            for argument in variable.arguments:
                yield from leaves_of(argument)
        else:
            yield variable


def parameters_in(constraints: Iterable[Constraint]) -> list[int]:
    leaves = (leaf for constraint in constraints for leaf in leaves_of(constraint.form))
    return sorted({leaf.index for leaf in leaves if isinstance(leaf, Parameter)})


def is_linear(constraint: Constraint) -> bool:
    return not any(isinstance(variable, Call) for variable, _ in constraint.form.terms)


def conjuncts(region: Region) -> tuple[Region, ...]:
    return region.parts if isinstance(region, AllOf) else (region,)


def complement(region: Region) -> Region:
    """Everything outside a region, but for its boundary, which has no mass."""
    if isinstance(region, Constraint):
        return region.opposite
    parts = tuple(map(complement, region.parts))
    return AnyOf(parts) if isinstance(region, AllOf) else AllOf(parts)


def oriented(constraint: Constraint) -> Constraint:
    """The same one of a constraint and its complement, whichever is given."""
    is_reversed = constraint.form.terms and constraint.form.terms[0][1] < 0
    return constraint.opposite if is_reversed else constraint


def distinct_constraints(regions: Iterable[Region]) -> tuple[Constraint, ...]:
    found = (oriented(constraint) for region in regions for constraint in constraints_of(region))
    return tuple(dict.fromkeys(found))


def renumbered(part: Any, positions: Mapping[int, int]) -> Any:
    """A region or any part of one, with its parameters at new positions."""
    match part:
        case Parameter():
            return replace(part, index=positions[part.index])
        case tuple():
            return tuple(renumbered(each, positions) for each in part)
        case AllOf() | AnyOf() | Constraint() | Affine() | Call():
            return type(part)(*(renumbered(getattr(part, f.name), positions) for f in fields(part)))
    return part
