import math

import pytest

from jaxenc.estimators import count
from jaxenc.estimators.splitting import runs


@pytest.fixture(params=["numpy", "compiled"])
def either_way(request, monkeypatch):
    """Runs a test twice: with nothing compiled that need not be, and with everything compiled."""
    limit = 0 if request.param == "compiled" else math.inf
    for module, name in ((count, "OPEN_WORK"), (count, "FIXED_WORK"), (runs, "COMPILED_WORK")):
        monkeypatch.setattr(module, name, limit)
