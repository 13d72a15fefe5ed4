"""The complete rows of the columns that a model uses."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from jaxenc.data.factors import EXACT_INTEGERS, Factor, parse_factor
from jaxenc.data.numbers import parse_numbers
from jaxenc.data.sheet import Sheet, as_sheet
from jaxenc.errors import InputError

Column = NDArray[np.float64] | Factor
NO_LABEL = ("NA", "N/A", "n/a", "NULL", "null")  # but NA can also be North America
SUMMARIES = ("total", "totals", "grand total", "sum", "mean", "average")


@dataclass(frozen=True)
class Rows:
    """`rows[name]` is a float64 array or a `Factor`, without missing values."""

    columns: dict[str, Column]
    sheet: Sheet
    kept: NDArray[np.bool_]

    def __getitem__(self, name: str) -> Any:
        return self.columns[name]

    @cached_property
    def n(self) -> int:
        return int(np.count_nonzero(self.kept))

    @property
    def dropped(self) -> int:
        return len(self.kept) - self.n

    @property
    def notices(self) -> list[str]:
        """Values that were taken as data, but may well stand for missing ones."""
        notices = []
        for name, column in self.columns.items():
            if isinstance(column, Factor):
                notices += [
                    f"{level!r} in column {name!r} is taken as a level. If it means that the label "
                    "is missing, empty those cells."
                    for level in NO_LABEL
                    if level in column.levels
                ]
            elif self.sheet.labels:
                labels = self.sheet.labels.get(self.sheet.column(name).name, {})
                notices += [
                    f"{code:g} in column {name!r}, labelled {labels[code]!r}, is taken as a "
                    "number. If it means that the value is missing, declare it so in SPSS or Stata."
                    for code in _outlying_codes(column, labels)
                ]
        return notices

    def cells(self, factors: Iterable[str]) -> NDArray[np.intp]:
        """Each row's cell, with the last factor running fastest."""
        cells = np.zeros(self.n, np.intp)
        for factor in factors:
            cells = cells * len(self[factor].levels) + self[factor].codes
        return cells

    def factor(self, name: str) -> Factor:
        """One more column, for the kept rows, with code -1 where its label is missing."""
        column = self.sheet.column(name)
        _require_equal_lengths({next(iter(self.columns)): len(self.kept), name: len(column)})
        return parse_factor(self.sheet, column).take(self.kept)


def load_rows(
    data: Any,
    *,
    numbers: Iterable[str] = (),
    counts: Iterable[str] = (),
    factors: Iterable[str] = (),
    either: Iterable[str] = (),
) -> Rows:
    """Read the named columns, and drop the rows in which any of them is missing.

    A column in `either` is a factor if it holds labels, unless it is also named as another kind.
    """
    parsers: dict[str, Callable[[Sheet, pl.Series], Column]] = {
        **dict.fromkeys(either, _parse_either),
        **dict.fromkeys(factors, parse_factor),
        **dict.fromkeys(numbers, parse_finite),
        **dict.fromkeys(counts, _parse_counts),
    }
    if not parsers:
        raise InputError("The formula names no column of the data.")
    sheet = as_sheet(data, parsers)
    cells = {name: sheet.column(name) for name in parsers}
    _require_equal_lengths({name: len(column) for name, column in cells.items()})
    columns = {name: parse(sheet, cells[name]) for name, parse in parsers.items()}
    present = {
        name: column.codes >= 0 if isinstance(column, Factor) else ~np.isnan(column)
        for name, column in columns.items()
    }
    kept = np.logical_and.reduce(list(present.values()))
    if not len(kept):
        raise InputError(f"There are no rows in {sheet.source}.")
    if not kept.any():
        gaps = ", ".join(f"{name!r} in {np.sum(~has)}" for name, has in present.items())
        raise InputError(f"None of the {len(kept)} rows is complete. Values are missing: {gaps}.")
    _refuse_summary_row(sheet, cells, columns)
    _refuse_merged_cells(sheet, cells, columns)
    complete = {
        name: column.take(kept) if isinstance(column, Factor) else column[kept]
        for name, column in columns.items()
    }
    return Rows(complete, sheet, kept)


