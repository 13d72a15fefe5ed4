"""Running the tilted kernel over the nuisance, until the mass has the precision asked for."""

from functools import cached_property
from typing import Any

import numpy as np

from jaxenc.arrays import COMPILED_FROM, run
from jaxenc.batch import in_lanes, size_of, take
from jaxenc.distributions.base import ConditionallyNormal, Projectable
from jaxenc.estimators import mixture
from jaxenc.estimators.base import Flag, Goal, Mass, Method
from jaxenc.estimators.rows import Rows
from jaxenc.estimators.tilting import kernel
from jaxenc.estimators.tilting.sequence import Turns, take_turns
from jaxenc.estimators.uncertain import Floats, Uncertain
from jaxenc.hypotheses.region import Constraint
from jaxenc.sampling import sobol
from jaxenc.sampling.numerics import bucket, power_of_two_within

REPLICATES = 32  # independent shifts of the points, whose spread gives the standard error
FEWEST_EFFECTIVE = 30  # points; on fewer, that spread means nothing
MOST_ROWS = 512
FAR_SHIFT = 1.5  # standard deviations of the nuisance


class Tilting:
    """Measures linear constraints under one batch of distributions."""

    def __init__(self, distribution: ConditionallyNormal, seed: tuple[int, ...]) -> None:
        self.distribution = distribution
        self.seed = seed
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
        # Compiled conditionals take a fixed number of nodes.
        nodes = 1 if isinstance(self.distribution, Projectable) else self.nodes

        def at_centre(distribution: Any, centre: Floats) -> tuple[Floats, Floats]:
            matrix = np.broadcast_to(rows.matrix, (len(centre), *rows.matrix.shape))
            nuisance = np.repeat(centre[:, None], nodes, axis=1)
            _, mean, factor = mixture.conditionals(distribution, matrix, nuisance, False)
            return mean[:, 0], factor[:, 0] @ factor[:, 0].mT

        moments = in_lanes(at_centre, self.lanes, self.distribution, self.proposal.centre)
        turns = take_turns(rows, *moments, bucket(count) if self.compiled else count)
        return _Run(self, turns, goal).mass()


