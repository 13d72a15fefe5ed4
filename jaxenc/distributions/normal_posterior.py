"""The posterior of a normal linear model under the semi-conjugate prior.

It is held in coordinates that are standard normal under the prior, and independent given the
residual variance under the posterior. In an ANOVA these are just the scaled means.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxenc.distributions.base import Conditional, Start
from jaxenc.distributions.families import Layout, Projection, indices_of, normal_layout
from jaxenc.distributions.gaussian import Gaussian
from jaxenc.distributions.vectors import Deviations, deviations_of, mix, times
from jaxenc.hypotheses.region import Variable
from jaxenc.sampling import variates
from jaxenc.sampling.numerics import log_trapezoid, quick_log

BRACKET_STEPS = 4
GRID = 1024  # for the marginal of the variance, where that is tabulated
WARM_UP = 4


class NormalPosterior(NamedTuple):
    """Variances are in units of `scatter`, the prior's and the residual sums of squares."""

    prior_mean: Any  # (P,)
    basis: Any  # parameters = prior_mean + basis @ coordinates; (P,) if it is diagonal
    weight: Any  # (P,): the data add weight / variance to each coordinate's precision
    target: Any  # (P,): its least-squares estimate
    df: Any  # the prior's degrees of freedom plus the number of rows

    @staticmethod
    def of(prior: Gaussian, root: Any, fitted: Any, scatter: Any, df: Any) -> "NormalPosterior":
        """From a likelihood whose sum of squares is `scatter + |root @ parameters - fitted|^2`.

        `root` is (items, P, P), or (items, P) if it is diagonal.
        """
        if root.ndim == 2 and prior.diagonal:
            basis = np.sqrt(np.diagonal(prior.covariance, axis1=1, axis2=2))
            strength, pull = root * basis, fitted - root * prior.mean
        else:
            root = root if root.ndim == 3 else root[:, :, None] * np.eye(root.shape[1])
            usable = np.isfinite(prior.covariance.sum(axis=(1, 2)) + root.sum(axis=(1, 2)))
            plain, usable = np.eye(root.shape[1]), usable[:, None, None]
            factor = np.linalg.cholesky(np.where(usable, prior.covariance, plain))
            left, strength, right = np.linalg.svd(np.where(usable, root, plain) @ factor)
            basis = np.where(usable, factor @ right.mT, np.nan)
            pull = (left.mT @ (fitted[..., None] - root @ prior.mean[..., None]))[..., 0]
            strength[strength < 1e-14 * strength[:, :1]] = 0
        target = np.divide(pull, strength, out=np.zeros_like(pull), where=strength > 0)
        scatter = scatter + np.sum(np.where(strength > 0, 0, pull) ** 2, axis=1)
        return NormalPosterior(prior.mean, basis, strength**2 / scatter[:, None], target, df)

    @property
    def work(self) -> float:
        return max(self.weight.shape[-1] / 4, 1.0)

    def coordinates(self, variance: Any) -> tuple[Any, Any]:
        """The coordinates' means and variances (P, nodes), given (nodes,) residual variances."""
        rest = variance / (self.weight[:, None] + variance)
        return (1 - rest) * self.target[:, None], rest

    def log_density(self, log_variance: Array) -> Array:
        """The marginal density of (nodes,) log variances, up to a constant."""
        variance = jnp.exp(log_variance)
        _, rest = self.coordinates(variance)
        misfit = (1 - rest) * self.target[:, None] ** 2
        return (jnp.sum(quick_log(rest) - misfit, 0) - self.df * log_variance - 1 / variance) / 2

    def bracket(self, place: Callable[[Array, Array], Array], ordered: int = 0) -> Array:
        """The lowest and highest variances at which the density can peak.

        A prior at odds with the data gives two peaks. The update that finds them is monotone, so
        from the two extremes it closes in on both. `place` moves the means into a region.
        """

        def update(_: int, variance: Array) -> Array:
            means, rest = self.coordinates(variance)
            placed = place(means, rest)
            squares = 1 + jnp.sum(self.weight[:, None] * (placed - self.target[:, None]) ** 2, 0)
            free = self.df - jnp.sum(1 - rest, axis=0)
            moved = jnp.sum((placed[:, 1] - means[:, 1]) ** 2 > 1e-12 * rest[:, 1])
            fewest = jnp.maximum(free[1] - moved, free[1] / 2)
            return squares / jnp.stack([free[0] + ordered / 3, fewest])

        most = 1e4 * (1 + jnp.sum(self.weight * (1 + self.target**2)))
        return jax.lax.fori_loop(0, BRACKET_STEPS, update, jnp.stack([1 / self.df, most]))

    def variance_grid(self, peaks: Array, nodes: int, reach: float) -> tuple[Array, Array]:
        """Even log variances that reach this far down both tails, and their log weights."""
        free = self.df - jnp.sum(1 - self.coordinates(peaks)[1], axis=0)
        drop = 2 * reach / jnp.append(free, self.df)
        above = drop + 1 - jnp.exp(-jnp.sqrt(2 * drop) - drop / 3)
        # Once the variance swamps the data, its tail has all the degrees of freedom.
        swamped = jnp.maximum(peaks[1], jnp.max(self.weight * (1 + self.target**2)))
        lowest = quick_log(peaks[0] / (1 + drop[0] + jnp.sqrt(2 * drop[0])))
        highest = jnp.min(quick_log(jnp.stack([peaks[1], 3 * swamped])) + above[1:])
        step = (highest - lowest) / (nodes - 1)
        grid = lowest + step * jnp.arange(nodes)
        return grid, self.log_density(grid) + quick_log(step)

    def marginal(self, nodes: int, reach: float = 25.0) -> tuple[Array, Array]:
        return self.variance_grid(self.bracket(lambda means, _: means), nodes, reach)

    def nuisance_guess(self) -> tuple[Any, Any]:
        mean, deviation = map(np.asarray, _log_variance_moments(self))
        return mean[:, None], deviation[:, None, None]

    def given(self, nuisance: Array) -> Conditional:
        means, rest = self.coordinates(jnp.exp(nuisance))
        mean = self.prior_mean + times(self.basis, means)[:, 0]
        return Conditional(self.log_density(nuisance)[0], mean, self.basis * jnp.sqrt(rest[:, 0]))

    def family(self, variables: Sequence[Variable]) -> "MixedNormalFamily | None":
        if (index := indices_of(variables)) is None or self.basis.ndim == 3:
            return None
        return MixedNormalFamily(self, np.broadcast_to(index, (len(self.df), len(index))))

    def start(self, key: Array, chains: int) -> Start:
        """Chains start from the variance's tabulated marginal, so both peaks get their share."""
        grid, log_weights = self.marginal(GRID)
        weights = jnp.exp(log_weights - log_weights.max())
        ends = jnp.cumsum(weights) / weights.sum()
        uniform = variates.uniform(jax.random.fold_in(key, WARM_UP), (chains,))
        typical = jnp.sum(grid * weights) / weights.sum()
        logs = jnp.interp(uniform, ends, grid + (grid[1] - grid[0]) / 2) - typical
        state = Gibbs.at(self, jnp.exp(typical)), jnp.exp(logs).astype(jnp.float32)
        state = jax.lax.fori_loop(
            0, WARM_UP, lambda i, old: self.step(jax.random.fold_in(key, i), old, chains)[0], state
        )
        # The lag-one correlation is about the share of the information that the means take up.
        taken = jnp.minimum(jnp.sum(state[0].shrinkage) / self.df, 0.99)
        return Start(state, jnp.isfinite(typical), (1 + taken) / (1 - taken))

    def step(self, key: Array, state: Any, chains: int) -> tuple[Any, Deviations, bool]:
        gibbs, variance = state
        deviations, variance = gibbs.sweep(key, variance)
        vectors = Deviations(gibbs.centre, gibbs.scale, mix(gibbs.mixing, deviations))
        return (gibbs, variance), vectors, True


