"""Regions evaluated on arrays of parameter vectors."""

import operator
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np

from jaxenc.arrays import Array, library_of
from jaxenc.hypotheses.region import (
    Affine,
    AllOf,
    Call,
    Constraint,
    Region,
    Variable,
    distinct_constraints,
    oriented,
)

FUNCTIONS: dict[str, Any] = {
    "multiply": lambda xp, *factors: reduce(operator.mul, factors),
    "divide": lambda xp, numerator, denominator: numerator / denominator,
    "abs": lambda xp, value: abs(value),
    "log": lambda xp, value: xp.log(value),
    "exp": lambda xp, value: xp.exp(value),
    "min": lambda xp, *values: reduce(xp.minimum, values),
    "max": lambda xp, *values: reduce(xp.maximum, values),
}


def evaluate(form: Affine, leaf: Callable[[Any], Array], known: dict | None = None) -> Array:
    """The value of a form, where `leaf` gives the value of each parameter or share.

    Forms that share a `known` dictionary work out their common variables once.
    """
    known = {} if known is None else known

    def value(variable: Variable) -> Array:
        if variable not in known and isinstance(variable, Call):
            arguments = [evaluate(argument, leaf, known) for argument in variable.arguments]
            known[variable] = FUNCTIONS[variable.function](library_of(*arguments), *arguments)
        elif variable not in known:
            known[variable] = leaf(variable)
        return known[variable]

    terms: list[Any] = [value(v) if weight == 1 else weight * value(v) for v, weight in form.terms]
    return reduce(operator.add, [*terms, form.constant] if form.constant or not terms else terms)


def margin_of(vectors: Any, regions: Sequence[Region]) -> Callable[[Constraint], Array]:
    """The regions' margins in some `Vectors`. Worked out together, they compile much sooner."""
    distinct = distinct_constraints(regions)
    known = dict(zip(distinct, vectors.margins(distinct) if distinct else (), strict=True))
    return lambda each: known[each] if each in known else -known[oriented(each)]


def depth(region: Region, margin: Callable[[Constraint], Array]) -> Array:
    """How far inside a region each vector lies: positive inside, negative outside."""
    if isinstance(region, Constraint):
        return margin(region)
    every = isinstance(region, AllOf)
    if not region.parts:
        return np.float32(np.inf if every else -np.inf)
    parts = [depth(part, margin) for part in region.parts]
    xp = library_of(*parts)
    return reduce(xp.minimum if every else xp.maximum, parts)


def inside(region: Region, margin: Callable[[Constraint], Array]) -> Array:
    """Whether each vector lies in a region."""
    if isinstance(region, Constraint):
        return margin(region) > 0
    every = isinstance(region, AllOf)
    parts = (inside(part, margin) for part in region.parts)
    return reduce(operator.and_ if every else operator.or_, parts, np.bool_(every))
