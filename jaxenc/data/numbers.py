"""Columns read as numbers, in whichever way people write them."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from jaxenc.data.sheet import Sheet
from jaxenc.errors import InputError

# What spreadsheets and statistics programs write in an empty cell. These are never labels.
BLANKS = ["", ".", "#N/A", "#NULL!", "NaN", "nan", "NaT", "<NA>"]
# These can be labels, but among numbers they mean that one is missing.
NO_NUMBER = [*(blank.lower() for blank in BLANKS), "na", "n/a", "null"]

OTHER_MARK = {".": ",", ",": "."}
THIN_SEPARATORS = r"\s'\u2019"
SAMPLED_ROWS = 1_000


def parse_numbers(sheet: Sheet, column: pl.Series) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """The values, NaN where there is none, and which cells hold text instead."""
    if column.dtype.is_numeric() or column.dtype == pl.Boolean:
        return column.cast(pl.Float64).to_numpy(), np.zeros(len(column), bool)
    text = column.cast(pl.String)
    values = _plain_numbers(sheet, text)
    if values is None:
        text = text.str.strip_chars().str.replace("\u2212", "-", literal=True)
        text = text.set(text.str.to_lowercase().is_in(NO_NUMBER).fill_null(False), None)
        values = _with_mark(text, sheet.decimal or _decimal_mark(sheet, text))
    return values.to_numpy(), (values.is_null() & text.is_not_null()).to_numpy()


def is_word(cell: object) -> bool:
    """Whether a cell is plainly neither a number nor a missing one."""
    word = cell.strip().lower() if isinstance(cell, str) else ""
    return word[:1].isalpha() and word not in (*NO_NUMBER, "inf", "infinity")


def _plain_numbers(sheet: Sheet, text: pl.Series) -> pl.Series | None:
    """The quick way, for a column of bare numbers whose first rows leave no doubt of the mark."""
    first = text.head(SAMPLED_ROWS)
    may_be_comma = sheet.semicolons or first.str.contains(",", literal=True).any()
    mark = sheet.decimal or (_evident_mark(first) if may_be_comma else ".")
    if mark is None and sheet.semicolons and text.str.contains(".", literal=True).any():
        return None
    if mark == ",":
        text = text.str.replace_many([",", "."], [".", ","])
    values = text.cast(pl.Float64, strict=False)
    return values if values.null_count() == text.null_count() else None


def _fits(text: pl.Series, mark: str) -> pl.Series:
    """Which cells are numbers if `mark` is the decimal mark."""
    grouped = rf"[1-9]\d{{0,2}}(?:[{OTHER_MARK[mark]}{THIN_SEPARATORS}]\d{{3}})+"
    digits = rf"(?:(?:\d+|{grouped})(?:[{mark}]\d*)?|[{mark}]\d+)(?:e[+-]?\d+)?"
    return text.str.contains(rf"(?i)^[+-]?(?:{digits}|inf|infinity)$").fill_null(False)


def _with_mark(text: pl.Series, mark: str) -> pl.Series:
    numbers = text.set(~_fits(text, mark), None)
    bare = numbers.str.replace_all(f"[{OTHER_MARK[mark]}{THIN_SEPARATORS}]", "")
    return bare.str.replace(mark, ".", literal=True).cast(pl.Float64, strict=False)


def _evident_mark(text: pl.Series) -> str | None:
    """The decimal mark of most of the cells that can be read in one way only."""
    point, comma = _fits(text, "."), _fits(text, ",")
    if (point == comma).all():
        return None
    return "." if point.sum() >= comma.sum() else ","


def _decimal_mark(sheet: Sheet, text: pl.Series) -> str:
    """Refuses to guess whether 1,234 is about one or about a thousand."""
    marked = text.filter(text.str.contains("[.,]")).unique(maintain_order=True)
    point, comma = _fits(marked, "."), _fits(marked, ",")
    mark = _evident_mark(marked)
    doubtful = marked.filter(point & comma)
    if doubtful.is_empty():
        return mark or "."
    if mark is None:
        mark = "," if "," in doubtful[0] else "."
        usual = mark == "." and not sheet.semicolons
        if not usual and _marks_elsewhere(sheet) != {mark}:
            raise _in_doubt(sheet, text, doubtful[0])
    # Only a cell such as 1,234.5 shows that thousands are separated at all.
    grouped = marked.str.contains(OTHER_MARK[mark], literal=True) & _fits(marked, mark)
    if grouped.any() and not (grouped & (point != comma)).any():
        raise _in_doubt(sheet, text, marked.filter(grouped)[0])
    return mark


def _in_doubt(sheet: Sheet, text: pl.Series, cell: str) -> InputError:
    return sheet.fault(
        text,
        (text == cell).arg_true()[0],
        "whose mark could be a decimal mark or could separate thousands. Name the decimal mark: "
        "je.read(path, decimal=',') or '.', or --decimal on the command line.",
    )


def _marks_elsewhere(sheet: Sheet) -> set[str]:
    texts = (c for c in sheet.cells if isinstance(c, pl.Series) and c.dtype == pl.String)
    marks = (_evident_mark(text.head(SAMPLED_ROWS).str.strip_chars()) for text in texts)
    return {mark for mark in marks if mark}
