import random

import pytest

from jaxenc import InputError
from jaxenc.data.formula import Random, parse_formula


@pytest.mark.parametrize(
    ("right", "terms", "intercept"),
    [
        ("a * b", "a b a:b", True),
        ("a*b - a:b", "a b", True),
        ("a*b - b:a + a", "a b", True),
        ("(a + b):c", "a:c b:c", True),
        ("a * b:c", "a b:c a:b:c", True),
        ("a:a", "a", True),
        ("0 + x", "x", False),
        ("x - 1", "x", False),
        ("-1 + x", "x", False),
        ("1", "", True),
    ],
)
def test_terms_are_expanded(right, terms, intercept):
    formula = parse_formula(f"y ~ {right}")
    assert [":".join(term) for term in formula.terms] == terms.split()
    assert formula.intercept is intercept


def test_names_factors_and_no_outcome():
    formula = parse_formula("`reaction time (ms)` ~ C(`dose mg`) * âge + Sepal.Length + C")
    assert formula.outcome == "reaction time (ms)"
    assert formula.columns == ("dose mg", "âge", "Sepal.Length", "C")
    assert formula.factors == ("dose mg",)
    assert parse_formula("~ a + b").outcome is None


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("(1 + t | g)", Random((("t",),), True, "g")),
        ("(t | g)", Random((("t",),), True, "g")),
        ("(0 + t | g)", Random((("t",),), False, "g")),
        ("(1 | g)", Random((), True, "g")),
    ],
)
def test_random_effects(text, expected):
    formula = parse_formula(f"y ~ x + {text}")
    assert (formula.random, formula.columns, formula.intercept) == (expected, ("x",), True)


@pytest.mark.parametrize(
    ("text", "reason", "culprit"),
    [
        ("y ~ log(x)", "only function", "log"),
        ("log(y) ~ x", "compute nothing", "(y"),
        ("y ~ __import__('os')", "backticks", "'os"),
        ("reaction time ~ a", "backticks", "time"),
        ("y ~ a + 2", "only numbers", "2"),
        ("y ~ a + y", "both the outcome", "y ~"),
        ("y ~ (1 | a) + (1 | b)", "one grouping factor", "| b"),
        ("y ~ (1 | a/b)", "one grouping factor", "/b"),
        ("y ~ (t || a)", "one bar", "| a"),
        ("y ~ x * (1 | a)", "on their own", "| a"),
    ],
)
def test_errors_point_at_the_place(text, reason, culprit):
    with pytest.raises(InputError, match=reason) as caught:
        parse_formula(text)
    *_, line, caret = str(caught.value).splitlines()
    assert line[caret.index("^") :].startswith(culprit)


@pytest.mark.parametrize(
    "text",
    ["y ~ " + "(" * 5000 + "a" + ")" * 5000, "y ~ " + "*".join(f"x{i}" for i in range(40))],
    ids=["nesting", "terms"],
)
def test_huge_formulas_are_refused(text):
    with pytest.raises(InputError, match="at most"):
        parse_formula(text)


def test_fuzzed_formulas_parse_or_are_refused():
    rng = random.Random(0)
    pieces = [*"ab+*:-()|~10` ", "C(", "a", "b", "+", "(1|g)", "`a b`"]
    parsed = 0
    for _ in range(3000):
        try:
            parse_formula("y ~" + "".join(rng.choices(pieces, k=rng.randint(0, 6))))
            parsed += 1
        except InputError:
            pass
    assert parsed > 100
