"""Error rates and power, as curves over the sample size."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from jaxenc.errors import InputError
from jaxenc.reports.comparison import setting
from jaxenc.reports.plots import canvas
from jaxenc.reports.plots.canvas import GREY, Z_95, Figure
from jaxenc.reports.studies import threshold_of
from jaxenc.reports.verdict import Row


def draw_study(study: Any) -> Figure:
    """How often the selection is wrong, and how often the first hypothesis is judged rightly."""
    if not study.rows:
        raise InputError("No cell of the study is complete yet, so there is nothing to plot.")
    name, threshold = study.rows[0]["hypothesis"], threshold_of(study.rows)
    rows = [row for row in study.rows if row["hypothesis"] == name]
    numbers = [key for key in study.varied if isinstance(rows[0][key], int | float)]
    across = study.size_column if study.size_column in numbers or not numbers else numbers[0]
    apart = [key for key in study.varied if key != across]

    def decisive(row: Row) -> str:
        return f"bf_above_{threshold}" if row["true"] else f"bf_below_1/{threshold}"

    figure, (errors, power) = canvas.panels(1, 2, 2.9)
    _curves(errors, rows, across, apart, lambda row: "error_rate")
    lines = _curves(power, rows, across, apart, decisive)
    errors.set(ylabel="Error rate:\na false hypothesis is selected", ylim=(0, None))
    shown = canvas.label(name, 12, 1)
    canvas.share_axis(
        power, f"Power: BF > {threshold} if {shown} is true,\nBF < 1/{threshold} if it is false"
    )
    if apart:
        canvas.add_legend(figure, list(lines.values()), list(lines))
    return figure


def draw_plan(plan: Any) -> Figure:
    figure, (panel,) = canvas.panels(1, 1, 3.2)
    lines = _curves(panel, plan.curve, plan.size_column, plan.varied, lambda row: "power")
    panel.axhline(plan.power, color=GREY, linewidth=0.7, linestyle="--", zorder=0)
    for row, line in zip(plan.rows, lines.values(), strict=False):
        if size := row[plan.size_column]:
            panel.vlines(
                size, 0, row["power"], color=line.get_color(), linewidth=0.7, linestyle=":"
            )
            canvas.annotate(panel, f"{size:,}", (size, 0), (3, 2), color=line.get_color())
    canvas.share_axis(panel, f"Power: P(BF > {plan.threshold:g})")
    if plan.varied:
        canvas.add_legend(figure, list(lines.values()), list(lines))
    return figure


def _curves(
    panel: Axes,
    rows: Sequence[Row],
    across: str,
    apart: Sequence[str],
    column: Callable[[Row], str],
) -> dict[str, Any]:
    """A line for each combination of the `apart` keys, with 95% Monte Carlo error bars."""
    points = defaultdict(list)
    for row in rows:
        name = ", ".join(f"{key} = {setting(row[key])}" for key in apart)
        size = row[across] if isinstance(row[across], int | float) else row["n_total"]
        points[name].append((size, row[column(row)], row[f"{column(row)}_se"]))
    lines = {}
    for index, (name, curve) in enumerate(points.items()):
        sizes, values, errors = np.array(sorted(curve, key=lambda point: point[0]), float).T
        bars = panel.errorbar(sizes, values, Z_95 * errors, elinewidth=0.8, **canvas.style(index))
        lines[canvas.label(name, 100)] = bars[0]
    title = across if isinstance(rows[0][across], int | float) else "n_total"
    canvas.number_axis(panel, [point[0] for curve in points.values() for point in curve], title)
    return lines
