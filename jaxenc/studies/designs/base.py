"""What a study needs of a way to simulate data."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from jaxenc.arrays import Floats
from jaxenc.errors import InputError, require_number, require_whole
from jaxenc.models.base import Model

LARGEST_SIZE = 10**12
LARGEST_VALUE = 1e100


class Design(ABC):
    """A dataclass of true values and sizes, whose fields are the keys of a study's grid.

    An outcome is one data set's response column, for rows that the design lays out.
    """

    prior_type: ClassVar[type]
    true_keys: ClassVar[tuple[str, ...]]  # those that decide which hypotheses are true
    list_keys: ClassVar[tuple[str, ...]]  # those for which one value is itself a list
    analysis_keys: ClassVar[tuple[str, ...]] = ()  # those that do not bear on the data
    # The sizes of the first and the largest blocks; between them, blocks double.
    blocks: ClassVar[tuple[int, int]]
    chunk_size: ClassVar[int]  # by default

    @classmethod
    def size_key(cls, grid: Mapping[str, list[Any]]) -> str:
        """The key that sample-size planning varies."""
        return "n_per_group"

    @property
    @abstractmethod
    def total(self) -> int:
        """The number of rows, or of counted cases, or of a multilevel model's subjects."""

    @property
    def outcome_size(self) -> int:
        return self.total

    @property
    @abstractmethod
    def truth(self) -> Floats:
        """The true value of each element of the model's parameter vector."""

    @cached_property
    @abstractmethod
    def model(self) -> Model:
        """A model of made-up data, which has the right parameters and takes any statistics."""

    @abstractmethod
    def data(self, outcome: Floats) -> dict[str, NDArray]: ...

    @abstractmethod
    def analyse(self, data: Mapping[str, NDArray], prior: Any = None) -> Model: ...

    @abstractmethod
    def reduce(self, outcomes: Floats) -> Any:
        """The statistics of (items, outcome_size) outcomes."""

    @abstractmethod
    def simulate(self, random: Generator, count: int) -> Any:
        """A batch of statistics."""

    @abstractmethod
    def outcome(self, random: Generator, count: int, item: int) -> Floats:
        """An outcome with the statistics that `simulate` gives that item, from the same stream."""


def bounded(
    name: str, value: Any, least: float = -LARGEST_VALUE, most: float = LARGEST_VALUE
) -> float:
    if not least <= (number := require_number(name, value)) <= most:
        raise InputError(f"{name} is {value!r}; it must be from {least:g} to {most:g}.")
    return number


def spread(name: str, value: Any) -> float:
    return bounded(name, require_number(name, value, positive=True), 1 / LARGEST_VALUE)


def size(name: str, value: Any) -> int:
    return require_whole(name, value, most=LARGEST_SIZE)


def vector(name: str, value: Any, least: int = 1, check: Any = bounded) -> NDArray:
    if not isinstance(value, list) or len(value) < least:
        raise InputError(f"{name} is {value!r}; it must be a list of at least {least} number(s).")
    return np.array([check(f"An element of {name}", element) for element in value])


def for_each_group(name: str, value: Any, groups: int, check: Any = bounded) -> NDArray:
    if not isinstance(value, list):
        return np.full(groups, check(name, value))
    if len(value) != groups:
        raise InputError(
            f"{name} is {value!r}; give one number, or one for each of {groups} groups."
        )
    return vector(name, value, check=check)
