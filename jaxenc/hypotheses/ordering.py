"""Systems in which every row puts one variable above another, or above or below a number."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import pairwise

from jaxenc.hypotheses.inequalities import CONSTANT, Row, is_constant, is_true, negated

Edge = tuple[int, int]  # the higher node, then the lower


@dataclass(frozen=True)
class Ordering:
    """A partial order of variables and numbers. Its methods are those of `Polyhedron`."""

    edges: Mapping[Row, Edge]  # for every row that may be asked about
    above: tuple[int, ...]  # for each node, a bit for each node known to be higher

    @staticmethod
    def for_rows(rows: Iterable[Row]) -> Ordering | None:
        """An order of the numbers alone, if all the rows are of this kind."""
        nodes: dict[Hashable, int] = defaultdict(lambda: len(nodes))
        numbers, edges = set(), {}
        for row in rows:
            if is_constant(row):
                continue
            weights = dict(row)
            constant = weights.pop(CONSTANT, 0)
            (variable, weight), *others = weights.items()
            if not others:
                numbers.add(number := Fraction(-constant, weight))
                pair = nodes[variable], nodes[CONSTANT, number]
            elif len(others) == 1 and others[0][1] == -weight and not constant:
                pair = nodes[variable], nodes[others[0][0]]
            else:
                return None
            edges[row if weight > 0 else negated(row)] = pair
            edges[negated(row) if weight > 0 else row] = pair[::-1]
        above = [0] * len(nodes)
        for high, low in pairwise(nodes[CONSTANT, number] for number in sorted(numbers)[::-1]):
            above[low] = above[high] | 1 << high
        return Ordering(edges, tuple(above))

    @property
    def cost(self) -> int:
        return 10 + len(self.above) // 10

    def decides(self, row: Row) -> bool | None:
        if is_constant(row):
            return is_true(row)
        high, low = self.edges[row]
        return (
            True if self.above[low] >> high & 1 else False if self.above[high] >> low & 1 else None
        )

    def restricted(self, rows: Collection[Row]) -> Ordering | None:
        order = self
        for row in rows:
            verdict = order.decides(row)
            if verdict is False:
                return None
            if verdict is None:
                high, low = self.edges[row]
                higher, bit = order.above[high] | 1 << high, 1 << low
                above = [bits | higher if bits & bit else bits for bits in order.above]
                above[low] |= higher
                order = Ordering(self.edges, tuple(above))
        return order

    def needed(self, rows: Sequence[Row]) -> list[Row]:
        rows = [row for row in rows if not self.decides(row)]
        closed = self.restricted(rows)
        assert closed is not None
        implied: dict[int, int] = defaultdict(int)  # the nodes two steps or more above each
        for high, low in map(self.edges.__getitem__, rows):
            implied[low] |= closed.above[high]
        for low in implied:
            bits = self.above[low]
            while bits:
                high = bits.bit_length() - 1
                implied[low] |= closed.above[high]
                bits ^= 1 << high
        return [row for row in rows if not implied[self.edges[row][1]] >> self.edges[row][0] & 1]
