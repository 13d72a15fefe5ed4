"""The statistics of a batch of multilevel data sets: cross-products, REML estimates and faults."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from jaxenc.arrays import Floats
from jaxenc.models.multilevel_fit import Fit, evaluate, find_mode, rough_variances
from jaxenc.models.multilevel_products import Units, cross_products, pooled
from jaxenc.sampling.multilevel import Data, Prior, Subjects
from jaxenc.trees import map_arrays

BARRIER = 1e-4  # an inverse Wishart scale, in residual variances, that keeps REML's V invertible
SINGULAR = 1e-9  # of an information matrix that is of order 1 where all is well


class Fault(IntEnum):
    """Why a data set cannot be analysed. Each is looked for only if those before it are absent."""

    NONE = 0
    FEW_SUBJECTS = 1
    COLLINEAR_FIXED = 2
    EXACT_FIT = 3
    COLLINEAR_RANDOM = 4
    NO_RESIDUAL = 5
    UNIDENTIFIED = 6
    ABSORBED = 7


class Statistics(NamedTuple):
    """All in orthonormal units. An item with a fault holds harmless stand-ins."""

    data: Data  # not pooled, so that shapes do not depend on drop-out
    units: Units
    fault: NDArray[np.int64]
    coefficients: Floats
    covariance: Floats
    residual: Floats
    random: Floats  # positive definite
    fewest_subjects: Floats  # a lower bound on the subjects that inform any one random effect

    def estimates(self) -> tuple[Floats, Floats]:
        """The coefficients and their standard errors, in the user's units."""
        origin, basis, *_ = self.units
        variances = np.sum(basis @ self.covariance * basis, axis=-1)
        return origin + (basis @ self.coefficients[..., None])[..., 0], np.sqrt(variances)

    def variances(self) -> tuple[Floats, Floats]:
        """sigma^2 and V, in the user's units."""
        basis = self.units.random_basis
        random = basis @ self.random @ basis.mT
        return self.residual * self.units.outcome**2, (random + random.mT) / 2

    def unit_variance(self) -> Floats:
        """The variance of one observation, random effects included, averaged over the rows."""
        subjects_per_row = self.data.subjects.count.sum(axis=1) / self.data.n
        total = self.residual + np.linalg.trace(self.random) * subjects_per_row
        return total * self.units.outcome**2


def statistics_of(
    y: ArrayLike,
    fixed: ArrayLike,
    random: ArrayLike,
    subject: ArrayLike,
    observed: ArrayLike = True,
) -> Statistics:
    """The statistics of a batch of data sets, whose shapes do not depend on `observed`.

    `y` is (items, n). The designs `fixed` (n, P) and `random` (n, q), the codes `subject` (n,) from
    0 up, and the mask `observed` (n,) may each have a leading item axis too.
    """
    data, units, dependent = cross_products(y, fixed, random, subject, observed)
    q = data.subjects.design.shape[-1]
    faults = [data.subjects.count.sum(axis=1) <= q, *dependent, _has_no_residual(data)]
    data = pooled(_standing_in(data, np.any(faults, axis=0)))
    faults += _unidentified(data)
    if np.any(faults[-2:]):
        data = pooled(_standing_in(data, np.any(faults, axis=0)))

    fit = _reml(data)
    # A variance below its own standard error at zero is raised to that.
    subjects = data.subjects.count.sum(axis=1)
    variances, axes = np.linalg.eigh(fit.random)
    variances = np.maximum(variances, (fit.residual * np.sqrt(2 / subjects))[:, None])
    return Statistics(
        data._replace(patterns=None),
        units,
        np.select(faults, list(Fault)[1:]),
        fit.mean,
        fit.covariance,
        fit.residual,
        axes * variances[:, None] @ axes.mT,
        _fewest_subjects(data),
    )


def _reml(data: Data) -> Fit:
    start = rough_variances(data, np.zeros_like(data.within[:, 0, 1:]))
    flat = _flat_prior(data, BARRIER * start[0])
    # Least squares can be far off where subjects differ much, and the barrier then too high.
    residual, random = rough_variances(data, evaluate(data, flat, *start).mean)
    return find_mode(data, _flat_prior(data, BARRIER * residual), residual, random)


def _flat_prior(data: Data, barrier: Floats) -> Prior:
    zeros, identity = np.zeros_like(data.n), np.eye(data.subjects.design.shape[-1])
    return Prior(0 * data.within, zeros, zeros, zeros, barrier[:, None, None] * identity)


def _has_no_residual(data: Data) -> NDArray[np.bool_]:
    """Whether coefficients and random effects fit every row, though too few to fit anything."""
    sizes, axes = np.linalg.eigh(data.within[:, :-1, :-1])
    varies = sizes > 1e-14 * data.n[:, None]
    explained = (data.within[:, -1:, :-1] @ axes)[:, 0] ** 2 / np.where(varies, sizes, np.inf)
    total = data.within[:, -1, -1]
    effects = np.count_nonzero(data.subjects.design.diagonal(axis1=2, axis2=3), axis=(1, 2))
    spare = data.n > effects + varies.sum(axis=1)
    return spare & (total - explained.sum(axis=1) <= 1e-12 * total + 1e-20 * data.n)


def _unidentified(data: Data) -> list[NDArray[np.bool_]]:
    """Whether the data confuse two variances, and whether the coefficients absorb an effect."""
    ones, identity = np.ones_like(data.n), np.eye(data.subjects.design.shape[-1])
    fit = evaluate(data, _flat_prior(data, ones), ones, ones[:, None, None] * identity)
    least = SINGULAR * data.subjects.count.sum(axis=1)
    return [np.linalg.eigvalsh(matrix)[:, 0] < least for matrix in (fit.information, fit.informed)]


def _fewest_subjects(data: Data) -> Floats:
    """The least eigenvalue of the sum of projections on what each subject's design can see."""
    count, design, _ = data.patterns or data.subjects
    blind = design.diagonal(axis1=2, axis2=3) == 0
    gram = design @ design.mT + blind[..., None] * np.eye(design.shape[-1])
    projections = design.mT @ np.linalg.solve(gram, design)
    return np.linalg.eigvalsh(np.sum(count[..., None, None] * projections, axis=1))[:, 0]


def _standing_in(data: Data, faulty: NDArray[np.bool_]) -> Data:
    """The batch, with its faulty items replaced by data that the linear algebra can take."""
    if not faulty.any():
        return data
    _, width, q, size = data.subjects.between.shape
    harmless = Data(width * (q + size), np.eye(size), Subjects(1, np.eye(q), 0), None)
    return map_arrays(
        lambda new, leaf: np.where(faulty.reshape(-1, *[1] * (leaf.ndim - 1)), new, leaf),
        harmless,
        data._replace(patterns=None),
    )
