"""Counting, the paper's method.

Rates are of prior and posterior vectors together, drawn and checked through `compare`. A sampler's
ceiling is the rate at which the device makes the same random bits alone.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

import jaxenc as je
from benchmarks.harness import Bench, Cases, Row, peak_megabytes, timed
from benchmarks.inputs import CEREAL, CEREAL_ORDERS, SUBSTANCE, Job
from benchmarks.peers import numpy_counts
from benchmarks.report import number

CEREAL_PRIOR = {"mean": 20.1, "variance": 11.8, "df": 1, "scale": 12.6}
RATS_PRIOR = {  # as in peers/jags_rats.R
    "mean": {"Intercept": 68.6, "t:treat": 7.2},
    "variance": {"Intercept": 0.3, "t:treat": 0.7},
    "df": 1,
    "scale": 1.5,
    "random_df": 2,
    "random_scale": [[3.5, -0.06], [-0.06, 0.3]],
}
PEER_DRAWS = 2**21
AUTOCORRELATION_TIME = 2  # generous for the NumPy chains, whose draws are nearly independent


def counter(job: Job) -> Callable[..., Any]:
    model = job.build()
    return lambda draws, seed=0: je.compare(
        model, list(job.hypotheses), method="count", draws=draws, seed=seed
    )


def cereal_counter() -> Callable[..., Any]:
    return counter(replace(CEREAL, settings={"prior": je.NormalPrior(**CEREAL_PRIOR)}))


def cereal(bench: Bench) -> None:
    design, sales = np.loadtxt(CEREAL.data, delimiter=",", skiprows=1, unpack=True)
    orders = (np.array(CEREAL_ORDERS) - 1).tolist()
    peer = partial(numpy_counts.ordered_means, sales, design.astype(int) - 1, CEREAL_PRIOR, orders)
    against_numpy(bench, cereal_counter(), bench.size(30_000_000, 500), peer, 8, on_gpu=30e9)


def substance(bench: Bench) -> None:
    counts = np.loadtxt(SUBSTANCE.data, delimiter=",", skiprows=1, usecols=3)
    peer = partial(numpy_counts.substance, counts)
    count = counter(replace(SUBSTANCE, settings={"prior": je.DirichletPrior(1)}))
    against_numpy(bench, count, bench.size(15_000_000, 300), peer, 4, on_gpu=10e9)


def against_numpy(
    bench: Bench, count: Callable, draws: int, peer: Callable, least: float, on_gpu: float
) -> None:
    import jax

    row, answers = bench.time(partial(count, draws), unit="x NumPy", least=least)
    seconds, (complexities, fits) = bench.time_peer(partial(peer, PEER_DRAWS))
    rate, peer_rate = 2 * draws / row.warm, 2 * PEER_DRAWS / seconds
    row.figure, row.peer = rate / peer_rate, f"NumPy, {number(peer_rate)} a second"
    for ours, complexity, fit in zip(answers[-1], complexities, fits, strict=False):
        expect_same_share(row, ours, "log_complexity", complexity, PEER_DRAWS)
        expect_same_share(row, ours, "log_fit", fit, PEER_DRAWS / AUTOCORRELATION_TIME)
    wanted = None if jax.default_backend() == "cpu" else on_gpu
    bench.add("rate", figure=rate, unit="vectors a second", least=wanted)
    share_of_ceiling(bench, count, draws, row.warm)


def expect_same_share(row: Row, ours: Any, field: str, share: float, effective: float) -> None:
    if share * effective >= 20:  # with fewer hits, the log of a share is far from normal
        error = math.hypot(getattr(ours, f"{field}_se"), ((1 / share - 1) / effective) ** 0.5)
        row.expect_close(f"{ours.name}'s {field}", getattr(ours, field), math.log(share), error)


def share_of_ceiling(bench: Bench, count: Callable, draws: int, seconds: float) -> None:
    from benchmarks.ceiling import seconds_for_bits

    alone = seconds_for_bits(count, draws)
    peer = f"bits alone, {number(2 * draws / alone)} a second"
    bench.add("ceiling", figure=100 * alone / seconds, unit="%", peer=peer)


def rats(bench: Bench) -> None:
    path, draws = bench.shared_file("rats.csv"), bench.size(5_000_000, 20)
    prior = {"prior": je.MultilevelPrior(**RATS_PRIOR)}
    formula = "response ~ t:treat + (1 + t | rat)"
    count = counter(Job("Multilevel", path, formula, ["con > low > hig"], prior))
    row, answers = bench.time(partial(count, draws), unit="x JAGS", least=100)
    # The number of independent draws that would give the reported error.
    effective = (1 / answers[0][0].fit - 1) / np.mean([a[0].log_fit_se ** 2 for a in answers])
    rate = effective / row.warm
    row.notes.append(f"{number(rate)} effective posterior draws a second")
    if jags := bench.run_r("rjags", "jags_rats.R", path, bench.size(30_000)):
        peer_rate = jags["effective_draws"] / jags["seconds"]
        row.figure, row.peer = rate / peer_rate, f"JAGS, {number(peer_rate)} a second"
        expect_same_share(row, answers[-1][0], "log_fit", jags["fit"], jags["effective_draws"])
    share_of_ceiling(bench, count, draws, row.warm)


def memory(bench: Bench) -> None:
    count, draws = cereal_counter(), bench.size(10**9)
    count(10**7)
    before = peak_megabytes()
    seconds = timed(partial(count, draws), 1)[0]
    row = bench.add(f"{number(draws)} draws", warm=seconds, megabytes=peak_megabytes(), most=1.2)
    row.figure, row.unit = row.megabytes / before, "x the peak at 10 million"


def past_32_bits(bench: Bench) -> None:
    """The hits pass 2^32 too, and those of a hypothesis and its complement must add up."""
    data = {"g": [1, 1, 1, 2, 2, 2], "y": [0.0, 1, 2, 3, 4, 5]}
    job = Job("Anova", data, "y ~ g", ["g[1] < g[2]", "g[1] > g[2]"])
    draws, exact = 5 * 2**30, job.run(0, precision=1e-5)[0]
    seconds, _, result = timed(partial(counter(job), draws), 0)
    likely, unlikely = result[0], result[1]
    row = bench.add(cold=seconds, megabytes=peak_megabytes(), unit="x 2^32 hits", least=1)
    row.figure = likely.fit * likely.draws / 2**32
    row.expect(likely.draws >= draws, f"only {likely.draws:,} draws")
    row.expect(abs(likely.fit + unlikely.fit - 1) < 1e-6, "the two fits do not sum to 1")
    error = math.hypot(likely.log_bf_se, exact.log_bf_se)
    row.expect(abs(likely.log_bf - exact.log_bf) < 4.5 * error, "it differs from the exact answer")


CASES: Cases = {
    "count/cereal": cereal,
    "count/substance": substance,
    "count/rats": rats,
    "count/memory": memory,
    "count/past-2^32": past_32_bits,
}
