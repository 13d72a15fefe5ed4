"""Any conditionally normal distribution as a function of standard normals, for splitting."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxenc.batch import size_of
from jaxenc.distributions.base import ConditionallyNormal, Independent, Transformed
from jaxenc.distributions.bounded import Boxed
from jaxenc.distributions.vectors import Deviations, deviations_of, times
from jaxenc.errors import InputError
from jaxenc.estimators.mixture import Proposal, each_node, given_work, posterior_proposal
from jaxenc.estimators.rows import Rows
from jaxenc.hypotheses.region import Constraint, Parameter, Region, constraints_of, parameters_in


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Reparameterised:
    """A conditionally normal distribution, within some equalities, as a `Transformed` one."""

    distribution: Any
    proposal: Proposal
    matrix: Any  # (equalities, parameters)
    values: Any
    moving: tuple[int, ...] = field(metadata={"static": True})  # the others stay at their means

    @property
    def latent_size(self) -> int:
        return self.proposal.centre.shape[-1] + len(self.moving)

    @property
    def work(self) -> float:
        return given_work(self.distribution)

    def from_latent(self, latent: Array) -> tuple[Deviations, Array]:
        rank = len(self.proposal.centre)
        _, centre, typical = self.distribution.given(self.proposal.centre)
        scale = deviations_of(typical)

        def one(point: Array) -> tuple[Array, Array]:
            nuisance, log_proposal = self.proposal.transform(point[None, :rank])
            log_weight, mean, factor = self.distribution.given(nuisance[0])
            normals = jnp.zeros_like(mean).at[np.array(self.moving)].set(point[rank:])
            if len(self.matrix):
                rows = times(factor.T, self.matrix.T).T
                root = jnp.linalg.cholesky(rows @ rows.T)
                unit = jax.scipy.linalg.solve_triangular(root, rows, lower=True)
                gap = jax.scipy.linalg.solve_triangular(
                    root, self.values - self.matrix @ mean, lower=True
                )
                normals += (gap - unit @ normals) @ unit
                log_weight -= gap @ gap / 2 + jnp.log(jnp.diagonal(root)).sum()
            deviations = (mean - centre + times(factor, normals[:, None])[:, 0]) / scale
            return deviations, jnp.nan_to_num(log_weight - log_proposal[0], nan=-jnp.inf)

        deviations, log_weights = each_node(one, self.distribution, latent.T.astype(jnp.float64))
        return Deviations(centre, scale, deviations.T.astype(latent.dtype)), log_weights


def as_transformed(
    distribution: Any, equalities: Sequence[Constraint] = (), only: Region | None = None
) -> Transformed:
    """With `only`, the vectors serve for that region and no more, and may be cheaper."""
    if isinstance(distribution, Boxed):
        return Boxed(as_transformed(distribution.base, equalities), distribution.box)
    if not isinstance(distribution, ConditionallyNormal):
        if not equalities:
            return distribution
        raise InputError(
            f"Vectors cannot be drawn within the equality {equalities[0].text!r} in this model. "
            "Write a range instead, such as abs(a - b) < 0.05."
        )
    everything = moving = list(range(distribution.parameter_count))
    if (
        only
        and isinstance(distribution, Independent)
        and distribution.family([*map(Parameter, everything)])
    ):
        moving = parameters_in([*constraints_of(only), *equalities])
    if isinstance(distribution, Transformed) and not equalities and len(moving) == len(everything):
        return distribution
    proposal = posterior_proposal(distribution, np.random.default_rng(0))
    size, rows = size_of(distribution), Rows.of((), equalities, distribution.parameter_count)
    matrix, values = (np.repeat(part[None], size, axis=0) for part in (rows.matrix, rows.lower))
    return Reparameterised(distribution, proposal, matrix, values, tuple(moving))
