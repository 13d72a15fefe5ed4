"""Timing one case, in a process that has done nothing else.

JAX is imported only where it is used: a process inherits its parent's peak memory, and the first
to touch a GPU takes most of it.
"""

import json
import os
import pickle
import resource
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

PEERS = Path(__file__).parent / "peers"
WARM_CALLS = 5
WARM_SECONDS = 2  # after which no further warm call starts
CALL_PICKLED = (
    "import pickle, sys; pickle.dump(pickle.load(sys.stdin.buffer)(0), sys.stdout.buffer)"
)


class Skipped(Exception):
    """The case cannot run here."""


class Timed(NamedTuple):
    """The median seconds of a peer's warm calls, and the answers of all its calls."""

    seconds: float
    answers: list[Any]


@dataclass
class Row:
    """One line of a table. `figure`, in `unit`, should lie between `least` and `most`."""

    label: str = ""
    cold: float | None = None
    cold_cpu: float | None = None
    compiling: float | None = None
    warm: float | None = None
    warm_cpu: float | None = None
    megabytes: float | None = None
    figure: float | None = None
    unit: str = ""
    least: float | None = None
    most: float | None = None
    peer: str = ""
    notes: list[str] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)

    def expect(self, holds: Any, fault: str) -> None:
        if not holds and fault not in self.faults:
            self.faults.append(fault)

    def expect_close(self, what: str, ours: float, theirs: float, error: float) -> None:
        """Two logs should differ by no more than their joint standard error explains."""
        close = abs(ours - theirs) <= 4.5 * error + 0.002
        self.expect(close, f"{what} is {ours:.4f}, not {theirs:.4f} ± {error:.2g}")

    def describe(self, comparison: Iterable[Any]) -> None:
        """Note the estimators of a comparison, and whether they reached the precision."""
        self.notes.append(", ".join(sorted({h.method for h in comparison if h.name != "Hu"})))
        if short := [h for h in comparison if not h.precision_met]:
            worst = max(h.log_bf_se or float("inf") for h in short)
            bounds = sum(bool(h.bounds) for h in short)
            self.faults.append(f"{len(short)} imprecise (error {worst:.2g}; {bounds} bounded)")


@dataclass
class Bench:
    """What a case is handed: it makes the measurements and keeps their rows."""

    quick: bool
    shared: Path
    rows: list[Row] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    whole_commands: bool = False  # time each peer's process, from start to end

    @property
    def warm_calls(self) -> int:
        return 1 if self.quick else WARM_CALLS

    def add(self, label: str = "", **fields: Any) -> Row:
        self.rows.append(Row(label, **fields))
        return self.rows[-1]

    def size(self, on_cpu: int, gpu_factor: int = 1) -> int:
        """A number of draws or replicates that keeps this device busy for a moment."""
        import jax

        factor = 1 if jax.default_backend() == "cpu" else gpu_factor
        return on_cpu * factor // (10 if self.quick else 1)

    def time(self, call: Callable[[int], Any], label: str = "", **fields: Any) -> tuple[Row, list]:
        """Time `call(seed)`, first cold and then warm on new seeds. Returns every answer."""
        row, compiles = self.add(label, **fields), watch_compiles()
        row.cold, row.cold_cpu, first = timed(call, 0)
        row.compiling, row.megabytes = seconds_covered(compiles), peak_megabytes()
        compiles.clear()
        runs = [timed(call, 1)]
        while len(runs) < self.warm_calls and sum(run[0] for run in runs) < WARM_SECONDS:
            runs.append(timed(call, len(runs) + 1))
        seconds, cpu_seconds, answers = zip(*runs, strict=True)
        row.warm, row.warm_cpu = statistics.median(seconds), statistics.median(cpu_seconds)
        row.expect(not compiles, "a new seed compiled again")
        return row, [first, *answers]

    def time_peer(self, call: Callable[[int], Any]) -> Timed:
        """A peer in Python. As in peers/serve.R, its first call counts only if it is the last."""
        if self.whole_commands:
            seconds, output = run_command([sys.executable, "-c", CALL_PICKLED], pickle.dumps(call))
            return Timed(seconds, [pickle.loads(output)])
        runs = [timed(call, 0)]
        while len(runs) <= self.warm_calls and sum(run[0] for run in runs) <= WARM_SECONDS:
            runs.append(timed(call, len(runs)))
        seconds, _, answers = zip(*runs, strict=True)
        return Timed(statistics.median(seconds[1:] or seconds), list(answers))

    def run_r(self, script: str, packages: Sequence[str], *cases: dict[str, Any]) -> list[Timed]:
        """A peer in R, on each case; on none, with a note, if a package is not installed."""
        if missing := [name for name in (*packages, "jsonlite") if not r_version(name)]:
            self.skipped.append(f"{packages[0]} skipped: R's {missing[0]} is not installed")
            return []
        calls = 0 if self.whole_commands else self.warm_calls
        request = {"cases": cases, "warm_calls": calls, "warm_seconds": WARM_SECONDS}
        text = json.dumps(request, default=lambda array: array.tolist())
        command = ["Rscript", "-e", f"source('serve.R'); source('{script}')"]
        seconds, output = run_command(command, text.encode(), PEERS)
        results = [Timed(**result) for result in json.loads(output.splitlines()[-1])]
        return [Timed(seconds, each.answers) for each in results] if calls == 0 else results

    def shared_file(self, name: str) -> Path:
        """A file that the project may not ship, anywhere under --shared."""
        for path in self.shared.rglob(name):
            return path
        raise Skipped(f"skipped: {name} is not under --shared")


Cases = dict[str, Callable[[Bench], None]]


def timed(call: Callable[[int], Any], seed: int) -> tuple[float, float, Any]:
    """Seconds on the clock, seconds of CPU on all threads, and the answer."""
    started, cpu = time.perf_counter(), time.process_time()
    answer = call(seed)
    return time.perf_counter() - started, time.process_time() - cpu, answer


def run_command(
    command: list[str], given: bytes, folder: Path | None = None
) -> tuple[float, bytes]:
    started = time.perf_counter()
    output = subprocess.check_output(command, input=given, cwd=folder)
    return time.perf_counter() - started, output


def watch_compiles() -> list[tuple[float, float]]:
    """A list that grows by the start and end of each tracing, lowering and compiling."""
    import jax

    spans: list[tuple[float, float]] = []

    def record(event: str, start: float, end: float, **_: Any) -> None:
        if event.startswith("/jax/core/compile/"):
            spans.append((start, end))

    jax.monitoring.register_event_time_span_listener(record)
    return spans


def seconds_covered(spans: list[tuple[float, float]]) -> float:
    """Spans nest, and overlap across threads."""
    total = reached = 0.0
    for start, end in sorted(spans):
        total += max(end - max(start, reached), 0)
        reached = max(reached, end)
    return total


def peak_megabytes(usage: resource.struct_rusage | None = None) -> float:
    """Of the host's memory, so far, in this process or the one that `usage` describes."""
    peak = (usage or resource.getrusage(resource.RUSAGE_SELF)).ru_maxrss
    return peak / (2**20 if sys.platform == "darwin" else 2**10)


@cache
def r_version(package: str) -> str:
    """Empty if R or the package is not installed."""
    if not shutil.which("Rscript"):
        return ""
    command = ["Rscript", "--default-packages=NULL", "-e"]
    command.append(f"cat(format(utils::packageVersion('{package}')))")
    return subprocess.run(command, capture_output=True, text=True).stdout


def cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
