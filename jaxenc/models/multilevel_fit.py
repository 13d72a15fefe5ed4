"""The mode and curvature of the variances' posterior, by Fisher scoring on the host.

With a flat prior this is REML. The derivatives are in closed form, so nothing is compiled. V moves
along its principal axes: each axis's variance given the longer ones, and its slopes on those. No
choice of units affects such steps, and they can turn a V that is nearly singular.
"""

from typing import NamedTuple

import numpy as np

from jaxenc.arrays import Floats
from jaxenc.batch import put, take
from jaxenc.sampling.multilevel import Data, Patterns, Prior, Subjects

MOST_STEPS = 100
TOLERANCE = 1e-7  # the gain in log density that a step promises, below which the search ends
NUDGE = 1e-2  # in standard deviations, for differences
SHRINK = 0.05  # the most that a step may shrink a variance by


class Fit(NamedTuple):
    """All that is known at one value of the variances.

    Derivatives are in log sigma^2, then by rows in the lower triangle of slopes and log variances.
    """

    residual: Floats  # sigma^2
    root: Floats  # L: the principal axes of V, longest first
    log_density: Floats
    gradient: Floats
    information: Floats  # the data's part of the curvature
    curvature: Floats
    mean: Floats  # of the coefficients
    covariance: Floats
    # (q, q): how many subjects' worth of information on each effect the coefficients leave.
    informed: Floats

    @property
    def random(self) -> Floats:
        return self.root @ self.root.mT

    @property
    def log_mass(self) -> Floats:
        """Of the posterior hereabouts, by Laplace's approximation."""
        return self.log_density - np.linalg.slogdet(self.curvature).logabsdet / 2


def find_mode(
    data: Data, prior: Prior, residual: Floats, random: Floats, *, newton: bool = False
) -> Fit:
    """Climb from sigma^2 and V. Each item stops by itself, whatever else is in the batch.

    Scoring uses the curvature of data that are typical of the model. With `newton` it is measured.
    """
    measure = _observed if newton else evaluate
    fit = measure(data, prior, residual, random)
    length = np.ones(len(residual))
    for _ in range(MOST_STEPS):
        step = length[:, None] * np.linalg.solve(fit.curvature, fit.gradient[..., None])[..., 0]
        items = np.flatnonzero(np.sum(step * fit.gradient, axis=1) > TOLERANCE)
        if not len(items):
            break
        residual, root = _moved(take(fit, items), step[items])
        climbing = (data, prior) if len(items) == len(length) else take((data, prior), items)
        trial = measure(*climbing, residual, root @ root.mT)
        better = trial.log_density > fit.log_density[items]
        length[items] = np.where(better, np.minimum(2 * length[items], 1), length[items] / 2)
        fit = put(fit, items[better], take(trial, better))
    return fit


def evaluate(data: Data, prior: Prior, residual: Floats, random: Floats) -> Fit:
    variances, axes = np.linalg.eigh(random)
    variances = np.maximum(variances, 1e-15 * variances[:, -1:])
    return _evaluate_along(data, prior, residual, (axes * np.sqrt(variances)[:, None])[..., ::-1])


def _moved(fit: Fit, step: Floats) -> tuple[Floats, Floats]:
    """sigma^2 and a root of V, after a step."""
    q = fit.root.shape[-1]
    triangle = np.zeros_like(fit.root)
    triangle[:, *np.tril_indices(q)] = step[:, 1:]
    growth = np.maximum(1 + triangle.diagonal(axis1=1, axis2=2), SHRINK)[:, None]
    root = fit.root @ (np.tril(triangle, -1) + np.eye(q)) * np.sqrt(growth)
    return fit.residual * np.maximum(1 + step[:, 0], SHRINK), root


def _observed(data: Data, prior: Prior, residual: Floats, random: Floats) -> Fit:
    """As `evaluate`, with the curvature from central differences of the gradient."""
    fit = evaluate(data, prior, residual, random)
    whitening = np.linalg.inv(np.linalg.cholesky(fit.curvature))

    def gradient(step: Floats) -> Floats:
        return _evaluate_along(data, prior, *_moved(fit, step)).gradient

    changes = [gradient(-step) - gradient(step) for step in NUDGE * whitening.swapaxes(0, 1)]
    relative = whitening @ np.stack(changes, axis=-1) / (2 * NUDGE)
    sizes, axes = np.linalg.eigh(relative + relative.mT)
    root = np.linalg.solve(whitening, axes) * np.sqrt(np.abs(sizes / 2).clip(1e-8))[:, None]
    return fit._replace(curvature=root @ root.mT)


