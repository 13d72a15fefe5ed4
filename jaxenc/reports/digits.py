"""Numbers written with only the digits that their errors support."""

import math

MOST_DIGITS = 4
BOUND_DIGITS = 2
SIGNS = {"upper": "<", "lower": ">"}


class Number(str):
    """A written number, which a format may typeset. Any other text is escaped."""


ABSENT = Number("-")


def from_log(log: float | None, error: float | None = 0.0, bound: str | None = None) -> Number:
    """exp(log), also where that is beyond a float. `error` is the standard error of the log."""
    if log is None:
        return ABSENT
    exponent = math.floor(log / math.log(10))
    mantissa = math.exp(log - exponent * math.log(10))
    if bound:
        # Rounded outwards, a bound stays true.
        outwards = math.ceil if bound == "upper" else math.floor
        mantissa = outwards(round(mantissa * 10, 9)) / 10
        return Number(SIGNS[bound] + _written(mantissa, exponent, BOUND_DIGITS))
    digits = 1 + _decimals(mantissa * error) if error else MOST_DIGITS
    text = _written(mantissa, exponent, min(max(digits, 1), MOST_DIGITS))
    if not error and "." in text and math.isclose(mantissa, round(mantissa, MOST_DIGITS - 1)):
        head, e, tail = text.partition("e")
        text = head.rstrip("0").rstrip(".") + e + tail
    return Number(("~" if digits < 1 else "") + text)


def probability(value: float | None, error: float | None = 0.0, bound: str | None = None) -> Number:
    """Never 0 or 1, which would claim certainty. `bound` is that of its Bayes factor."""
    if value is None:
        return ABSENT
    if bound and 1e-4 < value < 0.99:
        return from_log(math.log(value), bound=bound)
    decimals = min(max(_decimals(error), 1), MOST_DIGITS) if error else MOST_DIGITS
    step = 10.0**-decimals
    if value < step / 2:
        return Number(f"<{step:.{decimals}f}")
    if value > 1 - step / 2:
        return Number(f">{1 - step:.{decimals}f}")
    return Number(f"{value:.{decimals}f}")


def estimate(value: float | None, error: float | None) -> Number:
    if value is None:
        return ABSENT
    if not error:
        return plain(value)
    decimals = _decimals(error)
    if 0 <= decimals <= 6:
        return Number(f"{round(value, decimals) + 0.0:.{decimals}f}")
    digits = 1 + decimals + math.floor(math.log10(max(abs(value), error)))
    return plain(value, min(digits, 15))


def plain(value: float, digits: int = MOST_DIGITS) -> Number:
    rounded = float(f"{value:.{digits}g}")
    return Number(f"{rounded:.{max(digits, 6)}g}")


def relative(error: float) -> Number:
    """The standard error of a log, as a percentage of the value."""
    return Number("<0.01%" if error < 1e-4 else f"{plain(100 * error, 1 + (error >= 0.01))}%")


def _decimals(error: float) -> int:
    """The decimal place of an error's first digit."""
    return -math.floor(math.log10(error))


def _written(mantissa: float, exponent: int, digits: int) -> str:
    mantissa = round(mantissa, digits - 1)
    if mantissa >= 10:
        mantissa, exponent = mantissa / 10, exponent + 1
    if -4 < exponent < 5:
        return f"{mantissa * 10.0**exponent:.{max(digits - 1 - exponent, 0)}f}"
    return f"{mantissa:.{digits - 1}f}e{exponent:+03d}"
