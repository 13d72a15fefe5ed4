"""One kernel, two libraries.

Importing JAX and compiling a kernel take seconds, and one analysis needs milliseconds of it. So
kernels ask `library_of` for their functions: given NumPy arrays they just run, and for a large job
`run` compiles the same lines.
"""

from collections.abc import Callable, Sequence
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jaxenc import trees

COMPILED_FROM = 1024  # items in a batch
Array = Any  # of NumPy or of JAX
Floats = NDArray[np.float64]

# glibc returns freed blocks to the system unless it has seen a larger one freed. Faulting their
# pages back in would take a third of a kernel's time.
np.empty(30 * 2**20, np.uint8)


def library_of(*arrays: Any) -> Any:
    for array in arrays:
        if not is_host(array):
            return jax_library()
    return NUMPY


def is_host(array: Any) -> bool:
    return isinstance(array, _HOST_TYPES)


@cache
def jax_library() -> Any:
    from jaxenc.compiling import Jax

    return Jax()


def run(kernel: Callable[..., Any], compiled: bool, *arrays: Any, **static: Any) -> Any:
    """Call a kernel, with or without compiling it. Each new keyword value compiles it again."""
    if compiled:
        return jax_library().run(kernel, *arrays, **static)
    with np.errstate(all="ignore"):
        return kernel(*trees.map_arrays(np.asarray, arrays), **static)


class NumPy:
    """NumPy and SciPy's special functions, with the other methods of `compiling.Jax`."""

    quick_log = np.log
    sum_of_rows = np.add.reduce
    running_log_sum = staticmethod(np.logaddexp.accumulate)

    def __getattr__(self, name: str) -> Any:
        home = np if hasattr(np, name) else import_module("scipy.special")
        setattr(self, name, getattr(home, name))
        return getattr(home, name)

    def width(self) -> int:
        return 1

    def in_any_item(self, flag: Any) -> Any:
        return flag

    def rsqrt(self, x: Any) -> Any:
        return 1 / np.sqrt(x)

    def pick(self, table: Any, index: Any) -> Any:
        return table.take(index, axis=0)

    def kept(self, value: Any) -> Any:
        return value

    def stack_flags(self, flags: Sequence[Any], size: int) -> Any:
        return np.array([np.broadcast_to(flag, size) for flag in flags])

    def overwrite(self, array: Any, index: Any, values: Any) -> Any:
        array[index] = values
        return array

    def scan(self, step: Callable, state: Any, rows: Any) -> Any:
        leaves, structure = trees.arrays_in(rows), trees.structure_of(rows)
        outputs = []
        for row in zip(*leaves, strict=True):
            state, output = step(state, structure.unflatten(row))
            outputs.append(output)
        return state, trees.map_arrays(lambda *parts: np.array(parts), *outputs)

    def fori_loop(
        self, first: int, end: int, body: Callable, state: Any, unroll: bool = False
    ) -> Any:
        for index in range(first, end):
            state = body(index, state)
        return state

    def while_loop(self, goes_on: Callable, body: Callable, state: Any) -> Any:
        while goes_on(state):
            state = body(state)
        return state

    def switch(self, index: int, branches: Sequence[Callable[..., Any]], *operands: Any) -> Any:
        return branches[index](*operands)

    def cond(self, holds: Any, if_so: Callable, if_not: Callable, *operands: Any) -> Any:
        return (if_so if holds else if_not)(*operands)


NUMPY = NumPy()
_HOST_TYPES = np.ndarray, np.generic, float, int, np.random.Generator
