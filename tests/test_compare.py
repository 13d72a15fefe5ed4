import json

import numpy as np
import pytest
from exact_answers import anova_mixture, chain, log_positive, one_way
from support import assert_within_errors

import jaxenc as je


@pytest.fixture(scope="module")
def model():
    return je.Anova(one_way([0, 0.4, 0.9, 0.5], [9, 12, 8, 10]), "y ~ g")


def test_to_dict_is_strict_json_with_every_field(model):
    result = je.compare(model, {"rising": chain(3), "flat": "g1 = g2"}, seed=7)
    plain = json.loads(json.dumps(result.to_dict(), allow_nan=False))
    assert (plain["model"], plain["n"], plain["dropped"], plain["seed"]) == ("anova", 39, 0, 7)
    assert [row["name"] for row in plain["hypotheses"]] == ["rising", "flat", "Hu"]
    assert [row["prior_dependent"] for row in plain["hypotheses"]] == [False, True, False]
    assert plain["hypotheses"][2]["log_bf_complement"] is None
    assert result["flat"].log_bf_complement == result[1].log_bf
    assert result[0].bf == pytest.approx(result[0].c_q / result[0].d_q)
    assert sum(row.probability for row in result) == pytest.approx(1)


def test_the_prior_as_printed_gives_the_same_result():
    data, texts = one_way([3, 4, 5], 6), "g1 > 0; g1 = g2"
    first = je.compare(je.Anova(data, "y ~ g"), texts)
    again = je.compare(je.Anova(data, "y ~ g", je.NormalPrior(**first.prior)), texts)
    assert again.to_dict() == first.to_dict()


@pytest.mark.parametrize("method", ["auto", "count"])
def test_the_same_call_gives_the_same_output(model, method):
    first, second, other = (
        je.compare(model, "g1 + g2 < g3 + g4 & g1 < 2*g2", method=method, seed=seed).to_dict()
        for seed in (0, 0, 1)
    )
    assert first == second
    assert first["hypotheses"] != other["hypotheses"]


@pytest.mark.parametrize("method", ["auto", "count"])
def test_the_complement_of_overlapping_hypotheses(model, method):
    rest = je.compare(
        model,
        "g1 > g2; g1 > g3; g1 = g4"[: 16 if method == "count" else None],
        baseline="complement",
        method=method,
    )["Hc"]
    direct = je.compare(model, "g1 < (g2, g3)")[0]
    assert_within_errors(rest.log_complexity, -np.log(3), rest.log_complexity_se, 1e-12)
    assert_within_errors(rest.log_fit, direct.log_fit, rest.log_fit_se, 1e-4)


def test_an_empty_complement_is_left_out(model):
    result = je.compare(model, "g1 > g2; g1 < g2", baseline="complement")
    assert result.names == ["H1", "H2"]
    assert "complement" in result.notices[0]


def test_the_complement_of_equalities_alone_is_everything(model):
    assert je.compare(model, "g1 = g2", baseline="complement")["Hc"].log_bf == 0


def test_a_complement_with_almost_no_fit():
    data, prior = one_way([0, 9], 60), je.NormalPrior(0, 100, 1, 1)
    rest = je.compare(je.Anova(data, "y ~ g", prior), "g1 < g2", baseline="complement")["Hc"]
    truth = log_positive(anova_mixture(data, prior), np.array([1, -1]))
    assert_within_errors(rest.log_fit, truth, rest.log_fit_se, 1e-4)
    assert rest.precision_met


def test_a_log_bayes_factor_of_thousands():
    model = je.Anova(one_way([0, 3], 4000), "y ~ g")
    result = je.compare(model, "g1 < g2; g1 > g2; g1 = g2", baseline=None)
    assert result[1].log_bf < -4000 < 4000 < result[0].log_bf_complement
    assert [row.probability for row in result] == [1, 0, 0]
    assert all(row.precision_met and row.probability_se < 1e-9 for row in result)
    json.dumps(result.to_dict(), allow_nan=False)


@pytest.mark.parametrize(
    "text", ["g1 < g2 < g3", "g1 + g2 > g3 + 0.2 or g4 < 0", "g1*g2 > 0.1", "abs(g1 - g4) < 0.3"]
)
def test_a_hypothesis_and_its_complement_sum_to_one(model, text):
    inside, outside = je.compare(model, [text, f"not ({text})"], baseline=None)
    for mass in ("log_fit", "log_complexity"):
        logs, errors = ([getattr(r, f) for r in (inside, outside)] for f in (mass, f"{mass}_se"))
        assert_within_errors(np.exp(logs).sum(), 1, np.exp(logs) @ errors, 1e-9)


