"""The paper's estimator: the share of drawn vectors that lie in a region."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike, NDArray

from jaxenc.batch import map_items, size_of, take
from jaxenc.distributions.base import Narrowable, Sampler, sampler_of
from jaxenc.estimators.base import Flag, Goal, Mass, Method
from jaxenc.estimators.chains import GROUPS, chains_for, side_by_side, start_chains, work_of
from jaxenc.estimators.uncertain import Uncertain
from jaxenc.hypotheses.kernel import inside
from jaxenc.hypotheses.region import Region
from jaxenc.sampling import variates

LANES = 8
WORK_PER_CALL = {"cpu": 2**23}  # a fraction of a second, for Ctrl-C; int32 counts cannot overflow
MOST_EMPTY_CALLS = 20  # before a sampler that gives no valid draw has failed
MOST_KERNELS = 4  # each takes as long to compile as a few million draws
Counts = NDArray[np.int64]


def count(
    distribution: Sampler,
    regions: Sequence[Region],
    goal: Goal,
    *,
    worth: float = np.inf,
    both_sides: bool = False,
) -> list[Mass]:
    """Count all the regions on the same draws, until each has met the goal.

    A mass that would need more than `worth` plain draws is left as it stands, for another
    estimator. With `both_sides`, complements are to reach the precision too.
    """
    if isinstance(distribution, Narrowable):
        if _are_cheaper_apart(distribution, regions):
            options: dict[str, Any] = {"worth": worth, "both_sides": both_sides}
            goals = map(goal.with_stream, range(len(regions)))
            return [
                count(distribution, [r], g, **options)[0]
                for r, g in zip(regions, goals, strict=True)
            ]
        distribution = distribution.narrow(regions)
    distribution, size = sampler_of(distribution), size_of(distribution)
    lanes = 1 if size == 1 else LANES
    tallies = []
    for first in range(0, size, lanes):
        items = np.minimum(np.arange(first, first + lanes), size - 1)
        batch, own = take(distribution, items), goal.with_stream(first)
        tallies.append(_tally(batch, tuple(regions), own, worth, both_sides))
    hits, draws, times, converged = (
        np.concatenate(part)[:size] for part in zip(*tallies, strict=True)
    )
    source = object()
    flags = np.where(converged, 0, Flag.NOT_CONVERGED)
    return [mass_of_hits(row, draws, times, source, flags) for row in hits.swapaxes(0, 1)]


def _are_cheaper_apart(distribution: Narrowable, regions: Sequence[Region]) -> bool:
    """Together, regions on different factors of a table need all the cells of their product."""
    if not 1 < len(regions) <= MOST_KERNELS:
        return False
    apart = sum(work_of(distribution.narrow([region])) for region in regions)
    return 4 * apart < work_of(distribution.narrow(regions))


def mass_of_hits(
    hits: Counts, draws: Counts, autocorrelation_time: ArrayLike, source: object, flags: Any = 0
) -> Mass:
    """A mass from (items, groups) counts in independent groups of draws.

    Counts on the same draws share a `source`. With no hit, or no miss, the value is the one-sided
    95% bound for as many independent draws as these are worth.
    """
    found, total = hits.sum(axis=1), draws.sum(axis=1)
    share = found / total
    groups = np.count_nonzero(draws, axis=1)
    scale = np.sqrt(groups / np.maximum(groups - 1, 1)) / np.maximum(found, 1)
    loadings = (hits - share[:, None] * draws) * scale[:, None]

    log_clear = np.log(0.05) / np.maximum(total / np.asarray(autocorrelation_time), 1)
    unseen = -np.expm1(log_clear)
    no_hit, no_miss = found == 0, found == total
    value = np.where(no_miss, log_clear, np.log(np.where(no_hit, unseen, share)))
    bound = Uncertain.with_error(np.zeros_like(value), no_hit + no_miss * unseen / (1 - unseen))
    flags = flags | no_hit * int(Flag.UPPER_BOUND) | no_miss * int(Flag.LOWER_BOUND)
    return Mass.of(Uncertain(value, {source: loadings}) + bound, Method.COUNT, total, flags)


def _tally(
    batch: Sampler,
    regions: tuple[Region, ...],
    goal: Goal,
    worth: float,
    both_sides: bool,
) -> tuple[Counts, Counts, NDArray, NDArray]:
    """Hits (items, regions, groups), valid draws (items, groups), and how the chains started."""
    work, (teams, chains) = work_of(batch), chains_for(batch)
    keys = variates.keys(goal.seed, teams * size_of(batch)).reshape(teams, -1, 2)
    states, agreed, times = zip(
        *side_by_side(partial(start_chains, batch, chains=chains), keys), strict=True
    )
    usable = np.all(agreed, axis=0)
    counts = np.zeros((len(usable), len(regions) + 1, GROUPS), np.int64)
    budget = goal.draws or max(goal.max_draws / work, 2)
    wanted = goal.draws or min(max(2 / goal.precision**2, 16 * GROUPS), budget)
    most_steps = WORK_PER_CALL.get(jax.default_backend(), 2**31) / (chains * len(usable) * work)
    done = call = 0
    while done < wanted and usable.any():
        steps = math.ceil(min((wanted - done) / (teams * chains), most_steps))
        active = math.ceil((wanted - done) / steps) - chains * np.arange(teams)
        call += 1
        advance = partial(_advance, batch, call=call, steps=steps, regions=regions, chains=chains)
        states, new = zip(*side_by_side(advance, keys, states, active), strict=True)
        counts += np.sum(new, axis=0)
        valid = counts[:, -1].sum(axis=1)
        usable &= (valid > 0) | (call < MOST_EMPTY_CALLS)
        done = valid[usable].min(initial=2**62)
        if goal.draws is None and done >= wanted and usable.any():
            needed = _draws_needed(counts[usable], goal.precision, both_sides)
            needed = needed[needed * work <= worth].max(initial=0)
            wanted = min(1.05 * needed, 16 * done, budget) if needed > done else done
        goal.progress(min(done / wanted, 1.0))
    counts[~usable, -1, 0] += 1  # so that failed items divide by something
    return counts[:, :-1], counts[:, -1], np.max(times, axis=0), usable


def _draws_needed(counts: Counts, precision: float, both_sides: bool) -> NDArray:
    """The draws that each mass would take, supposing one hit where there is none yet."""
    hits, draws = counts[:, :-1], counts[:, -1:]
    found, total = hits.sum(axis=2), draws.sum(axis=2)
    variance = np.square(hits - (found / total)[..., None] * draws).sum(axis=2)
    variance = np.maximum(variance * GROUPS / (GROUPS - 1), 1)
    sides = np.stack([found, total - found] if both_sides else [found])
    return total * variance / (np.maximum(sides, 1) * precision) ** 2


@partial(jax.jit, static_argnames=("regions", "chains"))
def _advance(
    batch: Sampler,
    keys: Array,
    state: Any,
    active: int,
    call: int,
    steps: int,
    regions: tuple[Region, ...],
    chains: int,
) -> tuple[Any, Array]:
    """Draw, check and count in one loop. Only the first `active` chains are counted."""

    def advance(distribution: Sampler, words: Array, state: Any) -> tuple[Any, Array]:
        key = jax.random.fold_in(variates.as_key(words), call)

        def sweep(step: Array, carry: tuple[Any, Array]) -> tuple[Any, Array]:
            state, counts = carry
            state, vectors, valid = distribution.step(jax.random.fold_in(key, step), state, chains)
            found = [inside(region, vectors.margin) & valid for region in regions] + [valid]
            return state, counts + _as_rows(found, chains)

        zeros = jnp.zeros((len(regions) + 1, chains), jnp.int32)
        state, counts = jax.lax.fori_loop(0, steps, sweep, (state, zeros))
        counted = counts * (jnp.arange(chains) < active)
        return state, counted.reshape(len(counts), -1, GROUPS).sum(axis=1)

    return map_items(advance, batch, keys, state)


def _as_rows(flags: list[Any], chains: int) -> Array:
    """Flags stacked by way of the bits of a word, so that one pass over the vectors sets 31."""
    rows = []
    for first in range(0, len(flags), 31):
        some = flags[first : first + 31]
        bits = [jnp.where(flag, np.int32(1 << i), np.int32(0)) for i, flag in enumerate(some)]
        word = variates.kept(sum(bits, jnp.zeros(chains, jnp.int32)))
        rows.append(word >> np.arange(len(some), dtype=np.int32)[:, None] & 1)
    return jnp.concatenate(rows)
