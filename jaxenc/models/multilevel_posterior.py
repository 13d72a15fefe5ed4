"""From statistics and a prior to the posterior, laid out around its mode."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from jaxenc.arrays import Floats
from jaxenc.batch import put, take
from jaxenc.distributions.gaussian import Gaussian
from jaxenc.distributions.multilevel import Funnel, MultilevelPosterior
from jaxenc.models.multilevel_fit import Fit, evaluate, find_mode, rough_variances
from jaxenc.models.multilevel_products import pooled
from jaxenc.models.multilevel_statistics import Statistics
from jaxenc.sampling.multilevel import Data, Patterns, Prior, Subjects
from jaxenc.trees import map_arrays

CONFLICT = 3  # standard deviations between an estimate and its prior mean
COLLAPSE = 4  # the factor by which a prior's variance must lie below the data's


def posterior_of(
    statistics: Statistics,
    normal: Gaussian,
    df: Floats,
    scale: Floats,
    random_df: Floats,
    random_scale: Floats | None,
) -> MultilevelPosterior:
    """The prior's fields are batches, in the user's units.

    A `random_scale` of None is the estimate of V, which in those units may be singular to rounding.
    """
    data, units = pooled(statistics.data), statistics.units
    gaps = np.concatenate([units.basis, (normal.mean - units.origin)[..., None]], axis=-1)
    whitened = np.linalg.solve(np.linalg.cholesky(normal.covariance), gaps)
    inverse = np.linalg.inv(units.random_basis)
    prior = Prior(
        whitened.mT @ whitened,
        df,
        scale / units.outcome**2,
        random_df,
        statistics.random if random_scale is None else inverse @ random_scale @ inverse.mT,
    )
    mode, places = _modes(statistics, normal, data, prior)
    funnel = _funnel(mode, data)
    guess_mean, guess_factor = _guess(mode, places, funnel)
    spread = np.sqrt(np.sum(units.basis @ mode.covariance * units.basis, axis=-1))
    return MultilevelPosterior(
        *_standardised(data, prior, mode),
        guess_mean,
        guess_factor,
        np.linalg.inv(guess_factor),
        funnel,
        mode=mode.mean,
        basis=units.basis / spread[..., None],
        scale=spread,
        centre=units.origin + (units.basis @ mode.mean[..., None])[..., 0],
        data_sets=np.full(len(df), len(df)),
    )


def _modes(
    statistics: Statistics, normal: Gaussian, data: Data, prior: Prior
) -> tuple[Fit, list[Fit]]:
    """The heaviest mode, and all the places that may hold some of the posterior."""
    subjects = data.subjects.count.sum(axis=1)[:, None, None]
    random_df = prior.random_df[:, None, None]
    first = find_mode(
        data,
        prior,
        (data.n * statistics.residual + prior.df * prior.scale) / (data.n + prior.df),
        (subjects * statistics.random + prior.random_scale) / (subjects + random_df),
    )
    modes, shoulders = [first], []
    absent = first._replace(log_density=np.full_like(data.n, -np.inf))
    for wanted, residual, random in _collapses(statistics, prior):
        if wanted.any():
            start = take((data, prior, residual, random), wanted)
            modes.append(put(absent, wanted, find_mode(*start)))
            # A start that is no mode may yet lie on a broad shoulder.
            shoulders.append(put(absent, wanted, evaluate(*start)))
    if (wanted := _in_conflict(statistics, normal)).any():
        found = _following_prior(*take((statistics, normal, data, prior), wanted))
        modes.append(put(absent, wanted, found))
    highest = np.argmax(np.nan_to_num([fit.log_mass for fit in modes], nan=-np.inf), axis=0)
    items = np.arange(len(highest))
    mode = map_arrays(lambda *leaves: np.stack(leaves)[highest, items], *modes)
    return mode, modes + shoulders


def _in_conflict(statistics: Statistics, normal: Gaussian) -> NDArray[np.bool_]:
    estimates, errors = statistics.estimates()
    doubt = np.sqrt(errors**2 + normal.covariance.diagonal(axis1=1, axis2=2))
    return np.any(np.abs(estimates - normal.mean) > CONFLICT * doubt, axis=1)


def _following_prior(statistics: Statistics, normal: Gaussian, data: Data, prior: Prior) -> Fit:
    """A mode where the coefficients follow their prior, and leave the misfit to the variances.

    All subjects then share a large random effect, which is not typical of the model. It lets V
    trade against the coefficients, along a ridge that scoring cannot see.
    """
    gaps = (normal.mean - statistics.units.origin)[..., None]
    expected = np.linalg.solve(statistics.units.basis, gaps)[..., 0]
    near = find_mode(data, prior, *rough_variances(data, expected))
    return find_mode(data, prior, near.residual, near.random, newton=True)


def _collapses(
    statistics: Statistics, prior: Prior
) -> Iterator[tuple[NDArray[np.bool_], Floats, Floats]]:
    """V with its shortest axes shrunk to the prior's scale, for items where that is far smaller."""
    variances, axes = np.linalg.eigh(statistics.random)
    favoured = axes.mT @ prior.random_scale @ axes / prior.random_df[:, None, None]
    random = variances[:, None] * np.eye(variances.shape[1])
    for k in range(variances.shape[1]):
        random[:, : k + 1, : k + 1] = favoured[:, : k + 1, : k + 1]
        far_smaller = COLLAPSE * favoured[:, k, k] < variances[:, k]
        yield far_smaller, statistics.residual, axes @ random @ axes.mT


