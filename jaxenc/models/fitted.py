"""What `Estimates` needs of a fitted statsmodels result."""

import re
from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

from jaxenc.arrays import Floats
from jaxenc.errors import InputError
from jaxenc.hypotheses.names import Name, Part, spell

_PART = re.compile(r"((?:\([^()]*(?:\([^()]*\)[^()]*)*\)|[^:\[(])+)(?:\[(.*?)\](?=:|$))?")
_WRAPPER = re.compile(r"""C\(\s*(Q\(.*?['"]\)|[\w.]+)\s*(?:,.*)?\)|Q\(['"](.*)['"]\)""")


class Fit(NamedTuple):
    estimates: dict[str, float]
    covariance: Floats
    n: float
    levels: dict[Name, dict[int, float]]  # each level's linear predictor, from the coefficients


def read_fit(result: Any) -> Fit:
    if not hasattr(result, "cov_params") or np.ndim(result.params) != 1:
        raise InputError(
            f"A {type(result).__name__} is not a fitted statsmodels result with one vector of "
            "coefficients. Call .fit() first, or pass estimates and covariance to Estimates."
        )
    report = getattr(result, "mle_retvals", None) or {}
    if not report.get("converged", getattr(result, "converged", True)):
        raise InputError("This fit did not converge, so its estimates cannot be used. Refit it.")
    model = result.model
    # A mixed model's variance components come last, and are not nearly normal.
    values = np.asarray(getattr(result, "fe_params", result.params), float)
    labels = list(getattr(result.params, "index", model.exog_names))[: len(values)]
    names = [_name(str(label)) for label in labels]
    if len(set(names)) < len(names):
        names = [((str(label), None),) for label in labels]
    covariance = np.asarray(result.cov_params(), float)[: len(values), : len(values)]
    estimates = dict(zip(map(spell, names), values, strict=True))
    return Fit(estimates, covariance, _sample_size(result), _levels(model, names))


def _name(label: str) -> Name:
    """`C(g)[T.b]:x` is `g[T.b]:x`."""
    parts: list[Part] = []
    for column, level in _PART.findall(label):
        while wrapped := _WRAPPER.fullmatch(column):
            column = wrapped[1] or wrapped[2]
        parts.append((column, level or None))
    return tuple(parts) or ((label, None),)


def _sample_size(result: Any) -> float:
    model = result.model
    if hasattr(model, "status"):
        return float(np.sum(model.status))
    if hasattr(model, "freq_weights"):
        return float(np.sum(model.freq_weights * model.n_trials))
    return float(result.nobs)


def _levels(model: Any, names: list[Name]) -> dict[Name, dict[int, float]]:
    """The levels of treatment-coded factors that are in no interaction, the reference included."""
    contrasts: dict[str, dict[str, int]] = defaultdict(dict)
    for index, ((column, level), *others) in enumerate(names):
        if level and level.startswith("T.") and not others:
            contrasts[column][level[2:]] = index
    interacting = {column for name in names if len(name) > 1 for column, _ in name}
    frame = getattr(model.data, "frame", {})
    levels: dict[Name, dict[int, float]] = {}
    for column, indices in contrasts.items():
        if column in interacting or column not in frame:
            continue
        labels = {str(value) for value in frame[column] if value is not None and value == value}
        if len(labels - indices.keys()) != 1:
            continue
        means = np.mean(model.exog, axis=0)
        # Without an intercept, as in a Cox model, levels are measured from the average case.
        base = dict(enumerate(means)) if model.data.k_constant else {}
        for label in sorted(labels):
            own = {i: base.get(i, 0.0) - means[i] + (key == label) for key, i in indices.items()}
            levels[((column, label),)] = base | own
    return levels