class _Run:
    """Each launch takes the next block of the Sobol' sequence, under every replicate's shift."""

    def __init__(self, tilting: Tilting, turns: Turns, goal: Goal) -> None:
        self.tilting, self.turns, self.goal = tilting, turns, goal
        self.rng = np.random.default_rng(goal.seed)
        self.size, self.rows = turns.lower.shape
        self.rank = tilting.proposal.centre.shape[1]
        self.nodes = tilting.nodes
        drawn = int(turns.rank[0] - turns.is_equality[0].sum())
        # The last row is integrated exactly, so a lone one needs no points.
        points = 1024 * min(power_of_two_within(drawn), 8) // self.nodes
        self.points = points if drawn > 1 else 1
        if goal.draws:
            self.points = min(self.points, power_of_two_within(goal.draws / (5 * REPLICATES)))
        work = mixture.given_work(tilting.distribution)
        self.work = self.nodes * (2 * work + self.rows**2 + 4 * self.points * (drawn + 1))
        self.starts = np.zeros((self.size, self.rows))

    def mass(self) -> Mass:
        def pilot(items: np.ndarray, nuisance: Floats) -> Floats:
            return self._launch(items, nuisance, 0, self._shifts(self.rows)[items])[0]

        proposal = mixture.adapt(self.tilting.proposal, pilot, self.nodes, self.rng)
        shifts = self._shifts(self.rank), self._shifts(self.rows)
        # Logs of each replicate's sums: of weights, their squares, and weights with no constraint.
        sums = np.full((3, self.size, REPLICATES), -np.inf)
        draws = np.zeros(self.size, np.int64)
        pending, block = np.arange(self.size), 0
        goal = self.goal
        most = -(-goal.draws // (self.nodes * self.points)) if goal.draws else None
        most = most or max(int(goal.max_draws / self.work), 1)
        while len(pending) and block < most:
            terms = self._block(pending, proposal, block, shifts)
            if goal.draws:
                terms = terms[..., : -((draws[0] - goal.draws) // (REPLICATES * self.points))]
            sums[:, pending] = np.logaddexp(sums[:, pending], np.logaddexp.reduce(terms, axis=-1))
            draws[pending] += terms[0, 0].size * self.points
            block += 1
            goal.progress(block / most)
            if not goal.draws and block.bit_count() == 1:  # the points are even at powers of 2
                error = _ratio(sums[:, pending]).error
                pending = pending[(error > goal.precision) & np.isfinite(sums[2, pending, 0])]
        partial = self._may_miss_a_peak(proposal)
        log = _ratio(sums) + Uncertain.with_error(np.zeros(self.size), partial)
        return Mass.of(log, Method.TILTING, draws, partial * int(Flag.LOWER_BOUND))

    def _may_miss_a_peak(self, proposal: mixture.Proposal) -> np.ndarray:
        """Where several variances could each explain a conflict, the proposal finds only one."""
        base = self.tilting.proposal
        shift = np.linalg.solve(base.factor, (proposal.centre - base.centre)[..., None])
        rivals = getattr(self.tilting.distribution, "has_rival_variances", False)
        return rivals & (np.abs(shift).max(axis=(1, 2), initial=0) > FAR_SHIFT)

    def _shifts(self, dimensions: int) -> np.ndarray:
        return self.rng.integers(2**32, size=(self.size, REPLICATES, dimensions), dtype=np.uint32)

    def _block(
        self, items: np.ndarray, proposal: mixture.Proposal, block: int, shifts: tuple
    ) -> Floats:
        """The three kinds of log term, shaped (3, items, replicates, nodes of each)."""
        from scipy.special import ndtri

        points = sobol.words(self.rank, block, self.nodes // REPLICATES)
        normals = ndtri(sobol.uniforms(points, shifts[0][items, :, None]))
        normals = normals.reshape(len(items), self.nodes, self.rank)
        nuisance, log_proposal = take(proposal, items).transform(normals)
        log_mean, log_square = self._launch(items, nuisance, block, shifts[1][items])
        free = np.zeros_like(log_mean)
        if self.rank:
            nuisance, log_base = take(self.tilting.proposal, items).transform(normals)
            distribution = take(self.tilting.distribution, items)
            free = mixture.log_density(distribution, nuisance, self.tilting.lanes) - log_base
        terms = np.stack([log_mean - log_proposal, log_square - 2 * log_proposal, free])
        return np.where(np.isnan(terms), -np.inf, terms).reshape(3, len(items), REPLICATES, -1)

    def _launch(
        self, items: np.ndarray, nuisance: Floats, block: int, shifts: np.ndarray
    ) -> tuple[Floats, Floats]:
        points = sobol.words(self.rows, block, self.nodes // REPLICATES * self.points)
        points = points.reshape(-1, self.points, self.rows).mT

        def launch(distribution: Any, turns: Turns, nuisance: Floats, *rest: Any) -> Any:
            compiled = self.tilting.compiled
            rows = mixture.conditionals(distribution, turns.matrix, nuisance, compiled)
            log_mean, log_square, locations = run(
                kernel.integrate, compiled, rows, turns, *rest, points
            )
            return log_mean, log_square, np.nan_to_num(np.median(locations, axis=1))

        problem = take((self.tilting.distribution, self.turns), items)
        log_mean, log_square, self.starts[items] = in_lanes(
            launch, self.tilting.lanes, *problem, nuisance, self.starts[items], shifts
        )
        return log_mean, log_square


def _ratio(sums: Floats) -> Uncertain:
    totals = np.logaddexp.reduce(sums, axis=2)
    with np.errstate(invalid="ignore"):
        shares = np.exp(sums - totals[..., None])
        trusted = 2 * totals[0] - totals[1] > np.log(FEWEST_EFFECTIVE)
        value = totals[0] - totals[2]
    loadings = np.nan_to_num(shares[0] - shares[2]) * np.sqrt(REPLICATES / (REPLICATES - 1))
    doubt = Uncertain.with_error(np.zeros_like(value), np.where(trusted, 1e-9, np.inf))
    return Uncertain(value, {object(): loadings}) + doubt
