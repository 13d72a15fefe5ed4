"""Separation of variables under the minimax tilt. Arrays lead with (items, nodes).

With standard normal z, the constraints are lower < z[turn] + slopes @ z < upper, where each row's
slopes involve only earlier elements. Each element is drawn within the bounds that the earlier ones
leave it, from a normal shifted by a tilt that anticipates the later constraints.
"""

from typing import Any, NamedTuple

import numpy as np

from jaxenc.arrays import library_of
from jaxenc.distributions.base import Conditional
from jaxenc.estimators.tilting.sequence import Turns
from jaxenc.sampling import lattice
from jaxenc.sampling.truncated import Interval, draw_between

UNBOUNDED = 1e100  # standard deviations
SOFTNESS = 0.02  # of the rows outside the basis, when finding the tilt
MOST_ITERATIONS = 120


class Triangle(NamedTuple):
    slopes: Any
    lower: Any
    upper: Any
    log_density: Any  # of the nuisance and the equalities


def integrate(rows: Conditional, turns: Turns, start: Any, shifts: Any, points: Any) -> tuple:
    """At each node: the logs of its mean weight and of its part in their squares, and a `start`.

    Each replicate has its own (items, replicates, basis) shifts of the (nodes of a replicate,
    basis, points) words.
    """
    xp = library_of(start)
    triangle = triangulate(turns, rows)
    tilt, location = find_tilt(turns, triangle, start[:, None] + 0 * triangle.lower)
    logs = log_weights(turns, triangle, tilt, shifts, points) - np.log(points.shape[-1])
    top = xp.maximum(logs.max(axis=2), -1e300)
    weights = xp.exp(logs - top[..., None])
    return top + xp.log(weights.sum(axis=2)), 2 * top + xp.log((weights**2).sum(axis=2)), location


def triangulate(turns: Turns, rows: Conditional) -> Triangle:
    """Equalities are conditioned on, and then bound nothing."""
    xp, position = library_of(turns.turn), np.arange(turns.turn.shape[1])
    turn, equal = turns.turn[:, None, :, None], turns.is_equality[:, None]
    deviation = xp.sqrt(xp.sum(rows.factor**2, axis=3))
    deviation = xp.where(deviation > 0, deviation, 1)
    unit = rows.factor / deviation[..., None]
    unit = xp.where(xp.isnan(unit), 0, unit)
    loose = xp.where(turns.is_extra, 1, 1e-14)[:, None, None] * np.eye(len(position))
    root = xp.linalg.cholesky(unit @ unit.mT + loose)
    bounds = (xp.stack([turns.lower, turns.upper])[:, :, None] - rows.mean) / deviation
    bounds = bounds.clip(-UNBOUNDED, UNBOUNDED)
    pivots = xp.sum(root * (position == turn), axis=3)

    def fix(row: Any, state: tuple[Any, Any]) -> tuple[Any, Any]:
        bounds, log_density = state
        z, scale = bounds[0, ..., row] / pivots[..., row], pivots[..., row] * deviation[..., row]
        log_normal = -(z**2) / 2 - xp.log(np.sqrt(2 * np.pi) * scale)
        return bounds - root[..., row] * z[..., None], log_density + log_normal

    bounds, log_density = xp.fori_loop(0, equal[0].sum(), fix, (bounds, rows.log_density))
    return Triangle(
        root / pivots[..., None] * ((position < turn) & ~equal[:, :, None]),
        xp.where(equal, -UNBOUNDED, (bounds / pivots).min(axis=0)),
        xp.where(equal, UNBOUNDED, (bounds / pivots).max(axis=0)),
        log_density,
    )


def find_tilt(turns: Turns, triangle: Triangle, start: Any) -> tuple[Any, Any]:
    """The tilt at Botev's saddle point, and the locations that solve for it, to start from again.

    If each row is a unit normal at `location`, moved by `pull` on being cut to its bounds, the
    saddle point is where location + pull = L L' pull. A row outside the basis gets a little noise
    of its own, which makes L square.
    """
    xp, position = library_of(start), np.arange(start.shape[2])
    turn, identity = turns.turn[:, None], np.eye(len(position))
    firmness = xp.where(turn == position, 1, 1 / SOFTNESS)
    slopes = triangle.slopes * firmness[..., None]
    root = slopes + xp.maximum((position == turn[..., None]) * firmness[..., None], identity)
    gram = root @ root.mT
    steady = gram + 1e-14 * identity
    lower, upper = triangle.lower * firmness, triangle.upper * firmness

    def improve(state: tuple) -> tuple:
        iteration, location, _, _ = state
        pull, variance = Interval.of(lower - location, upper - location).moments()
        residual = (location + pull)[..., None] - gram @ pull[..., None]
        jacobian = steady + (identity - gram) * variance[..., None, :]
        step = xp.linalg.solve(jacobian, residual)[..., 0]
        # Full steps nearly always converge; shorter ones break the rare cycle.
        step *= xp.clip(12 / (iteration + 1), 0.2, 1)
        unsettled = xp.any(step**2 * variance > 0.04)
        return iteration + 1, location - step, pull + (1 - variance) * step, unsettled

    _, location, pull, _ = xp.while_loop(
        lambda state: state[3] & (state[0] < MOST_ITERATIONS), improve, (0, start, start, True)
    )
    return (pull[..., None, :] @ slopes)[..., 0, :], location


def log_weights(turns: Turns, triangle: Triangle, tilt: Any, shifts: Any, points: Any) -> Any:
    """(items, nodes, points) weights, whose mean is the mass."""
    xp, basis = library_of(tilt), turns.bounding.shape[1]
    parts = triangle.slopes[..., :basis], triangle.lower[..., None], triangle.upper[..., None]

    def own_bounds(turn: Any, z: Any) -> tuple[Any, Any]:
        slopes, lower, upper = (part[:, :, turn] for part in parts)
        used = (slopes[:, :, None] @ z)[:, :, 0]
        return lower - used, upper - used

    def shared_bounds(turn: Any, z: Any) -> tuple[Any, Any]:
        rows = turns.bounding[:, None, turn, :, None]
        slopes, lower, upper = (xp.take_along_axis(part, rows, axis=2) for part in parts)
        used = slopes @ z
        return (lower - used).max(axis=2), (upper - used).min(axis=2)

    def draw(turn: Any, carry: tuple[Any, Any]) -> tuple[Any, Any]:
        z, log_weight = carry
        rows, shift = turns.bounding[:, turn], tilt[..., turn, None]
        is_shared = xp.any(rows != rows[:, :1])  # most turns have just their own row
        lower, upper = xp.cond(is_shared, shared_bounds, own_bounds, turn, z)
        uniform = lattice.uniforms(points[:, turn], shifts[:, :, turn, None, None])
        offset, log_mass = draw_between(lower - shift, upper - shift, uniform.reshape(lower.shape))
        log_weight = log_weight + log_mass - shift * (offset + shift / 2)
        return xp.overwrite(z, np.s_[:, :, turn], shift + offset), log_weight

    z = xp.zeros((*tilt.shape[:2], *points.shape[1:]))
    start = z, triangle.log_density[..., None] + z[:, :, 0]
    return xp.fori_loop(turns.is_equality[0].sum(), turns.rank[0], draw, start)[1]
