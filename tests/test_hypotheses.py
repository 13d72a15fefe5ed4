"""What hypotheses mean, and how mistakes in them are refused."""

import itertools
import random
import re
from collections import Counter
from fractions import Fraction

import numpy as np
import pytest

from jaxenc import InputError, limits
from jaxenc.hypotheses.objective import is_objective
from jaxenc.hypotheses.parse import parse
from jaxenc.hypotheses.polynomial import clear_denominators, sum_of_atoms
from jaxenc.hypotheses.region import (
    EVERYTHING,
    Affine,
    Parameter,
    Share,
    conjuncts,
    constraints_of,
    is_linear,
)
from jaxenc.hypotheses.vocabulary import TableVocabulary, Vocabulary


def plain(*names, **options):
    return Vocabulary.of_parameters([((name, None),) for name in names], **options)


def levels(column, *labels):
    return Vocabulary.of_parameters([((column, label),) for label in labels])


def table(**factors):
    cells = list(itertools.product(*(range(len(labels)) for labels in factors.values())))
    return TableVocabulary(factors, cells)


LETTERS = plain(*"abcde")
YES_NO = ["no", "yes"]
TABLE = table(a=YES_NO, b=YES_NO, c=YES_NO, dose=["1", "2", "3"])


def read(text, vocabulary=LETTERS):
    (hypothesis,) = parse(text, vocabulary)
    return hypothesis


def meaning(text, vocabulary=LETTERS):
    hypothesis = read(text, vocabulary)
    return hypothesis.region, hypothesis.equalities


def weights(constraint):
    form = constraint.form
    return {"abcde"[variable.index]: weight for variable, weight in form.terms}, form.constant


@pytest.mark.parametrize(
    ("text", "terms", "constant"),
    [
        (".2*a > b - .3", {"a": 0.2, "b": -1}, 0.3),
        ("a*0.5 < 1e-3", {"a": -0.5}, 0.001),
        ("(a - b) > (c - d)", {"a": 1, "b": -1, "c": -1, "d": 1}, 0),
        ("(a + b)/2 >= .5*c + 1", {"a": 0.5, "b": 0.5, "c": -0.5}, -1),
        ("2a > -3 b", {"a": 2, "b": 3}, 0),
        ("2e-3 < 2e", {"e": 2}, -0.002),
        ("a - b - c > 8/4/2", {"a": 1, "b": -1, "c": -1}, -1),
        ("a \u2264 \u2212b", {"a": -1, "b": -1}, 0),
        ("0.1a + 0.2a + b > 0.3a", {"b": 1}, 0),
        ("exp(a) > exp(b)", {"a": 1, "b": -1}, 0),
        ("exp(a) > 2", {"a": 1}, -np.log(2)),
        ("a > log(max(1, 2))", {"a": 1}, -np.log(2)),
    ],
)
def test_arithmetic(text, terms, constant):
    assert weights(read(text).region) == (terms, constant)


@pytest.mark.parametrize(
    ("text", "same"),
    [
        ("2*(a, b) > (c, d)", "2a > c & 2a > d & 2b > c & 2b > d"),
        ("d > (b, c) > a", "d > b and d > c and b > a and c > a"),
        ("a > b & b > c & a > c", "a > b > c"),
        ("a > .1 & a > .2", "a > .2"),
        ("a > b & 2a > 2b", "a > b"),
        ("a + b > 1 & a > 1 & b > 0", "a > 1 & b > 0"),
        ("(a, b) = (c, d)", "a = c & a = d & b == c"),
        ("a = b & a > 0 & b > 0", "a = b & a > 0"),
        ("abs(a - b) < 0.2", "a - b < 0.2 & a - b > -0.2"),
        ("abs((a, b)) < 1", "abs(a) < 1 & abs(b) < 1"),
        ("min(a, b) > max(c, d)", "(a, b) > (c, d)"),
        ("not a > b & c > d", "a < b & c > d"),
        ("a > b or b > c & c > d", "a > b or (b > c & c > d)"),
        ("not (a > b or c > d)", "a < b & c < d"),
        ("not max(a, 0) > 0", "a < 0"),
        ("a > b & (a > b or c > d)", "a > b"),
        ("a > 1 or a > 2", "a > 1"),
        ("a*b*2 > (c*3)*d", "2*b*a > 3*d*c"),
    ],
)
def test_two_spellings_have_one_form(text, same):
    (region, equalities), (other, other_equalities) = meaning(text), meaning(same)
    assert Counter(conjuncts(region)) == Counter(conjuncts(other))
    assert equalities == other_equalities


def test_inequalities_keep_their_form_beside_equalities():
    hypothesis = read("a = b < c")
    assert weights(hypothesis.region) == ({"b": -1, "c": 1}, 0)
    assert list(map(weights, hypothesis.equalities)) == [({"a": 1, "b": -1}, 0)]


