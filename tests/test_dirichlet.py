"""The Dirichlet distribution: its draws, its structure, and tiny and huge shapes."""

import jax
import numpy as np
import pytest
from scipy import special, stats
from support import FALSE_ALARM, assert_within_errors

import jaxenc as je
from jaxenc.arrays import run
from jaxenc.distributions.dirichlet import Dirichlet
from jaxenc.distributions.dirichlet_atoms import expand
from jaxenc.distributions.families import BetaFamily, GammaFamily
from jaxenc.estimators.base import Goal
from jaxenc.estimators.count import count
from jaxenc.hypotheses.parse import parse
from jaxenc.sampling import variates
from jaxenc.sampling.dirichlet import draw_gammas, log_gammas_from_normals, needs_logs

ITEMS = je.Table.of_levels({"item": [f"i{number}" for number in range(24)], "says": ("y", "n")})
RATE = [f"P(says[y] | item[i{number}])" for number in range(24)]
CHAINS = 2**18


@pytest.fixture(autouse=True)
def double_precision():
    with jax.enable_x64(True):
        yield


def region(text, table=ITEMS):
    return parse(text, table.vocabulary)[0].region


def shares(*texts):
    return [region(f"{text} > 0.5").form.terms[0][0] for text in texts]


def assert_counts(shape, text, truth, table=ITEMS):
    distribution = Dirichlet.of_cells(np.atleast_2d(shape) * np.ones(len(table.cells)))
    log = count(distribution, [region(text, table)], Goal(0.01, 10**8, (1,)))[0].log
    assert_within_errors(log.value, np.log(truth), log.error)


def gamma_cdf(shape, logs):
    """Also where the gamma itself underflows."""
    leading = np.exp(np.minimum(shape * logs - special.gammaln(shape + 1), 0))
    return np.where(logs < -30, leading, special.gammainc(shape, np.exp(logs)))


def gammas(words, shape):
    return draw_gammas(variates.as_key(words[0]), shape, CHAINS, needs_logs(shape))


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize(
    "shape",
    [[1, 1, 1], [1, 2.5, 1e6], [0.3, 0.9, 7], [1e-6, 0.001, 0.5], [1, 1e9, 1e12], [1, 1.2] * 8],
    ids=str,
)
def test_gammas_and_their_tails(shape, compiled):
    shape = np.array(shape, float)
    keys = variates.fresh_keys(variates.generator((1,)), 1, compiled)
    draws, valid = map(np.asarray, run(gammas, compiled, keys, shape))
    draws = draws[:, valid].astype(float)
    assert valid.mean() > 0.4
    logs = draws + np.log(shape)[:, None] if needs_logs(shape) else np.log(draws)
    for uniform in map(gamma_cdf, shape, logs):
        assert stats.kstest(uniform, "uniform").pvalue > FALSE_ALARM
        for tail in (uniform < 3e-4, uniform > 1 - 3e-4):
            assert stats.binomtest(int(tail.sum()), len(tail), 3e-4).pvalue > FALSE_ALARM


def test_weighted_normals_give_gammas_far_into_the_tails():
    shape, z = np.array([1e-4, 0.5, 1, 1.01, 4, 1e4]), np.linspace(-14, 14, 100_001)
    for row in shape:
        logs, log_weights = map(
            np.asarray, jax.jit(log_gammas_from_normals)(np.array([row]), z[None])
        )
        weights = special.softmax(log_weights - z**2 / 2)
        assert np.sum(weights**2 / special.softmax(-(z**2) / 2)) < 1.1
        for cut in np.searchsorted(z, [-9, -1, 2]):
            below = weights[:cut].sum() + weights[cut] / 2
            assert below == pytest.approx(gamma_cdf(row, logs[0, cut]), rel=1e-5, abs=0)
        above = weights[cut := np.searchsorted(z, 9)] / 2 + weights[cut + 1 :].sum()
        assert above == pytest.approx(special.gammaincc(row, np.exp(logs[0, cut])), rel=1e-3, abs=0)


