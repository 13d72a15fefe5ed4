"""A user's own data generator: a JAX function from a key and a cell's values to one outcome."""

import inspect
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import jax
import numpy as np

from jaxenc import limits
from jaxenc.arrays import Floats, run
from jaxenc.batch import concatenate, in_lanes
from jaxenc.errors import InputError
from jaxenc.sampling.variates import keys
from jaxenc.studies.designs.base import Design

VALUES_AT_ONCE = 2**21


def own_keys(generator: Callable[..., Any] | None) -> list[str]:
    """The arguments after the random key, which the grid may set."""
    return list(inspect.signature(generator).parameters)[1:] if generator else []


class OwnGenerator:
    """Stands in for a design's `simulate` and `outcome`."""

    def __init__(self, generator: Callable[..., Any], design: Design, values: Mapping[str, Any]):
        limits.require_within(design.outcome_size, limits.SIMULATED_VALUES, "rows to generate")
        arguments = {key: values[key] for key in own_keys(generator) if key in values}
        try:
            inspect.signature(generator).bind(None, **arguments)
        except TypeError as error:
            raise InputError(
                f"The generator takes a key and then keys of the grid: {error}."
            ) from None
        one = partial(generator, **arguments)
        self._design = design
        self._lanes = int(np.clip(VALUES_AT_ONCE // design.outcome_size, 1, design.blocks[0]))
        self._kernel = jax.vmap(
            lambda words: one(jax.random.wrap_key_data(words, impl="threefry2x32"))
        )

    def fingerprint(self) -> str:
        """Changes when the generator does, so that old chunks are not taken for new ones."""
        outcomes = self._outcomes(keys((0,), self._lanes))
        weights = np.random.default_rng(0).normal(size=outcomes.shape)
        # Rounded, because devices differ in the last digits.
        return f"{np.nansum(weights * outcomes):.4g} {np.nansum(outcomes):.4g}"

    def simulate(self, random: np.random.Generator, count: int) -> Any:
        words = self._keys(random, count)
        step = max(1, VALUES_AT_ONCE // self._design.outcome_size)
        parts = (self._outcomes(words[start : start + step]) for start in range(0, count, step))
        return concatenate([self._design.reduce(outcomes) for outcomes in parts])

    def outcome(self, random: np.random.Generator, count: int, item: int) -> Floats:
        return self._outcomes(self._keys(random, count)[[item]])[0]

    @staticmethod
    def _keys(random: np.random.Generator, count: int) -> np.ndarray:
        return random.integers(2**32, size=(count, 2), dtype=np.uint32)

    def _outcomes(self, words: np.ndarray) -> Floats:
        outcomes = in_lanes(partial(run, self._kernel, True), self._lanes, words)
        if not isinstance(outcomes, np.ndarray) or outcomes[0].size != self._design.outcome_size:
            raise InputError(
                f"The generator returned {jax.tree.map(lambda leaf: leaf.shape[1:], outcomes)}; "
                f"this cell needs one array of {self._design.outcome_size:,} values."
            )
        outcomes = outcomes.reshape(len(words), -1).astype(float)
        # An infinite value must fail its replicate, and not pass for a missing one.
        outcomes[np.isinf(outcomes).any(axis=1)] = np.nan
        return outcomes
