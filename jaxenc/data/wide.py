"""Wide data, with a column for each rater or occasion, as long rows."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from jaxenc.data.rows import parse_finite
from jaxenc.data.sheet import Sheet, as_sheet
from jaxenc.errors import InputError

VALUE, ROW, COLUMN = "value", "row", "column"


def to_long(data: Any, columns: Sequence[str]) -> Sheet:
    """A row for each cell of `columns`: its `value`, its `column`, and its `row` from 1.

    The other columns are repeated, so that they can serve as covariates or name the clusters.
    """
    if isinstance(columns, str) or len(set(columns)) < max(len(columns), 2):
        raise InputError(f"The wide columns are {columns!r}; list two or more different names.")
    sheet = as_sheet(data, columns)
    ratings = [parse_finite(sheet, sheet.column(name)) for name in columns]
    if len({len(column) for column in ratings}) > 1:
        raise InputError("The wide columns must have equally many rows; fill the gaps with None.")
    rows = np.repeat(np.arange(len(ratings[0])), len(columns))
    long = {
        VALUE: pl.Series(np.column_stack(ratings).ravel()),
        ROW: pl.Series(rows + 1),
        COLUMN: pl.Series(list(columns) * len(ratings[0]), dtype=pl.Categorical),
    }
    for name in sheet.names:
        if name not in (*long, *columns) and sheet.names.count(name) == 1:
            long[name] = sheet.column(name).gather(rows)
    lines = None if sheet.lines is None else sheet.lines[rows]
    return replace(sheet, names=tuple(long), cells=list(long.values()), lines=lines)
