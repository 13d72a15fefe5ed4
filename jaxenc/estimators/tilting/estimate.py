"""Running the tilted kernel over the nuisance, until the mass has the precision asked for."""

from functools import cached_property
from typing import Any

import numpy as np

from jaxenc.arrays import COMPILED_FROM, Floats, run
from jaxenc.batch import in_lanes, put, size_of, take
from jaxenc.distributions.base import Conditional, ConditionallyNormal, needs_compiling
from jaxenc.estimators import mixture
from jaxenc.estimators.base import Flag, Goal, Mass, Method
from jaxenc.estimators.rows import Rows
from jaxenc.estimators.tilting import kernel
from jaxenc.estimators.tilting.sequence import Turns, take_turns
from jaxenc.estimators.uncertain import Uncertain
from jaxenc.hypotheses.region import Constraint
from jaxenc.sampling import lattice
from jaxenc.sampling.numerics import bucket, power_of_two_within

REPLICATES = 32  # independent shifts of the points, whose spread gives the standard error
FEWEST_EFFECTIVE = 30  # points; on fewer, that spread means nothing
MOST_ROWS = 512
MOST_VARIANCES = 48  # beyond these, the weights are so uneven that counting does better
EVEN = 0.5  # the share of the effective nodes that must survive the constraints
FAR_SHIFT = 1.5  # standard deviations of the nuisance


class Tilting:
    """Measures linear constraints under one batch of distributions."""

    def __init__(self, distribution: ConditionallyNormal, seed: tuple[int, ...]) -> None:
        self.distribution = distribution
        self.seed, self.rivals = seed, getattr(distribution, "rival_variances", 0)
        self.lanes = mixture.lanes_for(distribution)
        self.compiled = size_of(distribution) >= COMPILED_FROM

    @cached_property
    def proposal(self) -> mixture.Proposal:
        return mixture.posterior_proposal(self.distribution, np.random.default_rng(self.seed))

    @property
    def nodes(self) -> int:
        rank = self.proposal.centre.shape[1]
        return mixture.nodes_for(self.distribution, rank) if rank else REPLICATES

    def measure(
        self, constraints: tuple[Constraint, ...], equalities: tuple[Constraint, ...], goal: Goal
    ) -> Mass | None:
        rows = Rows.of(constraints, equalities, self.distribution.parameter_count)
        if (count := len(rows.matrix)) > MOST_ROWS:
            return None
        if not equalities and self.rivals > MOST_VARIANCES:
            return None
        mean, factor = self.at_centre[0] @ rows.matrix.T, rows.matrix @ self.at_centre[1]
        turns = take_turns(
            rows, mean, factor @ factor.mT, bucket(count) if self.compiled else count
        )
        return _Run(self, turns, goal).mass()

    @cached_property
    def at_centre(self) -> tuple[Floats, Floats]:
        """The parameters' mean and factor at a typical nuisance."""
        # Compiled conditionals take a fixed number of nodes.
        nodes = self.nodes if needs_compiling(self.distribution) else 1
        identity = np.eye(self.distribution.parameter_count)

        def typical(distribution: Any, centre: Floats) -> tuple[Floats, Floats]:
            matrix = np.broadcast_to(identity, (len(centre), *identity.shape))
            nuisance = np.repeat(centre[:, None], nodes, axis=1)
            _, mean, factor = mixture.conditionals(distribution, matrix, nuisance, False)
            return mean[:, 0], factor[:, 0]

        return in_lanes(typical, self.lanes, self.distribution, self.proposal.centre)


