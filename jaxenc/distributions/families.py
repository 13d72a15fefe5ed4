"""Independent variables with one-dimensional densities, perhaps given a shared variance.

Order quadrature works on these. A family lays its members out on a scale on which they are smooth
and unbounded, and says where they lie once they are made to obey the order. In a layout, and in the
family that makes it, the items of the batch are on the last axis.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from jaxenc.arrays import library_of
from jaxenc.hypotheses.region import Parameter, Variable

# The weighted least-squares fit of (locations, weights) under the order.
Projection = Callable[[Any, Any], Any]


class Density(Protocol):
    """Its arrays are (members, nodes, items), with a node for each value of the shared variance."""

    def log_density(self, x: Any) -> Any: ...


class Layout(NamedTuple):
    density: Density
    centres: Any  # (members, any, items): where the grid must be fine
    widths: Any  # and on what scale
    lowest: Any  # (members, items): beyond these, densities are below exp(-reach) of their peaks
    highest: Any
    unit: Any = 1.0  # of the grid, on the scale on which equalities have their density
    log_weights: Any = 0.0  # (nodes, items): a trapezoid rule for the shared variance
    weight_error: Any = 0.0  # the relative error of the weights' normalisation
    cancelling: Any = 0.0  # the size of terms in the log densities that cancel at the peaks


class Family(Protocol):
    def members(self, index: np.ndarray) -> "Family":
        """The family of these members, which may repeat."""

    def layout(self, project: Projection, nodes: int, reach: float) -> Layout:
        """In NumPy or JAX."""


class Linked(Protocol):
    """A family whose members can be compared with constants too."""

    def link(self, value: np.ndarray) -> np.ndarray:
        """Constants on the family's scale."""


def indices_of(variables: Sequence[Variable]) -> np.ndarray | None:
    index = [variable.index for variable in variables if isinstance(variable, Parameter)]
    return np.array(index, int) if len(index) == len(variables) else None


class NormalDensity(NamedTuple):
    mean: Any
    precision: Any
    log_peak: Any

    def log_density(self, x: Any) -> Any:
        return self.log_peak - self.precision / 2 * (x - self.mean) ** 2


def normal_layout(means: Any, variances: Any, centres: Any, widths: Any, reach: float) -> Layout:
    """Rescaled, so that float32 serves in any units. The last node has the largest variance."""
    xp, origin, unit = library_of(means), centres[0, 0], widths[0, 0]
    centres, widths, precision = (centres - origin) / unit, widths / unit, unit**2 / variances
    log_peak = (xp.quick_log(precision) - np.log(2 * np.pi)) / 2
    span = xp.sqrt(2 * reach * widths[:, -1] / xp.sqrt(precision[:, -1]))
    density = NormalDensity((means - origin) / unit, precision, log_peak)
    lowest, highest = centres.min(axis=1) - span, centres.max(axis=1) + span
    return Layout(density, centres, widths, lowest, highest, unit)


class NormalFamily(NamedTuple):
    mean: Any
    variance: Any

    def members(self, index: np.ndarray) -> "NormalFamily":
        return NormalFamily(self.mean[:, index], self.variance[:, index])

    def layout(self, project: Projection, nodes: int, reach: float) -> Layout:
        mean, variance = self.mean[:, None], self.variance[:, None]
        return normal_layout(mean, variance, project(mean, 1 / variance), variance**0.5, reach)


def _stirling_remainder(shape: Any) -> Any:
    """log Gamma(a) - (a log a - a), which keeps its digits for a count of billions."""
    xp = library_of(shape)
    series = xp.log(2 * np.pi / shape) / 2 + 1 / (12 * shape)
    return xp.where(shape > 1e3, series, xp.gammaln(shape) - shape * (xp.log(shape) - 1))


def _tail(shape: Any, bend: Any, width: Any, reach: float) -> Any:
    """How far a tail goes that starts as a normal's and ends as an exponential's."""
    return np.sqrt(2 * reach) * width + reach / library_of(shape).where(shape < 1, shape, bend)


class LogGammaDensity(NamedTuple):
    shape: Any
    mode: Any
    log_peak: Any

    def log_density(self, x: Any) -> Any:
        xp = library_of(x)
        offset = xp.minimum(x - self.mode, 40)
        return self.log_peak + self.shape * (offset - xp.expm1(offset))


class GammaFamily(NamedTuple):
    """The logs of the gamma variables behind a Dirichlet, whose order is that of its cells."""

    shape: Any

    def members(self, index: np.ndarray) -> "GammaFamily":
        return GammaFamily(self.shape[:, index])

    def layout(self, project: Projection, nodes: int, reach: float) -> Layout:
        xp, shape = library_of(self.shape), self.shape[:, None]
        # A tiny shape's density still bends where the gamma variable is 1.
        bend = xp.maximum(project(self.shape, xp.ones_like(self.shape)), 1)
        centres, widths = xp.log(bend / bend[0]), bend**-0.5
        return Layout(
            LogGammaDensity(shape, xp.log(shape / bend[0]), -_stirling_remainder(shape)),
            centres[:, None],
            widths[:, None],
            centres - _tail(self.shape, bend, widths, reach),
            centres + xp.log1p(_tail(bend, bend, widths, reach)),
        )


class LogitBetaDensity(NamedTuple):
    successes: Any
    failures: Any
    log_peak: Any

    def log_density(self, x: Any) -> Any:
        xp, total = library_of(x), self.successes + self.failures
        shared = xp.log1p(xp.exp(-xp.abs(x)))
        log_rate = xp.minimum(x, 0) - shared - xp.log(self.successes / total)
        log_rest = xp.minimum(-x, 0) - shared - xp.log(self.failures / total)
        return self.log_peak + self.successes * log_rate + self.failures * log_rest


class BetaFamily(NamedTuple):
    """The logits of separate rates."""

    successes: Any
    failures: Any

    def members(self, index: np.ndarray) -> "BetaFamily":
        return BetaFamily(self.successes[:, index], self.failures[:, index])

    def link(self, value: np.ndarray) -> np.ndarray:
        rate = np.clip(value, 0, 1)
        with np.errstate(divide="ignore"):
            return np.log(rate) - np.log1p(-rate)

    def density(self) -> LogitBetaDensity:
        remainders = map(_stirling_remainder, (self.successes + self.failures, *self))
        return LogitBetaDensity(*self, next(remainders) - sum(remainders))

    def layout(self, project: Projection, nodes: int, reach: float) -> Layout:
        xp, total = library_of(self.successes), self.successes + self.failures
        successes = total * project(self.successes / total, total)
        bends = xp.maximum(successes, 1), xp.maximum(total - successes, 1)
        centres, widths = xp.log(bends[0] / bends[1]), xp.sqrt(1 / bends[0] + 1 / bends[1])
        return Layout(
            LogitBetaDensity(*(part[:, None] for part in self.density())),
            centres[:, None],
            widths[:, None],
            centres - _tail(self.successes, bends[0], widths, reach),
            centres + _tail(self.failures, bends[1], widths, reach),
            cancelling=total.sum(axis=0),
        )
