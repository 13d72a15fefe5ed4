"""Order quadrature and tilting, against independent answers and against each other."""

import itertools
import math

import jax
import numpy as np
import pytest
from exact_answers import (
    anova_mixture,
    chain,
    coverage,
    log_density_at_zero,
    log_equicorrelated_orthant,
    log_positive,
    one_way,
)
from scipy import optimize, special, stats
from support import assert_within_errors

import jaxenc as je
from jaxenc.arrays import COMPILED_FROM
from jaxenc.batch import repeat
from jaxenc.distributions.gaussian import Gaussian
from jaxenc.estimators.base import Goal
from jaxenc.estimators.orders.grid import isotonic
from jaxenc.estimators.orders.poset import as_order
from jaxenc.estimators.orders.quadrature import integrate_order
from jaxenc.estimators.rows import Rows
from jaxenc.estimators.tilting.estimate import Tilting
from jaxenc.estimators.tilting.sequence import take_turns
from jaxenc.hypotheses.parse import parse
from jaxenc.hypotheses.region import Affine, Constraint, Parameter, conjuncts

VAGUE = je.NormalPrior(0, 1e4, 1, 1)
AT_ODDS = je.NormalPrior(5, 0.5, 3, 0.5)


@pytest.fixture(autouse=True)
def float64():
    with jax.enable_x64(True):
        yield


def posterior_and_rows(model, text, items=1):
    (hypothesis,) = parse(text, model.vocabulary)
    posterior = model.encompass([hypothesis], model.statistics, model.prior).posterior
    return repeat(posterior, items), conjuncts(hypothesis.region), hypothesis.equalities


def by_quadrature(posterior, constraints, equalities):
    order = as_order(constraints, equalities)
    return integrate_order(posterior.family(order.variables), order, 0.005).log


def by_tilting(posterior, constraints, equalities, seed=0, precision=0.005):
    goal = Goal(precision, 10**8, (seed,))
    return Tilting(posterior, (seed, 1)).measure(constraints, equalities, goal).log


def random_problem(seed, **options):
    """From one row a group to thousands, from ties to 30 sd apart, with priors at odds too."""
    rng = np.random.default_rng(seed)
    count = rng.integers(2, 9)
    sizes = (rng.choice([1, 5, 30, 1000]) * rng.lognormal(size=count)).astype(int)
    sizes = np.maximum(sizes, 3 if options else 1) + (np.arange(count) == 0)
    means = rng.normal(size=count) * rng.choice([0.05, 0.5] if options else [0.05, 0.5, 3, 30])
    prior = [None, VAGUE, AT_ODDS][rng.integers(2 if options else 3)]
    pairs = itertools.combinations(range(1, count + 1), 2)
    text = " & ".join(f"g{a} < g{b}" for a, b in pairs if rng.random() < 0.4)
    if not text or rng.random() < 0.4:
        signs = rng.choice(["<", "<", "="], count - 1)
        text = "g1" + "".join(f" {sign} g{i + 2}" for i, sign in enumerate(signs))
    return je.Anova(one_way(means, sizes, seed), "y ~ g", prior, **options), text


@pytest.mark.parametrize("options", [{}, {"variances": "separate"}], ids=["equal", "separate"])
@pytest.mark.parametrize("seed", range(30))
def test_quadrature_and_tilting_agree(seed, options):
    problem = posterior_and_rows(*random_problem(seed, **options))
    gap = by_quadrature(*problem) - by_tilting(*problem, seed)
    assert_within_errors(gap.value, 0, gap.error)
    assert gap.error < 0.008 or options


def test_unrelated_pairs_under_a_prior_at_odds():
    # The variance has two peaks, and pooling one pair with the other would pick the wrong one.
    data = one_way([40, -5, 30, 10], [300, 3000, 3000, 100])
    problem = posterior_and_rows(je.Anova(data, "y ~ g", AT_ODDS), "g1 < g2 & g3 < g4")
    gap = by_quadrature(*problem) - by_tilting(*problem)
    assert_within_errors(gap.value, 0, gap.error)
    assert gap.error < 0.008


