"""Linear mixed models with correlated random effects for one grouping factor."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from jaxenc import limits
from jaxenc.arrays import Floats
from jaxenc.data.design import build_design
from jaxenc.data.formula import parse_formula
from jaxenc.data.rows import load_rows
from jaxenc.errors import InputError, require_number
from jaxenc.hypotheses.names import spell
from jaxenc.hypotheses.region import Hypothesis
from jaxenc.hypotheses.vocabulary import Vocabulary
from jaxenc.models.base import Encompassing
from jaxenc.models.multilevel_posterior import posterior_of
from jaxenc.models.multilevel_statistics import Fault, Statistics, statistics_of
from jaxenc.models.normal_model import NormalModel, positive_or
from jaxenc.models.normal_prior import ByTerm, coefficient_prior

# Running statistics repeat the rows for each step, so large data sets get fewer steps.
RUNNING_VALUES = 2e7

REFUSALS = {
    Fault.FEW_SUBJECTS: (
        "{group!r} has {subjects} level(s), too few to learn how {effects} random effect(s) vary: "
        "that takes at least {needed}. Make it a fixed factor of a Linear model instead."
    ),
    Fault.COLLINEAR_FIXED: "The fixed effects are collinear. Take one out of the formula.",
    Fault.EXACT_FIT: (
        "{outcome!r} is constant, or follows exactly from the fixed effects, so it has no variance "
        "to model. Check that it is the right column."
    ),
    Fault.COLLINEAR_RANDOM: "The random effects are collinear. Take one out of the formula.",
    Fault.NO_RESIDUAL: (
        "The model fits {outcome!r} exactly within each level of {group!r}, so there is no "
        "residual variance. If it was measured once for each, keep one row each and use Linear."
    ),
    Fault.UNIDENTIFIED: (
        "The data cannot tell the variances apart. Some levels of {group!r} need more rows than "
        "there are random effects ({effects}), and a random slope's column must vary within them. "
        "Take a slope out, as in (1 | {group}); with one row for each level, use Linear."
    ),
    Fault.ABSORBED: (
        "The fixed effects give each level of {group!r} its own coefficient, which leaves nothing "
        "for a random effect. Take the fixed or the random term out."
    ),
}


@dataclass(frozen=True)
class MultilevelPrior:
    """The prior (10) of Klugkist et al. (2005). Unset fields are taken from the data.

    Parameters
    ----------
    mean, variance
        Of each coefficient's normal prior: one number, or a mapping by term.
    df, scale
        Of the residual variance's scaled inverse chi-square prior; `scale` is a variance.
    random_df, random_scale
        Of the inverse Wishart prior on the random effects' q x q covariance matrix V, whose density
        is proportional to det(V)^(-(random_df + q + 1)/2) exp(-trace(random_scale V^-1)/2).
        `random_scale` is a matrix, a list for its diagonal, or one number for all of that.
    level_variance
        As in `NormalPrior`.
    """

    mean: ByTerm = None
    variance: ByTerm = None
    df: float | None = None
    scale: float | None = None
    random_df: float | None = None
    random_scale: ArrayLike | None = None
    level_variance: ByTerm = None


class Multilevel(NormalModel):
    """A linear model in which some effects vary between subjects, or other groups.

    Subjects may have any number of rows, at any times. Hypotheses concern the fixed effects.

    Parameters
    ----------
    data
        A path, a data frame or a mapping of columns, with a row for each measurement.
    formula
        Such as ``"y ~ t:treat + (1 + t | rat)"``. ``C(x)`` makes a number column a factor.
    prior
        A `MultilevelPrior`; by default it is taken from the data.

    Attributes
    ----------
    subjects : int
        The number of levels of the grouping factor.
    random_effects : list of str
        The rows and columns of `random_scale`, in order.
    """

    kind = "multilevel"
    prior_types = (MultilevelPrior,)

    def __init__(self, data: Any, formula: str, prior: MultilevelPrior | None = None) -> None:
        parsed = parse_formula(formula)
        if parsed.outcome is None or parsed.random is None:
            raise InputError(
                f"The formula {formula!r} needs an outcome and a random term, as in "
                "'y ~ t + (1 + t | subject)'. For a model without random effects, use Linear."
            )
        self.prior, random = self._checked(prior), parsed.random
        self.rows = load_rows(
            data,
            numbers=[parsed.outcome],
            factors=[*parsed.factors, random.group],
            either=parsed.predictors,
        )
        self.n, self.dropped = self.rows.n, self.rows.dropped
        self.design = build_design(parsed.terms, parsed.intercept, self.rows)
        self.random_design = build_design(random.terms, random.intercept, self.rows)
        effects = len(self.random_design.names)
        limits.require_within(effects, limits.RANDOM_EFFECTS, "random effects")
        self.coefficients = self.design.coefficients
        self.vocabulary = Vocabulary.of_parameters(self.design.names, self.design.margins)
        self.subjects = len(self.rows[random.group].levels)
        self._outcome, self._subject = self.rows[parsed.outcome], self.rows[random.group].codes
        self.statistics = self.statistics_for(self._outcome[None])
        if fault := self.statistics.fault[0]:
            facts = {"subjects": self.subjects, "effects": effects, "needed": effects + 1}
            reason = REFUSALS[Fault(fault)]
            raise InputError(reason.format(outcome=parsed.outcome, group=random.group, **facts))

    @property
    def random_effects(self) -> list[str]:
        names, terms = self.random_design.names, self.random_design.coefficients.terms
        return [
            spell(name) if name else f"a contrast of {term}"
            for name, term in zip(names, terms, strict=True)
        ]

    def statistics_for(self, y: ArrayLike, observed: ArrayLike = True) -> Statistics:
        """A batch of other outcomes (items, n) on these rows, with a mask for drop-out."""
        return statistics_of(
            y, self.design.matrix, self.random_design.matrix, self._subject, observed
        )

    def statistics_by(self, groups: NDArray[np.intp], count: int) -> Statistics:
        """An item for each group of rows; -1 leaves a row out."""
        order = np.lexsort((self._subject, groups))
        edges = np.searchsorted(groups[order], np.arange(count + 1))
        places = edges[:-1, None] + np.arange(max(np.diff(edges).max(), 1))
        rows, observed = order[np.minimum(places, len(order) - 1)], places < edges[1:, None]
        is_new = np.diff(self._subject[rows], prepend=self._subject[rows[:, :1]]) != 0
        return statistics_of(
            self._outcome[rows],
            self.design.matrix[rows],
            self.random_design.matrix[rows],
            np.cumsum(is_new & observed, axis=1),
            observed,
        )

    def running_statistics(self) -> tuple[NDArray[np.intp], Statistics]:
        """Numbers of rows, and statistics, as subjects arrive in the order of their first rows."""
        _, first_rows = np.unique(self._subject, return_index=True)
        arrival = np.argsort(np.argsort(first_rows))[self._subject]
        steps = min(max(int(RUNNING_VALUES / self.design.matrix.size), 5), self.subjects)
        arrived = np.arange(1, steps + 1) * self.subjects // steps
        observed = arrival < arrived[:, None]
        return observed.sum(axis=1), self.statistics_for(self._outcome[None], observed)

    def encompass(
        self, hypotheses: Sequence[Hypothesis], statistics: Statistics, prior: MultilevelPrior
    ) -> Encompassing:
        prior = self._checked(prior)
        estimates, errors = statistics.estimates()
        normal, settings = coefficient_prior(
            self.coefficients, hypotheses, estimates, errors, statistics.unit_variance(), prior
        )
        residual, random = statistics.variances()
        variances = {
            "df": positive_or("df", prior.df, np.ones_like(residual)),
            "scale": positive_or("scale", prior.scale, residual),
            "random_df": positive_or("random_df", prior.random_df, np.ones_like(residual)),
        }
        given = None if prior.random_scale is None else self._random_scale(prior.random_scale)
        posterior = posterior_of(statistics, normal, **variances, random_scale=given)
        variances["random_scale"] = (
            random if given is None else np.broadcast_to(given, random.shape)
        )
        failed = (statistics.fault != 0) | self._is_improper(statistics, variances["random_df"])

        def blanked(leaf: Floats) -> Floats:
            return np.where(failed, np.nan, leaf.T).T

        # tree.map would sort the fields and terms.
        used = {
            name: {term: blanked(leaf) for term, leaf in value.items()}
            if isinstance(value, dict)
            else blanked(value)
            for name, value in (settings | variances).items()
        }
        return Encompassing(normal, posterior._replace(centre=blanked(posterior.centre)), used)

    def _random_scale(self, value: ArrayLike) -> Floats:
        q = len(self.random_design.names)
        given = np.asarray(value, dtype=object)
        if given.shape not in ((), (q,), (q, q)):
            raise InputError(
                f"The prior's random_scale is {value!r}; it must be a {q} x {q} matrix, its "
                f"diagonal or one number, for the effects {', '.join(self.random_effects)}."
            )
        numbers = [require_number("An element of random_scale", part) for part in given.flat]
        matrix = np.reshape(numbers, given.shape) * (1 if given.ndim == 2 else np.eye(q))
        spreads = np.sqrt(np.abs(matrix.diagonal()))
        shape = matrix / np.outer(spreads, spreads).clip(1e-300)
        if np.abs(shape - shape.T).max() > 1e-8 or np.linalg.eigvalsh(shape)[0] < 1e-15:
            raise InputError(
                f"The prior's random_scale is {value!r}; like a covariance matrix, it must be "
                "symmetric and positive definite."
            )
        return (matrix + matrix.T) / 2

    def _is_improper(self, statistics: Statistics, random_df: Floats) -> NDArray[np.bool_]:
        """Below q - 1 degrees of freedom the prior is improper; subjects must make up for it."""
        q = len(self.random_design.names)
        improper = random_df + statistics.fewest_subjects <= q - 1 + 1e-6
        if len(improper) == 1 and improper[0]:
            raise InputError(
                f"With random_df = {random_df[0]:g} the prior on the random effects is improper, "
                "and too few subjects inform one of them to make the posterior proper. Set "
                f"random_df to {q}, or take a random effect out."
            )
        return improper
