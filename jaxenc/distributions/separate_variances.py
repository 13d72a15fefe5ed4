"""The posterior of an ANOVA in which each group has its own variance."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxenc.arrays import Array, library_of
from jaxenc.batch import items_last, take
from jaxenc.distributions.base import Conditional, Guess
from jaxenc.distributions.families import Layout, Projection, indices_of
from jaxenc.distributions.gaussian import Gaussian
from jaxenc.distributions.normal_posterior import NormalPosterior
from jaxenc.distributions.normal_sampler import ChainNormals
from jaxenc.hypotheses.region import Variable
from jaxenc.sampling import variates
from jaxenc.sampling.numerics import log_trapezoid
from jaxenc.trees import map_arrays


class SeparateVariances(NamedTuple):
    """Given the level that the prior lets them share, the groups are ANOVAs of one group each."""

    groups: NormalPosterior  # with an axis for the groups after that for the items
    level: Any  # the prior standard deviation of the shared level, over that of each mean

    @staticmethod
    def of(prior: Gaussian, counts: Any, means: Any, scatter: Any, df: Any) -> "SeparateVariances":
        shared = prior.covariance[:, 0, -1] * (counts.shape[1] > 1)
        own = np.diagonal(prior.covariance, axis1=1, axis2=2) - shared[:, None]
        alone = Gaussian(prior.mean.reshape(-1, 1), own.reshape(-1, 1, 1), diagonal=True)
        root = np.sqrt(counts).reshape(-1, 1)
        flat = NormalPosterior.of(
            alone, root, root * means.reshape(-1, 1), scatter.ravel(), df.ravel()
        )
        groups = map_arrays(lambda leaf: leaf.reshape(*counts.shape, *leaf.shape[1:]), flat)
        return SeparateVariances(groups, np.sqrt(shared / own[:, 0]))

    @property
    def work(self) -> float:
        return self.groups.df.shape[-1]

    @property
    def given_work(self) -> float:
        return 2 * self.work

    @property
    def sweep_work(self) -> float:
        return self.given_work

    @property
    def rival_variances(self) -> int:
        return self.parameter_count

    @property
    def parameter_count(self) -> int:
        return self.groups.df.shape[-1]

    def nuisance_guess(self) -> Guess:
        """The log variances, and last the shared level in its prior's standard deviations."""
        items, size = self.groups.df.shape
        precision = 1 + size * self.level**2
        level = self.level * self.groups.target.sum(axis=(1, 2)) / precision
        moved = self.groups._replace(
            target=self.groups.target - (self.level * level)[:, None, None]
        )
        apart = map_arrays(lambda leaf: leaf.reshape(-1, *leaf.shape[2:]), moved).nuisance_guess()
        mean, deviation, has_two_peaks = (part.reshape(items, size) for part in apart)
        factor = np.column_stack([deviation, precision**-0.5])[:, :, None] * np.eye(size + 1)
        return Guess(np.column_stack([mean, level]), factor, has_two_peaks.any(axis=1))

    def given(self, nuisance: Array, matrix: Array | None = None) -> Conditional:
        """The groups are a batch, with its items on the last axis."""
        groups, level = items_last(self.groups), nuisance[:, -1:]
        shift, log_variances = self.level * level, nuisance[None, :, :-1]
        shifted = groups._replace(
            weight=groups.weight[:, None], target=groups.target[:, None] - shift
        )
        (means,), (rest,) = shifted.coordinates(library_of(nuisance).exp(log_variances))
        log_density = shifted.log_density(log_variances)[0].sum(axis=1) - level[:, 0] ** 2 / 2
        mean = groups.prior_mean + groups.basis * (shift + means[0])
        return Conditional(log_density, mean, groups.basis * rest[0] ** 0.5).times(matrix)

    def marginal_of(self, parameters: Sequence[int]) -> "SeparateVariances | None":
        if self.level.any():
            return None
        return SeparateVariances(take(self.groups, (slice(None), list(parameters))), self.level)

    def family(self, variables: Sequence[Variable]) -> "StudentFamily | None":
        if (index := indices_of(variables)) is None or self.level.any():
            return None
        return StudentFamily(self.groups).members(index)

    def start(self, key: variates.Key, chains: int) -> tuple[Array]:
        """Half the chains start at the data and half at the prior, in case each has a peak."""
        xp, groups = library_of(key), self.groups
        spread = 1 + groups.weight * groups.target**2 * (xp.arange(chains) % 2)
        return (xp.log(spread / groups.df[:, None]),)

    def sweep(self, key: variates.Key, state: tuple[Array]) -> tuple[tuple[Array], ChainNormals]:
        """The level with the means integrated out, the means, and then the log variances."""
        prior_mean, basis, weight, target, df = self.groups
        xp, (size, chains) = library_of(key), state[0].shape
        normals = variates.normal(variates.fold_in(key, 0), (2 * size + 1, chains))
        rest = 1 / (1 + weight * xp.exp(-state[0]))
        precision = 1 + self.level**2 * xp.sum(1 - rest, axis=0)
        pull = self.level * xp.sum((1 - rest) * target, axis=0)
        level = pull / precision + normals[-1] * xp.rsqrt(precision)
        mean, deviation = rest * (self.level * level - target), xp.sqrt(rest)
        gamma, accepted = variates.propose_gamma(
            df[:, None].astype(np.float32) / 2,
            normals[size:-1],
            variates.uniform(variates.fold_in(key, 1), (size, chains)),
        )
        squares = 1 + weight * (mean + deviation * normals[:size]) ** 2
        given = ChainNormals((prior_mean + basis * target)[:, 0], basis[:, 0], mean, deviation)
        return (xp.where(accepted, xp.log(squares / (2 * gamma)), state[0]),), given


