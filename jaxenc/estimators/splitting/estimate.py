"""Adaptive splitting: the mass of any region, however rare, under a `Transformed` distribution.

Scouts find each piece of the region. Importance sampling from a fit to where they ended then makes
the estimate precise. Where that is unsound, or disagrees with them, independent runs do so instead.
"""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any, Protocol

import numpy as np

from jaxenc.arrays import Array, Floats, run
from jaxenc.batch import size_of, take
from jaxenc.distributions.base import Narrowable, Transformed, needs_compiling, offers
from jaxenc.errors import ConvergenceError
from jaxenc.estimators.base import Flag, Goal, Mass, Method
from jaxenc.estimators.splitting.piece import Piece
from jaxenc.estimators.splitting.runs import Runner
from jaxenc.estimators.uncertain import Uncertain
from jaxenc.hypotheses.pieces import disjoint_pieces
from jaxenc.hypotheses.region import Region, complement, conjuncts

MOST_PIECES = 32
NEGLIGIBLE = 9.0  # a piece this many e-folds below the largest is left out
SCOUTING_BUDGET = 2  # times `max_draws`, since without it there is no estimate at all
PARTICLES_GOAL = Goal(precision=0.01, max_draws=2 * 10**8, seed=())


class Coarsenable(Protocol):
    """A distribution whose vectors can be drawn in outline, and given their detail afterwards."""

    def coarsen(self, region: Region) -> Transformed: ...

    def fill_in(self, coarse: Any, vectors: Floats, rng: np.random.Generator) -> Floats: ...


def split(distribution: Any, region: Region, goal: Goal) -> Mass:
    """The region's mass in each item, or an upper bound where the region was not reached."""
    if offers(distribution, Narrowable):
        distribution = distribution.narrow([region])
    parts, signs = _cut(region)
    size = size_of(distribution)
    if not len(signs):
        return Mass.exact(np.full(size, -np.inf))
    results = []
    for item in range(size):
        runner = Runner(take(distribution, [item]), parts, (*goal.seed, item))
        if runner.is_finite:
            results.append((*_measure(runner, *_scout(runner, signs, goal), goal), runner.draws))
        else:
            results.append((math.nan, math.nan, Flag.NOT_CONVERGED, 0))
        goal.progress((item + 1) / size)
    logs, errors, flags, draws = map(np.array, zip(*results, strict=True))
    return Mass.of(Uncertain.with_error(logs, errors), Method.SPLITTING, draws, flags)


def particles(single: Any, region: Region, seed: tuple[int, ...], n: int) -> Floats:
    """(n, parameters) equally weighted vectors in a region, from a batch of one.

    They come from Markov chains, and are worth fewer than n independent draws.
    """
    if not offers(single, Coarsenable):
        return _particles(single, region, seed, n)
    coarse = single.coarsen(region)
    return single.fill_in(coarse, _particles(coarse, region, seed, n), np.random.default_rng(seed))


def _particles(single: Transformed, region: Region, seed: tuple[int, ...], n: int) -> Floats:
    parts, signs = _cut(region)
    runner = Runner(single, parts, seed)
    found, missed = _scout(runner, signs, PARTICLES_GOAL, may_leap=False)
    if missed > -np.inf or not found:
        raise ConvergenceError("The hypothesis has too little mass to draw vectors inside it.")
    if len(found) > 1:
        _measure(runner, found, missed, PARTICLES_GOAL)
    logs = np.array([piece.log for piece in found])
    sizes = runner.rng.multinomial(n, np.exp(logs - np.logaddexp.reduce(logs)))
    item, vectors = take(single, 0), []
    for piece, size in zip(found, sizes, strict=True):
        for first, latent in zip(range(0, size, runner.scouts), piece.wander(), strict=False):
            values = np.asarray(run(_values, needs_compiling(item), item, latent))
            vectors.append(runner.rng.permutation(values.T)[: size - first])
    return runner.rng.permutation(np.concatenate(vectors))


def _values(distribution: Any, latent: Array) -> Array:
    return distribution.from_latent(latent)[0].values()


def _cut(region: Region) -> tuple[tuple[Region, ...], Floats]:
    """Parts, and their (pieces, parts) signs in disjoint pieces of the region.

    Particles let loose on a whole `or` would all go for the branch that looks best at first.
    """
    pieces = disjoint_pieces(region, MOST_PIECES)
    if pieces is None:
        return conjuncts(region), np.ones((1, len(conjuncts(region))))
    columns: dict[Region, Floats] = {}
    for row, piece in enumerate(pieces):
        for constraint in piece:
            if complement(constraint) in columns:
                columns[complement(constraint)][row] = -1
            else:
                columns.setdefault(constraint, np.zeros(len(pieces)))[row] = 1
    return tuple(columns), np.reshape(list(columns.values()), (len(columns), len(pieces))).T


def _scout(
    runner: Runner, signs: Floats, goal: Goal, may_leap: bool = True
) -> tuple[list[Piece], float]:
    """The pieces that were reached and matter, and a bound on the log mass of those that may."""
    pieces = sorted((Piece(runner, row) for row in signs), key=lambda piece: -piece.promise)
    floor = -np.inf
    for position, piece in enumerate(pieces):
        # The first piece may be empty, so it cannot have all that is left.
        allowance = (SCOUTING_BUDGET * goal.max_draws - runner.work) / min(
            len(pieces) - position, 2
        )
        piece.scout(floor, allowance, may_leap)
        if piece.is_reached:
            floor = max(floor, piece.log - NEGLIGIBLE - piece.leeway)
    missed = [p.log + p.leeway for p in pieces if not p.is_reached and p.log > floor]
    found = [piece for piece in pieces if piece.is_reached and piece.log > floor]
    return found, np.logaddexp.reduce(missed, initial=-np.inf)


def _measure(
    runner: Runner, found: list[Piece], missed: float, goal: Goal
) -> tuple[float, float, int]:
    """The log mass, its error and its flags. Work goes to whatever adds most to the error."""
    if missed > -np.inf:
        bound = np.logaddexp.reduce([piece.log + piece.leeway for piece in found], initial=missed)
        return min(bound, 0.0), 1.0, Flag.UPPER_BOUND
    if goal.draws is not None:
        goal = replace(goal, precision=0.0, max_draws=int(goal.draws * runner.cost))
    for piece in found:
        piece.settle(max(goal.max_draws - runner.work, 0) / len(found))
    while True:
        logs = np.array([piece.log for piece in found])
        total = np.logaddexp.reduce(logs)
        shares = np.exp(logs - total)
        sampled = sum(share for share, piece in zip(shares, found, strict=True) if piece.is_sampled)
        errors = [share * piece.error for share, piece in zip(shares, found, strict=True)]
        errors.append(sampled * runner.normaliser.error if sampled else 0.0)
        error = math.hypot(*errors)
        if error <= goal.precision or runner.work >= goal.max_draws:
            return min(total, 0.0), math.hypot(error, (1 - sampled) * runner.bias), 0
        worst = int(np.argmax(errors))
        (found[worst] if worst < len(found) else runner.normaliser).refine()
