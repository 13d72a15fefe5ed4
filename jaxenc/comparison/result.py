"""The result of one comparison."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import cache
from typing import Any

import numpy as np

from jaxenc.comparison.evidence import ESTIMATES, Evidence
from jaxenc.errors import near_matches
from jaxenc.estimators.base import Flag, Method
from jaxenc.estimators.uncertain import Uncertain
from jaxenc.reportable import Reportable
from jaxenc.version import __version__

SIDES = {Flag.UPPER_BOUND: "upper", Flag.LOWER_BOUND: "lower"}


@dataclass(frozen=True)
class Row:
    """The evidence for one hypothesis; docs/results.md explains each field."""

    name: str
    text: str
    log_complexity: float | None
    log_complexity_se: float | None
    log_fit: float | None
    log_fit_se: float | None
    log_bf: float | None
    log_bf_se: float | None
    log_bf_complement: float | None
    log_bf_complement_se: float | None
    probability: float | None
    probability_se: float | None
    method: str
    draws: int
    precision_met: bool
    bounds: dict[str, str]
    prior_dependent: bool
    has_equality: bool

    @property
    def complexity(self) -> float | None:
        return _exp(self.log_complexity)

    @property
    def fit(self) -> float | None:
        return _exp(self.log_fit)

    @property
    def c_q(self) -> float | None:
        return _exp(self.log_complexity, sign=-1)

    @property
    def d_q(self) -> float | None:
        return _exp(self.log_fit, sign=-1)

    @property
    def bf(self) -> float | None:
        """Infinite beyond 1e308, where only `log_bf` can hold it."""
        return _exp(self.log_bf)

    @property
    def bf_complement(self) -> float | None:
        return _exp(self.log_bf_complement)


@dataclass(frozen=True, repr=False)
class Comparison(Reportable):
    """A row for each hypothesis, the baseline last. Index it by name or by position."""

    model: str
    n: int | None
    dropped: int
    prior: dict[str, Any]
    seed: int
    hypotheses: tuple[Row, ...]
    notices: tuple[str, ...] = ()
    summary: dict[str, Any] | None = None  # estimates that the model reports with its evidence
    version: str = __version__
    uncertain_log_bf: tuple[Uncertain, ...] = field(default=(), compare=False)

    def __getitem__(self, key: str | int) -> Row:
        if not isinstance(key, str):
            return self.hypotheses[key]
        if key not in self.names:
            known = ", ".join(self.names)
            raise KeyError(
                f"No row is named {key!r}; there are {known}.{near_matches(key, self.names)}"
            )
        return self.hypotheses[self.names.index(key)]

    def __iter__(self) -> Iterator[Row]:
        return iter(self.hypotheses)

    def __len__(self) -> int:
        return len(self.hypotheses)

    @property
    def names(self) -> list[str]:
        return [row.name for row in self.hypotheses]

    def bf_matrix(self) -> "BayesFactorMatrix":
        """The Bayes factor of each row against each other row."""
        ratios = [[a - b for b in self.uncertain_log_bf] for a in self.uncertain_log_bf]
        log_bf = np.array([[ratio.value[0] for ratio in row] for row in ratios])
        errors = np.array([[ratio.error[0] for ratio in row] for row in ratios])
        bounded = tuple(row.name for row in self if "log_bf" in row.bounds)
        return BayesFactorMatrix(tuple(self.names), log_bf, errors, bounded)

    def to_dict(self) -> dict[str, Any]:
        """Plain data that is strict JSON."""
        return {
            "model": self.model,
            "n": self.n,
            "dropped": self.dropped,
            "prior": self.prior,
            "seed": self.seed,
            "version": self.version,
            "hypotheses": [asdict(row) for row in self],
            "notices": list(self.notices),
            **({"summary": self.summary} if self.summary else {}),
        }


@dataclass(frozen=True, repr=False)
class BayesFactorMatrix(Reportable):
    """`matrix["H1", "H2"]` is the Bayes factor of H1 against H2.

    The entries of the `bounded` hypotheses rest on a bound, not on an estimate.
    """

    names: tuple[str, ...]
    log_bf: np.ndarray
    log_bf_se: np.ndarray
    bounded: tuple[str, ...]

    @property
    def bf(self) -> np.ndarray:
        with np.errstate(over="ignore"):
            return np.exp(self.log_bf)

    def __getitem__(self, pair: tuple[str | int, str | int]) -> float:
        row, column = (self.names.index(key) if isinstance(key, str) else key for key in pair)
        return float(self.bf[row, column])

    def to_dict(self) -> dict[str, Any]:
        return plain(asdict(self))


def rows_at(evidence: Evidence, item: int, prior_dependent: Sequence[bool]) -> tuple[Row, ...]:
    return tuple(
        Row(
            hypothesis.name,
            hypothesis.text,
            **{
                name: plain(getattr(evidence, name)[item, row])
                for estimate in ESTIMATES
                for name in (estimate, f"{estimate}_se")
            },
            method=method_name(*evidence.methods[item, row]),
            draws=int(evidence.draws[item, row]),
            precision_met=bool(evidence.precision_met[item, row]),
            bounds={
                name: SIDES[flag]
                for name, flag in zip(ESTIMATES, evidence.flags[item, row].tolist(), strict=False)
                if flag in SIDES
            },
            prior_dependent=prior_dependent[row],
            has_equality=bool(hypothesis.equalities),
        )
        for row, hypothesis in enumerate(evidence.hypotheses)
    )


@cache
def method_name(*methods: int) -> str:
    """The estimators behind the two masses, such as "count" or "exact + quadrature"."""
    used = Method(int(np.bitwise_or.reduce(methods)))
    return " + ".join(str(method.name).lower() for method in Method if method in used)


def plain(value: Any) -> Any:
    """NumPy values as strict JSON data, with None for what is not finite."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {key: plain(part) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return [plain(part) for part in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _exp(log: float | None, sign: int = 1) -> float | None:
    with np.errstate(over="ignore"):
        return None if log is None else float(np.exp(sign * log))
