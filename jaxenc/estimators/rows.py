"""Linear constraints as a matrix with bounds."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxenc.arrays import Floats
from jaxenc.hypotheses.region import Constraint


class Rows(NamedTuple):
    """`lower < matrix @ parameters < upper`, where the first few rows are equalities."""

    matrix: Floats
    lower: Floats
    upper: Floats
    equalities: int

    @staticmethod
    def of(
        constraints: Sequence[Constraint], equalities: Sequence[Constraint], size: int
    ) -> "Rows":
        """The two sides of a range become one row, and a lone bound a lower one."""
        rows = [(_weights(row, size), -row.form.constant, -row.form.constant) for row in equalities]
        ranges: dict[bytes, tuple[Floats, float, float]] = {}
        for constraint in constraints:
            weights = _weights(constraint, size)
            first = weights[np.flatnonzero(weights)[0]]
            weights, bound = weights / first + 0.0, -constraint.form.constant / first
            _, lower, upper = ranges.get(weights.tobytes(), (weights, -np.inf, np.inf))
            bounds = (max(lower, bound), upper) if first > 0 else (lower, min(upper, bound))
            ranges[weights.tobytes()] = weights, *bounds
        rows += [
            (weights, lower, upper) if lower > -np.inf else (-weights, -upper, np.inf)
            for weights, lower, upper in ranges.values()
        ]
        matrix, lowers, uppers = (np.array([row[part] for row in rows]) for part in range(3))
        return Rows(matrix.reshape(-1, size), lowers, uppers, len(equalities))


def _weights(constraint: Constraint, size: int) -> Floats:
    weights = np.zeros(size)
    for variable, weight in constraint.form.terms:
        weights[variable.index] = weight  # type: ignore[union-attr]
    return weights