class Gibbs(NamedTuple):
    """The conjugate sweep in float32, relative to the posterior at a typical variance."""

    centre: Array
    scale: Array
    mixing: Array | None
    shrinkage: Array  # the data's share of each coordinate's precision
    offset: Array  # the mean's distance from the estimate, in standard deviations
    scatter: Array
    shape: Array

    @staticmethod
    def at(posterior: NormalPosterior, variance: Array) -> "Gibbs":
        _, centre, factor = posterior.given(jnp.log(variance)[None])
        scale = deviations_of(factor)
        rest = posterior.coordinates(variance[None])[1][:, 0]
        mixing = factor / scale[:, None] if posterior.basis.ndim == 2 else None
        rounded = (
            mixing,
            1 - rest,
            -posterior.target * jnp.sqrt(rest),
            1 / variance,
            posterior.df / 2,
        )
        return Gibbs(centre, scale, *jax.tree.map(lambda x: x.astype(jnp.float32), rounded))

    def sweep(self, key: Array, variance: Array) -> tuple[Array, Array]:
        """The means given the variance, then the variance given the means."""
        normal_key, uniform_key = jax.random.split(key)
        normals = variates.normal(normal_key, (len(self.offset) + 1, len(variance)))
        shrinkage, offset = self.shrinkage[:, None], self.offset[:, None]
        spread = jax.lax.rsqrt(shrinkage / variance + (1 - shrinkage))
        errors = spread * (offset * spread + normals[:-1])
        squares = self.scatter + jnp.sum(shrinkage * errors**2, axis=0)
        uniform = variates.uniform(uniform_key, variance.shape)
        gamma, accepted = variates.propose_gamma(self.shape, normals[-1], uniform)
        return errors - offset, jnp.where(accepted, squares / (2 * gamma), variance)


