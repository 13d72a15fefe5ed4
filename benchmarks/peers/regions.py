"""The cases' hypotheses as array code, for NumPy and JAX alike. The last axis holds the draws."""

import re
from collections.abc import Sequence
from functools import partial, reduce
from itertools import pairwise
from operator import and_
from typing import Any, NamedTuple

import numpy as np

Array = Any


def orders(indices: Sequence[Sequence[int]], values: Array) -> list[Array]:
    return [reduce(and_, (values[a] < values[b] for a, b in pairwise(order))) for order in indices]


def odds_ratio(cells: Array) -> Array:
    return cells[0, 0] * cells[1, 1] / (cells[0, 1] * cells[1, 0])


def substance(cells: Array) -> list[Array]:
    cm = odds_ratio(cells[0] + cells[1])
    am = odds_ratio(cells[:, 0] + cells[:, 1])
    ac = odds_ratio(cells[:, :, 0] + cells[:, :, 1])
    two = (cm > 1) & (ac > 1)
    three = two & (am > 1)
    return [two, three, three & (am < cm) & (am < ac), three & (am > cm) & (am > ac)]


def odds_and_rates(cells: Array) -> list[Array]:
    """OR(f1, f2) > 1, and f1[1] is likelier at the first level of f3 than at the second."""
    rates = odds_ratio(cells[:, 0, :2] + cells[:, 1, :2])
    return [(odds_ratio(cells.sum(axis=2)) > 1) & (rates > 1)]


def positive_odds(cells: Array) -> list[Array]:
    return [odds_ratio(cells) > 1]


def both_odds_positive(cells: Array) -> list[Array]:
    return [(odds_ratio(cells.sum(axis=(2, 3))) > 1) & (odds_ratio(cells.sum(axis=(0, 1))) > 1)]


def first_odds_greater(cells: Array) -> list[Array]:
    return [odds_ratio(cells.sum(axis=(2, 3))) > odds_ratio(cells.sum(axis=(0, 1)))]


def margin(axes: Sequence[int], cells: Array) -> Array:
    return cells.sum(axis=tuple(set(range(cells.ndim)) - set(axes)))


def first_two_layers(cells: Array) -> Array:
    """The further levels of the third factor become one."""
    return np.add.reduceat(cells, range(min(cells.shape[2], 3)), axis=2)


class Constraints(NamedTuple):
    """Python expressions in the parameters `v`, which should be zero and positive."""

    zero: list[str]
    positive: list[str]

    @classmethod
    def read(cls, text: str, names: Sequence[str]) -> "Constraints":
        """Chains of <, > and =, joined by &."""
        found, code = cls([], []), {name: f"v[{index}]" for index, name in enumerate(names)}
        text = re.sub(r"[a-zA-Z]\w*(\[\w+\])?", lambda name: code.get(name[0], name[0]), text)
        for chain in text.split("&"):
            sides = pairwise(re.split("[<>=]", chain))
            for sign, (left, right) in zip(re.findall("[<>=]", chain), sides, strict=True):
                low, high = (right, left) if sign == ">" else (left, right)
                (found.zero if sign == "=" else found.positive).append(f"subtract({high}, {low})")
        return found

    def alone(self) -> tuple[list[int], "Constraints"]:
        """The parameters in the inequalities, and those with `v` holding no others."""
        index = re.compile(r"(?<=v\[)\d+")
        used = sorted({int(found) for found in index.findall(" ".join(self.positive))})
        renumber = partial(index.sub, lambda found: str(used.index(int(found[0]))))
        return used, Constraints([], list(map(renumber, self.positive)))

    def inside(self, values: np.ndarray) -> list[np.ndarray]:
        return [(evaluate(self.positive, values) > 0).all(axis=0)]

    def matrix(self, size: int) -> np.ndarray | None:
        """A row for each constraint, equalities first; None unless all are linear through 0."""
        point = np.random.default_rng(0).normal(size=(size, 3))
        rows, there = (evaluate(self.zero + self.positive, at) for at in (np.eye(size), point))
        return rows if np.allclose(rows @ point, there) else None


def evaluate(expressions: Sequence[str], values: np.ndarray) -> np.ndarray:
    scope = {"v": values, "subtract": np.subtract, "max": lambda *each: reduce(np.maximum, each)}
    return np.vstack([eval(expression, scope) for expression in expressions])
