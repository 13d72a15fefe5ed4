"""Tables: the paper's Table 4, exact answers, and the ways in which tables reach us."""

import itertools
import json

import jax
import numpy as np
import pytest
from scipy import stats
from support import DATA, assert_within_errors, compilations, reference, unshipped

import jaxenc as je
from jaxenc.batch import repeat
from jaxenc.estimators.base import Goal
from jaxenc.estimators.count import count
from jaxenc.hypotheses.parse import parse

SUBSTANCE = reference("paper.json")["substance"]
ORDERED_CELLS = [case for case in reference("exact.json") if case["model"] == "table"]
RATES = {"group": list("aabb"), "use": ["yes", "no"] * 2, "count": [2, 18, 60, 140]}
LOWER_RATE = "P(use[yes] | group[a]) < P(use[yes] | group[b])"


def substance(concentration):
    return je.Table(DATA / "substance.csv", SUBSTANCE["formula"], je.DirichletPrior(concentration))


def rates(prior=None, **changes):
    return je.Table(RATES | changes, "count ~ group + use", prior)


def assert_log_masses(row, log_complexity, log_fit):
    assert row.log_bf_se <= 0.005
    assert_within_errors(row.log_complexity, log_complexity, row.log_complexity_se, slack=0.002)
    assert_within_errors(row.log_fit, log_fit, row.log_fit_se, slack=0.002)


@pytest.mark.parametrize("method", ["count", "auto"])
@pytest.mark.parametrize("truth", SUBSTANCE["rows"], ids=lambda row: str(row["prior"]))
def test_table_4(truth, method):
    model = substance(**truth["prior"])
    result = je.compare(model, SUBSTANCE["hypotheses"], method=method, precision=0.02)
    for position, masses in enumerate(zip(truth["complexity"], truth["fit"], strict=True)):
        row = result[position]
        estimates = [(row.log_complexity, row.log_complexity_se), (row.log_fit, row.log_fit_se)]
        for (value, error), mass in zip(estimates, masses, strict=True):
            own_error = np.sqrt((1 - mass) / mass / 4e7)
            assert_within_errors(value, np.log(mass), np.hypot(error, own_error), slack=1e-4)
        assert_within_errors(
            row.probability, truth["probability"][position], row.probability_se, 3e-4
        )
        assert not row.prior_dependent


def test_a_fit_of_one_has_a_finite_factor_against_its_complement():
    """The complement is all but that of one odds ratio, which is an order of two rates."""
    model = substance(1)
    both = je.compare(model, SUBSTANCE["hypotheses"][0], precision=0.02)[0]
    text = "P(cigarette[yes] | alcohol[yes]) < P(cigarette[yes] | alcohol[no])"
    outside = je.compare(model, text)[0].log_fit
    assert both.log_bf_complement_se < 0.05
    assert_within_errors(both.log_bf_complement, np.log(3) - outside, both.log_bf_complement_se)


@pytest.mark.parametrize("case", ORDERED_CELLS, ids=lambda case: case["name"])
def test_ordered_cells(case):
    data = {"cell": list(case["counts"]), "count": list(case["counts"].values())}
    model = je.Table(data, "count ~ cell", je.DirichletPrior(**case["prior"]))
    for truth in case["hypotheses"]:
        row = je.compare(model, truth["text"])[0]
        assert_log_masses(row, truth["log_complexity"], truth["log_fit"])


@pytest.mark.parametrize("position", range(6))
def test_product_multinomials(position):
    case = json.loads(unshipped("reference/multinomial.json").read_text())[position]
    unlisted = "impossible" if case["ragged"] else "zero"
    model = je.Table(case["columns"], case["formula"], je.DirichletPrior(**case["prior"]), unlisted)
    row = je.compare(model, case["hypothesis"])[0]
    assert_log_masses(row, np.log(case["complexity"]), np.log(case["fit"]))


