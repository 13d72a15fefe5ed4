"""Running the tilted kernel over the nuisance, until the mass has the precision asked for."""

from functools import cached_property, partial
from typing import Any

import jax
import numpy as np
from jax import Array

from jaxenc.batch import in_lanes, map_items, size_of, take
from jaxenc.distributions.base import ConditionallyNormal
from jaxenc.distributions.vectors import times
from jaxenc.estimators import mixture
from jaxenc.estimators.base import Goal, Mass, Method
from jaxenc.estimators.rows import Rows
from jaxenc.estimators.tilting import kernel
from jaxenc.estimators.tilting.sequence import Turns, take_turns
from jaxenc.estimators.uncertain import Floats, Uncertain
from jaxenc.hypotheses.region import Constraint
from jaxenc.sampling import sobol
from jaxenc.sampling.numerics import bucket

REPLICATES = 32  # independent shifts of the points, whose spread gives the standard error
FEWEST_EFFECTIVE = 30  # points; on fewer, that spread means nothing
MOST_ROWS = 512


class Tilting:
    """Measures linear constraints under one batch of distributions."""

    def __init__(self, distribution: ConditionallyNormal, seed: tuple[int, ...]) -> None:
        self.distribution = distribution
        self.seed = seed
        self.lanes = mixture.lanes_for(distribution)

    @cached_property
    def proposal(self) -> mixture.Proposal:
        return mixture.posterior_proposal(self.distribution, np.random.default_rng(self.seed))

    def measure(
        self, constraints: tuple[Constraint, ...], equalities: tuple[Constraint, ...], goal: Goal
    ) -> Mass | None:
        size = mixture.parameter_count(self.distribution, self.proposal.centre.shape[1])
        rows = Rows.of(constraints, equalities, size)
        if (count := len(rows.matrix)) > MOST_ROWS:
            return None
        matrix = np.pad(rows.matrix, [(0, bucket(count) - count), (0, 0)])
        matrices = np.broadcast_to(matrix, (size_of(self.distribution), *matrix.shape))
        centres = self.proposal.centre[:, None]
        _, mean, covariance = in_lanes(_condition, self.lanes, self.distribution, matrices, centres)
        turns = take_turns(rows, mean[:, 0, :count], covariance[:, 0, :count, :count])
        return _Run(self, turns, goal).mass()


class _Run:
    """Each launch takes the next block of the Sobol' sequence, under every replicate's shift."""

    def __init__(self, tilting: Tilting, turns: Turns, goal: Goal) -> None:
        self.tilting, self.turns, self.goal = tilting, turns, goal
        self.rng = np.random.default_rng(goal.seed)
        self.size, self.rows = turns.lower.shape
        self.rank = tilting.proposal.centre.shape[1]
        self.nodes = mixture.nodes_for(tilting.distribution, self.rank) if self.rank else REPLICATES
        drawn = int(turns.rank.max() - turns.is_equality[0].sum())
        self.points = (
            1 if drawn < 2 else (4096 if self.rank < 2 or drawn < 8 else 8192) // self.nodes
        )
        if drawn >= 8 and self.rank:
            self.points *= 2
        if goal.draws:
            self.points = min(
                self.points, 1 << max(goal.draws // (5 * REPLICATES), 1).bit_length() - 1
            )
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
        return Mass.of(_ratio(sums), Method.TILTING, draws)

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
            return _integrate(
                _condition(distribution, turns.matrix, nuisance), turns, *rest, points
            )

        problem = take((self.tilting.distribution, self.turns), items)
        log_mean, log_square, locations = in_lanes(
            launch, self.tilting.lanes, *problem, nuisance, self.starts[items], shifts
        )
        self.starts[items] = np.nan_to_num(np.median(locations, axis=1))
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


@jax.jit
def _condition(batch: ConditionallyNormal, matrix: Array, nuisance: Array) -> tuple[Array, ...]:
    """At each nuisance value: its log density, and the rows' mean and covariance."""

    def item(distribution: ConditionallyNormal, matrix: Array, values: Array) -> tuple[Array, ...]:
        def node(value: Array) -> tuple[Array, ...]:
            log_density, mean, factor = distribution.given(value)
            rows = times(factor.T, matrix.T)
            return log_density, matrix @ mean, rows.T @ rows

        return mixture.each_node(node, distribution, values)

    return map_items(item, batch, matrix, nuisance)


@jax.jit
def _integrate(
    conditionals: tuple[Array, ...], turns: Turns, starts: Array, shifts: Array, points: Array
) -> tuple[Array, ...]:
    """At each node: the log mean weight, the log of its share of the squares, and the locations."""

    def node(turns: Turns, start: Array, conditional: tuple, uniforms: Array) -> tuple[Array, ...]:
        log_density, mean, covariance = conditional
        triangle = kernel.triangulate(turns, mean, covariance)
        tilt, location = kernel.find_tilt(turns, triangle, start)
        logs = kernel.log_weights(turns, triangle, tilt, uniforms) + log_density - np.log(count)
        return jax.nn.logsumexp(logs), jax.nn.logsumexp(2 * logs), location

    def item(conditional: tuple, turns: Turns, start: Array, shifts: Array) -> tuple[Array, ...]:
        uniforms = sobol.uniforms(points, shifts[:, None, :, None]).reshape(-1, *points.shape[1:])
        return jax.vmap(partial(node, turns, start))(conditional, uniforms)

    count = points.shape[-1]
    return map_items(item, conditionals, turns, starts, shifts)
