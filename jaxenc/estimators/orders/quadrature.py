"""An order's mass by quadrature, on finer and finer grids until its error is small enough."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from jaxenc.arrays import COMPILED_FROM, Floats, jax_library, library_of, run
from jaxenc.batch import in_lanes, items_last, size_of, take
from jaxenc.distributions.base import offers
from jaxenc.distributions.families import Family, Layout, Linked
from jaxenc.estimators.base import Mass, Method
from jaxenc.estimators.orders import recursion
from jaxenc.estimators.orders.grid import graded_grid, isotonic
from jaxenc.estimators.orders.poset import Order
from jaxenc.estimators.uncertain import Uncertain
from jaxenc.sampling.numerics import bucket, log_trapezoid, power_of_two_within
from jaxenc.trees import map_arrays

NEVER = -1e30  # the log density beyond a bound
BOUND_WIDTH = 1e-7  # the grid closes in on a bound to this share of a member's width or range
MOST_VALUES = 2**26  # in the registers of one launch
CACHED_VALUES = 2**20  # on a CPU


class Rule(NamedTuple):
    nodes: int  # for the variance
    points: int  # for each member
    reach: float  # tails are followed down to exp(-reach)
    dtype: Any


# A batch starts with the first. A single analysis, whose time is overhead, starts with the second.
RULES = (
    Rule(9, 7, 8.0, np.float32),
    Rule(13, 11, 12.5, np.float64),
    Rule(32, 48, 22.0, np.float64),
    Rule(96, 128, 30.0, np.float64),
    Rule(640, 192, 40.0, np.float64),
)
COMPILED_RULES = RULES[:2]  # the others are needed too seldom to repay compiling


class Program(NamedTuple):
    """An order as arrays, perhaps padded with copies of its first member."""

    below: Any
    down_sets: Any
    real: Any
    bounds: Any  # (2, members) on the family's scale, if there are any
    steps: Any
    length: Any
    descending: Any


def integrate_order(family: Family, order: Order, precision: float) -> Mass | None:
    """None if the order has bounds that the family cannot take."""
    if order.is_bounded and not offers(family, Linked):
        return None
    size = size_of(family)
    log, error = np.full(size, np.nan), np.full(size, np.inf)
    pending = np.arange(size)
    # Heavy tails give several peaks, on which two coarse grids can agree by chance.
    first = 2 if getattr(family, "has_heavy_tails", False) else size == 1 or order.is_bounded
    for rule in RULES[first:]:
        compiled = size >= COMPILED_FROM and rule in COMPILED_RULES
        estimate = _apply(rule, take(family, pending), order, compiled)
        if estimate is None:
            break
        log[pending], error[pending] = estimate
        if not len(pending := pending[~(error[pending] <= precision)]):
            break
    error[~(error < 0.5)] = np.inf  # so large an estimate means that a peak may have been missed
    log = log if order.equalities else np.minimum(log, 0.0)
    return Mass.of(Uncertain.with_error(log, error), Method.QUADRATURE)


def _apply(rule: Rule, family: Any, order: Order, compiled: bool) -> tuple[Floats, Floats] | None:
    """None if the rule would take too much memory."""
    program, index = _as_arrays(order, family, compiled)
    used = max(int(program.steps[:, 3].max()) + 1, len(index))
    registers = (bucket(used) if compiled else used) + 1
    members = max(len(index), 4 if rule == RULES[0] else 6)
    points = rule.points * members * (4 if order.is_bounded else 1) | 1  # odd, so that it halves
    values = registers * points * (rule.nodes if getattr(family, "is_mixed", False) else 1)
    if values > MOST_VALUES and rule not in COMPILED_RULES:
        return None

    room = MOST_VALUES if compiled and jax_library().width() > 1 else CACHED_VALUES
    most_lanes = (4 * COMPILED_FROM if rule == RULES[0] else 64) if compiled else size_of(family)
    lanes = min(power_of_two_within(room / values), most_lanes)
    sizes = {"rule": rule, "points": points, "registers": registers}
    return in_lanes(
        lambda items: run(_integrate, compiled, items, program, **sizes),
        lanes,
        family.members(index),
    )


def _as_arrays(order: Order, family: Any, padded: bool) -> tuple[Program, np.ndarray]:
    """The program, and its members' positions. Padding lets many orders share compiled code."""
    count = len(order.variables)
    size = bucket(count) if padded else count
    real = np.arange(size) < count
    index = np.arange(size) * real
    steps = np.array(order.steps, np.int32)
    down_sets = None if order.down_sets is None else order.down_sets[:, index]
    if padded:
        steps = np.resize(steps, (bucket(max(len(steps), 4 * size)), 4))
        if down_sets is not None:
            down_sets = np.resize(down_sets, (bucket(max(len(down_sets), 3 * size)), size))
    bounds = np.stack([order.lower, order.upper])[:, index]
    program = Program(
        order.below[np.ix_(index, index)],
        down_sets,
        real,
        family.link(bounds) if order.is_bounded else None,
        steps,
        len(order.steps),
        order.descending,
    )
    return program, index


