"""Masses that have a formula, or all but."""

import math
from typing import Any

import numpy as np

from jaxenc.arrays import Floats
from jaxenc.batch import size_of
from jaxenc.distributions.base import Exchangeable, offers
from jaxenc.distributions.gaussian import Gaussian
from jaxenc.estimators.base import Mass, Method
from jaxenc.estimators.orders.poset import Order
from jaxenc.estimators.rows import Rows
from jaxenc.estimators.uncertain import Uncertain
from jaxenc.hypotheses.region import Constraint

_TURNS = [0, 1, 2], [1, 2, 0], [2, 0, 1]
# Gauss-Legendre rules of 32 and 16 nodes on (0, 1), with a row of weights for each.
_RULES = [np.polynomial.legendre.leggauss(count) for count in (32, 16)]
_NODES = (np.concatenate([nodes for nodes, _ in _RULES]) + 1) / 2
_WEIGHTS = np.repeat(np.eye(2), (32, 16), axis=1) * np.hstack([each for _, each in _RULES]) / 2


def by_symmetry(distribution: Any, order: Order | None) -> Mass | None:
    """An order on exchangeable variables has the share of all their rankings that obey it."""
    if order is None or order.equalities or order.is_bounded:
        return None
    if not (offers(distribution, Exchangeable) and distribution.is_exchangeable(order.variables)):
        return None
    return Mass.exact(np.full(size_of(distribution), order.log_symmetric_mass()))


def under_normal(
    distribution: Gaussian, constraints: tuple[Constraint, ...], equalities: tuple[Constraint, ...]
) -> Mass | None:
    """Equalities with at most one range, or three bounds, besides."""
    rows = Rows.of(constraints, equalities, distribution.latent_size)
    fixed, free = rows.equalities, len(rows.matrix) - rows.equalities
    if free > 3 or (free > 1 and np.isfinite(rows.upper[fixed:]).any()):
        return None
    mean = distribution.mean @ rows.matrix.T
    covariance = rows.matrix @ distribution.covariance @ rows.matrix.T
    log = np.zeros(len(mean))
    for row, value in enumerate(rows.lower[:fixed]):
        gap, variance = value - mean[:, row], covariance[:, row, row]
        log -= (gap * (gap / variance) + np.log(2 * math.pi * variance)) / 2
        slopes = covariance[:, row] / variance[:, None]
        mean = mean + slopes * gap[:, None]
        covariance = covariance - slopes[:, :, None] * covariance[:, None, row]
    scales = np.sqrt(covariance.diagonal(axis1=1, axis2=2)[:, fixed:])
    low, high = ((bounds - mean)[:, fixed:] / scales for bounds in (rows.lower, rows.upper))
    if free < 2:
        return Mass.exact(log + log_normal_interval(low, high).sum(axis=1) if free else log)
    correlations = covariance[:, fixed:, fixed:] / scales[:, None] / scales[..., None]
    share = _orthant(-low, correlations)
    return None if share is None else Mass.of(Uncertain(log) + share, Method.QUADRATURE)


def _orthant(limits: Floats, correlations: Floats) -> Uncertain | None:
    """The log mass below two or three limits, by Plackett's (1954) identity.

    It integrates the change in mass as all the correlations grow from 0 in proportion. Nearly
    dependent rows and small masses, for which that loses its digits, are left to tilting.
    """
    from scipy.special import ndtr

    if not np.linalg.det(correlations).min() > 1e-3:
        return None
    if limits.shape[1] == 2:  # a third row that always holds
        limits = np.column_stack([limits, np.full(len(limits), 50.0)])
        correlations = np.pad(correlations, ((0, 0), (0, 1), (0, 1)))
    # Each pair (a, b) in turn, with c the other row.
    a, b, c = (limits.clip(-50, 50)[:, turn, None] for turn in _TURNS)
    pairs = [correlations[:, _TURNS[i], _TURNS[j], None] for i, j in ((0, 1), (0, 2), (1, 2))]
    ab, ac, bc = (pair * (1 - _NODES**2) for pair in pairs)
    rest = 1 - ab**2
    from_a, from_b = (ac - ab * bc) / rest, (bc - ab * ac) / rest
    other = ndtr((c - from_a * a - from_b * b) / np.sqrt(1 - from_a * ac - from_b * bc))
    density = np.exp((2 * ab * a * b - a**2 - b**2) / (2 * rest)) / (2 * np.pi * np.sqrt(rest))
    fine, coarse = _WEIGHTS @ np.sum(pairs[0] * density * other * 2 * _NODES, axis=1).T
    mass = ndtr(limits).prod(axis=1) + fine
    error = abs(fine - coarse) + 1e-14
    return Uncertain.with_error(np.log(mass), error / mass) if mass.min() > 1e-8 else None


def log_normal_interval(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    from scipy.special import log_ndtr

    # Mirrored into the lower half, the two tails keep their digits.
    near, far = log_ndtr(np.minimum(high, -low)), log_ndtr(np.minimum(low, -high))
    return near + np.log1p(-np.exp(far - near))