@pytest.mark.parametrize(
    ("text", "vocabulary"),
    [
        ("a > b or a < b", LETTERS),
        ("abs(a) > 0", LETTERS),
        ("exp(a) > -1", LETTERS),
        ("a = a", LETTERS),
        ("0 < P(a[yes] | b[no]) < 1", TABLE),
        ("a[yes] > a[yes]:b[no]", TABLE),
        ("rho < 1", plain("rho", bounds=(0, 1))),
    ],
)
def test_what_always_holds_is_everything(text, vocabulary):
    assert meaning(text, vocabulary) == (EVERYTHING, ())


def test_an_equality_may_lie_at_the_end_of_a_range():
    assert len(read("rho = 0", plain("rho", bounds=(0, 1))).equalities) == 1


@pytest.mark.parametrize(
    ("text", "vocabulary", "blame"),
    [
        ("d > e & a > b > c > a", LETTERS, ": a > b, b > c and c > a contradict"),
        ("a > 1 & b > 0 & a < 0", LETTERS, ": a > 1 and a < 0 contradict"),
        ("a = b & a > b", LETTERS, "a = b and a > b"),
        ("a = 1 & a = 2", LETTERS, "a = 1 and a = 2"),
        ("a - b > .1 & b - c > .7 & a - c < .8", LETTERS, "contradict"),
        ("(a + b + c)/3 > 1 & a + b + c < 3", LETTERS, "contradict"),
        ("a > b & c > d & (a < b or c < d)", LETTERS, "(a < b or c < d)"),
        ("abs(a) < 0", LETTERS, "abs(a) < 0 can never hold"),
        ("exp(a) < 0", LETTERS, "never"),
        ("a*a < 0", LETTERS, "never"),
        ("a > a", LETTERS, "never"),
        ("rho > 1", plain("rho", bounds=(0, 1)), "never"),
        ("rho = 2", plain("rho", bounds=(0, 1)), "never"),
        ("OR(a, b) > OR(a, c) > OR(b, a)", TABLE, "contradict"),
        ("OR(a, b) > 1 & OR(a[no], b[yes]) > 1", TABLE, "contradict"),
        ("OR(a, b) < 0", TABLE, "never"),
        ("dose[1] > .6 & dose[2] > .6", TABLE, "contradict"),
        ("dose[1] = 0", TABLE, "never"),
        (
            "P(a[yes] | b[no]) > P(a[yes] | b[yes]) & P(a[no] | b[no]) > P(a[no] | b[yes])",
            TABLE,
            "and",
        ),
    ],
)
def test_contradictions_are_refused_by_name(text, vocabulary, blame):
    with pytest.raises(InputError, match=f"(?s)impossible.*{re.escape(blame)}"):
        parse(text, vocabulary)


@pytest.mark.parametrize(
    ("text", "reason", "marked"),
    [
        ("a > bb", "Did you mean b?", "bb"),
        ("a/2b > 1", "ambiguous", "2b"),
        ("(a, b) + (c, d) > 1", "two tuples", "(a, b) + (c, d)"),
        ("log(a) > 0", "negative", "log(a)"),
        ("a = b or c > d", "equality under `or`", "a = b"),
        ("not (a = b)", "equality under `not`", "(a = b)"),
        ("a > b | c > d", "`or`", "|"),
        ("a > b & c", "compares nothing", "c"),
        ("(a > b) + 1 > c", "number is needed", "(a > b)"),
        ("a > (b", "never closed", "("),
        ("a > 1e999", "too large", "1e999"),
        ("a > 1e-999", "too small", "1e-999"),
        ("a/(b - b) > 1", "zero", "a/(b - b)"),
        ("mx(a, b) > 1", "max", "mx(a, b)"),
        ("P(a) > 0.5", "tables only", "P(a)"),
        ("a > 1.2.3", "cannot stand here", "1"),
    ],
)
def test_mistakes_are_pointed_at(text, reason, marked):
    with pytest.raises(InputError) as caught:
        parse(text, LETTERS)
    message, shown, carets = str(caught.value).splitlines()
    assert reason in message
    assert shown[carets.index("^") : len(carets)] == marked


def test_numbers_are_never_levels():
    doses = levels("dose", "0.5", "1.0", "2.0")
    with pytest.raises(InputError, match=re.escape("dose[1.0] < dose[2.0]")):
        parse("1 < 2", doses)
    assert meaning("dose[.50] < dose[1]", doses) == meaning("dose[0.5] < dose[1.0]", doses)


AWKWARD = ["R&D", "low dose", "é", "NA", "a;b", "a]", "`", " x", "", "or", "1", "1.0", "a\nb", "P"]


