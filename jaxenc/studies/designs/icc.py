"""Clustered data with a given intraclass correlation."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from jaxenc import limits
from jaxenc.arrays import Floats
from jaxenc.errors import InputError, require_number, require_whole
from jaxenc.models.intraclass import DivergencePrior, Intraclass
from jaxenc.models.intraclass_statistics import Squares, defects, reduce_rows, with_squares
from jaxenc.studies.designs.base import LARGEST_SIZE, Design, bounded, vector

DENSE_ROWS = 5_000


@dataclass
class IccDesign(Design):
    """Covariates are fixed over replicates, and their coefficients cancel, as does the variance."""

    clusters: Any
    cluster_size: Any  # a list is repeated over the clusters
    rho: Any
    covariates: Any = field(default_factory=list)  # each one's share of variance between clusters

    prior_type = DivergencePrior
    true_keys = ("rho",)
    list_keys = ("covariates",)
    blocks = (2048, 16384)
    chunk_size = 524288

    @classmethod
    def size_key(cls, grid: Mapping[str, list[Any]]) -> str:
        return "clusters"

    def __post_init__(self) -> None:
        self.clusters = require_whole("clusters", self.clusters, 2, LARGEST_SIZE)
        sizes = self.cluster_size if isinstance(self.cluster_size, list) else [self.cluster_size]
        self._sizes = vector("cluster_size", sizes, check=partial(require_whole, most=100_000))
        self._sizes = self._sizes[: self.clusters]
        self._shares = vector("covariates", self.covariates, 0, partial(bounded, least=0, most=1))
        limits.require_within(len(self._shares), 100, "covariates")
        for cause, affected in defects(self._layout).items():
            if affected[0]:
                raise InputError(cause)
        lowest = -1 / (self._sizes.max() - 1)
        if not lowest < require_number("rho", self.rho) < 1:
            raise InputError(
                f"rho is {self.rho!r}; with clusters of {self._sizes.max()} it must be "
                f"greater than {lowest:.4g} and less than 1."
            )

    @property
    def total(self) -> int:
        return self._rows_in(self.clusters)

    @property
    def truth(self) -> Floats:
        return np.array([self.rho], float)

    @cached_property
    def model(self) -> Intraclass:
        rows = np.arange(2.0 * self._sizes.max())
        model = Intraclass({"y": rows**2, "cluster": rows % 2}, "y ~ 1", "cluster")
        model.statistics = self._layout
        return model

    def data(self, outcome: Floats) -> dict[str, NDArray]:
        design, cluster = self._lay_out(self.clusters)
        covariates = {f"x{index}": column for index, column in enumerate(design.T) if index}
        return {"y": outcome, "cluster": cluster + 1, **covariates}

    def analyse(self, data: Mapping[str, NDArray], prior: Any = None) -> Intraclass:
        return Intraclass(data, " + ".join(["y ~ 1", *list(data)[2:]]), "cluster", prior)

    def reduce(self, outcomes: Floats) -> Squares:
        design, cluster = self._lay_out(self.clusters)
        return reduce_rows(design, outcomes.T, cluster)

    def simulate(self, random: Generator, count: int) -> Squares:
        between, df = self._layout.between[0], self._layout.df[0]
        variances = 1 - self.rho + between * self._sizes.max() * self.rho
        return with_squares(self._layout, variances * random.chisquare(df, (count, len(df))))

    def outcome(self, random: Generator, count: int, item: int) -> Floats:
        """A random direction in each group's eigenspace, with that group's sum of squares."""
        limits.require_within(self.total, DENSE_ROWS, "rows to rebuild from sums of squares")
        squares = self.simulate(random, count).squares[item] * self.total
        design, cluster = self._lay_out(self.clusters)
        contrasts = np.linalg.qr(design, mode="complete")[0][:, design.shape[1] :]
        together = (cluster[:, None] == cluster) / self._sizes.max()
        between, directions = np.linalg.eigh(contrasts.T @ together @ contrasts)
        group = np.abs(between[:, None] - self._layout.between[0]).argmin(1)
        noise = random.spawn(item + 1)[item].normal(size=len(group))
        return (
            contrasts
            @ directions
            @ (noise * np.sqrt(squares / np.bincount(group, noise**2))[group])
        )

    @cached_property
    def _layout(self) -> Squares:
        """Further clusters of the one size add only degrees of freedom, so a few stand for all."""
        few = self.clusters if np.ptp(self._sizes) else min(self.clusters, len(self._shares) + 2)
        design, cluster = self._lay_out(few)
        layout = reduce_rows(
            design, np.random.default_rng(1).normal(size=(len(cluster), 1)), cluster
        )
        added = (self._sizes[0] - 1) * (layout.between == 0) + (layout.between == 1)
        others = float(self.clusters - few)
        return layout._replace(df=layout.df + others * added, clusters=layout.clusters + others)

    def _rows_in(self, clusters: int) -> int:
        cycles, rest = divmod(clusters, len(self._sizes))
        return cycles * int(self._sizes.sum()) + int(self._sizes[:rest].sum())

    def _lay_out(self, clusters: int) -> tuple[Floats, NDArray[np.intp]]:
        """An intercept and uncorrelated covariates, and each row's cluster."""
        rows, shares = self._rows_in(clusters), self._shares
        limits.require_within(
            rows * (1 + len(shares)), limits.SIMULATED_VALUES, "values in a design"
        )
        sizes = np.resize(self._sizes, clusters)
        cluster = np.repeat(np.arange(clusters), sizes)
        between, within = shares > 0, shares < 1
        if between.sum() > clusters - 1 or within.sum() > rows - clusters:
            raise InputError(f"{clusters} clusters are too few for covariates {self.covariates}.")
        noise = np.random.default_rng(0).normal(size=(rows, len(shares)))
        means = np.add.reduceat(noise, np.cumsum(sizes) - sizes)[cluster] / sizes[cluster, None]
        covariates = np.zeros_like(noise)
        covariates[:, between] += (
            np.linalg.qr((means - noise.mean(0))[:, between])[0] * shares[between] ** 0.5
        )
        covariates[:, within] += (
            np.linalg.qr((noise - means)[:, within])[0] * (1 - shares[within]) ** 0.5
        )
        return np.column_stack([np.ones(rows), covariates * np.sqrt(rows)]), cluster
