"""The divergence-based priors of the intraclass correlation, and its likelihood.

All is computed in u = log((1 + (K - 1) rho) / (1 - rho)), with K the largest cluster size: a prior
can put much of its mass where a float64 rho sits on its bound. docs/intraclass.md has the formulas.
"""

import operator
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from jaxenc.arrays import Array, is_host, library_of
from jaxenc.batch import repeat, take
from jaxenc.trees import node

# At this |u| the sum prior has fallen by at least exp(-75), and exp(2u) is still a float64.
REACH = 300.0


@node
@dataclass(frozen=True)
class Correlation:
    """The prior of u times the restricted likelihood, as an `estimators.intervals.LineDensity`.

    The residuals fall into independent groups. A group's sum of squares is a chi-square with `df`
    degrees of freedom, times 1 - between + between * exp(u). With no `df`, the prior is left.
    """

    between: Array  # (items, groups)
    df: Array
    squares: Array
    sizes: Array  # (items, distinct cluster sizes), the largest first
    clusters: Array  # how many have each size
    effective_size: Array  # (items,)
    divergence: str = field(metadata={"static": True})

    def to_line(self, rho: Array) -> Array:
        above, below = 1 + (self.sizes[:, :1] - 1) * rho, 1 - rho
        with np.errstate(divide="ignore"):
            return np.log(np.maximum(above, 0.0)) - np.log(np.maximum(below, 0.0))

    def from_line(self, u: Array) -> Array:
        excess = np.expm1(np.minimum(u, REACH))
        return excess / (excess + self.sizes[:, :1])

    def log_stretch(self, rho: Array) -> Array:
        largest = self.sizes[:, :1]
        return np.log(largest / ((1 - rho) * (1 + (largest - 1) * rho)))

    def curve(self) -> tuple[Array, Callable[[Array], "Correlation"]] | None:
        """With one design and two groups, all that varies is the F ratio."""
        design = self.between, self.df, self.sizes, self.clusters, self.effective_size
        if self.df.shape[1] != 2 or not all((part[1:] == part[:-1]).all() for part in design):
            return None
        if not self.df[0].all():
            return None
        deviation = min(1.0, np.sqrt(np.sum(2 / self.df[0])))  # of the log of that ratio

        def at(positions: Array) -> Correlation:
            squares = 1 / (1 + np.exp(np.outer(positions, [deviation, -deviation])))
            return replace(repeat(take(self, [0]), len(positions)), squares=squares)

        return np.log(self.squares[:, 1] / self.squares[:, 0]) / deviation, at

    def extent(self) -> tuple[Array, Array]:
        slowness = self.sizes[0] if self.divergence == "min" else 1.0
        return 10 / (10 + self.df.sum(0)), REACH * slowness * np.ones(len(self.effective_size))

    def scan(self) -> np.ndarray:
        # Two groups give one mode. More can give several, but the likelihood is concave where
        # every group's variance is either constant or proportional to exp(u).
        inner = np.linspace(-24, 24, 97) if len(self.df) > 2 else np.empty(0)
        return np.array([-128.0, *inner, 128.0])

    def rises(self, u: Array) -> Array:
        ratio = library_of(self.df).exp(u)

        def terms(between: Array, df: Array, squares: Array) -> tuple[Array, ...]:
            precision = 1 / (1 - between + between * ratio)
            growth = between * ratio * precision
            return df * growth, squares * precision, squares * precision * growth

        expected, residual, observed = _total(terms, self.between, self.df, self.squares)
        # A gentle pull to 0 stands in for the prior, and gives a level likelihood a mode.
        pull = 0.1 * (ratio - 1) / (ratio + 1)
        return self.df.sum(0) * observed > (expected + pull) * residual

    def log_density(self, u: Array) -> Array:
        ratio = library_of(self.df).exp(u.clip(-REACH, REACH))
        is_min = self.divergence == "min"
        prior = self._squared_min_prior(u) if is_min else self._squared_sum_prior(ratio)

        def terms(between: Array, df: Array, squares: Array) -> tuple[Array, ...]:
            variance = 1 - between + between * ratio
            return df * _log(variance), squares / variance

        log_determinant, residual = _total(terms, self.between, self.df, self.squares)
        return (_log(prior) - log_determinant - self.df.sum(0) * _log(residual)) / 2

    def _squared_min_prior(self, u: Array) -> Array:
        size, exp = self.sizes[0], library_of(u).exp
        slow = abs(u) / size
        divergence = exp((slow - abs(u)).clip(-REACH)) + (size - 1) * exp(slow) - size
        return 1 / (1 + divergence * (self.clusters[0] / self.effective_size))

    def _squared_sum_prior(self, ratio: Array) -> Array:
        def terms(size: Array, clusters: Array) -> tuple[Array, ...]:
            share = size / self.sizes[0]
            variance = 1 - share + share * ratio
            precision = 1 / variance
            growth = share * ratio * precision
            parts = _log(variance), variance, precision, growth, growth**2
            return tuple(clusters * part for part in parts)

        log_determinant, variance, precision, growth, squared_growth = _total(
            terms, self.sizes, self.clusters
        )
        rows = (self.sizes * self.clusters).sum(0)
        within = rows - self.clusters.sum(0)
        scale = library_of(ratio).exp(log_determinant / rows)
        divergence = ((within + variance) / scale + (within + precision) * scale) / 2 - rows
        information = squared_growth - growth**2 / rows
        return information / (1 + divergence / self.effective_size)


def _total(terms: Callable[..., tuple[Array, ...]], *tables: Array) -> tuple[Array, ...]:
    """Sum terms over the tables' first axis. A short sum is unrolled, so that XLA fuses it."""

    def add(row: Any, totals: tuple[Array, ...]) -> tuple[Array, ...]:
        return tuple(map(operator.add, totals, terms(*(table[row] for table in tables))))

    totals = terms(*(table[0] for table in tables))
    if len(tables[0]) > 8 and not is_host(tables[0]):
        return library_of(tables[0]).fori_loop(1, len(tables[0]), add, totals)
    for row in range(1, len(tables[0])):
        totals = add(row, totals)
    return totals


def _log(x: Array) -> Array:
    """The log of a positive float64, in arithmetic that vectorises: on a CPU, XLA's does not."""
    if is_host(x):
        return np.log(x)
    bits = library_of(x).bitcast(x, np.int64)
    exponent = (bits - np.sqrt(0.5).view(np.int64)) >> 52
    mantissa = library_of(x).bitcast(bits - (exponent << 52), np.float64)
    z = (mantissa - 1) / (mantissa + 1)
    series: Any = 0.0
    for power in range(19, 0, -2):
        series = series * (z * z) + 2 / power
    power_of_two = exponent.astype(np.int32).astype(np.float64) * np.log(2)
    return power_of_two + z * series + 0 * x  # NaN stays NaN