@pytest.mark.parametrize(
    "vocabulary",
    [
        levels("reaction time (ms)", *AWKWARD),
        plain(*AWKWARD, "x.1", "a:b", "log", "OR"),
        Vocabulary.of_parameters([(("age", None),), (("topic", "age"),), (("w", "1,2"),)]),
        table(**{"a b": AWKWARD, "not": YES_NO}),
    ],
)
def test_every_printed_name_parses_back(vocabulary):
    assert len(set(vocabulary.parameters)) == len(vocabulary.parameters)
    for name, form in vocabulary.quantities.items():
        assert read(f"{name} > 0.01;", vocabulary).region.form == Affine(form.terms, -0.01)


def test_other_ways_to_write_a_name():
    names = [(("t", None), ("treat", level)) for level in ("low", "R&D", "é")]
    vocabulary = Vocabulary.of_parameters([*names, (("w", "1,2"),)])
    for text, index in [
        ("low", 0),
        ("treat[ low ] : t", 0),
        ("`t:treat[low]`", 0),
        ("`R&D`", 1),
        ("e\u0301", 2),
        ("w[1, 2]", 3),
    ]:
        assert read(f"{text} > 0", vocabulary).region.form.terms == ((Parameter(index), 1),)
    for text in ("lo", "treat[low]", "t", "t:t:low", "Low"):
        with pytest.raises(InputError, match="not a name"):
            parse(f"{text} > 0", vocabulary)


def test_a_name_with_two_meanings_is_refused():
    names = [(("g", "low"),), (("t", None), ("g", "low")), (("age", None),), (("g", "age"),)]
    for text in ("low > 0", "age > 0"):
        with pytest.raises(InputError, match="more than one meaning"):
            parse(text, Vocabulary.of_parameters(names))
    with pytest.raises(InputError, match="more than one meaning"):
        parse("P(yes) > 0.5", TABLE)


def test_margins_and_unnamed_elements():
    vocabulary = Vocabulary.of_parameters([(("a", None),), None], {(("s", "m"),): {0: 1, 1: 0.5}})
    assert vocabulary.parameters == ["a"]
    assert weights(read("m > 0", vocabulary).region) == ({"a": 1, "b": 0.5}, 0)


def test_strings_lists_and_mappings():
    found = parse(["a > b; b > c\r\n\n c > d;", "d > e"], LETTERS)
    assert [(h.name, h.text) for h in found][2:] == [("H3", "c > d"), ("H4", "d > e")]
    assert [h.name for h in parse({"up": "a < b", "too": "a < b"}, LETTERS)] == ["up", "too"]
    for bad in ("", " ; ", None, [3], {"x": "a > b; b > c"}, {1: "a > b"}):
        with pytest.raises(InputError):
            parse(bad, LETTERS)


def test_shares_of_a_ragged_table():
    ragged = TableVocabulary(
        {"item": ["i", "j"], "choice": ["x", "y", "z"]}, [[0, 0], [0, 1], [1, 0], [1, 1], [1, 2]]
    )
    ((share, _),) = read("P(x | item[j]) > 0.5", ragged).region.form.terms
    assert share == Share(frozenset({2}), frozenset({2, 3, 4}))
    assert meaning("P(item[j], choice[z]) > .1", ragged) == meaning("choice[z] > .1", ragged)
    with pytest.raises(InputError, match="cannot occur"):
        parse("P(choice[z] | item[i]) > 0.5", ragged)


def test_an_odds_ratio_has_a_direction_whatever_the_order_of_levels():
    forward, backward = (read("OR(a, b) > 2", table(a=o, b=o)) for o in (YES_NO, YES_NO[::-1]))
    assert forward.notes == backward.notes
    assert "b[yes] given a[yes]" in forward.notes[0]
    assert meaning("OR(a, b) > 2", TABLE) == meaning("OR(b[no], a[no]) > 2", TABLE)
    with pytest.raises(InputError, match=re.escape("OR(a[no], dose[1])")):
        parse("OR(a, dose) > 1", TABLE)


@pytest.mark.parametrize(
    ("text", "same"),
    [
        ("dose[1]/dose[2] > 2", "dose[1] > 2*dose[2]"),
        ("log(dose[1]) > log(dose[2])", "dose[1] > dose[2]"),
        ("log(dose[1]/dose[2]) = 0", "dose[1] = dose[2]"),
        ("log(OR(a, b)) > 0", "OR(a, b) > 1"),
    ],
)
def test_monotone_wrappers_of_shares_are_removed(text, same):
    assert meaning(text, TABLE) == meaning(same, TABLE)


def test_a_ratio_of_unknown_sign_stays_a_ratio():
    assert not is_linear(read("a/b > 2").region)


