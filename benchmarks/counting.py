"""Counting, the paper's method.

Rates are of prior and posterior vectors together, drawn and checked through `compare`. A sampler's
ceiling is the rate at which the device makes the same random bits alone. Where the name ends
in 10x, there are 40 groups or 80 cells, and a hypothesis orders each run of four.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import jaxenc as je
from benchmarks import inputs
from benchmarks.harness import Bench, Cases, Row, peak_megabytes, timed
from benchmarks.inputs import CEREAL, CEREAL_ORDERS, SUBSTANCE, Job, ascending
from benchmarks.peers import numpy_counts, regions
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
TREATMENTS = ("con", "low", "hig")
NUMPY_VALUES, JAX_VALUES = 2**24, 2**22  # draws times parameters
AUTOCORRELATION_TIME = 2  # generous for the peers' chains, whose draws are nearly independent


def counter(job: Job) -> Callable[..., Any]:
    model = job.build()
    return lambda draws, seed=0: je.compare(
        model, list(job.hypotheses), method="count", draws=draws, seed=seed
    )


def cereal_counter() -> Callable[..., Any]:
    return counter(replace(CEREAL, settings={"prior": je.NormalPrior(**CEREAL_PRIOR)}))


def cereal(bench: Bench) -> None:
    design, sales = inputs.read_columns(CEREAL.data).values()
    inside = partial(regions.orders, (np.array(CEREAL_ORDERS) - 1).tolist())
    race = Race(bench, cereal_counter(), bench.size(30_000_000, 500), parameters=4)
    race.in_full("one_way", (sales, design - 1, CEREAL_PRIOR, inside), least=8, on_gpu=30e9)


def substance(bench: Bench) -> None:
    counts = inputs.read_columns(SUBSTANCE.data)["count"].reshape(2, 2, 2)
    count = counter(replace(SUBSTANCE, settings={"prior": je.DirichletPrior(1)}))
    race = Race(bench, count, bench.size(15_000_000, 300), parameters=8)
    race.in_full("table", (counts, regions.substance), least=4, on_gpu=10e9)


def runs_of_four(factor: str, count: int) -> tuple[list[str], numpy_counts.Inside]:
    runs = np.arange(count).reshape(-1, 4).tolist()
    texts = [ascending(f"{factor}[{index + 1}]" for index in run) for run in runs]
    return texts, partial(regions.orders, runs)


def forty_groups(bench: Bench) -> None:
    prior = {"mean": 6, "variance": 16, "df": 1, "scale": 1}
    (texts, inside), data = runs_of_four("g", 40), inputs.one_way(40)
    count = counter(Job("Anova", data, "y ~ g", texts, {"prior": je.NormalPrior(**prior)}))
    race = Race(bench, count, bench.size(3_000_000, 300), parameters=40)
    race.against_numpy("one_way", (data["y"], data["g"] - 1, prior, inside))


def eighty_cells(bench: Bench) -> None:
    (texts, inside), job = runs_of_four("c", 80), inputs.ordered_cells(80)
    count = counter(replace(job, hypotheses=texts, settings={"prior": je.DirichletPrior(1)}))
    race = Race(bench, count, bench.size(1_500_000, 300), parameters=80)
    race.against_numpy("table", (job.data["count"], inside))


class Race:
    """Times a count, and then a peer's `function`, which NumPy and plain JAX both have."""

    def __init__(self, bench: Bench, count: Callable, draws: int, parameters: int) -> None:
        self.bench, self.count, self.draws, self.parameters = bench, count, draws, parameters
        self.row, (*_, self.ours) = bench.time(partial(count, draws))
        self.rate = 2 * draws / self.row.warm

    def against_numpy(self, function: str, arguments: tuple, least: float = 1) -> None:
        draws, self.row.least = self._whole_chunks(NUMPY_VALUES, numpy_counts.CHUNK), least
        call = partial(getattr(numpy_counts, function), *arguments, draws)
        self._time_peer(self.row, "NumPy", call, draws)

    def in_full(self, function: str, arguments: tuple, least: float, on_gpu: float) -> None:
        import jax

        from benchmarks.peers import jax_counts

        self.against_numpy(function, arguments, least)
        draws = self._whole_chunks(self.bench.size(JAX_VALUES, 256), jax_counts.CHUNK)
        call = getattr(jax_counts, function)(*arguments, draws)
        self._time_peer(self.bench.add("against JAX", least=1), "plain JAX", call, draws)
        wanted = None if jax.default_backend() == "cpu" else on_gpu
        self.bench.add("rate", figure=self.rate, unit="vectors a second", least=wanted)
        share_of_ceiling(self.bench, self.count, self.draws, self.row.warm)

    def _whole_chunks(self, values: int, chunk: int) -> int:
        return chunk * math.ceil(values / self.parameters / chunk)

    def _time_peer(self, row: Row, name: str, call: Callable, draws: int) -> None:
        seconds, ((complexities, fits), *_) = self.bench.time_peer(call)
        beside_rate(row, self.rate, name, 2 * draws / seconds)
        for ours, complexity, fit in zip(self.ours, complexities, fits, strict=False):
            expect_same_share(row, ours, "log_complexity", complexity, draws)
            expect_same_share(row, ours, "log_fit", fit, draws / AUTOCORRELATION_TIME)


