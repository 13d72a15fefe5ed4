"""Batches: pytrees whose arrays all have one leading axis, with an item for each data set.

One analysis is a batch of one. Kernels are written for a single item and mapped over a batch.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from jaxenc.arrays import jax_library, library_of
from jaxenc.trees import arrays_in, map_arrays

Tree = TypeVar("Tree")


def size_of(batch: Any) -> int:
    return len(arrays_in(batch)[0])


def take(batch: Tree, items: Any) -> Tree:
    return map_arrays(lambda leaf: leaf[items], batch)


def put(batch: Tree, items: Any, new: Tree) -> Tree:
    """A copy of a batch with some items replaced."""

    def replaced(leaf: np.ndarray, values: np.ndarray) -> np.ndarray:
        copy = np.array(leaf)
        copy[items] = values
        return copy

    return map_arrays(replaced, batch, new)


def items_last(batch: Tree) -> Tree:
    """With the items on the last axis, arithmetic on many small problems is vectorised."""
    return map_arrays(lambda leaf: leaf.transpose(*range(1, leaf.ndim), 0), batch)


def stack(items: list[Tree]) -> Tree:
    return map_arrays(lambda *leaves: np.stack(leaves), *items)


def concatenate(batches: list[Tree]) -> Tree:
    return map_arrays(lambda *leaves: np.concatenate(leaves), *batches)


def repeat(batch: Tree, size: int) -> Tree:
    """A batch of one as `size` equal items; a batch of that size as it is."""
    return map_arrays(lambda leaf: np.broadcast_to(leaf, (size, *leaf.shape[1:])), batch)


def in_lanes(kernel: Callable[..., Tree], lanes: int, *batches: Any) -> Tree:
    """Run a mapped kernel on `lanes` items at a time, so that it compiles for one shape only."""
    size = size_of(batches)
    if size == lanes:
        return map_arrays(np.array, kernel(*batches))
    padded = np.minimum(np.arange(-(-size // lanes) * lanes), size - 1)
    results = [kernel(*take(batches, items)) for items in padded.reshape(-1, lanes)]
    return take(concatenate(results), slice(size))


def map_items(kernel: Callable[..., Tree], *batches: Any) -> Tree:
    """Kernel: `vmap`, except that a lone item needs no JAX, and keeps its `cond`s as branches."""
    if size_of(batches) > 1:
        return jax_library().vmap(kernel)(*batches)
    return map_arrays(lambda leaf: library_of(leaf).asarray(leaf)[None], kernel(*take(batches, 0)))
