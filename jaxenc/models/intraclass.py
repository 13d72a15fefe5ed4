"""The intraclass correlation in a linear model, after Zhang and Wang (2018)."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jaxenc.arrays import Floats
from jaxenc.batch import take
from jaxenc.data import wide
from jaxenc.data.design import build_design
from jaxenc.data.formula import parse_formula
from jaxenc.data.rows import load_rows
from jaxenc.distributions.intraclass import Correlation
from jaxenc.errors import InputError, require_choice, require_number
from jaxenc.estimators.base import Goal
from jaxenc.estimators.intervals import OneParameter, root
from jaxenc.hypotheses.parse import parse
from jaxenc.hypotheses.region import Event, Hypothesis, all_constraints, is_linear
from jaxenc.hypotheses.vocabulary import Vocabulary
from jaxenc.models.base import Encompassing, RowModel
from jaxenc.models.intraclass_statistics import Squares, defects, gather, reduce_rows
from jaxenc.reportable import Reportable


@dataclass(frozen=True)
class DivergencePrior:
    """A prior for rho that falls as the model diverges from the one with rho = 0.

    Parameters
    ----------
    divergence : {"sum", "min"}
        The sum of the two Kullback-Leibler divergences, or twice the smaller one. "min" has heavier
        tails, and needs equal cluster sizes.
    effective_size : {"clusters", "rows"}
        The count by which the divergence is divided.
    """

    divergence: str = "sum"
    effective_size: str = "clusters"

    def __post_init__(self) -> None:
        require_choice("divergence", self.divergence, ("sum", "min"))
        require_choice("effective_size", self.effective_size, ("clusters", "rows"))


@dataclass(frozen=True, repr=False)
class IntraclassSummary(Reportable):
    """The test of M1 (rho = 0) against M2 (rho free), and rho's posterior under M2."""

    mean: float
    lower: float
    upper: float
    level: float
    log_bf21: float
    hypothesis: str | None  # within which the posterior was taken, if not all of M2

    @property
    def bf21(self) -> float:
        with np.errstate(over="ignore"):
            return float(np.exp(self.log_bf21))

    @property
    def probability_m1(self) -> float:
        return float(np.exp(-np.logaddexp(0, self.log_bf21)))

    @property
    def probability_m2(self) -> float:
        return float(np.exp(-np.logaddexp(0, -self.log_bf21)))

    def to_dict(self) -> dict[str, Any]:
        return asdict(self) | {
            "bf21": self.bf21 if np.isfinite(self.bf21) else None,
            "probability_m1": self.probability_m1,
            "probability_m2": self.probability_m2,
        }


