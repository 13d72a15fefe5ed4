"""Constraints on a table, decided from the logs of its gammas.

At a concentration of 0.001, gammas differ by factors like exp(1000). The leading terms of the two
sides of a constraint are then often the same, and terms far below their rounding error decide. So
like terms are cancelled symbolically where that can be done, and elsewhere a number is held as a
round part and the signed log of the rest.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from jaxenc.distributions.dirichlet_atoms import Cells, expand, shares_of
from jaxenc.hypotheses.region import Affine, Call, Constraint, Share, Variable

Rows = tuple[int, ...]
ROUNDING = 1e-14
UNROLLED = 4


def log_margins(
    logs: Array, rows_of: Callable[[Cells], Rows], constraints: Sequence[Constraint]
) -> Array:
    """(constraints, chains) margins from (rows, chains) float64 log gammas; NaN if undecidable."""
    expanded = [each for each in constraints if expand(each).polynomial is not None]
    others = [each for each in constraints if expand(each).polynomial is None]
    margins = [_log_ratios(logs, rows_of, expanded)] if expanded else []
    margins += [_by_parts(logs, rows_of, each.form)[None] for each in others]
    position = {constraint: row for row, constraint in enumerate(expanded + others)}
    return _reordered(margins, np.array([position[each] for each in constraints]))


def _reordered(blocks: Sequence[Array], order: NDArray) -> Array:
    rows = jnp.concatenate(blocks)
    return rows if (np.diff(order) > 0).all() else rows[order]


def _log_ratios(
    logs: Array, rows_of: Callable[[Cells], Rows], constraints: Sequence[Constraint]
) -> Array:
    """The log of each polynomial's positive terms over its negative ones, all in one pass."""
    atoms: dict[Cells, int] = {}
    monomials: list[Rows] = []
    log_coefficients: list[float] = []
    sides: list[Rows] = []
    for expansion in map(expand, constraints):
        for sign in (1, -1):
            first = len(monomials)
            for monomial, coefficient in (expansion.polynomial or {}).items():
                if sign * coefficient > 0:
                    factors = (expansion.atoms[atom] for atom in monomial)
                    monomials.append(tuple(atoms.setdefault(atom, len(atoms)) for atom in factors))
                    log_coefficients.append(math.log(abs(coefficient)))
            sides.append(tuple(range(first, len(monomials))))
    log_atoms = _log_sums(logs, list(map(rows_of, atoms)))
    log_products = _fold(jnp.add, *_padded(log_atoms, monomials, 0.0))
    log_sides = _log_sums(log_products + np.reshape(log_coefficients, (-1, 1)), sides)
    return log_sides[::2] - log_sides[1::2]


def _padded(values: Array, sets: Sequence[Rows], padding: float) -> tuple[Array, NDArray]:
    """The values, and a (largest set, sets) index whose spare places point to a row of padding."""
    index = np.full((max([1, *map(len, sets)]), len(sets)), len(values), np.int32)
    for column, rows in enumerate(sets):
        index[: len(rows), column] = rows
    if (index == len(values)).any():
        values = jnp.pad(values, ((0, 1), (0, 0)), constant_values=padding)
    return values, index


def _fold(
    combine: Callable[[Array, Array], Array],
    values: Array,
    index: NDArray,
    term: Callable[[Array], Array] = lambda rows: rows,
) -> Array:
    """Reduce each column of `index`. On a CPU this is many times faster than a gather and a sum."""

    def take_in(total: Array, rows: Any) -> tuple[Array, None]:
        return combine(total, term(values.at[rows].get(mode="promise_in_bounds"))), None

    unroll = True if len(index) <= UNROLLED else 1
    return jax.lax.scan(take_in, term(values[index[0]]), index[1:], unroll=unroll)[0]


def _log_sums(logs: Array, sets: Sequence[Rows]) -> Array:
    """The log of the sum of each set of rows. Sets of like size go together, to save padding."""

    def log_sum(values: Array, index: NDArray) -> Array:
        top = _fold(jnp.maximum, values, index)
        if len(index) == 1:
            return top
        top = jnp.maximum(top, -1e300)
        return top + jnp.log(_fold(jnp.add, values, index, lambda rows: jnp.exp(rows - top)))

    if not sets:
        return logs[:0]
    by_size = defaultdict(list)
    for position, rows in enumerate(sets):
        by_size[math.ceil(math.log(max(len(rows), 1), 4))].append(position)
    sums = [
        log_sum(*_padded(logs, [sets[i] for i in alike], -jnp.inf)) for alike in by_size.values()
    ]
    return _reordered(sums, np.argsort(np.concatenate(list(by_size.values()))))


