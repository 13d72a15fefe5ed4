"""bain's Bayes factor in NumPy and SciPy: least squares, then the masses of two normals."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from benchmarks.peers import numpy_counts
from benchmarks.peers.regions import Constraints

Normal = tuple[np.ndarray, np.ndarray]


class Hypothesis(NamedTuple):
    constraints: Constraints
    matrix: np.ndarray | None
    log_complexity: float | None  # where a formula gives it


class Orthant(NamedTuple):
    """A normal vector whose log probability of being positive, times `sign`, is in a log BF."""

    hypothesis: int
    sign: int
    mean: np.ndarray
    covariance: np.ndarray


def group_means(data: dict[str, np.ndarray], pooled: bool) -> Normal:
    g, y = data["g"] - 1, data["y"]
    n = np.bincount(g)
    means = np.bincount(g, y) / n
    squares = np.bincount(g, (y - means[g]) ** 2)
    return means, np.diag((squares.sum() / (n - 1).sum() if pooled else squares / (n - 1)) / n)


def least_squares(data: dict[str, np.ndarray], covariates: Sequence[str]) -> Normal:
    """The means of g's levels, then the slopes, by the normal equations."""
    g, y = data["g"], data["y"]
    x = np.vstack([g == np.arange(1, g.max() + 1)[:, None], *(data[name] for name in covariates)])
    inverse, moments = np.linalg.inv(x @ x.T), x @ y
    estimates = inverse @ moments
    return estimates, inverse * (y @ y - estimates @ moments) / (len(y) - len(x))


def all_but_orthants(
    fit: Callable[[], Normal],
    fraction: float,
    hypotheses: Sequence[Hypothesis],
    precision: float,
    seed: int,
) -> tuple[np.ndarray, list[Orthant]]:
    """The log Bayes factors so far: densities, known complexities, and counts where nonlinear."""
    (mean, covariance), random = fit(), numpy_counts.generator(seed)
    log_bfs, orthants = np.zeros(len(hypotheses)), []
    for index, (constraints, matrix, log_complexity) in enumerate(hypotheses):
        normals = {1: (mean, covariance)}
        if log_complexity is None:
            normals[-1] = 0 * mean, covariance / fraction
        else:
            log_bfs[index] -= log_complexity
        if matrix is None:
            log_bfs[index] += np.dot(list(normals), count(normals, constraints, precision, random))
            continue
        for sign, (m, c) in normals.items():
            m, c = matrix @ m, matrix @ c @ matrix.T
            for _ in constraints.zero:  # condition on the first row's being 0, and drop it
                log_bfs[index] -= sign * (m[0] ** 2 / c[0, 0] + np.log(c[0, 0])) / 2
                slopes = c[1:, 0] / c[0, 0]
                m, c = m[1:] - slopes * m[0], c[1:, 1:] - np.outer(slopes, c[0, 1:])
            orthants.append(Orthant(index, sign, m, c))
    return log_bfs, orthants


def count(
    normals: dict[int, Normal],
    constraints: Constraints,
    precision: float,
    random: np.random.Generator,
) -> np.ndarray:
    """Only the parameters that the constraints name are drawn."""
    used, renumbered = constraints.alone()

    def sampler(mean: np.ndarray, covariance: np.ndarray) -> numpy_counts.Sampler:
        root = np.linalg.cholesky(covariance[np.ix_(used, used)]).astype(np.float32)
        centre = mean[used, None].astype(np.float32)
        return (centre + root @ noise for noise in numpy_counts.normals(len(used), random))

    samplers = [sampler(*normal) for normal in normals.values()]
    return numpy_counts.log_shares(samplers, renumbered.inside, precision)


def by_scipy(
    begin: Callable[[float, int], tuple[np.ndarray, list[Orthant]]], precision: float, seed: int
) -> np.ndarray:
    """`begin` is `all_but_orthants`. SciPy's tolerance is absolute, and three standard errors."""
    from scipy.stats import multivariate_normal

    (log_bfs, orthants), random = begin(precision, seed), np.random.default_rng(seed)
    for index, sign, mean, covariance in orthants:
        mass = multivariate_normal.cdf(mean, cov=covariance, maxpts=500, abseps=0.5, rng=random)
        if len(mean) > 2:
            tolerance = min(3 * precision * mass / 2**0.5, 0.5)
            mass = multivariate_normal.cdf(mean, cov=covariance, abseps=tolerance, rng=random)
        log_bfs[index] += sign * np.log(mass)
    return log_bfs
