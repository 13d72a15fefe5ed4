"""Answers for the normal models, computed without jaxenc, and data to ask them about."""

import numpy as np
from scipy import integrate, special, stats


def one_way(means, sizes, seed=0, sd=1.0):
    """Columns `y` and `g`, whose levels are g1, g2, ..."""
    codes = np.repeat(np.arange(len(means)), sizes)
    noise = np.random.default_rng(seed).normal(size=len(codes))
    return {"y": np.asarray(means, float)[codes] + sd * noise, "g": [f"g{c + 1}" for c in codes]}


def chain(count, sign="<"):
    return f" {sign} ".join(f"g{number + 1}" for number in range(count))


def indicators(labels):
    return np.array(
        [[label == level for level in dict.fromkeys(labels)] for label in labels], float
    )


def mixture(y, design, prior_mean, prior_covariance, df, scale, nodes=1200, reach=(-9, 7)):
    """The posterior as log weights, means and covariances on a wide grid of variances."""
    spread = design @ prior_covariance @ design.T
    sizes, axes = np.linalg.eigh(spread)
    rotated = axes.T @ (y - design @ prior_mean)
    variances = np.var(y) * np.exp(np.linspace(*reach, nodes))
    totals = np.maximum(sizes, 0) + variances[:, None]
    logs = stats.norm.logpdf(rotated, scale=np.sqrt(totals)).sum(axis=1) + np.log(variances)
    logs += stats.invgamma.logpdf(variances, df / 2, scale=df * scale / 2)
    precision = np.linalg.inv(prior_covariance)
    covariances = np.linalg.inv(precision + design.T @ design / variances[:, None, None])
    pulls = precision @ prior_mean + design.T @ y / variances[:, None]
    return logs - special.logsumexp(logs), np.einsum("nij,nj->ni", covariances, pulls), covariances


def anova_mixture(data, prior):
    design = indicators(data["g"])
    size = design.shape[1]
    moments = np.full(size, prior.mean), prior.variance * np.eye(size)
    return mixture(np.asarray(data["y"]), design, *moments, prior.df, prior.scale)


def log_positive(posterior, contrast, above=0.0):
    """log P(contrast @ parameters > above)."""
    logs, means, covariances = posterior
    deviations = np.sqrt(np.einsum("i,nij,j->n", contrast, covariances, contrast))
    return special.logsumexp(logs + special.log_ndtr((means @ contrast - above) / deviations))


def log_density_at_zero(posterior, contrast):
    logs, means, covariances = posterior
    deviations = np.sqrt(np.einsum("i,nij,j->n", contrast, covariances, contrast))
    return special.logsumexp(logs + stats.norm.logpdf(0, means @ contrast, deviations))


def log_equicorrelated_orthant(size, correlation, threshold):
    """log P(all of `size` equally correlated standard normals exceed the threshold)."""
    shared = np.linspace(-40, 40, 200_001)
    given = special.log_ndtr((np.sqrt(correlation) * shared - threshold) / np.sqrt(1 - correlation))
    logs = stats.norm.logpdf(shared) + size * given
    return logs.max() + np.log(integrate.trapezoid(np.exp(logs - logs.max()), shared))


def coverage(values, errors, truth):
    return np.mean(np.abs(np.asarray(values) - truth) <= 1.96 * np.asarray(errors))
