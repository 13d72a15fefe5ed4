"""The conjugate Gibbs sweep of a normal linear model, with the chains on the last axis."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxenc.sampling import variates


class Gibbs(NamedTuple):
    """The variance is relative to a typical one, at which the coordinates are standard normal."""

    shrinkage: Any  # the data's share of each coordinate's precision
    offset: Any  # each coordinate's mean, less its least-squares estimate
    scatter: Any
    shape: Any
    edges: Any  # of the bins in which the log variance's marginal is tabulated
    shares_below: Any

    @staticmethod
    def of(shrinkage: Any, offset: Any, scatter: Any, df: Any, grid: Any, shares: Any) -> "Gibbs":
        edges = grid + (grid[:, 1:2] - grid[:, :1]) / 2
        parts = shrinkage, offset, scatter, df / 2, edges, np.cumsum(shares, axis=1)
        return Gibbs(*(part.astype(np.float32) for part in parts))

    def start(self, key: Array, chains: int) -> Array:
        """Draws from the marginal, which need no warm-up."""
        return jnp.exp(jnp.interp(variates.uniform(key, (chains,)), self.shares_below, self.edges))

    def autocorrelation_time(self) -> Array:
        """The lag-one correlation is about the share of the information that the means take up."""
        taken = jnp.minimum(jnp.sum(self.shrinkage) / (2 * self.shape), 0.99)
        return (1 + taken) / (1 - taken)

    def sweep(self, key: Array, variance: Array) -> tuple[Array, Array]:
        """The coordinates given the variance, then the variance given the coordinates."""
        normal_key, uniform_key = jax.random.split(key)
        normals = variates.normal(normal_key, (len(self.offset) + 1, len(variance)))
        shrinkage, offset = self.shrinkage[:, None], self.offset[:, None]
        spread = jax.lax.rsqrt(shrinkage / variance + (1 - shrinkage))
        errors = spread * (offset * spread + normals[:-1])
        squares = self.scatter + jnp.sum(shrinkage * errors**2, axis=0)
        uniform = variates.uniform(uniform_key, variance.shape)
        gamma, accepted = variates.propose_gamma(self.shape, normals[-1], uniform)
        return errors - offset, jnp.where(accepted, squares / (2 * gamma), variance)