class _Run:
    """Each launch takes the next block of the lattice, under every replicate's shift."""

    def __init__(self, tilting: Tilting, turns: Turns, goal: Goal) -> None:
        self.tilting, self.turns, self.goal = tilting, turns, goal
        self.rng = np.random.default_rng(goal.seed)
        self.size, self.rows = turns.lower.shape
        _, self.basis, width = turns.bounding.shape
        self.proposal, self.nodes = tilting.proposal, tilting.nodes
        self.rank = self.proposal.centre.shape[1]
        if self.rank == 1:  # each node has a tilt of its own, which is dear for many rows
            self.nodes = min(self.nodes, max(power_of_two_within(4096 / self.rows), 64))
        self.moved, self.is_far = np.zeros((2, self.size), bool)
        self.starts = (
            self._central_locations()
            if self.rows > 4 and self.rank
            else np.zeros(turns.lower.shape)
        )
        self.shifts = self._shifts(self.rank), self._shifts(self.basis)

        # The last row is integrated exactly, so a lone one needs no points.
        drawn = int(turns.rank[0] - turns.is_equality[0].sum())
        points = 1024 * min(power_of_two_within(drawn), 4) // self.nodes if drawn > 1 else 1
        self.points = min(points, power_of_two_within((goal.draws or 2**20) / (5 * REPLICATES)))
        work = 2 * mixture.given_work(tilting.distribution) + self.rows**2 * (1 + self.rows / 64)
        work += self.points * (4 * drawn + width / 4)
        blocks = np.ceil(goal.draws / self.points) if goal.draws else goal.max_draws / work
        self.most_blocks = max(int(np.ceil(blocks / self.nodes)), 1)

    def mass(self) -> Mass:
        pending, goal = np.arange(self.size), self.goal
        terms = self._first_block()
        # Logs of each replicate's sums: of weights, their squares, and weights with no constraint.
        sums = np.full((3, self.size, REPLICATES), -np.inf)
        draws = np.zeros(self.size, np.int64)
        for done in range(1, self.most_blocks + 1):
            if goal.draws:
                terms = terms[..., : -((draws[0] - goal.draws) // (REPLICATES * self.points))]
            sums[:, pending] = np.logaddexp(sums[:, pending], np.logaddexp.reduce(terms, axis=-1))
            draws[pending] += terms[0, 0].size * self.points
            goal.progress(done / self.most_blocks)
            # The points are most even after 1, 2, 3, 4, 6, 8, 12, ... blocks.
            if not goal.draws and (done < 4 or done == bucket(done)):
                error = _ratio(sums[:, pending]).error
                pending = pending[(error > goal.precision) & np.isfinite(sums[2, pending, 0])]
            if not len(pending) or done == self.most_blocks:
                break
            terms = self._block(pending, done)
        # Where several variances could each explain a conflict, the proposal finds only one.
        partial = self.is_far & (self.tilting.rivals > 1)
        log = _ratio(sums) + Uncertain.with_error(np.zeros(self.size), partial)
        return Mass.of(log, Method.TILTING, draws, partial * Flag.LOWER_BOUND)

    def _central_locations(self) -> Floats:
        """The tilt at one typical nuisance, from which those at all the others are a step away."""
        typical = (part[:, None] for part in (np.zeros(self.size), *self.tilting.at_centre))
        rows = Conditional(*typical).times(self.turns.matrix[:, None])
        with np.errstate(all="ignore"):
            triangle = kernel.triangulate(self.turns, rows)
            return np.nan_to_num(kernel.find_tilt(self.turns, triangle, 0 * rows.mean)[1][:, 0])

    def _first_block(self) -> Floats:
        """The posterior's own proposal is best, as its errors cancel, unless the mass is far."""
        terms = self._block(np.arange(self.size), 0)
        flat = terms[::2].reshape(2, self.size, -1)
        with np.errstate(invalid="ignore"):
            inside, free = 2 * np.logaddexp.reduce(flat, 2) - np.logaddexp.reduce(2 * flat, 2)
        items = np.flatnonzero(~(inside - free > np.log(EVEN)) & bool(self.rank))
        if not len(items):
            return terms

        def pilot(some: np.ndarray, nuisance: Floats) -> Floats:
            return self._launch(items[some], nuisance, 0, self._shifts(self.basis)[items[some]])[0]

        fitted = mixture.adapt(base := take(self.proposal, items), pilot, self.nodes, self.rng)
        shift = np.linalg.solve(base.factor, (fitted.centre - base.centre)[..., None])
        self.is_far[items] = np.abs(shift).max(axis=(1, 2)) > FAR_SHIFT
        self.proposal, self.moved[items] = put(self.proposal, items, fitted), True
        self.shifts = put(
            self.shifts, items, take((self._shifts(self.rank), self._shifts(self.basis)), items)
        )
        terms[:, items] = self._block(items, 0)
        return terms

    def _half_of_the_nodes(self, block: int) -> np.ndarray:
        """Out of step with the lattice, and still half where `draws` cuts the replicates short."""
        replicate, node = np.indices((REPLICATES, self.nodes // REPLICATES))
        return (replicate + np.bitwise_count(node) + block.bit_count()).ravel() % 2

    def _shifts(self, dimensions: int) -> np.ndarray:
        return self.rng.integers(2**32, size=(self.size, REPLICATES, dimensions), dtype=np.uint32)

    def _block(self, items: np.ndarray, block: int) -> Floats:
        """The three kinds of log term, shaped (3, items, replicates, nodes of each)."""
        normals = lattice.normals(block, self.nodes // REPLICATES, self.shifts[0][items])
        normals = normals.reshape(len(items), self.nodes, self.rank)
        wide = np.outer(self.is_far[items] & (self.rank > 1), self._half_of_the_nodes(block))
        nuisance, log_proposal = take(self.proposal, items).widened(normals, wide)
        log_mean, log_square, free = self._launch(items, nuisance, block, self.shifts[1][items])
        terms = np.stack([log_mean, log_square - log_proposal, free]) - log_proposal
        if (moved := self.moved[items]).any():
            distribution, base = take(
                (self.tilting.distribution, self.tilting.proposal), items[moved]
            )
            nuisance, log_base = base.widened(normals[moved], wide[moved])
            terms[2, moved] = (
                mixture.log_density(distribution, nuisance, self.tilting.lanes) - log_base
            )
        return np.where(np.isnan(terms), -np.inf, terms).reshape(3, len(items), REPLICATES, -1)

    def _launch(
        self, items: np.ndarray, nuisance: Floats, block: int, shifts: np.ndarray
    ) -> tuple[Floats, Floats, Floats]:
        points = lattice.words(self.basis, block, self.nodes // REPLICATES * self.points)
        points, compiled = points.reshape(-1, self.points, self.basis).mT, self.tilting.compiled

        def launch(distribution: Any, turns: Turns, nuisance: Floats, *rest: Any) -> Any:
            rows = mixture.conditionals(distribution, turns.matrix, nuisance, compiled)
            *sums, locations = run(kernel.integrate, compiled, rows, turns, *rest, points)
            return *sums, rows.log_density, np.nan_to_num(np.median(locations, axis=1))

        problem = take((self.tilting.distribution, self.turns), items)
        log_mean, log_square, log_density, self.starts[items] = in_lanes(
            launch, self.tilting.lanes, *problem, nuisance, self.starts[items], shifts
        )
        return log_mean, log_square, log_density


def _ratio(sums: Floats) -> Uncertain:
    totals = np.logaddexp.reduce(sums, axis=2)
    with np.errstate(invalid="ignore"):
        shares = np.exp(sums - totals[..., None])
        trusted = 2 * totals[0] - totals[1] > np.log(FEWEST_EFFECTIVE)
        value = totals[0] - totals[2]
    # The spread is itself an estimate, so the error has the variance of Student's t.
    loadings = np.nan_to_num(shares[0] - shares[2]) * np.sqrt(REPLICATES / (REPLICATES - 3))
    doubt = Uncertain.with_error(np.zeros_like(value), np.where(trusted, 1e-12, np.inf))
    return Uncertain(value, {object(): loadings}) + doubt
