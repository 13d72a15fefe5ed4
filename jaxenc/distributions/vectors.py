"""Real parameter vectors, held as float32 deviations from a float64 centre."""

import operator
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple, cast

import numpy as np

from jaxenc.arrays import Array, Floats, library_of
from jaxenc.hypotheses.kernel import evaluate
from jaxenc.hypotheses.region import Constraint, Parameter, is_linear
from jaxenc.sampling.variates import Rows


class Deviations(NamedTuple):
    """The vectors `centre + scale * deviations`, whose margins keep their digits in any units."""

    centre: Array  # (parameters,)
    scale: Array  # (parameters,)
    deviations: Rows

    def margins(self, constraints: tuple[Constraint, ...]) -> list[Array]:
        linear, known = tuple(filter(is_linear, constraints)), dict[Any, Array]()
        found = dict(zip(linear, self._linear_margins(linear) if linear else (), strict=True))
        return [found[c] if c in found else evaluate(c.form, self._row, known) for c in constraints]

    def values(self) -> Array:
        deviations = library_of(self.deviations[0]).asarray(self.deviations)
        return self.centre[:, None] + self.scale[:, None] * deviations

    def _row(self, parameter: Parameter) -> Array:
        index = parameter.index
        return self.centre[index] + self.scale[index] * self.deviations[index].astype(float)

    def _linear_margins(self, constraints: tuple[Constraint, ...]) -> Iterator[Array]:
        """Each is in units of its own terms. Their numbers are one table, which compiles once."""
        xp, (index, weights, constants) = library_of(self.deviations[0]), _terms(constraints)
        slopes = weights * self.scale[index]
        at_centre = (weights * self.centre[index]).sum(axis=1) + constants
        table = xp.column_stack([at_centre, slopes]) / abs(slopes).sum(axis=1, keepdims=True)
        table = xp.kept(table.astype(self.deviations[0].dtype))
        for row, constraint in enumerate(constraints):
            places = range(len(constraint.form.terms))
            terms = (table[row, 1 + k] * self.deviations[index[row, k]] for k in places)
            yield sum(terms, table[row, 0])


@lru_cache(maxsize=64)
def _terms(constraints: tuple[Constraint, ...]) -> tuple[np.ndarray, Floats, Floats]:
    """The parameters and weights of each constraint, padded with zeros, and its constant."""
    shape = len(constraints), max(len(constraint.form.terms) for constraint in constraints)
    index, weights = np.zeros(shape, int), np.zeros(shape)
    for row, constraint in enumerate(constraints):
        for place, (parameter, weight) in enumerate(constraint.form.terms):
            index[row, place], weights[row, place] = cast(Parameter, parameter).index, weight
    return index, weights, np.array([constraint.form.constant for constraint in constraints])


def mix(matrix: Array | None, rows: Rows) -> Rows:
    """`matrix @ rows`, where None is the identity."""
    if matrix is None:
        return rows
    if isinstance(rows, tuple):
        return tuple(sum(map(operator.mul, weights, rows)) for weights in matrix)
    return library_of(rows).matmul(matrix, rows)
