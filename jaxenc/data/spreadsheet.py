"""CSV that a spreadsheet opens as plain text and numbers."""

import polars as pl

FORMULA_START = r"^\s*[=+\-@]|^[\t\r]"


def to_csv(frame: pl.DataFrame) -> str:
    """A label that would be taken for a formula gets an apostrophe in front, as in Excel."""
    labels = [_as_text(column) for column in frame if column.dtype == pl.String]
    names = _as_text(pl.Series(frame.columns, dtype=pl.String))
    return (
        frame.with_columns(labels).rename(dict(zip(frame.columns, names, strict=True))).write_csv()
    )


def _as_text(cells: pl.Series) -> pl.Series:
    is_formula = cells.str.contains(FORMULA_START) & cells.cast(pl.Float64, strict=False).is_null()
    return ("'" + cells).zip_with(is_formula, cells).alias(cells.name)
