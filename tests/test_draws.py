"""Draws from other programs, and NumPyro models."""

import arviz as az
import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from scipy.signal import lfilter
from scipy.stats import norm
from support import DATA, assert_within_errors, compilations

import jaxenc as je

RNG = np.random.default_rng(0)
POSTERIOR = RNG.normal([0.0, 0.5, 1.0], size=(4, 1000, 3))
PRIOR = RNG.normal(0, 3, size=(2, 3000, 3))
ORDER = "m[0] < m[1] < m[2]"


def as_frame(draws):
    """The chains take turns, and the columns run backwards."""
    chains, steps, _ = draws.shape
    columns = {f"m[{k}]": draws[..., k].T.ravel() for k in (2, 1, 0)}
    return pd.DataFrame({".chain": np.tile(np.arange(chains), steps), "lp__": 0.0, **columns})


def arviz(**groups):
    groups = {group: {"m": draws} for group, draws in groups.items()}
    return az.from_dict(**groups) if az.__version__.startswith("0.") else az.from_dict(groups)


def tree():
    return arviz(posterior=POSTERIOR, prior=PRIOR)


def dataset(draws):
    return xr.Dataset({"m": (("k", "draw", "chain"), draws.T)})


LAYOUTS = {
    "chains": lambda: ({"m": POSTERIOR}, {"m": PRIOR}),
    "flat": lambda: ({"m": POSTERIOR.reshape(-1, 3)}, {"m": PRIOR.reshape(-1, 3)}),
    "scalars": lambda: ({f"m[{k}]": POSTERIOR[..., k] for k in range(3)}, {"m": PRIOR}),
    "pandas": lambda: (as_frame(POSTERIOR), as_frame(PRIOR)),
    "polars, arrow": lambda: (
        pl.from_pandas(as_frame(POSTERIOR)),
        pl.from_pandas(as_frame(PRIOR)).to_arrow(),
    ),
    "one tree": lambda: (tree(),),
    "tree twice": lambda: (tree(), tree()),
    "two runs": lambda: (tree(), arviz(posterior=PRIOR)),
    "stacked": lambda: (az.extract(tree(), keep_dataset=True), tree().prior),
    "data tree": lambda: (
        xr.DataTree.from_dict({"posterior": dataset(POSTERIOR), "prior": dataset(PRIOR)}),
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_plain_count(layout):
    row = je.compare(je.Draws(*LAYOUTS[layout]()), ORDER)[0]
    fit, complexity = ((np.diff(draws) > 0).all(axis=2).mean() for draws in (POSTERIOR, PRIOR))
    assert (row.fit, row.complexity, row.draws) == pytest.approx((fit, complexity, 4000))
    assert row.log_fit_se == pytest.approx(np.sqrt((1 - fit) / fit / 4000), rel=0.3)


def test_coordinates_and_matrices_name_the_elements():
    def labelled(draws):
        return dataset(draws).assign_coords(k=["low dose", "b", "c"])

    assert je.Draws(labelled(POSTERIOR), labelled(PRIOR)).parameters[0] == "m[low dose]"
    matrices = [{"w": draws.reshape(-1, 2, 3)} for draws in (POSTERIOR, PRIOR)]
    row = je.compare(je.Draws(*matrices), "w[1, 2] > 0")[0]
    assert row.fit == pytest.approx((matrices[0]["w"][:, 1, 2] > 0).mean())


def autoregression(rng, shape, memory):
    noise = rng.normal(size=shape)
    noise[:, 1:] *= np.sqrt(1 - memory**2)
    return lfilter([1], [1, -memory], noise)


def test_errors_allow_for_autocorrelation():
    rng = np.random.default_rng(1)
    scores = []
    for _ in range(300):
        draws = {"a": 0.5 + autoregression(rng, (4, 1000), 0.9)}
        row = je.compare(je.Draws(draws, {"a": rng.normal(size=4000)}), "a > 0")[0]
        scores.append((row.log_bf - np.log(2 * norm.cdf(0.5))) / row.log_bf_se)
    assert_within_errors(np.mean(np.abs(scores) < 1.96), 0.95, np.sqrt(0.95 * 0.05 / 300))


def test_chains_that_disagree_give_a_large_error():
    apart = {"a": POSTERIOR[..., 0] + [[-9], [-9], [9], [9]]}
    assert je.compare(je.Draws(apart, {"a": PRIOR[..., 0]}), "a > 0")[0].log_fit_se > 0.3


def test_no_hit_gives_a_bound_that_allows_for_autocorrelation():
    rng, bounds = np.random.default_rng(2), []
    for memory in (0, 0.95):
        draws = {"a": autoregression(rng, (4, 1000), memory) - 10}
        row = je.compare(je.Draws(draws, {"a": PRIOR[..., 0]}), "a > 0")[0]
        assert row.bounds["log_bf"] == "upper"
        assert not row.precision_met
        bounds.append(row.fit)
    assert bounds[0] == pytest.approx(3 / 4000, rel=0.2)
    assert bounds[1] > 10 * bounds[0]


@pytest.mark.parametrize(
    ("posterior", "prior", "hypothesis", "reason"),
    [
        ({"m": POSTERIOR}, None, ORDER, "odds are not a Bayes factor"),
        (arviz(posterior=POSTERIOR), None, ORDER, "not a Bayes factor"),
        ({"m": POSTERIOR}, {"m": POSTERIOR}, ORDER, "are the posterior draws"),
        ({"m": POSTERIOR}, {"m": PRIOR}, "m[0] = m[1]", "range"),
        ({"m": POSTERIOR, "s": POSTERIOR}, {"m": PRIOR}, "s[0] > 0", "no prior draws of s"),
        ({"m": POSTERIOR}, {"x": PRIOR}, ORDER, "no name in common"),
        ({"m": POSTERIOR.round()}, {"m": PRIOR}, ORDER, "tied"),
        ({"m": np.where(POSTERIOR > 3, np.nan, POSTERIOR)}, {"m": PRIOR}, ORDER, "missing"),
        ({"a": np.arange(500), "b": np.arange(400)}, {"m": PRIOR}, ORDER, "shapes"),
        ({"m": POSTERIOR[0, :20]}, {"m": PRIOR}, ORDER, "at least 100"),
        (POSTERIOR, PRIOR, ORDER, "mapping"),
    ],
)
def test_refusals(posterior, prior, hypothesis, reason):
    with pytest.raises(je.InputError, match=reason):
        je.compare(je.Draws(posterior, prior), hypothesis)


def test_positive_draws_have_logs():
    model = je.Draws({"m": np.exp(POSTERIOR)}, {"m": np.exp(PRIOR)})
    row = je.compare(model, "log(m[0]) + log(m[1]) > 0")[0]
    assert row.fit == pytest.approx((POSTERIOR[..., :2].sum(axis=2) > 0).mean())


def test_samples_and_summaries_of_supplied_draws():
    model = je.Draws({"m": POSTERIOR}, {"m": PRIOR})
    assert np.array_equal(model.sample_prior(6000), PRIOR.reshape(-1, 3))
    with pytest.raises(je.InputError, match="4,000 were given"):
        model.sample_posterior(5000)
    first = POSTERIOR[..., 0]
    assert model.summary("m[0] > 0")["m[0]"].mean == pytest.approx(first[first > 0].mean())


def cereal(design, sales=None):
    mu = numpyro.sample("mu", dist.Normal(20, 5).expand([4]))
    variance = numpyro.sample("variance", dist.InverseGamma(1 / 2, 25 / 2))
    numpyro.deterministic("gap", mu[0] - mu[1])
    numpyro.sample("sales", dist.Normal(mu[design], jnp.sqrt(variance)), obs=sales)


def test_cereal_in_numpyro_and_through_draws_agrees_with_anova():
    data = pd.read_csv(DATA / "cereal.csv")
    prior = je.NormalPrior(mean=20, variance=25, df=1, scale=25)
    truths = je.compare(
        je.Anova(data, "sales ~ design", prior=prior),
        "design[1] < design[2] < design[3] < design[4]; design[1] - design[2] > 1",
    )
    model = je.NumPyro(cereal, data["design"].to_numpy() - 1, sales=data["sales"].to_numpy(float))
    assert model.parameters == ["mu[0]", "mu[1]", "mu[2]", "mu[3]", "variance", "gap"]
    assert model.n == 19
    hypotheses = "mu[0] < mu[1] < mu[2] < mu[3]; gap > 1"
    samples = model.sample_posterior(16_000), model.sample_prior(50_000)
    drawn = je.Draws(*(dict(zip(model.parameters, each.T, strict=True)) for each in samples))
    direct = je.compare(model, hypotheses, precision=0.01)
    for result in (direct, je.compare(drawn, hypotheses)):
        for index in range(2):
            row, truth = result[index], truths[index]
            assert_within_errors(row.log_bf, truth.log_bf, np.hypot(row.log_bf_se, truth.log_bf_se))
    assert direct[0].precision_met
    assert 5000 <= je.compare(model, hypotheses, draws=5000)[0].draws <= 6000
    assert je.compare(model, hypotheses, precision=0.01).to_dict() == direct.to_dict()
    assert model.summary("gap > 1", draws=8000)["gap"].lower > 1


def test_the_users_arrays_still_serve_their_own_sampling():
    def model(g, y):
        numpyro.sample("y", dist.Normal(numpyro.sample("mu", dist.Normal().expand([2]))[g]), obs=y)

    g, y = np.array([0, 1, 1]), np.array([0.1, 0.2, 0.3])
    je.NumPyro(model, g, y)
    drawn = numpyro.infer.Predictive(model, num_samples=5)(jax.random.key(0), g, None)
    assert drawn["y"].shape == (5, 3)


def test_new_data_for_a_numpyro_model_compile_nothing():
    width = 1.0

    def model(y):
        numpyro.sample("y", dist.Normal(numpyro.sample("x", dist.Normal(0, width))), obs=y)

    def check(y):
        row = je.compare(je.NumPyro(model, y), "x > 0.1")[0]
        precision = len(y) + width**-2
        fit = norm.logsf(0.1, y.sum() / precision, precision**-0.5)
        truth = fit - norm.logsf(0.1, 0, width)
        assert_within_errors(row.log_bf, truth, row.log_bf_se)
        return row

    check(np.array([0.3, 0.9]))
    with compilations() as compiled:
        certain = check(np.array([3.0, 3.2]))
    assert not compiled
    assert certain.precision_met
    assert certain.draws < 100_000  # though its complement has next to no hits
    width = 0.2  # the same function is now another model
    check(np.array([0.3, 0.9]))


def test_a_numpyro_model_may_read_its_data_in_python():
    def model(g, y):
        mu = numpyro.sample("mu", dist.Normal(y.tolist()[0]).expand([len(np.unique(g))]))
        numpyro.sample("y", dist.Normal(mu[g]), obs=y)

    for first in (0.0, 5.0):
        draws = je.NumPyro(model, np.array([0, 1, 1]), np.array([first, 1, 2])).sample_prior(4000)
        assert_within_errors(draws.mean(axis=0), [first, first], 4000**-0.5)


def two_modes():
    x = numpyro.sample("x", dist.Normal(0, 3))
    numpyro.sample("y", dist.Normal(x**2, 0.1), obs=4.0)


def cliff():
    x = numpyro.sample("x", dist.Normal(0, 1))
    numpyro.factor("wall", jnp.where(x > 0.5, -1e5, 0.0))


@pytest.mark.slow
@pytest.mark.parametrize(("model", "reason"), [(two_modes, "R-hat"), (cliff, "diverged")])
def test_a_failed_sampler_is_reported(model, reason):
    with pytest.raises(je.ConvergenceError, match=reason):
        je.compare(je.NumPyro(model), "x > 0", draws=1000)


@pytest.mark.parametrize(
    ("prior", "y", "reason"),
    [
        (dist.ImproperUniform(dist.constraints.real, (), ()), 1.0, "improper"),
        (dist.Normal().mask(False).expand([2]), 1.0, "improper"),
        (dist.Bernoulli(0.5), 1.0, "discrete"),
        (dist.Normal(), None, "no observed site"),
    ],
)
def test_models_that_have_no_bayes_factor_are_refused(prior, y, reason):
    def model():
        numpyro.sample("y", dist.Normal(numpyro.sample("x", prior)), obs=y)

    with pytest.raises(je.InputError, match=reason):
        je.NumPyro(model)


def test_one_xarray_variable_and_its_frames():
    import xarray

    def drawn(seed):
        values = np.random.default_rng(seed).normal(size=(2, 300, 2)).cumsum(1)
        return xarray.DataArray(values, {"g": ["a", "b"]}, ("chain", "draw", "g"), "mu")

    both = drawn(0), drawn(1)
    model = je.Draws(*both)
    assert model.parameters == ["mu[a]", "mu[b]"]
    assert len(je.plot_posterior(model).axes) == 2
    frames = (each.sel(g="a", drop=True).to_dataframe().swaplevel().sort_index() for each in both)
    expected, found = je.compare(model, "mu[a] > 0")[0], je.compare(je.Draws(*frames), "mu > 0")[0]
    assert (found.log_bf, found.log_bf_se) == (expected.log_bf, expected.log_bf_se)
    with pytest.raises(je.InputError, match="long table"):
        je.Draws(*(each.to_dataframe() for each in both))
