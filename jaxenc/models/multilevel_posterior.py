"""From statistics and a prior to the posterior, laid out around its mode."""

from collections.abc import Iterator

import jax
import numpy as np
from numpy.typing import NDArray

from jaxenc.batch import take
from jaxenc.distributions.gaussian import Gaussian
from jaxenc.distributions.multilevel import MultilevelPosterior
from jaxenc.models.multilevel_fit import Fit, Floats, evaluate, find_mode, rough_variances
from jaxenc.models.multilevel_products import pooled
from jaxenc.models.multilevel_statistics import Statistics
from jaxenc.sampling.multilevel import Data, Patterns, Prior, Subjects

CONFLICT = 3  # standard deviations between an estimate and its prior mean
COLLAPSE = 4  # the factor by which a prior's variance must lie below the data's


def posterior_of(
    statistics: Statistics,
    normal: Gaussian,
    df: Floats,
    scale: Floats,
    random_df: Floats,
    random_scale: Floats,
) -> MultilevelPosterior:
    """The prior's fields are batches, in the user's units."""
    data, units = pooled(statistics.data), statistics.units
    gaps = np.concatenate([units.basis, (normal.mean - units.origin)[..., None]], axis=-1)
    whitened = np.linalg.solve(np.linalg.cholesky(normal.covariance), gaps)
    inverse = np.linalg.inv(units.random_basis)
    prior = Prior(
        whitened.mT @ whitened,
        df,
        scale / units.outcome**2,
        random_df,
        inverse @ random_scale @ inverse.mT,
    )
    mode, rivals = _modes(statistics, normal, data, prior)
    funnel = _funnel(mode, data)
    spread = np.sqrt(np.sum(units.basis @ mode.covariance * units.basis, axis=-1))
    return MultilevelPosterior(
        *_standardised(data, prior, mode),
        *_guess(mode, rivals, funnel),
        funnel,
        mode=mode.mean,
        basis=units.basis / spread[..., None],
        scale=spread,
        centre=units.origin + (units.basis @ mode.mean[..., None])[..., 0],
    )


def _modes(
    statistics: Statistics, normal: Gaussian, data: Data, prior: Prior
) -> tuple[Fit, list[Fit]]:
    """The highest mode, and other places that may hold some of the posterior."""
    subjects = data.subjects.count.sum(axis=1)[:, None, None]
    random_df = prior.random_df[:, None, None]
    first = find_mode(
        data,
        prior,
        (data.n * statistics.residual + prior.df * prior.scale) / (data.n + prior.df),
        (subjects * statistics.random + prior.random_scale) / (subjects + random_df),
    )
    fits = [first]
    for wanted, residual, random in _other_starts(statistics, normal, data, prior):
        if wanted.any():
            arguments = take((data, prior, residual, random), wanted)
            for found in evaluate(*arguments), find_mode(*arguments):
                fits.append(jax.tree.map(np.copy, first))
                for leaf, part in zip(fits[-1], found, strict=True):
                    leaf[wanted] = part
    highest = np.argmax(np.nan_to_num([fit.log_density for fit in fits], nan=-np.inf), axis=0)
    items = np.arange(len(highest))
    return jax.tree.map(lambda *leaves: np.stack(leaves)[highest, items], *fits), fits


def _other_starts(
    statistics: Statistics, normal: Gaussian, data: Data, prior: Prior
) -> Iterator[tuple[NDArray[np.bool_], Floats, Floats]]:
    """Where a prior at odds with the data can raise a mode of its own, and in which items."""
    # The coefficients may follow their prior, and leave the misfit to the variances.
    estimates, errors = statistics.estimates()
    doubt = np.sqrt(errors**2 + normal.covariance.diagonal(axis1=1, axis2=2))
    in_conflict = np.any(np.abs(estimates - normal.mean) > CONFLICT * doubt, axis=1)
    if in_conflict.any():
        gaps = (normal.mean - statistics.units.origin)[..., None]
        expected = np.linalg.solve(statistics.units.basis, gaps)[..., 0]
        yield in_conflict, *rough_variances(data, expected)

    # Or the smallest axes of V may shrink to a prior's far smaller scale.
    variances, axes = np.linalg.eigh(statistics.random)
    favoured = axes.mT @ prior.random_scale @ axes / prior.random_df[:, None, None]
    random = variances[:, None] * np.eye(variances.shape[1])
    for k in range(variances.shape[1]):
        random[:, : k + 1, : k + 1] = favoured[:, : k + 1, : k + 1]
        far_smaller = COLLAPSE * favoured[:, k, k] < variances[:, k]
        yield far_smaller, statistics.residual, axes @ random @ axes.mT


def _funnel(mode: Fit, data: Data) -> Floats:
    """A slope in V is pinned regardless of its row's variance where the data's noise pins it."""
    q = mode.root.shape[-1]
    from_data = np.zeros_like(mode.root)
    shares = (mode.information / np.abs(mode.curvature).clip(1e-300)).diagonal(axis1=1, axis2=2)
    from_data[:, *np.tril_indices(q)] = shares[:, 1:]
    subjects = data.subjects.count.sum(axis=1, keepdims=True)
    noise = 1 - mode.informed.diagonal(axis1=1, axis2=2) / subjects
    return np.tril(from_data * noise[..., None], -1)


def _guess(mode: Fit, rivals: list[Fit], funnel: Floats) -> tuple[Floats, Floats]:
    """Laplace's approximation, stretched to reach the rivals as far as they are likely."""
    q = mode.root.shape[-1]
    rows, columns = np.tril_indices(q)
    covariance = np.linalg.inv(mode.curvature)
    # The mode was found without the Jacobian, and a log variance's mean lies above its mode.
    pull = np.zeros(mode.gradient.shape)
    pull[:, 1 + np.flatnonzero(rows == columns)] = (q - np.arange(q) - funnel.sum(axis=-1)) / 2
    mean = (covariance @ pull[..., None])[..., 0]

    for rival in rivals[len(rivals) == 1 :]:
        relative = np.linalg.solve(mode.root, rival.root)
        root = np.linalg.inv(np.linalg.qr(relative.mT, mode="r").mT)
        pivots = root.diagonal(axis1=1, axis2=2)[..., None]
        slopes = -root * np.sign(pivots) / np.abs(pivots) ** funnel
        triangle = np.where(np.eye(q), -np.log(pivots**2), slopes)
        place = np.column_stack(
            [np.log(rival.residual / mode.residual), triangle[:, rows, columns]]
        )
        odds = np.nan_to_num(np.exp((rival.log_density - mode.log_density) / 2))[:, None]
        mean += odds**2 / 4 * place
        covariance += (odds / 4 * place)[:, None] * place[..., None]
    return mean, np.linalg.cholesky(covariance)


def _standardised(data: Data, prior: Prior, mode: Fit) -> tuple[Data, Prior]:
    """In units in which sigma^2 is 1 and V the identity at the mode."""

    def per(leaf: Floats, unit: Floats) -> Floats:
        return leaf / unit.reshape(-1, *[1] * (leaf.ndim - 1))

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
