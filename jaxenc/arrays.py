"""One kernel, two libraries.

Compiling an integrator takes seconds, and one analysis needs milliseconds of it. So the integrators
ask `library_of` for their functions: given NumPy arrays they just run, and under `jax.jit` the same
lines compile for a large batch.
"""

from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

COMPILED_FROM = 1024  # items in a batch


def library_of(array: Any) -> Any:
    return _JAX if isinstance(array, jax.Array) else _NUMPY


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
    lgamma = staticmethod(jax.lax.lgamma)
    erfc = staticmethod(jax.lax.erfc)

    def __getattr__(self, name: str) -> Any:
        return getattr(jnp, name)

    def ndtri(self, x: Any) -> Any:
        return jax.scipy.special.ndtri(x)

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
    running_log_sum = staticmethod(np.logaddexp.accumulate)

    def __getattr__(self, name: str) -> Any:
        special = {"erfc": "erfc", "ndtri": "ndtri", "lgamma": "gammaln"}.get(name)
        value = getattr(import_module("scipy.special"), special) if special else getattr(np, name)
        setattr(self, name, value)
        return value

    def overwrite(self, array: Any, index: Any, values: Any) -> Any:
        array[index] = values
        return array

    def iterate(self, advance: Callable[[Any], Any], first: Any, count: int) -> Any:
        values = [first]
        while len(values) < count:
            values.append(advance(values[-1]))
        return tuple(map(np.array, zip(*values, strict=True)))

    def fori_loop(self, first: int, end: int, body: Callable[[Any, Any], Any], state: Any) -> Any:
        for index in range(first, end):
            state = body(index, state)
        return state

    def while_loop(self, goes_on: Callable, body: Callable, state: Any) -> Any:
        while goes_on(state):
            state = body(state)
        return state

    def switch(self, index: int, branches: Sequence[Callable[..., Any]], *operands: Any) -> Any:
        return branches[index](*operands)


_JAX, _NUMPY = _Jax(), _NumPy()
