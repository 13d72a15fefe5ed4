"""Particles that climb into a region, level by level, in a distribution's latent normal space.

Scouts choose the levels and tune the moves. Followers, if there are any, only obey, which makes
their estimate of the mass unbiased however well or badly the moves mix.
"""

from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxenc.hypotheses.kernel import depth
from jaxenc.hypotheses.region import Constraint, Region, constraints_of
from jaxenc.sampling import variates
from jaxenc.sampling.sums import sum_of_rows

SURVIVING = 0.15  # the share of the scouts that each level keeps
ACCEPTANCE = 0.35
RENEWAL = 1.0  # moves go on until the particles have forgotten all but exp(-RENEWAL) of their past
MOST_MOVES = 40
WIDENING, UPHILL_WIDENING = 1.5, 4.0


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Target:
    """One item of a distribution, and a region: inside the parts of sign 1, outside those of -1.

    The signs are data, so that all the pieces of a region share their compiled code.
    """

    distribution: Any
    signs: Any  # (parts,)
    scales: Any  # (constraints,): the spread of each margin, which takes its units away
    parts: tuple[Region, ...] = field(metadata={"static": True})

    @property
    def constraints(self) -> tuple[Constraint, ...]:
        return tuple(dict.fromkeys(each for part in self.parts for each in constraints_of(part)))


class Probe(NamedTuple):
    score: Any  # positive inside the region
    log_weight: Any
    margins: Any


@jax.jit
def probe(target: Target, latent: Array) -> Probe:
    vectors, log_weight = target.distribution.from_latent(latent)
    score = jnp.full(latent.shape[1], jnp.inf)
    margins = [jnp.broadcast_to(vectors.margin(each), score.shape) for each in target.constraints]
    standard = dict(zip(target.constraints, map(jnp.divide, margins, target.scales), strict=True))
    for sign, part in zip(target.signs, target.parts, strict=True):
        signed = sign * depth(part, standard.__getitem__)
        score = jnp.minimum(score, jnp.where(sign == 0, jnp.inf, signed))
    is_lost = jnp.isnan(score) | jnp.isnan(log_weight)
    log_weight = jnp.where(jnp.isnan(log_weight), -jnp.inf, log_weight.astype(float))
    return Probe(jnp.where(is_lost, -jnp.inf, score), log_weight, margins)


class Particles(NamedTuple):
    latent: Any  # (dimensions, scouts + followers)
    score: Any
    log_weight: Any


class Climb(NamedTuple):
    particles: Particles
    covariance: Any  # of the scouts, smoothed over the levels
    step: Any = np.float64(0.7)
    threshold: Any = np.float64(-np.inf)
    level: Any = np.int64(0)
    moves: Any = np.int64(0)
    log_mass: Any = np.zeros(2)  # above the threshold, by the scouts and by the followers
    variance: Any = np.float64(0)  # of the scouts' log mass, if they were independent
    is_stuck: Any = np.False_


@partial(jax.jit, static_argnames="scouts")
def ascend(
    target: Target, climb: Climb, words: Array, levels: int, floor: float, scouts: int
) -> Climb:
    """Go up at most `levels`, and at least one, until the region or a log mass of `floor`."""

    def goes_on(now: Climb) -> Array:
        is_open = (now.threshold < 0) & (now.log_mass[0] > floor) & ~now.is_stuck
        return (now.level == climb.level) | (is_open & (now.level < climb.level + levels))

    def next_level(now: Climb) -> Climb:
        selection, moves = jax.random.split(jax.random.fold_in(variates.as_key(words), now.level))
        return _move(target, _select(now, selection, scouts), moves, scouts)

    return jax.lax.while_loop(goes_on, next_level, climb)


def _select(climb: Climb, key: Array, scouts: int) -> Climb:
    """Raise the threshold and clone the survivors. The first level only evens out the weights."""
    latent, score, log_weight = climb.particles
    is_first = climb.level == 0
    ranked = jnp.sort(score[:scouts])
    threshold = jnp.minimum(ranked[int((1 - SURVIVING) * scouts)], 0)
    threshold = jnp.where(is_first, -jnp.inf, threshold)
    weights = jnp.where(is_first, jnp.exp(log_weight - log_weight.max()), score > threshold)

    groups = [slice(0, scouts), slice(scouts, len(score))][: 1 + (len(score) > scouts)]
    offsets = variates.uniform(key, (len(groups),))
    parents = jnp.concatenate(
        [
            group.start + _resample(weights[group], offset)
            for group, offset in zip(groups, offsets, strict=True)
        ]
    )
    kept = jnp.where(is_first, 1.0, jnp.stack([weights[group].mean() for group in groups]))
    is_stuck = ~(kept[0] > 0)
    kept = jnp.where(is_stuck, 1.0, kept)
    return climb._replace(
        particles=Particles(latent[:, parents], score[parents], log_weight[parents]),
        threshold=jnp.where(is_stuck, climb.threshold, threshold),
        level=climb.level + 1,
        log_mass=climb.log_mass + jnp.log(kept),
        variance=climb.variance + (1 / kept[0] - 1) / scouts,
        is_stuck=is_stuck,
    )


