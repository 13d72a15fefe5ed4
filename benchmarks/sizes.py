"""Every model and estimator, at the usual size and at ten times it.

From the data to the result, with default options. The notes name the estimators that were chosen.
Ten times the size means ten times the groups, cells, subjects, clusters, estimates or draws; for
a regression and for NumPyro, ten times the rows.

The peer is the fastest whose error is within 1.5 times jaxenc's precision. Others are in the notes.
NumPy and SciPy are scripts for the one job, run to jaxenc's precision: they get arrays, check no
input and read no hypothesis. They and TruncatedNormal are spared any complexity that has a formula.
On normal models all but BFpack do less than jaxenc: they take the variance as known and the prior
as bain's, so their linear hypotheses are checked against `Estimates`. Past 20 constraints only
TruncatedNormal is precise enough to try. Beside a command, the peer is a whole process too.
"""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import jaxenc as je
from benchmarks import commands, inputs, rivals
from benchmarks.harness import Bench, Cases
from benchmarks.inputs import Job, ascending, levels
from benchmarks.peers import regions
from benchmarks.peers.numpy_counts import given_draws
from benchmarks.rivals import Peer, Rival, bain, bfpack, numpy_table, scipy, truncated_normal

SCALES = (1, 10)
Rivals = Sequence[Rival] | str


def means(scale: int, hypothesis: Callable[[list[str]], str] = ascending, **settings: Any) -> Job:
    job = inputs.ordered_means(4 * scale, **settings)
    return replace(job, hypotheses=[hypothesis(levels("g", 4 * scale))])


def tied(names: list[str]) -> str:
    return ascending(names).replace("<", "=", 1)


def convex(names: list[str]) -> str:
    return inputs.linear_constraints(np.diff(np.eye(len(names)), 2, axis=0), names)


def rare_product(names: list[str]) -> str:
    return f"{names[0]}*{names[1]} > {names[2]}*{names[3]} + 5"


def cereal(_scale: int) -> Job:
    design, sales = inputs.read_columns(inputs.CEREAL.data).values()
    hypotheses = [text.replace("design", "g") for text in inputs.CEREAL.hypotheses]
    return Job("Anova", {"g": design, "y": sales}, "y ~ g", hypotheses)


def odds_and_rates(scale: int) -> Job:
    hypothesis = "OR(f1, f2) > 1 & P(f1[1] | f3[1]) > P(f1[1] | f3[2])"
    return inputs.crossed((2, 2, 2 * scale), [hypothesis])


def estimates(scale: int) -> Job:
    index = np.arange(4 * scale)
    values = {f"b{i}": 0.1 * i for i in index}
    settings = {"covariance": 0.05 * 0.5 ** np.abs(index - index[:, None]), "n": 500}
    return Job("Estimates", values, "", [ascending(values)], settings)


def draws(scale: int) -> Job:
    """The draws are given, so the precision asked for is one that they can reach."""
    prior, noise = np.random.default_rng(9).normal(size=(2, 4, 5000 * scale, 4))
    posterior, order = {"mu": noise + np.arange(4)}, "mu[0] < mu[1] < mu[2] < mu[3]"
    return Job("Draws", posterior, "", [order], {"prior": {"mu": prior}}, precision=0.1)


def numpy_draws(bench: Bench, job: Job, ours: Any) -> Iterator[Peer]:
    count = partial(given_draws, job.data["mu"], job.settings["prior"]["mu"], ascending_values(4))
    yield rivals.counted("NumPy", bench.time_peer(count), ours)


def ascending_values(count: int) -> Callable:
    return partial(regions.orders, [range(count)])


