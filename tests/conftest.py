import math

import pytest

from jaxenc.estimators import chains, count
from jaxenc.estimators.splitting import runs


@pytest.fixture(params=["numpy", "compiled"])
def either_way(request, monkeypatch):
    """Runs a test twice: with nothing compiled that need not be, and with everything compiled."""
    limit = 0 if request.param == "compiled" else math.inf
    monkeypatch.setattr(count, "OPEN_WORK", limit)
    monkeypatch.setattr(count, "FIXED_WORK", limit)
    monkeypatch.setattr(runs, "COMPILED_WORK", limit)
    monkeypatch.setattr(chains, "COMPILED_WORK", limit)
