"""The normal prior of a model's coefficients, and its data-based default.

docs/priors.md gives the rules and the reasons for them.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from jaxenc.arrays import Floats
from jaxenc.data.design import Coefficients
from jaxenc.distributions.gaussian import Gaussian
from jaxenc.errors import InputError, near_matches, require_number
from jaxenc.hypotheses.region import (
    Constraint,
    Hypothesis,
    Parameter,
    all_constraints,
    is_linear,
    parameters_in,
)

Z_99 = 2.5758293035489004  # the half-width of a 99% interval
Z_90 = 1.6448536269514722  # the 95th percentile
VAGUE = 100  # standard errors
MOST_SHARED = 1e10  # level_variance over variance; beyond it, their sum loses the contrasts
LARGEST = 1e125  # of a mean or standard deviation, whose square must not overflow
FIELDS = ("mean", "variance", "level_variance")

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


class Default(NamedTuple):
    """What the data suggest for the terms that share a prior. Slopes are per standard deviation."""

    mean: Floats
    variance: Floats
    low: Floats  # the ends of the estimates' intervals
    high: Floats
    is_on_boundary: bool
    is_contrast: bool


def coefficient_prior(
    coefficients: Coefficients,
    hypotheses: Sequence[Hypothesis],
    estimates: Floats,
    errors: Floats,
    unit_variance: Floats,
    prior: Any,
) -> tuple[Gaussian, dict[str, Any]]:
    """The prior for (items, coefficients) estimates, and its settings by term.

    An estimate is NaN where the data say nothing. `unit_variance` is one observation's variance.
    """
    terms, names = np.array(coefficients.terms), list(dict.fromkeys(coefficients.terms))
    given = {field: _by_term(field, getattr(prior, field), names) for field in FIELDS}
    constraints = all_constraints(hypotheses)
    defaults = _defaults(coefficients, constraints, estimates, errors, unit_variance)
    items, size = estimates.shape
    centres, covariance = np.zeros((items, size)), np.zeros((items, size, size))
    settings: dict[str, Any] = {field: {} for field in FIELDS}
    for term in names:
        own = np.flatnonzero(terms == term)
        unit = coefficients.spreads[own[0]]
        units = dict(zip(FIELDS, (unit, unit**2, unit**2), strict=True))
        chosen = {f: given[f][term] * units[f] for f in FIELDS if term in given[f]}
        mean, variance, level = _filled_in(chosen, defaults[term], len(own))
        if len(own) > 1 and np.any(level > MOST_SHARED * variance):
            if "variance" not in chosen:
                variance = _widened(variance, level / MOST_SHARED, hypotheses, term, own)
            elif np.any(level > 2 * MOST_SHARED * variance):
                raise InputError(
                    f"The prior's variance of {term} is {variance / unit**2:g}, too small beside a "
                    f"level_variance of {np.nanmax(level) / unit**2:g} to compute with. Raise the "
                    "variance, or set a mean nearer to the data."
                )
        for field, value in zip(FIELDS, (mean, variance, level), strict=True):
            settings[field][term] = np.broadcast_to(value / units[field], items)
        centres[:, own] = settings["mean"][term][:, None]
        covariance[:, own, own] = settings["variance"][term][:, None]
        if np.any(level):
            covariance[:, own[:, None], own] += settings["level_variance"][term][:, None, None]

    diagonal = not any((level > 0).any() for level in settings["level_variance"].values())
    if len(names) == 1:
        settings = {field: by_term[names[0]] for field, by_term in settings.items()}
    return Gaussian(centres, covariance, diagonal), settings


def _defaults(
    coefficients: Coefficients,
    constraints: list[Constraint],
    estimates: Floats,
    errors: Floats,
    unit_variance: Floats,
) -> dict[str, Default]:
    terms, named = coefficients.terms, set(parameters_in(constraints))
    defaults: dict[str, Default] = {}
    for group in _sharing_groups(coefficients, constraints):
        members = [index for index, term in enumerate(terms) if term in group]
        spreads, is_contrast = coefficients.spreads[members], coefficients.is_contrast[members[0]]
        values, doubts = (part.T[members] * spreads[:, None] for part in (estimates, errors))
        low, high = _ends(values, doubts, is_contrast)
        boundary = _boundary(dict(zip(members, spreads, strict=True)), constraints)
        middle = (low + high) / 2
        if boundary is not None:
            centre = np.full_like(middle, boundary)
        elif len(group) > 1 and coefficients.is_slope[members[0]]:
            centre = np.zeros_like(middle)
        else:
            centre = middle
        variance = _covering(middle if len(group) == 1 else centre, low, high)
        variance = np.maximum(variance, unit_variance)
        if len(members) < len(terms) and named.isdisjoint(members):
            # A firm prior on its own estimate would pin down whatever a term is correlated with.
            variance = np.maximum(variance, (VAGUE * errors[:, members] * spreads).max(axis=1) ** 2)
        default = Default(centre, variance, low, high, boundary is not None, is_contrast)
        defaults |= dict.fromkeys(group, default)
    return defaults


def _filled_in(chosen: dict[str, Any], default: Default, size: int) -> tuple[Any, Any, Any]:
    """The mean, variance and level variance of a term that has `size` coefficients."""
    mean = default.mean if default.is_contrast else chosen.get("mean", default.mean)
    variance = chosen.get("variance", default.variance)
    astray = (mean < default.low) | (mean > default.high)
    moved = astray | (default.is_on_boundary and "mean" not in chosen)
    lacking = moved * np.maximum(_covering(mean, default.low, default.high) - variance, 0)
    if size == 1:
        variance = chosen.get("variance", variance + lacking)
    is_shared = size > 1 and not {"mean", "variance"} <= chosen.keys()
    level = lacking if is_shared else 0 * lacking
    return mean, variance, chosen.get("level_variance", level)


def prior_class(prior: Gaussian) -> Callable[[Parameter], Hashable]:
    """What two parameters have in common when they share a prior."""
    return lambda p: (prior.mean[0, p.index], prior.covariance[0, p.index, p.index])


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
        if abs(number) > (most := LARGEST if name == "mean" else LARGEST**2):
            raise InputError(f"The prior's {name} is {number!r}; its size must be below {most:g}.")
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


def _widened(
    variance: Floats, least: Floats, hypotheses: Sequence[Hypothesis], term: str, own: np.ndarray
) -> Floats:
    """Raised where it is too small, unless a hypothesis would notice; those items then fail."""
    noticing = [each for each in hypotheses if _depends_on_width(each, set(own.tolist()))]
    if noticing and len(variance) == 1:
        raise InputError(
            f"{noticing[0].text!r} depends on the prior of the differences within {term}, which is "
            "lost to rounding: a constant in the hypotheses, or the prior's mean, lies over "
            "100,000 prior standard deviations from the data. Check that number's units, or "
            "compare the hypothesis that holds it in a call of its own."
        )
    return np.where(variance < least, np.nan if noticing else least, variance)


def _depends_on_width(hypothesis: Hypothesis, own: set[int]) -> bool:
    """Plain orders do not, nor do constraints that all push the common level the same way."""
    constraints = [c for c in all_constraints([hypothesis]) if own & set(parameters_in([c]))]
    on_level = [c for c in constraints if _boundary(dict.fromkeys(own, 1.0), [c]) is not None]
    ways = {
        sum(w for p, w in c.form.terms if getattr(p, "index", None) in own) > 0 for c in on_level
    }
    orders = [
        c
        for c in constraints
        if is_linear(c) and not c.form.constant and own >= set(parameters_in([c]))
        if c not in (*hypothesis.equalities, *on_level)
    ]
    equal = sum(c in hypothesis.equalities for c in on_level)
    is_one_way = len(on_level) <= 1 or (len(ways) == 1 and not equal)
    is_free = is_one_way and len(on_level) + len(orders) == len(constraints)
    return not is_free and len(own.intersection(parameters_in(constraints))) > 1


def _ends(estimates: Floats, errors: Floats, is_contrast: bool) -> tuple[Floats, Floats]:
    """The lowest and highest ends of the 99% intervals of (coefficients, items) estimates."""
    if is_contrast:  # only lengths are the same in every basis of contrasts
        length = np.sqrt(np.sum(estimates**2, axis=0) / 2)
        end = length + Z_99 * np.sqrt(np.mean(errors**2, axis=0))
        return -end, end
    return np.fmin.reduce(estimates - Z_99 * errors), np.fmax.reduce(estimates + Z_99 * errors)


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
