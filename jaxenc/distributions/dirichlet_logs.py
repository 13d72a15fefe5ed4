"""Constraints on a table, decided from the logs of its gammas.

At a concentration of 0.001, gammas differ by factors like exp(1000). The leading terms of the two
sides of a constraint are then often the same, and terms far below their rounding error decide. So
like terms are cancelled symbolically where that can be done, and elsewhere a number is held as a
round part and the signed log of the rest.
"""

import math
import operator
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import lru_cache, partial, reduce
from itertools import chain, product, zip_longest
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from jaxenc.arrays import Array, library_of
from jaxenc.distributions.dirichlet_atoms import Atoms, expand, shares_of
from jaxenc.hypotheses.region import Affine, Call, Cells, Constraint, Share, Variable
from jaxenc.trees import map_arrays

Rows = tuple[int, ...]
ROUNDING = 1e-14
UNROLLED = 4


def log_margins(logs: Array, atoms: Atoms, constraints: Sequence[Constraint]) -> Array:
    """(constraints, chains) margins from (rows, chains) float64 log gammas; NaN if undecidable."""
    expanded = tuple(each for each in constraints if expand(each).polynomial is not None)
    others = tuple(each for each in constraints if expand(each).polynomial is None)
    margins = [_Polynomials.of(atoms, expanded).log_ratios(logs)] if expanded else []
    margins += [_by_parts(logs, atoms, each.form)[None] for each in others]
    position = {constraint: row for row, constraint in enumerate(expanded + others)}
    return _reordered(margins, np.array([position[each] for each in constraints]))


class _Sets(NamedTuple):
    """Sets of rows. Those of like size go together, as columns padded with -1."""

    indices: tuple[NDArray, ...]  # each (largest set, sets)
    order: NDArray

    @staticmethod
    def of(sets: Sequence[Rows]) -> "_Sets":
        by_size = defaultdict(list)
        for position, rows in enumerate(sets):
            by_size[math.ceil(math.log(max(len(rows), 1), 4))].append(position)
        columns = ([sets[i] or (-1,) for i in alike] for alike in by_size.values())
        indices = (np.array([*zip_longest(*each, fillvalue=-1)], np.int32) for each in columns)
        return _Sets(tuple(indices), np.argsort([*chain(*by_size.values())]))

    def sums(self, values: Array) -> Array:
        return self._each(values, 0.0, partial(_fold, operator.add))

    def log_sums(self, logs: Array) -> Array:
        xp = library_of(logs)

        def log_sum(logs: Array, index: NDArray) -> Array:
            top = _fold(xp.maximum, logs, index)
            if len(index) == 1:
                return top
            top = xp.maximum(top, -1e300)
            return top + xp.log(_fold(operator.add, logs, index, lambda rows: xp.exp(rows - top)))

        return self._each(logs, -np.inf, log_sum)

    def _each(self, values: Array, padding: float, total: Callable[..., Array]) -> Array:
        if not self.indices:
            return values[:0]
        xp = library_of(values)
        if any(index.min() < 0 for index in self.indices):
            values = xp.concatenate([values, xp.full((1, values.shape[1]), padding)])
        return _reordered([total(values, i % len(values)) for i in self.indices], self.order)


class _Polynomials(NamedTuple):
    atoms: _Sets  # of rows of gammas
    monomials: _Sets  # of atoms
    log_coefficients: NDArray
    sides: _Sets  # of monomials: each polynomial's positive ones, then its negative ones

    @staticmethod
    @lru_cache(maxsize=256)
    def of(drawn: Atoms, constraints: tuple[Constraint, ...]) -> "_Polynomials":
        atoms: dict[Cells, int] = {}
        monomials: list[Rows] = []
        coefficients: list[float] = []
        sides: list[Rows] = []
        for expansion, sign in product(map(expand, constraints), (1, -1)):
            first = len(monomials)
            for monomial, coefficient in (expansion.polynomial or {}).items():
                if sign * coefficient > 0:
                    factors = (expansion.atoms[atom] for atom in monomial)
                    monomials.append(tuple(atoms.setdefault(atom, len(atoms)) for atom in factors))
                    coefficients.append(math.log(abs(coefficient)))
            sides.append(tuple(range(first, len(monomials))))
        rows, column = list(map(drawn.rows_of, atoms)), np.reshape(coefficients, (-1, 1))
        return _Polynomials(_Sets.of(rows), _Sets.of(monomials), column, _Sets.of(sides))

    def log_ratios(self, logs: Array) -> Array:
        """The log of each polynomial's positive terms over its negative ones, all in one pass."""
        terms = self.monomials.sums(self.atoms.log_sums(logs)) + self.log_coefficients
        sides = self.sides.log_sums(terms)
        return sides[::2] - sides[1::2]


