"""The errors that jaxenc raises, their wording, and the checks of single values."""

import math
from collections.abc import Collection, Iterable
from difflib import get_close_matches
from numbers import Real
from unicodedata import combining, east_asian_width

CONTEXT = 60  # characters shown on each side of a mistake


class InputError(ValueError):
    """A mistake in the data, formula, hypotheses or options."""


class ConvergenceError(RuntimeError):
    """A sampler's chains did not come to agree, so its draws cannot be trusted."""


def near_matches(word: str, candidates: Iterable[str]) -> str:
    """A sentence that offers the candidates closest to a misspelt word, or nothing."""
    by_case = {candidate.casefold(): candidate for candidate in candidates}
    matches = get_close_matches(word.casefold(), by_case)
    return f" Did you mean {' or '.join(by_case[match] for match in matches)}?" if matches else ""


def mistake(reason: str, text: str, start: int, end: int) -> InputError:
    """An error that shows the text with carets under `text[start:end]`."""
    end = min(end, start + CONTEXT)
    before = ("..." if start > CONTEXT else "") + text[max(start - CONTEXT, 0) : start]
    after = text[start : end + CONTEXT] + ("..." if end + CONTEXT < len(text) else "")
    shown = "".join(letter if letter.isprintable() else " " for letter in before + after)
    carets = " " * width_of(before) + "^" * max(width_of(text[start:end]), 1)
    return InputError(f"{reason}\n    {shown}\n    {carets}")


def width_of(text: str) -> int:
    """In a terminal's columns."""
    return sum(1 + (east_asian_width(c) in "WF") for c in text if not combining(c))


def require_choice(name: str, value: object, choices: Collection[str | None]) -> None:
    if not any(value == choice for choice in choices):
        raise InputError(f"{name} is {value!r}; choose from {', '.join(map(repr, choices))}.")


def require_number(name: str, value: object, *, positive: bool = False) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not abs(value) < math.inf:  # type: ignore[operator]
        raise InputError(f"{name} is {value!r}; it must be a finite number.")
    if positive and value <= 0:
        raise InputError(f"{name} is {value!r}; it must be greater than 0.")
    return float(value)


def require_whole(name: str, value: object, least: int = 1, most: int = 2**63 - 1) -> int:
    """Whole numbers may be written as floats, such as 1e6."""
    if isinstance(value, bool) or not isinstance(value, Real) or value % 1 != 0:
        raise InputError(f"{name} is {value!r}; it must be a whole number.")
    whole = int(value)  # type: ignore[call-overload]
    if not least <= whole <= most:
        raise InputError(f"{name} is {value!r}; it must be from {least:,} to {most:,}.")
    return whole
