"""Groups of subjects who are measured over time, and may drop out."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from jaxenc import limits
from jaxenc.arrays import Floats
from jaxenc.models.multilevel import Multilevel, MultilevelPrior
from jaxenc.models.multilevel_statistics import Statistics
from jaxenc.studies.designs.base import Design, bounded, for_each_group, size, spread, vector


@dataclass
class MultilevelDesign(Design):
    """An outcome runs through each subject's times, and is NaN where it was not observed."""

    slopes: Any
    times: Any
    n_per_group: Any
    intercept: Any = 0  # a list gives each group its own, in the analysis too
    sd: Any = 1
    intercept_sd: Any = 1
    slope_sd: Any = None  # unset, the analysis has no random slope either
    correlation: Any = 0
    dropout: Any = 0  # the chance of leaving for good before each time but the first

    prior_type = MultilevelPrior
    true_keys = ("slopes", "intercept")
    list_keys = ("slopes", "times")
    blocks = (16, 64)
    chunk_size = 128

    def __post_init__(self) -> None:
        slopes, self._times = vector("slopes", self.slopes), np.sort(vector("times", self.times, 2))
        groups = len(slopes)
        sizes = for_each_group("n_per_group", self.n_per_group, groups, size)
        values = int(sizes.sum()) * len(self._times) * (2 * groups + 3) * self.blocks[1]
        limits.require_within(
            values, 20 * limits.SIMULATED_VALUES, "values in a block of replicates"
        )
        self._group = np.repeat(np.arange(groups), sizes)
        intercepts = for_each_group("intercept", self.intercept, groups)
        self._means = (intercepts[:, None] + slopes[:, None] * self._times)[self._group]
        share = partial(bounded, least=0, most=1)
        self._dropout = for_each_group("dropout", self.dropout, groups, share)[self._group]

        spread("sd", self.sd)
        level = bounded("intercept_sd", self.intercept_sd, least=0)
        slope = 0.0 if self.slope_sd is None else bounded("slope_sd", self.slope_sd, least=0)
        r = bounded("correlation", self.correlation, -1, 1)
        self._loadings = np.array(
            [level + r * slope * self._times, np.sqrt(1 - r**2) * slope * self._times]
        )

    @property
    def total(self) -> int:
        return len(self._group)

    @property
    def outcome_size(self) -> int:
        return self._means.size

    @property
    def truth(self) -> Floats:
        values = np.linalg.lstsq(self.model.design.matrix, self._means.ravel())[0]
        return np.where(np.abs(values) > 1e-12 * np.abs(values).max(), values, 0.0)

    @cached_property
    def model(self) -> Multilevel:
        return self.analyse(self.data(np.random.default_rng(0).normal(size=self.outcome_size)))

    def data(self, outcome: Floats) -> dict[str, NDArray]:
        subject, time = np.indices(self._means.shape).reshape(2, -1)
        group = self._group[subject]
        return {"y": outcome, "t": self._times[time], "group": group + 1, "subject": subject + 1}

    def analyse(self, data: Mapping[str, NDArray], prior: Any = None) -> Multilevel:
        fixed = "t"
        if len(self.slopes) > 1:
            fixed = "C(group) + t:C(group)" if isinstance(self.intercept, list) else "t:C(group)"
        random = "1" if self.slope_sd is None else "1 + t"
        return Multilevel(data, f"y ~ {fixed} + ({random} | subject)", prior)

    def reduce(self, outcomes: Floats) -> Statistics:
        return self.model.statistics_for(np.nan_to_num(outcomes), ~np.isnan(outcomes))

    def simulate(self, random: Generator, count: int) -> Statistics:
        return self.reduce(self._outcomes(random, count))

    def outcome(self, random: Generator, count: int, item: int) -> Floats:
        return self._outcomes(random, count)[item]

    def _outcomes(self, random: Generator, count: int) -> Floats:
        subjects, times = self._means.shape
        effects = random.normal(size=(count, subjects, 2)) @ self._loadings
        y = self._means + effects + self.sd * random.normal(size=(count, subjects, times))
        staying = (1 - self._dropout[:, None]) ** np.arange(times)
        return np.where(random.random((count, subjects, 1)) < staying, y, np.nan).reshape(count, -1)
