"""The capabilities that a distribution can offer. Estimators dispatch on these alone.

A distribution is a pytree of float64 NumPy arrays, held as a batch (see `jaxenc.batch`). Methods
marked "host" see the whole batch. Those marked "kernel" see a single item, in compiled code or in
NumPy (see `jaxenc.arrays`), unless it states `needs_compiling`.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple, Protocol

from jaxenc.arrays import Array
from jaxenc.distributions.normal_sampler import ChainNormals
from jaxenc.hypotheses.region import Constraint, Region, Variable
from jaxenc.sampling.variates import Key


class Vectors(Protocol):
    """Parameter vectors, one for each chain, with the chains on the last axis."""

    def margins(self, constraints: tuple[Constraint, ...]) -> list[Array]:
        """Positive exactly where each constraint holds, and larger the better it does."""

    def values(self) -> Array:
        """The vectors in float64, shaped (parameters, chains)."""


class Sampler(Protocol):
    """Independent draws.

    It may state its `work`, the cost of a draw relative to a four-group ANOVA's; the
    `values_per_draw` that it holds in memory; and a number `at_once` that must divide `chains`.
    """

    def draw(self, key: Key, chains: int) -> tuple[Vectors, Array | bool]:
        """Kernel: vectors, and which of them are valid draws."""


class Preparable(Protocol):
    def sampler(self) -> Sampler:
        """Host: the distribution in the form in which it is drawn."""


class Markov(Protocol):
    """Many independent chains on a nuisance, given which the parameters are normal.

    A state is a tuple of arrays with the chains on the last axis, and the nuisance first. It may
    state the `sweep_overhead` that NumPy adds to `sweep_work`.
    """

    @property
    def work(self) -> float:
        """Of a draw, as for a `Sampler`, with its share of the sweeps."""

    @property
    def sweep_work(self) -> float: ...

    def start(self, key: Key, chains: int) -> Any:
        """Kernel: an overdispersed state."""

    def sweep(self, key: Key, state: Any) -> tuple[Any, ChainNormals]:
        """Kernel."""


class Conditional(NamedTuple):
    """Normal variables, with covariance `factor @ factor.T`, at each node of the nuisance."""

    log_density: Any  # of the nuisance, with the parameters integrated out, up to a constant
    mean: Any
    factor: Any  # a vector for each node if it is diagonal

    def times(self, matrix: Any) -> "Conditional":
        """Those of `matrix @ variables`, where None is the identity."""
        if matrix is None:
            return self
        diagonal = self.factor.ndim == self.mean.ndim
        factor = matrix * self.factor[..., None, :] if diagonal else matrix @ self.factor
        return Conditional(self.log_density, (matrix @ self.mean[..., None])[..., 0], factor)


class Guess(NamedTuple):
    """A rough normal fit to the nuisance, for each item."""

    centre: Any  # (r,)
    factor: Any  # (r, r)
    has_two_peaks: Any


class ConditionallyNormal(Protocol):
    """Normal given a nuisance vector, such as log variances, that ranges over all of R^r.

    It may state its `given_work`, the cost of `given` in plain draws, and its number of
    `rival_variances`, each able to explain a conflict with a constraint.
    """

    @property
    def parameter_count(self) -> int: ...

    def nuisance_guess(self) -> Guess:
        """Host."""

    def given(self, nuisance: Array, matrix: Array | None = None) -> Conditional:
        """Kernel: the parameters, or `matrix @ parameters`, at each of (nodes, r) values."""


class Transformed(Protocol):
    """A function of standard normal variables, reweighted."""

    @property
    def latent_size(self) -> int: ...

    def from_latent(self, latent: Array) -> tuple[Vectors, Array]:
        """Kernel: vectors and log weights, up to a constant, for (latent_size, chains) normals."""


class Independent(Protocol):
    def family(self, variables: Sequence[Variable]) -> Any | None:
        """Host: the variables as one of `families`, if they are (conditionally) independent."""


class Exchangeable(Protocol):
    def is_exchangeable(self, variables: Sequence[Variable]) -> bool:
        """Host: whether all orders of the variables are equally likely, in every item."""


class Separable(Protocol):
    def blocks(self, parts: Sequence[Region]) -> list[list[int]]:
        """Host: the parts' positions, split into groups that are independent of each other."""


class Narrowable(Protocol):
    def narrow(self, regions: Sequence[Region]) -> Any:
        """Host: a distribution that is cheaper to draw, and gives the regions the same masses."""


class Marginal(Protocol):
    def marginal_of(self, parameters: Sequence[int]) -> Any | None:
        """Host: the distribution of some parameters alone, if that has a smaller nuisance."""


class Restricted(Protocol):
    """Another distribution, cut to the region where some linear constraints hold."""

    def unrestricted(self) -> Any: ...

    def support(self) -> tuple[Constraint, ...]: ...


def offers(distribution: Any, capability: type) -> bool:
    """Like `isinstance` with a protocol, which would take a tenth of a small comparison's time."""
    return _has_methods(distribution.__class__, capability)


@cache
def _has_methods(kind: type, capability: type) -> bool:
    return all(hasattr(kind, name) for name in vars(capability) if not name.startswith("_"))


def uncut(distribution: Any) -> tuple[Any, tuple[Constraint, ...]]:
    """A distribution that can be drawn, and the constraints that cut this one out of it."""
    if offers(distribution, Restricted) and not offers(distribution, Sampler):
        return distribution.unrestricted(), distribution.support()
    return distribution, ()


def needs_compiling(distribution: Any) -> bool:
    return getattr(distribution, "needs_compiling", False)