class Intraclass(RowModel):
    """A linear model in which any two rows of one cluster have correlation `rho`.

    Parameters
    ----------
    data : path, data frame or mapping of columns
        One row for each measurement; see `from_wide` for one row for each cluster.
    formula : str
        The outcome and its covariates, as in "distance ~ age + Sex", or "score ~ 1" for none.
    cluster : str
        The column that says which rows belong together. Clusters may differ in size.
    prior : DivergencePrior, optional

    References
    ----------
    Zhang, D. and Wang, M. (2018). Objective Bayesian inference for the intraclass correlation
    coefficient in linear models.
    """

    kind = "icc"
    prior_types = (DivergencePrior,)

    def __init__(
        self, data: Any, formula: str, cluster: str, prior: DivergencePrior | None = None
    ) -> None:
        parsed = parse_formula(formula)
        if parsed.outcome is None or parsed.random is not None:
            raise InputError(
                f"The formula {formula!r} must have an outcome and only fixed terms, as in "
                "'y ~ 1' or 'y ~ age'. The grouping column goes in `cluster`."
            )
        if not isinstance(cluster, str) or cluster in (parsed.outcome, *parsed.columns):
            raise InputError(
                f"cluster is {cluster!r}; it must name a column that is not in the formula."
            )
        self.prior = self._checked(prior)
        self.rows = load_rows(
            data,
            numbers=[parsed.outcome],
            factors=[cluster, *parsed.factors],
            either=parsed.columns,
        )
        self.n, self.dropped = self.rows.n, self.rows.dropped
        self._design = build_design(parsed.terms, parsed.intercept, self.rows).matrix
        if parsed.intercept:  # the same span, but covariates far from 0 keep their digits
            self._design = np.column_stack([np.ones(self.n), self._design - self._design.mean(0)])
        self._outcome, self._cluster = self.rows[parsed.outcome], self.rows[cluster].codes
        self.statistics = reduce_rows(self._design, self._outcome[:, None], self._cluster)
        for cause, affected in defects(self.statistics).items():
            if affected[0]:
                raise InputError(cause)
        self._lowest = -1 / (self.statistics.sizes[0, 0] - 1)
        self.vocabulary = Vocabulary.of_parameters([(("rho", None),)], bounds=(self._lowest, 1.0))
        self.notices = self._level_tails()

    @classmethod
    def from_wide(
        cls,
        data: Any,
        columns: Sequence[str],
        formula: str = f"{wide.VALUE} ~ 1",
        prior: DivergencePrior | None = None,
    ) -> "Intraclass":
        """Each row is a cluster, and `columns` hold its measurements.

        In `formula`, the measurement is `value` and the column that it came from is `column`:
        "value ~ column" gives each rater a mean of their own.
        """
        return cls(wide.to_long(data, columns), formula, wide.ROW, prior)

    def encompass(
        self, hypotheses: Sequence[Hypothesis], statistics: Squares, prior: DivergencePrior
    ) -> Encompassing:
        prior = self._checked(prior)
        for hypothesis in hypotheses:
            self._require_answerable(hypothesis)
        sizes, clusters = statistics.sizes, statistics.clusters
        unusable = np.any(list(defects(statistics).values()), axis=0)
        if prior.divergence == "min":
            unequal = clusters[:, 1:].any(axis=1)
            if unequal.all():
                found = ", ".join(f"{size:.0f}" for size in sizes[0, clusters[0] > 0][::-1])
                raise InputError(
                    f"The 'min' prior needs clusters of one size, and these have sizes {found}. "
                    "Use divergence='sum'."
                )
            unusable |= unequal
        counted = clusters * sizes if prior.effective_size == "rows" else clusters
        effective_size = np.where(unusable, np.nan, counted @ np.ones(sizes.shape[1]))
        posterior = Correlation(*statistics, effective_size, prior.divergence)

        one_design = (sizes == sizes[0]).all() and (clusters == clusters[0]).all()
        design = take(posterior, [np.argmin(unusable)]) if one_design else posterior
        no_data = replace(design, df=0 * design.df, squares=np.ones_like(design.squares))
        return Encompassing(OneParameter(no_data), OneParameter(posterior), asdict(prior))

    def statistics_by(self, groups: NDArray[np.integer], count: int) -> Squares:
        order = np.argsort(groups, kind="stable")
        members = np.split(order, np.searchsorted(groups[order], np.arange(count)))[1:]
        return self._reduce(members)

    def running_statistics(self) -> tuple[NDArray[np.integer], Squares]:
        """After each cluster, in the order in which the clusters first appear."""
        _, first_row, cluster = np.unique(self._cluster, return_index=True, return_inverse=True)
        parts = []
        for item, last in enumerate(np.sort(first_row)):
            parts.append(([item], self._reduce([np.flatnonzero(first_row[cluster] <= last)])))
        return np.bincount(cluster)[np.argsort(first_row)].cumsum(), gather(parts, len(parts))

    def prior_grid(self, settings: dict[str, Any]) -> Sequence[DivergencePrior]:
        divergences = ("sum", "min") if self.statistics.sizes.size == 1 else ("sum",)
        return [DivergencePrior(*each) for each in product(divergences, ("clusters", "rows"))]

    def headline(self) -> dict[str, Any]:
        return self.summary().to_dict()

    def summary(
        self, hypothesis: str | None = None, *, draws: int = 0, seed: int = 0, level: float = 0.95
    ) -> IntraclassSummary:
        """BF21, the two models' probabilities, and rho's posterior mean and central interval.

        All come from quadrature, so `draws` and `seed` change nothing.
        """
        if not 0 < require_number("level", level) < 1:
            raise InputError(f"level is {level!r}; it must lie between 0 and 1, as 0.95 does.")
        parsed, event = self._one_hypothesis(hypothesis)
        prior, posterior, _ = self.encompass(parsed, self.statistics, self.prior)
        null = [parse("rho = 0", self.vocabulary)[0].event]
        before, after = (
            each.measure(null, Goal(0.0, 0, ()))[0].mass for each in (prior, posterior)
        )
        table = posterior.table(event)
        lower, upper = table.quantile(np.array([1 - level, 1 + level]) / 2).tolist()
        log_bf21 = float((before.log - after.log).value[0])
        return IntraclassSummary(table.mean, lower, upper, level, log_bf21, hypothesis)

    def _draw(self, single: Any, n: int, seed: int, within: Event) -> Floats:
        return single.table(within).quantile(np.random.default_rng(seed).random((n, 1)))

    def _reduce(self, subsets: Sequence[NDArray[np.intp]]) -> Squares:
        """Subsets of the rows that have one design, as genes do, are reduced together."""
        alike: dict[bytes, list[int]] = {}
        for item, rows in enumerate(subsets):
            if len(rows):
                cluster = self._cluster[rows]
                layout = self._design[rows].tobytes() + (cluster - cluster[0]).tobytes()
                alike.setdefault(layout, []).append(item)
        parts = []
        for items in alike.values():
            rows = np.column_stack([subsets[item] for item in items])
            design, cluster = self._design[rows[:, 0]], self._cluster[rows[:, 0]]
            parts.append((items, reduce_rows(design, self._outcome[rows], cluster)))
        return gather(parts, len(subsets))

    def _require_answerable(self, hypothesis: Hypothesis) -> None:
        if not all(map(is_linear, all_constraints([hypothesis]))):
            raise InputError(
                f"{hypothesis.text!r} is not linear in rho. Write it with bounds on rho itself, as "
                "in '-0.1 < rho < 0.1' or 'rho < -0.1 or rho > 0.1'."
            )
        if not all(self._lowest < root(each) < 1 for each in hypothesis.equalities):
            raise InputError(
                f"{hypothesis.text!r} puts rho on a bound, where the model does not exist: it is "
                f"greater than {self._lowest:.4g} and less than 1. Use a range, as in 'rho > 0.99'."
            )

    def _level_tails(self) -> tuple[str, ...]:
        between = self.statistics.between[0]
        lacks = {
            ("within", "1"): between[0] > 0,
            ("between", "its lower bound"): between[-1] < 1 and self.statistics.sizes.size == 1,
        }
        return tuple(
            f"The formula leaves no degrees of freedom {where} clusters, so near {end} the "
            "posterior of rho has the prior's shape."
            for (where, end), lacking in lacks.items()
            if lacking
        )
