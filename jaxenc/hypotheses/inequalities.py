"""Systems of strict linear inequalities, in exact whole numbers, and whether they can be met."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

# (variable, weight) pairs in order, with no common divisor. The weighted sum is positive.
Row = tuple[tuple[int, int], ...]
CONSTANT = -1  # the variable that is always 1

FEW_ROWS = 12  # so few that elimination may multiply them
MOST_ROWS_TO_THIN = 300  # beyond this, redundant rows cost less to keep than to find
REFINEMENTS = 4
TRIAL_POINTS = 4096


def row_of(weights: Mapping[int, int]) -> Row:
    divisor = math.gcd(*weights.values())
    return tuple(sorted((key, weight // divisor) for key, weight in weights.items() if weight))


def negated(row: Row) -> Row:
    return tuple((variable, -weight) for variable, weight in row)


def is_constant(row: Row) -> bool:
    return not row or row[-1][0] == CONSTANT


def is_true(row: Row) -> bool:
    return row == ((CONSTANT, 1),)


def cancel(row: Row, other: Row, variable: int) -> Row:
    """A positive multiple of `row`, plus the multiple of `other` that removes a variable."""
    own, theirs = dict(row)[variable], dict(other)[variable]
    weights = {key: abs(theirs) * weight for key, weight in row}
    factor = -own if theirs > 0 else own
    for key, weight in other:
        weights[key] = weights.get(key, 0) + factor * weight
    return row_of(weights)


@dataclass(frozen=True)
class Polyhedron:
    """Rows that can all be met."""

    rows: frozenset[Row] = frozenset()

    @property
    def cost(self) -> int:
        """The work of adding a row, in looks at single constraints."""
        return 300 if len(self.rows) < FEW_ROWS else 2500 + 20 * len(self.rows)

    def decides(self, row: Row) -> bool | None:
        """Whether a row is sure to hold or to fail, if that can be seen at a glance."""
        if is_constant(row):
            return is_true(row)
        return True if row in self.rows else False if negated(row) in self.rows else None

    def restricted(self, rows: Collection[Row]) -> Polyhedron | None:
        """This with more rows, or None if nothing is left."""
        together = self.rows.union(rows)
        return Polyhedron(together) if can_be_met(together) else None

    def needed(self, rows: Sequence[Row]) -> list[Row]:
        """Those of some distinct, compatible rows that this and the others do not imply."""
        rows = [row for row in rows if not self.decides(row)]
        kept = set(self.rows).union(rows)
        signs = Counter((variable, weight > 0) for row in kept for variable, weight in row)
        # A row that alone bounds a variable from one side is always needed.
        doubtful = [
            row
            for row in rows
            if all(signs[key, weight > 0] > 1 for key, weight in row if key != CONSTANT)
        ]
        if doubtful and len(rows) <= MOST_ROWS_TO_THIN and not _independent(_matrix(kept)[0]):
            for row in reversed(doubtful):
                if not can_be_met(frozenset(kept - {row} | {negated(row)})):
                    kept.remove(row)
        return [row for row in rows if row in kept]


@lru_cache(maxsize=1024)
def can_be_met(rows: frozenset[Row]) -> bool:
    core = _eliminate(rows)
    if not core:
        return core is not None
    weights, constants = _matrix(core)
    return _independent(weights) or _has_interior(weights, constants)


def try_points(rows: Collection[Row]) -> dict[Row, NDArray[np.bool_]]:
    """Whether each row clearly holds at each of some scattered points."""
    weights, constants = _matrix(rows)
    generator = np.random.default_rng(0)
    points = generator.normal(size=(weights.shape[1], TRIAL_POINTS))
    points[:, ::2] = np.abs(points[:, ::2])  # shares are positive
    points *= np.exp(generator.uniform(-4, 2, TRIAL_POINTS))
    return dict(zip(sorted(rows), weights @ points + constants[:, None] > 1e-9, strict=True))


def _eliminate(rows: Collection[Row]) -> set[Row] | None:
    """Fourier-Motzkin elimination, for as long as it stays small. None on a contradiction."""
    left: set[Row] = set()
    sides: dict[int, tuple[set[Row], set[Row]]] = defaultdict(lambda: (set(), set()))

    def admit(new: Collection[Row]) -> bool:
        for row in new:
            if not is_constant(row):
                left.add(row)
                for variable, weight in row:
                    sides[variable][weight > 0].add(row)
        return all(is_true(row) for row in new if is_constant(row))

    if not admit(rows):
        return None
    count = math.inf
    while len(sides) < count:
        count = len(sides)
        for variable in sorted(sides.keys() - {CONSTANT}):
            below, above = sides[variable]
            if len(below) * len(above) - len(below) - len(above) > max(0, FEW_ROWS - len(left)):
                continue
            new = [cancel(lower, upper, variable) for lower in below for upper in above]
            for row in below | above:
                left.remove(row)
                for key, weight in row:
                    sides[key][weight > 0].remove(row)
            del sides[variable]
            if not admit(new):
                return None
    return left


def _matrix(rows: Collection[Row]) -> tuple[NDArray, NDArray]:
    """Weights and constants in floats, with rows and variables brought to like sizes."""
    variables = sorted({variable for row in rows for variable, _ in row} | {CONSTANT})
    columns = {variable: column for column, variable in enumerate(variables)}
    signs, logs = np.zeros((2, len(rows), len(variables)))
    for index, row in enumerate(sorted(rows)):
        for variable, weight in row:
            signs[index, columns[variable]] = 1 if weight > 0 else -1
            logs[index, columns[variable]] = math.log2(abs(weight))
    present = signs[:, 1:] != 0
    row_shifts, column_shifts = np.zeros((len(rows), 1)), np.zeros(len(variables))
    for _ in range(8):
        row_shifts = (present * (logs - column_shifts)[:, 1:]).sum(1, keepdims=True)
        row_shifts /= np.maximum(present.sum(1, keepdims=True), 1)
        column_shifts[1:] = (present * (logs - row_shifts)[:, 1:]).sum(0) / present.sum(0)
    if signs[:, 0].any():
        column_shifts[0] = (logs - row_shifts)[signs[:, 0] != 0, 0].max()
    # Powers of two leave the digits alone.
    shifts = (np.rint(row_shifts) + np.rint(column_shifts)).astype(int)
    scaled = np.zeros_like(signs)
    for index, row in enumerate(sorted(rows)):
        for variable, weight in row:
            bits = weight.bit_length()
            exponent = min(bits - int(shifts[index, columns[variable]]), 100)
            scaled[index, columns[variable]] = math.ldexp(weight / 2**bits, exponent)
    return scaled[:, 1:], scaled[:, 0]


def _independent(weights: NDArray) -> bool:
    return len(weights) <= weights.shape[1] and np.linalg.matrix_rank(weights) == len(weights)


def _has_interior(weights: NDArray, constants: NDArray) -> bool:
    """Maximise the least slack, zooming in on the best point so that no unit of length matters."""
    from scipy.optimize import linprog

    point = np.zeros(weights.shape[1])
    for refinement in range(REFINEMENTS + 1):
        slack = weights @ point + constants
        noise = 2.0**-49 * (np.abs(weights) @ np.abs(point) + np.abs(constants))
        unmet = slack <= noise
        if not unmet.any():
            return True
        if refinement == (REFINEMENTS if constants.any() else 1):
            break
        unit = max(-slack.min(), 100 * noise[unmet].max()) or slack[~unmet].min(initial=1.0)
        best = linprog(
            np.append(np.zeros(len(point)), -1.0),
            np.column_stack([-weights, np.ones(len(weights))]),
            np.minimum(slack, 1e9 * unit) / unit,
            bounds=[(None, None)] * len(point) + [(None, 1.0)],
        )
        if not best.success:
            return True  # nothing is refused or dropped without proof
        if best.x[-1] < -1e-4:
            break
        point += unit * best.x[:-1]
    return False