NORMAL, MIXED, LONG = [scipy, bain, bfpack], [bain, bfpack], [truncated_normal]
TOO_RARE = "the posterior mass is too small to count, and no package takes products"
TOO_LONG = "the masses are too small to count; multinomineq is imprecise at 20 cells already"
ODDS_AND_RATES = [numpy_table((regions.first_two_layers, regions.odds_and_rates))]
# A job of any scale, its rivals at the usual size, and those at ten times it.
JOBS: dict[str, tuple[Callable[[int], Job], Rivals, Rivals | None]] = {
    "cereal": (cereal, [*NORMAL, truncated_normal], None),
    "anova-order": (means, NORMAL, LONG),
    "anova-equality": (partial(means, hypothesis=tied), NORMAL, LONG),
    "anova-linear": (partial(means, hypothesis=convex), NORMAL, LONG),
    "anova-rare-product": (partial(means, hypothesis=rare_product), TOO_RARE, TOO_RARE),
    "anova-separate": (partial(means, variances="separate"), [scipy], LONG),
    "anova-uniform": (lambda scale: means(scale, prior=je.UniformPrior(-5, 20)), [scipy], LONG),
    "table-order": (
        lambda scale: inputs.ordered_cells(8 * scale),
        [numpy_table((np.asarray, ascending_values(8)))],
        TOO_LONG,
    ),
    "table-odds-ratio": (odds_and_rates, ODDS_AND_RATES, ODDS_AND_RATES),
    "linear": (lambda scale: inputs.regression(200 * scale, 3), NORMAL, NORMAL),
    "multilevel": (lambda scale: inputs.growth(50 * scale), MIXED, MIXED),
    "icc": (
        lambda scale: inputs.clustered(30 * scale),
        [rivals.scipy_icc, bfpack],
        [rivals.scipy_icc],
    ),
    "estimates": (estimates, [scipy], LONG),
    "draws": (draws, [numpy_draws], [numpy_draws]),
}
COMMANDS = ("anova-order", "table-odds-ratio", "linear", "multilevel", "icc")


def from_python(job: Callable[[], Job], others: Rivals, bench: Bench) -> None:
    made = job()
    row, ours = made.time(bench, **rivals.TARGET)
    rivals.contest(bench, row, made, ours, others)


def from_command_line(job: Callable[[], Job], others: Sequence[Rival], bench: Bench) -> None:
    made = job()
    with tempfile.TemporaryDirectory() as folder:
        path, rows = Path(folder, "data.csv"), np.column_stack(list(made.data.values()))
        np.savetxt(path, rows, "%.9g", ",", header=",".join(made.data), comments="")
        first, again = commands.first_and_again(commands.command_for(made, path))
    row = bench.add(megabytes=first.megabytes, **rivals.TARGET)
    row.cold, row.cold_cpu = first.seconds, first.cpu_seconds
    row.warm, row.warm_cpu = again.seconds, again.cpu_seconds
    bench.whole_commands = True
    # Loading BFpack takes longer than a whole SciPy script, so it runs only where there is none.
    chosen = others if others is MIXED else [each for each in others if each is not bfpack]
    rivals.contest(bench, row, made, made.run(0), chosen)


def numpyro_model(scale: int, bench: Bench) -> None:
    from benchmarks.peers.numpyro_models import robust, sampler

    data, precision = inputs.one_way(4, 0.5, 10 * scale), 0.02
    model = je.NumPyro(robust, data["g"] - 1, data["y"])
    weigh = partial(je.compare, model, "mu[0] < mu[1] < mu[3]", precision=precision)
    row, answers = bench.time(lambda seed: weigh(seed=seed), **rivals.TARGET)
    row.describe(answers[-1])
    function = partial(robust, data["g"] - 1, data["y"].astype(np.float32))
    sample = sampler(function, "mu", chains=4, draws=1000, prior_draws=40_000)
    inside = partial(regions.orders, [(0, 1, 3)])
    timed = bench.time_peer(lambda seed: given_draws(*sample(seed), inside, seed))
    rivals.rank(row, [rivals.counted("NumPyro's 4 chains", timed, answers[-1])], precision)


def scaled(prefix: str, time: Callable, names: Sequence[str]) -> Cases:
    return {
        f"{prefix}/{name}-{scale}x": partial(time, partial(JOBS[name][0], scale), others)
        for name in names
        for scale, others in zip(SCALES, JOBS[name][1:], strict=True)
        if others
    }


CASES: Cases = {
    **scaled("python", from_python, list(JOBS)),
    **{f"python/numpyro-{scale}x": partial(numpyro_model, scale) for scale in SCALES},
    **scaled("command", from_command_line, COMMANDS),
}
