"""Batches: pytrees whose arrays all have one leading axis, with an item for each data set.

One analysis is a batch of one. Kernels are written for a single item and mapped over a batch.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import numpy as np
from jax.custom_batching import custom_vmap

from jaxenc.arrays import library_of

Tree = TypeVar("Tree")


def size_of(batch: Any) -> int:
    return len(jax.tree.leaves(batch)[0])


def take(batch: Tree, items: Any) -> Tree:
    return jax.tree.map(lambda leaf: leaf[items], batch)


def put(batch: Tree, items: Any, new: Tree) -> Tree:
    """A copy of a batch with some items replaced."""

    def replaced(leaf: np.ndarray, values: np.ndarray) -> np.ndarray:
        copy = np.array(leaf)
        copy[items] = values
        return copy

    return jax.tree.map(replaced, batch, new)


def items_last(batch: Tree) -> Tree:
    """With the items on the last axis, arithmetic on many small problems is vectorised."""
    return jax.tree.map(lambda leaf: leaf.transpose(*range(1, leaf.ndim), 0), batch)


def stack(items: list[Tree]) -> Tree:
    return jax.tree.map(lambda *leaves: np.stack(leaves), *items)


def concatenate(batches: list[Tree]) -> Tree:
    return jax.tree.map(lambda *leaves: np.concatenate(leaves), *batches)


def repeat(batch: Tree, size: int) -> Tree:
    """A batch of one as `size` equal items; a batch of that size as it is."""
    return jax.tree.map(lambda leaf: np.broadcast_to(leaf, (size, *leaf.shape[1:])), batch)


def in_lanes(kernel: Callable[..., Tree], lanes: int, *batches: Any) -> Tree:
    """Run a mapped kernel on `lanes` items at a time, so that it compiles for one shape only."""
    size = size_of(batches)
    if size == lanes:
        return jax.tree.map(np.array, kernel(*batches))
    padded = np.minimum(np.arange(-(-size // lanes) * lanes), size - 1)
    results = [kernel(*take(batches, items)) for items in padded.reshape(-1, lanes)]
    return take(concatenate(results), slice(size))


def map_items(kernel: Callable[..., Tree], *batches: Any) -> Tree:
    """Kernel: `vmap`, except that a lone item needs no JAX, and keeps its `cond`s as branches."""
    if size_of(batches) > 1:
        return jax.vmap(kernel)(*batches)
    return jax.tree.map(
        lambda leaf: library_of(leaf).asarray(leaf)[None], kernel(*take(batches, 0))
    )


def in_any_item(flag: Any) -> Any:
    """Kernel: one flag for a whole batch, so that under `vmap` a `cond` runs only one branch."""
    return _in_any_item(flag) if isinstance(flag, jax.Array) else flag


_in_any_item = custom_vmap(lambda flag: flag)
_in_any_item.def_vmap(lambda _size, _batched, flags: (_in_any_item(flags.any()), False))
