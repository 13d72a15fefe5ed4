"""The cheapest way to integrate a batch of densities on the line to a given precision."""

import pickle
from collections.abc import Callable
from functools import lru_cache, partial

import numpy as np

from jaxenc.arrays import Floats, run
from jaxenc.batch import concatenate, in_lanes, repeat, take
from jaxenc.estimators.line import FINE, QUICK, Integrals, LineDensity, Rule, integrate_by
from jaxenc.trees import arrays_in

TILE = 64  # knots that are integrated together, and remembered
KNOTS_PER_UNIT = 12


def integrate(density: LineDensity, cuts: Floats, precision: float) -> Integrals:
    """`cuts` is (items, cuts), sorted, and includes 0. A large batch tries a shortcut first."""
    if len(cuts) == 1:
        return _remembered(density, cuts)
    if len(cuts) < QUICK.lanes:
        return _finely(density, cuts)
    curve = density.curve()
    result = (curve and _interpolate(*curve, cuts[:1])) or _apply(QUICK, density, cuts)
    if (rough := result.error > precision).any():
        items = np.flatnonzero(rough.any(axis=1))
        for whole, part in zip(result, _finely(*take((density, cuts), items)), strict=True):
            whole[items] = part
    return result


def _apply(rule: Rule, density: LineDensity, cuts: Floats) -> Integrals:
    kernel = partial(run, integrate_by, rule is QUICK, rule=rule)
    lanes = rule.lanes if rule is QUICK else min(rule.lanes, len(cuts))
    return in_lanes(kernel, lanes, density, cuts)


def _finely(density: LineDensity, cuts: Floats) -> Integrals:
    """Equal items, such as the priors of many data sets with a few designs, are done once."""
    rows = np.column_stack(arrays_in((density, cuts)))
    _, distinct, same_as = np.unique(rows, return_index=True, return_inverse=True, axis=0)
    return take(_apply(FINE, *take((density, cuts), distinct)), same_as.ravel())


def _remembered(density: LineDensity, cuts: Floats) -> Integrals:
    """Every block of a study brings the same prior, and much the same knots."""
    return _from_bytes(pickle.dumps((density, cuts)))


@lru_cache(maxsize=512)
def _from_bytes(problem: bytes) -> Integrals:
    return _apply(FINE, *pickle.loads(problem))


def _interpolate(
    positions: Floats, density_at: Callable[[Floats], LineDensity], cuts: Floats
) -> Integrals | None:
    """Cubics between fixed knots on the curve; None if that would take too many knots."""
    positions = positions * KNOTS_PER_UNIT
    first, last = np.floor((positions.min() - 2) / TILE), np.floor((positions.max() + 3) / TILE)
    if not (last - first + 1) * TILE <= len(positions) / 2:
        return None
    tiles = (TILE * tile + np.arange(TILE) for tile in np.arange(first, last + 1))
    exact = concatenate(
        [_remembered(density_at(tile / KNOTS_PER_UNIT), repeat(cuts, TILE)) for tile in tiles]
    )
    values = np.vstack([exact.log_mass.T, exact.log_density.T])
    if not np.isfinite(values).all():
        return None

    # Step i runs from knot i + 2 to the next, and has two more knots on either side.
    before, start, end, after = (values[:, shift : shift - 5] for shift in (1, 2, 3, 4))
    cubic = (after - before) / 6 + (start - end) / 2
    square = (before + end) / 2 - start
    fourth = np.abs(np.diff(values, 4)).max(0)
    errors = np.maximum(exact.error.T[:, 2:-3], exact.error.T[:, 3:-2])
    errors += 3 / 128 * np.maximum(fourth[:-1], fourth[1:])

    knot = np.floor(positions)
    step, offset = (knot - TILE * first - 2).astype(np.intp), positions - knot
    result = cubic.take(step, 1)
    for coefficient in (square, end - start - square - cubic, start):
        result = result * offset + coefficient.take(step, 1)
    return Integrals(result[: len(errors)].T, errors.take(step, 1).T, result[len(errors) :].T)
