"""Real parameter vectors, held as float32 deviations from a float64 centre."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxenc.hypotheses.kernel import evaluate
from jaxenc.hypotheses.region import Constraint, is_linear

UNROLL_LIMIT = 8


class Deviations(NamedTuple):
    """The vectors `centre + scale * deviations`, whose margins keep their digits in any units."""

    centre: Array  # (parameters,)
    scale: Array  # (parameters,)
    deviations: Array | tuple[Array, ...]  # (parameters, chains), or a row for each parameter

    def margin(self, constraint: Constraint) -> Array:
        form = constraint.form
        if not is_linear(constraint):
            return evaluate(form, lambda parameter: self._row(parameter.index))
        terms = [(variable.index, weight) for variable, weight in form.terms]  # type: ignore[union-attr]
        unit = sum(abs(weight) * self.scale[index] for index, weight in terms)
        dtype = self.deviations[0].dtype
        at_centre = evaluate(form, lambda parameter: self.centre[parameter.index])
        margin = (at_centre / unit).astype(dtype)
        for index, weight in terms:
            margin += (weight * self.scale[index] / unit).astype(dtype) * self.deviations[index]
        return margin

    def values(self) -> Array:
        return self.centre[:, None] + self.scale[:, None] * jnp.asarray(self.deviations)

    def _row(self, index: int) -> Array:
        return self.centre[index] + self.scale[index] * self.deviations[index].astype(jnp.float64)


def mix(matrix: Array | None, rows: Array) -> Array:
    """`matrix @ rows`; None is the identity. Small products are spelt out, so that they fuse."""
    if matrix is None:
        return rows
    if len(matrix) > UNROLL_LIMIT:
        return jnp.matmul(matrix, rows, precision="highest")
    return sum(column[:, None] * row for column, row in zip(matrix.T, rows, strict=True))  # type: ignore[return-value]


def times(factor: Array, columns: Array) -> Array:
    """`factor @ columns`, where a vector stands for a diagonal matrix."""
    return factor[:, None] * columns if factor.ndim == 1 else factor @ columns


def deviations_of(factor: Array) -> Array:
    return jnp.abs(factor) if factor.ndim == 1 else jnp.linalg.norm(factor, axis=1)
