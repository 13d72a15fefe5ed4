"""Simplifying, emptiness and disjoint pieces, against points and linear programming."""

import itertools
import random

import jax
import numpy as np
import pytest
from scipy.optimize import linprog

from jaxenc import InputError
from jaxenc.hypotheses.feasibility import is_empty
from jaxenc.hypotheses.kernel import evaluate
from jaxenc.hypotheses.parse import parse
from jaxenc.hypotheses.pieces import disjoint_pieces
from jaxenc.hypotheses.region import AllOf, Constraint, complement, conjuncts
from jaxenc.hypotheses.vocabulary import Vocabulary

NAMES = [f"x{index}" for index in range(100)]
VOCABULARY = Vocabulary.of_parameters([((name, None),) for name in NAMES])


def region_of(text):
    return parse(text, VOCABULARY)[0].region


def outside(texts):
    return AllOf(tuple(complement(hypothesis.region) for hypothesis in parse(texts, VOCABULARY)))


def holds(region, points):
    if isinstance(region, Constraint):
        return np.asarray(evaluate(region.form, lambda parameter: points[parameter.index])) > 0
    combine = np.logical_and if isinstance(region, AllOf) else np.logical_or
    parts = [holds(part, points) for part in region.parts]
    return combine.reduce(np.reshape(parts, (-1, points.shape[1])), axis=0)


def random_condition(rng, sides, depth):
    """A condition as a hypothesis, and as NumPy code."""
    if depth == 0:
        text = " > ".join(rng.sample(sides, 2))
        return text, f"({text})"
    word, sign = rng.choice([("and", "&"), ("or", "|")])
    texts, codes = zip(
        *(random_condition(rng, sides, rng.randrange(depth)) for _ in range(rng.randint(2, 4))),
        strict=True,
    )
    word_not, sign_not = rng.choice([("", ""), ("not ", "~")])
    return f"{word_not}({f' {word} '.join(texts)})", f"{sign_not}({sign.join(codes)})"


@pytest.mark.parametrize(
    "sides",
    [
        ["x0", "x1", "x2", "x3", "0.5"],
        ["x0", "x1 + x2", "2*x1 - 1", "x0 - x2 + 0.5", "abs(x1 - 0.1)", "max(x3, 3*x2)"],
        ["x0*x1", "exp(x0)", "2*exp(x2)", "x1/x2", "min(x0*x2, x3)", "x3/exp(x1)", "1.5"],
    ],
)
def test_simplified_regions_and_their_pieces_hold_the_same_points(sides):
    rng = random.Random(1)
    points = 2 * np.random.default_rng(1).normal(size=(4, 2000))
    scope = dict(zip(NAMES, points, strict=False), exp=np.exp, max=np.maximum, min=np.minimum)
    for _ in range(60):
        text, code = random_condition(rng, sides, 3)
        truth = eval(code, scope)
        try:
            region = region_of(text)
        except InputError:
            assert not truth.any(), text
            continue
        with jax.enable_x64(True):
            assert np.array_equal(holds(region, points), truth), text
            covers = [holds(AllOf(piece), points) for piece in disjoint_pieces(region, 1000)]
        assert np.array_equal(np.sum(covers, axis=0), truth), text


@pytest.mark.parametrize(("unit", "origin"), [(1, 0), (1e-9, 0), (1e9, 0), (0.125, 2**30)])
def test_feasibility_agrees_with_linear_programming_in_any_units(unit, origin):
    rng = np.random.default_rng(2)
    verdicts = set()
    for _ in range(15):
        weights, constants = rng.integers(-9, 10, (14, 5)), rng.integers(-5, 10, 14)
        best = linprog(
            [0] * 5 + [-1], np.c_[-weights, np.ones(14)], constants, bounds=[(None, 1e4)] * 6
        )
        text = " & ".join(
            " + ".join(f"{weight}*x{index}" for index, weight in enumerate(row))
            + f" > {row.sum() * origin - constant * unit}"
            for row, constant in zip(weights, constants, strict=True)
        )
        verdicts.add(feasible := best.x[-1] > 0)
        if feasible:
            assert not is_empty(region_of(text))
        else:
            with pytest.raises(InputError, match="contradict"):
                region_of(text)
    assert verdicts == {True, False}


def test_narrow_ranges_far_apart_in_scale():
    text = "1e-9 < x0 < 2e-9 & 1e9 < x1 < 1e9 + 0.1 & x2 > x0 + x1 & x3 < 1e-12*x2"
    assert len(conjuncts(region_of(text))) == 6


@pytest.mark.parametrize("size", [2, 3, 5])
def test_all_orders_leave_nothing_and_all_but_one_leave_that_one(size):
    first, *others = (" < ".join(order) for order in itertools.permutations(NAMES[:size]))
    assert is_empty(outside([first, *others]))
    (piece,) = disjoint_pieces(outside(others), 10)
    assert set(piece) == set(conjuncts(region_of(first)))


def test_the_complement_of_a_chain_has_a_piece_for_each_link():
    region = complement(region_of(" < ".join(NAMES)))
    assert list(map(len, disjoint_pieces(region, 99))) == list(range(1, 100))
    assert disjoint_pieces(region, 98) is None


def test_the_complement_of_a_range_has_two_plain_pieces():
    pieces = disjoint_pieces(complement(region_of("abs(x0 - x1) < 0.2")), 10)
    assert list(map(len, pieces)) == [1, 1]


def test_fifty_hypotheses_leave_something():
    rng = random.Random(3)
    region = outside([" < ".join(rng.sample(NAMES[:12], 6)) for _ in range(50)])
    assert not is_empty(region)
    assert disjoint_pieces(region, 64) is None
