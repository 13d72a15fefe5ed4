from functools import partial

import numpy as np
import pytest
from exact_answers import anova_mixture, coverage, indicators, log_positive, mixture, one_way
from scipy import optimize, special, stats
from support import FALSE_ALARM, assert_within_errors, compilations

import jaxenc as je
from jaxenc.compiling import Jax
from jaxenc.estimators import chains
from jaxenc.estimators.count import mass_of_hits

PRIOR = je.NormalPrior(0, 4, 1, 1)


@pytest.fixture(scope="module")
def data():
    return one_way([0, 0.9, 0.3], [2, 3, 1], seed=4)


@pytest.fixture(scope="module")
def model(data):
    return je.Anova(data, "y ~ g", PRIOR)


@pytest.mark.parametrize("prior", [PRIOR, je.NormalPrior(9, 1, 2, 0.3)], ids=["plain", "two peaks"])
def test_draws_follow_the_posterior(prior):
    data = one_way([0, 0.9, 0.3, 2, 1], [7, 3, 12, 5, 9])
    logs, means, covariances = anova_mixture(data, prior)
    draws = je.Anova(data, "y ~ g", prior).sample_posterior(5000)
    for j, column in enumerate(draws.T):
        each = stats.norm.cdf(column[:, None], means[:, j], np.sqrt(covariances[:, j, j]))
        assert stats.kstest(each @ np.exp(logs), "uniform").pvalue > FALSE_ALARM


@pytest.mark.parametrize("groups", [3, 12])
@pytest.mark.parametrize("covariate", [False, True])
def test_counts_match_the_exact_mixture(groups, covariate, either_way):
    data = one_way(np.zeros(groups), 2, seed=groups)
    design, data["x"] = indicators(data["g"]), np.linspace(-1, 1, 2 * groups)
    model = je.Linear(data, "y ~ g + x", PRIOR) if covariate else je.Anova(data, "y ~ g", PRIOR)
    design = np.column_stack([design, data["x"]]) if covariate else design
    unit = np.eye(design.shape[1])
    posterior = mixture(data["y"], design, 0 * unit[0], 4 * unit, 1, 1)
    row = je.compare(model, "g1 > g3 + 2", method="count", draws=10**6)[0]
    assert_within_errors(row.log_fit, log_positive(posterior, unit[0] - unit[2], 2), row.log_fit_se)


def test_two_narrow_peaks_of_the_variance_get_their_shares():
    """With a million rows, the mean is either at the data or at a prior far from them."""
    n, prior_mean = 10**6, 100.0
    means = np.concatenate([np.linspace(-1, 1, 200_001), np.linspace(50, 101, 200_001)])

    def log_masses(variance):
        logs = -((means - prior_mean) ** 2) / (2 * variance) - (n + 1) / 2 * np.log1p(means**2)
        return special.logsumexp(logs.reshape(2, -1), axis=1) + np.log([2, 51])

    variance = optimize.brentq(lambda variance: np.diff(log_masses(variance))[0], 1e-4, 1e-2)
    data = {"y": np.resize([-1.0, 1.0], n), "g": np.ones(n, int)}
    model = je.Anova(data, "y ~ g", je.NormalPrior(prior_mean, variance, 1, 1e-9))
    draws = model.sample_posterior(100_000)[:, 0]
    assert_within_errors(np.mean(draws > 25), 0.5, 0.5 / np.sqrt(len(draws)))


def test_prior_draws_follow_the_prior(model):
    draws = model.sample_prior(50_000, seed=3)
    assert draws.shape == (50_000, 3)
    assert stats.kstest(draws.ravel(), stats.norm(0, 2).cdf).pvalue > FALSE_ALARM


@pytest.mark.slow
def test_intervals_cover(model, data, either_way):
    truth = log_positive(anova_mixture(data, PRIOR), np.array([1, -1, 0])) - np.log(0.5)
    rows = [
        je.compare(model, "g1 > g2", method="count", draws=100_000, seed=s)[0] for s in range(1000)
    ]
    assert 0.93 <= coverage([r.log_bf for r in rows], [r.log_bf_se for r in rows], truth) <= 0.97


def test_errors_allow_for_shared_draws(model):
    twice = je.compare(model, "g1 > g2; g2 < g1 + 1e-9", method="count", baseline=None, draws=10**5)
    assert twice[0].log_bf_se > 1e-3
    assert twice[0].probability_se < 1e-6


def test_counting_stops_at_the_precision(model):
    for precision in (0.02, 0.002):
        row = je.compare(model, "g1 > g2", method="count", precision=precision)[0]
        assert precision / 2 < row.log_bf_se <= precision
        assert row.precision_met


