"""Splitting against closed forms and one-dimensional integrals."""

import jax
import numpy as np
import pytest
from scipy import integrate, special, stats
from support import FALSE_ALARM, assert_within_errors

import jaxenc as je
from jaxenc.batch import repeat
from jaxenc.distributions.dirichlet import Dirichlet
from jaxenc.distributions.gaussian import Gaussian
from jaxenc.estimators.base import Flag, Goal
from jaxenc.estimators.splitting.estimate import particles, split
from jaxenc.estimators.splitting.importance import Importance
from jaxenc.hypotheses.parse import parse
from jaxenc.hypotheses.region import EVERYTHING
from jaxenc.hypotheses.vocabulary import Vocabulary

NAMES = Vocabulary.of_parameters([((name, None),) for name in "xyz"])
STANDARD = Gaussian(np.zeros((1, 3)), np.eye(3)[None])
RATES = je.Table.of_levels({"group": "ab", "use": ["yes", "no"]}).vocabulary
GOAL = Goal(precision=0.02, max_draws=3 * 10**7, seed=(1,))


@pytest.fixture(autouse=True)
def double_precision():
    with jax.enable_x64(True):
        yield


def region(text, vocabulary=NAMES):
    return parse(text, vocabulary)[0].region


def log_product_above(level):
    """The product of two standard normals has the density K0(|t|) / pi."""
    tail = integrate.quad(lambda t: special.k0e(level + t) * np.exp(-t), 0, np.inf)[0]
    return np.log(tail / np.pi) - level


def assert_measures(mass, truth, precision=GOAL.precision):
    assert not mass.flags.any()
    assert np.all(mass.log.error <= precision)
    assert_within_errors(mass.log.value, truth, mass.log.error)


@pytest.mark.parametrize(
    ("text", "truth"),
    [
        pytest.param("x*y > 12", log_product_above(12), id="two modes"),
        pytest.param("x*y > 60", log_product_above(60), id="two distant modes"),
        pytest.param("x*x + y*y < 1e-20", np.log(0.5e-20), id="a speck"),
        pytest.param("x*x + y*y > 40", -20, id="a ring"),
        pytest.param("(x, y, z) > 7", 3 * special.log_ndtr(-7), id="a corner"),
        pytest.param("x > 1000", special.log_ndtr(-1000), id="beyond all levels"),
        pytest.param(
            "x > 12 or exp(y) + y > 1e5",
            np.logaddexp(*special.log_ndtr([-12, -np.log(1e5 - np.log(1e5))])),
            id="the branch that starts worse wins",
        ),
    ],
)
def test_normal_masses(text, truth):
    assert_measures(split(STANDARD, region(text), GOAL), truth)


def test_units_do_not_matter(either_way):
    units = np.array([1e-9, 1.0, 1e9])
    rescaled = Gaussian(np.zeros((1, 3)), np.diag(units**2)[None])
    mass = split(rescaled, region("x*y > 5e-9 & z*z*z > 8e27"), GOAL)
    assert_measures(mass, log_product_above(5) + special.log_ndtr(-2))


@pytest.mark.parametrize("shape", [[0.001, 0.001, 0.3, 40], [1, 1, 1, 1], [30, 2, 1e9, 1e9]])
def test_rates_under_any_shape(shape, either_way):
    text = "P(use[yes] | group[a]) < 0.1 & P(use[yes] | group[b]) > 0.50005"
    mass = split(Dirichlet.of_cells(np.array([shape], float)), region(text, RATES), GOAL)
    truth = stats.beta.logcdf(0.1, *shape[:2]) + stats.beta.logsf(0.50005, *shape[2:])
    assert_measures(mass, truth)


def test_the_ends_of_a_curved_ridge_are_not_lost():
    """Two nearly empty cells must grow, in any proportion; the other constraint always holds."""
    counts = [911, 538, 44, 456, 3, 43, 2, 279]
    table = je.Table.of_levels(dict.fromkeys("acm", ("yes", "no")))
    posterior = Dirichlet.of_cells(np.array([counts]) + 1.0)
    merged = split(posterior, region("OR(a, m) < 1", table.vocabulary), GOAL).log
    text = "OR(a, m) < 1 & OR(c, m) > 1"
    apart = split(repeat(posterior, 4), region(text, table.vocabulary), GOAL).log
    error = np.hypot(merged.error, np.linalg.norm(apart.error) / 4)
    assert_within_errors(apart.value.mean(), merged.value, error)


