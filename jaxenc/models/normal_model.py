"""What ANOVA, regression and multilevel models share: normal coefficients and residuals."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from jaxenc.arrays import Floats
from jaxenc.data.design import Coefficients
from jaxenc.errors import require_number
from jaxenc.hypotheses.objective import is_objective
from jaxenc.hypotheses.region import Hypothesis
from jaxenc.models.base import Encompassing, RowModel
from jaxenc.models.normal_prior import prior_class

WIDENINGS = (1, 4, 9, 100, 10_000)  # of the prior variance; the first three are the paper's
ROUNDING = 1e-14  # residuals this small, beside the values, are no residuals


class NormalModel(RowModel):
    """A model whose prior on the coefficients is a `Gaussian`."""

    coefficients: Coefficients

    def is_prior_dependent(self, hypothesis: Hypothesis, encompassing: Encompassing) -> bool:
        contrasts = np.flatnonzero(self.coefficients.is_contrast).tolist()
        return not is_objective(hypothesis, prior_class(encompassing.prior), contrasts)

    def prior_grid(self, settings: dict[str, Any]) -> Sequence[Any]:
        def widened(variance: Any, factor: float) -> Any:
            if isinstance(variance, dict):
                return {term: factor * value for term, value in variance.items()}
            return factor * variance

        own = replace(self.prior, **settings)
        return [replace(own, variance=widened(own.variance, factor)) for factor in WIDENINGS]


def positive_or(name: str, value: float | None, default: Floats) -> Floats:
    """A field of a prior, for each item."""
    if value is None:
        return default
    return np.full_like(default, require_number(f"The prior's {name}", value, positive=True))


def residual_variance(squares: Floats, free: Any, magnitude: Floats) -> Floats:
    """NaN where the data cannot tell. `magnitude` is the size of the outcome's values."""
    variance = squares / np.where(free > 0, free, np.nan)
    return np.where(variance > (ROUNDING * magnitude) ** 2, variance, np.nan)
