"""Quadrature of a density on the line, to a relative accuracy on every interval.

The line is cut where the density turns and where an interval ends. Each stretch between two cuts
is then monotone, and is integrated from its higher end until the density has faded, so an interval
far in a tail is measured as well as one at the mode.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple, Protocol

import numpy as np

from jaxenc.arrays import Array, Floats, library_of
from jaxenc.batch import items_last


class LineDensity(Protocol):
    """A batch of densities of a parameter that is mapped onto the line, smooth except at 0.

    Kernel methods see the whole batch with its items on the last axis, as are their arguments'.
    """

    def to_line(self, value: Array) -> Array:
        """Host: (items, values) points, infinite for values out of the parameter's range."""

    def from_line(self, point: Array) -> Array:
        """Host: the inverse."""

    def log_stretch(self, value: Array) -> Array:
        """Host: the log of the derivative of `to_line`."""

    def curve(self) -> tuple[Floats, Callable[[Floats], "LineDensity"]] | None:
        """Host: if the items differ in only one number, that number and the densities at others.

        Integrals must change smoothly over one unit of it.
        """

    def log_density(self, point: Array) -> Array:
        """Kernel: up to a constant."""

    def rises(self, point: Array) -> Array:
        """Kernel: whether the density rises; it may be wrong where that hardly matters."""

    def scan(self) -> Floats:
        """Kernel: fixed points that enclose and separate the turning points."""

    def extent(self) -> tuple[Array, Array]:
        """Kernel: a distance within which the density never fades, and one by which it has."""


class Rule(NamedTuple):
    turns: int  # the most modes and valleys that it allows for
    fade: float  # the fall in the log density at which a stretch ends
    panels: int
    nodes: int  # in a panel
    grading: float  # the nodes are this many e-folds denser at the top of a stretch
    lanes: int  # items at a time


QUICK = Rule(turns=1, fade=13.0, panels=1, nodes=12, grading=1.7, lanes=2048)  # compiled
FINE = Rule(turns=15, fade=36.0, panels=12, nodes=16, grading=9.0, lanes=64)


class Integrals(NamedTuple):
    log_mass: Array  # (items, cuts + 1), between successive cuts, up to a constant
    error: Array  # relative
    log_density: Array  # (items, cuts), at the cuts, up to the same constant


class Table(NamedTuple):
    """A distribution as narrow bins in increasing order, on the parameter's own scale."""

    lower: Floats
    upper: Floats
    mass: Floats

    @property
    def mean(self) -> float:
        return float(self.mass @ (self.lower + self.upper) / 2)

    def quantile(self, probability: Floats) -> Floats:
        below = np.cumsum(self.mass)
        bins = np.searchsorted(below[:-1], probability)
        share_above = np.clip((below[bins] - probability) / self.mass[bins], 0, 1)
        return self.upper[bins] - share_above * (self.upper[bins] - self.lower[bins])


def tabulate(density: LineDensity, cuts: Floats, kept: Sequence[bool]) -> Table:
    """For a batch of one, restricted to some of the intervals between the cuts."""
    transposed = items_last(density)
    reach = transposed.extent()[1]
    lower, top, _, span, _ = _stretches(FINE, transposed, cuts.T.clip(-reach, reach))
    wanted = np.array(kept)[(lower >= cuts).sum(1)] & (span[:, 0] != 0)
    steps = np.sinh(np.linspace(0, FINE.grading, 2**12)) / np.sinh(FINE.grading)
    edges = top[wanted] + span[wanted] * steps
    bins = np.sort([edges[:, :-1].ravel(), edges[:, 1:].ravel()], axis=0)
    bins = bins[:, np.argsort(bins[0])]
    log_density = transposed.log_density(bins.mean(0))
    mass = np.exp(log_density - log_density.max()) * (bins[1] - bins[0])
    lower, upper = density.from_line(bins[:, mass > 0])
    return Table(lower, upper, mass[mass > 0] / mass.sum())


