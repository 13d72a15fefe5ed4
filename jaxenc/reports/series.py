"""The report of many comparisons: by group, over priors, or as the data accumulate."""

from collections.abc import Callable
from typing import Any

import numpy as np

from jaxenc.reports import digits
from jaxenc.reports.comparison import headline, hypothesis_table, is_idle, prior_blocks, setting
from jaxenc.reports.document import Block, Document, Table

MOST_ROWS = 50
SUBJECTS = {
    "by": "for each group",
    "sensitivity": "under each prior",
    "accumulate": "as the data accumulate",
}


class Layout:
    """A series' fields as arrays: a row for each comparison, a column for each hypothesis."""

    def __init__(self, series: Any) -> None:
        self.kind, self.names, self.size = series.kind, series.names, len(series)
        self._columns = series.columns()
        self.keys = {name: list(values) for name, values in series.keys.items()}
        self.fixed = {}
        if self.kind == "sensitivity":
            alike = [name for name, values in self.keys.items() if values == values[:1] * self.size]
            self.fixed = {name: self.keys.pop(name)[0] for name in alike}
            self.keys = {name: v for name, v in self.keys.items() if not is_idle(name, any(v))}
        else:
            self.keys["n"] = list(series.sizes)
            if self.kind == "accumulate" and self.keys["step"] == self.keys["n"]:
                del self.keys["step"]

    def __getitem__(self, field: str) -> np.ndarray:
        return np.reshape(self._columns[field], (self.size, len(self.names)))

    @property
    def rivals(self) -> list[int]:
        """The hypotheses' columns, without the unconstrained model, whose Bayes factor is 1."""
        return [column for column, text in enumerate(self["text"][0]) if text != "unconstrained"]


def describe_series(series: Any) -> Document:
    layout = Layout(series)
    shown = _shown_rows(layout)

    def table(field: str, columns: list[int], write: Callable[..., str]) -> Table:
        values, errors, bounds = layout[field], layout[f"{field}_se"], layout["log_bf_bound"]
        rows = [
            [setting(key[item]) for key in layout.keys.values()]
            + [
                digits.ABSENT
                if np.isnan(values[item, column])
                else write(values[item, column], errors[item, column], bounds[item, column])
                for column in columns
            ]
            for item in shown
        ]
        return Table([*layout.keys, *(layout.names[column] for column in columns)], rows)

    last = series[len(series) - 1].to_dict()
    n = sum(series.sizes) if layout.kind == "by" else last["n"]
    body: list[Block] = [
        [f"{headline(last['model'], n, series.dropped)}, {SUBJECTS[layout.kind]}"],
        *prior_blocks(layout.fixed),
        hypothesis_table(last["hypotheses"]),
        ["Bayes factors against the unconstrained model"],
        table("log_bf", layout.rivals, digits.from_log),
        ["Posterior model probabilities"],
        table("probability", list(range(len(layout.names))), digits.probability),
        _caveats(layout, len(shown)),
    ]
    return Document(body, series.notices)


def _shown_rows(layout: Layout) -> np.ndarray:
    """The first groups, or evenly spaced points of a curve from where it has a value."""
    if layout.kind == "by":
        return np.arange(min(layout.size, MOST_ROWS))
    first = np.isfinite(layout["log_bf"]).any(axis=1).argmax() if layout.kind == "accumulate" else 0
    return np.unique(np.linspace(first, layout.size - 1, MOST_ROWS).round().astype(int))


def _caveats(layout: Layout, shown: int) -> list[str]:
    imprecise = np.sum(~layout["precision_met"] & ~np.isnan(layout["log_bf"]))
    caveats = {
        f"{shown} of {layout.size:,} rows are shown; CSV, JSON and data frames hold them all.": (
            shown < layout.size
        ),
        "Bayes factors with < or > are 95% bounds, not estimates.": any(
            layout["log_bf_bound"].flat
        ),
        f"{imprecise:,} Bayes factors fell short of the precision.": imprecise,
    }
    return [sentence for sentence, applies in caveats.items() if applies]