def _reordered(blocks: Sequence[Array], order: NDArray) -> Array:
    rows = library_of(*blocks).concatenate(blocks) if len(blocks) > 1 else blocks[0]
    return rows if (order[1:] > order[:-1]).all() else rows[order]


def _fold(
    combine: Callable[[Array, Array], Array],
    values: Array,
    index: NDArray,
    term: Callable[[Array], Array] = lambda rows: rows,
) -> Array:
    """Reduce each column of `index`. On a CPU this is many times faster than a gather and a sum."""
    xp = library_of(values)

    def take_in(place: Any, total: Array) -> Array:
        return combine(total, term(xp.pick(values, xp.asarray(index)[place])))

    first = term(values[index[0]])
    return xp.fori_loop(1, len(index), take_in, first, unroll=len(index) <= UNROLLED)


class _Number(NamedTuple):
    """head + sign * exp(log), which tells a rate of 1 - exp(-1000) from one of 1 - exp(-2000)."""

    head: Array
    sign: Array
    log: Array

    @staticmethod
    def of(sign: Array, log: Array) -> "_Number":
        return _Number(library_of(log).zeros_like(log), sign, log)

    def value(self) -> Array:
        return self.head + self.sign * library_of(self.log).exp(self.log.clip(-700, 700))

    def without_head(self) -> "_Number":
        xp, value, is_bare = library_of(self.log), self.value(), self.head == 0
        return _Number.of(xp.sign(value), xp.where(is_bare, self.log, xp.log(abs(value))))


def _by_parts(logs: Array, atoms: Atoms, form: Affine) -> Array:
    xp, shares = library_of(logs), shares_of(form)
    sets = [
        atoms.rows_of(cells)
        for share in shares
        for cells in (share.cells, share.given - share.cells)
    ]
    sums = _Sets.of(sets).log_sums(logs)
    log_odds = sums[::2] - sums[1::2]
    rates = _Number(
        (log_odds > 0) * 1.0, xp.where(log_odds > 0, -1.0, 1.0), -xp.logaddexp(0, abs(log_odds))
    )
    position = {share: row for row, share in enumerate(shares)}

    def of_variable(variable: Variable) -> _Number:
        if isinstance(variable, Call):
            return _call(variable.function, list(map(of_form, variable.arguments)))
        assert isinstance(variable, Share)
        return _Number(*(part[position[variable]] for part in rates))

    def of_form(form: Affine) -> _Number:
        if not form.terms:
            zeros = xp.zeros(logs.shape[1])
            return _Number(zeros + form.constant, zeros + 1, zeros - np.inf)
        variables, weights = zip(*form.terms, strict=True)
        return _sum(weights, list(map(of_variable, variables)), form.constant)

    return of_form(form).value()


def _sum(weights: Sequence[float], numbers: Sequence[_Number], constant: float = 0.0) -> _Number:
    """A weighted sum. Its log is NaN if only rounding error is left of it."""
    xp, column = library_of(numbers[0].log), np.reshape(weights, (-1, 1))
    heads, signs, logs = (xp.stack(part) for part in zip(*numbers, strict=True))
    head = constant + (column * heads).sum(axis=0)
    head = xp.where(abs(head) > ROUNDING * abs(column * heads).sum(axis=0), head, 0.0)
    top = xp.maximum(logs.max(axis=0), -1e300)
    terms = column * signs * xp.exp(logs - top)
    rest = terms.sum(axis=0)
    is_lost = (head == 0) & (abs(rest) < ROUNDING * (1 + abs(top)) * abs(terms).sum(axis=0))
    return _Number(head, xp.sign(rest), xp.where(is_lost, np.nan, top + xp.log(abs(rest))))


def _call(function: str, arguments: Sequence[_Number]) -> _Number:
    first, xp = arguments[0], library_of(arguments[0].log)

    def extreme(left: _Number, right: _Number) -> _Number:
        # Where the two cannot be told apart, either will do.
        keeps_left = (_sum((1, -1), (left, right)).value() > 0) == (function == "max")
        return map_arrays(lambda *pair: xp.where(keeps_left, *pair), left, right)

    _, signs, logs = zip(*(argument.without_head() for argument in arguments), strict=True)
    match function:
        case "multiply":
            return _Number.of(reduce(operator.mul, signs), reduce(operator.add, logs))
        case "divide":
            return _Number.of(signs[0] * signs[1], logs[0] - logs[1])
        case "abs":
            return _Number(signs[0] * first.head, signs[0] * first.sign, first.log)
        case "log":
            return _Number.of(xp.sign(logs[0]), xp.log(abs(logs[0])))
        case "exp":
            return _Number.of(xp.ones_like(first.log), first.value())
    return reduce(extreme, arguments)
