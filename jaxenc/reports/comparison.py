"""The report of one comparison, and of a model's parameters."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from jaxenc.comparison.evidence import LOGS
from jaxenc.reports import digits
from jaxenc.reports.document import Block, Document, Table
from jaxenc.reports.verdict import SCALE, Row, verdicts

TITLES = {
    "anova": "Analysis of variance",
    "icc": "Intraclass correlation",
    "linear": "Linear model",
    "multilevel": "Multilevel model",
    "numpyro": "NumPyro model",
    "table": "Contingency table",
}
HEADER = (
    "",
    "Complexity\n(1/c_q)",
    "Fit\n(1/d_q)",
    "Bayes\nfactor",
    "Error\nof BF",
    "BF against\ncomplement",
    "Posterior\nprobability",
)
LEGEND = [
    "Complexity (1/c_q) is the share of the prior that obeys a hypothesis.",
    "Fit (1/d_q) is the share of the posterior that obeys it.",
    "The Bayes factor (BF) against the unconstrained model is fit / complexity = c_q / d_q.",
    "Its error is one standard error of the computation, not of the data.",
]


def describe_comparison(data: Mapping[str, Any]) -> Document:
    rows = data["hypotheses"]
    body: list[Block] = [
        [headline(data["model"], data["n"], data["dropped"])],
        *prior_blocks(data["prior"]),
        hypothesis_table(rows),
        Table(HEADER, [_cells(row, alone=len(rows) == 1) for row in rows]),
        _intraclass(data["summary"]) if "summary" in data else [],
        verdicts(rows),
        [*LEGEND, SCALE, *_caveats(rows)],
    ]
    return Document(body, data["notices"])


def comparison_records(data: Mapping[str, Any]) -> list[dict[str, Any]]:
    """A flat record for each row, with the values of its logs where a float holds them."""

    def value(log: float | None) -> float | None:
        return math.exp(log) if log is not None and abs(log) < 708 else None

    return [
        {"name": row["name"], "text": row["text"]}
        | {log.removeprefix("log_"): value(row[log]) for log in LOGS}
        | {field: cell for field, cell in row.items() if field != "bounds"}
        | {f"{log}_bound": row["bounds"].get(log) for log in LOGS}
        for row in data["hypotheses"]
    ]


def describe_summary(data: Mapping[str, Any]) -> Document:
    def cells(row: Row) -> list[str]:
        # Twice the error of independent draws allows for the tails and for autocorrelation.
        error = 2 * row["sd"] / math.sqrt(data["draws"]) if data["draws"] else row["sd"] / 100
        fields = ("mean", "sd", "lower", "upper")
        return [row["name"], *(digits.estimate(row[field], error) for field in fields)]

    under = f"under {data['hypothesis']}" if data["hypothesis"] else "without constraints"
    table = Table(("Name", "Mean", "SD", "2.5%", "97.5%"), list(map(cells, data["parameters"])))
    return Document([[f"The posterior {under}"], table, ["Write hypotheses with these names."]])


def describe_intraclass(summary: Mapping[str, Any]) -> Document:
    return Document([["The one parameter is rho.", *_intraclass(summary)]])


def describe_matrix(data: Mapping[str, Any]) -> Document:
    names, bounded = data["names"], data["bounded"]

    def cell(row: int, column: int) -> str:
        if row != column and {names[row], names[column]} & set(bounded):
            return digits.ABSENT
        return digits.from_log(data["log_bf"][row][column], data["log_bf_se"][row][column])

    places = range(len(names))
    rows = [[names[row], *(cell(row, column) for column in places)] for row in places]
    unknown = [f"{name} is left out: its Bayes factor is only bounded." for name in bounded]
    title = "Bayes factors of each row against each column"
    return Document([[title], Table(["", *names], rows), unknown])


def matrix_records(data: Mapping[str, Any]) -> list[dict[str, Any]]:
    return [
        {"name": name, "against": rival}
        | {field: data[field][row][column] for field in ("log_bf", "log_bf_se")}
        | {"bounded": name in data["bounded"] or rival in data["bounded"]}
        for row, name in enumerate(data["names"])
        for column, rival in enumerate(data["names"])
    ]


def headline(model: str, n: int | None, dropped: int) -> str:
    size = "" if n is None else f", n = {n:,}"
    plural = "s" * (dropped > 1)
    lost = f" ({dropped:,} row{plural} dropped for missing values)" if dropped else ""
    return TITLES.get(model, model.capitalize()) + size + lost


def hypothesis_table(rows: Iterable[Row]) -> Table:
    return Table(("", "Hypothesis"), [(row["name"], row["text"]) for row in rows])


def prior_blocks(prior: Mapping[str, Any]) -> list[Block]:
    """A line for the plain fields, and a table for those that are set by term."""
    shown = {name: value for name, value in prior.items() if not is_idle(name, value)}
    by_term = {name: value for name, value in shown.items() if isinstance(value, Mapping)}
    listed = [f"{name} = {setting(value)}" for name, value in shown.items() if name not in by_term]
    terms = dict.fromkeys(term for values in by_term.values() for term in values)
    rows = [[term, *(setting(values.get(term)) for values in by_term.values())] for term in terms]
    return [[f"Prior: {', '.join(listed)}"] if listed else [], Table(("Prior of", *by_term), rows)]


def is_idle(name: str, value: Any) -> bool:
    """A level variance of 0 is no part of the prior, and only puzzles a reader."""
    values = value.values() if isinstance(value, Mapping) else [value]
    return name.startswith("level_variance") and not any(values)


def setting(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(setting, value))}]"
    if isinstance(value, int | float) and not isinstance(value, bool):
        return digits.plain(value, 5) if value % 1 else digits.plain(value, 12)
    return digits.ABSENT if value is None else str(value)


def _cells(row: Row, alone: bool) -> list[str]:
    complexity, fit, bf, against = (
        digits.from_log(row[log], row[f"{log}_se"], row["bounds"].get(log)) for log in LOGS
    )
    has_error = row["log_bf_se"] and "log_bf" not in row["bounds"]
    error = digits.relative(row["log_bf_se"]) if has_error else digits.ABSENT
    bound = row["bounds"].get("log_bf")
    share = digits.probability(row["probability"], row["probability_se"], bound)
    share = digits.Number("1") if alone else share
    return [row["name"], complexity, fit, bf, error, against, share]


def _intraclass(summary: Mapping[str, Any]) -> list[str]:
    mean, lower, upper = (f"{summary[field]:.3f}" for field in ("mean", "lower", "upper"))
    first, second = (digits.probability(summary[f"probability_m{i}"]) for i in (1, 2))
    return [
        f"BF21, for M2 (rho free) against M1 (rho = 0), is {digits.from_log(summary['log_bf21'])}.",
        f"With equal prior odds, the probability of M1 is {first} and that of M2 is {second}.",
        f"Under {summary.get('hypothesis') or 'M2'}, rho has posterior mean {mean} and "
        f"{summary['level']:.0%} interval [{lower}, {upper}].",
    ]


def _caveats(rows: Sequence[Row]) -> list[str]:
    applies = {
        "complexity and fit are densities, because of an equality": [
            row for row in rows if row["has_equality"]
        ],
        "the Bayes factor depends on the width of the prior, so vary it to check": [
            row for row in rows if row["prior_dependent"]
        ],
        "a count had no hit or no miss, so values with < or > are 95% bounds, not estimates": [
            row for row in rows if row["bounds"]
        ],
        "the error is above the precision that was aimed at; more draws would lower it": [
            row for row in rows if not row["precision_met"]
        ],
    }
    methods = dict.fromkeys(part for row in rows for part in row["method"].split(" + "))
    return [
        f"Computed by: {', '.join(methods)}.",
        *(
            f"{', '.join(row['name'] for row in some)}: {what}."
            for what, some in applies.items()
            if some
        ),
    ]
