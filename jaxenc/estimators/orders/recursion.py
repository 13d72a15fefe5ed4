"""The recursion's integrals, on logs, so that a mass of exp(-4000) is as good as any."""

import jax
import jax.numpy as jnp
from jax import Array


def run(steps: Array, length: Array, registers: Array, gaps: Array) -> Array:
    """The log mass (nodes, lanes) from (registers, points, nodes, lanes) log densities."""
    operations = (lambda a, b: running_integral(a + b, gaps), jnp.add, jnp.logaddexp)

    def execute(number: Array, registers: Array) -> Array:
        operation, left, right, target = steps[number]
        result = jax.lax.switch(operation, operations, registers[left], registers[right])
        return registers.at[target].set(result)

    return jax.lax.fori_loop(0, length, execute, registers)[steps[length - 1, 3], -1]


def running_integral(logs: Array, gaps: Array) -> Array:
    """The log of the integral of exp(logs) up to each point, to fourth order.

    Between points the integrand is an exponential, which is exact however steep it is, times a
    correction for the curvature of its log.
    """
    rises = logs[1:] - logs[:-1]
    slopes = rises / gaps
    bends = (slopes[:-1] - slopes[1:]) / (gaps[:-1] + gaps[1:])
    bends = jnp.concatenate([bends[:1], bends, bends[-1:]])
    bulges = (bends[:-1] + bends[1:]) * gaps**2 / 2

    def advance(carry: tuple[Array, ...], interval: tuple[Array, ...]) -> tuple[tuple, Array]:
        # The total and the heights are relative to the highest point so far.
        peak, total, height = carry
        log, rise, bulge, gap = interval
        ratio = jnp.exp(-jnp.abs(log - peak))
        decay, new_height = jnp.where(log > peak, ratio, 1), jnp.where(log > peak, 1, ratio)
        total = total * decay + gap * _mean_height(height * decay, new_height, rise, bulge)
        peak = jnp.maximum(peak, log)
        return (peak, total, new_height), peak + jnp.log(total)

    tail = 1 / jnp.maximum(slopes[0], 1 / gaps[0])
    start = logs[0], tail, jnp.ones_like(tail)
    _, totals = jax.lax.scan(advance, start, (logs[1:], rises, bulges, gaps))
    return jnp.concatenate([(logs[0] + jnp.log(tail))[None], totals])


def _mean_height(left: Array, right: Array, rise: Array, bulge: Array) -> Array:
    """The mean over t in (0, 1) of left * exp(rise * t + bulge * t * (1 - t))."""
    gentle, square = jnp.abs(rise) < 0.5, rise**2
    inverse = 1 / rise
    straight = jnp.where(
        gentle,
        (left + right) / 2 * (1 + square * (-1 / 12 + square / 123)),
        (right - left) * inverse,
    )
    middle = jnp.where(
        gentle, 1 / 6 - square / 362, ((left + right) / (straight + 1e-35) - 2) * inverse**2
    )
    lift = jnp.clip(bulge * middle, -0.5, 2)
    return straight * (1 + lift * (1 + 0.6 * lift))
