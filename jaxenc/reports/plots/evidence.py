"""Bayes factors and model probabilities: of one comparison, and along a series."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.markers import CARETDOWNBASE, CARETUPBASE

from jaxenc.reports import digits
from jaxenc.reports.comparison import setting
from jaxenc.reports.plots import canvas
from jaxenc.reports.plots.canvas import COLOURS, GREY, LOG_10, Z_95, Figure, label
from jaxenc.reports.series import Layout
from jaxenc.reports.verdict import Row

BF_LABEL = "Bayes factor against\nthe unconstrained model"
PROBABILITY_LABEL = "Posterior model probability"
MOST_ROWS = 40
MOST_MARKED = 25  # points of a curve that still get markers, or names on the axis

Abscissa = tuple[np.ndarray, np.ndarray, bool]  # the points' order, positions, and whether joined


def draw_comparison(comparison: Any) -> Figure:
    rows = comparison.to_dict()["hypotheses"]
    if len(rows) > MOST_ROWS:
        rows = sorted(rows, key=lambda row: -(row["probability"] or 0))[:MOST_ROWS]
    figure, (factors, shares) = canvas.panels(1, 2, 0.9 + 0.45 * len(rows), sharey=True)
    keys: dict[str, Any] = {}
    for place, row in enumerate(rows):
        if row["log_bf"] is not None:
            keys |= _bayes_factor(factors, place, row)
            _probability(shares, place, row)
    factors.set_yticks(range(len(rows)), [label(f"{r['name']}: {r['text']}", 32) for r in rows])
    factors.set(ylim=(len(rows) - 0.5, -0.7), xlabel=BF_LABEL)
    factors.margins(x=0.18)
    canvas.bayes_factor_axis(factors, "x")
    shares.set(xlim=(0, 1.3), xticks=np.linspace(0, 1, 5), xlabel="Posterior model\nprobability")
    shares.spines["bottom"].set_bounds(0, 1)
    shares.tick_params(left=False)
    if keys:
        canvas.add_legend(figure, list(keys.values()), list(keys))
    return figure


def _bayes_factor(panel: Axes, place: int, row: Row) -> dict[str, Any]:
    """Returns the marks that need a legend."""
    if row["text"] == "unconstrained":
        panel.plot(0, place, "o", color=GREY, markersize=5)
        return {}
    value, bound = row["log_bf"] / LOG_10, row["bounds"].get("log_bf")
    error = None if bound else Z_95 * (row["log_bf_se"] or 0) / LOG_10
    style: dict[str, Any] = {"color": COLOURS[0], "capsize": 2.5, "markersize": 5}
    panel.hlines(place, 0, value, color=COLOURS[0], linewidth=1, alpha=0.35)
    point = panel.errorbar(value, place, xerr=error, fmt=digits.SIGNS.get(bound, "o"), **style)
    text = digits.from_log(row["log_bf"], row["log_bf_se"], bound)
    canvas.annotate(panel, text, (value, place), (0, 6), ha="center", va="bottom")
    keys = {f"95% {bound} bound": point[0]} if bound else {}
    if not row["has_equality"] and "log_complexity" not in row["bounds"]:
        ceiling = -row["log_complexity"] / LOG_10
        (mark,) = panel.plot(ceiling, place, "|", color=COLOURS[1], markersize=10, zorder=3)
        keys["Ceiling, 1/complexity"] = mark
    return keys


def _probability(panel: Axes, place: int, row: Row) -> None:
    share, error = row["probability"], row["probability_se"] or 0
    colour = GREY if row["text"] == "unconstrained" else COLOURS[0]
    panel.barh(place, share, 0.5, color=colour, xerr=Z_95 * error, error_kw={"linewidth": 0.8})
    text = digits.probability(share, error, row["bounds"].get("log_bf"))
    canvas.annotate(panel, text, (min(share + Z_95 * error, 1), place), (4, 0), va="center")


def draw_series(series: Any) -> Figure:
    layout = Layout(series)
    figure, (factors, shares) = canvas.panels(1, 2, 2.9)
    abscissa = _abscissa(layout, (factors, shares))
    for column in layout.rivals:
        _curve(factors, layout, "log_bf", column, abscissa)
    columns = range(len(layout.names))
    handles = [_curve(shares, layout, "probability", column, abscissa) for column in columns]
    factors.set_ylabel(BF_LABEL)
    canvas.bayes_factor_axis(factors, "y")
    canvas.share_axis(shares, PROBABILITY_LABEL)
    texts = zip(layout.names, layout["text"][0], strict=True)
    canvas.add_legend(figure, handles, [label(f"{name}: {text}", 50) for name, text in texts])
    return figure


def _curve(panel: Axes, layout: Layout, field: str, column: int, abscissa: Abscissa) -> Any:
    """One hypothesis's values, with their 95% Monte Carlo intervals, and carets for bounds."""
    order, positions, joined = abscissa
    style = canvas.style(column)
    if column not in layout.rivals:
        style["color"] = GREY
    if layout.size > MOST_MARKED:
        style |= {"marker": None} if joined else {"markersize": 1.5, "rasterized": True}
    unit = LOG_10 if field == "log_bf" else 1
    values, errors = (layout[name][order, column] / unit for name in (field, f"{field}_se"))
    bounds = layout["log_bf_bound"][order, column]
    reach = Z_95 * np.where(bounds.astype(bool), 0, errors)
    ends, colour = (values - reach, values + reach), style["color"]
    (line,) = panel.plot(positions, values, linestyle="-" if joined else "", **style)
    if joined:
        panel.fill_between(positions, *ends, color=colour, alpha=0.2, linewidth=0)
    elif layout.size <= MOST_MARKED:
        panel.vlines(positions, *ends, color=colour)
    for bound, caret in (("upper", CARETDOWNBASE), ("lower", CARETUPBASE)):
        if field == "log_bf" and (at := bounds == bound).any():
            panel.plot(positions[at], values[at], marker=caret, linestyle="", color=colour)
    return line


def _abscissa(layout: Layout, panels: tuple[Axes, Axes]) -> Abscissa:
    """Chooses what runs along the x axes, and labels them."""
    everyone = np.arange(layout.size)
    if layout.kind == "accumulate":
        for panel in panels:
            panel.set_xlabel("Sample size so far")
        return everyone, np.array(layout.keys["n"]), True
    keys = {name: values for name, values in layout.keys.items() if name != "n"}
    for name in sorted(
        keys, key=lambda name: (not name.startswith("variance"), "Intercept" in name)
    ):
        values = keys[name]
        is_scale = all(isinstance(value, int | float) for value in values)
        if layout.kind == "sensitivity" and is_scale and len(set(values)) == layout.size:
            for panel in panels:
                canvas.number_axis(panel, values, f"Prior {name}")
            return np.argsort(values), np.sort(values), True
    title = ", ".join(keys) or "Prior"
    if layout.size > MOST_MARKED:
        for panel in panels:
            panel.set_xlabel(label(f"{title}, ranked by {layout.names[0]}"))
        return np.argsort(-layout["log_bf"][:, 0]), everyone + 1, False
    names = [label(", ".join(setting(v[item]) for v in keys.values()), 20, 1) for item in everyone]
    crowded = max(len(word) for name in names for word in name.split()) * layout.size > 36
    names = names if crowded else [name.replace(" ", "\n") for name in names]
    for panel in panels:
        panel.set_xticks(everyone, names, rotation=90 * crowded)
        panel.set(xlabel=label(title), xlim=(-0.5, layout.size - 0.5))
    return everyone, everyone, False
