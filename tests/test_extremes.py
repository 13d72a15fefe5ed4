"""Normal models at the edges of what floats and samplers can do."""

import numpy as np
import pytest
from exact_answers import anova_mixture, indicators, log_positive, mixture, one_way
from scipy import special, stats
from support import assert_within_errors

import jaxenc as je


def fit_of(model, text, **options):
    row = je.compare(model, text, **options)[0]
    return row.log_fit, row.log_fit_se


def assert_same(first, second):
    assert_within_errors(first[0], second[0], np.hypot(first[1], second[1]))


@pytest.mark.parametrize("unit", [1e-110, 1e110])
def test_tilting_takes_any_unit(unit):
    data, text = one_way([0, 0.5, 1], 5), "g1 + g3 < 2*g2 & g1 < g3"
    scaled = je.Anova(data | {"y": unit * data["y"]}, "y ~ g")
    assert_same(fit_of(scaled, text), fit_of(je.Anova(data, "y ~ g"), text))


@pytest.mark.parametrize("method", ["auto", "count"])
def test_endless_degrees_of_freedom_fix_the_variance(method):
    data = one_way([0, 0.5], 5)
    model = je.Anova(data, "y ~ g", je.NormalPrior(0, 1e8, df=1e16, scale=1))
    gap = np.diff(data["y"].reshape(2, 5).mean(axis=1))[0]
    assert_same(fit_of(model, "g1 < g2", method=method), (special.log_ndtr(gap / 0.4**0.5), 1e-4))


def test_a_variance_beyond_float32_is_still_counted():
    model = je.Anova(one_way([0, 1, 2], 1), "y ~ g", je.NormalPrior(0, 1e80, 0.001, 1e-6))
    assert_same(*(fit_of(model, "g1 < g2 < g3", method=method) for method in ("auto", "count")))


def test_counting_keeps_the_sum_of_collinear_slopes(either_way):
    x, noise, error = np.random.default_rng(1).normal(size=(3, 30))
    model = je.Linear({"y": x + error, "a": x, "b": x + 1e-7 * noise}, "y ~ a + b")
    assert_same(*(fit_of(model, "a + b > 1; a > 0", method=m) for m in ("auto", "count")))


def test_tilting_finds_both_peaks_of_the_variance():
    """The far prior explains the data as well as a variance 50 million times as large."""
    data, prior = one_way([0, 0], 300), je.NormalPrior(0, 1, 1, 1e-4)
    noise = data["y"].reshape(2, -1)
    noise = (noise - noise.mean(axis=1, keepdims=True)) / noise.std(axis=1, ddof=1, keepdims=True)
    data["y"] = (0.01 * noise + 72.889 + np.array([[0], [0.01 / 300**0.5]])).ravel()
    moments = np.zeros(2), np.eye(2)
    exact = mixture(data["y"], indicators(data["g"]), *moments, 1, 1e-4, 3000, reach=(-1, 19))
    assert 0.1 < np.exp(exact[0][:1500]).sum() < 0.9
    found = fit_of(je.Anova(data, "y ~ g", prior), "2*g1 < 2*g2 + 1e-12 & g1 > -1000")
    assert_same(found, (log_positive(exact, np.array([-1, 1])), 0))


def test_tilting_finds_both_peaks_of_a_separate_variance():
    data = {
        "y": np.append(np.resize([-0.01, 0.01], 300) + 72.943, [-1, 0, 1]),
        "g": [1] * 300 + [2] * 3,
    }
    model = je.Anova(data, "y ~ g", je.NormalPrior(0, 1, 1, 1e-4), variances="separate")
    means = np.concatenate([np.linspace(-10, 36, 100_001), np.linspace(36, 80, 100_001)])
    squares = 1e-4 + 300 * (1e-4 + (means - 72.943) ** 2)
    logs = (-(means**2) / 2 - 301 / 2 * np.log(squares)).reshape(2, -1)
    low, high = special.logsumexp(logs, axis=1) + np.log([46, 44])
    assert abs(high - low) < 1
    assert_same(fit_of(model, "g[1] - 2*g[2] < 36"), (low - np.logaddexp(low, high), 1e-3))


@pytest.mark.parametrize("others", ["", "; " + " + ".join(f"g{i}" for i in range(1, 61)) + " > 0"])
def test_many_separate_variances_agree_with_the_named_groups_alone(others):
    data, prior = one_way([0, 0, 1.2, *[0] * 57], 5), je.NormalPrior(0, 4, 1, 1)
    few = {name: column[:20] for name, column in data.items()}
    many, few = (je.Anova(each, "y ~ g", prior, variances="separate") for each in (data, few))
    text = "g1 + g2 > g3 + g4"
    assert_same(fit_of(many, text + others, precision=0.02), fit_of(few, text))


def at_the_bound(count):
    """So many means sit on the prior's bound, each halving the draws within it. Two more do not."""
    data = one_way([0] * (count + 2), 20)
    y = data["y"].reshape(count + 2, -1)
    data["y"] = (y - y.mean(axis=1, keepdims=True) + np.c_[[10] * count + [5, 5]]).ravel()
    return je.Anova(data, "y ~ g", je.UniformPrior(0, 10))


def test_means_at_a_bound_get_all_the_draws_asked_for():
    draws = at_the_bound(12).sample_posterior(1000)
    assert draws.shape == (1000, 14)
    assert draws.max() < 10
    expected = stats.halfnorm.mean() * draws[:, 12:].std()
    assert np.mean(10 - draws[:, :12]) == pytest.approx(expected, rel=0.1)


def test_a_count_of_means_at_a_bound_keeps_to_its_budget():
    row = je.compare(at_the_bound(12), "g1 < g2", method="count", max_draws=10**6)[0]
    assert row.draws < 1000
    assert_within_errors(row.log_fit, np.log(0.5), row.log_fit_se)
    with pytest.raises(je.ConvergenceError, match="bounds"):
        je.compare(at_the_bound(12), "g1 < g2", method="count", max_draws=2000)


def test_splitting_keeps_to_the_bounds():
    row = je.compare(at_the_bound(2), "g1*g3 < (g2 - 1)*g3")[0]
    assert "splitting" in row.method
    assert_same((row.log_fit, row.log_fit_se), fit_of(at_the_bound(2), "g1 < g2 - 1"))


@pytest.mark.parametrize("precision", [1e-200, 1e200])
@pytest.mark.filterwarnings("error")
def test_any_precision_can_be_asked_for(precision):
    data, prior = one_way([0, 0.5], 5), je.NormalPrior(0, 4, 1, 1)
    options = {"method": "count", "precision": precision, "max_draws": 10**5}
    truth = log_positive(anova_mixture(data, prior), np.array([-1, 1]))
    assert_same(fit_of(je.Anova(data, "y ~ g", prior), "g1 < g2", **options), (truth, 0))