def test_a_three_by_five_table_agrees_with_scipy():
    counts = np.random.default_rng(1).poisson(2, (3, 5))
    a, b = np.indices(counts.shape).reshape(2, -1)
    model = je.Table({"a": a, "b": b, "n": counts.ravel()}, "n ~ a + b", je.DirichletPrior(0.7))
    p = stats.dirichlet(counts.ravel() + 0.7).rvs(200_000, random_state=2).reshape(-1, 3, 5)
    rows, columns, corner = p.sum(axis=2).T, p.sum(axis=1).T, p[:, 0, 1]
    odds_ratio = (
        corner * (1 - rows[0] - columns[1] + corner) / (rows[0] - corner) / (columns[1] - corner)
    )
    truths = {
        "OR(a[0], b[1]) > 1.5": odds_ratio > 1.5,
        "a[0]*b[1] > a[0]:b[1] or b[4] > 0.3": (rows[0] * columns[1] > corner) | (columns[4] > 0.3),
        "exp(a[1]) + log(b[2]) > -0.2": np.exp(rows[1]) + np.log(columns[2]) > -0.2,
        "(a[0] - a[1])/(b[0] - b[1]) > 1": (rows[0] - rows[1]) / (columns[0] - columns[1]) > 1,
        "P(b[0] | a[1]) > P(a[2] | b[3])": p[:, 1, 0] / rows[1] > p[:, 2, 3] / columns[3],
    }
    result = je.compare(model, list(truths), method="count", draws=200_000)
    for position, hits in enumerate(truths.values()):
        error = np.sqrt(2 * hits.var() / len(hits))
        assert_within_errors(result[position].fit, hits.mean(), error)


@pytest.mark.parametrize("text", [LOWER_RATE, "OR(group[a], use[yes]) < 0.5"])
def test_other_columns_do_not_change_the_default_bayes_factor(text):
    rng = np.random.default_rng(3)
    cases = {name: np.repeat(RATES[name], RATES["count"]) for name in ("group", "use")}
    others = {f"x{number}": rng.integers(2, size=220) for number in range(8)}
    wide = je.Table(cases | others, "~ group + use + " + " + ".join(others))
    alone, beside = (je.compare(model, text).to_dict() for model in (rates(), wide))
    assert (alone["prior"], beside["prior"]) == ({"concentration": 1}, {"concentration": 1 / 256})
    assert beside["hypotheses"][0]["log_bf"] == pytest.approx(alone["hypotheses"][0]["log_bf"])


def test_the_default_prior_follows_the_finest_hypothesis():
    model = substance(None)
    for text, concentration in [
        ("alcohol[yes] > 0.5", 1 / 4),
        ("OR(alcohol, cigarette) > 1; OR(alcohol, marijuana) > 1", 1 / 2),
        ("OR(alcohol, cigarette) > OR(alcohol, marijuana)", 1),
    ]:
        encompassing = model.encompass(parse(text, model.vocabulary), model.statistics, None)
        assert encompassing.settings["concentration"] == concentration


def test_cases_repeated_cells_and_row_order_give_one_table():
    cases = {name: np.repeat(RATES[name], RATES["count"])[::-1] for name in ("group", "use")}
    split = {name: values * 2 for name, values in RATES.items()} | {"count": [1, 9, 30, 70] * 2}
    for model in (je.Table(cases, "~ group + use"), je.Table(split, "count ~ group * use")):
        assert (model.n, model.parameters) == (220, rates().parameters)
        assert np.array_equal(model.statistics, rates().statistics)


def test_unlisted_cells_are_zero_or_impossible():
    data = {name: values[1:] for name, values in RATES.items()}
    zero, ragged = (
        je.Table(data, "count ~ group + use", unlisted=u) for u in ("zero", "impossible")
    )
    assert zero.statistics.tolist() == [[18, 0, 140, 60]]
    assert ragged.statistics.tolist() == [[18, 140, 60]]
    with pytest.raises(je.InputError, match="cannot occur"):
        je.compare(ragged, LOWER_RATE)


def test_incomplete_rows_are_dropped_and_counted():
    model = rates(group=["a", "a", "b", None])
    assert (model.n, model.dropped) == (80, 1)


