"""Estimates, against bain.

The cases share a process, so only the first is wholly cold. Both programs start from the estimates
and also weigh the complement. Errors are of the log Bayes factor, against the reference values.
"""

import json
from functools import partial
from typing import Any

import numpy as np

import jaxenc as je
from benchmarks.harness import Bench, Cases
from benchmarks.report import number

ARGUMENTS = ("estimates", "covariance", "n", "joint", "fraction")


def run(case: dict[str, Any], seed: int) -> Any:
    model = je.Estimates(*(case[name] for name in ARGUMENTS))
    return je.compare(model, case["hypotheses"], baseline="complement", seed=seed)


def against_bain(bench: Bench) -> None:
    cases = json.loads(bench.shared_file("estimates.json").read_text())
    cases = cases[:3] if bench.quick else cases
    truths = [np.log(np.atleast_1d(case["bf"])) for case in cases]
    for case, truth in zip(cases, truths, strict=True):
        row, answers = bench.time(partial(run, case), case["name"], unit="x as fast", least=10)
        row.describe(answers[-1])
        for ours, log_bf in zip(answers[-1], truth, strict=False):
            row.expect_close(f"{ours.name}'s log_bf", ours.log_bf, log_bf, ours.log_bf_se)
    given = [c | {"covariance": np.array(c["covariance"], ndmin=3)} for c in cases]
    peers = bench.run_r("bain", "bain.R", given=given) or []
    for row, peer, truth in zip(bench.rows, peers, truths, strict=False):
        if "error" in peer:
            row.peer = "bain refuses it"
        else:
            error = np.abs(np.log(peer["bf"]) - truth).max()
            row.figure = peer["seconds"] / row.warm
            row.peer = f"bain, {number(peer['seconds'])} s, off by {error:.2g}"


CASES: Cases = {"estimates/bain": against_bain}
