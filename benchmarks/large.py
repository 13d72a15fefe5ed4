"""Large inputs.

From the data to the result, with default options. None should compile for more than 10 s.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

import jaxenc as je
from benchmarks import inputs, series
from benchmarks.harness import Bench, Cases
from benchmarks.inputs import Job, ascending, levels

TARGET = {"unit": "s compiling", "most": 10}


def hundred_groups() -> Job:
    """A partial order, a contrast and a nonlinear hypothesis; rare/100-means has the full order."""
    names = levels("g", 100)
    hypotheses = [
        f"{names[0]} < ({', '.join(names[1:])})",
        f"{' + '.join(names[:50])} < {' + '.join(names[50:])}",
        f"max({', '.join(names[:3])}) < abs({names[-1]})",
    ]
    return replace(inputs.ordered_means(100, 0.01), hypotheses=hypotheses)


def thousand_cells() -> Job:
    hypotheses = [
        "OR(f1, f2) > 1 & OR(f3, f4) > 1",
        "OR(f5, f6) > OR(f7, f8)",
        "P(f9[1] | f10[1]) > P(f9[1] | f10[2])",
    ]
    return inputs.crossed((2,) * 10, hypotheses, mean_count=5)


def fifty_hypotheses() -> Job:
    """Orders, contrasts and a few products, on eight means."""
    random, names = np.random.default_rng(10), levels("g", 8)
    forms = ["{} < {} < {} < {}"] * 30 + ["{} - {} > {} - {} > 0"] * 15 + ["{}*{} > {}*{}"] * 5
    hypotheses = [form.format(*random.permutation(names)) for form in forms]
    return replace(inputs.ordered_means(8, 0.1), hypotheses=hypotheses)


def time_job(make: Callable[[], Job], bench: Bench) -> None:
    row = make().time(bench, **TARGET)
    row.figure = row.compiling


def genes(bench: Bench) -> None:
    random = np.random.default_rng(11)
    gene, dose, _ = np.indices((20_000, 4, 5)).reshape(3, -1)
    y = random.normal(0, 0.5, 20_000)[gene] * dose + random.normal(size=len(gene))
    job = Job("Anova", {"gene": gene, "g": dose + 1, "y": y}, "y ~ g", [ascending(levels("g", 4))])
    row, answers = bench.time(partial(job.run, by="gene"), **TARGET)
    row.figure = row.compiling
    one = {name: column[gene == 17] for name, column in job.data.items()}
    series.check(row, answers[-1], "17", je.Anova(one, job.formula))


CASES: Cases = {
    "large/100-groups": partial(time_job, hundred_groups),
    "large/1024-cells": partial(time_job, thousand_cells),
    "large/5000-subjects": partial(time_job, partial(inputs.growth, 5000, "1 + t + x")),
    "large/30-covariates": partial(time_job, partial(inputs.regression, 2000, 30)),
    "large/million-rows": partial(time_job, partial(inputs.regression, 10**6, 3)),
    "large/50-hypotheses": partial(time_job, fifty_hypotheses),
    "large/20000-genes": genes,
}