@pytest.mark.parametrize(
    ("text", "vocabulary", "objective"),
    [
        ("a < b < c", LETTERS, True),
        ("a - b > c - d or a*b > c*d", LETTERS, True),
        ("a + b > c", LETTERS, False),
        ("a > 2b", LETTERS, False),
        ("a > b + 1", LETTERS, False),
        ("a*b > c", LETTERS, False),
        ("a*a > b*c", LETTERS, False),
        ("a > e", LETTERS, False),
        ("a = b", LETTERS, False),
        ("OR(a, b) > OR(a, c) > 1", TABLE, True),
        ("dose[1] < dose[2] & P(a[no] | dose[1]) < P(a[no] | dose[2])", TABLE, True),
        ("OR(a, b) > 2", TABLE, False),
        ("a[no] > dose[1]", TABLE, False),
        ("dose[1] + dose[2] > 2*dose[3]", TABLE, False),
        ("P(a[no] | b[no]) > P(dose[1] | b[yes])", TABLE, False),
    ],
)
def test_the_objective_class(text, vocabulary, objective):
    assert is_objective(read(text, vocabulary), lambda p: p.index == 4) == objective


def test_cleared_denominators_keep_the_sign():
    form = read("OR(a, b) - OR(a, c)/3 > P(a[no] | b[no]) - 0.1", TABLE).region.form

    def expand(share):
        return sum_of_atoms({cell // 3 for cell in share.cells}), sum_of_atoms(
            {cell // 3 for cell in share.given}
        )

    polynomial = clear_denominators(form, expand, 10_000)
    assert all(isinstance(coefficient, Fraction | int) for coefficient in polynomial.values())
    p = np.random.default_rng(0).gamma(1, size=(2, 2, 2, 500))
    value = sum(float(c) * p.reshape(8, -1)[list(atoms)].prod(0) for atoms, c in polynomial.items())
    ab, ac = (m[0, 0] * m[1, 1] / m[0, 1] / m[1, 0] for m in (p.sum(2), p.sum(1)))
    assert np.array_equal(value > 0, ab - ac / 3 > p[0, 0].sum(0) / p[:, 0].sum((0, 1)) - 0.1)
    assert clear_denominators(form, expand, 10) is None


def test_sizes_beyond_the_limits_are_refused():
    wide = "(" + ", ".join("a" * 101) + ")"
    for text in (
        "(" * 5000 + "a > b" + ")" * 5000,
        f"{wide} > {wide} + 1",
        "a > b;" * (limits.HYPOTHESES + 1),
        "a" * (limits.CHARACTERS + 1),
    ):
        with pytest.raises(InputError, match="at most"):
            parse(text, LETTERS)


def test_sizes_within_the_limits_are_read():
    deep = limits.NESTING
    assert meaning("not " * 2000 + "-" * 2000 + "a > b") == meaning("a > b")
    assert not is_linear(read("a/b*exp(1 + c/d*" * deep + "e" + ")" * deep + " > c").region)
    nested = "".join(f"not (a > {i} & b < {i} or " for i in range(deep)) + "c > d" + ")" * deep
    assert list(constraints_of(read(nested).region))


def test_fuzzed_text_gives_hypotheses_or_an_input_error():
    rng = random.Random(0)
    junk = [*"()[]`,;:|&<>=+-*/. \n\0é2", " or ", " not ", "1e308", "1e-308", "P(", "OR(", "log("]
    outcomes = set()

    def number(names, depth):
        if depth == 0 or rng.random() < 0.3:
            return rng.choice([*names, *names, "0", "1", ".5", "1e300", "1e-300"])
        shape = rng.choice(
            ["{}+{}", "{}-{}", "{}*{}", "{}/{}", "({},{})", "-({})", "max({},{})", "min({},{})"]
            + ["abs({})", "exp({})", "log({})"] * 2
        )
        return shape.format(number(names, depth - 1), number(names, depth - 1))

    for _ in range(1500):
        vocabulary, names = rng.choice(
            [(LETTERS, "abc"), (TABLE, ["a[no]", "dose[1]", "OR(a,b)", "P(a[no]|b[no])"])]
        )
        comparisons = (number(names, 3) + rng.choice("<<>>=") + number(names, 2) for _ in range(2))
        text = rng.choice(["&", " or ", " & not "]).join(comparisons)
        while rng.random() < 0.3:
            at = rng.randrange(len(text))
            text = text[:at] + rng.choice(junk) + text[at + rng.randrange(2) :]
        try:
            outcomes.update(is_objective(h) and "read" for h in parse(text, vocabulary))
        except InputError:
            outcomes.add("refused")
    assert {False, "refused"} <= outcomes
