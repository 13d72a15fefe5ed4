"""Simulation studies.

End to end through `run_study`: simulating, weighing, writing the chunks and the summary. Where the
name ends in 10x, each data set is ten times as large.
"""

import math
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import jaxenc as je
from benchmarks import estimates, inputs, rivals
from benchmarks.harness import Bench, Cases, Row, peak_megabytes
from benchmarks.report import number

Study = dict[str, Any]
GPU_TARGET = 10e6
MEANS = [0, 0.2, 0.4, 0.6]


def icc(clusters: int, **more: Any) -> Study:
    grid = {"clusters": clusters, "cluster_size": 3, "rho": 0.3} | more
    return {"model": "icc", "hypotheses": "rho = 0", "grid": grid}


def anova(size: int) -> Study:
    order = inputs.ascending(inputs.levels("group", 4))
    return {"model": "anova", "hypotheses": order, "grid": {"means": MEANS, "n_per_group": size}}


def table(size: int, hypothesis: str, probabilities: list) -> Study:
    grid = {"probabilities": [probabilities], "n_total": size}
    return {"model": "table", "hypotheses": hypothesis, "grid": grid}


def multilevel(size: int) -> Study:
    order = inputs.ascending(inputs.levels("t:group", 3))
    grid = {"slopes": [0.2, 0.3, 0.4], "times": [0, 1, 2, 3], "slope_sd": 0.3, "dropout": 0.1}
    return {"model": "multilevel", "hypotheses": order, "grid": grid | {"n_per_group": size}}


def run(study: Study, replicates: int, seed: int) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        seeded = study | {"seed": seed}
        return je.run_study(seeded, folder, replicates=replicates, progress=False).rows[0]


def rate(study: Study, replicates: int, bench: Bench) -> tuple[Row, dict[str, Any]]:
    replicates = bench.size(replicates, gpu_factor=20)
    row, answers = bench.time(partial(run, study, replicates), unit="data sets a second")
    row.figure, summary = replicates / row.warm, answers[-1]
    row.notes.append(f"{replicates:,} replicates, H1 selected in {summary['selected']:.1%}")
    for fault in ("failed", "imprecise"):
        row.expect(not summary[fault], f"{summary[fault]:,} {fault}")
    return row, summary


def on_gpu() -> bool:
    import jax

    return jax.default_backend() != "cpu"


def icc_against_scipy(clusters: int, bench: Bench) -> None:
    """The loop always has 10 clusters: with a million, its integrand overflows."""
    from benchmarks.peers.scipy_icc import bayes_factors

    row, summary = rate(icc(clusters), 2_000_000, bench)
    row.least, loops = GPU_TARGET if on_gpu() else None, 2000
    seconds, (factors, *_) = bench.time_peer(partial(bayes_factors, 10, 3, 0.3, loops))
    peer = f"SciPy, {number(loops / seconds)} a second"
    ratio = row.figure * seconds / loops
    bench.add("against a loop", figure=ratio, unit="x SciPy", least=250, peer=peer)
    if clusters == 10:
        share = np.mean(factors < 1)
        error = math.sqrt((1 / share - 1) / loops)
        row.expect_close("the log share of H1", np.log(summary["selected"]), np.log(share), error)


def anova_against_r(bench: Bench) -> None:
    import polars as pl

    study = anova(20)
    row, _ = rate(study, 200_000, bench)
    row.least = GPU_TARGET if on_gpu() else 100_000
    with tempfile.TemporaryDirectory() as folder:
        je.run_study(study, folder, replicates=20_000, save_replicates=True, progress=False)
        saved = pl.read_parquet(Path(folder, "replicates.parquet")).filter(hypothesis="H1")
    spread = saved.sort("log_bf").gather_every(1111)  # from the lowest to the highest
    errors, given = [], []
    for replicate, log_bf in spread.select("replicate", "log_bf").rows():
        data, model = je.study_replicate(study, cell=0, replicate=replicate)
        alone = je.compare(model, study["hypotheses"], precision=1e-4)[0]
        errors.append(abs(log_bf - alone.log_bf))
        given.append(as_estimates(np.reshape(np.asarray(data["y"]), (len(MEANS), -1))))
    row.notes.append(f"{len(errors)} checked against `compare`: off by at most {max(errors):.1g}")
    row.expect(max(errors) <= 0.01, "a log Bayes factor is off by more than 0.01")
    for package, translate in (("bain", estimates.for_bain), ("BFpack", estimates.for_bfpack)):
        if peers := bench.run_r(f"{package.lower()}.R", [package], *map(translate, given)):
            peer_rate = len(peers) / sum(peer.seconds for peer in peers)
            peer, ratio = f"{package}, {number(peer_rate)} a second", row.figure / peer_rate
            bench.add(f"against {package}", figure=ratio, peer=peer, **rivals.TARGET)


def as_estimates(groups: np.ndarray) -> dict[str, Any]:
    """A balanced data set as estimates. The peers' prior differs, so only times are compared."""
    (count, n), variance = groups.shape, groups.var(axis=1, ddof=1).mean()
    estimates = {f"m{index}": mean for index, mean in enumerate(groups.mean(axis=1))}
    return {
        "estimates": estimates,
        "covariance": np.full((count, 1, 1), variance / n),
        "n": [n] * count,
        "joint": 0,
        "fraction": 1,
        "hypotheses": inputs.ascending(estimates),
    }


def memory(study: Study, replicates: int, bench: Bench) -> None:
    replicates = bench.size(replicates)
    run(study, replicates // 10, seed=0)
    before = peak_megabytes()
    run(study, replicates, seed=1)
    row = bench.add(f"{number(replicates)} replicates", megabytes=peak_megabytes(), most=1.2)
    row.figure, row.unit = row.megabytes / before, "x the peak at a tenth of them"


ORDERED_CELLS = inputs.ascending(inputs.levels("a", 4)), [0.1, 0.2, 0.3, 0.4]
ODDS_RATIO = "OR(a, b) > 1", [[0.3, 0.2], [0.2, 0.3]]
CASES: Cases = {
    "study/icc-10-clusters": partial(icc_against_scipy, 10),
    "study/icc-million-clusters": partial(icc_against_scipy, 10**6),
    "study/icc-covariates": partial(rate, icc(30, covariates=[0, 1, 0.5]), 200_000),
    "study/icc-memory": partial(memory, icc(10), 10_000_000),
    "study/anova-1x": anova_against_r,
    "study/anova-10x": partial(rate, anova(200), 100_000),
    "study/anova-memory": partial(memory, anova(20), 600_000),
    "study/table-order-1x": partial(rate, table(100, *ORDERED_CELLS), 50_000),
    "study/table-order-10x": partial(rate, table(1000, *ORDERED_CELLS), 50_000),
    "study/table-odds-ratio": partial(rate, table(100, *ODDS_RATIO), 192),
    "study/multilevel-1x": partial(rate, multilevel(15), 128),
    "study/multilevel-10x": partial(rate, multilevel(150), 64),
}