def _evaluate_along(data: Data, prior: Prior, residual: Floats, root: Floats) -> Fit:
    units = data.patterns or data.subjects
    count, q, inverse_root = units.count[..., None, None], root.shape[-1], np.linalg.inv(root)

    # Q'y has covariance sigma^2 / weights.
    spread = units.design @ (root / np.sqrt(residual)[:, None, None])[:, None]
    weights = np.linalg.inv(np.eye(q) + spread @ spread.mT)
    likelihood = (data.within + _weighted_squares(units, weights)) / residual[:, None, None]
    squares = likelihood + prior.coefficients
    covariance = np.linalg.inv(squares[:, :-1, :-1])
    mean = (covariance @ squares[:, :-1, -1:])[..., 0]
    contrast = np.column_stack([-mean, np.ones(len(mean))])
    best = contrast[:, :, None] * contrast[:, None]
    doubt = np.pad(covariance, ((0, 0), (0, 1), (0, 1)))
    random_scale = inverse_root @ prior.random_scale @ inverse_root.mT
    log_density = -0.5 * (
        (data.n + prior.df) * np.log(residual)
        - np.sum(units.count * np.linalg.slogdet(weights).logabsdet, axis=1)
        - np.linalg.slogdet(covariance).logabsdet
        + _inner(squares, best)
        + prior.df * prior.scale / residual
        + prior.random_df * 2 * np.linalg.slogdet(root).logabsdet
        + np.linalg.trace(random_scale)
    )

    # Each score is the weighted residuals' expected square, less what these variances imply.
    weighted = weights @ spread
    reliability = spread.mT @ weighted
    implied = np.sum(count * reliability, axis=1)
    absorbed = _residual_squares(units, doubt / residual[:, None, None])
    found = _residual_squares(units, best / residual[:, None, None]) + absorbed
    score = (np.sum(weighted.mT @ found @ weighted, axis=1) - implied) / 2
    # Scaling all variances together has a simple score, and sigma^2's is the rest of it.
    residual_score = (_inner(likelihood, best + doubt) - data.n) / 2 - np.linalg.trace(score)
    directions = _symmetric_basis(q)
    random_score = score + (random_scale - prior.random_df[:, None, None] * np.eye(q)) / 2
    gradient = np.column_stack(
        [
            residual_score + prior.df * (prior.scale / residual - 1) / 2,
            np.tensordot(random_score, directions, ([1, 2], [1, 2])),
        ]
    )

    # Where the data press a variance against its prior, the pressure adds to the curvature.
    slopes, axes = np.linalg.eigh(score)
    pressure = axes * np.maximum(-slopes, 0)[:, None] @ axes.mT
    information = _information(data.n, count, weights, weighted, reliability)
    curvature = information.copy()
    curvature[:, 0, 0] += prior.df * prior.scale / residual / 2 + np.maximum(-residual_score, 0)
    curvature[:, 1:, 1:] += _added_curvature(random_scale, pressure)
    curvature += 1e-12 * np.eye(gradient.shape[1]) * (1e-12 + curvature)
    informed = implied - np.sum(weighted.mT @ absorbed @ weighted, axis=1)
    return Fit(
        residual, root, log_density, gradient, information, curvature, mean, covariance, informed
    )


def rough_variances(data: Data, coefficients: Floats) -> tuple[Floats, Floats]:
    """A sigma^2 and a V, each large enough to explain what some coefficients leave over."""
    contrast = np.column_stack([-coefficients, np.ones(len(coefficients))])
    square = contrast[:, :, None] * contrast[:, None]
    between = _residual_squares(data.patterns or data.subjects, square).sum(axis=1)
    within, q = _inner(data.within, square), between.shape[-1]
    df = data.n - np.count_nonzero(data.subjects.design.diagonal(axis1=2, axis2=3), axis=(1, 2))
    residual = np.where(df > 0, within / np.maximum(df, 1), np.linalg.trace(between) / data.n)
    random = between / data.subjects.count.sum(axis=1)[:, None, None]
    return residual, random + residual[:, None, None] * np.eye(q)


def _symmetric_basis(q: int) -> Floats:
    """A symmetric matrix for each element of the lower triangle, by rows."""
    rows, columns = np.tril_indices(q)
    basis = np.zeros((len(rows), q, q))
    basis[np.arange(len(rows)), rows, columns] = basis[np.arange(len(rows)), columns, rows] = 1
    return basis


def _information(
    n: Floats, count: Floats, weights: Floats, weighted: Floats, reliability: Floats
) -> Floats:
    items, units, q, _ = weights.shape
    directions = _symmetric_basis(q).reshape(-1, q * q)
    flat = reliability.reshape(items, units, q * q)
    pairs = ((count[..., 0] * flat).mT @ flat).reshape(items, q, q, q, q).swapaxes(2, 3)
    mixed = np.sum(count * (weighted.mT @ weighted), axis=1).reshape(items, q * q) @ directions.T
    information = np.empty((items, len(directions) + 1, len(directions) + 1))
    information[:, 0, 0] = n + np.sum(count * (weights**2 - np.eye(q)), axis=(1, 2, 3))
    information[:, 0, 1:] = information[:, 1:, 0] = mixed
    information[:, 1:, 1:] = directions @ pairs.reshape(items, q * q, q * q) @ directions.T
    return information / 2


def _added_curvature(random_scale: Floats, pressure: Floats) -> Floats:
    """The prior ties the slopes of one row together, and the pressure those of one column."""
    rows, columns = np.tril_indices(pressure.shape[-1])
    in_rows = (rows[:, None] == rows) * random_scale[:, columns[:, None], columns]
    in_columns = (columns[:, None] == columns) * pressure[:, rows[:, None], rows]
    is_slope = rows > columns
    weights = np.outer(is_slope, is_slope) + np.diag(~is_slope) / 2
    return weights * (in_rows + 2 * in_columns)


def _weighted_squares(units: Subjects | Patterns, weights: Floats) -> Floats:
    """The sum over subjects of between' weights between."""
    items, size = len(weights), units[-1].shape[-1]
    if isinstance(units, Patterns):
        total = weights.reshape(items, 1, -1) @ units.products.reshape(items, -1, size * size)
        return total.reshape(items, size, size)
    rows = units.between.reshape(items, -1, size)
    return rows.mT @ (weights @ units.between).reshape(rows.shape)


def _residual_squares(units: Subjects | Patterns, moment: Floats) -> Floats:
    """between moment between', for each subject or summed in each pattern."""
    items, size, _ = moment.shape
    if isinstance(units, Patterns):
        total = units.products.reshape(items, -1, size * size) @ moment.reshape(items, -1, 1)
        return total.reshape(units.design.shape)
    rows = units.between.reshape(items, -1, size)
    return (rows @ moment).reshape(units.between.shape) @ units.between.mT


def _inner(left: Floats, right: Floats) -> Floats:
    return np.sum(left * right, axis=(1, 2))
