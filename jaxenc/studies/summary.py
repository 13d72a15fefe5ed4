"""A study's summary: a row for each cell and hypothesis, every share with its error."""

import json
import math
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from jaxenc.studies.cell import Outline
from jaxenc.studies.study import Procedure, Values
from jaxenc.studies.tally import Tally

QUANTILES = {"q05": 0.05, "q25": 0.25, "q50": 0.5, "q75": 0.75, "q95": 0.95}
Estimate = tuple[float, float] | tuple[None, None]
UNKNOWN = None, None


def summarise(
    cells: Iterable[tuple[int, Outline, Tally]], replicates: int, procedure: Procedure
) -> list[Values]:
    """From each cell's position, outline and tally."""
    rows: list[Values] = []
    alike = defaultdict(list)
    for position, outline, tally in cells:
        for row in _rows_of(outline, replicates, tally, procedure):
            rows.append({**grid_columns(outline.values), "cell": position, **row})
            alike[outline.setting, row["hypothesis"]].append(rows[-1])
    for group in alike.values():
        _add_error_rates(group)
    return rows


def grid_columns(values: Values) -> Values:
    """Lists and tables become JSON text, so that each fits one column."""
    return {k: json.dumps(v) if isinstance(v, list | dict) else v for k, v in values.items()}


def is_reference(name: str, text: str, against: str) -> bool:
    """Whether a row is the one that the Bayes factors are against, so that its own is 1."""
    return against == name or against == text == "unconstrained"


def share(hits: Any, total: int) -> Estimate:
    """A count of none or of all has the error of one that is off by one."""
    if not total:
        return UNKNOWN
    variance = max(hits * 1.0 * (total - hits), total - 1, 0.25) / total**2
    return float(hits / total), math.sqrt(variance / total)


def _rows_of(
    outline: Outline, replicates: int, tally: Tally, procedure: Procedure
) -> Iterable[Values]:
    analysed = replicates - int(tally.failed)
    true = [name in outline.true for name in outline.texts]
    for row, (name, text) in enumerate(outline.texts.items()):
        quantiles = {f"log_bf_{label}": tally.quantile(row, q) for label, q in QUANTILES.items()}
        compared = analysed if quantiles["log_bf_q50"] != UNKNOWN else 0
        if compared and is_reference(name, text, procedure.against):
            quantiles = dict.fromkeys(quantiles, (0.0, 0.0))  # which the bins would blur
        estimates = {
            "selected": share(tally.selected[row], analysed),
            "error_rate": share(analysed - tally.selected[true].sum(), analysed),
            **dict.fromkeys(("false_rejection", "false_selection", "error_sum"), UNKNOWN),
        }
        for threshold, above, below in zip(
            procedure.thresholds, tally.above[row], tally.below[row], strict=True
        ):
            estimates[f"bf_above_{threshold:g}"] = share(above, compared)
            estimates[f"bf_below_1/{threshold:g}"] = share(below, compared)
        yield {
            "n_total": outline.n_total,
            "hypothesis": name,
            "text": text,
            "true": true[row],
            "replicates": replicates,
            "failed": int(tally.failed),
            "imprecise": int(tally.imprecise[row]),
            **_columns(estimates | quantiles),
        }


def _add_error_rates(rows: list[Values]) -> None:
    """For one hypothesis, in cells that differ only in their true values.

    A cell shows one of the two error rates, and takes the other from its counterparts.
    """
    rows = [row for row in rows if row["selected"] is not None]
    overall = {
        true: _mean([_errors(row) for row in rows if row["true"] == true]) for true in (True, False)
    }
    for row in rows:
        rates = overall | {row["true"]: _errors(row)}
        row.update(_columns({"false_rejection": rates[True], "false_selection": rates[False]}))
        if UNKNOWN not in rates.values():
            values, errors = zip(*rates.values(), strict=True)
            row.update(error_sum=sum(values), error_sum_se=math.hypot(*errors))


def _errors(row: Values) -> tuple[float, float]:
    return 1 - row["selected"] if row["true"] else row["selected"], row["selected_se"]


def _mean(estimates: list[tuple[float, float]]) -> Estimate:
    if not estimates:
        return UNKNOWN
    values, errors = zip(*estimates, strict=True)
    return math.fsum(values) / len(values), math.hypot(*errors) / len(values)


def _columns(estimates: dict[str, Estimate]) -> Values:
    return {
        name + suffix: value
        for name, estimate in estimates.items()
        for suffix, value in zip(("", "_se"), estimate, strict=True)
    }
