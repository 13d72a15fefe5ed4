"""Every model and estimator, at the usual size and at ten times it.

From the data to the result, with default options. The notes name the estimators that were chosen.
Ten times the size means ten times the groups, cells, subjects, clusters, estimates or draws; for
a regression and for NumPyro, ten times the rows.
"""

import tempfile
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import jaxenc as je
from benchmarks import commands, inputs
from benchmarks.harness import Bench, Cases
from benchmarks.inputs import Job, ascending, levels

SCALES = (1, 10)


def on_means(hypothesis: Callable[[list[str]], str], scale: int) -> Job:
    return replace(inputs.ordered_means(4 * scale), hypotheses=[hypothesis(levels("g", 4 * scale))])


def convex(names: list[str]) -> str:
    return inputs.linear_constraints(np.diff(np.eye(len(names)), 2, axis=0), names)


def rare_product(names: list[str]) -> str:
    return f"{names[0]}*{names[1]} > {names[2]}*{names[3]} + 5"


JOBS: dict[str, Callable[[int], Job]] = {
    "anova-order": lambda scale: inputs.ordered_means(4 * scale),
    "anova-equality": partial(on_means, lambda names: ascending(names).replace("<", "=", 1)),
    "anova-linear": partial(on_means, convex),
    "anova-rare-product": partial(on_means, rare_product),
    "anova-separate": lambda scale: inputs.ordered_means(4 * scale, variances="separate"),
    "anova-uniform": lambda scale: inputs.ordered_means(4 * scale, prior=je.UniformPrior(-5, 20)),
    "table-order": lambda scale: inputs.ordered_cells(8 * scale),
    "table-odds-ratio": lambda scale: inputs.crossed(
        (2, 2, 2 * scale), ["OR(f1, f2) > 1 & P(f1[1] | f3[1]) > P(f1[1] | f3[2])"]
    ),
    "linear": lambda scale: inputs.regression(200 * scale, 3),
    "multilevel": lambda scale: inputs.growth(50 * scale),
    "icc": lambda scale: inputs.clustered(30 * scale),
}
COMMANDS = ("anova-order", "table-odds-ratio", "linear", "multilevel", "icc")


def from_python(name: str, scale: int, bench: Bench) -> None:
    JOBS[name](scale).time(bench)


def from_command_line(name: str, scale: int, bench: Bench) -> None:
    job = JOBS[name](scale)
    with tempfile.TemporaryDirectory() as folder:
        path, rows = Path(folder, "data.csv"), np.column_stack(list(job.data.values()))
        np.savetxt(path, rows, "%.9g", ",", header=",".join(job.data), comments="")
        first, again = commands.first_and_again(commands.command_for(job, path))
    bench.add(
        cold=first.seconds,
        cold_cpu=first.cpu_seconds,
        warm=again.seconds,
        warm_cpu=again.cpu_seconds,
        megabytes=first.megabytes,
    )


def time_model(bench: Bench, build: Callable[[], Any], hypothesis: str, **options: Any) -> None:
    row, answers = bench.time(lambda seed: je.compare(build(), hypothesis, seed=seed, **options))
    row.describe(answers[-1])


def estimates(scale: int, bench: Bench) -> None:
    index = np.arange(4 * scale)
    values = {f"b{i}": 0.1 * i for i in index}
    covariance = 0.05 * 0.5 ** np.abs(index - index[:, None])
    time_model(bench, lambda: je.Estimates(values, covariance, 500), ascending(values))


def draws(scale: int, bench: Bench) -> None:
    """The draws are given, so the precision asked for is one that they can reach."""
    prior, noise = np.random.default_rng(9).normal(size=(2, 4, 5000 * scale, 4))
    build = partial(je.Draws, {"mu": noise + np.arange(4)}, {"mu": prior})
    time_model(bench, build, "mu[0] < mu[1] < mu[2] < mu[3]", precision=0.1)


def numpyro_model(scale: int, bench: Bench) -> None:
    """One model object serves every seed, because it owns its compiled sampler."""
    import numpyro
    import numpyro.distributions as dist

    def robust(g: np.ndarray, y: np.ndarray) -> None:
        mu = numpyro.sample("mu", dist.Normal(0, 5).expand([4]))
        sigma = numpyro.sample("sigma", dist.HalfNormal(5))
        numpyro.sample("y", dist.StudentT(4, mu[g], sigma), obs=y)

    data = inputs.one_way(4, 0.5, 10 * scale)
    model = je.NumPyro(robust, data["g"] - 1, data["y"])
    time_model(bench, lambda: model, "mu[0] < mu[1] < mu[3]", precision=0.02)


_SCALED = {
    **{f"python/{name}": partial(from_python, name) for name in JOBS},
    "python/estimates": estimates,
    "python/draws": draws,
    "python/numpyro": numpyro_model,
    **{f"command/{name}": partial(from_command_line, name) for name in COMMANDS},
}
CASES: Cases = {f"{name}-{s}x": partial(case, s) for name, case in _SCALED.items() for s in SCALES}
