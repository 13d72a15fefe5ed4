"""Columns read as numbers, in whichever way people write them."""

import polars as pl

from jaxenc.data.sheet import Sheet

# What spreadsheets and statistics programs write in an empty cell. These are never labels.
BLANKS = ["", ".", "#N/A", "#NULL!", "NaN", "nan", "NaT", "<NA>"]
# These can be labels, but among numbers they mean that one is missing.
NO_NUMBER = [*(blank.lower() for blank in BLANKS), "na", "n/a", "null", "none"]

OTHER_MARK = {".": ",", ",": "."}
THIN_SEPARATORS = r"\s'\u2019"
SAMPLED_ROWS = 1_000


def parse_numbers(sheet: Sheet, column: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Float64 values, null where there is none, and which cells hold text instead."""
    if column.dtype.is_numeric() or column.dtype == pl.Boolean:
        values = column.cast(pl.Float64).fill_nan(None)
        return values, pl.repeat(False, len(values), eager=True)
    text = column.cast(pl.String)
    values = text.cast(pl.Float64, strict=False)
    points_are_decimal = sheet.decimal == "." or not (sheet.decimal or sheet.semicolons)
    if not points_are_decimal or values.null_count() > text.null_count():
        text = text.str.strip_chars().str.replace("\u2212", "-", literal=True)
        text = text.set(text.str.to_lowercase().is_in(NO_NUMBER).fill_null(False), None)
        values = _with_mark(text, sheet.decimal or _decimal_mark(sheet, text))
    return values.fill_nan(None), values.is_null() & text.is_not_null()


def _fits(text: pl.Series, mark: str) -> pl.Series:
    """Which cells are numbers if `mark` is the decimal mark."""
    grouped = rf"[1-9]\d{{0,2}}(?:[{OTHER_MARK[mark]}{THIN_SEPARATORS}]\d{{3}})+"
    digits = rf"(?:(?:\d+|{grouped})(?:[{mark}]\d*)?|[{mark}]\d+)(?:e[+-]?\d+)?"
    return text.str.contains(rf"(?i)^[+-]?(?:{digits}|inf|infinity)$").fill_null(False)


def _with_mark(text: pl.Series, mark: str) -> pl.Series:
    plain = text.str.replace_all(f"[{OTHER_MARK[mark]}{THIN_SEPARATORS}]", "")
    plain = plain.str.replace(mark, ".", literal=True).set(~_fits(text, mark), None)
    return plain.cast(pl.Float64, strict=False)


def _evident_mark(text: pl.Series) -> str | None:
    """The decimal mark of most of the cells that can be read in one way only."""
    point, comma = _fits(text, "."), _fits(text, ",")
    if (point == comma).all():
        return None
    return "." if point.sum() >= comma.sum() else ","


def _decimal_mark(sheet: Sheet, text: pl.Series) -> str:
    if mark := _evident_mark(text):
        return mark
    doubtful = text.str.contains("[.,]" if sheet.semicolons else ",") & _fits(text, ".")
    if not doubtful.any():
        return "."
    row = doubtful.arg_true()[0]
    mark = "," if "," in text[row] else "."
    # Other columns can vouch for a decimal mark, but that alone never multiplies by a thousand.
    if _marks_elsewhere(sheet) == {mark} and not text.str.contains(f"[{OTHER_MARK[mark]}]").any():
        return mark
    raise sheet.fault(
        text,
        row,
        f"where {mark!r} could be a decimal mark or could separate thousands. Name the decimal "
        "mark: je.read(path, decimal=',') or '.', or --decimal on the command line.",
    )


def _marks_elsewhere(sheet: Sheet) -> set[str]:
    texts = (c for c in sheet.cells if isinstance(c, pl.Series) and c.dtype == pl.String)
    marks = (_evident_mark(text.head(SAMPLED_ROWS).str.strip_chars()) for text in texts)
    return {mark for mark in marks if mark}
