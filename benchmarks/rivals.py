"""Handing a job to the peers that can do it, and setting the fastest of them beside jaxenc.

A rival takes the bench, the job and jaxenc's result, and yields what each of its peers did: nothing
if they are not installed.
"""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

import jaxenc as je
from benchmarks.harness import Bench, Row, Timed
from benchmarks.inputs import Job
from benchmarks.peers import normal_masses, numpy_counts, regions
from benchmarks.report import number

TARGET = {"unit": "x as fast", "least": 1}
LENIENCY = 1.5  # of a peer's error, which a few calls give only roughly
TILTING_POINTS = (2000, 10_000, 50_000)  # tried in turn; 10,000 is TruncatedNormal's default
Expected = Sequence[tuple[float, float] | None]


@dataclass
class Peer:
    """`expected` has jaxenc's value of each log Bayes factor and its error, or None if it has none.

    A peer that states an `error` must agree with it. That of another is how far its answers lie
    from the expected ones, or else from each other.
    """

    name: str
    timed: Timed
    expected: Expected | None = None
    error: float | None = None

    def __post_init__(self) -> None:
        answers = np.array(self.timed.answers, float).reshape(len(self.timed.answers), -1)
        self.log_bfs = answers[np.isfinite(answers).all(axis=1)]
        self.failures = len(answers) - len(self.log_bfs)

    def reaches(self, precision: float) -> bool:
        """One call alone shows no error, and gets the benefit of the doubt."""
        return not (self.failures or self.worst_error() > LENIENCY * precision)

    def worst_error(self) -> float:
        if self.error is not None:
            return self.error
        if self.expected and len(self.log_bfs):
            misses = self.log_bfs - [value for value, _ in self.expected]
            return np.sqrt(np.mean(misses**2, axis=0)).max()
        return self.log_bfs.std(axis=0, ddof=1).max() if len(self.log_bfs) > 1 else math.nan

    def check(self, row: Row) -> None:
        if self.error is not None and self.expected:
            for theirs, ours in zip(np.ravel(self.timed.answers[-1]), self.expected, strict=True):
                if ours:
                    joint = math.hypot(self.error, ours[1])
                    row.expect_close(f"beside {self.name}, log_bf", ours[0], theirs, joint)

    def __str__(self) -> str:
        parts = [self.name, f"{number(self.timed.seconds)} s"]
        if not math.isnan(error := self.worst_error()):
            parts.append(f"error {error:.2g}")
        if self.failures:
            parts.append(f"no answer in {self.failures} of {len(self.timed.answers)} calls")
        if not self.expected:
            parts.append("its own prior")
        return ", ".join(parts)


Rival = Callable[[Bench, Job, Any], Iterable[Peer]]


def rank(row: Row, peers: Iterable[Peer], precision: float) -> None:
    """The fastest peer with that precision gives the row its figure; the rest are notes."""
    peers = sorted(peers, key=lambda peer: peer.timed.seconds)
    precise = [peer for peer in peers if peer.reaches(precision)]
    for peer in peers:
        peer.check(row)
        if precise and peer is precise[0]:
            row.peer, row.figure = str(peer), peer.timed.seconds / row.warm
        else:
            row.notes.append(str(peer))
    if peers and not precise:
        row.peer, row.least = "none is precise enough", None


def contest(bench: Bench, row: Row, job: Job, ours: Any, rivals: Sequence[Rival] | str) -> None:
    """In place of rivals, a text says why there are none."""
    if isinstance(rivals, str):
        row.peer, row.least = f"none: {rivals}", None
    else:
        rank(row, [peer for rival in rivals for peer in rival(bench, job, ours)], job.precision)


def expected_of(comparison: Any) -> Expected:
    return [(each.log_bf, each.log_bf_se) for each in comparison if each.name not in ("Hu", "Hc")]


def known_complexities(ours: Any) -> list[float | None]:
    """A peer is spared those that have a formula."""
    return [
        row.log_complexity if row.log_complexity_se < 1e-9 and not row.has_equality else None
        for row in list(ours)[:-1]
    ]


class Approximation:
    """A normal model as bain sees it: estimates and their covariance, taken as known.

    That is less work than jaxenc does, and gives another answer, so the peers' answers are checked
    against `je.Estimates` on the same estimates.
    """

    def __init__(self, job: Job, known: Sequence[float | None]) -> None:
        names = job.build().parameters
        if job.model == "Estimates":
            given = np.array(list(job.data.values())), job.settings["covariance"]
            self.fit, n = partial(tuple, given), job.settings["n"]
        elif job.model == "Linear":
            covariates = [name for name in names if name in job.data]
            self.fit = partial(normal_masses.least_squares, job.data, covariates)
            n = len(job.data["y"])
        else:
            pooled = "variances" not in job.settings
            self.fit, n = partial(normal_masses.group_means, job.data, pooled), len(job.data["y"])
        constraints = [regions.Constraints.read(text, names) for text in job.hypotheses]
        matrices = [each.matrix(len(names)) for each in constraints]
        hypotheses = list(map(normal_masses.Hypothesis, constraints, matrices, known))
        linear = [index for index, matrix in enumerate(matrices) if matrix is not None]
        fraction = np.linalg.matrix_rank(np.vstack([matrices[index] for index in linear])) / n
        self.begin = partial(normal_masses.all_but_orthants, self.fit, fraction, hypotheses)

        mean, covariance = self.fit()
        plain = dict(zip(map(plain_names, names), mean, strict=True))
        texts = [plain_names(job.hypotheses[index]) for index in linear]
        same = je.compare(je.Estimates(plain, covariance, n), texts, precision=job.precision / 2)
        self.expected: list = [None] * len(hypotheses)
        for index, row in zip(linear, same, strict=False):
            complexity = row.log_complexity if known[index] is None else known[index]
            self.expected[index] = row.log_fit - complexity, row.log_bf_se


