"""Data files: delimited text, Excel, Parquet, Arrow, SPSS and Stata."""

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import polars as pl

from jaxenc.data.grid import read_delimited, read_workbook
from jaxenc.data.sheet import Sheet, as_sheet, tidy_name
from jaxenc.errors import InputError, near_matches, require_choice

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
LABELLED = {".sav": "read_sav", ".zsav": "read_sav", ".dta": "read_dta"}
COLUMNAR = {".parquet": pl.read_parquet, ".feather": pl.read_ipc, ".arrow": pl.read_ipc}


def read(
    path: str | os.PathLike,
    *,
    encoding: str | None = None,
    sheet: str | int | None = None,
    decimal: str | None = None,
    columns: Iterable[str] = (),
) -> Sheet:
    """Read a data file that needs options. Models take any other file by its path alone.

    Parameters
    ----------
    path : path
        The suffix gives the format; a file with an unknown suffix is read as delimited text.
    encoding : str, optional
        Of a text file that is not UTF-8, such as "cp1252" or "utf-16".
    sheet : str or int, optional
        A workbook's sheet, by name or by number from 1. By default, the first with `columns`.
    decimal : {".", ","}, optional
        The decimal mark, for files whose numbers leave it in doubt.
    columns : iterable of str, optional
        Names in the header, which tell it from a title that has as many cells.
    """
    require_choice("decimal", decimal, (".", ",", None))
    file = Path(os.path.expanduser(path))
    suffix = file.suffix.lower()
    wanted = {tidy_name(name).lower() for name in columns}
    if sheet is not None and suffix not in WORKBOOKS:
        raise InputError(f"sheet is {sheet!r}, but {file.name} is not a workbook.")
    try:
        if not file.exists():
            neighbours = (other.name for other in file.parent.glob("*"))
            raise InputError(
                f"There is no file {str(path)!r}.{near_matches(file.name, neighbours)}"
            )
        if suffix in WORKBOOKS:
            data = read_workbook(file, sheet, wanted)
        elif suffix in LABELLED:
            data = _read_labelled(file, encoding)
        elif suffix in COLUMNAR:
            data = replace(as_sheet(COLUMNAR[suffix](file.read_bytes())), source=file.name)
        else:
            data = read_delimited(_read_text(file, encoding), file.name, wanted)
    except (OSError, pl.exceptions.PolarsError) as error:
        reason = getattr(error, "strerror", None) or str(error).partition("\n")[0]
        raise InputError(f"{str(path)!r} cannot be read: {reason}.") from None
    return replace(data, decimal=decimal)


def _read_text(file: Path, encoding: str | None) -> str:
    try:
        return file.read_text(encoding or "utf-8").removeprefix("\ufeff")
    except UnicodeError:
        raise InputError(
            f"{file.name} is not {encoding or 'UTF-8'} text. Save it as 'CSV UTF-8', or name its "
            "encoding (often cp1252 or utf-16): je.read(path, encoding='cp1252'), or --encoding "
            "on the command line."
        ) from None
    except LookupError:
        raise InputError(f"encoding is {encoding!r}; try 'cp1252' or 'utf-16'.") from None


def _read_labelled(file: Path, encoding: str | None) -> Sheet:
    """User-defined missing values arrive as missing ones."""
    import pyreadstat

    reader = getattr(pyreadstat, LABELLED[file.suffix.lower()])
    try:
        cells, about = reader(
            str(file), output_format="dict", **({"encoding": encoding} if encoding else {})
        )
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
        raise InputError(f"{file.name} cannot be read as an SPSS or Stata file: {error}.") from None
    return replace(as_sheet(cells), source=file.name, labels=about.variable_value_labels)
