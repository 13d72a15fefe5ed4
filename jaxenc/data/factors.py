"""Columns read as factors: clean labels, in an order that does not depend on the rows'."""

import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from jaxenc.data.numbers import BLANKS, is_word, parse_numbers
from jaxenc.data.sheet import Sheet, tidy_name

EXACT_INTEGERS = 2**53


@dataclass(frozen=True)
class Factor:
    """Each row's position among the levels, or -1 where its label is missing."""

    levels: tuple[str, ...]
    codes: NDArray[np.intp]

    def take(self, rows: NDArray) -> "Factor":
        """Those rows, without the levels that none of them has."""
        codes = self.codes[rows]
        used = np.bincount(codes + 1, minlength=len(self.levels) + 1)[1:] > 0
        renumbered = np.append(np.cumsum(used) - 1, -1)
        return Factor(tuple(self.levels[i] for i in np.flatnonzero(used)), renumbered[codes])


def number_label(value: float) -> str:
    return str(int(value)) if value % 1 == 0 and abs(value) < EXACT_INTEGERS else repr(value)


def parse_factor(sheet: Sheet, column: pl.Series) -> Factor:
    if labels := sheet.labels.get(column.name):
        return _of_text(sheet, _labelled(column, labels))
    if column.dtype == pl.Boolean:
        return _of_text(sheet, column.cast(pl.String).str.to_titlecase())
    if column.dtype.is_integer():
        return _of_numbers(column.drop_nulls().to_numpy(), column.is_not_null().to_numpy())
    if len(column) and is_word(column[0]):
        return _of_text(sheet, column.cast(pl.String))
    if column.dtype == pl.Float32:  # by way of text, so that 0.1 stays 0.1
        column = column.cast(pl.String).cast(pl.Float64)
    values, is_text = parse_numbers(sheet, column)
    # Long identifiers would run together as floats.
    too_long = column.dtype != pl.Float64 and (np.abs(values) >= EXACT_INTEGERS).any()
    if is_text.any() or too_long:
        return _of_text(sheet, column.cast(pl.String))
    present = ~np.isnan(values)
    return _of_numbers(values[present] + 0.0, present)


def _labelled(column: pl.Series, labels: Mapping) -> pl.Series:
    if column.dtype == pl.String:
        return column.replace(labels)
    codes = column.cast(pl.Float64).fill_nan(None)
    texts = {code: labels.get(code, number_label(code)) for code in codes.drop_nulls().unique()}
    return codes.replace_strict(texts, default=None, return_dtype=pl.String)


def _of_numbers(values: NDArray, present: NDArray[np.bool_]) -> Factor:
    distinct, positions = np.unique(values, return_inverse=True)
    codes = np.full(len(present), -1)
    codes[present] = positions
    return Factor(tuple(map(number_label, distinct.tolist())), codes)


def _of_text(sheet: Sheet, text: pl.Series) -> Factor:
    text = text.fill_null("")
    spellings = text.unique(maintain_order=True).to_list()
    labels = [re.sub(r"^(-?\d+)\.0+$", r"\1", tidy_name(spelling)) for spelling in spellings]
    by_look: dict[str, str] = {}
    for spelling, label in zip(spellings, labels, strict=True):
        if label not in BLANKS and (first := by_look.setdefault(_look(label), label)) != label:
            raise sheet.fault(
                text,
                (text == spelling).arg_true()[0],
                f"which differs only in case or form from {first!r} in an earlier row. Spell "
                "them alike if they are one group, and rename one if they are two.",
            )
    levels = tuple(sorted(by_look.values(), key=_natural_order))
    position = {level: code for code, level in enumerate(levels)}
    code_of_spelling = np.array([position.get(label, -1) for label in labels], np.intp)
    return Factor(levels, code_of_spelling[text.cast(pl.Enum(spellings)).to_physical().to_numpy()])


def _look(label: str) -> str:
    return unicodedata.normalize("NFKC", label).casefold().removesuffix(".")


def _natural_order(label: str) -> tuple[str, str]:
    """Alphabetical, but with g2 before g10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), label.lower()), label
