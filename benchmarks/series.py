"""Curves.

Each is one batched call on a four-group ANOVA. Its last point is checked against `compare`.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

import jaxenc as je
from benchmarks import inputs
from benchmarks.harness import Bench, Cases, Row

ORDER = inputs.ascending(inputs.levels("g", 4))


def check(row: Row, series: Any, index: int | str, model: Any) -> None:
    """Every comparison that the data allow should be precise, and one should be the `model`'s."""
    failed = series.values("failed")
    short = np.sum(~series.values("precision_met").all(axis=1) & ~failed)
    row.notes.append(f"{len(series):,} comparisons, {failed.sum()} with too few data")
    row.expect(not short, f"{short} imprecise")
    ours, alone = series[index][0], je.compare(model, ORDER)[0]
    error = math.hypot(ours.log_bf_se, alone.log_bf_se)
    row.expect_close("log_bf", ours.log_bf, alone.log_bf, error)


def time_curve(bench: Bench, curve: Callable[[int], Any], last_model: Any) -> None:
    row, answers = bench.time(curve, unit="s", most=0.2)
    row.figure = row.warm
    check(row, answers[-1], -1, last_model)


def sensitivity(bench: Bench) -> None:
    data, variances = inputs.one_way(4), np.geomspace(0.1, 1000, 100).tolist()
    model = je.Anova(data, "y ~ g")
    last = je.Anova(data, "y ~ g", je.NormalPrior(variance=variances[-1]))
    time_curve(
        bench, lambda seed: je.sensitivity(model, ORDER, {"variance": variances}, seed=seed), last
    )


def evidence(bench: Bench) -> None:
    arrival = np.random.default_rng(8).permutation(500)
    data = {name: column[arrival] for name, column in inputs.one_way(4, 0.1, 125).items()}
    model = je.Anova(data, "y ~ g")
    time_curve(bench, lambda seed: je.accumulate(model, ORDER, seed=seed), model)


CASES: Cases = {"curve/100-priors": sensitivity, "curve/500-steps": evidence}
