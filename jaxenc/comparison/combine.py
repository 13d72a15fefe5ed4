"""Evidence over several studies."""

from collections.abc import Mapping, Sequence

import numpy as np

from jaxenc.comparison.evidence import LOGS, probabilities
from jaxenc.comparison.options import Options
from jaxenc.comparison.result import Comparison, Row, plain
from jaxenc.errors import InputError
from jaxenc.estimators.uncertain import Uncertain

NOTICE = (
    "Each Bayes factor is the product over {count} studies: it weighs the hypothesis holding in "
    "every study, and not the pooled data. The complement's is against its failing in every study."
)


def combine(
    results: Sequence[Comparison],
    *,
    prior_probabilities: Sequence[float] | Mapping[str, float] | None = None,
) -> Comparison:
    """Multiply the Bayes factors of independent studies, matching hypotheses by name.

    The studies may have different models, each with its own wording of the hypotheses.
    """
    results = list(results)
    if not results or not all(isinstance(result, Comparison) for result in results):
        raise InputError("combine takes a list of the results of compare.")
    names = results[0].names
    for result in results:
        if set(result.names) != set(names):
            raise InputError(
                f"One study has the rows {', '.join(names)}, and another "
                f"{', '.join(result.names)}. Give them the same names and the same baseline."
            )
    studies = [[result[name] for result in results] for name in names]
    products = [{log: _product(rows, log, results) for log in LOGS} for rows in studies]
    log_odds = Options(prior_probabilities=prior_probabilities).log_prior_odds(names)
    log_bfs = tuple(product["log_bf"][0] for product in products)
    shares = probabilities(log_bfs, log_odds)
    sizes = [result.n for result in results]
    return Comparison(
        "combined",
        None if None in sizes else sum(filter(None, sizes)),
        sum(result.dropped for result in results),
        {},
        results[0].seed,
        tuple(map(_row, studies, products, shares)),
        (NOTICE.format(count=len(results)),),
        uncertain_log_bf=log_bfs,
    )


def _product(rows: list[Row], log: str, results: list[Comparison]) -> tuple[Uncertain, str | None]:
    """The sum of logs, and the side that it bounds. Bounds on both sides leave nothing."""
    sides = {row.bounds[log] for row in rows if log in row.bounds}
    value = np.array([getattr(row, log) for row in rows], float).sum() if len(sides) < 2 else np.nan
    errors = np.array([getattr(row, f"{log}_se") for row in rows], float)
    if len({result.seed for result in results}) < len(results):
        # Studies with the same seed share their random numbers, so their errors may all add up.
        total = Uncertain.with_error([value], [errors.sum()])
    else:
        total = Uncertain.with_error([value], [np.linalg.norm(errors)])
    return total, sides.pop() if len(sides) == 1 else None


def _row(rows: list[Row], logs: dict[str, tuple[Uncertain, str | None]], share: Uncertain) -> Row:
    estimates = {log: total for log, (total, _) in logs.items()} | {"probability": share}
    fields = {name: plain(each.value[0]) for name, each in estimates.items()}
    for name, each in estimates.items():
        fields[f"{name}_se"] = None if fields[name] is None else plain(each.error[0])
    return Row(
        rows[0].name,
        " | ".join(dict.fromkeys(row.text for row in rows)),
        **fields,
        method=" + ".join(dict.fromkeys(part for row in rows for part in row.method.split(" + "))),
        draws=sum(row.draws for row in rows),
        precision_met=all(row.precision_met for row in rows),
        bounds={log: side for log, (_, side) in logs.items() if side},
        prior_dependent=any(row.prior_dependent for row in rows),
        has_equality=any(row.has_equality for row in rows),
    )