@pytest.mark.parametrize("seed", range(6))
def test_auto_agrees_with_counting(seed):
    rng = np.random.default_rng(seed)
    model = je.Anova(one_way(rng.normal(size=4) / 4, rng.integers(3, 9, 4), seed), "y ~ g")
    texts = [
        "g1 < g2 < (g3, g4)",
        "2*g1 - g2 > 0.1 & g3 < g4 + g1",
        "max(g1, g2) > g3",
        "g1/g2 > 1",
    ]
    both = (je.compare(model, texts, method=m, baseline="complement") for m in ("auto", "count"))
    for auto, counted in zip(*both, strict=True):
        assert_within_errors(
            auto.log_bf, counted.log_bf, np.hypot(auto.log_bf_se, counted.log_bf_se)
        )


def test_a_rare_nonlinear_mass_is_found_by_splitting():
    model = je.Anova(one_way([12, 10, 20], 40), "y ~ g", je.NormalPrior(15, 4, 1, 1))
    row, truth, _ = je.compare(model, "g1*g3 < g2*g3; g1 < g2", precision=0.02)
    assert "splitting" in row.method
    assert truth.log_fit < -20
    assert_within_errors(row.log_fit, truth.log_fit, row.log_fit_se)


def test_an_equality_beside_a_nonlinear_constraint():
    model = je.Anova(one_way([10, 10.2, 10.5], 10), "y ~ g", je.NormalPrior(10, 1, 1, 1))
    row, truth, _ = je.compare(model, "g1 = g2 & g3*g3 > g1*g2; g1 = g2 < g3", precision=0.02)
    assert_within_errors(row.log_bf, truth.log_bf, row.log_bf_se)


def test_prior_probabilities(model):
    plain = je.compare(model, chain(3))
    for given in ([1, 3], {"Hu": 0.75, "H1": 0.25}):
        weighted = je.compare(model, chain(3), prior_probabilities=given)
        assert weighted[0].probability == pytest.approx(plain[0].bf / (plain[0].bf + 3))


def test_the_matrix_of_bayes_factors(model):
    result = je.compare(model, "g1 < g2; g1 < g2 < g3", method="count")
    matrix = result.bf_matrix()
    assert matrix["H2", "H1"] == pytest.approx(result[1].bf / result[0].bf)
    assert matrix["H1", "Hu"] == pytest.approx(result[0].bf)
    assert 0 < matrix.log_bf_se[0, 1] < np.hypot(result[0].log_bf_se, result[1].log_bf_se)
    assert not np.diag(matrix.log_bf_se).any()


def test_combining_studies(model):
    other = je.Anova(one_way([0, 0.1, 1], 15, seed=2), "y ~ g")
    first, second = (je.compare(each, f"{chain(3)}; g1 = g2") for each in (model, other))
    total = je.combine([first, second])
    products = np.array([a.bf * b.bf for a, b in zip(first, second, strict=True)])
    assert [row.bf for row in total] == pytest.approx(products)
    assert [row.probability for row in total] == pytest.approx(products / products.sum())
    assert total.n == 39 + 45
    with pytest.raises(je.InputError, match="same names"):
        je.combine([first, je.compare(other, chain(3))])


@pytest.mark.parametrize(
    "options",
    [
        {"baseline": "null"},
        {"method": "exact"},
        {"precision": 0},
        {"precision": float("nan")},
        {"draws": 10.5},
        {"max_draws": -1},
        {"seed": -1},
        {"seed": "a"},
        {"prior_probabilities": [1]},
        {"prior_probabilities": {"H1": 1, "H9": 1}},
    ],
)
def test_bad_options_are_refused_by_name(model, options):
    with pytest.raises(je.InputError, match=next(iter(options))):
        je.compare(model, chain(3), **options)


def test_of_two_upper_bounds_the_tighter_is_kept(model):
    text = "g1 * g2 > g3 * g3 + 50"
    auto, counted = (
        je.compare(model, text, method=method, max_draws=10_000)[0] for method in ("auto", "count")
    )
    assert auto.bounds["log_fit"] == "upper"
    assert auto.log_fit <= counted.log_fit
