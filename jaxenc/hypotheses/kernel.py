"""Regions evaluated on arrays of parameter vectors."""

import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxenc.arrays import library_of
from jaxenc.hypotheses.region import Affine, AllOf, Call, Constraint, Parameter, Region, Share

FUNCTIONS: dict[str, Callable[..., Array]] = {
    "multiply": lambda *factors: reduce(operator.mul, factors),
    "divide": operator.truediv,
    "abs": jnp.abs,
    "log": jnp.log,
    "exp": jnp.exp,
    "min": lambda *values: reduce(jnp.minimum, values),
    "max": lambda *values: reduce(jnp.maximum, values),
}


def evaluate(form: Affine, leaf: Callable[[Any], Array]) -> Array:
    """The value of a form, where `leaf` gives the value of each parameter or share."""

    def value(variable: Parameter | Share | Call) -> Array:
        if isinstance(variable, Call):
            arguments = (evaluate(argument, leaf) for argument in variable.arguments)
            return FUNCTIONS[variable.function](*arguments)
        return leaf(variable)

    terms = (weight * value(variable) for variable, weight in form.terms)
    return reduce(operator.add, terms, form.constant)  # type: ignore[return-value]


def depth(region: Region, margin: Callable[[Constraint], Array]) -> Array:
    """How far inside a region each vector lies: positive inside, negative outside."""
    if isinstance(region, Constraint):
        return margin(region)
    every = isinstance(region, AllOf)
    if not region.parts:
        return jnp.float32(jnp.inf if every else -jnp.inf)
    parts = [depth(part, margin) for part in region.parts]
    xp = library_of(parts[0])
    return reduce(xp.minimum if every else xp.maximum, parts)


def inside(region: Region, margin: Callable[[Constraint], Array]) -> Array:
    """Whether each vector lies in a region."""
    if isinstance(region, Constraint):
        return margin(region) > 0
    every = isinstance(region, AllOf)
    parts = (inside(part, margin) for part in region.parts)
    return reduce(operator.and_ if every else operator.or_, parts, jnp.bool_(every))
