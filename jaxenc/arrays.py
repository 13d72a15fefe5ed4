"""One kernel, two libraries.

Compiling a kernel takes seconds, and one analysis needs milliseconds of it. So kernels ask
`library_of` for their functions: given NumPy arrays they just run, and under `jax.jit` the same
lines compile for a large job.
"""

from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

COMPILED_FROM = 1024  # items in a batch
Array = Any  # of NumPy or of JAX
Floats = NDArray[np.float64]


def library_of(*arrays: Any) -> Any:
    for array in arrays:
        if not isinstance(array, np.ndarray) and isinstance(array, jax.Array):  # the first is quick
            return _JAX
    return _NUMPY


def run(kernel: Callable[..., Any], compiled: bool, *arrays: Any, **static: Any) -> Any:
    """Call a function that is decorated with `jax.jit`, with or without compiling it."""
    if compiled:
        return kernel(*arrays, **static)
    with np.errstate(all="ignore"):
        return kernel.__wrapped__(*jax.tree.map(np.asarray, arrays), **static)  # type: ignore[attr-defined]


class _Jax:
    fori_loop = staticmethod(jax.lax.fori_loop)
    while_loop = staticmethod(jax.lax.while_loop)
    switch = staticmethod(jax.lax.switch)
    cond = staticmethod(jax.lax.cond)
    rsqrt = staticmethod(jax.lax.rsqrt)
    gammaln = staticmethod(jax.lax.lgamma)
    erf = staticmethod(jax.lax.erf)
    erfc = staticmethod(jax.lax.erfc)

    def __getattr__(self, name: str) -> Any:
        return getattr(jnp, name)

    def ndtri(self, x: Any) -> Any:
        return jax.scipy.special.ndtri(x)

    def log_ndtr(self, x: Any) -> Any:
        return jax.scipy.special.log_ndtr(x)

    def pick(self, table: Any, index: Any) -> Any:
        """Rows of a table. With no check of the bounds, this vectorises."""
        return table.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)

    def kept(self, value: Any) -> Any:
        """A value computed once. On a CPU, XLA repeats it for each reader, unless in a branch."""
        if jax.default_backend() != "cpu":
            return value
        always = jax.lax.optimization_barrier(True)
        return jax.lax.cond(always, lambda: value, lambda: jnp.zeros_like(value))

    def sum_of_rows(self, rows: Any) -> Any:
        """On a CPU, XLA's own reduction over the first axis is several times slower."""
        if len(rows) <= 12:
            return sum(rows[1:], rows[0])
        return self.matmul(jnp.ones(len(rows), rows.dtype), rows)

    def matmul(self, left: Any, right: Any) -> Any:
        """On a GPU, float32 products would otherwise keep only three digits."""
        return jnp.matmul(left, right, precision="highest")

    def stack_flags(self, flags: Sequence[Any], size: int) -> Any:
        """Rows of 0 and 1, by way of the bits of a word, so that one pass sets 31 of them."""
        rows = []
        for first in range(0, len(flags), 31):
            some = flags[first : first + 31]
            bits = [jnp.where(flag, np.int32(1 << i), np.int32(0)) for i, flag in enumerate(some)]
            word = self.kept(sum(bits, jnp.zeros(size, np.int32)))
            rows.append(word >> np.arange(len(some), dtype=np.int32)[:, None] & 1)
        return jnp.concatenate(rows)

    def quick_log(self, x: Any) -> Any:
        """Good to seven digits. XLA vectorises a log in float32 only, at five times the speed."""
        return jnp.log(x.astype(np.float32)).astype(x.dtype)

    def overwrite(self, array: Any, index: Any, values: Any) -> Any:
        """The array with some entries replaced. The argument must not be used again."""
        return array.at[index].set(values)

    def iterate(self, advance: Callable[[Any], Any], first: Any, count: int) -> Any:
        """The first `count` values of each part of a tuple."""
        return jax.lax.scan(lambda x, _: (advance(x), x), first, length=count)[1]

    def running_log_sum(self, array: Any) -> Any:
        _, rest = jax.lax.scan(lambda a, b: (jnp.logaddexp(a, b),) * 2, array[0], array[1:])
        return jnp.concatenate([array[:1], rest])


class _NumPy:
    quick_log = np.log
    sum_of_rows = np.add.reduce
    running_log_sum = staticmethod(np.logaddexp.accumulate)

    def __getattr__(self, name: str) -> Any:
        home = np if hasattr(np, name) else import_module("scipy.special")
        setattr(self, name, getattr(home, name))
        return getattr(home, name)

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

    def iterate(self, advance: Callable[[Any], Any], first: Any, count: int) -> Any:
        values = [first]
        while len(values) < count:
            values.append(advance(values[-1]))
        return tuple(map(np.array, zip(*values, strict=True)))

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


_JAX, _NUMPY = _Jax(), _NumPy()
