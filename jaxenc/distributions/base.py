"""The capabilities that a distribution can offer. Estimators dispatch on these alone.

A distribution is a pytree of float64 NumPy arrays, held as a batch (see `jaxenc.batch`). Methods
marked "traced" see a single item inside compiled code; those marked "host" see the whole batch.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol, runtime_checkable

from jax import Array

from jaxenc.hypotheses.region import Constraint, Region, Variable


class Vectors(Protocol):
    """Parameter vectors, one for each chain, with the chains on the last axis."""

    def margin(self, constraint: Constraint) -> Array:
        """Positive exactly where the constraint holds, and larger the better it does."""

    def values(self) -> Array:
        """The vectors in float64, shaped (parameters, chains)."""


class Start(NamedTuple):
    state: Any
    converged: Array | bool
    autocorrelation_time: Array  # sweeps for each effective draw, at worst; 1 for direct draws


@runtime_checkable
class Sampler(Protocol):
    """Draws, from many independent chains at once.

    A sampler may state its `work`, the cost of a draw relative to a four-group ANOVA's, and the
    `most_chains` that are worth warming up.
    """

    def start(self, key: Array, chains: int) -> Start:
        """Traced: chains that have forgotten where they began."""

    def step(self, key: Array, state: Any, chains: int) -> tuple[Any, Vectors, Array | bool]:
        """Traced: the next state, its vectors, and which of them are valid draws."""


@runtime_checkable
class Preparable(Protocol):
    def sampler(self) -> Sampler:
        """Host: the distribution in the form in which it is drawn."""


def sampler_of(distribution: Any) -> Sampler:
    return distribution.sampler() if isinstance(distribution, Preparable) else distribution


class Conditional(NamedTuple):
    """Normal parameters, with covariance `factor @ factor.T`, at one value of the nuisance."""

    log_density: Any  # of the nuisance, with the parameters integrated out, up to a constant
    mean: Any
    factor: Any  # a vector if it is diagonal


@runtime_checkable
class ConditionallyNormal(Protocol):
    """Normal given a nuisance vector, such as log variances, that ranges over all of R^r.

    It may state its `given_work`, the cost of `given` in plain draws, and `has_rival_variances` if
    a conflict with a constraint can be explained by any one of several variances.
    """

    @property
    def parameter_count(self) -> int: ...

    def nuisance_guess(self) -> tuple[Any, Any]:
        """Host: a rough mean (items, r) and Cholesky factor (items, r, r) of the nuisance."""

    def given(self, nuisance: Array) -> Conditional:
        """Traced."""


@runtime_checkable
class Projectable(Protocol):
    """A conditionally normal distribution that needs no compiling."""

    def rows_given(self, matrix: Any, nuisance: Any) -> Conditional:
        """For one item, in NumPy or JAX: `matrix @ parameters` at each of (nodes, r) values."""


@runtime_checkable
class Transformed(Protocol):
    """A function of standard normal variables, reweighted."""

    @property
    def latent_size(self) -> int: ...

    def from_latent(self, latent: Array) -> tuple[Vectors, Array]:
        """Traced: vectors and log weights, up to a constant, for (latent_size, chains) normals."""


@runtime_checkable
class Independent(Protocol):
    def family(self, variables: Sequence[Variable]) -> Any | None:
        """Host: the variables as one of `families`, if they are (conditionally) independent."""


@runtime_checkable
class Exchangeable(Protocol):
    def is_exchangeable(self, variables: Sequence[Variable]) -> bool:
        """Host: whether all orders of the variables are equally likely, in every item."""


@runtime_checkable
class Separable(Protocol):
    def blocks(self, parts: Sequence[Region]) -> list[list[int]]:
        """Host: the parts' positions, split into groups that are independent of each other."""


@runtime_checkable
class Narrowable(Protocol):
    def narrow(self, regions: Sequence[Region]) -> Any:
        """Host: a distribution that is cheaper to draw, and gives the regions the same masses."""


@runtime_checkable
class Restricted(Protocol):
    """Another distribution, cut to the region where some linear constraints hold."""

    def unrestricted(self) -> Any: ...

    def support(self) -> tuple[Constraint, ...]: ...