@pytest.mark.parametrize("concentration", [1.0, 0.001])
def test_samples_are_probability_vectors(concentration):
    table = je.Table({"a": list("xyz"), "n": [0, 3, 9]}, "n ~ a", je.DirichletPrior(concentration))
    vectors = table.sample_posterior(20_000)
    assert np.allclose(vectors.sum(axis=1), 1)
    truth = stats.beta(3 + concentration, 9 + 2 * concentration)
    assert stats.kstest(vectors[:, 1], truth.cdf).pvalue > FALSE_ALARM


def test_tiny_shapes_keep_the_symmetry_of_odds_ratios():
    table = je.Table.of_levels(dict.fromkeys("abc", ("y", "n")))
    shapes = np.array([[0.001], [1e-6], [1e-10], [0.1], [2]])
    assert_counts(shapes, "OR(a, b) < OR(a, c) < OR(b, c)", 1 / 6, table)


def test_saturated_rates_are_still_ordered(either_way):
    """Empty cells beside full ones put every rate within exp(-1000) of 1."""
    shape = np.tile([20, 0.001], 24)
    assert_counts(shape, " < ".join(RATE[:3]), 1 / 6)


def test_sums_of_saturated_rates_that_are_too_long_to_expand(either_way):
    text = " + ".join(RATE[:12]) + " > " + " + ".join(RATE[12:])
    assert expand(region(text)).polynomial is None
    assert_counts(0.001, text, 1 / 2)


def test_functions_of_tiny_probabilities(either_way):
    table = je.Table.of_levels({"cell": list("abcd")})
    assert_counts(0.001, "log(a) + log(b) > log(c) + log(d)", 1 / 2, table)


def test_what_rounding_would_decide_is_refused():
    table = je.Table.of_levels({"cell": list("abcde")}, je.DirichletPrior(0.001))
    with pytest.raises(je.InputError, match="Raise the concentration"):
        je.compare(table, "exp(a) + exp(b) > exp(c) + exp(d)")


def test_huge_counts_keep_their_digits(either_way):
    table = je.Table.of_levels({"cell": list("ab")})
    for total in (1e6, 1e9, 1e14):
        gap = np.sqrt(total)
        assert_counts([total / 2 + gap / 2, total / 2 - gap / 2], "a > b", special.ndtr(1), table)


def test_narrowing_merges_cells_and_drops_those_that_cancel():
    whole = Dirichlet.of_cells(np.arange(1.0, 49)[None])
    narrowed = whole.narrow([region("item[i0] < item[i2]")])
    assert narrowed.shape.tolist() == [[3, 11]]
    assert isinstance(narrowed.family(shares("item[i0]")), GammaFamily)  # its total is gone
    assert whole.narrow([region("item[i0] < 0.1")]).shape.tolist() == [[3, 1173]]
    assert whole.narrow([region("OR(item[i0], says[y]) > 1")]).latent_size == 4


def test_families():
    whole = Dirichlet.of_cells(np.arange(1.0, 49)[None])
    cells, rates = (whole.family(shares(*texts)) for texts in (["item[i0]", "item[i1]"], RATE[:2]))
    assert isinstance(cells, GammaFamily)
    assert cells.shape.tolist() == [[3, 7]]
    assert isinstance(rates, BetaFamily)
    assert (rates.successes.tolist(), rates.failures.tolist()) == ([[1, 3]], [[2, 4]])
    assert whole.family(shares("item[i0]")).failures == 1173
    assert whole.family(shares("item[i0]", "says[y]")) is None
    assert not whole.is_exchangeable(shares(*RATE[:2]))
    assert Dirichlet.of_cells(np.ones((1, 48))).is_exchangeable(shares(*RATE))


def test_constraints_on_different_gammas_are_independent():
    texts = [
        "item[i0] < item[i1]",
        f"{RATE[2]} < 0.3",
        f"{RATE[3]} < {RATE[2]}",
        f"{RATE[4]} > 0.5",
    ]
    whole, parts = Dirichlet.of_cells(np.ones((1, 48))), list(map(region, texts))
    assert whole.blocks(parts) == [[0], [1, 2], [3]]
    assert whole.blocks([*parts, region("item[i9] < 0.1")]) == [[0, 1, 2, 3, 4]]
