"""The multivariate normal distribution."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxenc.arrays import library_of
from jaxenc.distributions.base import Conditional, Start
from jaxenc.distributions.families import NormalFamily, indices_of
from jaxenc.distributions.vectors import Deviations, mix, times
from jaxenc.hypotheses.region import Variable
from jaxenc.sampling import variates


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Gaussian:
    mean: Any
    covariance: Any
    diagonal: bool = field(default=False, metadata={"static": True})

    @property
    def latent_size(self) -> int:
        return self.mean.shape[-1]

    @property
    def work(self) -> float:
        return max(self.latent_size / 5, 1.0)

    def start(self, key: Array, chains: int) -> Start:
        mixing = None if self.diagonal else self._mixing().astype(jnp.float32)
        return Start(mixing, jnp.bool_(True), jnp.float32(1))

    def step(self, key: Array, state: Any, chains: int) -> tuple[Any, Deviations, bool]:
        normals = variates.normal(key, (self.latent_size, chains))
        return state, Deviations(self.mean, self._scale(), mix(state, normals)), True

    def from_latent(self, latent: Array) -> tuple[Deviations, Array]:
        mixing = None if self.diagonal else self._mixing().astype(latent.dtype)
        vectors = Deviations(self.mean, self._scale(), mix(mixing, latent))
        return vectors, jnp.zeros_like(latent[0])

    @property
    def parameter_count(self) -> int:
        return self.mean.shape[-1]

    def nuisance_guess(self) -> tuple[Any, Any]:
        return np.zeros((len(self.mean), 0)), np.zeros((len(self.mean), 0, 0))

    def given(self, nuisance: Array) -> Conditional:
        return Conditional(jnp.zeros(()), self.mean, self._factor())

    def rows_given(self, matrix: Any, nuisance: Any) -> Conditional:
        xp = library_of(nuisance)
        rows = times(self._factor().T, matrix.T).T
        parts = xp.zeros(()), matrix @ self.mean, rows
        return Conditional(*(xp.broadcast_to(part, (len(nuisance), *part.shape)) for part in parts))

    def family(self, variables: Sequence[Variable]) -> NormalFamily | None:
        if (index := indices_of(variables)) is None:
            return None
        if not self.diagonal and self._off_diagonal(index).any():
            return None
        return NormalFamily(self.mean[:, index], self.covariance[:, index, index])

    def is_exchangeable(self, variables: Sequence[Variable]) -> bool:
        if (index := indices_of(variables)) is None:
            return False
        parts = self.mean[:, index], self.covariance[:, index, index], self._off_diagonal(index)
        return not any((np.abs(part - part[:, :1]) > 0).any() for part in parts)

    def _off_diagonal(self, index: np.ndarray) -> np.ndarray:
        rows, columns = np.triu_indices(len(index), 1)
        return self.covariance[:, index[rows], index[columns]]

    def _scale(self) -> Array:
        return self.covariance.diagonal() ** 0.5

    def _factor(self) -> Array:
        return self._scale() if self.diagonal else self._scale()[:, None] * self._mixing()

    def _mixing(self) -> Array:
        """The Cholesky factor of the correlations."""
        correlation = self.covariance / self._scale() / self._scale()[:, None]
        return library_of(correlation).linalg.cholesky(correlation)
