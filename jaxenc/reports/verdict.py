"""Bayes factors in words, on the scale of Kass and Raftery (1995)."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from jaxenc.reports.digits import from_log

Row = Mapping[str, Any]

GRADES = {
    150: "very strong evidence",
    20: "strong evidence",
    3: "positive evidence",
    1: "evidence not worth more than a bare mention",
}
SCALE = "Kass and Raftery (1995) call a factor of 3 positive, 20 strong and 150 very strong."
UNCONSTRAINED = "the unconstrained model"
NEAR_CEILING = math.log(0.95)  # of the fit
MOST_SENTENCES = 5


def verdicts(rows: Sequence[Row]) -> list[str]:
    """A sentence for each hypothesis, or for the best few of many, and one that ranks them."""
    rivals = [row for row in rows if row["text"] != "unconstrained"]
    ranked = sorted((r for r in rivals if r["log_bf"] is not None), key=lambda r: -r["log_bf"])
    sentences = []
    for row in rivals if len(rivals) <= MOST_SENTENCES else ranked[:MOST_SENTENCES]:
        sentences.append(_favours(row["name"], UNCONSTRAINED, *_estimate(row, "log_bf")))
        if _is_at_ceiling(row):
            ceiling = from_log(-row["log_complexity"], row["log_complexity_se"])
            sentences += [
                f"That is near its ceiling, 1/complexity = {ceiling}, which no data can pass.",
                _favours(row["name"], "its complement", *_estimate(row, "log_bf_complement")),
            ]
    if len(ranked) > 1 and not any("log_bf" in row["bounds"] for row in ranked[:2]):
        best, second = ranked[:2]
        error = math.hypot(best["log_bf_se"] or 0, second["log_bf_se"] or 0)
        rival = f"{second['name']}, the next best hypothesis,"
        sentences.append(_favours(best["name"], rival, best["log_bf"] - second["log_bf"], error))
    return sentences


def _estimate(row: Row, field: str) -> tuple[float | None, float | None, str | None]:
    return row[field], row[f"{field}_se"], row["bounds"].get(field)


def _is_at_ceiling(row: Row) -> bool:
    has_complement = row["log_bf_complement"] is not None and not row["has_equality"]
    return (
        has_complement and "log_complexity" not in row["bounds"] and row["log_fit"] > NEAR_CEILING
    )


def _favours(
    name: str, rival: str, log_bf: float | None, error: float | None, bound: str | None = None
) -> str:
    if log_bf is None:
        return f"No vector obeyed {name}, so its Bayes factor is unknown."
    if bound == ("upper" if log_bf > 0 else "lower"):
        shown = from_log(log_bf, bound=bound)
        return f"The Bayes factor of {name} against {rival} is only bounded ({shown}): no verdict."
    winner, loser = (name, rival) if log_bf >= 0 else (rival, name)
    factor = from_log(abs(log_bf), error, "lower" if bound else None).replace(">", "more than ")
    grade = next(words for least, words in GRADES.items() if abs(log_bf) >= math.log(least))
    at_least = "at least " if bound and abs(log_bf) < math.log(max(GRADES)) else ""
    return f"The data favour {winner} over {loser} by a factor of {factor}: {at_least}{grade}."
