"""Multinomial counts, with the total fixed or the size of each group."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from string import ascii_lowercase
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from jaxenc import limits
from jaxenc.arrays import Floats
from jaxenc.errors import InputError
from jaxenc.models.table import DirichletPrior, Table
from jaxenc.studies.designs.base import Design, bounded, for_each_group, size, vector

SUM_TOLERANCE = 0.011  # lets thirds be written as 0.33


@dataclass
class TableDesign(Design):
    """With `n_per_group`, the first factor's levels are the groups, and each sums to 1."""

    probabilities: Any  # nested lists, a level of nesting for each factor
    n_total: Any = None
    n_per_group: Any = None
    factors: Any = None

    prior_type = DirichletPrior
    true_keys = ("probabilities",)
    list_keys = ("probabilities", "factors")
    blocks = (64, 1024)
    chunk_size = 2048

    @classmethod
    def size_key(cls, grid: Mapping[str, list[Any]]) -> str:
        """Where neither is given, the probabilities' sum shows which is meant."""
        if given := {"n_total", "n_per_group"} & grid.keys():
            return min(given)
        first = grid.get("probabilities", [[1, 0]])[0]
        return "n_per_group" if _table(first).sum() > 1.5 else "n_total"

    def __post_init__(self) -> None:
        table = _table(self.probabilities)
        self._shape = table.shape
        if (self.n_total is None) == (self.n_per_group is None):
            raise InputError("A table needs either n_total or n_per_group, and not both.")
        if self.n_total is None:
            self._sizes = for_each_group("n_per_group", self.n_per_group, len(table), size)
        else:
            self._sizes = np.array([size("n_total", self.n_total)])
        groups = table.reshape(len(self._sizes), -1)
        sums = groups.sum(1, keepdims=True)
        if np.abs(sums - 1).max() > SUM_TOLERANCE:
            raise InputError(
                f"The probabilities {self.probabilities} sum to {sums.ravel().round(6).tolist()}. "
                "With n_total they must sum to 1, and with n_per_group those of each group must. "
                "In a grid, the outermost list holds whole tables: [[[0.1, 0.2], [0.3, 0.4]]]."
            )
        self._groups = groups / sums
        self._names = list(ascii_lowercase[: table.ndim]) if self.factors is None else self.factors
        if not (
            isinstance(self._names, list)
            and all(isinstance(name, str) and name.isidentifier() for name in self._names)
            and len(set(self._names) - {"count"}) == len(self._names) == table.ndim
        ):
            raise InputError(
                f"factors is {self.factors!r}; list {table.ndim} different one-word name(s), "
                "other than 'count'."
            )

    @property
    def total(self) -> int:
        return int(self._sizes.sum())

    @property
    def outcome_size(self) -> int:
        return self._groups.size

    @property
    def truth(self) -> Floats:
        return (self._groups * self._sizes[:, None]).ravel() / self.total

    @cached_property
    def model(self) -> Table:
        levels = ([str(level + 1) for level in range(count)] for count in self._shape)
        return Table.of_levels(dict(zip(self._names, levels, strict=True)))

    def data(self, outcome: Floats) -> dict[str, NDArray]:
        return {"count": outcome, **dict(zip(self._names, self.model.cells.T + 1, strict=True))}

    def analyse(self, data: Mapping[str, NDArray], prior: Any = None) -> Table:
        return Table(data, "count ~ " + " + ".join(self._names), prior)

    def reduce(self, outcomes: Floats) -> Floats:
        if np.any((outcomes < 0) | (outcomes % 1 > 0)):
            raise InputError("The generator returned a negative or fractional count.")
        return outcomes

    def simulate(self, random: Generator, count: int) -> Floats:
        counts = random.multinomial(self._sizes, self._groups, (count, len(self._sizes)))
        return counts.reshape(count, -1).astype(float)

    def outcome(self, random: Generator, count: int, item: int) -> Floats:
        return self.simulate(random, count)[item]


def _table(probabilities: Any) -> Floats:
    cells = np.array(probabilities, dtype=object)
    if not 1 <= cells.ndim <= len(ascii_lowercase):
        raise InputError(f"probabilities is {probabilities!r}; it must be a list, or nested lists.")
    limits.require_within(cells.size, limits.TABLE_CELLS, "cells")
    share = partial(bounded, least=0, most=1)
    return vector("probabilities", cells.ravel().tolist(), 2, share).reshape(cells.shape)
