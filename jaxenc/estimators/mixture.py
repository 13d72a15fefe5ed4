"""Mixing over the nuisance of a conditionally normal distribution, by importance sampling.

A region that the data contradict has its mass at larger variances than the posterior's, so the
proposal is fitted anew to each integrand.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from jaxenc.arrays import Array, Floats, run
from jaxenc.batch import in_lanes, map_items, put, size_of, stack, take
from jaxenc.distributions.base import Conditional, ConditionallyNormal, needs_compiling
from jaxenc.sampling import lattice
from jaxenc.sampling.numerics import power_of_two_within

MOST_ROUNDS = 40
LONGEST_MOVE = 1.5  # in one round, in any element of the nuisance


class Proposal(NamedTuple):
    """A normal whose tails are stretched by a cubic, to be heavier than any exponential's."""

    centre: Any  # (r,)
    factor: Any  # (r, r)
    is_fixed: Any  # it spans two peaks, of which fitting would lose one

    def transform(self, normals: Any) -> tuple[Any, Any]:
        """Nuisance values and their log density for (..., nodes, r) normals, in NumPy or JAX."""
        xp = normals.__array_namespace__()
        values = self.centre[..., None, :] + _stretched(normals) @ self.factor.mT
        slopes = 1 + 3 * _cubic(normals) * normals**2
        log_scale = xp.sum(xp.log(xp.linalg.diagonal(self.factor)), axis=-1)[..., None]
        return values, -xp.sum(normals**2 / 2 + xp.log(slopes), axis=-1) - log_scale

    def widened(self, normals: Floats, wide: np.ndarray) -> tuple[Floats, Floats]:
        """As `transform`. In each item, none of the nodes are `wide`, or half, to go twice as far.

        Deep in a tail, several variances lie along ridges that curve away from any normal.
        """
        normals = normals * (1 + wide[..., None])
        values, log_density = self.transform(normals)
        log_mixed = np.logaddexp(0, np.sum(3 / 8 * normals**2 - np.log(2), axis=-1)) - np.log(2)
        return values, log_density + wide.any(axis=-1, keepdims=True) * log_mixed


def _cubic(normals: Any) -> float:
    return 0.1 / np.sqrt(max(normals.shape[-1], 1))


def _stretched(normals: Any) -> Any:
    return normals * (1 + _cubic(normals) * normals**2)


def adapt(
    proposal: Proposal,
    log_integrand: Callable[[np.ndarray, Floats], Floats],
    nodes: int,
    rng: np.random.Generator,
) -> Proposal:
    """Fit a batch of proposals to `log_integrand(items, (items, nodes, r) values)`."""
    size, rank = proposal.centre.shape
    pending, near = np.flatnonzero(~proposal.is_fixed & bool(rank)), np.zeros(size, int)
    for _ in range(MOST_ROUNDS):
        if not len(pending):
            break
        current = take(proposal, pending)
        normals = lattice.normals(0, nodes, rng.integers(2**32, size=rank, dtype=np.uint32))
        values, log_density = current.transform(normals)
        logs = np.nan_to_num(log_integrand(pending, values), nan=-np.inf, neginf=-np.inf)
        weights = _normalised(logs - log_density)
        effective = 1 / np.maximum(np.sum(weights**2, axis=1), 1 / nodes) * weights.any(axis=1)
        enough = effective > min(nodes / 8, 12 * (rank + 1))
        shift, spread = (
            np.where(enough.reshape(-1, *[1] * (matched.ndim - 1)), matched, climbed)
            for matched, climbed in zip(
                _moments(_stretched(normals), weights, effective),
                _newton_step(_stretched(normals), logs),
                strict=True,
            )
        )
        move = (current.factor @ shift[..., None])[..., 0]
        move /= np.maximum(np.abs(move).max(axis=1, keepdims=True) / LONGEST_MOVE, 1)
        factor = current.factor @ np.linalg.cholesky(spread)
        fitted = current._replace(centre=current.centre + move, factor=factor)
        proposal = put(proposal, pending, fitted)
        near[pending] += enough | (np.abs(shift).max(axis=1) < 0.5)
        pending = pending[(effective < 0.6 * nodes) & (near[pending] < 3)]
    return proposal


