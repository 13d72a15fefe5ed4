"""Separation of variables under the minimax tilt, for one normal distribution.

With standard normal z, the constraints are lower < z[turn] + slopes @ z < upper, where each row's
slopes involve only earlier elements. Each element is drawn within the bounds that the earlier ones
leave it, from a normal shifted by a tilt that anticipates the later constraints.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxenc.estimators.tilting.sequence import UNBOUNDED, Turns
from jaxenc.sampling.truncated import Interval

SOFTNESS = 0.02  # of the rows outside the basis, when finding the tilt
MOST_ITERATIONS = 120


class Triangle(NamedTuple):
    slopes: Array
    lower: Array
    upper: Array
    log_density: Array  # of the equalities


def triangulate(turns: Turns, mean: Array, covariance: Array) -> Triangle:
    """From the rows' mean and covariance. Equalities are conditioned on, and then bound nothing."""
    position, equal = jnp.arange(len(mean)), turns.is_equality
    variance = jnp.diagonal(covariance)
    deviation = jnp.sqrt(jnp.where(variance > 0, variance, 1))
    correlation = covariance / jnp.outer(deviation, deviation) + jnp.diag(1.0 * turns.is_extra)
    root = jnp.linalg.cholesky(correlation)
    bounds = (jnp.stack([turns.lower, turns.upper]) - mean) / deviation
    pivots = jnp.sum(root * (position == turns.turn[:, None]), axis=1)

    def fix(row: Array, fixed: Array) -> Array:
        return fixed.at[row].set((bounds[0, row] - root[row] @ fixed) / pivots[row])

    fixed = jax.lax.fori_loop(0, equal.sum(), fix, jnp.zeros_like(mean))
    scales = jnp.where(equal, np.sqrt(2 * np.pi) * pivots * deviation, 1)
    bounds = (bounds - root @ fixed) / pivots
    return Triangle(
        root / pivots[:, None] * ((position < turns.turn[:, None]) & ~equal),
        jnp.where(equal, -UNBOUNDED, bounds.min(axis=0)),
        jnp.where(equal, UNBOUNDED, bounds.max(axis=0)),
        -fixed @ fixed / 2 - jnp.log(scales).sum(),
    )


def find_tilt(turns: Turns, triangle: Triangle, start: Array) -> tuple[Array, Array]:
    """The tilt at Botev's saddle point, and the locations that solve for it, to start from again.

    If each row is a unit normal at `location`, moved by `pull` on being cut to its bounds, the
    saddle point is where location + pull = L L' pull. A row outside the basis gets a little noise
    of its own, which makes L square.
    """
    position = jnp.arange(len(start))
    firmness = jnp.where(turns.turn == position, 1, 1 / SOFTNESS)
    slopes = triangle.slopes * firmness[:, None]
    root = slopes + jnp.where(position == turns.turn[:, None], firmness[:, None], 0)
    root = jnp.where(position == position[:, None], 1, root)
    gram = root @ root.T
    lower, upper = triangle.lower * firmness, triangle.upper * firmness

    def improve(state: tuple) -> tuple:
        iteration, location, _, _ = state
        pull, variance = Interval.of(lower - location, upper - location).moments()
        residual = location + pull - gram @ pull
        step = jnp.linalg.solve(jnp.diag(variance) + gram * (1 - variance), residual)
        # Full steps nearly always converge; shorter ones break the rare cycle.
        step *= jnp.clip(12 / (iteration + 1), 0.2, 1)
        unsettled = jnp.any(step**2 * variance > 0.01)
        return iteration + 1, location - step, pull + (1 - variance) * step, unsettled

    _, location, pull, _ = jax.lax.while_loop(
        lambda state: state[3] & (state[0] < MOST_ITERATIONS), improve, (0, start, start, True)
    )
    return pull @ slopes, location


def log_weights(turns: Turns, triangle: Triangle, tilt: Array, uniforms: Array) -> Array:
    """A weight, whose mean is the mass, for each column of (rows, points) uniforms."""

    def draw(turn: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        z, log_weight = carry
        rows = turns.bounding[turn]
        used = jnp.sum(triangle.slopes[rows, :, None] * z, axis=1) + tilt[turn]
        lower = jnp.max(triangle.lower[rows, None] - used, axis=0)
        upper = jnp.min(triangle.upper[rows, None] - used, axis=0)
        offset, log_mass = Interval.of(lower, upper).draw(uniforms[turn])
        log_weight += log_mass - tilt[turn] * (offset + tilt[turn] / 2)
        return z.at[turn].set(tilt[turn] + offset), log_weight

    start = jnp.zeros_like(uniforms), jnp.full_like(uniforms[0], triangle.log_density)
    return jax.lax.fori_loop(turns.is_equality.sum(), turns.rank, draw, start)[1]
