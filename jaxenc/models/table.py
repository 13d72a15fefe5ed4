"""Contingency tables: multinomial counts with a Dirichlet prior on the cell probabilities."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from jaxenc import limits
from jaxenc.data.formula import parse_formula
from jaxenc.data.rows import load_rows
from jaxenc.distributions.dirichlet import Dirichlet
from jaxenc.distributions.dirichlet_atoms import shares_of
from jaxenc.errors import InputError, require_choice, require_number
from jaxenc.hypotheses.objective import is_objective
from jaxenc.hypotheses.region import Hypothesis, all_constraints, distinct_constraints
from jaxenc.hypotheses.vocabulary import TableVocabulary
from jaxenc.models.base import Encompassing, RowModel

Counts = NDArray[np.float64]  # (items, cells)
Codes = NDArray[np.intp]

CONCENTRATIONS = (1e-10, 1e15)  # beyond these, float64 logs no longer tell gammas apart
RUNNING_VALUES = 2e7  # large tables with many rows get running counts at fewer steps


@dataclass(frozen=True)
class DirichletPrior:
    """The same Dirichlet parameter for every cell of a table.

    Parameters
    ----------
    concentration
        The pseudo-count in each cell of the full table: x0 in Klugkist et al. (2005). By default,
        each cell of the finest margin that a hypothesis uses gets one pseudo-count in all.
    """

    concentration: float | None = None

    def __post_init__(self) -> None:
        if self.concentration is None:
            return
        least, most = CONCENTRATIONS
        if not least <= require_number("concentration", self.concentration, positive=True) <= most:
            raise InputError(
                f"concentration is {self.concentration!r}; it must be from {least:g} to {most:g}."
            )


class Table(RowModel):
    """A contingency table, whose parameters are the probabilities of its cells.

    Parameters
    ----------
    data
        A path, a data frame or a mapping of columns. Rows that name the same cell are summed.
    formula
        ``"count ~ a + b"`` for rows with counts, or ``"~ a + b"`` for one row per case.
    prior
        A `DirichletPrior`.
    unlisted
        What a combination of levels is if no row has it: a cell with a count of ``"zero"``, or
        ``"impossible"``, as when items offer different numbers of options.

    Attributes
    ----------
    factors : dict
        The levels of each factor.
    cells : array (cells, factors)
        The possible cells, as positions among those levels. The last factor varies fastest.
    statistics : array (1, cells)
        Their counts.
    n : int
        The total count.
    """

    kind = "table"
    prior_types = (DirichletPrior,)

    def __init__(
        self, data: Any, formula: str, prior: DirichletPrior | None = None, unlisted: str = "zero"
    ) -> None:
        require_choice("unlisted", unlisted, ("zero", "impossible"))
        parsed = parse_formula(formula)
        if parsed.random is not None or not parsed.columns:
            raise InputError(
                f"The formula {formula!r} must list a table's factors and nothing else, as in "
                "'count ~ a + b', or '~ a + b' for one row per case."
            )
        counted = [] if parsed.outcome is None else [parsed.outcome]
        self.rows = rows = load_rows(data, counts=counted, factors=parsed.columns)
        factors = {column: rows[column].levels for column in parsed.columns}
        if unlisted == "zero":
            cells, self._cell_of_row = _all_cells(factors), rows.cells(factors)
        else:
            codes = np.column_stack([rows[column].codes for column in factors])
            cells, self._cell_of_row = _distinct(codes)
        self._lay_out(factors, cells, prior)
        self._count_of_row = rows[counted[0]] if counted else np.ones(rows.n)
        self.statistics = self.statistics_by(np.zeros(rows.n, np.intp), 1)
        self.n, self.dropped = int(self.statistics.sum()), rows.dropped

    @classmethod
    def of_levels(
        cls, factors: Mapping[str, Sequence[str]], prior: DirichletPrior | None = None
    ) -> Self:
        """A table of zeros with these factors and levels, to `encompass` simulated counts with."""
        table = cls.__new__(cls)
        table._lay_out(factors, _all_cells(factors), prior)
        table.statistics, table.n = np.zeros((1, len(table.cells))), 0
        return table

    def _lay_out(
        self, factors: Mapping[str, Sequence[str]], cells: Codes, prior: DirichletPrior | None
    ) -> None:
        limits.require_within(len(cells), limits.TABLE_CELLS, "cells")
        if len(cells) < 2:
            raise InputError(
                f"The table of {', '.join(factors)} has only one cell, so there is nothing to "
                "compare. List the levels that were never observed, with a count of 0."
            )
        self.factors = {column: tuple(levels) for column, levels in factors.items()}
        self.cells, self.prior = cells, self._checked(prior)
        self.vocabulary = TableVocabulary(self.factors, cells)

    def statistics_by(self, groups: ArrayLike, count: int) -> Counts:
        """The counts within each of `count` groups of the rows; rows in group -1 are left out."""
        width = len(self.cells)
        places = (np.asarray(groups, np.intp) + 1) * width + self._cell_of_row
        sums = np.bincount(places, self._count_of_row, (count + 1) * width)
        return np.asarray(sums, float).reshape(-1, width)[1:]

    def running_statistics(self) -> tuple[NDArray[np.int64], Counts]:
        """The total count and the counts after each row, or after evenly spaced rows."""
        rows = self.rows.n
        steps = min(rows, int(RUNNING_VALUES / len(self.cells)))
        counts = self.statistics_by(np.arange(rows) * steps // rows, steps).cumsum(axis=0)
        return counts.sum(axis=1).astype(np.int64), counts

    def row_weights(self) -> NDArray[np.float64]:
        return self._count_of_row

    def prior_grid(self, settings: dict[str, Any]) -> Mapping[str, Sequence[float]]:
        """Ours, and those of the paper's Table 4."""
        return {"concentration": list(dict.fromkeys([settings["concentration"], 1.0, 0.5, 0.001]))}

    def encompass(
        self, hypotheses: Sequence[Hypothesis], statistics: Counts, prior: DirichletPrior | None
    ) -> Encompassing:
        concentration = self._checked(prior).concentration
        if concentration is None:
            finest = max(map(self._cells_in_margin, hypotheses), default=len(self.cells))
            concentration = finest / len(self.cells)
        shape = np.full((1, len(self.cells)), float(concentration))
        before = Dirichlet.of_cells(shape)
        for constraint in distinct_constraints(hypothesis.region for hypothesis in hypotheses):
            if not before.can_decide(constraint):
                raise InputError(
                    f"At a concentration of {concentration:g}, the sides of {constraint.text!r} "
                    "often agree in more digits than can be computed. Raise the concentration, or "
                    "write it with fewer terms and only +, -, * and /."
                )
        after = Dirichlet.of_cells(shape + statistics)
        return Encompassing(before, after, {"concentration": shape[:, 0]})

    def is_prior_dependent(self, hypothesis: Hypothesis, encompassing: Encompassing) -> bool:
        return not is_objective(hypothesis)

    def _cells_in_margin(self, hypothesis: Hypothesis) -> int:
        """The size of the table of just those factors whose levels a hypothesis names."""
        constraints = all_constraints([hypothesis])
        is_named = np.zeros(len(self.factors), bool)
        for cells in {share.cells for each in constraints for share in shares_of(each.form)}:
            is_named |= np.ptp(self.cells[list(cells)], axis=0) == 0
        return len(_distinct(self.cells[:, is_named])[0])


def _all_cells(factors: Mapping[str, Sequence[str]]) -> Codes:
    sizes = tuple(map(len, factors.values()))
    layout = " x ".join(f"{size:,} {column}" for column, size in zip(factors, sizes, strict=True))
    limits.require_within(math.prod(sizes), limits.TABLE_CELLS, f"cells ({layout})")
    return np.indices(sizes).reshape(len(sizes), -1).T


def _distinct(codes: Codes) -> tuple[Codes, Codes]:
    """The distinct rows in order, and each row's position among them."""
    positions, firsts = np.zeros(len(codes), np.intp), np.zeros(1, np.intp)
    for column in codes.T:  # far faster than np.unique over an axis
        combined = positions * (column.max() + 1) + column
        _, firsts, positions = np.unique(combined, return_index=True, return_inverse=True)
    return codes[firsts], positions
