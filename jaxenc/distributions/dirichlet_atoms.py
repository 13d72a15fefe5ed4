"""What a constraint on a table rests on, in terms of the independent gammas behind its cells.

An atom is a set of cells that no constraint tells apart, so that one gamma can stand for it.
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, NamedTuple, cast

from jaxenc.hypotheses.forms import range_of
from jaxenc.hypotheses.polynomial import Polynomial, clear_denominators, sum_of_atoms
from jaxenc.hypotheses.region import (
    Affine,
    Call,
    Cells,
    Constraint,
    Share,
    leaves_of,
)
from jaxenc.hypotheses.space import refine

MOST_MONOMIALS = 4096


class Expansion(NamedTuple):
    """A constraint in its own atoms."""

    atoms: tuple[Cells, ...]
    within: dict[Cells, tuple[int, ...]]  # the atoms that make up each set that a share names
    polynomial: Polynomial | None  # with the constraint's sign, if there is one of modest size
    needed: frozenset[int]  # the atoms that do not cancel

    @property
    def support(self) -> list[Cells]:
        return [self.atoms[atom] for atom in sorted(self.needed)]


def shares_of(form: Affine) -> list[Share]:
    return cast(list[Share], list(dict.fromkeys(leaves_of(form))))


@lru_cache(maxsize=2**14)
def expand(constraint: Constraint) -> Expansion:
    form = constraint.form
    atoms, within = refine([cells for s in shares_of(form) for cells in (s.cells, s.given)])

    def as_ratio(share: Any) -> tuple[Polynomial, Polynomial]:
        return sum_of_atoms(within[share.cells]), sum_of_atoms(within[share.given])

    can_clear = _divides_by_positives(form)
    polynomial = clear_denominators(form, as_ratio, MOST_MONOMIALS) if can_clear else None
    needed = range(len(atoms)) if polynomial is None else set[int]().union(*polynomial)
    return Expansion(atoms, within, polynomial, frozenset(needed))


def _divides_by_positives(form: Affine) -> bool:
    return all(
        (call.function != "divide" or range_of(call.arguments[1])[0] >= 0)
        and all(map(_divides_by_positives, call.arguments))
        for call, _ in form.terms
        if isinstance(call, Call)
    )


@dataclass(frozen=True)
class Atoms:
    """The cells that each row of gammas stands for. Cells that cancel may be in no row."""

    cells: tuple[Cells, ...]

    @staticmethod
    @lru_cache(maxsize=16)
    def one_per_cell(count: int) -> "Atoms":
        return Atoms(tuple(frozenset({cell}) for cell in range(count)))

    @staticmethod
    @lru_cache(maxsize=256)
    def coarsest(constraints: tuple[Constraint, ...]) -> "Atoms":
        return Atoms(refine([cells for each in constraints for cells in expand(each).support])[0])

    def rows_of(self, cells: Cells) -> tuple[int, ...]:
        """The rows that lie in a set of cells that cuts through none."""
        return tuple(sorted({self._row_of[cell] for cell in cells if cell in self._row_of}))

    def make_up(self, cells: Cells) -> bool:
        return cells == set[int]().union(*(self.cells[row] for row in self.rows_of(cells)))

    @cached_property
    def _row_of(self) -> dict[int, int]:
        return {cell: row for row, atom in enumerate(self.cells) for cell in atom}
