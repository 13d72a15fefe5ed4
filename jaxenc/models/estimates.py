"""The approximate adjusted fractional Bayes factor (Gu, Mulder & Hoijtink 2018), as in bain."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from jaxenc import limits
from jaxenc.arrays import Floats
from jaxenc.distributions.gaussian import Gaussian
from jaxenc.errors import InputError, require_number, require_whole
from jaxenc.estimators.rows import Rows
from jaxenc.hypotheses.inequalities import negated
from jaxenc.hypotheses.names import read_name
from jaxenc.hypotheses.objective import is_objective
from jaxenc.hypotheses.region import (
    EVERYTHING,
    Affine,
    AllOf,
    Constraint,
    Hypothesis,
    Parameter,
    all_constraints,
    is_linear,
)
from jaxenc.hypotheses.space import Space, exact
from jaxenc.hypotheses.vocabulary import Vocabulary
from jaxenc.models.base import Encompassing, Model
from jaxenc.models.fitted import read_fit


@dataclass(frozen=True)
class FractionalPrior:
    """`fraction` times the least share of the data's information that gives a proper prior."""

    fraction: float = 1.0

    def __post_init__(self) -> None:
        require_number("fraction", self.fraction, positive=True)


class Statistics(NamedTuple):
    estimates: Floats
    covariance: Floats
    unit_covariance: Floats  # from one observation, spread evenly over the groups


class Estimates(Model):
    """Estimates with a normal approximation to their posterior, and bain's prior.

    Parameters
    ----------
    estimates
        A mapping from names to values.
    covariance, n
        The estimates' covariance matrix and the sample size. For several groups, a list of each:
        a group's matrix covers its own parameters and then the joint ones, and `estimates` runs
        through the groups and ends with the joint parameters.
    joint
        The number of parameters that the groups share.
    fraction
        A multiple of the least share of the data's information to put in the prior.
    """

    kind = "estimates"

    def __init__(
        self,
        estimates: Mapping[str, float],
        covariance: Any,
        n: Any,
        joint: int = 0,
        fraction: float = 1,
    ) -> None:
        if not hasattr(estimates, "items") or not len(estimates):
            raise InputError("estimates must map names to values, as in {'a': 0.4, 'b': 0.1}.")
        limits.require_within(len(estimates), limits.PARAMETERS, "estimates")
        labels = [str(label) for label, _ in estimates.items()]
        names = list(map(read_name, labels))
        if len(set(names)) < len(names):
            raise InputError(f"The estimates' names are not all different: {', '.join(labels)}.")
        values = [require_number(f"The estimate of {key}", x) for key, x in estimates.items()]
        sizes = [require_number("n", size, positive=True) for size in np.array(n, object).ravel()]
        groups = _groups(covariance, len(sizes), labels, require_whole("joint", joint, 0))
        weights = np.array([[1, 1 / (len(sizes) * size)] for size in sizes])
        self.vocabulary = Vocabulary.of_parameters(names)
        self.n, self.prior = round(sum(sizes)), FractionalPrior(fraction)
        self.statistics = Statistics(np.array([values]), *_pooled(groups, weights)[:, None])

    @classmethod
    def from_statsmodels(
        cls, result: Any, n: float | None = None, fraction: float = 1
    ) -> "Estimates":
        """The coefficients of a fitted regression: linear, logistic, Poisson, survival and others.

        `g[T.b]` is statsmodels' contrast with the reference level. For a factor outside any
        interaction, `g[a]`, `g[b]`, ... are each level's own linear predictor, at the means of the
        other columns. `n` defaults to the number of observations; in a Cox model, of events.
        """
        fit = read_fit(result)
        model = cls(fit.estimates, fit.covariance, fit.n if n is None else n, fraction=fraction)
        model.vocabulary = Vocabulary.of_parameters(list(map(read_name, fit.estimates)), fit.levels)
        return model

    def encompass(
        self, hypotheses: Sequence[Hypothesis], statistics: Statistics, prior: FractionalPrior
    ) -> Encompassing:
        centre, rank = _boundary(tuple(hypotheses), statistics.estimates.shape[1])
        centres = np.broadcast_to(centre, statistics.estimates.shape)
        diagonal = np.count_nonzero(statistics.covariance) == statistics.estimates.size
        return Encompassing(
            Gaussian(centres, statistics.unit_covariance / (prior.fraction * rank), diagonal),
            Gaussian(statistics.estimates, statistics.covariance, diagonal),
            {
                "fraction": np.full(len(centres), float(prior.fraction)),
                "J": np.full(len(centres), rank),
                "mean": dict(zip(self.parameters, centres.T, strict=True)),
            },
        )

    def prior_grid(self, settings: dict[str, Any]) -> Sequence[FractionalPrior]:
        return [FractionalPrior(multiple * self.prior.fraction) for multiple in (1, 2, 3)]

    def is_prior_dependent(self, hypothesis: Hypothesis, encompassing: Encompassing) -> bool:
        covariance = encompassing.prior.covariance[0]

        def prior_class(parameter: Parameter) -> object:
            row = covariance[parameter.index]
            return f"{row.sum():.9e}" if np.count_nonzero(row) == 1 else parameter

        return not is_objective(hypothesis, prior_class)