def _funnel(mode: Fit, data: Data) -> Funnel:
    from_data = np.zeros_like(mode.root)
    information, curvature = (
        matrix.diagonal(axis1=1, axis2=2)[:, 1:] for matrix in (mode.information, mode.curvature)
    )
    from_data[:, *np.tril_indices(mode.root.shape[-1])] = np.minimum(information / curvature, 1)
    subjects = data.subjects.count.sum(axis=1, keepdims=True)
    reliability = np.clip(mode.informed.diagonal(axis1=1, axis2=2) / subjects, 0, 1)
    return Funnel(
        *np.broadcast_arrays(np.tril(from_data, -1), reliability[..., None], reliability[:, None])
    )


def _guess(mode: Fit, places: list[Fit], funnel: Funnel) -> tuple[Floats, Floats]:
    """Laplace's approximation, stretched over the other places more than their mass deserves."""
    q = mode.root.shape[-1]
    rows, columns = np.tril_indices(q)
    covariance = np.linalg.inv(mode.curvature)
    # The mode was found without the Jacobian, and a log variance's mean lies above its mode.
    pull = np.zeros(mode.gradient.shape)
    pull[:, 1 + np.flatnonzero(rows == columns)] = (
        (q - np.arange(q)) / 2
        - np.sum(funnel.from_data * (1 - funnel.row_reliability), axis=2) / 2
        - np.sum(funnel.from_data * (1 - funnel.column_reliability), axis=1)
    )

    log_odds = np.stack([place.log_mass - mode.log_mass for place in places], axis=1)
    weights = np.nan_to_num(np.exp(np.minimum(log_odds, 0) / 2))[:, None]
    weights /= weights.sum(axis=-1, keepdims=True)
    points = np.stack([_nuisance_of(place, mode, funnel) for place in places], axis=1)
    mean = weights @ points
    between = (weights * (points - mean).mT) @ (points - mean)
    return (mean + pull[:, None] @ covariance)[:, 0], np.linalg.cholesky(covariance + between)


def _nuisance_of(place: Fit, mode: Fit, funnel: Funnel) -> Floats:
    upper = np.asarray(np.linalg.qr(np.linalg.solve(mode.root, place.root).mT, mode="r"))
    root = np.linalg.inv(upper.mT)
    pivots = root.diagonal(axis1=1, axis2=2)[..., None]
    slopes = -root * np.sign(pivots) / funnel.spread(pivots**-2, pivots.mT**-2)
    triangle = np.where(np.eye(root.shape[-1]), -np.log(pivots**2), slopes)
    lower = triangle[:, *np.tril_indices(root.shape[-1])]
    return np.column_stack([np.log(place.residual / mode.residual), lower])


def _standardised(data: Data, prior: Prior, mode: Fit) -> tuple[Data, Prior]:
    """In units in which sigma^2 is 1 and V the identity at the mode."""

    def per(leaf: Floats, unit: Floats) -> Floats:
        return (leaf.T / unit).T

    deviation = np.sqrt(mode.residual)
    root, inverse = per(mode.root, deviation)[:, None], np.linalg.inv(mode.root)
    count, design, between = data.subjects
    subjects, patterns = Subjects(count, design @ root, per(between, deviation)), None
    if data.patterns:
        count, design, products = data.patterns
        patterns = Patterns(count, design @ root, per(products, mode.residual))
    return Data(data.n, per(data.within, mode.residual), subjects, patterns), prior._replace(
        scale=prior.scale / mode.residual, random_scale=inverse @ prior.random_scale @ inverse.mT
    )
