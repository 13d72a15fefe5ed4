"""The posterior of a multilevel model's coefficients."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxenc.distributions.base import Conditional, Start
from jaxenc.distributions.vectors import Deviations
from jaxenc.sampling import multilevel, variates
from jaxenc.sampling import small_matrices as small
from jaxenc.sampling.multilevel import Coefficients, Data, Prior, Variances
from jaxenc.sampling.warm_up import FIRST_WINDOW, warm_up

OVERDISPERSION = 2.0
WARM_UP_WORK = 5e5  # in plain draws, for all the chains of a typical warm-up
JUMP_DF = 6  # of the Student proposal; even, so that its chi-square is a sum of exponentials
NO_DENSITY = -1e30  # the log density of variances so extreme that floats cannot work with them


class Chains(NamedTuple):
    steps: Array
    nuisance: Array  # (r, chains)
    mean: Array  # (P, chains), float32: of the standardised coefficients, given the nuisance
    factor: Array  # (P, P, chains), float32


class MultilevelPosterior(NamedTuple):
    """Data and prior, in units in which sigma^2 is 1 and V the identity at the posterior mode.

    The nuisance is log sigma^2, then the lower triangle of a Cholesky form of V, by rows: on the
    diagonal, each effect's log variance given the earlier effects; below it, its slopes on those.
    """

    data: Data
    prior: Prior
    guess_mean: Any  # (r,)
    guess_factor: Any  # (r, r)
    # (q, q), strictly lower: each slope is divided by this power of its row's standard deviation,
    # as its posterior spread grows with that power. This straightens what would be a funnel.
    funnel: Any
    # The coefficients are `centre + scale * (basis @ (standardised - mode))`.
    mode: Any
    basis: Any
    scale: Any
    centre: Any

    def nuisance_guess(self) -> tuple[Any, Any]:
        return self.guess_mean, self.guess_factor

    def given(self, nuisance: Array) -> Conditional:
        log_density, given = self._given(nuisance[:, None])
        mean, factor = self._deviations(given)
        usable = log_density[0] > NO_DENSITY
        return Conditional(
            log_density[0],
            self.centre + self.scale * jnp.where(usable, mean[..., 0], 0),
            self.scale[:, None] * jnp.where(usable, factor[..., 0], np.eye(len(mean))),
        )

    def start(self, key: Array, chains: int) -> Start:
        start_key, warm_key = jax.random.split(key)
        spread = OVERDISPERSION * variates.normal(start_key, (len(self.guess_mean), chains))
        size = len(self.mode)
        cold = Chains(
            jnp.int32(0),
            self.guess_mean[:, None] + self.guess_factor @ spread,
            jnp.zeros((size, chains), jnp.float32),
            jnp.zeros((size, size, chains), jnp.float32),
        )
        warm = warm_up(warm_key, self._sweep, lambda state: state.nuisance, cold)
        return Start(warm.state, warm.converged, self.redraws * warm.autocorrelation_time)

    def step(self, key: Array, state: Chains, chains: int) -> tuple[Chains, Deviations, bool]:
        steps = (state.steps + 1) % self.redraws
        state = jax.lax.cond(
            _in_any_item(steps == 0),
            lambda: self._sweep(jax.random.fold_in(key, 1), state),
            lambda: state,
        )
        deviations = small.times(self.basis.astype(jnp.float32)[..., None], _draw(key, state))
        return state._replace(steps=steps), Deviations(self.centre, self.scale, deviations), True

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
        return patterns * (1 + q**3 / 20 + (q * size) ** 2 / 500) + size**3 / 50

    @property
    def _sweep_work(self) -> float:
        *_, subjects, q, size = self.data.subjects.between.shape
        return 2 * self.given_work + subjects * q * (1 / 4 + q**2 / 20 + size / 200)

    @property
    def _draw_work(self) -> float:
        size = self.mode.shape[-1]
        return size / 4 + size**2 / 50

    def _sweep(self, key: Array, state: Chains) -> Chains:
        """A blocked Gibbs sweep, then a Metropolis jump with everything else integrated out.

        Gibbs alone crawls where a variance is small, as it and the random effects then hold each
        other in place. The jump is blind to the random effects.
        """
        draw_key, gibbs_key, normal_key, uniform_key = jax.random.split(key, 4)
        size, chains = state.nuisance.shape
        coefficients = self.mode[:, None] + _draw(draw_key, state)
        variances, drawn = multilevel.draw_variances(
            gibbs_key, self.data, self.prior, self._variances(state.nuisance), coefficients
        )
        here = jnp.where(drawn, self._nuisance(variances), state.nuisance)

        logs = jnp.log(variates.uniform(uniform_key, (1 + JUMP_DF // 2, chains)))
        student = variates.normal(normal_key, (size, chains)) * jax.lax.rsqrt(-logs[1:].mean(0))
        there = self.guess_mean[:, None] + self.guess_factor @ student

        both = jnp.concatenate([here, there], axis=1)
        log_density, given = self._given(both)
        whitened = small.invert_lower(self.guess_factor) @ (both - self.guess_mean[:, None])
        distance = jnp.sum(whitened**2, axis=0) / JUMP_DF
        log_weight = log_density + (size + JUMP_DF) / 2 * jnp.log1p(distance)
        jumps = logs[0] < log_weight[chains:] - log_weight[:chains]

        def chosen(pair: Array) -> Array:
            return jnp.where(jumps, pair[..., chains:], pair[..., :chains])

        return Chains(
            state.steps,
            chosen(both),
            chosen(given.mean - self.mode[:, None]).astype(jnp.float32),
            chosen(given.factor).astype(jnp.float32),
        )

    def _given(self, nuisance: Array) -> tuple[Array, Coefficients]:
        prior, variances = self.prior, self._variances(nuisance)
        given = multilevel.coefficients_given(self.data, prior, variances)
        q = len(self.funnel)
        # The inverse Wishart's power of each variance, with the Jacobian of the nuisance.
        powers = prior.random_df - np.arange(q)[::-1] + self.funnel.sum(axis=1)
        log_prior = -0.5 * (
            prior.df * (nuisance[0] + prior.scale / variances.residual)
            + powers @ nuisance[_positions(q).diagonal()]
            + jnp.tensordot(prior.random_scale, small.gram(variances.root))
        )
        log_density = given.log_likelihood + log_prior
        return jnp.where(jnp.isfinite(log_density), log_density, NO_DENSITY), given

    def _deviations(self, given: Coefficients) -> tuple[Array, Array]:
        return self.basis @ (given.mean - self.mode[:, None]), jnp.tensordot(
            self.basis, given.factor, 1
        )

    def _variances(self, nuisance: Array) -> Variances:
        q = len(self.funnel)
        positions = _positions(q)
        log_variances = nuisance[positions.diagonal()][:, None]
        slopes = np.eye(q)[..., None] - np.tri(q, k=-1)[..., None] * nuisance[positions]
        powers = (self.funnel + np.eye(q))[..., None]
        return Variances(jnp.exp(nuisance[0]), slopes * jnp.exp(-powers * log_variances / 2))

    def _nuisance(self, variances: Variances) -> Array:
        q = len(self.funnel)
        log_variances = -2 * jnp.log(small.diagonal(variances.root))[:, None]
        slopes = -variances.root * jnp.exp(self.funnel[..., None] * log_variances / 2)
        triangle = jnp.where(np.eye(q, dtype=bool)[..., None], log_variances, slopes)
        return jnp.concatenate([jnp.log(variances.residual)[None], triangle[np.tril_indices(q)]])


def _positions(q: int) -> np.ndarray:
    """Where each element of the lower triangle lies in the nuisance."""
    positions = np.zeros((q, q), int)
    positions[np.tril_indices(q)] = 1 + np.arange(q * (q + 1) // 2)
    return positions


def _draw(key: Array, state: Chains) -> Array:
    return state.mean + small.times(state.factor, variates.normal(key, state.mean.shape))


@jax.custom_batching.custom_vmap
def _in_any_item(condition: Array) -> Array:
    """One condition for a whole batch. With one for each item, `cond` would run both branches."""
    return condition


_in_any_item.def_vmap(lambda _size, _batched, condition: (_in_any_item(condition.any()), False))