def _normalised(log_weights: Floats) -> Floats:
    weights = np.exp(log_weights - np.maximum(log_weights.max(axis=1, keepdims=True), -1e300))
    return weights / np.maximum(weights.sum(axis=1, keepdims=True), 1)


def _moments(points: Floats, weights: Floats, effective: Floats) -> tuple[Floats, Floats]:
    """The weighted mean and covariance, shrunk to the present shape when they rest on little."""
    rank = points.shape[1]
    mean = weights @ points
    spread = (weights[:, None] * points.T) @ points - mean[:, :, None] * mean[:, None]
    trust = (effective / (effective + 2 * rank**2))[:, None, None]
    return mean, trust * spread + (1 - trust) * np.eye(rank)


def _newton_step(points: Floats, logs: Floats) -> tuple[Floats, Floats]:
    """The peak and covariance of a quadratic fitted to the logs, for an integrand far away."""
    nodes, rank = points.shape
    rows, columns = np.triu_indices(rank) if 2 * rank**2 < nodes else np.diag_indices(rank)
    design = np.column_stack([np.ones(nodes), points, points[:, rows] * points[:, columns]])
    usable = np.isfinite(logs)
    weighted = (usable / (1 + np.sum(points**2, axis=1) / rank) ** 2)[:, None] * design.T
    heights = np.where(usable, logs - np.maximum(logs.max(axis=1, keepdims=True), -1e300), 0)
    gram = weighted @ design + 1e-9 * np.eye(design.shape[1])
    fit = np.linalg.solve(gram, weighted @ heights[..., None])[..., 0]
    curvature = np.zeros((len(logs), rank, rank))
    curvature[:, rows, columns] = -fit[:, rank + 1 :]
    sizes, axes = np.linalg.eigh(curvature + curvature.mT)
    step = (axes / np.maximum(sizes, 0.25)[:, None]) @ axes.mT @ fit[:, 1 : rank + 1, None]
    # Far from the peak, the curvature is no guide to the width there.
    sizes = np.where(np.abs(step).max(axis=1) < 4, np.clip(sizes, 0.25, 4), 1)
    return step[..., 0], (axes / sizes[:, None]) @ axes.mT


def nodes_for(distribution: ConditionallyNormal, rank: int) -> int:
    """How many nuisance values to take at a time."""
    affordable = power_of_two_within(max(8e3 / given_work(distribution) ** 0.5, 64, 2 * rank**2))
    return min(affordable, 1024 if rank > 1 else 256)


def given_work(distribution: ConditionallyNormal) -> float:
    return getattr(distribution, "given_work", 4.0)


def lanes_for(distribution: ConditionallyNormal) -> int:
    return 1 if size_of(distribution) == 1 or given_work(distribution) > 100 else 8


def conditionals(batch: Any, matrix: Floats, nuisance: Floats, compiled: bool) -> Conditional:
    """Those of `matrix @ parameters`, for (items, rows, P) and (items, nodes, r) arrays."""
    if needs_compiling(batch):  # without the matrix, the compiled code serves every hypothesis
        return Conditional(*map(np.asarray, run(_given, True, batch, nuisance, None))).times(
            matrix[:, None]
        )
    if compiled:
        return run(_given, True, batch, nuisance, matrix)
    with np.errstate(all="ignore"):
        return stack([take(batch, i).given(nuisance[i], matrix[i]) for i in range(len(matrix))])


def _given(batch: ConditionallyNormal, nuisance: Array, matrix: Array | None) -> Conditional:
    return map_items(lambda one, *rest: one.given(*rest), batch, nuisance, matrix)


def log_density(batch: ConditionallyNormal, nuisance: Floats, lanes: int) -> Floats:
    no_rows = np.zeros((len(nuisance), 0, batch.parameter_count))
    return in_lanes(
        lambda some, rows, values: conditionals(some, rows, values, False).log_density,
        lanes,
        batch,
        no_rows,
        nuisance,
    )


def posterior_proposal(distribution: ConditionallyNormal, rng: np.random.Generator) -> Proposal:
    """A proposal for the nuisance where there is no constraint."""
    guess = Proposal(*distribution.nuisance_guess())

    def log_integrand(items: np.ndarray, values: Floats) -> Floats:
        return log_density(take(distribution, items), values, lanes_for(distribution))

    return adapt(guess, log_integrand, nodes_for(distribution, guess.centre.shape[1]), rng)
