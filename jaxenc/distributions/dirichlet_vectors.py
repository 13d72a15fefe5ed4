"""Vectors of cell probabilities, held as the gammas behind them."""

import operator
from functools import lru_cache, reduce
from typing import Any, NamedTuple, cast

import numpy as np

from jaxenc.arrays import Array, is_host, library_of
from jaxenc.distributions.dirichlet_atoms import Atoms, expand
from jaxenc.distributions.dirichlet_logs import Rows, log_margins
from jaxenc.hypotheses.kernel import evaluate
from jaxenc.hypotheses.region import Affine, Call, Cells, Constraint, leaves_of

UNROLLED = 16  # longer sums of rows are matrix products, which compile in constant time


class LogGammas(NamedTuple):
    """Float64 logs. A margin is the log ratio of its constraint's sides, where they have one."""

    atoms: Atoms
    logs: Array

    def values(self) -> Array:
        return _probabilities(self.logs)

    def margins(self, constraints: tuple[Constraint, ...]) -> list[Array]:
        return list(log_margins(self.logs, self.atoms, constraints))


class DrawnGammas(NamedTuple):
    """The output of `draw_gammas`. Both of its forms are compiled, so any prior can be run."""

    atoms: Atoms
    draws: Array
    shape: Array
    in_logs: Array

    def values(self) -> Array:
        xp = library_of(self.draws)
        return _probabilities(
            xp.where(self.in_logs, self._logs(), xp.log(self.draws.astype(float)))
        )

    def _logs(self) -> Array:
        return library_of(self.draws).log(self.shape)[:, None] + self.draws

    def margins(self, constraints: tuple[Constraint, ...]) -> list[Array]:
        def signs() -> Array:
            margins = log_margins(self._logs(), self.atoms, constraints)
            return (margins > 0).astype(np.int8) - (margins < 0)

        def plain() -> list[Array]:
            return _plain_margins(self.draws, self.atoms, constraints)

        if is_host(self.in_logs):
            return list(signs()) if self.in_logs else plain()
        # Outside the branch, the plain margins fuse with the count.
        xp = library_of(self.in_logs)
        zeros = xp.zeros((len(constraints), self.draws.shape[1]), np.int8)
        pairs = zip(xp.cond(self.in_logs, signs, lambda: zeros), plain(), strict=True)
        return [xp.where(self.in_logs, *pair) for pair in pairs]


def _probabilities(logs: Array) -> Array:
    gammas = library_of(logs).exp(logs - logs.max(axis=0))
    return gammas / gammas.sum(axis=0)


class _Total(NamedTuple):
    """Some rows of gammas, and a number of atoms that cancel, which count as 1."""

    rows: Rows
    cancelling: int


def _plain_margins(gammas: Array, atoms: Atoms, constraints: tuple[Constraint, ...]) -> list[Array]:
    """Forms evaluated as written; in float64, in which rates near 1 still differ."""
    forms, known = [_in_totals(each, atoms) for each in constraints], dict[Any, Array]()
    sets = dict.fromkeys(cast(_Total, leaf).rows for form in forms for leaf in leaves_of(form))
    sums = _sums(gammas.astype(float), list(sets))

    def value(total: _Total) -> Array:
        return sums[total.rows] + total.cancelling if total.cancelling else sums[total.rows]

    return [evaluate(form, value, known) for form in forms]


@lru_cache(maxsize=2**14)
def _in_totals(constraint: Constraint, atoms: Atoms) -> Affine:
    """The form with each share written as a ratio of totals."""
    expansion = expand(constraint)

    def total(cells: Cells) -> Affine:
        parts = expansion.within[cells]
        needed = [expansion.atoms[part] for part in parts if part in expansion.needed]
        leaf: Any = _Total(atoms.rows_of(frozenset().union(*needed)), len(parts) - len(needed))
        return Affine(((leaf, 1.0),))

    def of_variable(variable: Any) -> Call:
        if isinstance(variable, Call):
            return Call(variable.function, tuple(map(of_form, variable.arguments)))
        return Call("divide", (total(variable.cells), total(variable.given)))

    def of_form(form: Affine) -> Affine:
        return Affine(tuple((of_variable(v), weight) for v, weight in form.terms), form.constant)

    return of_form(constraint.form)


def _sums(gammas: Array, sets: list[Rows]) -> dict[Rows, Array]:
    long = [rows for rows in sets if len(rows) > UNROLLED]
    members = np.zeros((len(long), len(gammas)))
    for position, rows in enumerate(long):
        members[position, rows] = 1
    sums = dict(zip(long, members @ gammas, strict=True)) if long else {}
    for rows in (rows for rows in sets if rows not in sums):
        sums[rows] = reduce(operator.add, [gammas[row] for row in rows] or [0.0])
    return sums