def plain_names(text: str) -> str:
    """R calls the level 1 of g `g1`."""
    return re.sub(r"[\[\]:]", "", text)


def scipy(bench: Bench, job: Job, ours: Any) -> Iterator[Peer]:
    normal = Approximation(job, known_complexities(ours))
    timed = bench.time_peer(partial(normal_masses.by_scipy, normal.begin, job.precision))
    yield Peer("SciPy", timed, normal.expected, job.precision)


def truncated_normal(bench: Bench, job: Job, ours: Any) -> Iterator[Peer]:
    """NumPy does the rest of the job, and its time is added."""
    normal = Approximation(job, known_complexities(ours))
    seconds, ((begun, orthants), *_) = bench.time_peer(partial(normal.begin, job.precision))
    signs = np.zeros((len(begun), len(orthants)))
    for column, orthant in enumerate(orthants):
        signs[orthant.hypothesis, column] = orthant.sign
    for points in TILTING_POINTS:
        peer = tilted(bench, [(each.mean, each.covariance) for each in orthants], points)
        if not peer:
            return
        tilting, logs, errors = peer
        if (error := np.sqrt(signs**2 @ errors**2).max()) <= LENIENCY * job.precision:
            break
    yield Peer(
        "TruncatedNormal", Timed(seconds + tilting, [begun + signs @ logs]), normal.expected, error
    )


def tilted(
    bench: Bench, normals: Iterable[normal_masses.Normal], points: int = 10_000
) -> tuple | None:
    """TruncatedNormal's seconds for all, and each normal's log mass above 0, with its error."""
    case = {"points": points, "normals": [{"mean": m, "covariance": c} for m, c in normals]}
    for seconds, answers in bench.run_r("truncated_normal.R", ["TruncatedNormal"], case):
        errors = np.sqrt(np.mean([np.square(answer["errors"]) for answer in answers], axis=0))
        return seconds, np.array(answers[0]["logs"], float), errors
    return None


def in_r(job: Job) -> dict[str, Any]:
    """With a mean for each level of g, unless it is only in an interaction."""
    formula = job.formula.replace("C(g)", "g").replace("~ g", "~ 0 + g")
    return {
        "model": job.model,
        "data": job.data,
        "formula": formula,
        "hypotheses": plain_names("; ".join(job.hypotheses)),
        "n": len(job.data["y"]),
        "complement": False,
    }


def bain(bench: Bench, job: Job, _: Any) -> Iterator[Peer]:
    mixed = job.model == "Multilevel"
    for timed in bench.run_r("bain.R", ["bain", "lme4"] if mixed else ["bain"], in_r(job)):
        if mixed:
            yield Peer("lme4 and bain", timed)
        else:
            yield Peer("bain", timed, Approximation(job, [None] * len(job.hypotheses)).expected)


def bfpack(bench: Bench, job: Job, _: Any) -> Iterator[Peer]:
    case = in_r(job)
    if job.model == "Intraclass":  # it compares the correlation only with 0
        case |= {"formula": f"{job.formula} + (1 | cluster)", "hypotheses": "icc = 0"}
    for timed in bench.run_r("bfpack.R", ["BFpack"], case):
        yield Peer("lme4 and BFpack" if job.model == "Multilevel" else "BFpack", timed)


def numpy_table(*hypotheses: tuple[Callable, numpy_counts.Inside]) -> Rival:
    """For each hypothesis, the margin that it needs and its test; see peers/regions.py."""

    def rival(bench: Bench, job: Job, ours: Any) -> Iterator[Peer]:
        shape = [column.max() for name, column in job.data.items() if name != "count"]
        table = job.data["count"].reshape(shape), ours.to_dict()["prior"]["concentration"]
        weigh = partial(numpy_counts.table_log_bfs, *table, hypotheses, known_complexities(ours))
        timed = bench.time_peer(partial(weigh, job.precision))
        yield Peer("NumPy", timed, expected_of(ours), job.precision)

    return rival


def scipy_icc(bench: Bench, job: Job, ours: Any) -> Iterator[Peer]:
    from benchmarks.peers.scipy_icc import zero_and_above

    timed = bench.time_peer(partial(zero_and_above, job.data, 0.5))
    yield Peer("SciPy", timed, expected_of(ours), job.precision)


def counted(name: str, timed: Timed, ours: Any) -> Peer:
    """From the answers of `numpy_counts.given_draws`."""
    log_bfs, errors = zip(*timed.answers, strict=True)
    return Peer(name, Timed(timed.seconds, list(log_bfs)), expected_of(ours), np.mean(errors))
