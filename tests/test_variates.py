import jax
import numpy as np
import pytest
from scipy import special, stats
from support import FALSE_ALARM, assert_within_errors

from jaxenc.sampling import variates
from jaxenc.sampling.truncated import Interval


@pytest.fixture(autouse=True)
def float64():
    with jax.enable_x64(True):
        yield


def key(seed):
    return variates.as_key(variates.keys((seed,), 1)[0])


def test_normals_are_normal_and_independent():
    draws = np.asarray(variates.normal(key(0), (5, 200_000)), float)
    for row in draws:
        assert stats.kstest(row, "norm").pvalue > FALSE_ALARM
    pairs = np.triu_indices(5, 1)
    for transformed in (draws, draws**2, np.sign(draws)):
        assert_within_errors(np.corrcoef(transformed)[pairs], 0, 200_000**-0.5)


def test_normal_tails():
    edges = np.array([3.0, 4.0, 4.5, 5.0])

    @jax.jit
    def beyond(key):
        draws = variates.normal(key, (2, 2**19)).ravel()
        return (draws > edges[:, None]).sum(axis=1), (draws < -edges[:, None]).sum(axis=1)

    counts = sum(np.asarray(beyond(key(seed))) for seed in range(100))
    expected = 100 * 2**20 * stats.norm.sf(edges)
    assert_within_errors(counts, expected, np.sqrt(expected))


def test_uniforms_are_uniform_and_never_zero():
    draws = np.asarray(variates.uniform(key(1), (500_000,)), float)
    assert stats.kstest(draws, "uniform").pvalue > FALSE_ALARM
    assert draws.min() > 0


@pytest.mark.parametrize("shape", [1.0, 2.5, 10.0, 1e3, 1e6])
def test_accepted_gammas_are_gamma(shape):
    size = 1_000_000
    z, u = variates.normal(key(2), (size,)), variates.uniform(key(3), (size,))
    gamma, accepted = map(np.asarray, variates.propose_gamma(np.float32(shape), z, u))
    kept, law = gamma[accepted].astype(float), stats.gamma(shape)
    assert stats.kstest(kept, law.cdf).pvalue > FALSE_ALARM
    tails = [np.sum(kept < law.ppf(1e-4)), np.sum(kept > law.isf(1e-4))]
    assert_within_errors(tails, 1e-4 * len(kept), np.sqrt(1e-4 * len(kept)))


def test_keys_differ_between_streams():
    seeds = [(0,), (0, 0), (1,), (0, 1), (2**64 - 1,)]
    assert len({variates.keys(seed, 1).tobytes() for seed in seeds}) == len(seeds)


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
