"""The paper's estimator: the share of drawn vectors that lie in a region."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from jaxenc.arrays import Array, library_of
from jaxenc.batch import map_items, size_of, take
from jaxenc.distributions.base import Narrowable, Sampler, needs_compiling, offers
from jaxenc.estimators.base import Flag, Goal, Mass, Method
from jaxenc.estimators.sources import MOST_TRIES, Source, source_of
from jaxenc.estimators.teams import GROUPS, share_out, side_by_side, work_of
from jaxenc.estimators.uncertain import Uncertain
from jaxenc.hypotheses.kernel import inside, margin_of
from jaxenc.hypotheses.region import Region
from jaxenc.sampling import variates

LANES = 8
# The plain draws beyond which a count is compiled. To reach a precision, that is where compiling
# first pays. A fixed number of draws is more often asked for again, so there it pays sooner.
OPEN_WORK, FIXED_WORK = 2**24, 2**21
MOST_KERNELS = 4  # each takes as long to compile as a few million draws
Counts = NDArray[np.int64]


class Worth(NamedTuple):
    """The most plain draws to spend. What needs more is left for another estimator."""

    mass: float
    complement: float


ANY_MASS = Worth(np.inf, 0)


def count(
    distribution: Any, regions: Sequence[Region], goal: Goal, worth: Worth = ANY_MASS
) -> list[Mass]:
    """Count all the regions on the same draws, until each has met the goal."""
    if offers(distribution, Narrowable):
        if _are_cheaper_apart(distribution, regions):
            goals = map(goal.with_stream, range(len(regions)))
            return [
                count(distribution, [r], g, worth)[0] for r, g in zip(regions, goals, strict=True)
            ]
        distribution = distribution.narrow(regions)
    size = size_of(distribution)
    lanes = 1 if size < LANES else LANES
    tallies = []
    for first in range(0, size, lanes):
        items = np.minimum(np.arange(first, first + lanes), size - 1)
        batch, own = take(distribution, items), goal.with_stream(first)
        tallies.append(_tally(batch, tuple(regions), own, worth))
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
    flags = flags | no_hit * Flag.UPPER_BOUND | no_miss * Flag.LOWER_BOUND
    return Mass.of(Uncertain(value, {source: loadings}) + bound, Method.COUNT, total, flags)


def _tally(
    batch: Any, regions: tuple[Region, ...], goal: Goal, worth: Worth
) -> tuple[Counts, Counts, NDArray, NDArray]:
    """Hits (items, regions, groups), valid draws (items, groups), and how the chains started."""
    work, rng = work_of(batch), variates.generator(goal.seed)
    source, support = source_of(batch, rng)
    usable = source.converged.copy()
    counts = np.zeros((len(usable), len(regions) + 1, GROUPS), np.int64)
    budget = goal.draws or max(goal.max_draws / work, 2)
    needed = wanted = goal.draws or min(max(2 / goal.precision**2, 16 * GROUPS), budget)
    long = FIXED_WORK if goal.draws else OPEN_WORK
    most_tries = MOST_TRIES * budget if goal.draws else max(2 * budget, GROUPS)
    compiled, done, tried = len(usable) > 1 or needs_compiling(batch), 0, 0
    while done < wanted and tried < most_tries and usable.any():
        # Where few draws are valid, the tries for each are taken at the least that they might be.
        each_takes = max(tried / (done + 4 * done**0.5 + 16), 1)
        compiled |= min(needed, budget) * each_takes * work > long
        tries = min((wanted - done) * each_takes, most_tries - tried)
        new, tries = _count_some(source, (*regions, support), tries, compiled, rng)
        counts, tried = counts + new, tried + tries
        done = counts[usable, -1].sum(axis=1).min()
        if goal.draws is None and done >= wanted:
            each = _draws_needed(counts[usable], goal)
            needed = each[each * work <= np.reshape(worth, (2, 1, 1))].max(initial=0)
            wanted = min(1.05 * needed, 16 * done, budget) if needed > done else done
        goal.progress(min(done / wanted, 1.0))
    usable &= np.count_nonzero(counts[:, -1], axis=1) >= min(budget, 8)  # or there is no spread
    counts[~usable, -1, 0] += 1  # so that failed items divide by something
    return counts[:, :-1], counts[:, -1], source.autocorrelation_time, usable


def _count_some(
    source: Source, regions: tuple[Region, ...], draws: float, compiled: bool, rng: Any
) -> tuple[Counts, int]:
    """One call for each team, with up to these many draws in all. Also says how many."""
    sampler, draws = source.next(draws)
    teams, chains, steps = share_out(sampler, draws, compiled)
    active = [math.ceil(draws / steps) - chains * team for team in range(teams)]
    keys = [variates.fresh_keys(rng, size_of(sampler), compiled) for _ in range(teams)]
    each = [sampler] * teams, keys, active, [steps] * teams
    counts = side_by_side(_count, compiled, *each, regions=regions, chains=chains)
    return np.sum(counts, axis=0), steps * min(active[0], chains * teams)


def _draws_needed(counts: Counts, goal: Goal) -> NDArray:
    """The draws that each mass and its complement would take, supposing a hit if there is none."""
    hits, draws = counts[:, :-1], counts[:, -1:]
    found, total = hits.sum(axis=2), draws.sum(axis=2)
    variance = np.square(hits - (found / total)[..., None] * draws).sum(axis=2)
    variance = np.maximum(variance * GROUPS / (GROUPS - 1), 1)
    precisions = np.reshape([goal.precision, goal.for_complements().precision], (2, 1, 1))
    return total * variance / (np.maximum([found, total - found], 1) * precisions) ** 2


def _count(
    batch: Sampler, keys: Array, active: int, steps: int, regions: tuple[Region, ...], chains: int
) -> Array:
    """Draw, check and count in one loop. Only the first `active` chains are counted.

    A draw is valid only inside the last region.
    """
    xp = library_of(keys)

    def count_one(sampler: Sampler, words: Array) -> Array:
        def step(number: Array, counts: Array) -> Array:
            vectors, valid = sampler.draw(variates.fold_in(variates.as_key(words), number), chains)
            margin = margin_of(vectors, regions)
            found = [inside(region, margin) for region in regions]
            return counts + xp.stack_flags([flag & found[-1] & valid for flag in found], chains)

        counts = xp.fori_loop(0, steps, step, xp.zeros((len(regions), chains), np.int32))
        counted = counts * (xp.arange(chains) < active)
        return counted.reshape(len(counts), -1, GROUPS).sum(axis=1)

    return map_items(count_one, batch, keys)
