"""The ICC Bayes factor under the sum prior, by one `scipy.integrate.quad` for each replicate."""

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
