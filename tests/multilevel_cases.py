"""Simulated longitudinal data, and the multilevel posterior from dense matrices and SciPy."""

import numpy as np
from scipy import stats


def growth(seed, subjects=24, times=6, deviations=(1.0, 0.5, 0.3), regular=True, drop_out=0.15):
    """Three arms, each with its own slope in `t`; random effects on 1, `t` and `x`."""
    rng = np.random.default_rng(seed)
    subject, visit = np.divmod(np.arange(subjects * times), times)
    t = visit + (0 if regular else rng.uniform(-0.4, 0.4, len(visit)))
    x = np.cos(2.0 * visit) + (0 if regular else rng.normal(size=len(visit)))
    effects = rng.normal(size=(subjects, 3)) @ np.array([[1, 0.5, 0], [0, 1, -0.4], [0, 0, 1]])
    own = (effects * deviations)[subject]
    y = 10 + (1 + 0.2 * (subject % 3)) * t + own[:, 0] + own[:, 1] * t + own[:, 2] * x
    columns = {
        "y": y + rng.normal(size=len(y)),
        "t": t,
        "x": x,
        "arm": np.array(list("abc"))[subject % 3],
        "id": subject,
    }
    stays = np.cumprod((rng.random(len(y)) > drop_out * (visit > 0)).reshape(-1, times), axis=1)
    return {name: column[stays.ravel() > 0] for name, column in columns.items()}


def dense_conditional(y, fixed, random, subject, prior, residual, covariance):
    """The log posterior density of sigma^2 and V, and the coefficients' mean and covariance.

    `prior` is (means, variances, df, scale, random_df, random_scale).
    """
    means, variances, df, scale, random_df, random_scale = prior
    noise = residual * np.eye(len(y)) + (subject[:, None] == subject) * (
        random @ covariance @ random.T
    )
    log_density = (
        stats.multivariate_normal.logpdf(y, fixed @ means, noise + fixed * variances @ fixed.T)
        + stats.invgamma.logpdf(residual, df / 2, scale=df * scale / 2)
        - (random_df + len(covariance) + 1) / 2 * np.linalg.slogdet(covariance)[1]
        - np.trace(np.linalg.solve(covariance, random_scale)) / 2
    )
    weighted = np.linalg.solve(noise, fixed).T
    posterior = np.linalg.inv(weighted @ fixed + np.diag(1 / variances))
    return log_density, posterior @ (weighted @ y + means / variances), posterior


def exact_fit(y, fixed, subject, prior, contrast):
    """P(contrast @ coefficients > 0) with a random intercept, on a grid of both log variances."""
    means, variances, df, scale, random_df, random_scale = prior
    sizes, axes = np.linalg.eigh((subject[:, None] == subject).astype(float))
    fixed, y = axes.T @ fixed, axes.T @ (y - fixed @ means)
    grids = np.meshgrid(np.linspace(-5, 7, 121), np.linspace(-20, 12, 161))
    residual, between = np.exp(grids).reshape(2, -1)
    noise = residual[:, None] + between[:, None] * sizes.clip(0)
    precision = np.einsum("ni,gn,nj->gij", fixed, 1 / noise, fixed) + np.diag(1 / variances)
    covariance, pull = np.linalg.inv(precision), y / noise @ fixed
    shift = np.einsum("gij,gj->gi", covariance, pull)
    log_density = -0.5 * (
        np.sum(np.log(noise) + y**2 / noise, axis=1)
        + np.linalg.slogdet(precision)[1]
        - np.sum(shift * pull, axis=1)
        + df * (np.log(residual) + scale / residual)
        + random_df * np.log(between)
        + random_scale / between
    )
    z = (means + shift) @ contrast / np.sqrt(covariance @ contrast @ contrast)
    return np.average(stats.norm.cdf(z), weights=np.exp(log_density - log_density.max()))