@jax.jit
@jax.vmap
def _log_variance_moments(posterior: NormalPosterior) -> tuple[Array, Array]:
    grid, log_weights = posterior.marginal(GRID // 8)
    weights = jax.nn.softmax(log_weights)
    mean = weights @ grid
    return mean, jnp.sqrt(weights @ (grid - mean) ** 2 + (grid[1] - grid[0]) ** 2 / 12)


class MixedNormalFamily(NamedTuple):
    """Some of an ANOVA's means, which are independent given the variance."""

    posterior: NormalPosterior
    index: Any

    def members(self, index: np.ndarray) -> "MixedNormalFamily":
        return MixedNormalFamily(self.posterior, self.index[:, index])

    def layout(self, project: Projection, nodes: int, reach: float) -> Layout:
        """The variances lie where they do under the order, which may be far above the residual."""
        posterior = self.posterior
        origin, scale = posterior.prior_mean[self.index, None], posterior.basis[self.index, None]
        project_each = jax.vmap(project, in_axes=1, out_axes=1)

        def own(means: Array, rest: Array) -> tuple[Array, Array]:
            return origin + scale * means[self.index], scale**2 * rest[self.index]

        def place(means: Array, rest: Array) -> Array:
            values, variances = own(means, rest)
            moves = (project_each(values, 1 / variances) - values) / scale
            return means.at[self.index].set(means[self.index] + moves)

        peaks = posterior.bracket(place, len(self.index))
        values, variances = own(*posterior.coordinates(peaks))
        grid, log_weights = posterior.variance_grid(peaks, nodes, reach)
        log_total, error = log_trapezoid(posterior.marginal(nodes + nodes // 2, reach)[1])
        layout = normal_layout(
            *own(*posterior.coordinates(jnp.exp(grid))),
            project_each(values, 1 / variances),
            jnp.sqrt(variances),
            reach,
        )
        return layout._replace(log_weights=log_weights - log_total, weight_error=error)
