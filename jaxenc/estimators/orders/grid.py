"""Where to integrate: data that contradict an order put its mass far from the posterior's."""

from typing import Any

import numpy as np

from jaxenc.arrays import library_of

CORE = 2.0  # within this many widths of a centre, the spacing is about even


def isotonic(below: Any, down_sets: Any, real: Any, locations: Any, weights: Any) -> Any:
    """The weighted least-squares fit under an order: fix the down-set of least mean, and repeat.

    Members that are not `real` are padding. Without a list of `down_sets`, likely ones are guessed.
    """
    xp, size = library_of(locations), len(below)
    values = (locations - locations[0]).reshape(size, -1)
    weights = weights.reshape(size, -1) * real[:, None]
    sets = _likely_down_sets(below, values) if down_sets is None else down_sets

    def times(matrix: Any, columns: Any) -> Any:
        return matrix @ columns if matrix.ndim == 2 else xp.sum(matrix * columns, axis=1)

    def fix_lowest(state: tuple[Any, Any]) -> tuple[Any, Any]:
        fitted, is_open = state
        totals = times(sets, weights * is_open)
        means = xp.where(
            totals > 0,
            times(sets, weights * is_open * values) / xp.where(totals > 0, totals, 1),
            np.inf,
        )
        least = means.min(axis=0)
        chosen = is_open & (times(sets.swapaxes(0, 1), 1.0 * (means == least)) > 0)
        return xp.where(chosen, least, fitted), is_open & ~chosen & xp.isfinite(least)

    start = values, xp.ones(values.shape, bool)
    fitted, _ = xp.while_loop(lambda state: state[1].any(), fix_lowest, start)
    return locations[0] + fitted.reshape(locations.shape)


def _likely_down_sets(below: Any, values: Any) -> Any:
    """(sets, members, columns). They suffice for layered orders, the usual ones with very many."""
    xp, height = library_of(values), below.sum(axis=0)[:, None]
    floor = xp.max(xp.where(below[..., None], values[:, None], -np.inf), axis=0)
    ceiling = xp.min(xp.where(below.T[..., None], values[:, None], np.inf), axis=0)
    place = floor + ceiling
    return 1.0 * (
        (place < place[:, None]) | (place == place[:, None]) & (height <= height[:, None])
    )


def graded_grid(
    points: int, centres: Any, widths: Any, shares: Any, lowest: Any, highest: Any
) -> tuple[Any, Any]:
    """Points whose spacing grows with the distance from each (windows, items) centre.

    Also says whether there are enough of them not to step over a window.
    """
    xp, cores = library_of(centres), CORE * widths
    lengths = xp.log((1 + (centres - lowest) / cores) * (1 + (highest - centres) / cores))
    stride = xp.sum(shares * lengths, axis=0) / (points - 1)

    def spacing(x: Any) -> Any:
        return stride / (shares / (cores + abs(x - centres))).sum(axis=0)

    def advance(state: Any, _: Any) -> Any:  # the last step tells where the middle of this one is
        step = spacing(state[0] + state[1] / 2)
        return (state[0] + step, step), state[0]

    return xp.scan(advance, (lowest, spacing(lowest)), np.arange(points))[1], stride < 1
