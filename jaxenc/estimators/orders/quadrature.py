"""An order's mass by quadrature, on finer and finer grids until its error is small enough."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxenc.batch import in_lanes, size_of, take
from jaxenc.distributions.families import Family, Layout, Linked
from jaxenc.estimators.base import Mass, Method
from jaxenc.estimators.orders import recursion
from jaxenc.estimators.orders.grid import graded_grid, isotonic
from jaxenc.estimators.orders.poset import Order
from jaxenc.estimators.uncertain import Uncertain
from jaxenc.sampling.numerics import bucket, log_trapezoid

NEVER = -1e30  # the log density beyond a bound
BOUND_WIDTH = 1e-7  # the grid closes in on a bound to this share of a member's width
MOST_VALUES = 2**26  # in the registers of one launch


class Rule(NamedTuple):
    nodes: int  # for the variance
    points: int  # for each member
    reach: float  # tails are followed down to exp(-reach)
    dtype: Any


# A large batch starts with the first, and a single analysis, whose time is overhead, with the next.
RULES = (
    Rule(10, 8, 9.0, np.float32),
    Rule(24, 32, 20.0, np.float64),
    Rule(64, 128, 30.0, np.float64),
    Rule(512, 256, 40.0, np.float64),
)


class Program(NamedTuple):
    """An order as arrays, padded with copies of its first member."""

    below: Any
    real: Any
    bounds: Any  # (2, members) on the family's scale, if there are any
    steps: Any
    length: Any
    descending: Any


def integrate_order(family: Family, order: Order, precision: float) -> Mass | None:
    """None if the order has bounds that the family cannot take."""
    count = len(order.variables)
    index = np.arange(bucket(count)) * (np.arange(bucket(count)) < count)
    bounds = None
    if order.is_bounded:
        if not isinstance(family, Linked):
            return None
        bounds = family.link(np.stack([order.lower, order.upper])[:, index])
    steps = np.zeros((4 * len(index) * bucket(len(order.steps) // len(index)), 4), np.int32)
    steps[: len(order.steps)] = order.steps
    program = Program(
        order.below[np.ix_(index, index)],
        np.arange(len(index)) < count,
        bounds,
        steps,
        len(order.steps),
        order.descending,
    )
    spare = max(int(steps[:, 3].max()) + 1 - len(index), 0)
    registers = len(index) + (spare and bucket(spare)) + 1
    family = family.members(index)

    size = size_of(family)
    log, error = np.full(size, np.nan), np.full(size, np.inf)
    pending = np.arange(size)
    for rule in RULES[size < 16 or order.is_bounded :]:
        points = rule.points * len(index) * (4 if order.is_bounded else 1) + 1
        values = registers * points * rule.nodes
        if values > MOST_VALUES and np.isfinite(log).any():
            break
        lanes = 1 if size < 16 else _lanes(values)
        kernel = partial(_integrate, program=program, rule=rule, points=points, registers=registers)
        log[pending], error[pending] = in_lanes(kernel, lanes, take(family, pending))
        pending = pending[~(error[pending] <= precision)]
        if not len(pending):
            break
    error[np.isnan(error)] = np.inf
    log = log if order.equalities else np.minimum(log, 0.0)
    return Mass.of(Uncertain.with_error(log, error), Method.QUADRATURE)


def _lanes(values: int) -> int:
    room = 2**20 if jax.default_backend() == "cpu" else MOST_VALUES
    return 1 << (max(room // values, 1).bit_length() - 1)


@partial(jax.jit, static_argnames=("rule", "points", "registers"))
def _integrate(
    family: Family, program: Program, rule: Rule, points: int, registers: int
) -> tuple[Array, Array]:
    """The log mass of each lane, and its error, from comparing with every other point."""
    project = partial(isotonic, program.below, program.real)
    layout = jax.vmap(lambda one: one.layout(project, rule.nodes, rule.reach), out_axes=-1)(family)
    bounds = None if program.bounds is None else program.bounds[..., None]
    x, fine_enough = graded_grid(*_windows(layout, program.real, bounds, rule.dtype), points)
    x = jnp.where(program.descending, x[::-1], x)[:, None]

    density = jax.tree.map(lambda part: part[:, None].astype(rule.dtype), layout.density)
    logs = density.log_density(x)
    if bounds is not None:
        lower, upper = bounds[:, :, None, None]
        logs = jnp.where((x > lower) & (x < upper), logs, NEVER)
    logs = jnp.pad(logs, [(0, registers - len(logs)), (0, 0), (0, 0), (0, 0)])

    def total(every: int) -> tuple[Array, Array]:
        gaps = jnp.abs(jnp.diff(x[::every], axis=0))
        given = recursion.run(program.steps, program.length, logs[:, ::every], gaps)
        return log_trapezoid(given + layout.log_weights)

    (fine, mixing_error), (coarse, _) = total(1), total(2)
    rounding = 8 * jnp.finfo(rule.dtype).eps * jnp.abs(fine) + 1e-6
    error = jnp.abs(fine - coarse) / 6 + mixing_error + layout.weight_error + rounding
    equalities = jnp.sum(program.real & jnp.tril(program.below & program.below.T, -1).any(axis=1))
    return fine - equalities * jnp.log(layout.unit), jnp.where(fine_enough, error, jnp.inf)


def _windows(layout: Layout, real: Array, bounds: Array | None, dtype: Any) -> list[Array]:
    """The arguments of `graded_grid`. A bound is a window too, since it cuts a density off."""
    centres, widths = layout.centres, layout.widths
    shares = jnp.broadcast_to(real[:, None, None] / centres.shape[1], centres.shape)
    lowest, highest = layout.lowest.min(axis=0), layout.highest.max(axis=0)
    if bounds is not None:
        edges = jnp.broadcast_to(bounds.swapaxes(0, 1), (len(real), 2, len(lowest)))
        finite = jnp.isfinite(edges) & real[:, None, None]
        edges = jnp.where(finite, edges, centres[:, :1])
        span = jnp.max(layout.highest - layout.lowest, axis=0) / 2
        lowest = jnp.minimum(lowest, edges.min(axis=(0, 1)) - span)
        highest = jnp.maximum(highest, edges.max(axis=(0, 1)) + span)
        centres = jnp.concatenate([centres, edges], axis=1)
        widths = jnp.concatenate([widths, BOUND_WIDTH * widths[:, jnp.zeros(2, int)]], axis=1)
        shares = jnp.concatenate([shares, finite], axis=1)
    flat = [part.reshape(-1, part.shape[-1]) for part in (centres, widths, shares)]
    return [part.astype(dtype) for part in (*flat, lowest, highest)]
