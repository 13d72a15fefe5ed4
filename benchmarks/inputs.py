"""The data and hypotheses of the cases: the paper's own, and simulated ones of any size."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

import jaxenc as je
from benchmarks.harness import Bench, Row

DATASETS = Path(je.__file__).parent / "datasets"
Columns = dict[str, np.ndarray]


@dataclass(frozen=True)
class Job:
    """One analysis, as a user would ask for it from Python or the command line."""

    model: str
    data: Any
    formula: str
    hypotheses: Sequence[str]
    settings: dict[str, Any] = field(default_factory=dict)
    precision: float = 0.005

    def build(self) -> Any:
        formula = [self.formula] if self.formula else []
        return getattr(je, self.model)(self.data, *formula, **self.settings)

    def run(self, seed: int, **options: Any) -> Any:
        options = {"precision": self.precision} | options
        return je.compare(self.build(), list(self.hypotheses), seed=seed, **options)

    def time(self, bench: Bench, **fields: Any) -> tuple[Row, Any]:
        """From the data to the result, which is returned too."""
        row, answers = bench.time(self.run, **fields)
        row.describe(answers[-1])
        return row, answers[-1]


def levels(factor: str, count: int) -> list[str]:
    return [f"{factor}[{level}]" for level in range(1, count + 1)]


def ascending(names: Iterable[str]) -> str:
    return " < ".join(names)


def linear_constraints(matrix: np.ndarray, names: Sequence[str]) -> str:
    """Each row of the matrix, times the parameters, is positive."""
    sums = (
        " ".join(f"{weight:+g}*{name}" for weight, name in zip(row, names, strict=True) if weight)
        for row in matrix
    )
    return " & ".join(f"{text.removeprefix('+')} > 0" for text in sums)


def read_columns(path: Path) -> Columns:
    table = np.genfromtxt(path, delimiter=",", names=True, dtype=None, encoding="utf-8")
    return {name: table[name] for name in table.dtype.names}


def one_way(groups: int, step: float = 0.3, each: int = 10) -> Columns:
    """`y ~ g`, with means that rise by `step` standard deviations."""
    g = np.repeat(np.arange(groups), each)
    return {"g": g + 1, "y": step * g + np.random.default_rng(1).normal(size=len(g))}


def ordered_means(groups: int, step: float = 0.3, **settings: Any) -> Job:
    return Job("Anova", one_way(groups, step), "y ~ g", [ascending(levels("g", groups))], settings)


def ordered_cells(cells: int) -> Job:
    cell = np.arange(1, cells + 1)
    data = {"c": cell, "count": np.random.default_rng(2).poisson(10 * cell)}
    return Job("Table", data, "count ~ c", [ascending(levels("c", cells))])


def crossed(shape: Sequence[int], hypotheses: Sequence[str], mean_count: float = 20) -> Job:
    """A table of independent factors f1, f2, ..."""
    codes = np.indices(shape).reshape(len(shape), -1)
    data = {f"f{index}": code + 1 for index, code in enumerate(codes, 1)}
    counts = np.random.default_rng(3).poisson(mean_count, codes.shape[1])
    return Job("Table", data | {"count": counts}, f"count ~ {' + '.join(data)}", hypotheses)


def regression(rows: int, covariates: int) -> Job:
    """An ANCOVA with correlated covariates: ordered groups, and positive slopes."""
    random = np.random.default_rng(4)
    x = random.normal(size=(covariates, rows)) + random.normal(size=rows) / 2
    g, names = np.arange(rows) % 3, [f"x{index}" for index in range(1, covariates + 1)]
    y = (2 * g + x.sum(axis=0)) / rows**0.5 + random.normal(size=rows)
    data = dict(zip(names, x, strict=True)) | {"g": g + 1, "y": y}
    hypotheses = [ascending(levels("g", 3)), " & ".join(f"{name} > 0" for name in names)]
    return Job("Linear", data, f"y ~ C(g) + {' + '.join(names)}", hypotheses)


def growth(subjects: int, random_terms: str = "1 + t") -> Job:
    """Three groups of subjects, at up to six irregular times, with a varying covariate x."""
    random = np.random.default_rng(5)
    subject, visit = np.indices((subjects, 6)).reshape(2, -1)
    t, x = visit + random.uniform(-0.3, 0.3, len(visit)), random.normal(size=len(visit))
    own = random.normal(size=(3, subjects))[:, subject]
    slope = 1 + subject % 3 / subjects**0.5 + 0.4 * own[1]
    y = own[0] + slope * t + 0.5 * own[2] * x + random.normal(size=len(t))
    data = {"subject": subject, "g": subject % 3 + 1, "t": t, "x": x, "y": y}
    stayed = visit < random.integers(3, 9, subjects)[subject]
    formula = f"y ~ t:C(g) + x + ({random_terms} | subject)"
    kept = {name: column[stayed] for name, column in data.items()}
    return Job("Multilevel", kept, formula, [ascending(levels("t:g", 3))])


def clustered(clusters: int) -> Job:
    """Clusters of two to five rows, with a covariate."""
    random = np.random.default_rng(6)
    cluster = np.repeat(np.arange(clusters), random.integers(2, 6, clusters))
    x, noise = random.normal(size=(2, len(cluster)))
    data = {"cluster": cluster, "x": x, "y": x + random.normal(size=clusters)[cluster] + noise}
    return Job("Intraclass", data, "y ~ x", ["rho = 0", "rho > 0.5"], {"cluster": "cluster"})


CEREAL_ORDERS = ((1, 2, 3, 4), (1, 3, 2, 4), (3, 4, 1, 2))
CEREAL = Job(
    "Anova",
    DATASETS / "cereal.csv",
    "sales ~ design",
    [ascending(f"design[{level}]" for level in order) for order in CEREAL_ORDERS],
)
_CM, _AC, _AM = "OR(cigarette, marijuana)", "OR(alcohol, cigarette)", "OR(alcohol, marijuana)"
SUBSTANCE = Job(
    "Table",
    DATASETS / "substance.csv",
    "count ~ alcohol + cigarette + marijuana",
    [
        f"({_CM}, {_AC}) > 1",
        f"({_CM}, {_AC}, {_AM}) > 1",
        f"({_CM}, {_AC}) > {_AM} > 1",
        f"{_AM} > ({_CM}, {_AC}) > 1",
    ],
)
