"""Masses that need no numerical integration."""

import math
from typing import Any

import numpy as np

from jaxenc.arrays import Floats
from jaxenc.batch import size_of
from jaxenc.distributions.base import Exchangeable, offers
from jaxenc.distributions.gaussian import Gaussian
from jaxenc.estimators.base import Mass
from jaxenc.estimators.orders.poset import Order
from jaxenc.estimators.rows import Rows
from jaxenc.hypotheses.region import Constraint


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
    """Equalities with at most one bound or range besides, or a few bounds through the mean."""
    rows = Rows.of(constraints, equalities, distribution.latent_size)
    if len(rows.matrix) > rows.equalities + (1 if equalities else 3):
        return None
    mean = distribution.mean @ rows.matrix.T
    covariance = rows.matrix @ distribution.covariance @ rows.matrix.T
    if len(rows.matrix) > rows.equalities + 1:
        return _centred_orthant(rows, mean, covariance)
    root = np.linalg.cholesky(covariance)
    log = np.zeros(len(mean))
    for row, (lower, upper) in enumerate(zip(rows.lower, rows.upper, strict=True)):
        deviation = root[:, row, row]
        low, high = (lower - mean[:, row]) / deviation, (upper - mean[:, row]) / deviation
        if row < rows.equalities:
            log -= low**2 / 2 + np.log(math.sqrt(2 * math.pi) * deviation)
            mean += root[:, :, row] * low[:, None]
        else:
            log += log_normal_interval(low, high)
    return Mass.exact(log)


def _centred_orthant(rows: Rows, mean: Floats, covariance: Floats) -> Mass | None:
    """Sheppard's formula, for two or three rows. It loses the digits of a very thin wedge."""
    scales = np.sqrt(covariance.diagonal(axis1=1, axis2=2))
    if np.isfinite(rows.upper).any() or not (abs(mean - rows.lower) < 1e-10 * scales).all():
        return None
    pairs = np.triu(covariance / scales[:, None] / scales[..., None], 1).clip(-1, 1)
    mass = (1 + 2 / np.pi * np.arcsin(pairs).sum(axis=(1, 2))) / 2 ** len(rows.lower)
    return Mass.exact(np.log(mass)) if mass.min() > 1e-4 and abs(pairs).max() < 1 - 1e-6 else None


def log_normal_interval(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    from scipy.special import log_ndtr

    # Mirrored into the lower half, the two tails keep their digits.
    near, far = log_ndtr(np.minimum(high, -low)), log_ndtr(np.minimum(low, -high))
    return near + np.log1p(-np.exp(far - near))
