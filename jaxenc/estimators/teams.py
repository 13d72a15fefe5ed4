"""Sharing draws out among threads. No size depends on the cores, so the draws do not either."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax

GROUPS = 128  # independent groups of draws, whose spread gives the standard error


def work_of(distribution: Any) -> float:
    """The cost of a draw, in plain draws: those of a four-group ANOVA."""
    return getattr(distribution, "work", 1.0)


def device_width() -> int:
    """How many times more chains than a CPU's thread the device needs, to be kept busy."""
    return 1 if jax.default_backend() == "cpu" else 128


def side_by_side(function: Callable[..., Any], *arguments: Sequence[Any]) -> list[Any]:
    """`map` on threads, each of which inherits the caller's JAX settings."""
    device = jax.default_device.value

    def call(*parts: Any) -> Any:
        with jax.enable_x64(True), jax.default_device(device):
            return jax.block_until_ready(function(*parts))

    if len(arguments[0]) == 1:
        return list(map(call, *arguments))
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return list(pool.map(call, *arguments))
