"""From priors, posteriors and hypotheses to Bayes factors, for a whole batch of data sets."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jaxenc.arrays import Floats
from jaxenc.batch import size_of, take
from jaxenc.comparison.options import DEFAULT_MAX_DRAWS, Options
from jaxenc.errors import InputError
from jaxenc.estimators.base import Flag, Goal, Mass, Measured
from jaxenc.estimators.choose import measure
from jaxenc.estimators.uncertain import Uncertain, log_sum, share_of
from jaxenc.hypotheses.feasibility import all_of, is_empty
from jaxenc.hypotheses.region import EVERYTHING, Hypothesis, complement
from jaxenc.models.base import Encompassing
from jaxenc.trees import arrays_in

BOTH_BOUNDS = Flag.UPPER_BOUND | Flag.LOWER_BOUND
LOGS = ("log_complexity", "log_fit", "log_bf", "log_bf_complement")
ESTIMATES = (*LOGS, "probability")


@dataclass(frozen=True)
class Evidence:
    """Arrays are (items, rows), with NaN where a value does not exist."""

    hypotheses: tuple[Hypothesis, ...]  # a row for each, the baseline included
    log_complexity: Floats
    log_complexity_se: Floats
    log_fit: Floats
    log_fit_se: Floats
    log_bf: Floats
    log_bf_se: Floats
    log_bf_complement: Floats
    log_bf_complement_se: Floats
    probability: Floats
    probability_se: Floats
    precision_met: NDArray[np.bool_]
    draws: NDArray[np.int64]
    methods: NDArray[np.int64]  # (items, rows, 2): the `Method`s of complexity and fit
    flags: NDArray[np.int64]  # (items, rows, 4): the `Flag`s of the first four estimates
    failed: NDArray[np.bool_]  # (items,): degenerate data, or chains that did not converge
    uncertain_log_bf: tuple[Uncertain, ...]  # with the correlations between rows

    @property
    def names(self) -> list[str]:
        return [hypothesis.name for hypothesis in self.hypotheses]


def rows_of(hypotheses: Sequence[Hypothesis], baseline: str | None) -> tuple[Hypothesis, ...]:
    """The hypotheses and the baseline, which is left out if it is an empty complement."""
    if baseline is None:
        return tuple(hypotheses)
    if baseline == "unconstrained":
        extra = Hypothesis("Hu", "unconstrained", EVERYTHING)
    else:
        region = all_of(complement(h.region) for h in hypotheses if not h.equalities)
        extra = Hypothesis("Hc", "complement", region)
    if any(hypothesis.name == extra.name for hypothesis in hypotheses):
        raise InputError(f"{extra.name!r} is the baseline's name; give the hypothesis another.")
    return tuple(hypotheses) if is_empty(extra.region) else (*hypotheses, extra)


def weigh(
    encompassing: Encompassing,
    hypotheses: Sequence[Hypothesis],
    options: Options,
    seed: tuple[int, ...],
    progress: Callable[[float], None] = lambda share_done: None,
) -> Evidence:
    rows = rows_of(hypotheses, options.baseline)
    log_odds = options.log_prior_odds([row.name for row in rows])
    events = [row.event for row in rows]
    prior, posterior, failed = _usable(encompassing)
    if failed.all():
        nothing = Measured(Mass.exact(np.full(len(failed), np.nan)), None)
        return _evidence(rows, [nothing] * len(rows), [nothing] * len(rows), log_odds, 0.0, failed)

    def masses(distribution: Any, precision: float, half: int) -> list[Measured]:
        goal = Goal(
            precision,
            options.max_draws or DEFAULT_MAX_DRAWS,
            (*seed, half),
            options.draws,
            lambda share: progress((half + share) / 2),
            options.complements,
        )
        return measure(distribution, events, options.method, goal)

    # The fits may take up whatever error the complexities leave.
    complexities = masses(prior, options.precision / np.sqrt(2), 0)
    spent = max(np.nanmax(each.mass.log.error, initial=0) for each in complexities)
    left = np.sqrt(options.precision**2 - min(spent**2, options.precision**2 / 2))
    fits = masses(posterior, left, 1)
    return _evidence(rows, complexities, fits, log_odds, options.precision, failed)


def _usable(encompassing: Encompassing) -> tuple[Any, Any, NDArray[np.bool_]]:
    """Degenerate items are swapped for a sound one, so that no estimator labours over them."""
    prior, posterior, _ = encompassing
    failed = np.zeros(size_of(posterior), bool)
    for leaf in map(np.asarray, arrays_in((prior, posterior))):
        if leaf.dtype.kind == "f" and np.isnan(leaf).any():
            failed |= np.isnan(leaf).reshape(len(leaf), -1).any(axis=1)
    if failed.any():
        items = np.where(failed, failed.argmin(), np.arange(len(failed)))
        prior, posterior = take(prior, items % size_of(prior)), take(posterior, items)
    return prior, posterior, failed


def _ratio(numerator: Mass, denominator: Mass, precision: float) -> Mass:
    """Bounds in both directions leave nothing, unless they are too tight to matter."""
    log = numerator.log - denominator.log
    flags = numerator.flags | denominator.inverse_flags()
    opposed = flags & BOTH_BOUNDS == BOTH_BOUNDS
    value = np.where(opposed & ~(log.error <= max(precision, 0.5)), np.nan, log.value)
    flags = np.where(opposed, flags & Flag.NOT_CONVERGED, flags)
    return replace(numerator, log=replace(log, value=value), flags=flags)


def probabilities(log_bfs: Sequence[Uncertain], log_odds: Floats) -> list[Uncertain]:
    """Posterior model probabilities. A row without a Bayes factor takes no part."""
    weights = [
        replace(log, value=np.where(np.isnan(log.value), -np.inf, log.value + odds))
        for log, odds in zip(log_bfs, log_odds, strict=True)
    ]
    total = log_sum(weights)
    shares = [share_of(weight, total) for weight in weights]
    return [
        replace(share, value=np.where(np.isnan(log.value), np.nan, share.value))
        for share, log in zip(shares, log_bfs, strict=True)
    ]


def _evidence(
    rows: tuple[Hypothesis, ...],
    complexities: list[Measured],
    fits: list[Measured],
    log_odds: Floats,
    precision: float,
    failed: NDArray[np.bool_],
) -> Evidence:
    size = len(failed)

    def table(columns: Sequence[np.ndarray]) -> np.ndarray:
        filled = np.empty((size, len(columns)), columns[0].dtype)
        for position, column in enumerate(columns):
            filled[:, position] = column
        return filled

    factors, against = [], []
    for row, prior, posterior in zip(rows, complexities, fits, strict=True):
        factors.append(_ratio(posterior.mass, prior.mass, precision))
        if posterior.complement and prior.complement:
            rest = _ratio(posterior.complement, prior.complement, precision)
            against.append(_ratio(factors[-1], rest, precision))
        else:
            against.append(factors[-1] if row.equalities else Mass.exact(np.full(size, np.nan)))
    masses = [[each.mass for each in complexities], [each.mass for each in fits], factors, against]
    flags = np.stack([table([mass.flags for mass in kind]) for kind in masses], axis=2)
    failed = failed | (flags[..., 2] & Flag.NOT_CONVERGED).any(axis=1)
    for kind in masses[:2]:
        failed |= np.isnan(table([mass.log.value for mass in kind])).any(axis=1)

    logs = [[mass.log for mass in kind] for kind in masses]
    fields: dict[str, Any] = {}
    for name, column in zip(ESTIMATES, [*logs, probabilities(logs[2], log_odds)], strict=True):
        values = np.where(failed[:, None], np.nan, table([each.value for each in column]))
        errors = table([each.error for each in column])
        fields |= {name: values, f"{name}_se": np.where(np.isnan(values), np.nan, errors)}
    return Evidence(
        rows,
        **fields,
        precision_met=fields["log_bf_se"] <= precision * (1 + 1e-9),
        draws=table([mass.draws for mass in masses[1]]),
        methods=np.stack([table([mass.methods for mass in kind]) for kind in masses[:2]], axis=2),
        flags=flags,
        failed=failed,
        uncertain_log_bf=tuple(logs[2]),
    )
