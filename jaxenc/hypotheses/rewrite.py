"""Comparisons restated as linear constraints wherever that is exact, for the better estimators."""

import math

from jaxenc.hypotheses import forms
from jaxenc.hypotheses.feasibility import all_of, any_of
from jaxenc.hypotheses.region import EVERYTHING, Affine, Call, Constraint, Region, Share, leaves_of

MOST_CASES = 128  # constraints that one comparison of abs, min and max may become
PIECEWISE = ("abs", "min", "max")


def positive(form: Affine, text: str, room: int = MOST_CASES) -> Region:
    """The region where a form is positive."""
    form = _unwrapped(form)
    if not form.terms:
        return EVERYTHING if form.constant > 0 else Constraint(forms.number(-1.0), text)
    if 1 < _count_cases(form) <= room:
        call, weight = next(term for term in _calls(form) if term[0].function in PIECEWISE)
        rest = forms.combine([(1.0, form), (-weight, forms.single(call))])
        cases = [forms.combine([(1.0, rest), (weight, case)]) for case in _cases(call)]
        join = any_of if (weight > 0) == (call.function != "min") else all_of
        shares = [room * _count_cases(case) // _count_cases(form) for case in cases]
        return join(
            [positive(case, text, share) for case, share in zip(cases, shares, strict=True)]
        )
    return Constraint(form, text)


def zero(form: Affine, text: str) -> Constraint:
    """The equality `form = 0`. Equal shares are one hypothesis, even if written as a ratio."""
    of_shares = all(isinstance(leaf, Share) for leaf in leaves_of(form))
    return Constraint(_unwrapped(form) if of_shares else form, text)


def _calls(form: Affine) -> list[tuple[Call, float]]:
    return [(variable, weight) for variable, weight in form.terms if isinstance(variable, Call)]


def _cases(call: Call) -> tuple[Affine, ...]:
    if call.function == "abs":
        return call.arguments[0], forms.scaled(-1.0, call.arguments[0])
    return call.arguments


def _count_cases(form: Affine) -> int:
    return math.prod(
        sum(map(_count_cases, call.arguments)) * (2 if call.function == "abs" else 1)
        for call, _ in _calls(form)
        if call.function in PIECEWISE
    )


def _unwrapped(form: Affine) -> Affine:
    """A form with the same sign, without the monotone functions around its sides."""
    while (simpler := _unwrapped_once(form)) is not None:
        form = simpler
    return form


def _unwrapped_once(form: Affine) -> Affine | None:
    calls, constant = _calls(form), form.constant
    if len(calls) != len(form.terms) or len({call.function for call, _ in calls}) != 1:
        return None
    (call, weight), *others = calls
    sign, inner = math.copysign(1.0, weight), call.arguments[0]
    level = -constant / weight  # what the first call is compared with, if it is alone
    if call.function == "divide" and not others:
        return _without_division(call, sign, level)
    if len(others) > 1:
        return None
    other = others[0][0].arguments[0] if others else forms.ONE
    ratio = -others[0][1] / weight if others else 1.0
    if call.function == "log" and ratio == 1 and abs(level) < forms.LARGEST_EXPONENT:
        return forms.combine([(sign, inner), (-sign * math.exp(level), other)])
    if call.function == "exp" and not others and level > 0:
        return forms.combine([(sign, inner), (-sign, forms.number(math.log(level)))])
    if call.function == "exp" and others and ratio > 0 and not constant:
        return forms.combine(
            [(sign, inner), (-sign, other), (-sign, forms.number(math.log(ratio)))]
        )
    return None


def _without_division(call: Call, sign: float, level: float) -> Affine | None:
    numerator, denominator = call.arguments
    if forms.range_of(denominator)[0] < 0:
        return None
    if not _calls(numerator) and not _calls(denominator):
        return forms.combine([(sign, numerator), (-sign * level, denominator)])
    # An odds ratio stays whole, but turned one way, so that it is seen to oppose its reciprocal.
    turned = forms.form_rank(denominator) < forms.form_rank(numerator)
    if turned and 1e-100 < level < 1e100 and forms.range_of(numerator)[0] >= 0:
        reciprocal = forms.single(Call("divide", (denominator, numerator)))
        return forms.combine([(-sign, reciprocal), (sign / level, forms.ONE)])
    return None
