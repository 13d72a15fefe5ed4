"""The posterior of a multilevel model's coefficients."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxenc.arrays import library_of
from jaxenc.distributions.base import Conditional, Start
from jaxenc.distributions.vectors import Deviations
from jaxenc.sampling import multilevel, variates
from jaxenc.sampling import small_matrices as small
from jaxenc.sampling.multilevel import Coefficients, Data, Prior, Variances
from jaxenc.sampling.numerics import power_of_two_within
from jaxenc.sampling.warm_up import FIRST_WINDOW, warm_up

OVERDISPERSION = 2.0
WARM_UP_WORK = 5e5  # in plain draws, for all the chains of a typical warm-up on a CPU
MOST_GIVEN_WORK = 4e6  # at a time, which bounds the memory
JUMP_DF = 6  # of the Student proposal
NO_DENSITY = -1e30  # the log density of variances so extreme that floats cannot work with them


class Funnel(NamedTuple):
    """How the spread of the slopes in V changes with the variances. Each field is (q, q)."""

    from_data: Any  # the data's share of a slope's precision, at the mode; 0 if not a slope
    row_reliability: Any  # the share of its row's effect, in a subject, that is not noise
    column_reliability: Any

    def spread(self, row_variance: Any, column_variance: Any) -> Any:
        """Over the row's standard deviation, and relative to the mode's. For NumPy or JAX."""
        row = row_variance / (1 - self.row_reliability + self.row_reliability * row_variance)
        column = column_variance / (
            1 - self.column_reliability + self.column_reliability * column_variance
        )
        return (1 - self.from_data + self.from_data * row * column**2) ** -0.5


class Chains(NamedTuple):
    """Random numbers are made a turn ahead, as XLA would otherwise make them anew for each use."""

    normals: Array  # (..., chains): for the next sweep
    nuisance: Array  # (r, chains)
    coefficients: Array  # (P, chains): a standardised draw given the nuisance, for the next sweep
    mean: Array  # (P, chains), float32: of the deviations, given the nuisance
    factor: Array  # (P, P, chains), float32


class State(NamedTuple):
    chains: Chains
    steps: Array
    noise: Array  # (P, chains): for the next step


class MultilevelPosterior(NamedTuple):
    """Data and prior, in units in which sigma^2 is 1 and V the identity at the posterior mode.

    The nuisance is log sigma^2, then the lower triangle of a Cholesky form of V, by rows: on the
    diagonal, each effect's log variance given the earlier effects; below it, its slopes on those.
    Each slope is divided by its spread at those variances, which straightens a funnel.
    """

    data: Data
    prior: Prior
    guess_mean: Any  # (r,)
    guess_factor: Any  # (r, r)
    guess_inverse: Any
    funnel: Funnel
    # The coefficients are `centre + scale * (basis @ (standardised - mode))`.
    mode: Any
    basis: Any
    scale: Any
    centre: Any

    @property
    def parameter_count(self) -> int:
        return self.centre.shape[-1]

    def nuisance_guess(self) -> tuple[Any, Any]:
        return self.guess_mean, self.guess_factor

    @property
    def needs_compiling(self) -> bool:
        return True

    def given(self, nuisance: Array, matrix: Array | None = None) -> Conditional:
        def at(nodes: Array) -> Conditional:
            log_density, given = self._given(nodes.T)
            mean, factor = (jnp.moveaxis(part, -1, 0) for part in self._deviations(given))
            usable = (log_density > NO_DENSITY)[:, None]
            return Conditional(
                log_density,
                self.centre + self.scale * jnp.where(usable, mean, 0),
                self.scale[:, None] * jnp.where(usable[:, None], factor, np.eye(len(self.scale))),
            )

        at_once = math.gcd(power_of_two_within(MOST_GIVEN_WORK / self.given_work), len(nuisance))
        parts = jax.lax.map(at, nuisance.reshape(-1, at_once, nuisance.shape[1]))
        return Conditional(*(jax.lax.collapse(part, 0, 2) for part in parts)).times(matrix)

    def start(self, key: Array, chains: int) -> Start:
        size, rank = len(self.mode), len(self.guess_mean)
        normals = variates.normal(jax.random.fold_in(key, 0), (size + sum(self._needs), chains))
        cold = Chains(
            normals[size:],
            self.guess_mean[:, None] + OVERDISPERSION * self.guess_factor @ normals[-rank:],
            jnp.broadcast_to(self.mode[:, None], (size, chains)),
            jnp.zeros((size, chains), jnp.float32),
            jnp.zeros((size, size, chains), jnp.float32),
        )
        warm = warm_up(jax.random.fold_in(key, 1), self._sweep, lambda state: state.nuisance, cold)
        state = State(warm.state, jnp.int32(0), normals[:size])
        return Start(state, warm.converged, self.redraws * warm.autocorrelation_time)

    def step(self, key: Array, state: State, chains: int) -> tuple[State, Deviations]:
        steps = (state.steps + 1) % self.redraws
        swept = jax.lax.cond(
            library_of(key).in_any_item(steps == 0),
            self._sweep,
            lambda _, same: same,
            key,
            state.chains,
        )
        deviations = swept.mean + small.times(swept.factor, state.noise)
        state = State(swept, steps, variates.normal(jax.random.fold_in(key, 0), state.noise.shape))
        return state, Deviations(self.centre, self.scale, deviations)

    @property
    def redraws(self) -> int:
        """Draws of the coefficients for each sweep of the variances, on which they barely depend.

        Both then take equal time, which at worst halves the efficiency and mostly multiplies it.
        """
        return max(1, round(self._sweep_work / self._draw_work))

    # The work for each chain, in plain draws, from a rough count of the operations.

    @property
    def work(self) -> float:
        return 2 * self._draw_work

    @property
    def most_chains(self) -> float:
        return WARM_UP_WORK / (4 * FIRST_WINDOW * self._sweep_work)

    @property
    def given_work(self) -> float:
        *_, patterns, q, _ = (self.data.patterns or self.data.subjects).design.shape
        size = self.data.within.shape[-1]
        return patterns * (2 + q**3 / 5 + (q * size) ** 2 / 500) + size**3 / 25

    @property
    def _sweep_work(self) -> float:
        *_, subjects, q, size = self.data.subjects.between.shape
        return 2 * self.given_work + subjects * q * (1 / 4 + q**2 / 20 + size / 200)

    @property
    def _draw_work(self) -> float:
        size = self.mode.shape[-1]
        return size / 4 + size**2 / 50

    @property
    def _needs(self) -> tuple[int, ...]:
        """The normals that each part of a sweep takes."""
        q = len(self.prior.random_scale)
        return q * q + 1, q + 2, JUMP_DF, len(self.mode), len(self.guess_mean)

    def _sweep(self, key: Array, state: Chains) -> Chains:
        """A blocked Gibbs sweep, then a Metropolis jump with everything else integrated out.

        Gibbs alone crawls where a variance is small, as it and the random effects then hold each
        other in place. The jump is blind to the random effects.
        """
        size, chains = state.nuisance.shape
        gibbs, to_accept, to_stretch, to_draw, direction = jnp.split(
            state.normals.astype(float), np.cumsum(self._needs[:-1])
        )
        uniforms = jax.lax.erf(to_accept / np.sqrt(2)) / 2 + 0.5

        old = self._variances(state.nuisance)
        sums = multilevel.draw_effects(
            jax.random.fold_in(key, 1), self.data, old, state.coefficients
        )
        new, drawn = multilevel.draw_variances(gibbs, uniforms[1:], self.data, self.prior, *sums)
        here = jnp.where(drawn, self._nuisance(new), state.nuisance)

        student = direction / jnp.sqrt(jnp.mean(to_stretch**2, axis=0))
        there = self.guess_mean[:, None] + self.guess_factor @ student
        both = jnp.concatenate([here, there], axis=1)
        log_density, given = self._given(both)
        whitened = self.guess_inverse @ (both - self.guess_mean[:, None])
        distance = jnp.sum(whitened**2, axis=0) / JUMP_DF
        log_weight = log_density + (size + JUMP_DF) / 2 * jnp.log1p(distance)
        jumps = jnp.log(uniforms[0]) < log_weight[chains:] - log_weight[:chains]

        def chosen(pair: Array) -> Array:
            return jnp.where(jumps, pair[..., chains:], pair[..., :chains])

        given = jax.tree.map(chosen, given)
        mean, factor = self._deviations(given)
        coefficients = given.mean + small.times(given.factor, to_draw)
        return Chains(
            variates.normal(jax.random.fold_in(key, 2), state.normals.shape),
            chosen(both),
            coefficients,
            mean.astype(jnp.float32),
            factor.astype(jnp.float32),
        )

    def _given(self, nuisance: Array) -> tuple[Array, Coefficients]:
        prior, variances = self.prior, self._variances(nuisance)
        given = multilevel.coefficients_given(self.data, prior, variances)
        q = len(variances.root)
        log_variances = nuisance[_positions(q).diagonal()]
        spreads = self._spreads(log_variances)
        # The powers of the variances, and the spreads, include the Jacobian of the nuisance.
        log_prior = jnp.log(jnp.prod(spreads, axis=(0, 1))) - 0.5 * (
            prior.df * (nuisance[0] + prior.scale / variances.residual)
            + (prior.random_df - np.arange(q)[::-1]) @ log_variances
            + jnp.tensordot(prior.random_scale, small.gram(variances.root))
        )
        log_density = given.log_likelihood + log_prior
        return jnp.where(jnp.isfinite(log_density), log_density, NO_DENSITY), given

    def _deviations(self, given: Coefficients) -> tuple[Array, Array]:
        mean = self.basis @ (given.mean - self.mode[:, None])
        return mean, jnp.tensordot(self.basis, given.factor, 1)

    def _variances(self, nuisance: Array) -> Variances:
        q = len(self.prior.random_scale)
        log_variances = nuisance[_positions(q).diagonal()]
        slopes: Any = (
            np.tri(q, k=-1)[..., None] * nuisance[_positions(q)] * self._spreads(log_variances)
        )
        root = small.identity_like(slopes) * jnp.exp(-log_variances / 2) - slopes
        return Variances(jnp.exp(nuisance[0]), root)

    def _nuisance(self, variances: Variances) -> Array:
        q = len(variances.root)
        log_variances = -2 * jnp.log(variances.root[np.diag_indices(q)])
        slopes = -variances.root / self._spreads(log_variances)
        triangle = jnp.where(small.identity_like(slopes), log_variances, slopes)
        return jnp.concatenate([jnp.log(variances.residual)[None], triangle[np.tril_indices(q)]])

    def _spreads(self, log_variances: Array) -> Array:
        variances = jnp.exp(log_variances)
        funnel = Funnel(*(field[..., None] for field in self.funnel))
        return funnel.spread(variances[:, None], variances)


def _positions(q: int) -> np.ndarray:
    """Where each element of the lower triangle lies in the nuisance."""
    positions = np.zeros((q, q), int)
    positions[np.tril_indices(q)] = 1 + np.arange(q * (q + 1) // 2)
    return positions