def _integrate(family: Family, program: Program, rule: Rule, points: int, registers: int) -> tuple:
    """The log mass of each item, and its error, from a grid of every other point."""
    xp, project = library_of(program.below), partial(isotonic, *program[:3])
    layout = items_last(family).layout(project, rule.nodes, rule.reach)
    x, fine_enough = graded_grid(points, *_windows(layout, program, rule.dtype))
    x = xp.where(program.descending, x[::-1], x)[:, None]

    density = map_arrays(lambda part: part[:, None].astype(rule.dtype), layout.density)
    logs = density.log_density(x)
    if program.bounds is not None:
        lower, upper = program.bounds[..., None, None, None]
        logs = xp.where((x > lower) & (x < upper), logs, NEVER)

    def given_variance(logs: Any, x: Any) -> Any:
        spare = xp.zeros((registers - len(logs), *logs.shape[1:]), logs.dtype)
        start, gaps = xp.concatenate([logs, spare]), abs(xp.diff(x, axis=0))
        return recursion.run(program.steps, program.length, start, gaps).astype(np.float64)

    checked = slice(1, None, 3) if logs.shape[2] > 1 else slice(None)
    fine, coarse = given_variance(logs, x), given_variance(logs[:, ::2, checked], x[::2])
    terms = fine + layout.log_weights
    log, mixing_error = log_trapezoid(terms)
    shares = xp.exp(terms[checked] - terms[checked].max(axis=0))
    grid_error = xp.sum(shares * abs(fine[checked] - coarse), axis=0) / shares.sum(axis=0) / 5
    rounding = np.finfo(rule.dtype).eps * (8 * abs(log) + layout.cancelling)
    error = grid_error + mixing_error + layout.weight_error + rounding + np.exp(-rule.reach)
    merged = program.real & xp.tril(program.below & program.below.T, -1).any(axis=1)
    return log - merged.sum() * xp.log(layout.unit), xp.where(fine_enough, error, np.inf)


def _windows(layout: Layout, program: Program, dtype: Any) -> list[Any]:
    """The arguments of `graded_grid`. A bound is a window too, since it cuts a density off."""
    centres, widths, real = layout.centres, layout.widths, program.real[:, None, None]
    xp = library_of(centres)
    shares = xp.broadcast_to(real / centres.shape[1], centres.shape)
    lowest, highest = layout.lowest.min(axis=0), layout.highest.max(axis=0)
    if program.bounds is not None:
        edges = xp.broadcast_to(program.bounds.T[..., None], (len(real), 2, len(lowest)))
        finite = xp.isfinite(edges) & real
        edges = xp.where(finite, edges, centres[:, :1])
        span = xp.max(layout.highest - layout.lowest, axis=0) / 2
        lowest = xp.minimum(lowest, edges.min(axis=(0, 1)) - span)
        highest = xp.maximum(highest, edges.max(axis=(0, 1)) + span)
        centres = xp.concatenate([centres, edges], axis=1)
        apart = abs(edges[:, :, None, None] - edges)
        nearest = xp.where((apart > 0) & finite, apart, np.inf).min(axis=(2, 3))
        sharp = BOUND_WIDTH * xp.minimum(widths[:, :1], nearest)
        widths = xp.concatenate([widths, xp.maximum(sharp, 1e-13 * abs(edges))], axis=1)
        shares = xp.concatenate([shares, finite], axis=1)
    flat = [part.reshape(-1, part.shape[-1]) for part in (centres, widths, shares)]
    return [part.astype(dtype) for part in (*flat, lowest, highest)]
