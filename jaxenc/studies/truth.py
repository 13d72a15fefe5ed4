"""Whether a hypothesis holds at a cell's true values."""

import numpy as np

from jaxenc.arrays import Floats
from jaxenc.hypotheses.kernel import inside
from jaxenc.hypotheses.region import Affine, Constraint, Hypothesis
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

    return bool(inside(hypothesis.region, sign)) and not any(map(sign, hypothesis.equalities))
