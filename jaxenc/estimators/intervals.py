"""Linear hypotheses on a single parameter, measured as unions of intervals."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxenc.batch import size_of
from jaxenc.estimators.base import Goal, Mass, Measured, Method
from jaxenc.estimators.line import LineDensity, Table, tabulate
from jaxenc.estimators.line_batches import integrate
from jaxenc.estimators.uncertain import Uncertain, log_sum
from jaxenc.hypotheses.kernel import inside
from jaxenc.hypotheses.region import Constraint, Event, Region, all_constraints, complement


class OneParameter(NamedTuple):
    """A `SelfMeasuring` distribution. An equality gets the density of the parameter itself."""

    density: LineDensity

    def measure(self, events: Sequence[Event], goal: Goal) -> list[Measured]:
        cuts, size = _cuts(events), size_of(self.density)
        found = integrate(self.density, self.density.to_line(np.array(cuts)), goal.precision / 2)
        intervals = [
            Uncertain.with_error(log, error)
            for log, error in zip(found.log_mass.T, found.error.T, strict=True)
        ]
        total = log_sum(intervals)

        def mass(event: Event) -> Mass:
            return Mass.of(log_mass(event) - total, Method.QUADRATURE)

        def log_mass(event: Event) -> Uncertain:
            if event.equalities:
                point = root(event.equalities[0])
                with np.errstate(divide="ignore", invalid="ignore"):
                    stretch = self.density.log_stretch(point)[:, 0]
                return Uncertain(found.log_density[:, cuts.index(point)] + stretch)
            parts = [
                interval
                for interval, start in zip(intervals, [-np.inf, *cuts], strict=True)
                if _holds_just_above(event.region, start)
            ]
            return log_sum(parts) if parts else Uncertain(np.full(size, -np.inf))

        outsides = [None if e.equalities else mass(Event(complement(e.region))) for e in events]
        return list(map(Measured, map(mass, events), outsides))

    def table(self, event: Event) -> Table:
        """A batch of one, given the event."""
        if event.equalities:
            point = np.array([root(event.equalities[0])])
            return Table(point, point, np.ones(1))
        cuts = _cuts([event])
        kept = [_holds_just_above(event.region, start) for start in [-np.inf, *cuts]]
        return tabulate(self.density, self.density.to_line(np.array(cuts)), kept)


def _cuts(events: Sequence[Event]) -> list[float]:
    return sorted({0.0, *map(root, all_constraints(events))})


def root(constraint: Constraint) -> float:
    """The value of the parameter at which a constraint begins to hold."""
    ((_, weight),) = constraint.form.terms
    return -constraint.form.constant / weight


def _holds_just_above(region: Region, point: float) -> bool:
    return inside(region, lambda each: (each.form.terms[0][1] > 0) == (point >= root(each)))