class _Number(NamedTuple):
    """head + sign * exp(log), which tells a rate of 1 - exp(-1000) from one of 1 - exp(-2000)."""

    head: Array
    sign: Array
    log: Array

    @staticmethod
    def of(sign: Array, log: Array) -> "_Number":
        return _Number(jnp.zeros_like(log), sign, log)

    def value(self) -> Array:
        return self.head + self.sign * jnp.exp(jnp.clip(self.log, -700, 700))

    def without_head(self) -> "_Number":
        value, is_bare = self.value(), self.head == 0
        return _Number.of(jnp.sign(value), jnp.where(is_bare, self.log, jnp.log(jnp.abs(value))))


def _by_parts(logs: Array, rows_of: Callable[[Cells], Rows], form: Affine) -> Array:
    shares = shares_of(form)
    sets = [
        rows_of(cells) for share in shares for cells in (share.cells, share.given - share.cells)
    ]
    sums = _log_sums(logs, sets)
    log_odds = sums[::2] - sums[1::2]
    rates = _Number(
        (log_odds > 0) * 1.0, jnp.where(log_odds > 0, -1.0, 1.0), -jax.nn.softplus(abs(log_odds))
    )
    position = {share: row for row, share in enumerate(shares)}

    def of_variable(variable: Variable) -> _Number:
        if isinstance(variable, Call):
            return _call(variable.function, list(map(of_form, variable.arguments)))
        assert isinstance(variable, Share)
        return _Number(*(part[position[variable]] for part in rates))

    def of_form(form: Affine) -> _Number:
        if not form.terms:
            zeros = jnp.zeros(logs.shape[1])
            return _Number(zeros + form.constant, zeros + 1, zeros - jnp.inf)
        variables, weights = zip(*form.terms, strict=True)
        return _sum(weights, list(map(of_variable, variables)), form.constant)

    return of_form(form).value()


def _sum(weights: Sequence[float], numbers: Sequence[_Number], constant: float = 0.0) -> _Number:
    """A weighted sum. Its log is NaN if only rounding error is left of it."""
    column = np.reshape(weights, (-1, 1))
    heads, signs, logs = (jnp.stack(part) for part in zip(*numbers, strict=True))
    head = constant + (column * heads).sum(axis=0)
    head = jnp.where(abs(head) > ROUNDING * abs(column * heads).sum(axis=0), head, 0.0)
    top = jnp.maximum(logs.max(axis=0), -1e300)
    terms = column * signs * jnp.exp(logs - top)
    rest = terms.sum(axis=0)
    is_lost = (head == 0) & (abs(rest) < ROUNDING * (1 + abs(top)) * abs(terms).sum(axis=0))
    return _Number(head, jnp.sign(rest), jnp.where(is_lost, jnp.nan, top + jnp.log(abs(rest))))


def _call(function: str, arguments: Sequence[_Number]) -> _Number:
    def extreme(left: _Number, right: _Number) -> _Number:
        # Where the two cannot be told apart, either will do.
        keeps_left = (_sum((1, -1), (left, right)).value() > 0) == (function == "max")
        return jax.tree.map(lambda *pair: jnp.where(keeps_left, *pair), left, right)

    first = arguments[0]
    _, signs, logs = zip(*(argument.without_head() for argument in arguments), strict=True)
    match function:
        case "multiply":
            return _Number.of(reduce(jnp.multiply, signs), reduce(jnp.add, logs))
        case "divide":
            return _Number.of(signs[0] * signs[1], logs[0] - logs[1])
        case "abs":
            return _Number(signs[0] * first.head, signs[0] * first.sign, first.log)
        case "log":
            return _Number.of(jnp.sign(logs[0]), jnp.log(abs(logs[0])))
        case "exp":
            return _Number.of(jnp.ones_like(first.log), first.value())
    return reduce(extreme, arguments)
