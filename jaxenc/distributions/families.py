"""Independent variables with one-dimensional densities, perhaps given a shared variance.

Order quadrature works on these. A family lays its members out on a scale on which they are smooth
and unbounded, and says where they lie once they are made to obey the order.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol, runtime_checkable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxenc.hypotheses.region import Parameter, Variable
from jaxenc.sampling.numerics import quick_log

# The weighted least-squares fit of (locations, weights) under the order.
Projection = Callable[[Array, Array], Array]


class Density(Protocol):
    """One member's density for each node of a mixture; its arrays are (members, nodes)."""

    def log_density(self, x: Array) -> Array: ...


class Layout(NamedTuple):
    density: Density
    centres: Array  # (members, any): where the grid must be fine
    widths: Array  # and on what scale
    lowest: Array  # (members,): beyond these, densities are below exp(-reach) of their peaks
    highest: Array
    unit: Any = 1.0  # of the grid, on the scale on which equalities have their density
    log_weights: Any = np.zeros(1)  # (nodes,): a trapezoid rule for the mixture
    weight_error: Any = 0.0  # the relative error of the weights' normalisation


class Family(Protocol):
    def members(self, index: np.ndarray) -> "Family":
        """Host: the family of these members, which may repeat."""

    def layout(self, project: Projection, nodes: int, reach: float) -> Layout:
        """Traced."""


@runtime_checkable
class Linked(Protocol):
    """A family whose members can be compared with constants too."""

    def link(self, value: np.ndarray) -> np.ndarray:
        """Host: constants on the family's scale."""


def indices_of(variables: Sequence[Variable]) -> np.ndarray | None:
    index = [variable.index for variable in variables if isinstance(variable, Parameter)]
    return np.array(index, int) if len(index) == len(variables) else None


class NormalDensity(NamedTuple):
    mean: Array
    precision: Array
    log_peak: Array

    def log_density(self, x: Array) -> Array:
        return self.log_peak - self.precision / 2 * (x - self.mean) ** 2


def normal_layout(
    means: Array, variances: Array, centres: Array, widths: Array, reach: float
) -> Layout:
    """Means and variances are (members, nodes). Rescaled, so that float32 serves in any units."""
    origin, unit = centres[0, 0], widths[0, 0]
    centres, widths, precision = (centres - origin) / unit, widths / unit, unit**2 / variances
    log_peak = (quick_log(precision) - np.log(2 * np.pi)) / 2
    span = jnp.sqrt(2 * reach * widths[:, -1] * jax.lax.rsqrt(precision[:, -1]))
    density = NormalDensity((means - origin) / unit, precision, log_peak)
    lowest, highest = centres.min(axis=1) - span, centres.max(axis=1) + span
    return Layout(density, centres, widths, lowest, highest, unit)


class NormalFamily(NamedTuple):
    mean: Any
    variance: Any

    def members(self, index: np.ndarray) -> "NormalFamily":
        return NormalFamily(self.mean[:, index], self.variance[:, index])

    def layout(self, project: Projection, nodes: int, reach: float) -> Layout:
        centres = project(self.mean, 1 / self.variance)[:, None]
        variance = self.variance[:, None]
        return normal_layout(self.mean[:, None], variance, centres, jnp.sqrt(variance), reach)


def _stirling_remainder(shape: Array) -> Array:
    """log Gamma(a) - (a log a - a), which keeps its digits for a count of billions."""
    series = jnp.log(2 * np.pi / shape) / 2 + 1 / (12 * shape)
    return jnp.where(shape > 1e3, series, jax.lax.lgamma(shape) - shape * (jnp.log(shape) - 1))


def _tail(shape: Array, bend: Array, width: Array, reach: float) -> Array:
    """How far a tail goes that starts as a normal's and ends as an exponential's."""
    return np.sqrt(2 * reach) * width + reach / jnp.where(shape < 1, shape, bend)


class LogGammaDensity(NamedTuple):
    shape: Array
    mode: Array
    log_peak: Array

    def log_density(self, x: Array) -> Array:
        offset = jnp.minimum(x - self.mode, 40)
        return self.log_peak + self.shape * (offset - jnp.expm1(offset))


class GammaFamily(NamedTuple):
    """The logs of the gamma variables behind a Dirichlet, whose order is that of its cells."""

    shape: Any

    def members(self, index: np.ndarray) -> "GammaFamily":
        return GammaFamily(self.shape[:, index])

    def layout(self, project: Projection, nodes: int, reach: float) -> Layout:
        fitted = project(self.shape, jnp.ones_like(self.shape))
        origin = jnp.log(fitted[0])
        bend = jnp.maximum(fitted, 1)  # a tiny shape's density still bends where the gamma is 1
        centres, widths = jnp.log(bend) - origin, jax.lax.rsqrt(bend)
        shape = self.shape[:, None]
        return Layout(
            LogGammaDensity(shape, jnp.log(shape) - origin, -_stirling_remainder(shape)),
            centres[:, None],
            widths[:, None],
            centres - _tail(self.shape, bend, widths, reach),
            centres + jnp.log1p(_tail(bend, bend, widths, reach)),
        )


class LogitBetaDensity(NamedTuple):
    successes: Array
    failures: Array
    log_peak: Array

    def log_density(self, x: Array) -> Array:
        total = self.successes + self.failures
        shared = jnp.log1p(jnp.exp(-jnp.abs(x)))
        log_rate = jnp.minimum(x, 0) - shared - jnp.log(self.successes / total)
        log_rest = jnp.minimum(-x, 0) - shared - jnp.log(self.failures / total)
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

    def layout(self, project: Projection, nodes: int, reach: float) -> Layout:
        total = self.successes + self.failures
        successes = total * project(self.successes / total, total)
        failures = jnp.maximum(total - successes, 1e-12 * total)
        bends = jnp.maximum(successes, 1), jnp.maximum(failures, 1)
        centres, widths = jnp.log(bends[0] / bends[1]), jnp.sqrt(1 / bends[0] + 1 / bends[1])
        remainders = _stirling_remainder(jnp.stack([total, self.successes, self.failures]))
        log_peak = remainders[0] - remainders[1] - remainders[2]
        return Layout(
            LogitBetaDensity(self.successes[:, None], self.failures[:, None], log_peak[:, None]),
            centres[:, None],
            widths[:, None],
            centres - _tail(self.successes, bends[0], widths, reach),
            centres + _tail(self.failures, bends[1], widths, reach),
        )
