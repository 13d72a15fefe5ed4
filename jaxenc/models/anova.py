"""Analysis of variance: one mean for each cell of some factors."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, product
from typing import Any, NamedTuple, Self

import numpy as np

from jaxenc import limits
from jaxenc.arrays import Floats
from jaxenc.data.design import INTERCEPT, Coefficients
from jaxenc.data.formula import Formula, parse_formula
from jaxenc.data.rows import load_rows
from jaxenc.distributions.bounded import Box, Boxed, Uniform
from jaxenc.distributions.normal_posterior import NormalPosterior
from jaxenc.distributions.separate_variances import SeparateVariances
from jaxenc.errors import InputError, require_choice, require_number
from jaxenc.hypotheses.region import Hypothesis, all_constraints, parameters_in
from jaxenc.hypotheses.vocabulary import Vocabulary
from jaxenc.models.base import Encompassing
from jaxenc.models.normal_model import NormalModel, positive_or, residual_variance
from jaxenc.models.normal_prior import NormalPrior, coefficient_prior


@dataclass(frozen=True)
class UniformPrior:
    """Means that are uniform on a bounded scale, such as ratings from 1 to 10.

    `df` and `scale` are as in `NormalPrior`.
    """

    lower: float
    upper: float
    df: float | None = None
    scale: float | None = None


class CellStatistics(NamedTuple):
    """Each is (items, cells). An empty cell has zeros."""

    counts: Floats
    means: Floats
    squares: Floats  # about the cell's mean


class Anova(NormalModel):
    """Normal outcomes with a mean for each cell of one or more factors.

    Parameters
    ----------
    data
        A path, a data frame or a mapping of columns.
    formula
        Such as ``"sales ~ design"`` or ``"y ~ a * b"``. Every right-hand column is a factor.
    prior
        A `NormalPrior` or a `UniformPrior`; by default it is taken from the data.
    variances
        "equal", or "separate" for a residual variance in each cell.
    """

    kind = "anova"
    prior_types = (NormalPrior, UniformPrior)

    def __init__(
        self,
        data: Any,
        formula: str,
        prior: NormalPrior | UniformPrior | None = None,
        *,
        variances: str = "equal",
    ) -> None:
        parsed = _crossed(parse_formula(formula))
        self.rows = load_rows(data, numbers=[str(parsed.outcome)], factors=parsed.columns)
        self._define({name: self.rows[name].levels for name in parsed.columns}, prior, variances)
        self.n, self.dropped = self.rows.n, self.rows.dropped
        self._outcome, self._cell = self.rows[str(parsed.outcome)], self.rows.cells(self.factors)
        self.statistics = self.statistics_by(np.zeros(self.n, np.intp), 1)

    @classmethod
    def of_levels(cls, factors: Mapping[str, Sequence[str]], *, variances: str = "equal") -> Self:
        """A model without rows, for batches of `CellStatistics`. The last factor runs fastest."""
        model = cls.__new__(cls)
        model._define(factors, None, variances)
        return model

    def _define(self, factors: Mapping[str, Sequence[str]], prior: Any, variances: str) -> None:
        require_choice("variances", variances, ("equal", "separate"))
        self.factors, self.variances = factors, variances
        self.prior = self._checked(prior)
        size = math.prod(map(len, factors.values()))
        limits.require_within(size, limits.PARAMETERS, "cells")
        parts = [[(name, level) for level in levels] for name, levels in factors.items()]
        cells = list(product(*parts)) if parts else [((INTERCEPT, None),)]
        members: dict[Any, list[int]] = {}
        for count in range(1, len(factors)):
            for index, cell in enumerate(cells):
                for margin in combinations(cell, count):
                    members.setdefault(margin, []).append(index)
        margins = {name: dict.fromkeys(held, 1 / len(held)) for name, held in members.items()}
        self.vocabulary = Vocabulary.of_parameters(cells, margins)
        term, no = ":".join(factors) or INTERCEPT, np.zeros(size, bool)
        self.coefficients = Coefficients((term,) * size, np.ones(size), no, no)

    def statistics_by(self, groups: np.ndarray, count: int) -> CellStatistics:
        size, kept = len(self.coefficients.terms), groups >= 0
        cells, outcome = (groups * size + self._cell)[kept], self._outcome[kept]

        def totals(values: Floats | None) -> Floats:
            return np.bincount(cells, values, count * size).astype(float)

        counts = totals(None)
        means = totals(outcome) / np.maximum(counts, 1)
        means += totals(outcome - means[cells]) / np.maximum(counts, 1)  # wins back lost digits
        squares = totals((outcome - means[cells]) ** 2)
        return CellStatistics(*(part.reshape(count, size) for part in (counts, means, squares)))

    def running_statistics(self) -> tuple[np.ndarray, CellStatistics]:
        size = len(self.coefficients.terms)
        limits.require_within(
            self.rows.n * size**2, limits.BATCH_VALUES, "rows times cells squared"
        )
        member = self._cell[:, None] == np.arange(size)
        first = self._outcome[member.argmax(axis=0)]
        offsets = member * (self._outcome[:, None] - first)
        counts, sums = member.cumsum(axis=0, dtype=float), offsets.cumsum(axis=0)
        shifts = sums / np.maximum(counts, 1)
        squares = np.maximum((offsets**2).cumsum(axis=0) - sums * shifts, 0)
        statistics = CellStatistics(counts, (counts > 0) * (first + shifts), squares)
        return np.arange(1, self.rows.n + 1), statistics

    def encompass(
        self, hypotheses: Sequence[Hypothesis], statistics: CellStatistics, prior: Any
    ) -> Encompassing:
        prior = self._checked(prior)
        counts, means, squares = statistics
        # NumPy is slow to reduce a short last axis, unless the items are adjacent in memory.
        sizes = np.asfortranarray(counts)
        rows, filled, within = sizes.sum(axis=1), sizes > 0, squares.sum(axis=1)
        magnitude = np.abs(means, order="F").max(axis=1)
        pooled = residual_variance(within, rows - filled.sum(axis=1), magnitude)
        separate = self.variances == "separate"
        own = residual_variance(squares, counts - 1, abs(means)) if separate else pooled
        df = positive_or("df", prior.df, np.ones_like(rows))
        scale = positive_or("scale", prior.scale, own)
        if isinstance(prior, UniformPrior):
            box = self._box(prior, statistics)
            normal = box.flat_normal(len(rows))
            settings = {"lower": np.full_like(df, box.lower), "upper": np.full_like(df, box.upper)}
        else:
            typical = pooled if prior.scale is None else np.where(pooled > 0, pooled, prior.scale)
            variances = np.where(own > 0, own, scale) if separate else typical[:, None]
            errors = np.sqrt(variances / np.where(filled, sizes, np.nan))
            normal, settings = coefficient_prior(
                self.coefficients, hypotheses, means, errors, typical, prior
            )

        unknown = self._unknown(hypotheses, sizes, prior, df, scale)
        df_used = np.where(unknown, np.nan, df)
        posterior: Any
        if separate:
            scatter = df[:, None] * scale + squares
            posterior = SeparateVariances.of(
                normal, counts, means, scatter, df_used[:, None] + counts
            )
        else:
            root, scatter = np.sqrt(counts), df * scale + within
            posterior = NormalPosterior.of(normal, root, root * means, scatter, df_used + rows)
        settings |= {
            "df": df,
            "scale": scale if prior.scale is None else np.full_like(df, prior.scale),
        }
        if isinstance(prior, UniformPrior):
            return Encompassing(Uniform(box.flat_normal(1), box), Boxed(posterior, box), settings)
        return Encompassing(normal, posterior, settings)

    def is_prior_dependent(self, hypothesis: Hypothesis, encompassing: Encompassing) -> bool:
        prior = encompassing.prior
        normal = prior.flat if isinstance(prior, Uniform) else prior
        return super().is_prior_dependent(hypothesis, encompassing._replace(prior=normal))

    def prior_grid(self, settings: dict[str, Any]) -> Sequence[Any]:
        if isinstance(self.prior, UniformPrior):  # its bounds are facts; what can vary is the rest
            return [replace(self.prior, df=df) for df in (1, 2, 4)]
        shared = {name: value for name, value in settings.items() if not isinstance(value, list)}
        return super().prior_grid(shared)

    def _box(self, prior: UniformPrior, statistics: CellStatistics) -> Box:
        lower = require_number("The prior's lower", prior.lower)
        upper = require_number("The prior's upper", prior.upper)
        if lower >= upper:
            raise InputError(f"The prior's lower is {lower:g}; it must be below upper, {upper:g}.")
        counts, means, _ = statistics
        astray = np.flatnonzero((counts[0] > 0) & ((means[0] < lower) | (means[0] > upper)))
        if len(counts) == 1 and len(astray):
            raise InputError(
                f"The mean of {self.parameters[astray[0]]} is {means[0, astray[0]]:g}, outside the "
                f"prior's range from {lower:g} to {upper:g}. Give the ends of the outcome's scale."
            )
        return Box(lower, upper, counts.shape[1])

    def _unknown(
        self,
        hypotheses: Sequence[Hypothesis],
        counts: Floats,
        prior: Any,
        df: Floats,
        scale: Floats,
    ) -> np.ndarray:
        """The items whose data say too little. A lone one is refused, with the reason."""
        single = len(counts) == 1
        named = parameters_in(all_constraints(hypotheses))
        chosen = isinstance(prior, UniformPrior) or None not in (prior.mean, prior.variance)
        empty = (counts[:, named] == 0) & (not chosen)
        if single and empty.any():
            raise InputError(
                f"No row has {self.parameters[named[empty.argmax()]]}, so the data say nothing of "
                "that cell, or of a margin that holds it. Leave it out of the hypotheses, or use "
                "Linear with the factors added (a + b)."
            )
        separate = self.variances == "separate"
        sizes = counts if separate else counts.sum(axis=1, keepdims=True)
        unmeasured = np.isnan(scale).reshape(sizes.shape) | (df[:, None] + sizes < 2)
        if single and unmeasured.any():
            where = self.parameters[unmeasured.argmax()] if separate else "any cell"
            raise InputError(
                f"The outcome does not vary within {where}, so there is no residual variance to "
                "learn from: it is constant, or there are too few rows. Check the outcome's column"
                f"{', use equal variances,' if separate else ''} or set the prior's df and scale."
            )
        return empty.any(axis=1) | unmeasured.any(axis=1)


def _crossed(formula: Formula) -> Formula:
    if formula.outcome is None:
        raise InputError(f"The formula {formula.text!r} needs an outcome, as in 'y ~ group'.")
    if formula.random:
        raise InputError(f"The formula {formula.text!r} has a random term; use Multilevel.")
    if formula.terms and not any(len(term) == len(formula.columns) for term in formula.terms):
        raise InputError(
            f"Anova has a mean for each cell, so write {' * '.join(formula.columns)!r}. For "
            f"effects that add up, as in {formula.text!r}, use Linear."
        )
    return formula
