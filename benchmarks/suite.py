"""All the cases, and running each of them in a fresh process."""

import json
import os
import subprocess
import sys
import traceback
from dataclasses import asdict
from pathlib import Path

from benchmarks import counting, estimates, large, rare, series, sizes, startup, studies
from benchmarks.harness import Bench, Row, Skipped

AREAS = (counting, rare, estimates, series, studies, startup, sizes, large)
CASES = {name: case for area in AREAS for name, case in area.CASES.items()}
ON_REQUEST = {"count/past-2^32"}
LONGEST_CASE = 600
ROOT = Path(__file__).parents[1]


def select(texts: list[str]) -> list[str]:
    """The cases whose names hold any of the texts. A long one must be named in full."""
    return [
        name
        for name in CASES
        if name in texts or (name not in ON_REQUEST and any(text in name for text in texts))
    ]


def run_apart(name: str, quick: bool, shared: Path) -> list[Row]:
    command = [sys.executable, "-m", __spec__.name, json.dumps([name, quick, str(shared)])]
    environment = os.environ | {"JAX_ENABLE_COMPILATION_CACHE": "false"}
    try:
        output = subprocess.check_output(command, cwd=ROOT, env=environment, timeout=LONGEST_CASE)
    except subprocess.TimeoutExpired:
        return [Row(faults=[f"stopped after {LONGEST_CASE} s"])]
    except subprocess.CalledProcessError as error:
        return [Row(faults=[f"the process ended with status {error.returncode}"])]
    return [Row(**row) for row in json.loads(output.splitlines()[-1])]


def run_here(name: str, quick: bool, shared: str) -> list[Row]:
    bench = Bench(quick, Path(shared))
    try:
        CASES[name](bench)
    except Skipped as reason:
        bench.add(notes=[str(reason)])
    except Exception as error:
        traceback.print_exc()
        bench.add(faults=[f"{type(error).__name__}: {error}"])
    bench.rows[0].notes.extend(dict.fromkeys(bench.skipped))
    return bench.rows


if __name__ == "__main__":
    print(json.dumps([asdict(row) for row in run_here(*json.loads(sys.argv[1]))], default=float))
