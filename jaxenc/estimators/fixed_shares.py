"""Rates and cells that equal constants: the binomial test and the multinomial test.

Disjoint shares of one set of cells are Dirichlet, and independent of every share whose own `given`
lies within one of them, within what they leave over, or outside that set. So their density is a
factor of the mass, and the other constraints carry on with the constants in their place.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxenc.estimators.base import Mass
from jaxenc.hypotheses.region import Affine, AllOf, Constraint, Event, Share

Rows = Sequence[Constraint]


class Fixed(NamedTuple):
    density: Mass  # on the log-ratio scale, which for one share is the logit
    rest: Event


def fix_shares(distribution: Any, constraints: Rows, equalities: Rows) -> Fixed | None:
    """None unless equalities fix some shares that are independent of all the others."""
    values = _values(equalities)
    shares = {share for row in (*constraints, *equalities) for share, _ in row.form.terms}
    for given in dict.fromkeys(share.given for share in values):
        fixed = {share: value for share, value in values.items() if share.given == given}
        left = given.difference(*(share.cells for share in fixed))
        parts = [*(share.cells for share in fixed), left]
        if sum(map(len, parts)) == len(given) and all(
            given.isdisjoint(other.given) or any(other.given <= part for part in parts)
            for other in shares.difference(fixed)
            if isinstance(other, Share)
        ):
            rest = Event(AllOf(_put_in(constraints, fixed)), _put_in(equalities, fixed))
            return Fixed(_density(distribution, fixed, Share(left, given)), rest)
    return None


def _values(equalities: Rows) -> dict[Share, float]:
    """The shares that equal a constant, directly or through a chain such as a = b = 0.2."""
    values: dict[Share, float] = {}
    for _ in equalities:
        for row in _put_in(equalities, values):
            match row.form.terms:
                case [(Share() as share, weight)]:
                    values[share] = -row.form.constant / weight
    return values


def _put_in(rows: Rows, values: dict[Share, float]) -> tuple[Constraint, ...]:
    """Rows that the values settle are dropped: the hypothesis is possible, so they hold."""
    result = []
    for row in rows:
        free = tuple(term for term in row.form.terms if term[0] not in values)
        known = sum(w * values[share] for share, w in row.form.terms if share in values)
        result += [Constraint(Affine(free, row.form.constant + known), row.text)] * bool(free)
    return tuple(result)


def _density(distribution: Any, fixed: dict[Share, float], left_over: Share) -> Mass:
    from scipy.special import gammaln

    values = fixed | ({left_over: 1 - sum(fixed.values())} if left_over.cells else {})
    shapes = np.hstack([distribution.family([share]).successes for share in values])
    log_scale = gammaln(shapes.sum(axis=1)) - gammaln(shapes).sum(axis=1)
    return Mass.exact(log_scale + shapes @ np.log(list(values.values())))
