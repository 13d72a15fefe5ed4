from functools import partial

import jax
import numpy as np
import pytest
from scipy import special, stats
from support import FALSE_ALARM, assert_within_errors

from jaxenc.arrays import library_of
from jaxenc.batch import take
from jaxenc.sampling import variates
from jaxenc.sampling.alias import CELLS, Alias
from jaxenc.sampling.truncated import Interval


@pytest.fixture(autouse=True)
def float64():
    with jax.enable_x64(True):
        yield


def key_of(seed, compiled=True):
    (words,) = variates.fresh_keys(variates.generator((seed,)), 1, compiled)
    return variates.as_key(jax.numpy.asarray(words) if compiled else words)


@pytest.fixture(params=[False, True], ids=["numpy", "jax"])
def key(request):
    return partial(key_of, compiled=request.param)


@pytest.mark.parametrize("rows", [5, variates.UNROLLED + 1])
def test_normals_are_normal_and_independent(key, rows):
    draws = np.asarray(variates.normal_rows(key(0), rows, 200_000), float)
    for row in draws:
        assert stats.kstest(row, "norm").pvalue > FALSE_ALARM
    pairs = np.triu_indices(rows, 1)
    for transformed in (draws, draws**2, np.sign(draws)):
        assert_within_errors(np.corrcoef(transformed)[pairs], 0, 200_000**-0.5)


def test_normal_tails():
    edges = np.array([3.0, 4.0, 4.5, 5.0])

    @jax.jit
    def beyond(key):
        draws = variates.normal(key, (2, 2**19)).ravel()
        return (draws > edges[:, None]).sum(axis=1), (draws < -edges[:, None]).sum(axis=1)

    counts = sum(np.asarray(beyond(key_of(seed))) for seed in range(100))
    expected = 100 * 2**20 * stats.norm.sf(edges)
    assert_within_errors(counts, expected, np.sqrt(expected))


def test_uniforms_are_uniform_and_never_zero(key):
    draws = np.asarray(variates.uniform(key(1), (500_000,)), float)
    assert stats.kstest(draws, "uniform").pvalue > FALSE_ALARM
    assert draws.min() > 0


@pytest.mark.parametrize("shape", [1.0, 2.5, 10.0, 1e3, 1e6])
def test_accepted_gammas_are_gamma(key, shape):
    size = 1_000_000
    z, u = variates.normal(key(2), (size,)), variates.uniform(key(3), (size,))
    with np.errstate(divide="ignore"):
        gamma, accepted = map(np.asarray, variates.propose_gamma(np.float32(shape), z, u))
    kept, law = gamma[accepted].astype(float), stats.gamma(shape)
    assert stats.kstest(kept, law.cdf).pvalue > FALSE_ALARM
    tails = [np.sum(kept < law.ppf(1e-4)), np.sum(kept > law.isf(1e-4))]
    assert_within_errors(tails, 1e-4 * len(kept), np.sqrt(1e-4 * len(kept)))


def alias_shares():
    random = np.random.default_rng(0)
    yield np.ones(CELLS)
    yield np.arange(CELLS) == 7
    yield np.resize([0, 1, 2], CELLS)
    yield np.exp(-(np.linspace(-8, 8, CELLS) ** 2) / 2)
    yield from random.dirichlet(np.full(CELLS, 0.05), 20)


def test_an_alias_table_holds_its_shares():
    shares = np.array([each / each.sum() for each in alias_shares()])
    table = Alias.of(np.broadcast_to(np.arange(CELLS), shares.shape), shares)
    for limits, values, wanted in zip(*table, shares, strict=True):
        own = np.ceil((limits - np.arange(CELLS)) / CELLS).clip(0) / 2**22
        held = np.bincount(values.astype(int), np.column_stack([own, 1 - own]).ravel(), CELLS)
        assert held / CELLS == pytest.approx(wanted, rel=1e-5, abs=1e-9)


def test_alias_draws_follow_the_shares(key):
    shares = np.random.default_rng(1).dirichlet(np.full(CELLS, 2.0))
    table = take(Alias.of(np.arange(CELLS)[None], shares[None]), 0)
    table = jax.tree.map(library_of(key(4)).asarray, table)
    counts = np.bincount(np.asarray(table.draw(key(4), 10**6), int), minlength=CELLS)
    assert stats.chisquare(counts, 10**6 * shares).pvalue > FALSE_ALARM


def test_keys_differ_between_streams():
    seeds = [(0,), (0, 0), (1,), (0, 1), (2**64 - 1,)]
    assert len({variates.keys(seed, 1).tobytes() for seed in seeds}) == len(seeds)
    assert len({variates.generator(seed).random() for seed in seeds}) == len(seeds)


@pytest.mark.parametrize(
    ("lower", "upper"),
    [(-1e100, 0.3), (-1, 2), (8, 1e100), (60, 1e100), (-900.01, -900), (3, 3.001)],
)
def test_truncated_normal_weights_average_to_the_mass(lower, upper):
    uniforms = (np.arange(20_000) + 0.5) / 20_000
    interval = Interval.of(np.full(20_000, float(lower)), np.full(20_000, float(upper)))
    values, logs = interval.draw(uniforms)
    near, far = special.log_ndtr([min(upper, -lower), min(lower, -upper)])
    mass = near + np.log1p(-np.exp(far - near))
    assert special.logsumexp(logs) - np.log(20_000) == pytest.approx(mass, abs=1e-4)
    assert ((values >= lower) & (values <= upper)).all()
    assert interval.moments()[0][0] == pytest.approx(values.mean(), abs=1e-3)
