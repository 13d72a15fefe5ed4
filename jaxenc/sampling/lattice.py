"""An extensible lattice in 32-bit words, which a random shift makes uniform but leaves even.

Hickernell, Hong, L'Ecuyer & Lemieux (2000) give the multiplier. Folding the shifted points back on
themselves makes any integrand periodic, which is what a lattice integrates best.
"""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jaxenc.arrays import library_of

MULTIPLIER = 1267


@lru_cache(maxsize=64)
def words(dimensions: int, block: int, size: int) -> NDArray[np.uint32]:
    """The (size, dimensions) points in one block of the sequence; `size` is a power of 2."""
    index, bits = np.arange(block * size, (block + 1) * size, dtype=np.uint32), np.arange(32)
    mirrored = ((index[:, None] >> bits & 1) << bits[::-1]).sum(axis=1).astype(np.uint32)
    powers = [pow(MULTIPLIER, power, 2**32) for power in range(dimensions)]
    return mirrored[:, None] * np.array(powers, np.uint32)


def uniforms(points: Any, shifts: Any) -> Any:
    """In (0, 1), for NumPy or JAX arrays of words."""
    return abs((points + shifts).astype(np.int32) + np.float64(0.5)) * 2.0**-31


def normals(block: int, size: int, shifts: NDArray[np.uint32]) -> NDArray[np.float64]:
    """(..., size, dimensions), for (..., dimensions) shifts. Unfolded, for integrands that fade."""
    shifted = words(shifts.shape[-1], block, size) + shifts[..., None, :]
    return library_of(shifts).ndtri((shifted + 0.5) * 2.0**-32)
