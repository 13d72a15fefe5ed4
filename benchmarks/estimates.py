"""Estimates, against bain and BFpack.

The cases share a process, so only the first is wholly cold. All programs start from the estimates
and also weigh the complement. Errors are against the reference values. BFpack has the same prior
only where groups are equal in size and constraints hold no constant, so it is given those cases.
"""

import json
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import jaxenc as je
from benchmarks.harness import Bench, Cases
from benchmarks.peers.regions import Constraints
from benchmarks.rivals import Peer

ARGUMENTS = ("estimates", "covariance", "n", "joint", "fraction")


def run(case: dict[str, Any], seed: int) -> Any:
    model = je.Estimates(*(case[name] for name in ARGUMENTS))
    return je.compare(model, case["hypotheses"], baseline="complement", seed=seed)


def for_bain(case: dict[str, Any]) -> dict[str, Any]:
    return case | {"covariance": np.array(case["covariance"], ndmin=3)}


def for_bfpack(case: dict[str, Any]) -> dict[str, Any] | None:
    from scipy.linalg import block_diag

    names, sizes = list(case["estimates"]), np.atleast_1d(case["n"])
    text = case["hypotheses"].replace(";", "&")
    # The grouped sides of (a, b) > (c, d) are beyond `Constraints`, and need no rank.
    matrix = np.eye(1) if "(" in text else Constraints.read(text, names).matrix(len(names))
    if matrix is None or np.ptp(sizes) or case["joint"]:
        return None
    return {
        "estimates": case["estimates"],
        "covariance": block_diag(*for_bain(case)["covariance"]),
        "n": sizes.sum() / case["fraction"] / np.linalg.matrix_rank(matrix),
        "hypotheses": case["hypotheses"],
        "complement": True,
    }


def against(package: str, translate: Callable, least: float, bench: Bench) -> None:
    cases = json.loads(bench.shared_file("estimates.json").read_text())
    cases = [case for case in cases if translate(case)][: 3 if bench.quick else None]
    truths = [[(log_bf, 0) for log_bf in np.log(np.atleast_1d(case["bf"]))] for case in cases]
    for case, truth in zip(cases, truths, strict=True):
        row, answers = bench.time(partial(run, case), case["name"], unit="x as fast", least=least)
        row.describe(answers[-1])
        for ours, (log_bf, _) in zip(answers[-1], truth, strict=False):
            row.expect_close(f"{ours.name}'s log_bf", ours.log_bf, log_bf, ours.log_bf_se)
    peers = bench.run_r(f"{package.lower()}.R", [package], *map(translate, cases))
    for row, timed, truth in zip(bench.rows, peers, truths, strict=False):
        row.figure, row.peer = timed.seconds / row.warm, str(Peer(package, timed, truth))


CASES: Cases = {
    "estimates/bain": partial(against, "bain", for_bain, 10),
    "estimates/BFpack": partial(against, "BFpack", for_bfpack, 1),
}
