"""Means on a bounded scale: the uniform prior, and its posterior."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from jaxenc.arrays import Array, library_of
from jaxenc.distributions.gaussian import Gaussian
from jaxenc.distributions.vectors import Deviations
from jaxenc.hypotheses.region import Affine, Constraint, Parameter, Variable
from jaxenc.sampling import variates
from jaxenc.trees import node

FLATNESS = 1e3  # a normal this many ranges wide is flat within the range, to seven digits


@dataclass(frozen=True)
class Box:
    lower: float
    upper: float
    size: int

    def constraints(self) -> tuple[Constraint, ...]:
        return tuple(
            Constraint(Affine(((Parameter(index), sign),), -sign * bound))
            for index in range(self.size)
            for sign, bound in ((1.0, self.lower), (-1.0, self.upper))
        )

    def flat_normal(self, items: int) -> Gaussian:
        covariance = (FLATNESS * (self.upper - self.lower)) ** 2 * np.eye(self.size)
        mean = np.full((items, self.size), (self.lower + self.upper) / 2)
        return Gaussian(mean, np.repeat(covariance[None], items, axis=0), diagonal=True)


@node
@dataclass(frozen=True)
class Uniform:
    """For integrals, it is a flat normal cut to the box."""

    flat: Gaussian
    box: Box = field(metadata={"static": True})

    @property
    def latent_size(self) -> int:
        return self.box.size

    def unrestricted(self) -> Gaussian:
        return self.flat

    def support(self) -> tuple[Constraint, ...]:
        return self.box.constraints()

    def is_exchangeable(self, variables: Sequence[Variable]) -> bool:
        return self.flat.is_exchangeable(variables)

    def draw(self, key: variates.Key, chains: int) -> tuple[Deviations, bool]:
        return self._vectors(2 * variates.uniform(key, (self.box.size, chains)) - 1), True

    def from_latent(self, latent: Array) -> tuple[Deviations, Array]:
        return self._vectors(library_of(latent).erf(latent * 0.5**0.5)), 0 * latent[0]

    def _vectors(self, centred: Array) -> Deviations:
        half = np.full(self.box.size, (self.box.upper - self.box.lower) / 2)
        return Deviations(self.flat.mean, half, centred)


@node
@dataclass(frozen=True)
class Boxed:
    """A distribution cut to a box: its draws count only where they fall inside."""

    base: Any
    box: Box = field(metadata={"static": True})

    @property
    def work(self) -> float:
        return 2 * self.base.work

    def unrestricted(self) -> Any:
        return self.base

    def support(self) -> tuple[Constraint, ...]:
        return self.box.constraints()