def integrate_by(density: LineDensity, cuts: Array, rule: Rule) -> Integrals:
    """`cuts` is (items, cuts), sorted, and includes 0."""
    xp = library_of(cuts)
    density, cuts = items_last((density, cuts))
    reach = density.extent()[1]
    cuts = cuts.clip(-reach, reach)
    lower, top, height, span, complete = _stretches(rule, density, cuts)
    nodes, weights = _panels(rule)
    values = xp.exp(density.log_density(top + span * nodes[:, None, None]) - height)
    sums = weights @ values.reshape(len(nodes), -1)
    sums = abs(sums.reshape(-1, *span.shape) * span)
    area, doubt = sums[0], sum(sums[1:])

    log_masses, errors = [], []
    for interval in range(len(cuts) + 1):
        member = (sum(lower >= cut for cut in cuts) == interval) & (span != 0)
        heights = xp.where(member, height, -1e300)
        highest = heights.max(0)
        scale = xp.exp(heights - highest) * member
        mass = sum(scale * area)
        error = sum(scale * doubt) / mass + np.exp(-rule.fade) + 1e-15 * abs(highest)
        log_masses.append(highest + xp.log(mass))
        errors.append(xp.where(complete, xp.where(mass > 0, error, 0.0), np.inf))
    return Integrals(xp.stack(log_masses, 1), xp.stack(errors, 1), density.log_density(cuts).T)


class Stretches(NamedTuple):
    """Each field but the last is (stretches, items)."""

    lower: Array
    top: Array
    height: Array  # the log density at the top
    span: Array  # signed
    complete: Array  # (items,): whether the rule allowed for every turning point


def _stretches(rule: Rule, density: LineDensity, cuts: Array) -> Stretches:
    xp = library_of(cuts)
    near, reach = density.extent()
    turns, complete = _turning_points(density, rule.turns)
    edges = [-reach, *cuts, reach]
    for turn in turns:  # an insertion sort, which fuses
        edges = [-reach, *map(turn.clip, edges[:-1], edges[1:]), reach]
    edge = xp.stack(edges)
    heights = density.log_density(edge)
    falls = heights[:-1] >= heights[1:]
    top, height = xp.where(falls, edge[:-1], edge[1:]), xp.maximum(heights[:-1], heights[1:])
    length = edge[1:] - edge[:-1]

    def narrow(_: int, state: tuple[Array, Array]) -> tuple[Array, Array]:
        span, factor = state[0], xp.sqrt(state[1])
        faded = density.log_density(top + span / factor) < height - rule.fade
        return xp.where(faded, span / factor, span), factor

    start = xp.where(falls, length, -length), xp.maximum(length / near, 1.0)
    return Stretches(edge[:-1], top, height, xp.fori_loop(0, 6, narrow, start)[0], complete)


def _turning_points(density: LineDensity, most: int) -> tuple[Array, Array]:
    """The first `most` modes and valleys, padded with zeros, and whether those are all."""
    scan = density.scan()
    rises = density.rises(scan[:, None])
    turned = rises[1:] != rises[:-1]
    xp = library_of(turned)
    if isinstance(turned, np.ndarray):
        most = max(1, min(most, turned.sum(0).max()))
    cells = np.arange(len(turned), dtype=np.int32)[:, None]
    found = [-1]
    for _ in range(most):
        found.append(xp.where(turned & (cells > found[-1]), cells, len(cells)).min(0))
    cell = xp.stack(found[1:])
    is_mode = np.arange(most)[:, None] % 2 == 0

    def halve(_: int, state: tuple[Array, Array]) -> tuple[Array, Array]:
        lower, width = state[0], state[1] / 2
        return xp.where(density.rises(lower + width) == is_mode, lower + width, lower), width

    start = tuple(xp.append(part, 0.0)[cell] for part in (scan[:-1], np.diff(scan)))
    return xp.fori_loop(0, 24, halve, start)[0], ~(turned & (cells > cell[-1])).any(0)


@cache
def _panels(rule: Rule) -> tuple[Floats, Floats]:
    """Graded Gauss-Legendre nodes in (0, 1), and rows of weights.

    The first row integrates. The others give each panel's last two Legendre coefficients, which
    show how much its nodes leave unresolved.
    """
    nodes, weights = np.polynomial.legendre.leggauss(rule.nodes)
    last_two = np.polynomial.legendre.legvander(nodes, rule.nodes - 1).T[-2:] * weights
    rows = np.vstack([np.tile(weights, rule.panels), np.kron(np.eye(rule.panels), last_two)])
    half = rule.grading / rule.panels / 2
    x = half * (2 * np.arange(rule.panels)[:, None] + 1 + nodes).ravel()
    return np.sinh(x) / np.sinh(rule.grading), rows * half * np.cosh(x) / np.sinh(rule.grading)
