"""Matplotlib figures of results. They use no pyplot state, so they work in any program."""

from importlib.util import find_spec

from jaxenc.errors import InputError

if find_spec("matplotlib") is None:
    raise InputError("Plots need Matplotlib: pip install 'jaxenc[plot]'.")

from typing import Any

from jaxenc.reports.plots.canvas import Figure, Target, check_target, saved
from jaxenc.reports.plots.distributions import plot_posterior
from jaxenc.reports.plots.evidence import draw_comparison, draw_series
from jaxenc.reports.plots.studies import draw_plan, draw_study

__all__ = ["check_target", "plot", "plot_posterior"]

DRAWINGS = {
    "Comparison": draw_comparison,
    "Series": draw_series,
    "StudyResult": draw_study,
    "Plan": draw_plan,
}


def plot(result: Any, path: Target = None) -> Figure:
    if (draw := DRAWINGS.get(type(result).__name__)) is None:
        raise InputError(
            f"A {type(result).__name__} has no plot. Plot the comparison, or use plot_posterior."
        )
    return saved(draw(result), path)
