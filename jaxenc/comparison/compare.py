"""The one verb."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, overload

from jaxenc.comparison.analysis import Analysis
from jaxenc.comparison.options import Options
from jaxenc.comparison.result import Comparison
from jaxenc.comparison.series import Series, by_group
from jaxenc.distributions.base import Restricted, offers
from jaxenc.errors import ConvergenceError
from jaxenc.estimators.sources import NOT_CONVERGED, OUT_OF_BOUNDS
from jaxenc.models.base import Hypotheses, Model


@overload
def compare(model: Model, hypotheses: Hypotheses, *, by: str, **options: Any) -> Series: ...
@overload
def compare(model: Model, hypotheses: Hypotheses, **options: Any) -> Comparison: ...
def compare(  # type: ignore[misc]
    model: Model,
    hypotheses: Hypotheses,
    *,
    baseline: str | None = "unconstrained",
    method: str = "auto",
    precision: float = 0.005,
    draws: int | None = None,
    max_draws: int | None = None,
    seed: int = 0,
    prior_probabilities: Sequence[float] | Mapping[str, float] | None = None,
    by: str | None = None,
) -> Comparison | Series:
    """How far the data support each hypothesis.

    A hypothesis's Bayes factor against the unconstrained model is its fit over its complexity:
    the posterior mass that obeys it over the prior mass that does (Klugkist, Kato & Hoijtink 2005).

    Parameters
    ----------
    model
        Such as `Anova(data, "y ~ group")`.
    hypotheses
        A string (separated by `;` or line ends), a list of strings, or a mapping by name.
    baseline
        The extra row among the model probabilities: "unconstrained", "complement" or None.
    method
        "count" counts prior and posterior vectors; "auto" takes the best estimator for each mass.
    precision, max_draws
        The standard error of `log_bf` to reach, and the most work to spend on a mass.
    draws
        A fixed number of vectors for each mass, instead of a precision.
    seed
        The same call with the same seed gives the same result.
    prior_probabilities
        One for each row, the baseline included, in order or by name. By default they are equal.
    by
        A column that splits the rows into many data sets, which are compared in one batch.

    Returns
    -------
    A `Comparison`; with `by`, a `Series` of them.
    """
    options = Options(baseline, method, precision, draws, max_draws, True, prior_probabilities)
    analysis = Analysis(model, hypotheses, options, seed)
    if by is not None:
        return by_group(analysis, by)
    weighed = analysis.weigh(analysis.encompass(model.statistics, model.prior))
    if weighed.evidence.failed[0]:
        is_bounded = offers(weighed.encompassing.posterior, Restricted)
        raise ConvergenceError(OUT_OF_BOUNDS if is_bounded else NOT_CONVERGED)
    return replace(weighed.comparison(0, model.n, model.dropped), summary=model.headline())
