"""Where to integrate: data that contradict an order put its mass far from the posterior's."""

import jax
import jax.numpy as jnp
from jax import Array

CORE = 2.0  # within this many widths of a centre, the spacing is about even


def isotonic(below: Array, real: Array, locations: Array, weights: Array) -> Array:
    """The weighted least-squares fit under a partial order, found along one chain that obeys it.

    That is exact for chains and for layered orders. For others it is near enough to place a grid,
    whose error is measured anyway. Members that are not `real` are padding.
    """
    origin = locations[0]
    equal = below & below.T
    pooled = jnp.sum(equal * (weights * real)[:, None], axis=0)
    values = jnp.sum(equal * (weights * real * (locations - origin))[:, None], axis=0) / pooled
    weights = pooled / equal.sum(axis=0)

    ceiling = jnp.min(jnp.where(below, values, jnp.inf), axis=1)
    floor = jnp.max(jnp.where(below.T, values, -jnp.inf), axis=1)
    place, height = floor + ceiling, below.sum(axis=0) * len(below) + jnp.arange(len(below))
    earlier = (place[:, None] < place) | (place[:, None] == place) & (height[:, None] < height)
    at_rank = earlier.sum(axis=0)[:, None] == jnp.arange(len(below))
    ranked_weights = jnp.sum(at_rank * weights[:, None], axis=0)
    ranked_sums = jnp.sum(at_rank * (weights * values)[:, None], axis=0)

    onward = jnp.triu(jnp.ones_like(below))
    runs = jnp.cumsum(onward * ranked_sums, axis=1) / jnp.cumsum(onward * ranked_weights, axis=1)
    least = jax.lax.cummin(jnp.where(onward, runs, jnp.inf), axis=1, reverse=True)
    fitted = jnp.max(jnp.where(onward, least, -jnp.inf), axis=0)
    return origin + jnp.sum(at_rank * fitted, axis=1)


def graded_grid(
    centres: Array, widths: Array, shares: Array, lowest: Array, highest: Array, points: int
) -> tuple[Array, Array]:
    """Points whose spacing grows with the distance from each (windows, lanes) centre.

    Also says whether there are enough of them not to step over a window.
    """
    cores = CORE * widths
    lengths = jnp.log((1 + (centres - lowest) / cores) * (1 + (highest - centres) / cores))
    stride = jnp.sum(shares * lengths, axis=0) / (points - 1)

    def spacing(x: Array) -> Array:
        return stride / jnp.sum(shares / (cores + jnp.abs(x - centres)), axis=0)

    def advance(x: Array, _: None) -> tuple[Array, Array]:
        return x + spacing(x + spacing(x) / 2), x

    return jax.lax.scan(advance, lowest, length=points)[1], stride < 1
