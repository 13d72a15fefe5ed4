"""JAX as a library for kernels (see `jaxenc.arrays`), with the ways round XLA's slow spots."""

import threading
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_batching import custom_vmap

from jaxenc import trees

_preparing = threading.Lock()


@lru_cache(maxsize=1024)
def _jitted(kernel: Callable[..., Any], static: tuple[str, ...]) -> Callable[..., Any]:
    return jax.jit(kernel, static_argnames=static)


_in_any_item = custom_vmap(lambda flag: flag)
_in_any_item.def_vmap(lambda _size, _batched, flags: (_in_any_item(flags.any()), False))


class Jax:
    """`jax.numpy`, and more."""

    random = jax.random
    scan = staticmethod(jax.lax.scan)
    vmap = staticmethod(jax.vmap)
    bitcast = staticmethod(jax.lax.bitcast_convert_type)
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

    def run(self, kernel: Callable[..., Any], *arrays: Any, **static: Any) -> Any:
        with _preparing:
            while trees.NEW_NODES:
                jax.tree_util.register_dataclass(trees.NEW_NODES.pop())
            jitted = _jitted(kernel, tuple(static))
        with jax.enable_x64(True):
            return jitted(*arrays, **static)

    def on_this_device(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """The function for another thread, which would not inherit this one's choice."""
        device = jax.default_device.value

        def call(*arguments: Any) -> Any:
            with jax.default_device(device):
                return jax.block_until_ready(function(*arguments))

        return call

    def width(self) -> int:
        """How many times more work than a CPU's thread the device needs, to be kept busy."""
        return 1 if jax.default_backend() == "cpu" else 128

    def in_any_item(self, flag: Any) -> Any:
        """One flag for a whole batch, so that under `vmap` a `cond` runs only one branch."""
        return _in_any_item(flag)

    def ndtri(self, x: Any) -> Any:
        return jax.scipy.special.ndtri(x)

    def log_ndtr(self, x: Any) -> Any:
        return jax.scipy.special.log_ndtr(x)

    def solve_lower(self, triangle: Any, right: Any) -> Any:
        return jax.lax.linalg.triangular_solve(triangle, right, left_side=True, lower=True)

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

    def running_log_sum(self, array: Any) -> Any:
        _, rest = jax.lax.scan(lambda a, b: (jnp.logaddexp(a, b),) * 2, array[0], array[1:])
        return jnp.concatenate([array[:1], rest])
