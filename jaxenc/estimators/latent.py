"""Any conditionally normal distribution as a function of standard normals, for splitting."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from jaxenc.arrays import Array, library_of
from jaxenc.batch import size_of
from jaxenc.distributions.base import (
    ConditionallyNormal,
    Independent,
    Transformed,
    needs_compiling,
    offers,
)
from jaxenc.distributions.vectors import Deviations
from jaxenc.errors import InputError
from jaxenc.estimators.mixture import Proposal, given_work, posterior_proposal
from jaxenc.estimators.rows import Rows
from jaxenc.hypotheses.region import Constraint, Parameter, Region, constraints_of, parameters_in
from jaxenc.trees import node


@node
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

    @property
    def needs_compiling(self) -> bool:
        return needs_compiling(self.distribution)

    def from_latent(self, latent: Array) -> tuple[Deviations, Array]:
        xp, rank = library_of(latent), len(self.proposal.centre)
        nuisance, log_proposal = self.proposal.transform(latent[:rank].T)
        given = self.distribution.given(nuisance)
        log_weights, mean, factor = given
        normals = xp.overwrite(xp.zeros(mean.shape), np.s_[:, list(self.moving)], latent[rank:].T)
        if len(self.matrix):  # the normals move the shortest way into the equalities
            _, at_mean, rows = given.times(self.matrix)
            root = xp.linalg.cholesky(rows @ rows.mT)
            unit = xp.linalg.solve(root, rows)
            gap = xp.linalg.solve(root, (self.values - at_mean)[..., None])
            normals = normals + (unit.mT @ (gap - unit @ normals[..., None]))[..., 0]
            log_scales = xp.log(xp.linalg.diagonal(root))
            log_weights = log_weights - xp.sum(gap[..., 0] ** 2 / 2 + log_scales, axis=1)
        noise = factor * normals if factor.ndim == 2 else (factor @ normals[..., None])[..., 0]
        vectors = Deviations(xp.zeros(mean.shape[1]), xp.ones(mean.shape[1]), (mean + noise).T)
        return vectors, xp.nan_to_num(log_weights - log_proposal, nan=-np.inf)


def as_transformed(
    distribution: Any, equalities: Sequence[Constraint] = (), only: Region | None = None
) -> Transformed:
    """With `only`, the vectors serve for that region and no more, and may be cheaper."""
    if not offers(distribution, ConditionallyNormal):
        if not equalities:
            return distribution
        raise InputError(
            f"Vectors cannot be drawn within the equality {equalities[0].text!r} in this model. "
            "Write a range instead, such as abs(a - b) < 0.05."
        )
    everything = moving = list(range(distribution.parameter_count))
    if (
        only
        and offers(distribution, Independent)
        and distribution.family([*map(Parameter, everything)])
    ):
        moving = parameters_in([*constraints_of(only), *equalities])
    if offers(distribution, Transformed) and not equalities and len(moving) == len(everything):
        return distribution
    proposal = posterior_proposal(distribution, np.random.default_rng(0))
    size, rows = size_of(distribution), Rows.of((), equalities, distribution.parameter_count)
    matrix, values = (np.repeat(part[None], size, axis=0) for part in (rows.matrix, rows.lower))
    return Reparameterised(distribution, proposal, matrix, values, tuple(moving))
