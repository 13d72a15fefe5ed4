"""Many comparisons in one batch: by group, over priors, or as the data accumulate."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from itertools import product
from typing import Any

import numpy as np

from jaxenc import limits
from jaxenc.batch import concatenate
from jaxenc.comparison.analysis import Analysis, Weighed
from jaxenc.comparison.evidence import ESTIMATES
from jaxenc.comparison.options import Options
from jaxenc.comparison.result import SIDES, Comparison, method_name, plain
from jaxenc.errors import InputError, near_matches
from jaxenc.models.base import Encompassing, Hypotheses, Model, RowModel
from jaxenc.reportable import Reportable
from jaxenc.trees import arrays_in, map_arrays, structure_of
from jaxenc.version import __version__


@dataclass(frozen=True, repr=False)
class Series(Reportable):
    """A sequence of `Comparison`s, each labelled by its values in `keys`.

    `kind` is "by", "sensitivity" or "accumulate". `series.values("log_bf")` is an array with a
    row for each comparison and a column for each hypothesis. Data that are too few or degenerate
    give NaN there, and are counted in `notices`.
    """

    kind: str
    keys: dict[str, list[Any]]
    sizes: Sequence[int | None]
    dropped: int
    parts: tuple[Weighed, ...]
    places: Sequence[tuple[int, int]]  # the part and the item of each comparison

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, key: int | str) -> Comparison:
        """By position, or by a group's label."""
        if isinstance(key, str):
            key = {label: i for i, label in enumerate(next(iter(self.keys.values())))}[key]
        part, item = self.places[key]
        dropped = 0 if self.kind == "by" else self.dropped
        return self.parts[part].comparison(item, self.sizes[key], dropped)

    def __iter__(self) -> Iterator[Comparison]:
        return (self[index] for index in range(len(self)))

    @property
    def names(self) -> list[str]:
        return self.parts[0].evidence.names

    @property
    def notices(self) -> tuple[str, ...]:
        failed = int(self.values("failed").sum())
        notice = (
            f"{failed:,} of {len(self):,} have no result: their data are too few or degenerate."
        )
        return self.parts[0].notices + (notice,) * bool(failed)

    def values(self, field: str) -> np.ndarray:
        arrays = [getattr(part.evidence, field) for part in self.parts]
        starts = np.cumsum([0, *map(len, arrays)])
        parts, items = np.transpose(self.places)
        return np.concatenate(arrays)[starts[parts] + items]

    def columns(self) -> dict[str, Any]:
        """The tidy table, with a row for each comparison and hypothesis."""
        rows = self.parts[0].evidence.hypotheses
        labels = {"n": list(self.sizes)} | self.keys
        methods = np.bitwise_or.reduce(self.values("methods"), axis=2).ravel().tolist()
        method_names = {method: method_name(method) for method in set(methods)}
        table: dict[str, Any] = {
            "name": [row.name for row in rows] * len(self),
            "text": [row.text for row in rows] * len(self),
            **{n: self.values(n).ravel() for name in ESTIMATES for n in (name, f"{name}_se")},
            "method": [method_names[method] for method in methods],
            "draws": self.values("draws").ravel(),
            "precision_met": self.values("precision_met").ravel(),
            "log_bf_bound": [SIDES.get(f) for f in self.values("flags")[..., 2].ravel().tolist()],
            "prior_dependent": [
                d for part, _ in self.places for d in self.parts[part].prior_dependent
            ],
        }
        front = {
            f"by_{name}" if name in table else name: [v for v in labels[name] for _ in rows]
            for name in dict.fromkeys([*self.keys, "n"])
        }
        return front | table

    def to_dict(self) -> dict[str, Any]:
        """Strict JSON, with the tidy table under "rows"."""
        columns, analysis = plain(self.columns()), self.parts[0].analysis
        return {
            "model": analysis.model.kind,
            "kind": self.kind,
            "keys": list(columns)[: len(self.keys)],
            "dropped": self.dropped,
            "seed": analysis.seed,
            "version": __version__,
            "rows": [
                dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)
            ],
            "notices": list(self.notices),
        }


def by_group(analysis: Analysis, column: str) -> Series:
    model = _row_model(analysis.model, "by=")
    groups = model.rows.factor(column)
    if column in model.rows.columns:
        raise InputError(f"{column!r} is in the formula, so it cannot also split the data.")
    if not groups.levels:
        raise InputError(f"The column {column!r} has no label in any complete row.")
    statistics = model.statistics_by(groups.codes, len(groups.levels))
    weighed = analysis.weigh(analysis.encompass(statistics, model.prior))
    labelled = groups.codes >= 0
    sizes = np.bincount(groups.codes[labelled], model.row_weights()[labelled], len(groups.levels))
    dropped = model.dropped + int(np.sum(~labelled))
    places = [(0, item) for item in range(len(sizes))]
    keys = {column if column != "n" else "by_n": list(groups.levels)}
    return Series("by", keys, sizes.astype(int).tolist(), dropped, (weighed,), places)