def test_an_all_zero_table_is_no_evidence():
    row = je.compare(rates(count=[0] * 4), "OR(group[a], use[yes]) > 2")[0]
    assert_within_errors(row.log_bf, 0, row.log_bf_se)


def test_groups_and_running_counts():
    model = rates()
    assert model.statistics_by(np.array([1, 0, -1, 1]), 2).tolist() == [
        [18, 0, 0, 0],
        [0, 2, 140, 0],
    ]
    sizes, counts = model.running_statistics()
    assert sizes.tolist() == [2, 20, 80, 220]
    assert counts[1].tolist() == [18, 2, 0, 0]
    assert np.array_equal(counts[-1:], model.statistics)


def test_a_table_of_levels_has_no_rows():
    table = je.Table.of_levels({"a": "xy", "b": "uvw"})
    assert table.parameters == [f"a[{a}]:b[{b}]" for a, b in itertools.product("xy", "uvw")]
    assert table.statistics.tolist() == [[0] * 6]


def test_constants_and_equalities_depend_on_the_prior():
    texts = [LOWER_RATE, "use[yes] > 0.3", LOWER_RATE.replace("<", "=")]
    result = je.compare(rates(), texts)
    assert [result[position].prior_dependent for position in range(3)] == [False, True, True]


def test_a_summary_under_a_rare_hypothesis_obeys_it():
    summary = rates().summary("use[yes] > 0.6", draws=4000).to_dict()
    (row,) = (row for row in summary["parameters"] if row["name"] == "use[yes]")
    assert 0.6 < row["lower"] < row["mean"] < 0.61


def test_sensitivity_runs_over_the_concentration():
    series = je.sensitivity(rates(), LOWER_RATE)
    assert list(dict.fromkeys(series.columns()["concentration"])) == [1, 0.5, 0.001]


def test_new_counts_and_priors_compile_nothing():
    text = "OR(group[a], use[yes]) < 0.7"
    je.compare(rates(), text, method="count", draws=3e6)
    with compilations() as compiled:
        for concentration in (0.001, 0.5, 1e8):
            model = rates(je.DirichletPrior(concentration), count=[0, 5, 1, 7])
            je.compare(model, text, method="count", draws=3e6, seed=1)
    assert not compiled


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: rates(count=[2, -1, 3, 4]), "'count'.*not a count"),
        (lambda: rates(count=[2, 1.5, 3, 4]), "'count'.*not a count"),
        (lambda: rates(group=["a"] * 4, use=["yes"] * 4), "only one cell"),
        (lambda: rates(je.NormalPrior()), "takes a DirichletPrior"),
        (lambda: je.DirichletPrior(0), "greater than 0"),
        (lambda: je.DirichletPrior(1e-300), "from 1e-10"),
        (lambda: je.Table(RATES, "count ~ 1"), "must list a table's factors"),
        (lambda: je.Table(RATES, "count ~ use + (1 | group)"), "must list a table's factors"),
        (lambda: je.Table(RATES, "count ~ use", unlisted="drop"), "choose from"),
        (lambda: je.Table({"a": range(400), "b": range(400)}, "~ a + b"), "160,000 cells"),
    ],
)
def test_refusals(build, message):
    with pytest.raises(je.InputError, match=message):
        build()


@pytest.mark.slow
def test_intervals_of_the_log_bayes_factor_cover():
    model = rates(count=[4, 16, 60, 140])
    hypotheses = parse(LOWER_RATE + " < 0.3", model.vocabulary)
    prior, posterior, _ = model.encompass(hypotheses, model.statistics, None)
    fit = stats.beta(61, 141).expect(stats.beta(5, 17).cdf, ub=0.3)
    with jax.enable_x64(True):
        log_complexity, log_fit = (
            count(repeat(each, 1000), [hypotheses[0].region], Goal(0.03, 10**8, (stream,)))[0].log
            for stream, each in enumerate((prior, posterior))
        )
    log_bf = log_fit - log_complexity
    covers = np.abs(log_bf.value - np.log(fit / 0.045)) < 1.96 * log_bf.error
    assert 0.93 <= covers.mean() <= 0.97