class StudentDensity(NamedTuple):
    """A normal prior times a likelihood with its variance integrated out."""

    prior_mean: Array
    prior_precision: Array
    estimate: Array
    weight: Array
    df: Array
    log_scale: Array

    def log_density(self, x: Array) -> Array:
        misfit = self.df * library_of(x).log1p(self.weight * (x - self.estimate) ** 2)
        return self.log_scale - (self.prior_precision * (x - self.prior_mean) ** 2 + misfit) / 2


class StudentFamily(NamedTuple):
    groups: NormalPosterior

    @property
    def has_heavy_tails(self) -> bool:
        return True

    def members(self, index: np.ndarray) -> "StudentFamily":
        return StudentFamily(take(self.groups, (slice(None), index)))

    def layout(self, project: Projection, nodes: int, reach: float) -> Layout:
        xp = library_of(self.groups.df)
        prior_mean, basis, weight, target, df = self.groups
        df = df[:, None]
        apart = NormalPosterior._make(
            [*(p.swapaxes(0, 1) for p in self.groups[:4]), self.groups.df]
        )
        log_total, error = log_trapezoid(apart.marginal(4 * nodes, reach)[1])
        unit = basis[0, 0] / xp.sqrt(1 + weight[0, 0] * df[0, 0])
        basis, prior_mean = basis / unit, (prior_mean - prior_mean[0] - basis[0] * target[0]) / unit
        log_scale = xp.gammaln(df / 2) + df / 2 * np.log(2) - log_total[:, None]
        log_scale -= xp.log(np.sqrt(2 * np.pi) * basis)
        estimate, widths = prior_mean + basis * target, basis / xp.sqrt(1 + weight * df)
        density = StudentDensity(prior_mean, basis**-2, estimate, weight / basis**2, df, log_scale)
        # Heavy tails let either of two groups at odds stay put, while the other moves.
        centres = xp.concatenate([estimate, project(estimate, widths**-2)], axis=1)
        ends, span = xp.concatenate([centres, prior_mean], axis=1), np.sqrt(2 * reach) * basis[:, 0]
        lowest, highest = ends.min(axis=1) - span, ends.max(axis=1) + span
        widths = xp.broadcast_to(widths, centres.shape)
        return Layout(density, centres, widths, lowest, highest, unit, 0.0, error.sum(axis=0))
