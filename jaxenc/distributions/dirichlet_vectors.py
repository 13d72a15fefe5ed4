"""Vectors of cell probabilities, held as the gammas behind them."""

import operator
from dataclasses import dataclass
from functools import cached_property, reduce

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxenc.distributions.dirichlet_atoms import Atoms, Cells, expand, oriented
from jaxenc.distributions.dirichlet_logs import Rows, log_margins
from jaxenc.hypotheses.kernel import evaluate
from jaxenc.hypotheses.region import Constraint, Share

UNROLLED = 16  # longer sums of rows are matrix products, which compile in constant time


@dataclass(frozen=True)
class _Gammas:
    atoms: Atoms
    expected: tuple[Constraint, ...]  # oriented; worked out together, they compile much sooner

    def margin(self, constraint: Constraint) -> Array:
        upright = oriented(constraint)
        known = self._expected_margins
        margin = known[upright] if upright in known else self._margins((upright,))[0]
        return margin if upright is constraint else -margin

    @cached_property
    def _expected_margins(self) -> dict[Constraint, Array]:
        margins = self._margins(self.expected) if self.expected else []
        return dict(zip(self.expected, margins, strict=True))

    def _margins(self, constraints: tuple[Constraint, ...]) -> list[Array]:
        raise NotImplementedError


@dataclass(frozen=True)
class LogGammas(_Gammas):
    """Float64 logs. A margin is the log ratio of its constraint's sides, where they have one."""

    logs: Array

    def values(self) -> Array:
        return jax.nn.softmax(self.logs, axis=0)

    def _margins(self, constraints: tuple[Constraint, ...]) -> list[Array]:
        return list(log_margins(self.logs, self.atoms.rows_of, constraints))


@dataclass(frozen=True)
class DrawnGammas(_Gammas):
    """The output of `draw_gammas`. Both of its forms are compiled, so any prior can be run."""

    draws: Array
    shape: Array
    in_logs: Array

    def values(self) -> Array:
        logs = jnp.where(self.in_logs, self._logs(), jnp.log(self.draws.astype(jnp.float64)))
        return jax.nn.softmax(logs, axis=0)

    def _logs(self) -> Array:
        return jnp.log(self.shape)[:, None] + self.draws

    def _margins(self, constraints: tuple[Constraint, ...]) -> list[Array]:
        signs = jax.lax.cond(
            self.in_logs,
            lambda: _signs(log_margins(self._logs(), self.atoms.rows_of, constraints)),
            lambda: jnp.zeros((len(constraints), self.draws.shape[1]), jnp.int8),
        )
        plain = _plain_margins(self.draws, self.atoms, constraints)
        return [jnp.where(self.in_logs, *pair) for pair in zip(signs, plain, strict=True)]


def _signs(margins: Array) -> Array:
    return (margins > 0).astype(jnp.int8) - (margins < 0)


def _plain_margins(gammas: Array, atoms: Atoms, constraints: tuple[Constraint, ...]) -> list[Array]:
    """Forms evaluated as written; in float64, in which rates near 1 still differ."""
    recipes = [_recipes(constraint, atoms) for constraint in constraints]
    sets = list(dict.fromkeys(rows for recipe in recipes for rows, _ in recipe.values()))
    totals = _totals(gammas.astype(jnp.float64), sets)

    def margin(constraint: Constraint, recipe: dict[Cells, tuple[Rows, int]]) -> Array:
        total = {cells: totals[rows] + rest for cells, (rows, rest) in recipe.items()}

        def probability(share: Share) -> Array:
            return total[share.cells] / total[share.given]

        return evaluate(constraint.form, probability)

    return list(map(margin, constraints, recipes))


def _recipes(constraint: Constraint, atoms: Atoms) -> dict[Cells, tuple[Rows, int]]:
    """Each set of cells as rows of gammas and a number of atoms that cancel, which count as 1."""
    expansion = expand(constraint)
    recipes = {}
    for cells, parts in expansion.within.items():
        needed = [expansion.atoms[part] for part in parts if part in expansion.needed]
        recipes[cells] = atoms.rows_of(frozenset().union(*needed)), len(parts) - len(needed)
    return recipes


def _totals(gammas: Array, sets: list[Rows]) -> dict[Rows, Array]:
    long = [rows for rows in sets if len(rows) > UNROLLED]
    members = np.zeros((len(long), len(gammas)), bool)
    for position, rows in enumerate(long):
        members[position, rows] = True
    totals = dict(zip(long, members @ gammas, strict=True)) if long else {}
    for rows in (rows for rows in sets if rows not in totals):
        totals[rows] = reduce(operator.add, (gammas[row] for row in rows), 0.0)
    return totals
