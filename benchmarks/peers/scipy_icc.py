"""The ICC Bayes factor under the sum prior, by SciPy's quadrature."""

import math

import numpy as np
from scipy import integrate


def bayes_factors(clusters: int, size: int, rho: float, replicates: int, seed: int) -> np.ndarray:
    """BF21 for simulated sums of squares, integrated over the log ratio u of the two variances."""
    within, between = clusters * (size - 1), clusters - 1

    def prior(u: float) -> float:
        return (1 + math.cosh(u - u / size) + (size - 1) * math.cosh(u / size) - size) ** -0.5

    def integrand(u: float, share: float) -> float:
        log_residual = math.log(1 - share + share * math.exp(-u))
        return math.exp(-(between * u + (within + between) * log_residual) / 2) * prior(u)

    def integral(f: float) -> float:
        share = 1 / (1 + within / between / f)
        return integrate.quad(integrand, -40, 40, (share,), points=[math.log(f)])[0]

    inflation = (1 + (size - 1) * rho) / (1 - rho)
    ratios = inflation * np.random.default_rng(seed).f(between, within, replicates)
    constant = integrate.quad(prior, -100, 100, points=[0])[0]
    return np.array([integral(f) for f in ratios.tolist()]) / constant


def zero_and_above(data: dict[str, np.ndarray], bound: float, _seed: int) -> np.ndarray:
    """The log Bayes factors of rho = 0 and rho > bound, for `y ~ x` in clusters of any sizes."""
    cluster = data["cluster"]
    rows, size_of = np.vstack([np.ones(len(cluster)), data["x"], data["y"]]), np.bincount(cluster)
    means = np.array([np.bincount(cluster, row) for row in rows]) / size_of
    deviations, total = rows - means[:, cluster], len(cluster)
    sizes, clusters = np.unique(size_of, return_counts=True)
    between = np.array([k * means[:, size_of == k] @ means[:, size_of == k].T for k in sizes])

    # Simpson's rule on either side of the bound; the last point is rho = 0.
    cut = math.log((1 + (sizes[-1] - 1) * bound) / (1 - bound))
    grid = cut + np.sinh([np.linspace(-4, 0, 201), np.linspace(0, 4, 201)])
    rise = np.exp(np.append(grid, 0))[:, None] * sizes / sizes[-1]
    eigenvalues = 1 - sizes / sizes[-1] + rise
    log_determinant, weights = np.log(eigenvalues) @ clusters, rise / eigenvalues
    scale, within = np.exp(log_determinant / total), total - len(size_of)
    traces = (within + eigenvalues @ clusters) / scale + (
        within + eigenvalues**-1 @ clusters
    ) * scale
    information = weights**2 @ clusters - (weights @ clusters) ** 2 / total
    prior = np.sqrt(information / (1 + (traces / 2 - total) / len(size_of)))[:-1]
    products = deviations @ deviations.T + np.tensordot(1 / eigenvalues, between, 1)
    pivots = np.log(np.diagonal(np.linalg.cholesky(products), axis1=1, axis2=2))
    likelihood = -log_determinant / 2 - pivots @ [1, 1, total - 2]
    densities = np.array([prior, prior * np.exp(likelihood[:-1] - likelihood.max())])
    before, after = (integrate.simpson(each.reshape(2, -1), x=grid) for each in densities)
    evidence = np.log(after.sum() / before.sum())
    at_zero = likelihood[-1] - likelihood.max()
    return np.array([at_zero, np.log(after[1] / before[1])]) - evidence
