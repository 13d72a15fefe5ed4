"""One cell of a study's grid: its data sets, and their analysis in blocks of fixed sizes."""

from collections.abc import Callable, Iterator
from dataclasses import asdict, fields
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from jaxenc.comparison.evidence import Evidence, rows_of, weigh
from jaxenc.errors import InputError, near_matches, require_whole
from jaxenc.hypotheses.parse import parse
from jaxenc.models.base import Model
from jaxenc.studies.generators import OwnGenerator
from jaxenc.studies.study import Procedure, Source, Values, digest, read_study
from jaxenc.studies.truth import is_true


class Replicate(NamedTuple):
    """One simulated data set, as columns and as a model with the cell's prior."""

    data: dict[str, NDArray]
    model: Model


class Outline(NamedTuple):
    """The little of a cell that a summary needs."""

    key: str  # names the cell's chunks, whatever its place in the grid
    values: Values
    n_total: int
    texts: dict[str, str]  # of the hypotheses and the baseline, by name
    true: tuple[str, ...]  # the baseline is true if no hypothesis is
    setting: str  # shared by cells that differ only in their true values


class Cell:
    """Checks the values; the heavy work begins with `evidence`."""

    def __init__(self, procedure: Procedure, values: Values) -> None:
        kind = procedure.design
        self.procedure, self.values = procedure, values
        self.design = kind(**_fields_of(kind, values))
        self.prior = kind.prior_type(**_fields_of(kind.prior_type, values))
        self.hypotheses = parse(procedure.hypotheses, self.design.model.vocabulary)
        prior_values = asdict(self.prior)
        self._data_values = {
            **asdict(self.design),  # type: ignore[call-overload]
            **{key: value for key, value in values.items() if key not in prior_values},
        }
        self._source: Any = self.design
        if procedure.generator:
            self._source = OwnGenerator(procedure.generator, self.design, self._data_values)

    def outline(self) -> Outline:
        model, procedure = self.design.model, self.procedure
        model.encompass(self.hypotheses, model.statistics, self.prior)  # refuses a faulty prior
        texts = {row.name: row.text for row in rows_of(self.hypotheses, procedure.options.baseline)}
        procedure.options.log_prior_odds(list(texts))
        if procedure.against not in (choices := ["unconstrained", "complement", *texts]):
            raise InputError(
                f"against is {procedure.against!r}; choose from {', '.join(choices)}."
                + near_matches(procedure.against, choices)
            )
        code = self._source.fingerprint() if procedure.generator else None
        truth = self.design.truth
        true = tuple(each.name for each in self.hypotheses if is_true(each, truth))
        return Outline(
            digest(procedure.identity(), self._data_values, asdict(self.prior), code),
            self.values,
            self.design.total,
            texts,
            true or tuple(texts)[len(self.hypotheses) :],
            digest({k: v for k, v in self.values.items() if k not in self.design.true_keys}),
        )

    def blocks(self, start: int, stop: int) -> Iterator[range]:
        """The blocks that hold those replicates.

        A replicate's floats depend on the batch that it is in, so it is always in the same one,
        even if only part of that is wanted. The first are small, to keep short studies short.
        """
        smallest, largest = self.design.blocks
        while start < stop:
            size = min(max(smallest, 1 << start.bit_length() >> 1), largest)
            first = start - start % size
            yield range(first, start := first + size)

    def evidence(
        self, block: range, pulse: Callable[[float], None] = lambda share: None
    ) -> Evidence:
        statistics = self._source.simulate(self._random(block), len(block))
        encompassing = self.design.model.encompass(self.hypotheses, statistics, self.prior)
        seed = (*self._entropy, block.start)
        return weigh(encompassing, self.hypotheses, self.procedure.options, seed, pulse)

    def replicate(self, index: int) -> Replicate:
        (block,) = self.blocks(index, index + 1)
        outcome = self._source.outcome(self._random(block), len(block), index - block.start)
        data = self.design.data(outcome)
        return Replicate(data, self.design.analyse(data, self.prior))

    @cached_property
    def _entropy(self) -> tuple[int, int]:
        """Without the prior, so that priors are compared on the same data."""
        values = {k: v for k, v in self._data_values.items() if k not in self.design.analysis_keys}
        return self.procedure.seed, int(digest(values), 16)

    def _random(self, block: range) -> np.random.Generator:
        return np.random.default_rng(np.random.SeedSequence(self._entropy, spawn_key=[block.start]))


def study_replicate(study: Source, cell: int = 0, replicate: int = 0) -> Replicate:
    """The data set behind one replicate of a study, to look at or to pass to `compare`.

    Parameters
    ----------
    study : path or mapping
        As for `run_study`. The study need not have been run.
    cell, replicate : int
        From 0, as in the columns of those names in the study's results.
    """
    described = read_study(study)
    cells = list(described.cells())
    values = cells[require_whole("cell", cell, 0, len(cells) - 1)]
    return Cell(described.procedure, values).replicate(require_whole("replicate", replicate, 0))


def _fields_of(kind: Any, values: Values) -> Values:
    return {field.name: values[field.name] for field in fields(kind) if field.name in values}
