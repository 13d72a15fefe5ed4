"""The steps that every kind of comparison shares."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from jaxenc.batch import size_of, take
from jaxenc.comparison.evidence import Evidence, weigh
from jaxenc.comparison.options import Options
from jaxenc.comparison.result import Comparison, plain, rows_at
from jaxenc.errors import InputError, require_whole
from jaxenc.hypotheses.parse import parse
from jaxenc.hypotheses.region import EVERYTHING
from jaxenc.models.base import Encompassing, Hypotheses, Model, RowModel
from jaxenc.progress import progress_bar


class Analysis:
    """A model with parsed hypotheses and checked options."""

    def __init__(self, model: Model, hypotheses: Hypotheses, options: Options, seed: int) -> None:
        if not isinstance(model, Model):
            raise InputError(
                f"The model is a {type(model).__name__}; build one first, such as "
                "jaxenc.Anova(data, 'y ~ group')."
            )
        self.model, self.options = model, options
        self.hypotheses = parse(hypotheses, model.vocabulary)
        self.seed = require_whole("seed", seed, least=0, most=2**64 - 1)

    def encompass(self, statistics: Any, prior: Any) -> Encompassing:
        return self.model.encompass(self.hypotheses, statistics, prior)

    @staticmethod
    def settings_of(encompassing: Encompassing) -> dict[str, Any]:
        return _settings_at(encompassing.settings, 0)

    def weigh(self, encompassing: Encompassing) -> "Weighed":
        with progress_bar("Measuring") as progress:
            evidence = weigh(encompassing, self.hypotheses, self.options, (self.seed,), progress)
        return Weighed(self, encompassing, evidence)


@dataclass(frozen=True)
class Weighed:
    """A batch's evidence, from which the result for any item can be had."""

    analysis: Analysis
    encompassing: Encompassing
    evidence: Evidence

    @cached_property
    def prior_dependent(self) -> list[bool]:
        encompassing, sound = self.encompassing, self.evidence.failed.argmin()
        if sound and size_of(encompassing.prior) > 1:  # a degenerate item has no prior to go by
            encompassing = encompassing._replace(prior=take(encompassing.prior, np.array([sound])))

        def depends(hypothesis: Any) -> bool:
            return self.analysis.model.is_prior_dependent(hypothesis, encompassing)

        return [
            bool(row.equalities) or (row.region != EVERYTHING and depends(row))
            for row in self.evidence.hypotheses
        ]

    @cached_property
    def notices(self) -> tuple[str, ...]:
        analysis = self.analysis
        notices = [*analysis.model.notices, *(n for h in analysis.hypotheses for n in h.notes)]
        if isinstance(analysis.model, RowModel):
            notices += analysis.model.rows.notices
        if analysis.options.baseline and self.evidence.hypotheses == analysis.hypotheses:
            notices.append("The hypotheses leave nothing over, so their complement is left out.")
        return tuple(dict.fromkeys(notices))

    def comparison(self, item: int, n: int | None, dropped: int) -> Comparison:
        return Comparison(
            self.analysis.model.kind,
            n,
            dropped,
            _settings_at(self.encompassing.settings, item),
            self.analysis.seed,
            rows_at(self.evidence, item, self.prior_dependent),
            self.notices,
            uncertain_log_bf=tuple(
                log.of_items(np.array([item])) for log in self.evidence.uncertain_log_bf
            ),
        )


def _settings_at(settings: Any, item: int) -> Any:
    if isinstance(settings, Mapping):
        return {name: _settings_at(part, item) for name, part in settings.items()}
    if isinstance(settings, np.ndarray | Sequence) and not isinstance(settings, str):
        return plain(np.asarray(settings)[item % len(settings)])
    return plain(settings)
