"""The multilevel posterior and its sampler, against independent computations."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from multilevel_cases import dense_conditional, exact_fit, growth
from support import DATA, assert_within_errors, compilations, reference, unshipped

import jaxenc as je
from jaxenc.arrays import run
from jaxenc.batch import repeat, take
from jaxenc.comparison.evidence import weigh
from jaxenc.comparison.options import Options
from jaxenc.distributions.multilevel import NO_DENSITY
from jaxenc.hypotheses.parse import parse
from jaxenc.sampling import multilevel, small_matrices, variates
from jaxenc.sampling.warm_up import warm_up

GROWTH = "y ~ t:arm + (1 + t | id)"
THREE = "y ~ t:arm + x + (1 + t + x | id)"
SCALE = np.array([[1.0, 0.1, 0.0], [0.1, 0.3, -0.05], [0.0, -0.05, 0.2]])
RATS = reference("paper.json")["rats"]


@pytest.fixture(autouse=True)
def float64():
    with jax.enable_x64(True):
        yield


def posterior_of(model):
    return take(model.encompass((), model.statistics, model.prior).posterior, 0)


@jax.jit
def given_each(posterior, nuisances):
    return posterior.given(nuisances)


@pytest.mark.parametrize("size", [1, 3, small_matrices.SMALL + 1])
def test_small_matrices_agree_with_numpy(size):
    roots = np.random.default_rng(size).normal(size=(5, size, size + 2))
    matrices = roots @ roots.mT
    expected = np.linalg.inv(np.linalg.cholesky(matrices))

    @jax.jit
    def results(matrix):
        root = small_matrices.inverse_root(matrix)
        lower = small_matrices.invert_lower(root)
        return root, lower, small_matrices.gram(root), small_matrices.log_determinant(root)

    truths = expected, np.linalg.inv(expected), np.linalg.inv(matrices)
    truths += (np.linalg.slogdet(expected)[1],)
    for result, truth in zip(results(np.moveaxis(matrices, 0, -1)), truths, strict=True):
        np.testing.assert_allclose(np.moveaxis(result, -1, 0), truth, atol=1e-9)


@pytest.mark.parametrize(("regular", "subjects"), [(True, 24), (False, 300)])
def test_given_agrees_with_dense_matrices(regular, subjects):
    """Pooled subjects, and then unpooled ones in several blocks."""
    data = growth(1, subjects, regular=regular, drop_out=0.15 if regular else 0.5)
    model = je.Multilevel(data, THREE, je.MultilevelPrior(1.0, 30.0, 3, 0.7, 2.5, SCALE))
    posterior = posterior_of(model)
    assert (posterior.data.patterns is not None) == regular
    # The nuisance is in the mode's units, which the prior's scales give away.
    residual_unit = 0.7 / posterior.prior.scale
    designs = posterior.data.subjects.design, model.statistics.data.subjects.design[0]
    turn = np.linalg.lstsq(designs[1].reshape(-1, 3), designs[0].reshape(-1, 3))[0]
    units = take(model.statistics.units, 0)
    axes = units.random_basis @ turn * np.sqrt(residual_unit) / units.outcome

    @jax.jit
    def variances(nuisance):
        residual, root = posterior._variances(nuisance[:, None])
        random = axes @ jnp.linalg.inv(root[..., 0].T @ root[..., 0]) @ axes.T
        flat = jnp.append(residual * residual_unit, random[np.tril_indices(3)])
        return flat, (flat[0], random)

    nuisances = np.random.default_rng(0).normal(size=(3, 7))
    given, gaps = given_each(posterior, nuisances), []
    rows = data["y"], model.design.matrix, model.random_design.matrix, data["id"]
    prior = np.ones(5), np.full(5, 30.0), 3, 0.7, 2.5, SCALE
    with_jacobian = jax.jit(jax.jacfwd(variances, has_aux=True))
    for nuisance, log_density, mean, factor in zip(nuisances, *given, strict=True):
        jacobian, values = jax.tree.map(np.asarray, with_jacobian(nuisance))
        truth, true_mean, covariance = dense_conditional(*rows, prior, *values)
        np.testing.assert_allclose(mean, true_mean, rtol=1e-8)
        np.testing.assert_allclose(factor @ factor.T, covariance, atol=1e-10)
        gaps.append(log_density - truth - np.linalg.slogdet(jacobian)[1])
    assert np.ptp(gaps) < 1e-6


@pytest.mark.parametrize("compiled", [False, True])
def test_given_is_finite_and_negligible_in_far_tails(compiled):
    posterior = posterior_of(je.Multilevel(growth(1), GROWTH))
    directions = np.random.default_rng(0).normal(size=(1024, 4))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    distances = np.append(0, np.geomspace(30, 3000, 1023))
    given = run(type(posterior).given, compiled, posterior, directions * distances[:, None])
    assert all(np.isfinite(part).all() for part in given)
    assert given.log_density[1:].max() < given.log_density[0] - 20
    assert given.log_density[1] > NO_DENSITY


def test_gibbs_steps_alone_keep_the_density_that_given_states():
    """Without the jumps, which would hide most of a fault in them."""
    posterior = posterior_of(je.Multilevel(growth(2, subjects=12, drop_out=0.1), THREE))
    rng, size = np.random.default_rng(0), 100_000
    students = rng.standard_normal((size, 7)) / np.sqrt(rng.chisquare(4, (size, 1)) / 4)
    before = posterior.guess_mean + 1.2 * students @ posterior.guess_factor.T

    @jax.jit
    def move(posterior, nuisance, normals, uniforms):
        log_density, given = posterior._given(nuisance)
        coefficients = given.mean + small_matrices.times(given.factor, normals[:5])
        data, old = posterior.data, posterior._variances(nuisance)
        sums = multilevel.draw_effects(jax.random.key(0), data, old, coefficients)
        new, drawn = multilevel.draw_variances(normals[5:], uniforms, data, posterior.prior, *sums)
        return log_density, jnp.where(drawn, posterior._nuisance(new), nuisance).T

    noise = rng.standard_normal((15, size)), rng.random((4, size))
    log_density, after = map(np.asarray, move(posterior, before.T, *noise))
    log_weights = log_density + 11 / 2 * np.log1p(np.sum(students**2, axis=1) / 4)
    weights = np.exp(log_weights - log_weights.max())
    kept = weights > 1e-12
    for power in (1, 2):
        changes = weights[kept, None] * (after**power - before**power)[kept] / weights.sum()
        errors = np.linalg.norm(changes, axis=0)
        assert errors.max() < 0.1
        assert_within_errors(changes.sum(axis=0), 0, errors)


@pytest.mark.parametrize("method", ["count", "auto"])
@pytest.mark.parametrize("row", RATS["rows"], ids=["prior 1", "prior 2", "prior 3"])
def test_table_5_of_the_paper(row, method):
    prior = je.MultilevelPrior(**row["prior"])
    model = je.Multilevel(unshipped("data/rats.csv"), RATS["formula"], prior)
    result = je.compare(model, RATS["hypotheses"], method=method, precision=0.002)[0]
    # The reference fit has a standard error of 0.00017, and is rounded to 0.0001.
    error = np.hypot(result.log_fit_se, 0.00017 / row["fit"][0])
    assert_within_errors(result.log_fit, np.log(row["fit"][0]), error, slack=2e-4)
    assert_within_errors(result.complexity, 1 / 6, result.log_complexity_se / 6, slack=1e-12)
    assert result.probability == pytest.approx(row["printed"][0], abs=0.006)
    assert result.precision_met
    assert not result.prior_dependent


# With one random intercept, quadrature gives the exact fit of a hypothesis between subjects.
INTERCEPTS = {
    "plain": (1.0, 10.0, 100.0, 1.0),
    "near zero": (0.0, 10.0, 100.0, 0.01),
    "two modes of V": (0.75, 10.0, 100.0, 1e-5),
    "prior in conflict": (1.0, 0.0, 3.0, 1.0),
}


def intercept_case(name):
    deviation, mean, variance, random_scale = INTERCEPTS[name]
    data = growth(3, subjects=15, times=4, deviations=(deviation, 0, 0), drop_out=0.1)
    data["y"] += 0.3 * (data["arm"] == "b") - data["t"]
    prior = je.MultilevelPrior(mean, variance, 1, 1.0, 1, random_scale)
    model = je.Multilevel(data, "y ~ arm + (1 | id)", prior)
    fields = np.full(3, mean), np.full(3, variance), 1, 1.0, 1, random_scale
    return model, exact_fit(
        data["y"], model.design.matrix, data["id"], fields, np.array([1, -1, 0])
    )


@pytest.mark.parametrize("method", ["count", "auto"])
@pytest.mark.parametrize("name", INTERCEPTS)
def test_fits_agree_with_quadrature(name, method):
    model, fit = intercept_case(name)
    result = je.compare(model, "a > b", method=method)[0]
    assert result.precision_met
    assert_within_errors(result.log_fit, np.log(fit), result.log_fit_se)


def test_a_contradicted_order_moves_the_variances_far_and_agrees_with_quadrature():
    data = growth(3, subjects=15, times=4, deviations=(1.0, 0, 0), drop_out=0.1)
    data["y"] += 12 * (data["arm"] == "b") - data["t"]
    model = je.Multilevel(data, "y ~ arm + (1 | id)", je.MultilevelPrior(10, 100, 1, 1, 1, 1))
    fields = np.full(3, 10.0), np.full(3, 100.0), 1, 1.0, 1, 1.0
    fit = exact_fit(data["y"], model.design.matrix, data["id"], fields, np.array([1, -1, 0]))
    result = je.compare(model, "a > b")[0]
    assert fit < 1e-7
    assert result.precision_met
    assert_within_errors(result.log_fit, np.log(fit), result.log_fit_se)


def test_a_bound_after_no_hit_rests_on_all_the_chains():
    model = je.Multilevel(DATA / "sleepstudy.csv", "Reaction ~ Days + (1 + Days | Subject)")
    result = je.compare(model, "Days < 0", method="count", draws=1000)[0]
    assert result.bounds["log_fit"] == "upper"
    assert 3 / 1000 < result.fit < 3 / 128  # the rule of three, for draws and for chains


def test_chains_agree_with_quadrature_compiled_or_not(either_way):
    model, fit = intercept_case("two modes of V")
    result = je.compare(model, "a > b", method="count", draws=10**6)[0]
    assert_within_errors(result.log_fit, np.log(fit), result.log_fit_se)


def test_hundreds_of_subjects_compile_nothing():
    model = je.Multilevel(growth(8, subjects=200, regular=False), GROWTH)
    with compilations() as compiled:
        mixed, counted = (je.compare(model, "b > c", method=m)[0] for m in ("auto", "count"))
        model.summary()
    assert not compiled
    errors = np.hypot(mixed.log_fit_se, counted.log_fit_se)
    assert_within_errors(mixed.log_fit, counted.log_fit, errors)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["count", "auto"])
@pytest.mark.parametrize("name", ["plain", "two modes of V"])
def test_intervals_of_the_log_bayes_factor_cover_the_truth(name, method):
    model, fit = intercept_case(name)
    hypotheses = parse("a > b", model.vocabulary)
    copies = repeat(model.encompass(hypotheses, model.statistics, model.prior), 1000)
    evidence = weigh(
        copies,
        hypotheses,
        Options(method=method, draws=20_000 if method == "count" else None),
        (0,),
    )
    gaps = np.abs(evidence.log_bf[:, 0] - np.log(fit / 0.5))
    assert not evidence.failed.any()
    assert 0.93 <= np.mean(gaps <= 1.96 * evidence.log_bf_se[:, 0]) <= 0.97


@pytest.mark.slow
def test_three_random_effects_agree_with_numpyro():
    import numpyro
    from numpyro import distributions as dist
    from numpyro.diagnostics import effective_sample_size
    from numpyro.infer import MCMC, NUTS

    data = growth(4, subjects=15, regular=False, drop_out=0.1)
    model = je.Multilevel(data, THREE, je.MultilevelPrior(2.0, 40.0, 2, 1.5, 4, SCALE))

    def rows():
        coefficients = numpyro.sample("b", dist.Normal(2.0, np.sqrt(40.0)).expand([5]))
        residual = numpyro.sample("residual", dist.InverseGamma(1.0, 1.5))
        precision = numpyro.sample("precision", dist.Wishart(4, rate_matrix=SCALE))
        root = jnp.linalg.cholesky(jnp.linalg.inv(precision))
        effects = numpyro.sample("z", dist.Normal().expand([15, 3])) @ root.T
        own = jnp.sum(model.random_design.matrix * effects[data["id"]], axis=1)
        mean = model.design.matrix @ coefficients + own
        numpyro.sample("y", dist.Normal(mean, jnp.sqrt(residual)), obs=data["y"])

    nuts = NUTS(rows, target_accept_prob=0.9)
    mcmc = MCMC(nuts, num_warmup=1000, num_samples=12_000, progress_bar=False)
    mcmc.run(jax.random.key(0))
    theirs, ours = np.asarray(mcmc.get_samples()["b"]), model.sample_posterior(400_000)
    for power in (1, 2):
        moments = (theirs - ours.mean(axis=0)) ** power
        errors = moments.std(axis=0) / np.sqrt(effective_sample_size(moments[None]))
        own_moments = np.mean((ours - ours.mean(axis=0)) ** power, axis=0)
        assert_within_errors(moments.mean(axis=0), own_moments, errors)


def test_repeated_measures_give_the_paired_t_test():
    """With vague priors and subjects that differ much, a difference's posterior is Student's t."""
    from scipy import stats

    rng = np.random.default_rng(5)
    scores = rng.normal(size=(14, 2)) + [0, 0.4] + 30 * rng.normal(size=(14, 1))
    data = {"y": scores.ravel(), "when": ["pre", "post"] * 14, "id": np.arange(28) // 2}
    prior = je.MultilevelPrior(mean=0, variance=1e8, df=1e-6)
    result = je.compare(je.Multilevel(data, "y ~ when + (1 | id)", prior), "pre > post")[0]
    p_value = stats.ttest_rel(scores[:, 1], scores[:, 0], alternative="greater").pvalue
    # The prior on V pulls on sigma^2 by about sigma^2 / V.
    assert_within_errors(result.log_fit, np.log(p_value), result.log_fit_se, slack=1e-3)


def test_the_printed_prior_gives_the_same_result_when_passed_back():
    formula, hypothesis = "Reaction ~ Days + (1 + Days | Subject)", "Days > 9"
    first = je.compare(je.Multilevel(DATA / "sleepstudy.csv", formula), hypothesis)
    prior = je.MultilevelPrior(**first.to_dict()["prior"])
    second = je.compare(je.Multilevel(DATA / "sleepstudy.csv", formula, prior), hypothesis)
    assert second[0].log_bf == pytest.approx(first[0].log_bf, abs=1e-9)
    assert first[0].complexity == pytest.approx(0.5)


@pytest.mark.parametrize("method", ["count", "auto"])
def test_units_row_order_and_new_data_change_no_result_and_compile_nothing(method):
    def log_bf(data, seed=0, prior=None):
        row = je.compare(je.Multilevel(data, GROWTH, prior), "a < b < c", method=method, seed=seed)[
            0
        ]
        return row.log_bf, row.log_bf_se

    data = growth(6)
    expected, error = log_bf(data)
    order = np.random.default_rng(0).permutation(len(data["y"]))
    variants = [
        data | {"y": data["y"] + 1e9},
        data | {"y": data["y"] * 1e-9, "t": data["t"] * 1e5},
        {name: column[order] for name, column in (data | {"id": 99 - data["id"]}).items()},
    ]
    with compilations() as compiled:
        for seed, variant in enumerate(variants, 1):
            value, own_error = log_bf(variant, seed)
            assert_within_errors(value, expected, np.hypot(error, own_error))
        log_bf(growth(7), prior=je.MultilevelPrior(variance=50, random_df=3))
    assert not compiled


@pytest.mark.parametrize(
    ("shift", "prior"),
    [(1000, {"mean": 0, "variance": 100}), (0, {"random_scale": 1e-4})],
    ids=["prior far from the data", "nearly singular V"],
)
def test_both_methods_agree_where_the_posterior_is_far_from_normal(shift, prior):
    data = growth(6, deviations=(2, 0.3, 0))
    model = je.Multilevel(data | {"y": data["y"] + shift}, GROWTH, je.MultilevelPrior(**prior))
    counted, tilted = (je.compare(model, "a < b < c", method=m)[0] for m in ("count", "auto"))
    assert counted.precision_met
    assert tilted.precision_met
    errors = np.hypot(counted.log_fit_se, tilted.log_fit_se)
    assert_within_errors(counted.log_fit, tilted.log_fit, errors)


@pytest.mark.parametrize(("memory", "converges"), [(0.0, True), (0.97, True), (0.9999, False)])
def test_warm_up_lasts_until_the_start_is_forgotten(memory, converges):
    def sweep(key, state):
        return (memory * state[0] + np.sqrt(1 - memory**2) * jax.random.normal(key, (1, 256)),)

    start = 5 + 2 * np.random.default_rng(0).normal(size=(1, 256))
    warm = warm_up(variates.as_key(jnp.zeros(1, np.uint32)), sweep, (start,))
    assert warm.converged == converges
    if converges:
        assert_within_errors(warm.state[0].mean(), 0, 1 / 16)
        assert warm.autocorrelation_time == pytest.approx((1 + memory) / (1 - memory), rel=0.4)


def test_chains_that_do_not_agree_fail_the_call():
    """A useless guess scatters the chains too far for them ever to meet."""

    class Misguided(je.Multilevel):
        def encompass(self, *arguments):
            found = super().encompass(*arguments)
            posterior = found.posterior._replace(
                guess_factor=found.posterior.guess_factor * 1e4,
                guess_inverse=found.posterior.guess_inverse / 1e4,
            )
            return found._replace(posterior=posterior)

    with pytest.raises(je.ConvergenceError, match="did not come to agree"):
        je.compare(Misguided(growth(6), GROWTH), "a < b < c", method="count")
