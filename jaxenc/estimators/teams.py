"""Sharing draws out among threads. No size depends on the cores, so the draws do not either."""

import math
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from jaxenc.arrays import jax_library, run
from jaxenc.batch import size_of
from jaxenc.sampling.numerics import power_of_two_within

GROUPS = 128  # independent groups of draws, whose spread gives the standard error
TEAMS = 8
CACHED_VALUES = 2**17  # drawn at once by a team, so that they stay in a CPU's cache
WORK_PER_CALL = 2**22  # of a team: a moment, for Ctrl-C; its int32 counts cannot overflow


def work_of(distribution: Any) -> float:
    """The cost of a draw, in plain draws: those of a four-group ANOVA."""
    return getattr(distribution, "work", 1.0)


def share_out(sampler: Any, draws: float, compiled: bool) -> tuple[int, int, int]:
    """The teams, the chains of each and their steps, for one call towards these many draws."""
    size, at_once = size_of(sampler), getattr(sampler, "at_once", GROUPS)
    room = CACHED_VALUES / (size * max(getattr(sampler, "values_per_draw", 0), 4))
    if compiled:
        width = jax_library().width()
        teams = TEAMS if width == 1 else 1
        chains = max(power_of_two_within(width * room), at_once)
    else:  # threads wait for each other unless their arrays are large; any shape will do
        width, teams = 1, 2
        rounds = teams * math.ceil(draws / (teams * 2 * room))
        chains = at_once * math.ceil(draws / (rounds * at_once))
    teams = min(math.ceil(draws / chains), teams)
    steps = min(draws / teams, width * WORK_PER_CALL / (size * work_of(sampler))) / chains
    return teams, chains, math.ceil(steps)


def side_by_side(
    kernel: Callable[..., Any], compiled: bool, *teams: Sequence, **static: Any
) -> list:
    """`run` for each team's arguments, on threads."""
    call: Callable[..., Any] = partial(run, kernel, compiled, **static)
    if len(teams[0]) == 1:
        return list(map(call, *teams))
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return list(pool.map(jax_library().on_this_device(call) if compiled else call, *teams))
