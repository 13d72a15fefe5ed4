"""The reports of a simulation study and of a plan for the sample size."""

from collections.abc import Sequence
from typing import Any

from jaxenc.reports import digits
from jaxenc.reports.comparison import hypothesis_table, setting
from jaxenc.reports.document import Block, Document, Table
from jaxenc.reports.verdict import Row


def describe_study(study: Any) -> Document:
    if not study.rows:
        return Document([["No cell is complete yet."]], study.notices)
    keys = list(dict.fromkeys([*study.varied, study.size_column, "n_total"]))
    threshold = threshold_of(study.rows)
    header = ["", "True", "Selected", f"BF > {threshold}", "Median\nBF", "Sum of\nerror rates"]
    rows = [
        [
            *(setting(row[key]) for key in keys),
            row["hypothesis"],
            "yes" if row["true"] else "no",
            _share(row, "selected"),
            *([digits.ABSENT] * 2 if study.is_reference(row) else _bayes_factors(row, threshold)),
            _share(row, "error_sum"),
        ]
        for row in study.rows
    ]
    texts = {row["hypothesis"]: row["text"] for row in study.rows}
    saved = study.folder and study.complete
    body: list[Block] = [
        [f"Simulation study, {study.rows[0]['replicates']:,} replicates in each cell"],
        hypothesis_table({"name": name, "text": text} for name, text in texts.items()),
        Table([*keys, *header], rows),
        [
            "Selected is the share of replicates in which a hypothesis was the most probable.",
            "The error rates are those of rejecting it when true and selecting it when false.",
            *_about_bayes_factors(study, threshold),
            "Shares are followed by their Monte Carlo standard errors.",
            *([f"All the columns are in summary.csv, in {study.folder}."] if saved else []),
        ],
    ]
    return Document(body, study.notices)


def describe_plan(plan: Any) -> Document:
    keys = list(dict.fromkeys([*plan.varied, "hypothesis", "against", plan.size_column, "n_total"]))
    rows = [[*(setting(row[key]) for key in keys), _share(row, "power")] for row in plan.rows]
    aim = f"BF > {plan.threshold:g} in at least {100 * plan.power:g}% of data sets"
    if plan.size is None:
        verdict = "Where no size is shown, max_size is too small; the power is that at max_size."
    else:
        errors = [row[f"{plan.size_column}_se"] or 0 for row in plan.rows]
        verdict = (
            f"{plan.size_column} = {plan.size:,} is enough in every cell. Monte Carlo error moves "
            f"the sizes by about {digits.plain(max(errors), 1)}."
        )
    title = f"The smallest sample at which {aim}"
    return Document([[title], Table([*keys, "power"], rows), [verdict]])


def threshold_of(rows: Sequence[Row]) -> str:
    """The first of a study's Bayes-factor thresholds, as its columns spell it."""
    return next(key.removeprefix("bf_above_") for key in rows[0] if key.startswith("bf_above_"))


def _about_bayes_factors(study: Any, threshold: str) -> list[str]:
    if study.against != "unconstrained":
        rival = "each hypothesis's complement" if study.against == "complement" else study.against
        return [f"Bayes factors (BF) are against {rival}."]
    true = [row for row in study.rows if row["true"] and not study.is_reference(row)]
    ceiling = [
        f"A true hypothesis never passed {threshold}: without an equality, its BF stays below "
        "1/complexity.",
        'The study\'s key against = "complement" lifts that ceiling.',
    ]
    stuck = any(row[f"bf_above_{threshold}"] == 0 and "=" not in row["text"] for row in true)
    return ["Bayes factors (BF) are against the unconstrained model.", *ceiling * stuck]


def _bayes_factors(row: Row, threshold: str) -> list[str]:
    median = digits.from_log(row["log_bf_q50"], row["log_bf_q50_se"])
    return [_share(row, f"bf_above_{threshold}"), median]


def _share(row: Row, column: str) -> digits.Number:
    value, error = row[column], row[f"{column}_se"]
    if value is None:
        return digits.ABSENT
    return digits.Number(f"{digits.estimate(value, error)} ({digits.estimate(error, error)})")
