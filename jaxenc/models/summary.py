"""Posterior means and intervals of a model's named quantities."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from jaxenc.arrays import Floats
from jaxenc.hypotheses.kernel import evaluate
from jaxenc.hypotheses.region import Affine, Parameter, Share
from jaxenc.reportable import Reportable


class Estimate(NamedTuple):
    mean: float
    sd: float
    lower: float  # of the central 95% interval
    upper: float


@dataclass(frozen=True, repr=False)
class Summary(Reportable):
    """An `Estimate` for each parameter and margin, by name."""

    hypothesis: str | None
    draws: int
    estimates: dict[str, Estimate]

    def __getitem__(self, name: str) -> Estimate:
        return self.estimates[name]

    def to_dict(self) -> dict[str, Any]:
        rows = [{"name": name, **each._asdict()} for name, each in self.estimates.items()]
        return {"hypothesis": self.hypothesis, "draws": self.draws, "parameters": rows}


def values_of(form: Affine, vectors: Floats) -> Floats:
    """A linear form in each of some (draws, parameters) vectors."""

    def leaf(variable: Parameter | Share) -> Any:
        if isinstance(variable, Parameter):
            return vectors[:, variable.index]
        part = vectors[:, sorted(variable.cells)].sum(axis=1)
        whole = len(variable.given) == vectors.shape[1]
        return part if whole else part / vectors[:, sorted(variable.given)].sum(axis=1)

    return np.broadcast_to(evaluate(form, leaf), len(vectors))


def summarise(quantities: Mapping[str, Affine], vectors: Floats) -> dict[str, Estimate]:
    def estimate(values: Floats) -> Estimate:
        ends = np.quantile(values, [0.025, 0.975]).tolist()
        return Estimate(float(values.mean()), float(values.std()), *ends)

    columns = np.asfortranarray(vectors)
    return {name: estimate(values_of(form, columns)) for name, form in quantities.items()}