@pytest.mark.parametrize("seed", range(20))
def test_the_isotonic_fit_solves_its_least_squares_problem(seed):
    rng = np.random.default_rng(seed)
    pairs = [pair for pair in itertools.combinations(range(7), 2) if rng.random() < 0.3] + [(0, 6)]
    rows = (Affine(((Parameter(a), -1.0), (Parameter(b), 1.0))) for a, b in pairs)
    order = as_order(tuple(map(Constraint, rows)), ())
    values, weights = rng.normal(size=len(order.below)), rng.lognormal(size=len(order.below))
    fitted = isotonic(order.below, order.down_sets, np.ones(len(values), bool), values, weights)
    identity = np.eye(len(values))
    rises = np.array([identity[b] - identity[a] for a, b in np.argwhere(order.below) if a != b])
    multipliers, _ = optimize.nnls(rises.T / weights[:, None] ** 0.5, -values * weights**0.5)
    assert fitted == pytest.approx(values + rises.T @ multipliers / weights)


def test_rival_variances_give_no_confident_wrong_number():
    # Either group's variance can grow to close the gap, and tilting would find just one way.
    model = je.Anova(one_way([40, 0], 8), "y ~ g", VAGUE, variances="separate")
    exact, other, _ = je.compare(model, "g1 < g2; g1 < g2 + 1e-9", precision=0.02)
    assert exact.method == "exact + quadrature"
    assert not other.bounds
    assert_within_errors(other.log_fit, exact.log_fit, np.hypot(other.log_fit_se, exact.log_fit_se))


@pytest.mark.parametrize("estimate", [by_quadrature, by_tilting])
@pytest.mark.parametrize("prior", [VAGUE, AT_ODDS])
@pytest.mark.parametrize(("gap", "sizes"), [(0.3, [1, 2]), (2, [4, 9]), (40, [150, 20])])
def test_two_groups_against_a_dense_computation(estimate, prior, gap, sizes):
    data = one_way([gap, 0], sizes)
    model, truth = je.Anova(data, "y ~ g", prior), anova_mixture(data, prior)
    mass = estimate(*posterior_and_rows(model, "g1 < g2"))
    assert_within_errors(mass.value, log_positive(truth, np.array([-1, 1])), mass.error, 1e-4)
    density = estimate(*posterior_and_rows(model, "g1 = g2"))
    expected = log_density_at_zero(truth, np.array([-1, 1]))
    assert_within_errors(density.value, expected, density.error, 1e-4)


@pytest.mark.parametrize("estimate", [by_quadrature, by_tilting])
def test_a_compiled_batch_agrees_with_one_analysis(estimate):
    model = je.Anova(one_way([0, 1, 0.2, 0.9], [6, 9, 4, 7]), "y ~ g")
    text = "g1 = g3 < g2 < g4"
    single = by_quadrature(*posterior_and_rows(model, text))
    batch = estimate(*posterior_and_rows(model, text, COMPILED_FROM))
    assert batch.error.max() <= 0.005
    assert np.abs(batch.value - single.value).max() < 0.02
    assert abs(batch.value.mean() - single.value) < 0.002


@pytest.mark.parametrize("seed", range(3))
def test_all_orders_sum_to_one(seed):
    rng = np.random.default_rng(seed)
    model = je.Anova(one_way(rng.normal(size=4), rng.integers(2, 12, 4), seed), "y ~ g")
    orders = [" < ".join(order) for order in itertools.permutations(model.parameters)]
    result = je.compare(model, orders, baseline="complement")
    assert len(result) == 24
    assert sum(row.fit for row in result) == pytest.approx(1, abs=1e-4)
    assert sum(row.complexity for row in result) == pytest.approx(1)


@pytest.mark.parametrize(
    ("text", "complexity"),
    [
        (chain(12), 1 / math.factorial(12)),
        ("g4 > (g2, g3) > g1", 1 / 12),
        ("(g1, g2, g3, g4, g5) < (g6, g7, g8, g9, g10, g11)", 1 / math.comb(11, 5)),
        ("g1 < g2 & g3 < g2 & g3 < g4", 5 / 24),
        ("g1 < g2 < g3 & g4 < g5", 1 / 12),
        ("g1 < g2 or g1 < g3", 2 / 3),
    ],
)
def test_exact_complexities(text, complexity):
    row = je.compare(je.Anova(one_way(np.zeros(12), 3), "y ~ g"), text)[0]
    assert row.complexity == pytest.approx(complexity, rel=1e-12)
    assert row.log_complexity_se == 0


