"""Timing whole commands."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from benchmarks.harness import peak_megabytes
from benchmarks.inputs import Job

JAXENC = [sys.executable, "-m", "jaxenc"]


class Run(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float


def command_for(job: Job, path: Path) -> list[str]:
    verb = "icc" if job.model == "Intraclass" else job.model.lower()
    hypotheses = [part for text in job.hypotheses for part in ("-H", text)]
    options = [f"--{name}={value}" for name, value in job.settings.items()]
    return [*JAXENC, verb, str(path), job.formula, *hypotheses, *options]


def run(command: Sequence[str], cache: str) -> Run:
    caching = {"JAX_COMPILATION_CACHE_DIR": cache, "JAX_ENABLE_COMPILATION_CACHE": "true"}
    started = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, env=os.environ | caching)
    _, status, usage = os.wait4(process.pid, 0)
    seconds, process.returncode = time.perf_counter() - started, os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise RuntimeError(f"the command ended with status {process.returncode}")
    return Run(seconds, usage.ru_utime + usage.ru_stime, peak_megabytes(usage))


def first_and_again(command: Sequence[str]) -> tuple[Run, Run]:
    """With an empty cache folder, and then with what that run left in it."""
    with tempfile.TemporaryDirectory() as cache:
        return run(command, cache), run(command, cache)


def median(runs: Sequence[Run]) -> Run:
    return Run(*map(statistics.median, zip(*runs, strict=True)))
