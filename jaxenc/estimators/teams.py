"""Sharing draws out among threads. No size depends on the cores, so the draws do not either."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from jaxenc.arrays import jax_library, run

GROUPS = 128  # independent groups of draws, whose spread gives the standard error


def work_of(distribution: Any) -> float:
    """The cost of a draw, in plain draws: those of a four-group ANOVA."""
    return getattr(distribution, "work", 1.0)


def side_by_side(
    kernel: Callable[..., Any], compiled: bool, *teams: Sequence, **static: Any
) -> list:
    """`run` for each team's arguments, on threads."""
    call: Callable[..., Any] = partial(run, kernel, compiled, **static)
    if len(teams[0]) == 1:
        return list(map(call, *teams))
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return list(pool.map(jax_library().on_this_device(call) if compiled else call, *teams))
