"""Groups with normal outcomes."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from jaxenc import limits
from jaxenc.arrays import Floats
from jaxenc.errors import InputError
from jaxenc.models.anova import Anova, CellStatistics
from jaxenc.models.normal_prior import NormalPrior
from jaxenc.studies.designs.base import Design, for_each_group, size, spread, vector


@dataclass
class AnovaDesign(Design):
    means: Any
    n_per_group: Any
    sd: Any = 1
    variances: Any = "equal"

    prior_type = NormalPrior
    true_keys = ("means",)
    list_keys = ("means",)
    analysis_keys = ("variances",)
    blocks = (128, 4096)
    chunk_size = 65536

    def __post_init__(self) -> None:
        self._means = vector("means", self.means)
        self._sizes = for_each_group("n_per_group", self.n_per_group, len(self._means), size)
        self._sds = for_each_group("sd", self.sd, len(self._means), spread)
        if self._sizes.max() < 2:
            raise InputError(
                f"n_per_group is {self.n_per_group!r}; a variance needs a group of two or more."
            )

    @property
    def total(self) -> int:
        return int(self._sizes.sum())

    @property
    def truth(self) -> Floats:
        return self._means

    @cached_property
    def model(self) -> Anova:
        levels = [str(group + 1) for group in range(len(self._means))]
        model = Anova.of_levels({"group": levels}, variances=self.variances)
        model.statistics = self.simulate(np.random.default_rng(0), 1)
        return model

    def data(self, outcome: Floats) -> dict[str, NDArray]:
        return {"y": outcome, "group": self._group + 1}

    def analyse(self, data: Mapping[str, NDArray], prior: Any = None) -> Anova:
        return Anova(data, "y ~ group", prior, variances=self.variances)

    def reduce(self, outcomes: Floats) -> CellStatistics:
        starts = np.cumsum(self._sizes) - self._sizes
        means = np.add.reduceat(outcomes, starts, axis=1) / self._sizes
        squares = np.add.reduceat((outcomes - means[:, self._group]) ** 2, starts, axis=1)
        return CellStatistics(np.broadcast_to(1.0 * self._sizes, means.shape), means, squares)

    def simulate(self, random: Generator, count: int) -> CellStatistics:
        shape = count, len(self._sizes)
        means = self._means + self._sds / np.sqrt(self._sizes) * random.standard_normal(shape)
        squares = 2 * self._sds**2 * random.standard_gamma((self._sizes - 1) / 2, shape)
        return CellStatistics(np.broadcast_to(1.0 * self._sizes, shape), means, squares)

    def outcome(self, random: Generator, count: int, item: int) -> Floats:
        _, means, squares = self.simulate(random, count)
        noise = random.spawn(item + 1)[item].normal(size=(1, len(self._group)))
        _, own_means, own_squares = self.reduce(noise)
        scales = np.sqrt(squares[item] / np.where(own_squares, own_squares, 1.0))
        return (
            (means[item] - scales * own_means)[:, self._group] + scales[:, self._group] * noise
        )[0]

    @cached_property
    def _group(self) -> NDArray[np.intp]:
        limits.require_within(self.total, limits.SIMULATED_VALUES, "rows in a data set")
        return np.repeat(np.arange(len(self._sizes)), self._sizes)
