"""The multivariate normal distribution."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from jaxenc.arrays import Array, library_of
from jaxenc.distributions.base import Conditional, Guess
from jaxenc.distributions.families import NormalFamily, indices_of
from jaxenc.distributions.normal_sampler import NormalSampler
from jaxenc.distributions.vectors import Deviations
from jaxenc.hypotheses.region import Variable
from jaxenc.trees import node


@node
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

    def sampler(self) -> NormalSampler:
        return NormalSampler(self.mean, self._factor())

    def from_latent(self, latent: Array) -> tuple[Deviations, Array]:
        return Deviations(self.mean, self._factor(), latent), 0 * latent[0]

    @property
    def parameter_count(self) -> int:
        return self.mean.shape[-1]

    def nuisance_guess(self) -> Guess:
        return Guess(self.mean[:, :0], self.covariance[:, :0, :0], np.zeros(len(self.mean), bool))

    def given(self, nuisance: Array, matrix: Array | None = None) -> Conditional:
        xp = library_of(nuisance)
        parts = Conditional(xp.zeros(()), self.mean, self._factor()).times(matrix)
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
        return self.covariance[:, index[:, None], index][:, index[:, None] < index]

    def _factor(self) -> Array:
        scale = self.covariance.diagonal(axis1=-2, axis2=-1) ** 0.5
        if self.diagonal:
            return scale
        correlation = self.covariance / scale[..., None, :] / scale[..., None]
        return scale[..., None] * library_of(correlation).linalg.cholesky(correlation)
