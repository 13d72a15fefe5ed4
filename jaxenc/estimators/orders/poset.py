"""Reading constraints as a partial order, and the recursion that integrates over one.

With G_S(x) the probability that a down-set S obeys the order and lies below x,

    G_S(x) = sum over maximal j in S of the integral up to x of f_j G_(S without j),

and G_S is a product where S falls into unrelated parts. The recursion is written out as a short
program, which compiled code takes as data: another order of the same size compiles nothing.
"""

import math
from collections.abc import Iterator, Sequence
from enum import IntEnum
from functools import lru_cache, reduce
from typing import NamedTuple

import numpy as np

from jaxenc.hypotheses.region import Constraint, Variable

MOST_STEPS = 12_000
MOST_DOWN_SETS = 4096


class Operation(IntEnum):
    INTEGRATE = 0  # the running integral of the product
    MULTIPLY = 1
    ADD = 2


class Step(NamedTuple):
    """Registers start as the members' densities, with the constant 1 in the last."""

    operation: int
    left: int
    right: int
    target: int


class Order(NamedTuple):
    variables: tuple[Variable, ...]
    below: np.ndarray  # (members, members): whether one is at most the other
    down_sets: np.ndarray | None  # (sets, members), unless there are too many
    lower: np.ndarray  # constant bounds
    upper: np.ndarray
    steps: tuple[Step, ...]
    descending: bool  # whether the steps integrate from the top down
    equalities: int

    @property
    def is_bounded(self) -> bool:
        return bool(np.isfinite([self.lower, self.upper]).any())

    def log_symmetric_mass(self) -> float:
        """The mass for exchangeable variables: on uniform ones, each register is a power of x."""
        registers: dict[int, tuple[float, int]] = {}
        for operation, left, right, target in self.steps:
            (a, degree), (b, other) = (registers.get(r, (0.0, 0)) for r in (left, right))
            if operation == Operation.ADD:
                registers[target] = float(np.logaddexp(a, b)), degree
            elif operation == Operation.MULTIPLY:
                registers[target] = a + b, degree + other
            else:
                registers[target] = a + b - math.log(degree + other + 1), degree + other + 1
        return registers[self.steps[-1].target][0]


@lru_cache(maxsize=4096)
def as_order(
    constraints: tuple[Constraint, ...], equalities: tuple[Constraint, ...]
) -> Order | None:
    """None unless each row compares two variables, or one with a constant."""
    rows = (*constraints, *equalities)
    variables = tuple({variable: None for row in rows for variable, _ in row.form.terms})
    position = {variable: index for index, variable in enumerate(variables)}
    below = np.eye(len(variables), dtype=bool)
    lower, upper = np.full(len(variables), -np.inf), np.full(len(variables), np.inf)
    for number, row in enumerate(rows):
        equal = number >= len(constraints)
        match sorted((weight, position[variable]) for variable, weight in row.form.terms):
            case [(weight, member)] if not equal:
                bound = -row.form.constant / weight
                if weight > 0:
                    lower[member] = max(lower[member], bound)
                else:
                    upper[member] = min(upper[member], bound)
            case [(minus, low), (plus, high)] if minus == -plus and not row.form.constant:
                if equal and plus != 1:  # its density would be on another scale
                    return None
                below[low, high] = True
                below[high, low] |= equal
            case _:
                return None
    for middle in range(len(variables)):
        below[below[:, middle]] |= below[middle]
    programs = [(_program(matrix), bool(flip)) for flip, matrix in enumerate((below, below.T))]
    fitting = [(len(steps), flip, steps) for steps, flip in programs if steps]
    if not fitting:
        return None
    _, descending, steps = min(fitting)
    return Order(
        variables, below, _down_sets(below), lower, upper, steps, descending, len(equalities)
    )


def _down_sets(below: np.ndarray) -> np.ndarray | None:
    """Every union of the sets of members at or below some member."""
    masks = {0}
    for column in below.T:
        ideal = _mask(np.flatnonzero(column).tolist())
        masks |= {mask | ideal for mask in masks}
        if len(masks) > MOST_DOWN_SETS:
            return None
    digits = "".join(f"{mask:0{len(below)}b}" for mask in sorted(masks)[1:]).encode()
    return 1.0 * (np.frombuffer(digits, np.uint8).reshape(-1, len(below))[:, ::-1] == ord("1"))


def _program(below: np.ndarray) -> tuple[Step, ...] | None:
    """Sets are bit masks, in which the first of some equal members stands for them all."""
    first = (below & below.T).argmax(axis=0)
    leaders = [int(member) for member in np.unique(first)]
    above = {a: _mask(b for b in leaders if below[a, b] and a != b) for a in leaders}
    related = {a: _mask(b for b in leaders if below[a, b] or below[b, a]) for a in leaders}

    # Each down-set's unrelated parts or, if it is connected, its maximal members.
    needs: dict[int, tuple[list[int], list[int]]] = {}
    pending, cost = [_mask(leaders)], 0
    while pending:
        if not (members := pending.pop()) or members in needs:
            continue
        parts = _connected_parts(members, related)
        tops = [top for top in _bits(members) if not above[top] & members] * (len(parts) == 1)
        needs[members] = parts, tops
        pending += [members ^ 1 << top for top in tops] or parts
        if (cost := cost + (2 * len(tops) or len(parts))) > MOST_STEPS:
            return None

    steps: list[tuple[Operation, int, int]] = []

    def emit(operation: Operation, left: int, right: int) -> int:
        steps.append((operation, left, right))
        return len(below) + len(steps) - 1

    def fold(operation: Operation, values: Sequence[int]) -> int:
        return reduce(lambda left, right: emit(operation, left, right), values)

    density = {a: fold(Operation.MULTIPLY, np.flatnonzero(first == a).tolist()) for a in leaders}
    mass = {0: -1}
    for members in sorted(needs, key=int.bit_count):
        parts, tops = needs[members]
        terms = [emit(Operation.INTEGRATE, density[top], mass[members ^ 1 << top]) for top in tops]
        mass[members] = (
            fold(Operation.ADD, terms)
            if tops
            else fold(Operation.MULTIPLY, [mass[p] for p in parts])
        )
    return _allocate(steps, len(below))


def _allocate(steps: list[tuple[Operation, int, int]], members: int) -> tuple[Step, ...]:
    """Reuse each register after its last reading, so that a chain needs no extra one."""
    last_use = {value: number for number, step in enumerate(steps) for value in step[1:]}
    register = {value: value for value in range(-1, members)}
    free: list[int] = []
    allocated, used = [], members
    for number, (operation, left, right) in enumerate(steps):
        free += [register[v] for v in {left, right} if last_use[v] == number and v >= 0]
        target = register[members + number] = free.pop() if free else used
        used = max(used, target + 1)
        allocated.append(Step(operation, register[left], register[right], target))
    return tuple(allocated)


def _connected_parts(members: int, related: dict[int, int]) -> list[int]:
    parts = []
    while members:
        part, frontier = 0, members & -members
        while frontier and part | frontier != members:
            part |= frontier
            frontier = reduce(int.__or__, (related[b] for b in _bits(frontier))) & members & ~part
        parts.append(part | frontier)
        members ^= parts[-1]
    return parts


def _mask(members: Iterator[int] | Sequence[int]) -> int:
    return sum(1 << member for member in members)


def _bits(mask: int) -> Iterator[int]:
    while mask:
        yield (mask & -mask).bit_length() - 1
        mask &= mask - 1
