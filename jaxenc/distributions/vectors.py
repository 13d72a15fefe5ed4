"""Real parameter vectors, held as float32 deviations from a float64 centre."""

import operator
from typing import NamedTuple

from jaxenc.arrays import Array, library_of
from jaxenc.hypotheses.kernel import evaluate
from jaxenc.hypotheses.region import Constraint, is_linear
from jaxenc.sampling.variates import Rows


class Deviations(NamedTuple):
    """The vectors `centre + scale * deviations`, whose margins keep their digits in any units."""

    centre: Array  # (parameters,)
    scale: Array  # (parameters,)
    deviations: Rows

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
            margin = (
                margin + (weight * self.scale[index] / unit).astype(dtype) * self.deviations[index]
            )
        return margin

    def values(self) -> Array:
        return self.centre[:, None] + self.scale[:, None] * library_of(self.deviations[0]).asarray(
            self.deviations
        )

    def _row(self, index: int) -> Array:
        return self.centre[index] + self.scale[index] * self.deviations[index].astype(float)


def mix(matrix: Array | None, rows: Rows) -> Rows:
    """`matrix @ rows`, where None is the identity."""
    if matrix is None:
        return rows
    if isinstance(rows, tuple):
        return tuple(sum(map(operator.mul, weights, rows)) for weights in matrix)
    return library_of(rows).matmul(matrix, rows)