@pytest.mark.parametrize("step", [0.0, -0.05, 0.1, 3.0])
def test_a_hundred_ordered_means(step):
    model = je.Anova(one_way(step * np.arange(100), 20), "y ~ g")
    row = je.compare(model, chain(100))[0]
    assert row.precision_met
    assert row.log_bf_complement_se < 0.01
    other = by_tilting(*posterior_and_rows(model, chain(100)), precision=0.02)
    assert_within_errors(row.log_fit, other.value, np.hypot(other.error, row.log_fit_se))


def orthant(size, correlation, threshold, items=1):
    covariance = correlation + (1 - correlation) * np.eye(size)
    rows = (Constraint(Affine(((Parameter(i), 1.0),), -threshold)) for i in range(size))
    return repeat(Gaussian(np.zeros((1, size)), covariance[None]), items), tuple(rows), ()


@pytest.mark.parametrize("threshold", [-1, 2, 25])
def test_tilting_in_twenty_dimensions(threshold):
    mass = by_tilting(*orthant(20, 0.5, threshold))
    assert_within_errors(mass.value, log_equicorrelated_orthant(20, 0.5, threshold), mass.error)
    assert mass.error <= 0.005


@pytest.mark.parametrize("seed", range(12))
def test_small_orthants_agree_with_scipy(seed):
    random = np.random.default_rng(seed)
    size, root, mean = 2 + seed % 2, random.normal(size=(3, 4)), random.normal(size=3)
    signs = random.choice([-1, 1], size)
    model = je.Estimates(dict(zip("abc", mean, strict=True)), root @ root.T, 50)
    text = " & ".join(f"{sign}*{name} < 0" for sign, name in zip(signs, "abc", strict=False))
    row, turned = je.compare(model, text)[0], signs[:, None] * root[:size]
    normal = stats.multivariate_normal(cov=turned @ turned.T, abseps=1e-7, releps=0, seed=0)
    assert row.method == "quadrature"
    assert row.complexity == pytest.approx(normal.cdf(np.zeros(size)), abs=2e-6)
    assert row.fit == pytest.approx(normal.cdf(-signs * mean[:size]), abs=2e-6)


def test_more_constraints_than_dimensions():
    # Each of 3 means below each of 4 others: 12 constraints on 6 contrasts, against the data.
    model = je.Anova(one_way([1, 1.2, 0.8, 0, 0.1, 0.3, -0.2], 25), "y ~ g")
    problem = posterior_and_rows(model, "(g1, g2, g3) < (g4, g5, g6, g7)")
    gap = by_quadrature(*problem) - by_tilting(*problem)
    assert_within_errors(gap.value, 0, gap.error)
    assert gap.error <= 0.0051


@pytest.mark.parametrize(("gap", "near"), [(0.05, 1e-2), (1.0, 1e-10), (5.0, 1e-50)])
def test_tilting_intervals_cover(gap, near):
    data = one_way(-gap * np.arange(4) / 2, 25)
    model = je.Anova(data, "y ~ g", VAGUE)
    truth = by_quadrature(*posterior_and_rows(model, chain(4)))
    masses = by_tilting(*posterior_and_rows(model, chain(4), items=500))
    assert truth.value[0] == pytest.approx(np.log(near), rel=0.3)
    assert 0.92 <= coverage(masses.value, masses.error, truth.value) <= 0.98


@pytest.mark.parametrize("text", ["g1 < g2 < g3", "g2 - g1 > 0.5 & 2*g3 > g1 + g2"])
def test_a_fit_near_one_keeps_its_complement(text):
    data = one_way([0, 4, 30], 40)
    row = je.compare(je.Anova(data, "y ~ g", VAGUE), text)[0]
    # The second constraint fails far more rarely still.
    log_rest = log_positive(
        anova_mixture(data, VAGUE), np.array([1, -1, 0]), -0.5 * ("0.5" in text)
    )
    odds = special.logit(row.complexity)
    assert log_rest < -40
    assert row.fit == 1
    assert row.log_bf_complement_se < 0.01
    assert_within_errors(row.log_bf_complement, -log_rest - odds, row.log_bf_complement_se, 1e-4)


