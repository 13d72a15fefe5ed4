"""Real parameter vectors, held as float32 deviations from a float64 centre."""

import operator
from collections.abc import Iterable
from functools import lru_cache
from typing import Any, NamedTuple, cast

import numpy as np

from jaxenc.arrays import Array, Floats, library_of
from jaxenc.hypotheses.kernel import evaluate
from jaxenc.hypotheses.region import Constraint, Parameter, is_linear, parameters_in
from jaxenc.sampling.variates import Rows


class Deviations(NamedTuple):
    """The vectors `centre + factor @ rows`, whose margins keep their digits in any units.

    Constraints meet the factor in float64, as a contrast of correlated parameters may cancel.
    """

    centre: Array  # (parameters,)
    factor: Array  # (parameters, parameters), or a vector if it is diagonal
    rows: Rows

    def margins(self, constraints: tuple[Constraint, ...]) -> list[Array]:
        linear = tuple(filter(is_linear, constraints))
        found = dict(zip(linear, self._linear_margins(linear) if linear else (), strict=True))
        others = [each for each in constraints if each not in found]
        used = parameters_in(others)
        values, known = dict(zip(used, self._values(used), strict=True)), dict[Any, Array]()
        found |= {c: evaluate(c.form, lambda leaf: values[leaf.index], known) for c in others}
        return [found[each] for each in constraints]

    def values(self) -> Array:
        rows = library_of(self.rows[0]).asarray(self.rows)
        spread = self.factor[:, None] * rows if self.factor.ndim == 1 else self.factor @ rows
        return self.centre[:, None] + spread

    def _values(self, used: list[int]) -> Iterable[Array]:
        if self.factor.ndim == 1:
            return (self.centre[i] + self.factor[i] * self.rows[i].astype(float) for i in used)
        index = np.array(used, int)
        return self._affine(self.centre[index], self.factor[index]) if used else ()

    def _linear_margins(self, constraints: tuple[Constraint, ...]) -> Iterable[Array]:
        """Each is in units of its own terms. Their numbers are one table, which compiles once."""
        xp, (index, weights, constants) = library_of(self.rows[0]), _terms(constraints)
        is_diagonal = self.factor.ndim == 1
        parts = self.factor[index]
        slopes = weights * parts if is_diagonal else (weights[:, None] @ parts)[:, 0]
        at_centre = (weights * self.centre[index]).sum(axis=1) + constants
        table = xp.column_stack([at_centre, slopes]) / abs(slopes).sum(axis=1, keepdims=True)
        table = xp.kept(table.astype(self.rows[0].dtype))
        if not is_diagonal:
            return self._affine(table[:, 0], table[:, 1:])
        return (
            sum((table[c, 1 + k] * self.rows[index[c, k]] for k in range(terms)), table[c, 0])
            for c, terms in enumerate(np.count_nonzero(weights, axis=1))
        )

    def _affine(self, constants: Array, matrix: Array) -> Iterable[Array]:
        if isinstance(self.rows, tuple):
            pairs = zip(constants, matrix, strict=True)
            return (sum(map(operator.mul, weights, self.rows), start) for start, weights in pairs)
        return constants[:, None] + library_of(self.rows).matmul(matrix, self.rows)


@lru_cache(maxsize=64)
def _terms(constraints: tuple[Constraint, ...]) -> tuple[np.ndarray, Floats, Floats]:
    """The parameters and weights of each constraint, padded with zeros, and its constant."""
    shape = len(constraints), max(len(constraint.form.terms) for constraint in constraints)
    index, weights = np.zeros(shape, int), np.zeros(shape)
    for row, constraint in enumerate(constraints):
        for place, (parameter, weight) in enumerate(constraint.form.terms):
            index[row, place], weights[row, place] = cast(Parameter, parameter).index, weight
    return index, weights, np.array([constraint.form.constant for constraint in constraints])
