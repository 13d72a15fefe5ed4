"""Forms as polynomials, with their denominators cleared and like terms cancelled exactly."""

from collections import Counter
from collections.abc import Callable, Iterable
from fractions import Fraction

from jaxenc.hypotheses.region import Affine, Call, Parameter, Share, Variable
from jaxenc.hypotheses.space import exact

Monomial = tuple[int, ...]  # the atoms that it multiplies, in order, repeated for powers
Polynomial = dict[Monomial, Fraction | int]
ExpandLeaf = Callable[[Parameter | Share], tuple[Polynomial, Polynomial]]

# Products stay in factors until the end, so that a denominator that terms share is cleared once.
_Factors = Counter[frozenset[tuple[Monomial, Fraction | int]]]


class _NoPolynomial(Exception):
    pass


def sum_of_atoms(atoms: Iterable[int]) -> Polynomial:
    return {(atom,): 1 for atom in atoms}


def clear_denominators(form: Affine, expand_leaf: ExpandLeaf, limit: int) -> Polynomial | None:
    """A polynomial with the sign of a form whose denominators are all positive.

    `expand_leaf` gives a leaf's numerator and denominator as polynomials in numbered atoms; the
    polynomial 1 is `{(): 1}`. The result is None if the form calls anything but multiply and
    divide, or if some product on the way has more than `limit` terms before they are collected.
    """

    def times(left: Polynomial, factors: _Factors) -> Polynomial:
        for factor in factors.elements():
            if len(left) * len(factor) > limit:
                raise _NoPolynomial
            left = _collected(
                (tuple(sorted(monomial + other)), coefficient * weight)
                for monomial, coefficient in left.items()
                for other, weight in factor
            )
        return left

    def of_variable(variable: Variable) -> tuple[_Factors, _Factors]:
        if not isinstance(variable, Call):
            upper, lower = map(_as_factors, expand_leaf(variable))
        elif variable.function in ("multiply", "divide"):
            ratios = [of_argument(argument) for argument in variable.arguments]
            if variable.function == "divide":
                ratios[1] = ratios[1][::-1]
            upper, lower = (sum(side, Counter()) for side in zip(*ratios, strict=True))
        else:
            raise _NoPolynomial
        # What cancels is a factor of a denominator, and so positive.
        return upper - lower, lower - upper

    def of_argument(form: Affine) -> tuple[_Factors, _Factors]:
        if len(form.terms) == 1 and form.terms[0][1] == 1 and not form.constant:
            return of_variable(form.terms[0][0])
        numerator, denominator = of_form(form)
        return _as_factors(numerator), denominator

    def of_form(form: Affine) -> tuple[Polynomial, _Factors]:
        ratios = [(weight, *of_variable(variable)) for variable, weight in form.terms]
        common: _Factors = Counter()
        for _, _, lower in ratios:
            common |= lower
        terms = [times({(): exact(weight)}, up + (common - low)) for weight, up, low in ratios]
        terms += [times({(): exact(form.constant)}, common)] if form.constant else []
        return _collected(item for term in terms for item in term.items()), common

    try:
        return of_form(form)[0]
    except _NoPolynomial:
        return None


def _as_factors(polynomial: Polynomial) -> _Factors:
    return Counter([] if polynomial == {(): 1} else [frozenset(polynomial.items())])


def _collected(terms: Iterable[tuple[Monomial, Fraction | int]]) -> Polynomial:
    total: Polynomial = {}
    for monomial, coefficient in terms:
        total[monomial] = total.get(monomial, 0) + coefficient
    return {monomial: total[monomial] for monomial in sorted(total) if total[monomial]}
