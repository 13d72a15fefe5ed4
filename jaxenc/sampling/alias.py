"""Draws from a table of values by Walker's alias method, at one word and two lookups each."""

from typing import Any, NamedTuple

import numpy as np

from jaxenc.arrays import Array, library_of
from jaxenc.sampling import variates

CELLS = 512


class Alias(NamedTuple):
    """A word's low bits choose a cell, and its size one of the cell's two values."""

    limits: Any  # (CELLS,)
    values: Any  # (2 * CELLS,): each cell's own value, then that of its alias

    @staticmethod
    def of(values: np.ndarray, shares: np.ndarray) -> "Alias":
        """A batch, from (items, CELLS) arrays. A share is kept to within 2^-32."""
        kept, aliases = map(np.array, zip(*map(_level, CELLS * shares), strict=True))
        limits = np.clip(np.round(kept * 2**22) * CELLS, 0, 2**31 - 1).astype(np.int32)
        pairs = np.stack([values, np.take_along_axis(values, aliases, axis=1)], axis=2)
        return Alias(limits, pairs.reshape(len(values), -1))

    def draw(self, key: variates.Key, chains: int) -> Array:
        xp = library_of(key)  # fused with anything else, the lookups would stop it vectorising
        words = xp.kept((variates.bits(key, (chains,), np.uint32) >> 1).astype(np.int32))
        cells = words & (CELLS - 1)
        return xp.kept(xp.pick(self.values, 2 * cells + (words >= xp.pick(self.limits, cells))))


def _level(heights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """What each cell keeps of its own, and the cell that fills it up to the mean height of 1.

    The tall cells fill the short ones in turn. One that gives too much is filled by the next.
    """
    is_tall = heights >= min(heights.max(), 1)
    tall, short = np.flatnonzero(is_tall), np.flatnonzero(~is_tall)
    spare, lacking = np.cumsum(heights[tall] - 1), np.cumsum(np.append(0, 1 - heights[short]))
    kept, aliases = heights.copy(), np.empty(len(heights), int)
    aliases[short] = tall[np.searchsorted(spare[:-1], lacking[:-1], side="right")]
    kept[tall] = 1 + spare - lacking[np.searchsorted(lacking[:-1], spare)]
    aliases[tall] = np.append(tall[1:], tall[-1])
    return kept, aliases
