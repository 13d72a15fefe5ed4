"""The options of a comparison, checked once."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from jaxenc.errors import InputError, require_choice, require_number, require_whole

DEFAULT_MAX_DRAWS = 200_000_000  # a few seconds' worth for the simplest sampler on a laptop


@dataclass(frozen=True)
class Options:
    """As in `compare`. Without `complements`, a complement's mass is only as good as 1 - mass."""

    baseline: str | None = "unconstrained"
    method: str = "auto"
    precision: float = 0.005
    draws: int | None = None
    max_draws: int | None = None
    complements: bool = True
    prior_probabilities: Sequence[float] | Mapping[str, float] | None = None

    def __post_init__(self) -> None:
        require_choice("baseline", self.baseline, ("unconstrained", "complement", None))
        require_choice("method", self.method, ("auto", "count"))
        precision = require_number("precision", self.precision, positive=True)
        object.__setattr__(self, "precision", min(max(precision, 1e-30), 1e30))  # it gets squared
        for name in ("draws", "max_draws"):
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, require_whole(name, value, least=10))

    def log_prior_odds(self, names: Sequence[str]) -> np.ndarray:
        """The log prior probability of each row, up to a constant."""
        given = self.prior_probabilities
        if given is None:
            return np.zeros(len(names))
        if isinstance(given, Mapping):
            given = [given[name] for name in names] if set(given) == set(names) else []
        if np.asarray(given, object).ndim != 1 or len(given) != len(names):
            raise InputError(
                f"prior_probabilities is {self.prior_probabilities!r}; give one for each of "
                f"{', '.join(names)}."
            )
        return np.log([require_number("A prior probability", p, positive=True) for p in given])
