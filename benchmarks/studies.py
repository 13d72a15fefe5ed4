"""Replicates a second in each model's study, end to end, with a SciPy loop beside the ICC.

python benchmarks/studies.py

A first run of a fifth of the replicates compiles; peak memory is shown after it and after the next.
"""

import argparse
import math
import resource
import sys
import tempfile
import time

import numpy as np
from scipy import integrate

import jaxenc as je

ICC = {"cluster_size": 3, "rho": 0.3}
FOUR_ORDERED = "group[1] < group[2] < group[3] < group[4]"
# Each has a model, hypotheses, a grid of one cell, and a few seconds' worth of replicates.
STUDIES = {
    "ICC, 10 clusters": ("icc", "rho = 0", ICC | {"clusters": 10}, 5_000_000),
    "ICC, a million clusters": ("icc", "rho = 0", ICC | {"clusters": 10**6}, 5_000_000),
    "ICC, three covariates": (
        "icc",
        "rho = 0",
        ICC | {"clusters": 30, "covariates": [0, 1, 0.5]},
        1_000_000,
    ),
    "ANOVA, four ordered means": (
        "anova",
        FOUR_ORDERED,
        {"means": [0, 0.2, 0.4, 0.6], "n_per_group": 20},
        400_000,
    ),
    "Table, four ordered cells": (
        "table",
        "a[1] < a[2] < a[3] < a[4]",
        {"probabilities": [0.1, 0.2, 0.3, 0.4], "n_total": 100},
        200_000,
    ),
    "Table, an odds ratio": (
        "table",
        "OR(a, b) > 1",
        {"probabilities": [[[0.3, 0.2], [0.2, 0.3]]], "n_total": 100},
        1024,
    ),
    "Multilevel, three ordered slopes": (
        "multilevel",
        "t:group[1] < t:group[2] < t:group[3]",
        {
            "slopes": [0.2, 0.3, 0.4],
            "times": [0, 1, 2, 3],
            "n_per_group": 15,
            "slope_sd": 0.3,
            "dropout": 0.1,
        },
        512,
    ),
}


def scipy_rate(replicates: int, clusters: int = 10, size: int = 3, rho: float = 0.3) -> float:
    """The same Bayes factor from simulated sums of squares, by one `quad` for each replicate."""
    within, between = clusters * (size - 1), clusters - 1

    def prior(u: float) -> float:
        return (1 + math.cosh(u - u / size) + (size - 1) * math.cosh(u / size) - size) ** -0.5

    def integrand(u: float, share: float) -> float:
        log_residual = math.log(1 - share + share * math.exp(-u))
        return math.exp(-(between * u + (within + between) * log_residual) / 2) * prior(u)

    random, started = np.random.default_rng(0), time.perf_counter()
    constant = integrate.quad(prior, -100, 100, points=[0])[0]
    ratios = (1 + (size - 1) * rho) / (1 - rho) * random.f(between, within, replicates)
    factors = [
        integrate.quad(integrand, -40, 40, (1 / (1 + within / between / f),), points=[math.log(f)])[
            0
        ]
        / constant
        for f in ratios.tolist()
    ]
    rate = replicates / (time.perf_counter() - started)
    print(
        f"SciPy loop, 10 clusters: {rate:,.0f} a second; M1 in {np.mean(np.less(factors, 1)):.3f}"
    )
    return rate


def peak_megabytes() -> float:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / 2**20 if sys.platform == "darwin" else peak / 2**10


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the replicates")
    parser.add_argument("--only", default="", help="run the studies whose names hold this text")
    arguments = parser.parse_args()
    baseline = scipy_rate(math.ceil(5000 * arguments.scale))
    print("\n| Study | A second | First, s | x SciPy | Selected | Imprecise | Peak MB |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for name, (model, hypotheses, grid, replicates) in STUDIES.items():
        if arguments.only not in name:
            continue
        replicates = math.ceil(replicates * arguments.scale)
        study = {"model": model, "hypotheses": hypotheses, "grid": grid}
        seconds, memory = [], []
        for count in (-(-replicates // 5), replicates):  # the first run compiles
            with tempfile.TemporaryDirectory() as folder:
                started = time.perf_counter()
                row = je.run_study(study, folder, replicates=count, progress=False).rows[0]
                seconds.append(time.perf_counter() - started)
                memory.append(peak_megabytes())
        rate = replicates / seconds[1]
        ratio = f"{rate / baseline:.0f}" if model == "icc" else ""
        print(
            f"| {name} | {rate:,.0f} | {seconds[0]:.1f} | {ratio} | {row['selected']:.3f} "
            f"| {row['imprecise'] + row['failed']} | {memory[0]:.0f}, {memory[1]:.0f} |"
        )


if __name__ == "__main__":
    main()
