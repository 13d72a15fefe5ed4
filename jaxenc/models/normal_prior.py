"""The normal prior of a model's coefficients, and its data-based default.

docs/priors.md gives the rules and the reasons for them.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxenc.data.design import Coefficients
from jaxenc.distributions.gaussian import Gaussian
from jaxenc.errors import InputError, near_matches, require_number
from jaxenc.estimators.uncertain import Floats
from jaxenc.hypotheses.region import (
    Constraint,
    Hypothesis,
    Parameter,
    constraints_of,
    is_linear,
    parameters_in,
)

Z_99 = 2.5758293035489004  # the half-width of a 99% interval
Z_90 = 1.6448536269514722  # the 95th percentile
VAGUE = 100  # standard errors
MOST_SHARED = 1e10  # level_variance over variance; beyond it, their sum loses the contrasts

ByTerm = float | Mapping[str, float] | None


@dataclass(frozen=True)
class NormalPrior:
    """The semi-conjugate prior of Klugkist et al. (2005). Unset fields are taken from the data.

    Parameters
    ----------
    mean, variance
        Of each coefficient's normal prior: one number, or a mapping by term.
    df, scale
        Of the residual variance's scaled inverse chi-square prior; `scale` is a variance.
    level_variance
        The variance of a shift that all the coefficients of a term share. It is 0 unless a
        hypothesis such as `a > 0` concerns their common level.
    """

    mean: ByTerm = None
    variance: ByTerm = None
    df: float | None = None
    scale: float | None = None
    level_variance: ByTerm = None


def coefficient_prior(
    coefficients: Coefficients,
    hypotheses: Sequence[Hypothesis],
    estimates: Floats,
    errors: Floats,
    unit_variance: Floats,
    mean: ByTerm,
    variance: ByTerm,
    level_variance: ByTerm = None,
) -> tuple[Gaussian, dict[str, Any]]:
    """The prior for (items, coefficients) estimates, and its settings by term.

    An estimate is NaN where the data say nothing. `unit_variance` is one observation's variance.
    """
    terms = np.array(coefficients.terms)
    names = list(dict.fromkeys(coefficients.terms))
    means = _by_term("mean", mean, names)
    variances = _by_term("variance", variance, names)
    levels = _by_term("level_variance", level_variance, names)
    constraints = all_constraints(hypotheses)
    named = parameters_in(constraints)
    items, size = estimates.shape
    centres, covariance = np.zeros((items, size)), np.zeros((items, size, size))
    settings: dict[str, Any] = {"mean": {}, "variance": {}, "level_variance": {}}
    for group in _sharing_groups(coefficients, constraints):
        members = np.flatnonzero(np.isin(terms, group))
        spreads = coefficients.spreads[members]
        is_contrast = coefficients.is_contrast[members[0]]
        low, high = _ends(
            estimates[:, members] * spreads, errors[:, members] * spreads, is_contrast
        )
        boundary = _boundary(dict(zip(members, spreads, strict=True)), constraints)
        alone = len(group) == 1
        if boundary is not None:
            centre = np.full(items, boundary)
        elif not alone and coefficients.is_slope[members[0]]:
            centre = np.zeros(items)
        else:
            centre = (low + high) / 2
        spread_about = (low + high) / 2 if alone else centre
        default = np.maximum(_covering(spread_about, low, high), unit_variance)
        if len(names) > 1 and not np.isin(members, named).any():
            # A firm prior on its own estimate would pin down whatever a term is correlated with.
            default = np.maximum(default, (VAGUE * errors[:, members] * spreads).max(axis=1) ** 2)

        for term in group:
            own = np.flatnonzero(terms == term)
            unit = coefficients.spreads[own[0]]
            location = centre if term not in means or is_contrast else means[term] * unit
            width = variances[term] * unit**2 if term in variances else default
            astray = (location < low) | (location > high)
            moved = astray | (boundary is not None and term not in means)
            level = moved * np.maximum(_covering(location, low, high) - width, 0)
            if term in variances and (term in means or len(own) == 1):
                level = 0 * level
            if len(own) == 1:
                width, level = width + level, 0 * level
            if term in levels:
                level = levels[term] * unit**2
            if len(own) > 1 and term not in variances and np.any(level > MOST_SHARED * width):
                for hypothesis in hypotheses:
                    _require_free_of_width(hypothesis, term, set(own.tolist()))
                width = np.maximum(width, level / MOST_SHARED)
            elif len(own) > 1 and np.any(level > 2 * MOST_SHARED * width):
                raise InputError(
                    f"The prior's variance of {term} is {variances[term]:g}, too small beside a "
                    f"level_variance of {np.nanmax(level) / unit**2:g} to compute with. Raise the "
                    "variance, or set a mean nearer to the data."
                )
            used = {
                "mean": location / unit,
                "variance": width / unit**2,
                "level_variance": level / unit**2,
            }
            for name, value in used.items():
                settings[name][term] = np.broadcast_to(value, items)
            centres[:, own] = settings["mean"][term][:, None]
            covariance[:, own[:, None], own] = settings["level_variance"][term][:, None, None]
            covariance[:, own, own] += settings["variance"][term][:, None]

    diagonal = not any((level > 0).any() for level in settings["level_variance"].values())
    for name, by_term in settings.items():
        settings[name] = by_term[names[0]] if len(names) == 1 else {t: by_term[t] for t in names}
    return Gaussian(centres, covariance, diagonal), settings


def prior_class(prior: Gaussian) -> Callable[[Parameter], Hashable]:
    """What two parameters have in common when they share a prior."""
    return lambda p: (prior.mean[0, p.index], prior.covariance[0, p.index, p.index])


def all_constraints(hypotheses: Sequence[Hypothesis]) -> list[Constraint]:
    return list({c: None for h in hypotheses for c in (*h.equalities, *constraints_of(h.region))})


def _by_term(name: str, value: ByTerm, terms: list[str]) -> dict[str, float]:
    if value is None:
        return {}
    given = value if isinstance(value, Mapping) else dict.fromkeys(terms, value)
    spellings = {frozenset(term.split(":")): term for term in terms}
    result = {}
    for key, number in given.items():
        term = spellings.get(frozenset(str(key).split(":")))
        if term is None:
            raise InputError(
                f"The prior's {name} names the term {key!r}, but the model's terms are "
                f"{', '.join(terms)}.{near_matches(str(key), terms)}"
            )
        positive = name == "variance" or (name == "level_variance" and number != 0)
        result[term] = require_number(f"The prior's {name}", number, positive=positive)
    return result


def _sharing_groups(coefficients: Coefficients, constraints: list[Constraint]) -> list[list[str]]:
    """Terms share a prior when a constraint compares their means, or their slopes."""
    groups = {term: [term] for term in coefficients.terms}
    for constraint in constraints:
        named = [i for i in parameters_in([constraint]) if not coefficients.is_contrast[i]]
        for slopes in (False, True):
            terms = {coefficients.terms[i] for i in named if coefficients.is_slope[i] == slopes}
            joined = sorted({member for term in terms for member in groups[term]})
            groups.update(dict.fromkeys(joined, joined))
    return [group for term, group in groups.items() if term == group[0]]


def _require_free_of_width(hypothesis: Hypothesis, term: str, own: set[int]) -> None:
    """Contrasts may be widened only under plain orders and one constraint on the common level."""
    constraints = [c for c in all_constraints([hypothesis]) if own & set(parameters_in([c]))]
    on_level = [c for c in constraints if _boundary(dict.fromkeys(own, 1.0), [c]) is not None]
    orders = [
        c
        for c in constraints
        if is_linear(c) and not c.form.constant and own >= set(parameters_in([c]))
        if c not in (*hypothesis.equalities, *on_level)
    ]
    is_free = len(on_level) <= 1 and len(on_level) + len(orders) == len(constraints)
    if not is_free and len(own.intersection(parameters_in(constraints))) > 1:
        raise InputError(
            f"{hypothesis.text!r} depends on the prior of the differences within {term}, which is "
            "lost to rounding: a constant in the hypotheses, or the prior's mean, lies over "
            "100,000 prior standard deviations from the data. Check that number's units, or "
            "compare the hypothesis that holds it in a call of its own."
        )


def _ends(estimates: Floats, errors: Floats, is_contrast: bool) -> tuple[Floats, Floats]:
    """The lowest and highest ends of the 99% intervals."""
    if is_contrast:  # only lengths are the same in every basis of contrasts
        length = np.sqrt(np.sum(estimates**2, axis=1) / 2)
        end = length + Z_99 * np.sqrt(np.mean(errors**2, axis=1))
        return -end, end
    lows, highs = (estimates - Z_99 * errors).T, (estimates + Z_99 * errors).T
    return np.fmin.reduce(lows.copy()), np.fmax.reduce(highs.copy())


def _covering(centre: Any, low: Floats, high: Floats) -> Floats:
    """The variance at which both ends lie within the 5th and 95th percentiles."""
    return (np.maximum(high - centre, centre - low) / Z_90) ** 2


def _boundary(spreads: dict[int, float], constraints: list[Constraint]) -> float | None:
    """The common level that best meets the constraints that a common shift would change."""
    boundaries = set()
    for constraint in filter(is_linear, constraints):
        weights = [
            weight / spreads[variable.index]
            for variable, weight in constraint.form.terms
            if isinstance(variable, Parameter) and variable.index in spreads
        ]
        if abs(sum(weights)) > 1e-9 * sum(map(abs, weights)):
            boundaries.add(-constraint.form.constant / sum(weights))
    return sum(boundaries) / len(boundaries) + 0.0 if boundaries else None
