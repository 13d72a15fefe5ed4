"""Named columns as they were given, before anything is decided about their values."""

import os
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from jaxenc.errors import InputError, near_matches

LISTED_COLUMNS = 20
INVISIBLE = re.compile(r"\x1b\[[\d;]*m|[\x00-\x08\x0e-\x1b\x7f-\x84\x86-\x9f\xad\u200b\ufeff]")


@dataclass(frozen=True, repr=False, eq=False)
class Sheet:
    """Data that have been read from a file or a frame. Every model takes one as its `data`.

    Attributes
    ----------
    names : tuple of str
        The names of the columns.
    """

    names: tuple[str, ...]
    cells: Sequence[Any]  # a column for each name, converted only if it is used
    source: str = "the data"
    lines: np.ndarray | None = None  # of each row in its file
    decimal: str | None = None  # the decimal mark, if it is known
    semicolons: bool = False  # such a file may well write a thousand as 1.000
    labels: Mapping[str, Mapping[Any, str]] = field(default_factory=dict)  # of SPSS or Stata codes

    def __repr__(self) -> str:
        return f"<Sheet of {self.source}: {', '.join(self.names)}>"

    def column(self, name: str) -> pl.Series:
        """Numbers, text, or a categorical if the data say that it is a factor."""
        wanted = tidy_name(name)
        positions = [i for i, own in enumerate(self.names) if own.lower() == wanted.lower()]
        positions = [i for i in positions if self.names[i] == wanted] or positions
        if not positions:
            known = [own for own in self.names if own]
            listed = ", ".join(map(repr, known[:LISTED_COLUMNS])) or "none"
            raise InputError(
                f"There is no column {name!r} in {self.source}.{near_matches(str(name), known)} "
                f"The columns are: {listed}{', ...' if len(known) > LISTED_COLUMNS else '.'}"
            )
        if len(positions) > 1:
            raise InputError(
                f"{len(positions)} columns of {self.source} are called {name!r}; rename one."
            )
        return _as_series(self.names[positions[0]], self.cells[positions[0]])

    def fault(self, column: pl.Series, row: int, reason: str) -> InputError:
        line = "" if self.lines is None else f" (line {self.lines[row]} of {self.source})"
        place = f"Column {column.name!r}, row {row + 1}{line}"
        return InputError(f"{place} holds {column[row]!r}, {reason}")


def tidy_name(name: object) -> str:
    """Without what cannot be seen: outer and repeated spaces, control codes, ways to encode é."""
    return " ".join(unicodedata.normalize("NFC", INVISIBLE.sub("", str(name))).split())


def as_sheet(data: Any, columns: Iterable[str] = ()) -> Sheet:
    """Any accepted kind of data. The `columns` that will be asked for help to find a header."""
    if isinstance(data, Sheet):
        return data
    if isinstance(data, str | os.PathLike):
        from jaxenc.data.files import read

        return read(data, columns=columns)
    if isinstance(data, pl.LazyFrame):
        data = data.collect()
    # pandas frames have items() too, which spares them the need for pyarrow.
    if isinstance(data, Mapping) or (hasattr(data, "items") and hasattr(data, "columns")):
        pairs = list(data.items())
    elif isinstance(data, np.ndarray) and data.dtype.names:
        pairs = [(name, data[name]) for name in data.dtype.names]
    elif hasattr(data, "__arrow_c_stream__"):
        pairs = [(column.name, column) for column in pl.DataFrame(data)]
    else:
        raise InputError(
            f"The data are a {type(data).__name__}; give a path, a data frame (pandas, Polars or "
            "Arrow) or a mapping from names to columns."
        )
    return Sheet(tuple(tidy_name(name) for name, _ in pairs), [cells for _, cells in pairs])


def _as_series(name: str, cells: Any) -> pl.Series:
    series = (cells if isinstance(cells, pl.Series) else _converted(name, cells)).alias(name)
    if series.dtype.is_nested() or series.dtype in (pl.Object, pl.Binary):
        raise InputError(f"Column {name!r} holds {series.dtype} values; give numbers or text.")
    if series.dtype in (pl.Enum, pl.Categorical):
        return series.cast(pl.String).cast(pl.Categorical)
    if series.dtype.is_integer() or series.dtype in (pl.Float32, pl.Float64, pl.Boolean):
        return series
    if series.dtype.is_numeric():
        return series.cast(pl.Float64)
    if series.dtype == pl.Duration:
        raise InputError(f"Column {name!r} holds durations; convert them to numbers of one unit.")
    return series.cast(pl.String)


def _converted(name: str, cells: Any) -> pl.Series:
    if hasattr(cells, "isna"):  # pandas
        if cells.dtype == "category":
            labels = _converted(name, cells.astype(object))
            return labels.cast(pl.String).cast(pl.Categorical)
        if not isinstance(cells.dtype, np.dtype) or cells.dtype == object:
            cells = cells.astype(object).where(cells.notna(), None)
    elif hasattr(cells, "to_pylist"):  # Arrow
        return pl.Series(cells)
    if isinstance(cells, np.ma.MaskedArray):
        cells = cells.tolist()
    array = np.asarray(cells) if hasattr(cells, "__array__") else np.array(cells, dtype=object)
    if array.ndim != 1:
        raise InputError(
            f"Column {name!r} must be a flat list or array, with a value for each row."
        )
    if array.dtype.kind in "biuf":
        return pl.Series(array)
    values = (array.astype(str) if array.dtype.kind in "SM" else array).tolist()
    kinds = set(map(type, values)) - {type(None)}
    if kinds <= {int, float} and float in kinds:
        return pl.Series(values, dtype=pl.Float64, strict=False)
    if kinds in ({bool}, {int}, {str}):
        return pl.Series(values)
    return pl.Series([None if value is None else str(value) for value in values], dtype=pl.String)