def parse_finite(sheet: Sheet, column: pl.Series) -> NDArray[np.float64]:
    """Numbers, with NaN where one is missing."""
    return _checked(sheet, column, *parse_numbers(sheet, column))


def _checked(
    sheet: Sheet, column: pl.Series, values: NDArray, is_text: NDArray, advice: str = ""
) -> NDArray[np.float64]:
    if is_text.any():
        reason = f"which is not a number. Correct it, or empty the cell if it is missing.{advice}"
        raise sheet.fault(column, int(is_text.argmax()), reason)
    if (infinite := np.isinf(values)).any():
        reason = "which is infinite. Correct it, or empty the cell to drop the row."
        raise sheet.fault(column, int(infinite.argmax()), reason)
    return values


def _parse_counts(sheet: Sheet, column: pl.Series) -> NDArray[np.float64]:
    values = parse_finite(sheet, column)
    wrong = np.flatnonzero((values < 0) | (values % 1 > 0) | (values > EXACT_INTEGERS))
    if len(wrong):
        reason = "which is not a count. Counts are whole numbers, from 0 to 2^53."
        raise sheet.fault(column, int(wrong[0]), reason)
    return values


def _parse_either(sheet: Sheet, column: pl.Series) -> Column:
    if column.dtype in (pl.Categorical, pl.Boolean):
        return parse_factor(sheet, column)
    values, is_text = parse_numbers(sheet, column)
    labels = sheet.labels.get(column.name)
    is_number = ~np.isnan(values)
    all_labelled = labels and set(np.unique(values[is_number])) <= set(labels)
    # A few words among many numbers are slips, which must not turn a covariate into a factor.
    if all_labelled or np.count_nonzero(is_text) > np.count_nonzero(is_number):
        return parse_factor(sheet, column)
    advice = f" If the column is a factor, write C({column.name}) in the formula."
    return _checked(sheet, column, values, is_text, advice)


def _refuse_summary_row(
    sheet: Sheet, cells: dict[str, pl.Series], columns: dict[str, Column]
) -> None:
    """A spreadsheet's last row of totals would pass for one more group."""
    for column in cells.values():
        last = column[-1]
        is_named_so = str(last).lower().strip(" :") in SUMMARIES and (column == last).sum() == 1
        if is_named_so and any(map(_ends_in_summary, columns.values())):
            reason = "and that row sums up the ones above it. Delete the row."
            raise sheet.fault(column, len(column) - 1, reason)


def _ends_in_summary(column: Column) -> bool:
    if isinstance(column, Factor) or len(column) <= 2:
        return False
    total, count = np.nansum(column[:-1]), max(np.isfinite(column[:-1]).sum(), 1)
    return bool(np.isclose(column[-1], [total, total / count], rtol=0.01, atol=0).any())


def _refuse_merged_cells(
    sheet: Sheet, cells: dict[str, pl.Series], columns: dict[str, Column]
) -> None:
    """Such a label is stored in its block's first row only, so the other rows would be dropped."""
    for name, column in columns.items():
        if isinstance(column, Factor) and len(column.levels) > 1:
            labelled = column.codes >= 0
            each_once = labelled[0] and np.count_nonzero(labelled) == len(column.levels)
            if each_once and np.diff(np.flatnonzero(labelled), append=len(labelled)).min() > 1:
                reason = (
                    "and like every label it stands once, above empty cells, as in merged cells. "
                    "Write the label in each row of its group."
                )
                raise sheet.fault(cells[name], 0, reason)


def _outlying_codes(values: NDArray[np.float64], labels: Mapping[Any, str]) -> list[float]:
    """Labelled values far from the others, such as -99, unlike the labelled ends of a scale."""
    distinct = np.unique(values)
    is_labelled = np.array([value in labels for value in distinct.tolist()])
    plain = distinct[~is_labelled]
    if len(plain) < 2:
        return []
    return distinct[is_labelled & (abs(distinct - plain[[0, -1]].mean()) > np.ptp(plain))].tolist()


def _require_equal_lengths(lengths: dict[str, int]) -> None:
    if len(set(lengths.values())) > 1:
        listed = ", ".join(f"{name!r} has {length}" for name, length in lengths.items())
        raise InputError(f"The columns must have equally many rows, but {listed}.")
