"""The prior of each parameter against its posterior."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from jaxenc.errors import InputError, near_matches
from jaxenc.reports.plots import canvas
from jaxenc.reports.plots.canvas import COLOURS, GREY, Figure, Target

DRAWS = 200_000
MOST_VALUES = 20_000_000  # held at once, for models with very many parameters
MOST_PANELS = 16
BINS = 240
SMOOTHING = 0.12  # of a distribution's standard deviation, and more for fewer draws


def plot_posterior(
    model: Any,
    path: Target = None,
    *,
    parameters: Sequence[str] | None = None,
    hypotheses: Any = None,
    seed: int = 0,
) -> Figure:
    """Plot the unconstrained prior and posterior density of each parameter.

    Parameters
    ----------
    model
        Such as `Anova(data, "y ~ group")`.
    path
        A file to save the figure in.
    parameters
        Some of `model.parameters`. The default is the first 16.
    hypotheses
        Those whose default prior is to be shown.
    """
    known = model.parameters
    names = [parameters] if isinstance(parameters, str) else list(parameters or known[:MOST_PANELS])
    for name in names:
        if name not in known:
            raise InputError(f"{name!r} is not a parameter.{near_matches(str(name), known)}")
    draws = min(DRAWS, MOST_VALUES // len(known), getattr(model, "affordable_draws", DRAWS))
    prior = model.sample_prior(draws, seed=seed, hypotheses=hypotheses)
    posterior = model.sample_posterior(draws, seed=seed, hypotheses=hypotheses)

    columns = min(len(names), 3 if len(names) in (5, 6, 9) else 4)
    rows = math.ceil(len(names) / columns)
    figure, panels = canvas.panels(rows, columns, (1.7 if columns > 2 else 2.6) * rows + 0.1)
    for panel, name in zip(panels, names, strict=False):
        handles = _densities(panel, prior[:, known.index(name)], posterior[:, known.index(name)])
        panel.set_xlabel(canvas.label(name.replace("]:", "]: "), 80 // columns, lines=4))
        panel.locator_params(nbins=max(4, 8 // columns))
    for panel in panels[::columns]:
        panel.set_ylabel("Density")
    for panel in panels[len(names) :]:
        panel.remove()
    canvas.add_legend(figure, handles, ["Prior", "Posterior"])
    return canvas.saved(figure, path)


def _densities(panel: Axes, prior: np.ndarray, posterior: np.ndarray) -> list[Any]:
    edges = _window(prior, posterior)
    middles = (edges[1:] + edges[:-1]) / 2
    before, after = _density(prior, edges), _density(posterior, edges)
    panel.fill_between(middles, after, color=COLOURS[0], alpha=0.18, linewidth=0)
    # A prior may be unbounded at the ends of its range, so its peak does not set the height.
    panel.set(xlim=edges[[0, -1]], ylim=(0, 1.25 * max(after.max(), np.median(before))))
    return [
        *panel.plot(middles, before, color=GREY, linestyle="--", linewidth=1.2),
        *panel.plot(middles, after, color=COLOURS[0], linewidth=1.3),
    ]


def _window(prior: np.ndarray, posterior: np.ndarray) -> np.ndarray:
    """Bins for all of the posterior, and as much of the prior as leaves the posterior a shape."""
    low, high = np.quantile(posterior, [0.0005, 0.9995])
    first, last = np.quantile(prior, [0.005, 0.995])
    margin = 1.5 * (high - low)
    return np.linspace(
        np.clip(first, low - margin, low), np.clip(last, high, high + margin), BINS + 1
    )


def _density(draws: np.ndarray, edges: np.ndarray) -> np.ndarray:
    from scipy.ndimage import gaussian_filter1d

    step = edges[1] - edges[0]
    heights = np.histogram(draws, edges)[0] / (len(draws) * step)
    spread = np.subtract(*np.quantile(draws, [0.84, 0.16])) / 2
    width = np.clip(SMOOTHING * spread / step, 0.5, BINS / 40)
    return gaussian_filter1d(heights, width * (DRAWS / len(draws)) ** 0.2)