def _resample(weights: Array, offset: Array) -> Array:
    """Systematic resampling, for an offset in (0, 1]."""
    totals = jnp.cumsum(weights)
    marks = (jnp.arange(len(weights)) + offset.astype(float)) / len(weights) * totals[-1]
    return jnp.minimum(jnp.searchsorted(totals, marks), len(weights) - 1)


def _move(target: Target, climb: Climb, key: Array, scouts: int) -> Climb:
    """Crank-Nicolson moves about a normal fit to the scouts.

    Deep in a tail the particles lie in a thin slab. Moves about the standard normal would have to
    be as short as the slab is thin, in every direction.
    """
    latent = climb.particles.latent
    dimensions, count = latent.shape
    mean = latent[:, :scouts].mean(axis=1, keepdims=True)
    centred = latent - mean
    trust = 1 / (1 + 2 * dimensions / (SURVIVING * scouts))
    spread = centred[:, :scouts] @ centred[:, :scouts].T / scouts
    covariance = trust * spread + (1 - trust) * climb.covariance
    factor = jnp.linalg.cholesky(
        _widened(covariance, centred[:, :scouts], climb.particles.score[:scouts])
    )
    whitened = jax.lax.linalg.triangular_solve(factor, centred, left_side=True, lower=True)

    def log_ratio(particles: Particles, whitened: Array) -> Array:
        """The log of the density of the target over that of the fit."""
        return particles.log_weight + sum_of_rows(whitened**2 - particles.latent**2) / 2

    def move(state: tuple[Any, ...]) -> tuple[Any, ...]:
        particles, whitened, ratio, step, moves, renewed = state
        noise_key, uniform_key = jax.random.split(jax.random.fold_in(key, moves))
        length, chance = variates.uniform(uniform_key, (2, count))
        stride = jnp.minimum(step * (0.25 + 1.5 * length), 1)
        memory = jnp.sqrt(1 - stride**2)
        shifted = memory * whitened + stride * variates.normal(noise_key, latent.shape)
        position = mean + factor @ shifted
        proposal = Particles(position, *probe(target, position)[:2])
        new_ratio = log_ratio(proposal, shifted)
        accepted = (proposal.score > climb.threshold) & (chance < jnp.exp(new_ratio - ratio))
        chosen = jax.tree.map(
            partial(jnp.where, accepted),
            (proposal, shifted, new_ratio),
            (particles, whitened, ratio),
        )
        step = jnp.minimum(step * jnp.exp(accepted[:scouts].mean() - ACCEPTANCE), 1.5)
        return *chosen, step, moves + 1, renewed + (accepted * (1 - memory))[:scouts].mean()

    def goes_on(state: tuple[Any, ...]) -> Array:
        *_, moves, renewed = state
        return (renewed < RENEWAL) & (moves < MOST_MOVES)

    start = climb.particles, whitened, log_ratio(climb.particles, whitened), climb.step, 0, 0.0
    particles, _, _, step, moves, _ = jax.lax.while_loop(goes_on, move, start)
    return climb._replace(
        particles=particles, covariance=covariance, step=step, moves=climb.moves + moves
    )


def _widened(covariance: Array, centred: Array, score: Array) -> Array:
    """A fit that is wider than the particles, most of all in the direction in which they climb.

    Their tail there is exponential. A fit with their own variance would thin it at every level,
    until they came to a halt.
    """
    deviation = jnp.where(jnp.isfinite(score), score, 0)
    deviation -= deviation.mean()
    uphill = centred @ deviation * jax.lax.rsqrt(len(score) * (deviation @ deviation) + 1e-300)
    wide = (1 + WIDENING / np.sqrt(len(centred))) * covariance + UPHILL_WIDENING * jnp.outer(
        uphill, uphill
    )
    return wide + 1e-13 * jnp.diag(jnp.diag(wide))
