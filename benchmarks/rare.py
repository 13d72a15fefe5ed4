"""Masses too small to count.

jaxenc is asked for the error that TruncatedNormal reports. That package takes the variance as
known, which is less work: jaxenc is timed with it unknown, and the answers are compared with it
known. The peer is spared the complexity of an order, which is 1/K!. BFpack states no error, so
its distance from the answer is given.
"""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

import jaxenc as je
from benchmarks import inputs, rivals
from benchmarks.harness import Bench, Cases, Row
from benchmarks.report import number

PRIOR = {"mean": 0, "variance": 100, "df": 1, "scale": 1}
PRECISION_WITHOUT_PEER = 0.002
Normal = tuple[np.ndarray, np.ndarray]


def general_constraints() -> np.ndarray:
    """Twenty dense rows on 24 parameters, which rising values obey."""
    matrix = np.random.default_rng(7).normal(size=(20, 24)).round(2)
    return matrix * np.sign(matrix @ np.arange(24))[:, None]


def posterior_at_unit_variance(data: inputs.Columns) -> Normal:
    variances = 1 / (np.bincount(data["g"] - 1) + 1 / PRIOR["variance"])
    return variances * np.bincount(data["g"] - 1, data["y"]), np.diag(variances)


def against_truncated_normal(
    bench: Bench,
    models: tuple[Any, Any],
    hypothesis: str,
    matrix: np.ndarray,
    normals: dict[str, Normal],
    least: float,
) -> tuple[Row, Any]:
    """Time the first model; the masses of the second are those of the `normals`."""
    constrained = [(matrix @ m, matrix @ c @ matrix.T) for m, c in normals.values()]
    peer = rivals.tilted(bench, constrained)
    precision = math.hypot(*peer[-1]) if peer else PRECISION_WITHOUT_PEER
    row, answers = bench.time(
        lambda seed: je.compare(models[0], hypothesis, precision=precision, seed=seed),
        unit="x as fast",
        least=least,
    )
    row.describe(answers[-1])
    row.notes.append(f"error {answers[-1][0].log_bf_se:.2g}")
    known = je.compare(models[1], hypothesis, precision=precision)
    if peer:
        seconds, logs, errors = peer
        row.figure = seconds / row.warm
        row.peer = f"TruncatedNormal, {number(seconds)} s, error {precision:.2g}"
        for field, log, error in zip(normals, logs, errors, strict=True):
            joint = math.hypot(error, getattr(known[0], f"{field}_se"))
            row.expect_close(field, getattr(known[0], field), log, joint)
    return row, known


def anovas(data: inputs.Columns) -> tuple[Any, Any]:
    """With the variance unknown, and with it all but fixed at 1."""
    prior = je.NormalPrior(**PRIOR)
    return je.Anova(data, "y ~ g", prior), je.Anova(data, "y ~ g", replace(prior, df=1e9))


def twenty_means(step: float, bench: Bench) -> None:
    data, order = inputs.one_way(20, step), inputs.ascending(inputs.levels("g", 20))
    (mean, covariance), gaps = posterior_at_unit_variance(data), np.diff(np.eye(20), axis=0)
    normals = {"log_fit": (mean, covariance)}
    row, known = against_truncated_normal(bench, anovas(data), order, gaps, normals, 5)
    case = {
        "estimates": {f"g{level}": value for level, value in enumerate(mean, 1)},
        "covariance": covariance,
        "n": len(data["y"]),
        "hypotheses": rivals.plain_names(order),
        "complement": False,
    }
    for timed in bench.run_r("bfpack.R", ["BFpack"], case):
        row.notes.append(str(rivals.Peer("BFpack", timed, rivals.expected_of(known))))


def constraints_on_anova(bench: Bench) -> None:
    data, matrix = inputs.one_way(24, 0.01), general_constraints()
    text = inputs.linear_constraints(matrix, inputs.levels("g", 24))
    prior = np.zeros(24), np.eye(24)
    normals = {"log_fit": posterior_at_unit_variance(data), "log_complexity": prior}
    against_truncated_normal(bench, anovas(data), text, matrix, normals, 2)


def constraints_on_estimates(bench: Bench) -> None:
    index, matrix = np.arange(24), general_constraints()
    names, mean = [f"b{i}" for i in index], 0.01 * index
    covariance = 0.1 * 0.5 ** np.abs(index - index[:, None])
    model = je.Estimates(dict(zip(names, mean, strict=True)), covariance, 240)
    normals = {"log_fit": (mean, covariance), "log_complexity": (0 * mean, covariance)}
    text = inputs.linear_constraints(matrix, names)
    against_truncated_normal(bench, (model, model), text, matrix, normals, 2)


def twenty_cells(bench: Bench) -> None:
    job = replace(inputs.ordered_cells(20), settings={"prior": je.DirichletPrior(1)})
    row, (ours, _) = job.time(bench, unit="x as fast", least=100)
    case = {"counts": job.data["count"], "draws": bench.size(10_000)}
    for seconds, (peer, *_) in bench.run_r("ordered_cells.R", ["multinomineq"], case):
        row.figure = seconds / row.warm
        row.peer = f"multinomineq, {number(seconds)} s, error {peer['error']:.2g}"
        # The peer's error takes the draws of its Gibbs chains as independent, so it is too small.
        row.expect_close("log_bf", ours.log_bf, peer["log_bf"], 2 * peer["error"])


def hundred_means(bench: Bench) -> None:
    job = inputs.ordered_means(100)
    row, ours = job.time(bench, **rivals.TARGET)
    row.expect_close("log_complexity", ours[0].log_complexity, -math.lgamma(101), 0)
    rivals.contest(bench, row, job, ours, [rivals.truncated_normal])
    bench.add("time", figure=row.warm, unit="s", most=1)


CASES: Cases = {
    "rare/20-means-agreeing": partial(twenty_means, 0.2),
    "rare/20-means-disagreeing": partial(twenty_means, -0.2),
    "rare/20-constraints-estimates": constraints_on_estimates,
    "rare/20-constraints-anova": constraints_on_anova,
    "rare/20-cells": twenty_cells,
    "rare/100-means": hundred_means,
}