def accumulate(model: Model, hypotheses: Hypotheses, *, seed: int = 0, **options: Any) -> Series:
    """The comparison after each row, or each subject, in the order of the data.

    Each step is what `compare` gives for the data so far, so the unset fields of the prior follow
    those data. The options are those of `compare`.
    """
    analysis = Analysis(model, hypotheses, Options(**options), seed)
    sizes, statistics = _row_model(model, "Accumulating evidence").running_statistics()
    weighed = analysis.weigh(analysis.encompass(statistics, model.prior))
    steps = {"step": list(range(1, len(sizes) + 1))}
    places = [(0, item) for item in range(len(sizes))]
    return Series(
        "accumulate", steps, plain(np.asarray(sizes, int)), model.dropped, (weighed,), places
    )


def sensitivity(
    model: Model,
    hypotheses: Hypotheses,
    priors: Sequence[Any] | Mapping[str, Sequence[Any]] | None = None,
    *,
    seed: int = 0,
    **options: Any,
) -> Series:
    """The comparison under each of several priors.

    `priors` is a list of priors, or a grid such as `{"variance": [10, 100, 1000]}`, whose every
    combination replaces those fields of the model's prior. By default the model chooses a range
    around its own prior. The options are those of `compare`.
    """
    analysis = Analysis(model, hypotheses, Options(**options), seed)
    if model.prior is None:
        raise InputError(f"The {model.kind} model has no built-in prior to vary.")
    if priors is None:
        priors = model.prior_grid(
            analysis.settings_of(analysis.encompass(model.statistics, model.prior))
        )
    if isinstance(priors, Mapping):
        priors = _combinations(model.prior, priors)
    if not isinstance(priors, Sequence) or not priors:
        raise InputError(f"priors is {priors!r}; give a list of priors, or a grid of their fields.")
    each = [analysis.encompass(model.statistics, prior) for prior in priors]

    # Priors that lead to the same kind of distribution make one batch.
    batches = defaultdict(list)
    for index, encompassing in enumerate(each):
        shapes = tuple(map(np.shape, arrays_in(encompassing)))
        batches[structure_of(encompassing), shapes].append(index)
    parts = tuple(analysis.weigh(_joined([each[i] for i in batch])) for batch in batches.values())
    places = {
        i: (p, item) for p, batch in enumerate(batches.values()) for item, i in enumerate(batch)
    }
    settings = [_flattened(analysis.settings_of(encompassing)) for encompassing in each]
    keys = {name: [one.get(name) for one in settings] for fields in settings for name in fields}
    ordered = [places[index] for index in range(len(each))]
    return Series("sensitivity", keys, [model.n] * len(each), model.dropped, parts, ordered)


def _row_model(model: Model, purpose: str) -> RowModel:
    if not isinstance(model, RowModel):
        raise InputError(
            f"{purpose} needs rows of data, which the {model.kind} model cannot split."
        )
    return model


def _combinations(prior: Any, grid: Mapping[str, Any]) -> list[Any]:
    known = [field.name for field in fields(prior)]
    for name, values in grid.items():
        if name not in known:
            raise InputError(f"The prior has no field {name!r}.{near_matches(str(name), known)}")
        if isinstance(values, str | Mapping) or not hasattr(values, "__len__"):
            raise InputError(f"The grid's {name} is {values!r}; it must be a list of values.")
    count = int(np.prod([len(values) for values in grid.values()], dtype=object))
    limits.require_within(count, limits.GRID_CELLS, "priors in the grid")
    return [replace(prior, **dict(zip(grid, row, strict=True))) for row in product(*grid.values())]


def _joined(batch: list[Encompassing]) -> Encompassing:
    settings = map_arrays(
        lambda *parts: np.concatenate([np.atleast_1d(p) for p in parts]),
        *(e.settings for e in batch),
    )
    return Encompassing(*concatenate([(e.prior, e.posterior) for e in batch]), settings)


def _flattened(settings: dict[str, Any]) -> dict[str, Any]:
    """One column for each field, or for each term of a field that is set by term."""
    columns: dict[str, Any] = {}
    for name, value in settings.items():
        by_term = value if isinstance(value, dict) else None
        columns |= {f"{name}[{t}]": v for t, v in by_term.items()} if by_term else {name: value}
    return columns
