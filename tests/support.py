"""Data, reference answers and the statistical check that all tests share."""

import json
from contextlib import contextmanager
from pathlib import Path

import jax
import numpy as np
import pytest

ROOT = Path(__file__).parent.parent
DATA = ROOT / "jaxenc" / "datasets"
REFERENCE = ROOT / "tests" / "reference"

# A right answer strays this far, in standard errors, about once in 150,000 checks.
Z_LIMIT = 4.5
FALSE_ALARM = 7e-6


def reference(name):
    return json.loads((REFERENCE / name).read_text())


def unshipped(path):
    """A file that is not ours to ship, from a `shared` folder beside the checkout."""
    file = ROOT.parent / "shared" / path
    if not file.exists():
        pytest.skip(f"{path} is not ours to ship, and is not in ../shared")
    return file


def assert_within_errors(value, truth, error, slack=0.0):
    """`slack` is for the inexactness of the truth."""
    value, truth, error = np.broadcast_arrays(value, truth, error)
    assert np.all(np.abs(value - truth) <= Z_LIMIT * error + slack), (value, truth, error)


@contextmanager
def compilations():
    """A list of what is compiled meanwhile, on any thread."""
    names = []

    def record(event, _seconds, fun_name="", **_):
        if event.endswith("backend_compile_duration"):
            names.append(fun_name)

    jax.monitoring.register_event_duration_secs_listener(record)
    try:
        yield names
    finally:
        jax.monitoring.unregister_event_duration_listener(record)