def test_a_spent_budget_is_reported(model):
    row = je.compare(model, "g1 > g2", method="count", precision=1e-5, max_draws=200_000)[0]
    assert not row.precision_met
    assert row.log_bf_se > 1e-3
    assert row.draws <= 240_000


@pytest.mark.parametrize("draws", [10, 1000, 33_000, 123_457])
def test_draws_are_rounded_up_by_at_most_a_fifth(model, draws, either_way):
    assert (
        draws <= je.compare(model, "g1 > g2", method="count", draws=draws)[0].draws <= 1.2 * draws
    )


@pytest.mark.parametrize("draws", [200, 5000, 123_457])
def test_tilting_takes_draws_too(model, draws):
    row = je.compare(model, "g1 > 2*g2 & g2 + g3 > 1", draws=draws)[0]
    assert "tilting" in row.method
    assert draws <= row.draws <= 1.2 * draws


def test_no_hit_and_no_miss_give_bounds(either_way):
    model = je.Anova(one_way([0, 9, 18], 30), "y ~ g")
    texts = ["g1 > g2", "g1 < g2", "abs(g1 - g2) < 1e-12"]
    never, always, neither, _ = je.compare(model, texts, method="count", draws=100_000)
    assert never.bounds["log_bf"] == never.bounds["log_fit"] == "upper"
    assert never.fit == pytest.approx(1 - 0.05 ** (1 / never.draws))
    assert never.log_bf_se > 0
    assert not never.precision_met
    assert always.bounds["log_bf_complement"] == "lower"
    assert always.log_fit < 0 < always.log_fit_se
    assert neither.log_bf is None
    assert neither.probability is None
    assert never.probability + always.probability < 1


def test_counts_stay_exact_past_32_bits():
    draws = np.full((1, 128), 2**40)
    mass = mass_of_hits(draws - (np.arange(128) == 0), draws, 1.0, "source")
    assert mass.draws[0] == 2**47
    assert mass.complement().log.value[0] == pytest.approx(-47 * np.log(2))


def test_new_data_prior_seed_or_draws_compile_nothing(model):
    je.compare(model, "g1 > g2", method="count", draws=3e6)
    other = je.Anova(one_way([5, 1, 2], [9, 4, 4]), "y ~ g", je.NormalPrior(1, 50))
    with compilations() as compiled:
        je.compare(other, "g1 > g2", method="count", draws=4_077_000, seed=5)
        assert not compiled
        je.compare(other, "g1 > g2 > g3 + 0.123", method="count", draws=3e6)
        assert compiled


def test_a_small_job_compiles_nothing(model):
    with compilations() as compiled:
        je.compare(model, "g1*g2 > g3 + 0.321; g1*g1 > -g2*g3 - 50")
        model.summary("g1*g2 > 60")
    assert not compiled


def test_chains_compile_once_for_all_hypotheses(data, monkeypatch):
    monkeypatch.setattr(chains, "COMPILED_WORK", 0)
    model = je.Anova(data, "y ~ g", PRIOR, variances="separate")
    je.compare(model, "g1 > g2 > g3", method="count", draws=1000)
    with compilations() as compiled:
        je.compare(model, "g1*g2 > g3 + 0.456", method="count", draws=1000)
    assert not compiled


def test_chains_copied_to_fill_a_wider_device_keep_honest_errors(data, monkeypatch):
    model = je.Anova(data, "y ~ g", PRIOR, variances="separate")
    truth = je.compare(model, "g1 > g2 + 1", precision=1e-3)[0]
    monkeypatch.setattr(chains, "COMPILED_WORK", 0)
    monkeypatch.setattr(Jax, "width", lambda _: 4)
    count = partial(je.compare, model, "g1 > g2 + 1", method="count", draws=50_000)
    rows = [count(seed=seed)[0] for seed in range(60)]
    logs, errors = np.array([(row.log_fit, row.log_fit_se) for row in rows]).T
    error = np.hypot(errors.mean() / np.sqrt(len(logs)), truth.log_fit_se)
    assert_within_errors(logs.mean(), truth.log_fit, error)
    assert_within_errors(logs.std(ddof=1) / errors.mean(), 1, (2 * len(logs)) ** -0.5)


def test_nonlinear_constraints_keep_their_digits(either_way):
    data = one_way([0.5, 0, 1], 8)
    shifted = je.Anova(data | {"y": data["y"] + 1e9}, "y ~ g")
    row = je.compare(shifted, "g1*g3 > g2*g3", method="count")[0]
    truth = je.compare(je.Anova(data, "y ~ g"), "g1 > g2")[0]
    assert_within_errors(row.log_bf, truth.log_bf, row.log_bf_se)


def test_an_equality_cannot_be_counted(model):
    with pytest.raises(je.InputError, match="range"):
        je.compare(model, "g1 = g2", method="count")
