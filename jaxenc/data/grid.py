"""Files that are grids of cells, in which the header has to be found: text and workbooks."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import polars as pl

from jaxenc.data.sheet import Sheet, tidy_name
from jaxenc.errors import InputError

SEPARATORS = "\t;,| "  # in order of preference
SAMPLED_LINES = 100
END = "end"  # a line that an unclosed quotation mark would swallow


class Header(NamedTuple):
    """Where a header is, after how well it fits, so that the best one is the greatest."""

    names_found: int
    rows_as_wide: int
    row: int


def read_delimited(text: str, source: str, wanted: set[str]) -> Sheet:
    if not text.strip():
        raise InputError(f"{source} is empty.")
    lines = [line + "\n" for line in text.split("\n", SAMPLED_LINES)[:SAMPLED_LINES]]
    try:
        samples = {separator: list(_records(lines, separator)) for separator in SEPARATORS}
        headers = {separator: _find_header(rows, wanted) for separator, rows in samples.items()}
        separator = max(SEPARATORS, key=lambda separator: headers[separator][:2])
        header = headers[separator].row
        text = _without_missing_labels(text, separator)
        grid = _parse(text, separator, max(map(len, samples[separator])))
    except csv.Error as error:
        raise InputError(f"{source} cannot be read as a table: {error}.") from None
    sheet = _below_header(grid, header, source)
    for overflow in sheet.cells[len(samples[separator][header]) :]:
        if len(rows := (overflow.str.strip_chars() != "").arg_true()):
            raise InputError(
                f"Line {np.asarray(sheet.lines)[rows[0]]} of {source} has more values than the "
                f"header has names. Name every column, and quote values that hold {separator!r}. "
                "From R, write it with row.names = FALSE."
            )
    return replace(sheet, semicolons=separator == ";")


def read_workbook(file: Path, sheet: str | int | None, wanted: set[str]) -> Sheet:
    """The named sheet, or else the first with most of the wanted names."""
    import fastexcel

    def load(name: str, dtype: Literal["string", "float"], rows: int | None = None) -> pl.DataFrame:
        options: dict[str, Any] = {"header_row": None, "skip_rows": 0, "n_rows": rows}
        return pl.DataFrame(book.load_sheet(name, dtypes=dtype, **options))

    try:
        book = fastexcel.read_excel(file)
        headers = {}
        for name in _candidates(book.sheet_names, sheet, file.name):
            if rows := load(name, "string", SAMPLED_LINES).fill_null("").rows():
                headers[name] = _find_header(rows, wanted)
                if headers[name].names_found == len(wanted):
                    break
        if not headers:
            raise InputError(f"{file.name} is empty, or the chosen sheet is.")
        name = max(headers, key=lambda name: headers[name].names_found)
        grid = pl.DataFrame(map(_with_all_digits, load(name, "string"), load(name, "float")))
    except fastexcel.FastExcelError as error:
        reason = str(error).partition("\n")[0]
        raise InputError(f"{file.name} cannot be read as a workbook: {reason}.") from None
    source = f"sheet {name!r} of {file.name}" if len(book.sheet_names) > 1 else file.name
    return _below_header(grid, headers[name].row, source)


def _candidates(names: list[str], sheet: str | int | None, source: str) -> list[str]:
    if sheet is None:
        return names
    known = {str(number): name for number, name in enumerate(names, 1)} | {n: n for n in names}
    if str(sheet) not in known:
        raise InputError(f"{source} has no sheet {sheet!r}; it has {', '.join(map(repr, names))}.")
    return [known[str(sheet)]]


def _with_all_digits(text: pl.Series, number: pl.Series) -> pl.Series:
    """fastexcel rounds the numbers that it turns into text."""
    rounded = (text.cast(pl.Float64, strict=False) != number).fill_null(False)
    return number.cast(pl.String).zip_with(rounded, text)


def _records(lines: Iterable[str], separator: str) -> Iterator[list[str]]:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _parse(text: str, separator: str, width: int) -> pl.DataFrame:
    """Every cell as text. Polars is far faster, but needs tidy quotes and no overlong rows."""
    if separator != " " and _has_tidy_quotes(text, separator):
        with suppress(pl.exceptions.PolarsError):
            schema = {f"column_{number}": pl.String for number in range(1, width + 1)}
            # A first line of full width keeps Polars from measuring the title.
            padded = (separator.join(schema) + "\n" + text).encode()
            return pl.read_csv(padded, separator=separator, schema=schema)
    *records, last = _records(io.StringIO(f"{text}\n{END}"), separator)
    if last != [END]:
        raise csv.Error(f"a quotation mark in line {len(records) + 1} is never closed")
    columns = zip_longest(*records)
    return pl.DataFrame([pl.Series(str(i), cells, pl.String) for i, cells in enumerate(columns)])


def _has_tidy_quotes(text: str, separator: str) -> bool:
    """Whether quotation marks enclose whole cells only, unlike the one in 5" nail."""
    return '"' not in text or _is_quoted_except(rf'[^"\n{separator}]*', text, separator)


def _without_missing_labels(text: str, separator: str) -> str:
    """R quotes every label, so where all are quoted a bare NA is missing, and "NA" is a label."""
    marks = "-+.,:e".replace(separator, "")  # in numbers, dates and times
    not_text = rf"NA|NaN|-?Inf|TRUE|FALSE|[{marks} \d]*"
    if text.startswith('"') and "NA" in text and _is_quoted_except(not_text, text, separator):
        return re.sub('("[^"]*")|NA', lambda match: match[1] or "NaN", text)
    return text


def _is_quoted_except(bare: str, text: str, separator: str) -> bool:
    """Whether each cell is in quotation marks or else matches the pattern `bare`."""
    cell = rf'(?:"(?:[^"]|"")*"|{bare})'
    return pl.Series([text]).str.contains(rf"^{cell}(?:[\n{separator}]{cell})*$")[0]


def _find_header(rows: Sequence[Sequence[str]], wanted: set[str]) -> Header:
    """The first row with most of the wanted names; failing that, the first full row."""
    filled = [[name.lower() for name in map(tidy_name, row) if name] for row in rows]
    widths = Counter(len(names) for names in filled if names)
    usual = max(widths, key=lambda width: (widths[width], width), default=0)

    def merit(row: int) -> tuple[int, bool]:
        # The corner above a column of row names is empty.
        corner = len(rows[row]) > 2 and not rows[row][0].strip()
        return len(wanted.intersection(filled[row])), len(filled[row]) + corner >= usual

    best = max(range(len(rows)), key=merit)
    width = len(rows[best])
    as_wide = sum(len(row) == width for row in rows[best:]) if width > 1 else 0
    return Header(merit(best)[0], as_wide, best)


def _below_header(grid: pl.DataFrame, header: int, source: str) -> Sheet:
    """The rows that hold data: not the empty ones, nor the header where it is repeated."""
    cells = grid.row(header)
    empty = pl.all_horizontal(pl.all().str.strip_chars().fill_null("") == "")
    repeated = pl.all_horizontal(
        pl.nth(position).eq_missing(pl.lit(cell, pl.String)) for position, cell in enumerate(cells)
    )
    body = grid.slice(header + 1)
    kept = body.select(~(empty | repeated)).to_series()
    names = tuple(tidy_name(cell or "") for cell in cells)
    return Sheet(names, body.filter(kept).get_columns(), source, np.flatnonzero(kept) + header + 2)
