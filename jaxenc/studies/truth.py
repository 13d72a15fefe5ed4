"""Whether a hypothesis holds at a cell's true values."""

import numpy as np

from jaxenc.arrays import Floats
from jaxenc.hypotheses.region import Affine, AllOf, Constraint, Hypothesis, Region
from jaxenc.models.summary import values_of

ROUNDING = 1e-12


def is_true(hypothesis: Hypothesis, truth: Floats) -> bool:
    """Inequalities are strict: with equal means, `a = b` is true and `a < b` is not."""

    def sign(constraint: Constraint) -> float:
        with np.errstate(all="ignore"):
            terms = [values_of(Affine((term,)), truth[None])[0] for term in constraint.form.terms]
            parts = np.array([*terms, constraint.form.constant], float)
            total = parts.sum()
        return 0.0 if abs(total) < ROUNDING * np.abs(parts).sum() else np.sign(total)

    def holds(region: Region) -> bool:
        if isinstance(region, Constraint):
            return sign(region) > 0
        return (all if isinstance(region, AllOf) else any)(map(holds, region.parts))

    return holds(hypothesis.region) and all(sign(each) == 0 for each in hypothesis.equalities)
