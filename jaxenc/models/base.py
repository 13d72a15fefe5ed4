"""What `compare` and the studies need of a model."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from jaxenc.hypotheses.region import Hypothesis

if TYPE_CHECKING:
    from jaxenc.hypotheses.vocabulary import Vocabulary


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
    vocabulary: "Vocabulary"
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