A, B = "P(r[y] | g[a])", "P(r[y] | g[b])"


def two_rates(*tables):
    """Each table is the successes and failures of a, and then of b."""
    columns = {"g": list("aabb") * len(tables), "r": list("ynyn") * len(tables)}
    columns |= {"n": np.ravel(tables), "table": np.repeat(range(len(tables)), 4)}
    return je.Table(columns, "n ~ g + r", je.DirichletPrior(1))


def test_a_rate_equal_to_a_constant_is_the_binomial_test():
    result = je.compare(two_rates([3, 9, 7, 2]), f"{A} = 0.3; {A} = {B} = 0.3; 0.3 = {A} < {B}")
    a, b = stats.binom.logpmf([3, 7], [12, 9], 0.3) + np.log([13, 10])
    above = stats.beta.logsf(0.3, 8, 3) - np.log(0.7)
    for row, truth in zip(result, [a, a + b, a + above, 0], strict=True):
        assert_within_errors(row.log_bf, truth, row.log_bf_se, 1e-9)


def test_cells_equal_to_constants_are_the_multinomial_test():
    model = je.Table({"x": list("abc"), "n": [3, 9, 4]}, "n ~ x")
    truth = stats.multinomial.logpmf([3, 9, 4], 16, [0.2, 0.3, 0.5]) + np.log(math.comb(18, 2))
    assert je.compare(model, "a = 0.2 & b = 0.3 & c = 0.5")[0].log_bf == pytest.approx(truth)
    with pytest.raises(je.InputError, match="no sound treatment"):
        je.compare(model, "a = 0.2 & b > 0.3")


@pytest.mark.parametrize("half", [1e-3, 1e-6, 1e-9])
def test_a_narrow_range_of_a_rate(half):
    row = je.compare(two_rates([3, 5, 7, 2]), f"abs({A} - 0.3) < {half}")[0]
    truth = np.log(np.diff(stats.beta.cdf([0.3 - half, 0.3 + half], 4, 6))[0])
    assert row.precision_met
    assert_within_errors(row.log_fit, truth, row.log_fit_se, 1e-6)


def test_rates_of_large_counts_keep_their_digits_in_a_batch():
    tables = np.array([[n + 3 * n**0.5, 3 * n, n, 3 * n] for n in (1e4, 1e6, 4e6)])
    series = je.compare(two_rates(*tables), f"{A} = {B}", by="table")
    s, f, t, g = tables.T + 1
    truth = special.betaln(s + t, f + g) - special.betaln(s, f) - special.betaln(t, g)
    assert_within_errors(series.values("log_fit")[:, 0], truth, series.values("log_fit_se")[:, 0])


def test_the_error_is_truthful_with_one_residual_degree_of_freedom():
    data = {"y": [5.0, 3.6, 9.9, 8.5], "g": ["g1", "g2", "g3", "g3"]}
    prior = je.NormalPrior(0, 1e5, 0.01, 5)
    row, fine = (
        je.compare(je.Anova(data, "y ~ g", prior), "g1 > g2", precision=precision)[0]
        for precision in (0.005, 1e-6)
    )
    assert_within_errors(row.log_fit, fine.log_fit, row.log_fit_se)


def test_the_basis_of_many_rows_is_no_larger_than_their_rank():
    rng = np.random.default_rng(0)
    matrix = rng.normal(size=(100, 8)) + 3 * np.eye(8)[0]
    rows = Rows(matrix, np.zeros(100), np.full(100, np.inf), 0)
    means = (rng.normal(size=(200, 8)) - 20 * np.eye(8)[0]) @ matrix.T
    turns = take_turns(rows, means, np.repeat((matrix @ matrix.T)[None], 200, axis=0), 100)
    assert np.all(turns.rank == 8)
