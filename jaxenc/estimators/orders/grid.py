"""Where to integrate: data that contradict an order put its mass far from the posterior's."""

from typing import Any

import numpy as np

from jaxenc.arrays import library_of

CORE = 2.0  # within this many widths of a centre, the spacing is about even


def isotonic(below: Any, real: Any, locations: Any, weights: Any) -> Any:
    """The weighted least-squares fit under a partial order, found along one chain that obeys it.

    That is exact for chains and for layered orders. For others it is near enough to place a grid,
    whose error is measured anyway. Members that are not `real` are padding.
    """
    xp, shape, size = library_of(locations), locations.shape, len(below)
    origin, rank = locations[0], np.arange(size)[:, None]
    values, weights = (locations - origin).reshape(size, -1), weights.reshape(size, -1)
    below, above = below[..., None], below.T[..., None]

    def sum_where(chosen: Any, terms: Any) -> Any:
        return xp.sum(xp.where(chosen, terms[:, None], 0), axis=0)

    equal = below & above & real[:, None, None]
    pooled = sum_where(equal, weights)
    values = sum_where(equal, weights * values) / pooled
    weights = pooled / xp.sum(below & above, axis=0)

    floor = xp.max(xp.where(below, values[:, None], -np.inf), axis=0)
    ceiling = xp.min(xp.where(above, values[:, None], np.inf), axis=0)
    place, height = floor + ceiling, below.sum(axis=0) * size + rank
    earlier = (place[:, None] < place) | (place[:, None] == place) & (height[:, None] < height)
    at_rank = earlier.sum(axis=0, dtype=np.int32)[:, None] == rank

    # The fit at each rank is the largest, over starts, of the least mean over ends.
    started = rank[:, None] >= rank  # (end, start, 1)
    totals, sums = (
        xp.running("add", xp.where(started, sum_where(at_rank, terms)[:, None], 0))
        for terms in (weights, weights * values)
    )
    least = xp.running("minimum", xp.where(started, sums / totals, np.inf)[::-1])[::-1]
    fitted = xp.max(xp.where(started, least, -np.inf), axis=1)
    return origin + sum_where(at_rank.swapaxes(0, 1), fitted).reshape(shape)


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

    return xp.iterate(lambda x: x + spacing(x + spacing(x) / 2), lowest, points), stride < 1
