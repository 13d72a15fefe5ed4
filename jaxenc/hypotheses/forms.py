"""Arithmetic on affine forms, with one spelling for each result."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import Any

from jaxenc.errors import InputError
from jaxenc.hypotheses.region import Affine, Call, Parameter, Share, Variable

ONE = Affine((), 1.0)
ROUNDING = 2.0**-51
LARGEST_EXPONENT = 700.0
Interval = tuple[float, float]

_FOLDS: dict[str, Callable[..., float]] = {
    "abs": abs,
    "log": math.log,
    "exp": lambda x: math.exp(x) if x < LARGEST_EXPONENT else math.inf,
    "min": min,
    "max": max,
}


def single(variable: Variable) -> Affine:
    return Affine(((variable, 1.0),))


def number(value: float) -> Affine:
    return Affine((), _finite(value))


def combine(weighted: Iterable[tuple[float, Affine]]) -> Affine:
    """A weighted sum of forms."""
    weights: dict[Variable, float] = {}
    constant = 0.0
    for factor, form in weighted:
        constant = _add(constant, _multiply(factor, form.constant))
        for variable, weight in form.terms:
            weights[variable] = _add(weights.get(variable, 0.0), _multiply(factor, weight))
    terms = sorted((term for term in weights.items() if term[1]), key=lambda term: rank(term[0]))
    return Affine(tuple(terms), constant)


def difference(left: Affine, right: Affine) -> Affine:
    return combine([(1.0, left), (-1.0, right)])


def scaled(factor: float, form: Affine) -> Affine:
    return combine([(factor, form)])


def quotient(numerators: Sequence[Affine], denominators: Sequence[Affine] = ()) -> Affine:
    """One product over another, with their constant factors brought to the front."""
    if Affine() in denominators:
        raise InputError("This divides by zero.")
    (upper_weight, upper), (lower_weight, lower) = _product(numerators), _product(denominators)
    weight = _finite(upper_weight / lower_weight)
    return scaled(weight, upper if lower == ONE else single(Call("divide", (upper, lower))))


def apply(function: str, arguments: Sequence[Affine]) -> Affine:
    """One of abs, log, exp, min and max."""
    if not any(argument.terms for argument in arguments):
        return number(_FOLDS[function](*(argument.constant for argument in arguments)))
    if function == "abs" and arguments[0].terms[0][1] < 0:
        arguments = [scaled(-1.0, arguments[0])]
    return single(Call(function, tuple(sorted(arguments, key=form_rank))))


@lru_cache(maxsize=2**14)
def rank(variable: Variable) -> tuple[Any, ...]:
    """A sort key that is the same in every process."""
    if isinstance(variable, Parameter):
        return 0, variable.index
    if isinstance(variable, Share):
        return 1, *(
            (min(cells), len(cells), hash(cells)) for cells in (variable.given, variable.cells)
        )
    return 2, variable.function, *map(form_rank, variable.arguments)


def form_rank(form: Affine) -> tuple[Any, ...]:
    return form.constant, *((rank(variable), weight) for variable, weight in form.terms)


def range_of(form: Affine) -> Interval:
    """An interval that holds all the values of a form."""
    lower = upper = form.constant
    for variable, weight in form.terms:
        low, high = _times(range_of_variable(variable), (weight, weight))
        lower, upper = lower + low, upper + high
    return -math.inf if math.isnan(lower) else lower, math.inf if math.isnan(upper) else upper


def range_of_variable(variable: Variable) -> Interval:
    if isinstance(variable, Parameter):
        return variable.lower, variable.upper
    if isinstance(variable, Share):
        return 0.0, 1.0
    if variable.function == "multiply":
        product = (1.0, 1.0)
        for factor, power in Counter(variable.arguments).items():
            interval = range_of(factor) if power % 2 else _magnitude(range_of(factor))
            for _ in range(power):
                product = _times(product, interval)
        return product
    ranges = [range_of(argument) for argument in variable.arguments]
    lower, upper = ranges[-1]
    match variable.function:
        case "divide" if lower >= 0 or upper <= 0:
            inverse = (1 / upper if upper else -math.inf, 1 / lower if lower else math.inf)
            return _times(ranges[0], inverse)
        case "abs":
            return _magnitude(ranges[0])
        case "exp":
            return math.exp(min(lower, LARGEST_EXPONENT)), _FOLDS["exp"](upper) or math.inf
        case "log" if upper > 0:
            return math.log(lower) if lower > 0 else -math.inf, math.log(upper)
        case "min" | "max":
            lowers, uppers = zip(*ranges, strict=True)
            return _FOLDS[variable.function](lowers), _FOLDS[variable.function](uppers)
    return -math.inf, math.inf


def _product(forms: Sequence[Affine]) -> tuple[float, Affine]:
    weight, factors = 1.0, list[Affine]()
    for form in forms:
        if not form.terms:
            weight = _multiply(weight, form.constant)
        elif len(form.terms) > 1 or form.constant:
            factors.append(form)
        else:
            ((variable, factor),) = form.terms
            weight = _multiply(weight, factor)
            if isinstance(variable, Call) and variable.function == "multiply":
                factors += variable.arguments
            else:
                factors.append(single(variable))
    if len(factors) > 1:
        return weight, single(Call("multiply", tuple(sorted(factors, key=form_rank))))
    return weight, factors[0] if factors else ONE


def _add(left: float, right: float) -> float:
    """A sum in which 0.1 + 0.2 - 0.3 is zero."""
    total = _finite(left + right)
    return total if abs(total) > ROUNDING * abs(left) else 0.0


def _multiply(left: float, right: float) -> float:
    if left and right and not left * right:
        raise InputError("This number is too small to compute with.")
    return _finite(left * right)


def _finite(value: float) -> float:
    if not math.isfinite(value):
        raise InputError("This number is too large to compute with.")
    return value


def _times(left: Interval, right: Interval) -> Interval:
    corners = [a * b if a and b else 0.0 for a in left for b in right]
    return min(corners), max(corners)


def _magnitude(interval: Interval) -> Interval:
    lower, upper = interval
    return max(lower, -upper, 0.0), max(-lower, upper)
