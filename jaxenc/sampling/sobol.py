"""Sobol' points as 32-bit words, which a random XOR makes uniform without spoiling their spread."""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray


@lru_cache(maxsize=64)
def words(dimensions: int, block: int, size: int) -> NDArray[np.uint32]:
    """The (size, dimensions) points in one block of a fixed sequence; `size` is a power of 2."""
    if dimensions < 2:  # the first dimension counts backwards in binary, and spares a slow import
        index, bits = np.arange(block * size, (block + 1) * size, dtype=np.uint32), np.arange(32)
        mirrored = ((index[:, None] >> bits & 1) << bits[::-1]).sum(axis=1).astype(np.uint32)
        return mirrored[:, None][:, :dimensions]
    from scipy.stats.qmc import Sobol

    sequence = Sobol(dimensions, rng=0)
    if block:
        sequence.fast_forward(block * size)
    return (sequence.random(size) * 2.0**32).astype(np.uint32)


def uniforms(points: Any, shifts: Any) -> Any:
    """In (0, 1), for NumPy or JAX arrays of words."""
    return ((points ^ shifts).astype(np.float64) + 0.5) * 2.0**-32


def normals(block: int, size: int, shifts: NDArray[np.uint32]) -> NDArray[np.float64]:
    """(..., size, dimensions) standard normals, for (..., dimensions) shifts."""
    from scipy.special import ndtri

    return ndtri(uniforms(words(shifts.shape[-1], block, size), shifts[..., None, :]))