def beside_rate(row: Row, rate: float, name: str, peer_rate: float) -> None:
    row.figure, row.unit = rate / peer_rate, f"x {name}"
    row.peer = f"{name}, {number(peer_rate)} a second"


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
    count = counter(Job("Multilevel", path, formula, [" > ".join(TREATMENTS)], prior))
    row, answers = bench.time(partial(count, draws), least=100)
    # The number of independent draws that would give the reported error.
    effective = (1 / answers[0][0].fit - 1) / np.mean([a[0].log_fit_se ** 2 for a in answers])
    rate = effective / row.warm
    row.notes.append(f"{number(rate)} effective posterior draws a second")
    data, ours = rats_columns(path), answers[-1][0]
    case = data | {"draws": bench.size(30_000)}
    for _, (*_, jags) in bench.run_r("jags_rats.R", ["rjags"], case):
        beside_rate(row, rate, "JAGS", jags["effective_draws"] / jags["seconds"])
        expect_same_share(row, ours, "log_fit", jags["fit"], jags["effective_draws"])
    against_nuts(bench, data, ours, rate)
    share_of_ceiling(bench, count, draws, row.warm)


def rats_columns(path: Path) -> inputs.Columns:
    """Complete rows, with the rats and the treatments numbered from 1."""
    import polars as pl

    rats = pl.read_csv(path, null_values="NA").drop_nulls()
    return {
        "y": rats["response"].to_numpy(),
        "t": rats["t"].to_numpy(),
        "rat": np.unique(rats["rat"], return_inverse=True)[1] + 1,
        "treat": np.array([TREATMENTS.index(name) + 1 for name in rats["treat"]]),
    }


def against_nuts(bench: Bench, data: inputs.Columns, ours: Any, rate: float) -> None:
    """As for JAGS, the time covers warm-up but not compiling."""
    from numpyro.diagnostics import effective_sample_size

    from benchmarks.peers import numpyro_models

    model = partial(numpyro_models.rats, **data)
    sample = numpyro_models.sampler(model, "slope", chains=1, draws=bench.size(10_000))
    seconds, ((slopes, _), *_) = bench.time_peer(sample)
    descending = (np.diff(slopes) < 0).all(axis=-1).astype(float)
    row, effective = bench.add("against NUTS", least=1), float(effective_sample_size(descending))
    beside_rate(row, rate, "NumPyro's NUTS", effective / seconds)
    expect_same_share(row, ours, "log_fit", descending.mean(), effective)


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
    "count/groups-10x": forty_groups,
    "count/cells-10x": eighty_cells,
    "count/rats": rats,
    "count/memory": memory,
    "count/past-2^32": past_32_bits,
}
