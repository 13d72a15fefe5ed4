"""The posterior of a normal linear model under the semi-conjugate prior.

It is held in coordinates that are standard normal under the prior, and independent given the
residual variance under the posterior. In an ANOVA these are just the scaled means.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxenc.arrays import Array, library_of
from jaxenc.batch import items_last
from jaxenc.distributions.base import Conditional, Guess
from jaxenc.distributions.families import Layout, Projection, indices_of, normal_layout
from jaxenc.distributions.gaussian import Gaussian
from jaxenc.distributions.normal_sampler import NormalSampler, Variance
from jaxenc.hypotheses.region import Variable
from jaxenc.sampling import alias
from jaxenc.sampling.numerics import log_trapezoid

SPLIT, MOST_SPLITS = 8, 8
MOST_DF = 1e10  # the variance is then known to five digits, and more would be lost to rounding


class NormalPosterior(NamedTuple):
    """Variances are in units of the scatter: the prior's and the residual sums of squares.

    The methods on the variance run in NumPy or JAX, on one item or with the items on the last axis.
    """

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
        kept = np.minimum(df, MOST_DF)
        weight = strength**2 / (scatter * (kept / df))[:, None]
        return NormalPosterior(prior.mean, basis, weight, target, kept)

    @property
    def work(self) -> float:
        return max(self.weight.shape[-1] / 4, 1.0)

    def coordinates(self, variance: Any) -> tuple[Any, Any]:
        """The coordinates' means and variances (P, nodes), given (nodes,) residual variances."""
        rest = variance / (self.weight[:, None] + variance)
        return (1 - rest) * self.target[:, None], rest

    def log_density(self, log_variance: Any) -> Any:
        """The marginal density of (nodes,) log variances, up to a constant."""
        xp = library_of(log_variance)
        variance = xp.exp(log_variance)
        means, rest = self.coordinates(variance)
        each = xp.quick_log(rest) - means * self.target[:, None]
        return (each.sum(axis=0) - self.df * log_variance - 1 / variance) / 2

    def bracket(self, place: Callable[[Any, Any], Any], nodes: int, ordered: int = 0) -> Any:
        """The lowest and highest variances at which the density can peak.

        A prior at odds with the data gives two peaks. The update that finds them is monotone, so
        from the two extremes it closes in on both. `place` moves the means into a region.
        """
        xp = library_of(self.weight)

        def update(state: tuple) -> tuple:
            step, variance, _ = state
            means, rest = self.coordinates(variance)
            placed = place(means, rest)
            squares = 1 + xp.sum(self.weight[:, None] * (placed - self.target[:, None]) ** 2, 0)
            free = self.df - xp.sum(1 - rest, axis=0)
            moved = xp.sum((placed[:, 1] - means[:, 1]) ** 2 > 1e-9 * rest[:, 1], axis=0)
            fewest = xp.maximum(free[1] - moved, free[1] / 2)
            new = squares / xp.stack([free[0] + ordered / 4, fewest])
            return step + 1, new, xp.any(abs(new - variance) > 1e-6 * new)

        # At most, the means stay at the prior's, a few of its standard deviations astray.
        most = (1 + xp.sum(self.weight * (1 + self.target**2), axis=0)) / self.df
        steps = 3 if nodes < 32 else 40  # a fine grid is wasted unless it knows where the peaks are
        start = 0, xp.stack([1 / self.df, 4 * most]), True
        return xp.while_loop(lambda state: (state[0] < steps) & state[2], update, start)[1]

    def variance_grid(self, peaks: Any, nodes: int, reach: float) -> tuple[Any, Any]:
        """Even log variances that reach this far down both tails, and their log weights."""
        xp = library_of(peaks)
        free = self.df - xp.sum(1 - self.coordinates(peaks)[1], axis=0)
        drop = 2 * reach / xp.concatenate([free, self.df[None]])
        above = drop + 1 - xp.exp(-xp.sqrt(2 * drop) - drop / 3)
        # Once the variance swamps the data, its tail has all the degrees of freedom.
        swamped = xp.maximum(peaks[1], xp.max(self.weight * (1 + self.target**2), axis=0))
        lowest = xp.quick_log(peaks[0] / (1 + drop[0] + xp.sqrt(2 * drop[0])))
        highest = xp.min(xp.quick_log(xp.stack([peaks[1], 3 * swamped])) + above[1:], axis=0)
        step = (highest - lowest) / (nodes - 1)
        grid = lowest + step * np.arange(nodes).reshape(-1, *[1] * step.ndim)
        return grid, self.log_density(grid) + xp.quick_log(step)

    def marginal(self, nodes: int, reach: float = 25.0) -> tuple[Any, Any]:
        return self.variance_grid(self.bracket(lambda means, _: means, nodes), nodes, reach)

    def tabulated(self, nodes: int) -> tuple[np.ndarray, np.ndarray]:
        """Host: (items, nodes) log variances and their probabilities, as a trapezoid rule.

        Two peaks can be far apart and narrow, so nodes that hold all the mass are split in turn.
        """
        transposed = items_last(self)
        grid, logs = transposed.marginal(nodes)
        step, parts = grid[1] - grid[0], (np.arange(SPLIT) - (SPLIT - 1) / 2) / SPLIT
        for _ in range(MOST_SPLITS):
            shares = np.exp(logs - log_trapezoid(logs)[0])
            heaviest = np.argsort(-logs, axis=0)[: nodes // SPLIT]
            if not (coarse := np.take_along_axis(shares, heaviest, 0).sum(0) > 1 - 1e-12).any():
                break
            finer = np.take_along_axis(grid, heaviest, 0)[:, None] + parts[:, None] * step
            grid, step = np.where(coarse, finer.reshape(grid.shape), grid), step / SPLIT**coarse
            logs = transposed.log_density(grid)
        return grid.T, np.exp(logs - log_trapezoid(logs)[0]).T

    @property
    def parameter_count(self) -> int:
        return self.weight.shape[-1]

    def nuisance_guess(self) -> Guess:
        """Even a very low second peak of the variance is spanned, as a region may lie there."""
        grid, shares = self.tabulated(128)
        mean = np.sum(shares * grid, axis=1, keepdims=True)
        variance = np.sum(shares * (grid - mean) ** 2, axis=1)
        low, high = peaks = np.log(items_last(self).bracket(lambda means, _: means, alias.CELLS))
        heights = items_last(self).log_density(peaks)
        both = (high - low > np.sqrt(2 / self.df)) & (abs(heights[0] - heights[1]) < 700)
        variance = np.where(both, variance + (high - low) ** 2 / 8, variance)
        mean = np.where(both, (low + high) / 2, mean[:, 0])
        return Guess(mean[:, None], np.sqrt(variance)[:, None, None], both)

    def given(self, nuisance: Array, matrix: Array | None = None) -> Conditional:
        variance = library_of(nuisance).exp(nuisance[:, 0])
        means, rest = (part.T for part in self.coordinates(variance))
        _, origin, basis = Conditional(None, self.prior_mean, self.basis).times(matrix)
        if basis.ndim == 1:
            mean, factor = origin + means * basis, basis * rest**0.5
        else:
            mean, factor = origin + means @ basis.T, basis * rest[:, None] ** 0.5
        return Conditional(self.log_density(nuisance[:, 0]), mean, factor)

    def family(self, variables: Sequence[Variable]) -> "MixedNormalFamily | None":
        if (index := indices_of(variables)) is None or self.basis.ndim == 3:
            return None
        return MixedNormalFamily(self, np.broadcast_to(index, (len(self.df), len(index))))

    def sampler(self) -> NormalSampler:
        """The variance comes from its marginal, so both peaks get their share if there are two."""
        grid, shares = self.tabulated(alias.CELLS)
        typical = np.sum(shares * grid, axis=1, keepdims=True)
        means, rest = (part[:, 0].T for part in items_last(self).coordinates(np.exp(typical.T)))
        parts = rest, 1 - rest, means * np.sqrt(rest)
        dtype = np.float32 if abs(typical - grid).max() < 70 else np.float64  # for its range
        precisions = alias.Alias.of(np.exp(typical - grid).astype(dtype), shares)
        variance = Variance(precisions, *(part.astype(dtype) for part in parts))
        if self.basis.ndim == 2:
            centre, factor = self.basis * means, self.basis * np.sqrt(rest)
        else:
            centre, factor = (
                (self.basis @ means[..., None])[..., 0],
                self.basis * rest[:, None] ** 0.5,
            )
        return NormalSampler(self.prior_mean + centre, factor, variance)


class MixedNormalFamily(NamedTuple):
    """Some of an ANOVA's means, which are independent given the variance."""

    posterior: NormalPosterior
    index: Any

    @property
    def is_mixed(self) -> bool:
        return True

    def members(self, index: np.ndarray) -> "MixedNormalFamily":
        return MixedNormalFamily(self.posterior, self.index[:, index])

    def layout(self, project: Projection, nodes: int, reach: float) -> Layout:
        """The variances lie where they do under the order, which may be far above the residual."""
        xp, posterior, index = library_of(self.index), self.posterior, self.index[:, 0]
        origin, scale = posterior.prior_mean[index, None], posterior.basis[index, None]

        def own(means: Any, rest: Any) -> tuple[Any, Any]:
            return origin - origin[0] + scale * means[index], scale**2 * rest[index]

        def place(means: Any, rest: Any) -> Any:
            values, variances = own(means, rest)
            moves = (project(values, 1 / variances) - values) / scale
            return xp.overwrite(means.copy(), index, means[index] + moves)

        peaks = posterior.bracket(place, nodes, len(index))
        values, variances = own(*posterior.coordinates(peaks))
        grid, log_weights = posterior.variance_grid(peaks, nodes, reach)
        log_total, error = log_trapezoid(posterior.marginal(nodes + nodes // 4, reach)[1])
        centres = project(values, 1 / variances)
        at_nodes = own(*posterior.coordinates(xp.exp(grid)))
        layout = normal_layout(*at_nodes, centres, xp.sqrt(variances), reach)
        # With very few degrees of freedom, the largest variances spill over the ends of the grid.
        span = (layout.highest - layout.lowest)[:, None] * layout.unit
        room = xp.min(span**2 / at_nodes[1], axis=0)
        shares = xp.exp(log_weights - log_weights.max(axis=0))
        error += xp.sum(shares / (1 + room / 64) ** 8, axis=0) / shares.sum(axis=0)
        return layout._replace(log_weights=log_weights - log_total, weight_error=error)
