"""What `compare` and the studies need of a model, and what every model offers its user."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np

from jaxenc.arrays import Floats
from jaxenc.data.rows import Rows
from jaxenc.distributions.base import uncut
from jaxenc.errors import InputError, require_whole
from jaxenc.estimators.latent import as_transformed
from jaxenc.estimators.sources import draw
from jaxenc.estimators.splitting.estimate import particles
from jaxenc.hypotheses.feasibility import all_of
from jaxenc.hypotheses.parse import Hypotheses, parse
from jaxenc.hypotheses.region import EVERYTHING, Event, Hypothesis
from jaxenc.hypotheses.vocabulary import Vocabulary
from jaxenc.models.summary import Summary, summarise, values_of


class Encompassing(NamedTuple):
    """The unconstrained model of each data set in a batch."""

    prior: Any  # a distribution; a batch of one if all the data sets share it
    posterior: Any
    settings: dict[str, Any]  # the prior's fields as used: nested dicts of batches or of strings


class Model(ABC):
    """Data reduced to sufficient statistics, with names for the parameters and a prior."""

    kind: ClassVar[str]  # as in the `model` field of a result
    n: int | None
    dropped: int = 0
    notices: tuple[str, ...] = ()
    vocabulary: Vocabulary
    statistics: Any  # a batch of one
    prior: Any = None  # a frozen dataclass, with None for the fields left to their defaults

    @abstractmethod
    def encompass(
        self, hypotheses: Sequence[Hypothesis], statistics: Any, prior: Any
    ) -> Encompassing:
        """The prior and posterior for each item of a batch of statistics shaped like ours.

        Raises `InputError` for a prior or hypothesis that the model cannot take. An item whose data
        are degenerate gets NaN in its posterior instead, so that it does not end a batch.
        """

    def is_prior_dependent(self, hypothesis: Hypothesis, encompassing: Encompassing) -> bool:
        """False only in the class that Klugkist et al. (2005) show to be objective."""
        return True

    def prior_grid(self, settings: dict[str, Any]) -> Sequence[Any] | Mapping[str, Sequence[Any]]:
        """The default priors of a sensitivity analysis, given the fields of ours as used."""
        return [self.prior]

    def headline(self) -> dict[str, Any] | None:
        """Estimates that belong in the result of every comparison, as plain data."""
        return None

    @property
    def parameters(self) -> list[str]:
        """The names to write hypotheses with, in the order of the columns of samples."""
        return self.vocabulary.parameters

    def sample_prior(self, n: int, seed: int = 0, hypotheses: Hypotheses | None = None) -> Floats:
        """(n, parameters) vectors from the prior that these hypotheses would get."""
        return self._sample("prior", n, seed, hypotheses)

    def sample_posterior(
        self, n: int, seed: int = 0, hypotheses: Hypotheses | None = None
    ) -> Floats:
        """(n, parameters) vectors from the unconstrained posterior, under that same prior."""
        return self._sample("posterior", n, seed, hypotheses)

    def summary(self, hypothesis: str | None = None, *, draws: int = 40_000, seed: int = 0) -> Any:
        """Posterior means and 95% intervals, unconstrained or under one hypothesis."""
        parsed, event = self._one_hypothesis(hypothesis)
        posterior = self.encompass(parsed, self.statistics, self.prior).posterior
        vectors = self._draw(posterior, *_checked_size(draws, seed), event)
        return Summary(hypothesis, len(vectors), summarise(self.vocabulary.quantities, vectors))

    def _one_hypothesis(self, text: str | None) -> tuple[tuple[Hypothesis, ...], Event]:
        """As parsed, and the event to draw within."""
        parsed = () if text is None else parse(text, self.vocabulary)
        if len(parsed) > 1:
            raise InputError(f"A summary is under one hypothesis, but {text!r} has several.")
        return parsed, parsed[0].event if parsed else Event(EVERYTHING)

    def _sample(self, which: str, n: int, seed: int, hypotheses: Hypotheses | None) -> Floats:
        parsed = () if hypotheses is None else parse(hypotheses, self.vocabulary)
        encompassing = self.encompass(parsed, self.statistics, self.prior)
        vectors = self._draw(
            getattr(encompassing, which), *_checked_size(n, seed), Event(EVERYTHING)
        )
        if vectors.shape[1] == len(self.parameters):
            return vectors
        forms = self.vocabulary.quantities
        return np.column_stack([values_of(forms[name], vectors) for name in self.parameters])

    def _draw(self, single: Any, n: int, seed: int, within: Event) -> Floats:
        """By rejection if that is quick, and otherwise by splitting."""
        (region, equalities), entropy = within, (seed,)
        if not equalities and len(vectors := draw(single, n, entropy, region)) == n:
            return vectors
        whole, support = uncut(single)
        return particles(as_transformed(whole, equalities), all_of([region, *support]), entropy, n)


class RowModel(Model):
    """A model of rows of data, which can be split into groups or taken as they came."""

    prior_types: ClassVar[tuple[type, ...]]  # the first is the default
    rows: Rows

    @abstractmethod
    def statistics_by(self, groups: np.ndarray, count: int) -> Any:
        """A batch with an item for each group of the kept rows; group -1 is left out."""

    @abstractmethod
    def running_statistics(self) -> tuple[Any, Any]:
        """The sample size and the statistics after each row or subject."""

    def row_weights(self) -> Floats:
        """What each row adds to the sample size."""
        return np.ones(self.rows.n)

    def _checked(self, prior: Any) -> Any:
        if prior is None:
            return self.prior_types[0]()
        if not isinstance(prior, self.prior_types):
            kinds = " or a ".join(kind.__name__ for kind in self.prior_types)
            raise InputError(f"The prior is {prior!r}; {type(self).__name__} takes a {kinds}.")
        return prior


def _checked_size(n: int, seed: int) -> tuple[int, int]:
    return require_whole("The number of draws", n), require_whole("seed", seed, least=0)
