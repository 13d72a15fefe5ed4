"""The look that all figures share."""

import io
import math
import os
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import matplotlib.figure
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.ticker import MaxNLocator, NullLocator

from jaxenc.errors import InputError
from jaxenc.reports import digits
from jaxenc.reports.document import printable

Target = str | os.PathLike[str] | None

# Okabe and Ito's colours, which stay apart in colour blindness; markers do that in grey print.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
MARKERS = "osD^vP"
GREY = "#777777"
WIDTH = 7.0  # inches: the two columns of a journal's page
FONT_SIZE = 9
Z_95 = 1.96
LOG_10 = math.log(10)


class Figure(matplotlib.figure.Figure):
    def _repr_png_(self) -> bytes:
        """Notebooks show figures unasked only once pyplot is in use."""
        image = io.BytesIO()
        self.savefig(image, format="png", dpi=110)
        return image.getvalue()


def panels(rows: int, columns: int, height: float, **options: Any) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(WIDTH, height), layout="constrained")
    axes = list(figure.subplots(rows, columns, squeeze=False, **options).flat)
    for panel in axes:
        panel.spines[["top", "right"]].set_visible(False)
        panel.tick_params(labelsize=FONT_SIZE - 1)
        panel.xaxis.label.set_size(FONT_SIZE)
        panel.yaxis.label.set_size(FONT_SIZE)
    return figure, axes


def label(text: object, width: int = 44, lines: int = 2) -> str:
    """A user's text, shortened to fit, and never taken for mathematics."""
    wrapped = textwrap.wrap(printable(str(text)), width, max_lines=lines, placeholder=" …")
    return "\n".join(wrapped).replace("$", r"\$")


def style(index: int) -> dict[str, Any]:
    colour, marker = COLOURS[index % len(COLOURS)], MARKERS[index % len(MARKERS)]
    return {"color": colour, "marker": marker, "markersize": 3.5, "linewidth": 1.3}


def annotate(panel: Axes, text: str, point: tuple, offset: tuple, **look: Any) -> None:
    panel.annotate(text, point, offset, textcoords="offset points", size=FONT_SIZE - 1.5, **look)


def add_legend(figure: Figure, handles: Sequence[Any], labels: Sequence[str]) -> None:
    """Below the panels, which keep their height."""
    longest = max(len(line) for text in labels for line in text.split("\n"))
    columns = min(max(110 // (longest + 8), 1), len(labels))
    lines = math.ceil(len(labels) / columns) * max(text.count("\n") + 1 for text in labels)
    figure.set_figheight(figure.get_figheight() + 0.17 * lines)
    options = {"ncols": columns, "frameon": False, "fontsize": FONT_SIZE - 1}
    figure.legend(handles, labels, loc="outside lower center", **options)


def bayes_factor_axis(panel: Axes, side: str) -> None:
    """For values plotted as their log10, since Bayes factors can lie beyond the floats."""
    axis = getattr(panel, f"{side}axis")
    (panel.axvline if side == "x" else panel.axhline)(0, color=GREY, linewidth=0.7, zorder=0)
    low, high = axis.get_view_interval()
    low, high = min(low - 0.05, -0.35), max(high + 0.05, 0.35)
    if high - low < 3.2:
        steps = (1, 2, 5) if high - low < 1.8 else (1, 3)
        ticks = [math.log10(step) + power for power in range(-4, 4) for step in steps]
    else:
        ticks = list(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]).tick_values(low, high))
    ticks = [tick for tick in ticks if low <= tick <= high]
    small = max(map(abs, ticks)) < 3.5
    texts = [f"{10**t:g}" if small or t == 0 else f"$10^{{{t:.0f}}}$" for t in ticks]
    axis.set_ticks(ticks, texts)
    panel.set(**{f"{side}lim": (low, high)})


def share_axis(panel: Axes, text: str) -> None:
    panel.set(ylim=(-0.02, 1.02), ylabel=text)


def number_axis(panel: Axes, values: Sequence[float], text: str) -> None:
    """Logarithmic where the values span orders of magnitude, with ticks at a few grid values."""
    distinct = np.unique(values)
    panel.set_xlabel(label(text))
    if distinct[0] > 0 and distinct[-1] > 15 * distinct[0]:
        panel.set_xscale("log")
        panel.xaxis.set_minor_locator(NullLocator())
        gaps = np.diff(np.log(distinct))
        if gaps.min() > gaps.sum() / 7:
            panel.set_xticks(distinct, [digits.plain(value, 3) for value in distinct])
    elif (distinct % 1 == 0).all():
        panel.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))


def check_target(path: str | os.PathLike[str]) -> None:
    formats = set(FigureCanvasBase.get_supported_filetypes()) - {"pgf"}  # which would run LaTeX
    if Path(path).suffix[1:].lower() not in formats:
        raise InputError(f"The plot's file is {str(path)!r}; end it in .png, .pdf or .svg.")


def saved(figure: Figure, path: Target) -> Figure:
    if path is not None:
        check_target(path)
        try:
            with matplotlib.rc_context({"pdf.fonttype": 42}):  # journals refuse Type 3 fonts
                figure.savefig(path, dpi=200)
        except OSError as error:
            raise InputError(f"{str(path)!r} cannot be written: {error.strerror}.") from None
    return figure
