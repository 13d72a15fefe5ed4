"""The recursion's integrals, on logs, so that a mass of exp(-4000) is as good as any."""

from typing import Any

from jaxenc.arrays import library_of


def run(steps: Any, length: Any, registers: Any, gaps: Any) -> Any:
    """The log mass (nodes, items) from (registers, points, nodes, items) log densities."""
    xp = library_of(registers)
    operations = (lambda a, b: running_integral(a + b, gaps), xp.add, xp.logaddexp)

    def execute(number: Any, registers: Any) -> Any:
        operation, left, right, target = steps[number]
        result = xp.switch(operation, operations, registers[left], registers[right])
        return xp.overwrite(registers, target, result)

    return xp.fori_loop(0, length, execute, registers)[steps[length - 1, 3], -1]


def running_integral(logs: Any, gaps: Any) -> Any:
    """The log of the integral of exp(logs) up to each point, to fourth order.

    Between points the integrand is an exponential, which is exact however steep it is, times a
    correction for the curvature of its log.
    """
    xp = library_of(logs)
    rises = logs[1:] - logs[:-1]
    slopes = rises * (1 / gaps)
    bends = (slopes[:-1] - slopes[1:]) * (1 / (gaps[:-1] + gaps[1:]))
    bends = xp.concatenate([bends[:1], bends, bends[-1:]])
    bulges = (bends[:-1] + bends[1:]) * (gaps**2 / 2)
    pieces = xp.maximum(logs[1:], logs[:-1]) + xp.log(gaps * _mean_height(abs(rises), bulges))
    tail = logs[:1] - xp.log(xp.maximum(slopes[:1], 1 / gaps[:1]))
    return xp.running_log_sum(xp.concatenate([tail, pieces]))


def _mean_height(fall: Any, bulge: Any) -> Any:
    """The mean over t in (0, 1) of exp(bulge * t * (1 - t) - fall * t)."""
    xp = library_of(fall)
    gentle, square, inverse, end = fall < 0.5, fall**2, 1 / xp.maximum(fall, 0.5), xp.exp(-fall)
    series = (1 + end) / 2 * (1 + square * (square / 123 - 1 / 12))
    straight = xp.where(gentle, series, (1 - end) * inverse)
    # The mean of t(1 - t) under the straight exponential.
    middle = xp.where(gentle, 1 / 6 - square / 362, ((1 + end) / straight - 2) * inverse**2)
    lift = xp.clip(bulge * middle, -0.5, 2)
    return straight * (1 + lift * (1 + 0.6 * lift))
