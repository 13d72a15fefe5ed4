"""A NumPyro model with its arrays as arguments, so that new data compile nothing."""

from collections.abc import Callable
from dataclasses import dataclass, field
from hashlib import sha256
from typing import Any

import jax
import numpy as np
from jax import Array
from jax.tree_util import Partial
from numpyro import handlers
from numpyro.infer.util import log_density

KEY = jax.ShapeDtypeStruct((2,), np.uint32)


@dataclass(frozen=True)
class Program:
    """Known by what it computes, since one function changes with the globals that it reads."""

    fingerprint: bytes
    run: Callable[..., Any] = field(compare=False)

    def __call__(self, *arrays: Any) -> Any:
        return self.run(*arrays)


def bind(model_fn: Callable[..., Any], args: tuple, kwargs: dict[str, Any]) -> Partial:
    """The model as a pytree of its arrays, to be called without arguments."""
    leaves, structure = jax.tree.flatten((args, kwargs))
    arrays = {place: leaf for place, leaf in enumerate(leaves) if _is_array(leaf)}
    others = [None if place in arrays else leaf for place, leaf in enumerate(leaves)]

    def run(arrays: dict[int, Any]) -> Any:
        filled = [arrays.get(place, other) for place, other in enumerate(others)]
        args, kwargs = jax.tree.unflatten(structure, filled)
        return model_fn(*args, **kwargs)

    try:
        return _fingerprinted(run, arrays)
    except Exception:  # it needs their values, as in len(np.unique(g)); any other fault recurs
        return _fingerprinted(lambda: model_fn(*args, **kwargs))


def _is_array(leaf: Any) -> bool:
    return isinstance(leaf, Array) or (type(leaf) is np.ndarray and leaf.dtype.kind in "biuf")


def _fingerprinted(run: Callable[..., Any], *arrays: Any) -> Partial:
    def draw_and_weigh(key: Array, *arrays: Any) -> Any:
        density, trace = log_density(handlers.seed(run, key), arrays, {}, {})
        return density, {name: site["value"] for name, site in trace.items()}

    code = jax.jit(draw_and_weigh).lower(KEY, *arrays).as_text()
    return Partial(Program(sha256(code.encode()).digest(), run), *arrays)
