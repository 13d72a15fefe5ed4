"""The posterior of a multilevel model's coefficients."""

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from jaxenc.arrays import Array, library_of
from jaxenc.distributions.base import Conditional, Guess
from jaxenc.distributions.normal_sampler import ChainNormals
from jaxenc.sampling import multilevel, variates
from jaxenc.sampling import small_matrices as small
from jaxenc.sampling.multilevel import Coefficients, Data, Prior, Variances
from jaxenc.sampling.numerics import power_of_two_within
from jaxenc.trees import map_arrays

OVERDISPERSION = 2.0
MOST_GIVEN_WORK = 4e6  # at a time, which bounds the memory
COMPILED_WORK = 20_000  # of `given`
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


class State(NamedTuple):
    """Random numbers are made a turn ahead, as XLA would otherwise make them anew for each use."""

    nuisance: Array  # (r, chains)
    coefficients: Array  # (P, chains): a standardised draw given the nuisance
    normals: Array  # (..., chains)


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
    data_sets: Any  # in the whole batch, of which this may be a part

    @property
    def parameter_count(self) -> int:
        return self.centre.shape[-1]

    def nuisance_guess(self) -> Guess:
        return Guess(self.guess_mean, self.guess_factor, np.zeros(len(self.mode), bool))

    @property
    def needs_compiling(self) -> bool:
        """Many subjects of different designs repay it, as do many data sets."""
        return self.given_work > COMPILED_WORK or np.max(self.data_sets) > 4

    def given(self, nuisance: Array, matrix: Array | None = None) -> Conditional:
        xp = library_of(nuisance)

        def at(nodes: Array) -> Conditional:
            log_density, given = self._given(nodes.T)
            mean, factor = (xp.moveaxis(part, -1, 0) for part in self._deviations(given))
            usable = (log_density > NO_DENSITY)[:, None]
            return Conditional(
                log_density,
                self.centre + self.scale * xp.where(usable, mean, 0),
                self.scale[:, None] * xp.where(usable[:, None], factor, np.eye(len(self.scale))),
            )

        at_once = math.gcd(power_of_two_within(MOST_GIVEN_WORK / self.given_work), len(nuisance))
        if at_once == len(nuisance):
            return at(nuisance).times(matrix)
        blocks = nuisance.reshape(-1, at_once, nuisance.shape[1])
        _, parts = xp.scan(lambda _, nodes: (None, at(nodes)), None, blocks)
        return Conditional(*(part.reshape(-1, *part.shape[2:]) for part in parts)).times(matrix)

    def start(self, key: variates.Key, chains: int) -> State:
        normals = variates.normal(key, (len(self.guess_mean) + sum(self._needs), chains))
        scatter, normals = normals[: len(self.guess_mean)], normals[len(self.guess_mean) :]
        nuisance = self.guess_mean[:, None] + OVERDISPERSION * self.guess_factor @ scatter
        return State(nuisance, self.mode[:, None] + np.zeros(chains), normals)

    # The work for each chain, in plain draws, from a rough count of the operations.

    @property
    def work(self) -> float:
        return self.parameter_count / 2 + self.parameter_count**2 / 25

    @property
    def sweep_overhead(self) -> float:
        return 200

    @property
    def given_work(self) -> float:
        *_, patterns, q, _ = (self.data.patterns or self.data.subjects).design.shape
        size = self.data.within.shape[-1]
        return patterns * (2 + q**3 / 5 + (q * size) ** 2 / 500) + size**3 / 25

    @property
    def sweep_work(self) -> float:
        *_, subjects, q, size = self.data.subjects.between.shape
        return 2 * self.given_work + subjects * q * (1 / 4 + q**2 / 20 + size / 200)

    @property
    def _needs(self) -> tuple[int, ...]:
        """The normals that each part of a sweep takes."""
        q = len(self.prior.random_scale)
        return q * q + 1, q + 2, JUMP_DF, len(self.mode), len(self.guess_mean)

    def sweep(self, key: variates.Key, state: State) -> tuple[State, ChainNormals]:
        """A blocked Gibbs sweep, then a Metropolis jump with everything else integrated out.

        Gibbs alone crawls where a variance is small, as it and the random effects then hold each
        other in place. The jump is blind to the random effects.
        """
        xp, (size, chains) = library_of(key), state.nuisance.shape
        gibbs, to_accept, to_stretch, to_draw, direction = xp.split(
            state.normals.astype(float), np.cumsum(self._needs[:-1])
        )
        uniforms = xp.erf(to_accept / np.sqrt(2)) / 2 + 0.5

        old = self._variances(state.nuisance)
        sums = multilevel.draw_effects(variates.fold_in(key, 1), self.data, old, state.coefficients)
        new, drawn = multilevel.draw_variances(gibbs, uniforms[1:], self.data, self.prior, *sums)
        here = xp.where(drawn, self._nuisance(new), state.nuisance)

        student = direction / xp.sqrt(xp.mean(to_stretch**2, axis=0))
        there = self.guess_mean[:, None] + self.guess_factor @ student
        both = xp.concatenate([here, there], axis=1)
        log_density, given = self._given(both)
        whitened = self.guess_inverse @ (both - self.guess_mean[:, None])
        distance = xp.sum(whitened**2, axis=0) / JUMP_DF
        log_weight = log_density + (size + JUMP_DF) / 2 * xp.log1p(distance)
        jumps = xp.log(uniforms[0]) < log_weight[chains:] - log_weight[:chains]

        def chosen(pair: Array) -> Array:
            return xp.where(jumps, pair[..., chains:], pair[..., :chains])

        given = map_arrays(chosen, given)
        normals = variates.normal(variates.fold_in(key, 2), state.normals.shape)
        state = State(chosen(both), given.mean + small.times(given.factor, to_draw), normals)
        return state, ChainNormals(self.centre, self.scale, *self._deviations(given))

    def _given(self, nuisance: Array) -> tuple[Array, Coefficients]:
        prior, variances = self.prior, self._variances(nuisance)
        given = multilevel.coefficients_given(self.data, prior, variances)
        xp, q = library_of(nuisance), len(variances.root)
        log_variances = nuisance[_positions(q).diagonal()]
        spreads = self._spreads(log_variances)
        # The powers of the variances, and the spreads, include the Jacobian of the nuisance.
        log_prior = xp.log(xp.prod(spreads, axis=(0, 1))) - 0.5 * (
            prior.df * (nuisance[0] + prior.scale / variances.residual)
            + (prior.random_df - np.arange(q)[::-1]) @ log_variances
            + xp.tensordot(prior.random_scale, small.gram(variances.root))
        )
        log_density = given.log_likelihood + log_prior
        usable = xp.isfinite(log_density) & xp.isfinite(given.mean).all(axis=0)
        return xp.where(usable, log_density, NO_DENSITY), given

    def _deviations(self, given: Coefficients) -> tuple[Array, Array]:
        mean = self.basis @ (given.mean - self.mode[:, None])
        return mean, library_of(mean).tensordot(self.basis, given.factor, 1)

    def _variances(self, nuisance: Array) -> Variances:
        xp, q = library_of(nuisance), len(self.prior.random_scale)
        log_variances = nuisance[_positions(q).diagonal()]
        slopes: Any = (
            np.tri(q, k=-1)[..., None] * nuisance[_positions(q)] * self._spreads(log_variances)
        )
        root = small.identity_like(slopes) * xp.exp(-log_variances / 2) - slopes
        return Variances(xp.exp(nuisance[0]), root)

    def _nuisance(self, variances: Variances) -> Array:
        xp, q = library_of(variances.root), len(variances.root)
        log_variances = -2 * xp.log(variances.root[np.diag_indices(q)])
        slopes = -variances.root / self._spreads(log_variances)
        triangle = xp.where(small.identity_like(slopes), log_variances, slopes)
        return xp.concatenate([xp.log(variances.residual)[None], triangle[np.tril_indices(q)]])

    def _spreads(self, log_variances: Array) -> Array:
        variances = library_of(log_variances).exp(log_variances)
        funnel = Funnel(*(field[..., None] for field in self.funnel))
        return funnel.spread(variances[:, None], variances)


@cache
def _positions(q: int) -> np.ndarray:
    """Where each element of the lower triangle lies in the nuisance."""
    positions = np.zeros((q, q), int)
    positions[np.tril_indices(q)] = 1 + np.arange(q * (q + 1) // 2)
    return positions
