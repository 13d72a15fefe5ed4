"""The sequence in which constraints are met: the least likely first (Genz & Bretz 2009).

The rows that get a turn form a basis. Each other row bounds the last basis row that it involves,
which is how there can be more constraints than dimensions.
"""

from typing import Any, NamedTuple

import numpy as np

from jaxenc.arrays import Floats
from jaxenc.estimators.rows import Rows


class Turns(NamedTuple):
    """A batch of problems with their rows in sequence, padded with rows that bound nothing."""

    matrix: Any  # (rows, parameters)
    lower: Any
    upper: Any
    turn: Any  # (rows,): the basis row that each row bounds; a basis row bounds itself
    is_equality: Any
    is_extra: Any  # not in the basis
    bounding: Any  # (basis, width): the rows that bound each basis row, with repeats
    rank: Any


def take_turns(rows: Rows, mean: Floats, covariance: Floats, size: int) -> Turns:
    """From the rows' (items, rows) mean and (items, rows, rows) covariance, padded to `size`."""
    order, turn, rank = _greedy_order(rows, mean.copy(), covariance.copy())
    items, count = order.shape
    position = np.arange(size)

    def padded(values: np.ndarray, fill: float) -> np.ndarray:
        padding = np.full((items, size - count, *values.shape[2:]), fill)
        return np.concatenate([values, padding], axis=1)

    turn = np.where(position < count, padded(turn, 0), position)
    bounds = turn[:, None, :] == position[: rows.matrix.shape[1], None]
    width = 1 << int(bounds.sum(axis=2).max() - 1).bit_length()
    bounding = np.argsort(~bounds, axis=2, kind="stable")[..., :width]
    bounding = np.where(np.take_along_axis(bounds, bounding, 2), bounding, bounding[..., :1])
    return Turns(
        padded(rows.matrix[order], 0),
        padded(rows.lower[order], -np.inf),
        padded(rows.upper[order], np.inf),
        turn,
        np.broadcast_to(position < rows.equalities, (items, size)),
        position >= rank[:, None],
        bounding,
        rank,
    )


def _greedy_order(rows: Rows, mean: Floats, covariance: Floats) -> tuple[np.ndarray, ...]:
    items, count = mean.shape
    each = np.arange(items)
    scaled = rows.matrix / np.maximum(np.abs(rows.matrix).max(axis=0), 1e-300)
    scaled /= np.linalg.norm(scaled, axis=1, keepdims=True)
    # What the basis leaves of each row decides if it is dependent. Its square would lose that.
    residuals = np.repeat(np.linalg.qr(scaled.T).R.T[None], items, axis=0)
    turn, in_basis = np.full((items, count), count), np.zeros((items, count), bool)
    step = 0
    while (open_rows := turn == count).any():
        deviation = np.sqrt(np.maximum(np.diagonal(covariance, axis1=1, axis2=2), 1e-300))
        lower, upper = (rows.lower - mean) / deviation, (rows.upper - mean) / deviation
        urgency = np.maximum(lower, -upper) - np.log(np.clip(upper - lower, 1e-300, 1))
        chosen = np.where(open_rows, np.fmax(urgency, -1e300), -np.inf).argmax(axis=1)
        chosen = np.full(items, step) if step < rows.equalities else chosen
        in_basis[each, chosen] |= open_rows[each, chosen]

        # Carry on as if the chosen row had taken a typical value within its bounds.
        low, high = lower[each, chosen], upper[each, chosen]
        typical = np.clip(_hazard(low) - _hazard(-high), low, high)
        slopes = covariance[each, chosen] / deviation[each, chosen, None]
        mean += slopes * typical[:, None]
        covariance -= slopes[:, :, None] * slopes[:, None]
        axis = residuals[each, chosen, None]
        axis /= np.linalg.norm(axis, axis=2, keepdims=True).clip(1e-12)
        residuals -= (residuals @ axis.mT) * axis
        turn[open_rows & (np.linalg.norm(residuals, axis=2) < 1e-6)] = step
        step += 1
    order = np.argsort(turn + count * ~in_basis, axis=1, kind="stable")
    return order, np.take_along_axis(turn, order, 1), in_basis.sum(axis=1)


def _hazard(bound: Floats) -> Floats:
    """Roughly the mean of a standard normal above a bound."""
    return np.logaddexp(0, 0.87 * bound.clip(-50, 1e100) + 0.2) / 0.87
