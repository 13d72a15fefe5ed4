"""Large inputs.

From the data to the result, with default options. None should compile for more than 10 s.
Peers are chosen and checked as in the table above.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from benchmarks import inputs, rivals, series
from benchmarks.harness import Bench, Cases, Timed
from benchmarks.inputs import Job, ascending, levels
from benchmarks.peers import normal_masses, regions
from benchmarks.rivals import Rival, bfpack, numpy_table, scipy, truncated_normal

GENES, GENES_FOR_PEER = 20_000, 100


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


def many_subjects() -> Job:
    return inputs.growth(5000, "1 + t + x")


def fifty_hypotheses() -> Job:
    """Orders, contrasts and a few products, on eight means."""
    random, names = np.random.default_rng(10), levels("g", 8)
    forms = ["{} < {} < {} < {}"] * 30 + ["{} - {} > {} - {} > 0"] * 15 + ["{}*{} > {}*{}"] * 5
    hypotheses = [form.format(*random.permutation(names)) for form in forms]
    return replace(inputs.ordered_means(8, 0.1), hypotheses=hypotheses)


def add_compiling(bench: Bench) -> None:
    bench.add("compiling", figure=bench.rows[0].compiling, unit="s", most=10)


def time_job(make: Callable[[], Job], others: Sequence[Rival], bench: Bench) -> None:
    job = make()
    row, ours = job.time(bench, **rivals.TARGET)
    rivals.contest(bench, row, job, ours, others)
    add_compiling(bench)


def count_subjects(bench: Bench) -> None:
    """The answer is checked against that of the default method."""
    job = replace(many_subjects(), precision=0.02)
    row, answers = bench.time(partial(job.run, method="count"), unit="s compiling", most=10)
    row.figure, row.peer = row.compiling, "see count/rats"
    row.describe(answers[-1])
    counted, mixed = answers[-1][0], job.run(0)[0]
    error = math.hypot(counted.log_bf_se, mixed.log_bf_se)
    row.expect_close("log_bf", counted.log_bf, mixed.log_bf, error)


def genes(bench: Bench) -> None:
    random = np.random.default_rng(11)
    gene, dose, _ = np.indices((GENES, 4, 5)).reshape(3, -1)
    y = random.normal(0, 0.5, GENES)[gene] * dose + random.normal(size=len(gene))
    job = Job("Anova", {"gene": gene, "g": dose + 1, "y": y}, "y ~ g", [ascending(levels("g", 4))])
    row, answers = bench.time(partial(job.run, by="gene"), **rivals.TARGET)
    alone = [
        replace(job, data={name: column[gene == index] for name, column in job.data.items()})
        for index in range(GENES_FOR_PEER)
    ]
    series.check(row, answers[-1], "17", alone[17].build())

    normals = [rivals.Approximation(each, [-math.log(24)]) for each in alone]
    weigh = partial(normal_masses.by_scipy, precision=job.precision)
    seconds, log_bfs = bench.time_peer(lambda seed: [weigh(n.begin, seed=seed) for n in normals])
    timed, name = Timed(seconds * GENES / len(alone), log_bfs), f"SciPy, timed on {len(alone)}"
    expected = [normal.expected[0] for normal in normals]
    rivals.rank(row, [rivals.Peer(name, timed, expected, job.precision)], job.precision)
    add_compiling(bench)


MARGINS = numpy_table(
    (partial(regions.margin, range(4)), regions.both_odds_positive),
    (partial(regions.margin, range(4, 8)), regions.first_odds_greater),
    (partial(regions.margin, (8, 9)), regions.positive_odds),
)
JOBS: dict[str, tuple[Callable[[], Job], Sequence[Rival]]] = {
    "100-groups": (hundred_groups, [truncated_normal]),
    "1024-cells": (thousand_cells, [MARGINS]),
    "5000-subjects": (many_subjects, [bfpack]),
    "30-covariates": (partial(inputs.regression, 2000, 30), [truncated_normal]),
    "million-rows": (partial(inputs.regression, 10**6, 3), [scipy]),
    "50-hypotheses": (fifty_hypotheses, [scipy]),
}
CASES: Cases = {
    **{f"large/{name}": partial(time_job, *job) for name, job in JOBS.items()},
    "large/5000-subjects-counted": count_subjects,
    "large/20000-genes": genes,
}
