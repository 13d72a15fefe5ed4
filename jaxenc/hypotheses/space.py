"""Constraints as exact rows, among what is known of their variables.

A call counts as a free variable within its range, and shares with different `given`s as unrelated.
So a contradiction that is found is real, but one that hides inside products can be missed.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from fractions import Fraction
from functools import lru_cache
from itertools import count

from jaxenc.hypotheses.forms import ROUNDING, range_of_variable
from jaxenc.hypotheses.inequalities import CONSTANT, Polyhedron, Row, cancel, is_constant, row_of
from jaxenc.hypotheses.ordering import Ordering
from jaxenc.hypotheses.region import (
    Affine,
    Call,
    Cells,
    Constraint,
    Region,
    Share,
    Variable,
    constraints_of,
)

System = Ordering | Polyhedron


@lru_cache(maxsize=4096)
def exact(value: float) -> Fraction | int:
    """The number that a float was meant to be, such as 1/10 or 1/3."""
    if value % 1 == 0 and abs(value) < 2**53:
        return int(value)
    simple = Fraction(value).limit_denominator(10_000)
    return simple if abs(simple - value) <= ROUNDING * abs(value) else Fraction(repr(float(value)))


def refine(sets: Sequence[Cells]) -> tuple[tuple[Cells, ...], dict[Cells, tuple[int, ...]]]:
    """The coarsest atoms of which every set is a union, and the atoms of each set."""
    sets = list(dict.fromkeys(sets))
    holders = defaultdict(list)
    for position, cells in enumerate(sets):
        for cell in cells:
            holders[cell].append(position)
    alike = defaultdict(list)
    for cell in sorted(holders):
        alike[tuple(holders[cell])].append(cell)
    within: list[list[int]] = [[] for _ in sets]
    for atom, positions in enumerate(alike):
        for position in positions:
            within[position].append(atom)
    return tuple(map(frozenset, alike.values())), dict(zip(sets, map(tuple, within), strict=True))


class Space:
    """The space within some equalities in which a region's constraints lie.

    `whole` is the system of all of it, or None if the equalities cannot hold. `independent` holds
    the equalities that do not follow from those before them.
    """

    def __init__(self, region: Region, equalities: Sequence[Constraint] = ()) -> None:
        constraints = list(constraints_of(region))
        self._unknowns: dict[Variable, list[int]] = {}  # each variable is a sum of unknowns
        self._fresh = count()
        self._pivots: dict[int, Row] = {}
        self._rows: dict[int, tuple[Row, Constraint]] = {}
        forms = [constraint.form for constraint in (*constraints, *equalities)]
        variables = dict.fromkeys(variable for form in forms for variable, _ in form.terms)
        shares = [variable for variable in variables if isinstance(variable, Share)]
        only_ratios_matter = (
            len(shares) == len(variables)
            and len({share.given for share in shares}) == 1
            and not any(form.constant for form in forms)
        )
        positive = self._add_shares(shares, normalise=not only_ratios_matter)
        ranges = self._add_ranges(other for other in variables if not isinstance(other, Share))

        self.independent: list[Constraint] = []
        self.whole: System | None = None
        for equality in equalities:
            row = self._row_of(equality.form)
            if not is_constant(row):
                self._pivots[row[-1][0]] = row
                self.independent.append(equality)
            elif row:
                return
        # An equality may put a parameter at the end of its range, but not a share.
        facts = [*map(self._reduced, positive), *filter(None, map(self._reduced, ranges))]
        system = Ordering.for_rows([*facts, *map(self.row, constraints)]) or Polyhedron()
        self.whole = system.restricted(facts)

    def row(self, constraint: Constraint) -> Row:
        """The row of one of the region's constraints, or of its complement."""
        # Searches ask often, and hashing a constraint is slow. Holding it keeps its id unique.
        if id(constraint) not in self._rows:
            self._rows[id(constraint)] = self._row_of(constraint.form), constraint
        return self._rows[id(constraint)][0]

    def needed(self, constraints: Iterable[Constraint], system: System) -> tuple[Constraint, ...]:
        """Compatible constraints, less those that the others imply within a system."""
        by_row: dict[Row, Constraint] = {}
        for constraint in constraints:
            by_row.setdefault(self.row(constraint), constraint)
        return tuple(by_row[row] for row in system.needed(list(by_row)))

    def _add_shares(self, shares: Sequence[Share], normalise: bool) -> list[Row]:
        """An unknown for each set of cells that no share splits; the rows that keep them > 0."""
        simplices = defaultdict(list)
        for share in shares:
            simplices[share.given].append(share)
        facts: list[Row] = []
        for given, members in simplices.items():
            atoms, within = refine([share.cells for share in members])
            unknowns = [next(self._fresh) for _ in atoms]
            self._unknowns |= {s: [unknowns[atom] for atom in within[s.cells]] for s in members}
            facts += [((unknown, 1),) for unknown in unknowns]
            rest = (CONSTANT, 1), *((unknown, -1) for unknown in unknowns)
            if normalise and sum(map(len, atoms)) < len(given):
                facts.append(rest)
            elif normalise:
                self._pivots[unknowns[-1]] = rest
        return facts

    def _add_ranges(self, variables: Iterable[Variable]) -> list[Row]:
        facts = []
        for variable in variables:
            self._unknowns[variable] = [next(self._fresh)]
            for end, sign in zip(range_of_variable(variable), (1.0, -1.0), strict=True):
                if math.isfinite(end) and not _can_stick(variable):
                    facts.append(self._row_of(Affine(((variable, sign),), -sign * end)))
        return facts

    def _row_of(self, form: Affine) -> Row:
        weights = {CONSTANT: exact(form.constant)}
        for variable, weight in form.terms:
            for unknown in self._unknowns[variable]:
                weights[unknown] = weights.get(unknown, 0) + exact(weight)
        scale = math.lcm(*(weight.denominator for weight in weights.values()))
        return self._reduced(row_of({key: int(weight * scale) for key, weight in weights.items()}))

    def _reduced(self, row: Row) -> Row:
        while solved := [unknown for unknown, _ in row if unknown in self._pivots]:
            row = cancel(row, self._pivots[solved[-1]], solved[-1])
        return row


def _can_stick(variable: Variable) -> bool:
    """Whether the end of a variable's range may have mass, as for `max(a, 0)`."""
    return isinstance(variable, Call) and (
        variable.function in ("min", "max")
        or any(_can_stick(inner) for form in variable.arguments for inner, _ in form.terms)
    )