@lru_cache(maxsize=16)  # every prior of a sensitivity analysis asks
def _boundary(hypotheses: tuple[Hypothesis, ...], size: int) -> tuple[Floats, int]:
    """The prior's centre, on every constraint, and J: the rank of the rows with their constants."""
    everything = all_constraints(hypotheses)
    for constraint in everything:
        if not is_linear(constraint):
            raise InputError(
                f"{constraint.text} is not linear, and the fractional prior is defined for linear "
                "constraints only. Pass the product or ratio as an estimate, or use Draws."
            )
    space = Space(EVERYTHING, everything)
    # Only the two ends of a range may disagree, and then the constants add one to the rank.
    if has_range := space.whole is None:
        middles = (_ranges_at_middles(all_constraints([each])) for each in hypotheses)
        space = Space(EVERYTHING, [each for own in middles for each in own])
    if space.whole is None:
        raise InputError(
            "The fractional prior is centred on the boundary of every constraint (for a range, on "
            "its middle), and these hypotheses have no such point in common, like a = 0 and a > 2. "
            "Compare them in separate calls."
        )
    rank = max(len(space.independent) + has_range, 1)
    if not any(constraint.form.constant for constraint in space.independent):
        return np.zeros(size), rank
    matrix, values, _, _ = Rows.of((), space.independent, size)
    scales = np.abs(matrix).max(axis=1)
    return np.linalg.lstsq(matrix / scales[:, None], values / scales)[0] + 0.0, rank


def _ranges_at_middles(constraints: Sequence[Constraint]) -> list[Constraint]:
    directions = [Constraint(Affine(constraint.form.terms)) for constraint in constraints]
    space, parallel = Space(AllOf(tuple(directions))), defaultdict(list)
    for constraint, direction in zip(constraints, directions, strict=True):
        row = space.row(direction)
        parallel[max(row, negated(row))].append(constraint)
    middles = []
    for first, *others in parallel.values():
        forms = [constraint.form for constraint in (first, *others)]
        ends = [Fraction(exact(form.constant), exact(form.terms[0][1])) for form in forms]
        constant = float((min(ends) + max(ends)) / 2 * exact(first.form.terms[0][1]))
        middles.append(Constraint(Affine(first.form.terms, constant)) if others else first)
    return middles


def _groups(
    covariance: Any, count: int, labels: list[str], joint: int
) -> list[tuple[list[int], Floats]]:
    """Each group's matrix, with the positions of its parameters among the estimates."""
    is_list = isinstance(covariance, list | tuple) or np.ndim(covariance) in (1, 3)
    if count == 1 and not (is_list and len(covariance) == 1):
        covariance, is_list = [covariance], True
    if not is_list or len(covariance) != count:
        raise InputError(f"n has {count} groups, so covariance must be a list of {count} matrices.")
    matrices = list(map(_square, covariance))
    owned = [len(matrix) - joint for matrix in matrices]
    if min(owned, default=-1) < 0 or sum(owned) + joint != len(labels):
        raise InputError(
            f"There are {len(labels)} estimates, {joint} of them joint, but the covariance has "
            f"{' and '.join(str(len(matrix)) for matrix in matrices)} rows. Each group's matrix "
            "covers that group's parameters and then the joint ones."
        )
    groups = []
    for given, matrix, end, own in zip(covariance, matrices, accumulate(owned), owned, strict=True):
        positions = [*range(end - own, end), *range(len(labels) - joint, len(labels))]
        columns = list(map(str, getattr(given, "columns", ())))
        if sorted(columns) == sorted(labels[position] for position in positions):
            positions = list(map(labels.index, columns))  # a frame's labels outrank its order
        groups.append((positions, matrix))
    return groups


def _square(covariance: Any) -> Floats:
    try:
        matrix = np.array(np.asarray(covariance), np.float64, ndmin=2)
    except (TypeError, ValueError):
        raise InputError(
            "covariance must be a matrix of numbers, or one for each group in n."
        ) from None
    if matrix.shape != (len(matrix), len(matrix)) or not len(matrix):
        raise InputError(
            f"covariance has the shape {np.shape(covariance)}; it must be a square matrix, or one "
            "for each group in n. For independent estimates, use np.diag(standard_errors**2)."
        )
    return matrix


def _pooled(groups: Sequence[tuple[list[int], Floats]], weights: Floats) -> Floats:
    """A covariance for each column of weights, from that sum of the groups' information."""
    size = 1 + max(max(positions) for positions, _ in groups)
    information = np.zeros((size, size, weights.shape[1]))
    for width in {len(matrix) for _, matrix in groups}:
        alike = [group for group, (_, matrix) in enumerate(groups) if len(matrix) == width]
        positions, matrices = map(np.array, zip(*(groups[group] for group in alike), strict=True))
        _require_covariances(matrices)
        shares = _inverses((matrices + matrices.mT) / 2)[..., None] * weights[alike, None, None]
        np.add.at(information, (positions[:, :, None], positions[:, None]), shares)
    return _inverses(information.T)


def _require_covariances(matrices: Floats) -> None:
    if not np.isfinite(matrices).all() or matrices.diagonal(axis1=1, axis2=2).min() <= 0:
        raise InputError("covariance must be finite, with positive variances on its diagonal.")
    correlations = matrices / _scales(matrices)
    if np.abs(correlations - correlations.mT).max() > 1e-6:
        raise InputError("covariance is not symmetric; give both of its triangles.")
    if np.linalg.eigvalsh(correlations).min() < 1e-12:
        raise InputError(
            "covariance is not positive definite. Leave out any estimate that follows from the "
            "others, and if the entries were rounded, keep more digits."
        )


def _inverses(matrices: Floats) -> Floats:
    scales = _scales(matrices)
    inverses = np.linalg.inv(matrices / scales) / scales
    return (inverses + inverses.mT) / 2


def _scales(matrices: Floats) -> Floats:
    spreads = np.sqrt(matrices.diagonal(axis1=1, axis2=2))
    return spreads[:, :, None] * spreads[:, None]