def test_full_runs_take_over_from_unsound_importance_sampling(monkeypatch):
    monkeypatch.setattr(Importance, "is_sound", False)
    mass = split(STANDARD, region("x*y > 12"), Goal(0.12, 4 * 10**7, (2,)))
    assert_measures(mass, log_product_above(12), precision=0.12)


def test_a_spent_budget_leaves_the_real_error():
    mass = split(STANDARD, region("x*y > 12"), Goal(1e-4, 5 * 10**6, (3,)))
    assert mass.falls_short(1e-4).all()
    assert_measures(mass, log_product_above(12), precision=0.1)


def test_a_region_beyond_the_budget_gets_a_bound():
    mass = split(STANDARD, region("x*y > 60"), Goal(0.02, 10**5, (4,)))
    assert mass.flags == Flag.UPPER_BOUND
    assert log_product_above(60) < mass.log.value < 0


def test_an_empty_region_gets_a_bound():
    mass = split(STANDARD, region("x*x + y*y < x*y - 1"), Goal(0.02, 10**7, (5,)))
    assert mass.flags == Flag.UPPER_BOUND
    assert -np.inf < mass.log.value < -10


def test_a_seed_gives_one_answer_and_items_are_independent():
    first, again = (split(repeat(STANDARD, 2), region("x*y > 12"), GOAL).log for _ in range(2))
    assert np.array_equal(first.value, again.value)
    assert first.value[0] != first.value[1]


def test_particles_follow_the_truncated_distribution():
    vectors = particles(STANDARD, region("x > 6 or x < -6.1"), (1,), 30_000)
    assert vectors.shape == (30_000, 3)
    x, y, _ = vectors[:1000].T  # few enough to be all but independent
    upper = special.expit(special.log_ndtr(-6) - special.log_ndtr(-6.1))
    assert stats.binomtest(int((x > 0).sum()), 1000, upper).pvalue > FALSE_ALARM
    assert stats.kstest(x[x > 0], stats.truncnorm(6, np.inf).cdf).pvalue > FALSE_ALARM
    assert stats.kstest(y, "norm").pvalue > FALSE_ALARM


def test_particles_even_out_the_weights():
    posterior = Dirichlet.of_cells(np.array([[0.4, 1.2, 2.0, 5.0]]))
    cells = particles(posterior, EVERYTHING, (1,), 30_000)[:3000]
    assert stats.kstest(cells[:, 0], stats.beta(0.4, 8.2).cdf).pvalue > FALSE_ALARM


def test_particles_of_a_large_table_keep_its_other_margins():
    table = je.Table.of_levels({"a": "yn", "b": list(map(str, range(256)))})
    posterior = Dirichlet.of_cells(np.full((1, 512), 0.1))
    cells = particles(posterior, region("a[y] > 0.9", table.vocabulary), (1,), 2000)
    first = cells[:, :256].sum(axis=1)
    assert first.min() > 0.9
    assert np.allclose(cells.sum(axis=1), 1)
    within = cells[:, :16].sum(axis=1) / first
    assert stats.kstest(within, stats.beta(1.6, 24).cdf).pvalue > FALSE_ALARM


@pytest.mark.slow
@pytest.mark.parametrize(("count", "near"), [(5, 1e-2), (46, 1e-10), (272, 1e-50)])
def test_intervals_cover(count, near):
    shape = np.array([[2 * count + 1, count + 1, count + 1, 2 * count + 1]], float)
    text = "P(use[yes] | group[a]) < 0.45 & P(use[yes] | group[b]) > 0.47"
    truth = stats.beta.logcdf(0.45, *shape[0, :2]) + stats.beta.logsf(0.47, *shape[0, 2:])
    assert abs(np.log10(near) - truth / np.log(10)) < 1
    seeds = repeat(Dirichlet.of_cells(shape), 500)
    log = split(seeds, region(text, RATES), Goal(0.05, 4 * 10**6, (6,))).log
    assert 0.92 <= np.mean(np.abs(log.value - truth) < 1.96 * log.error) <= 0.98
