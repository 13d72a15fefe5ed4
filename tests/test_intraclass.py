"""The intraclass model, against 30-digit quadrature and against dense matrices."""

import json

import jax
import numpy as np
import pytest
from scipy import integrate, stats
from support import DATA, FALSE_ALARM, assert_within_errors, reference

import jaxenc as je
from jaxenc.batch import take
from jaxenc.estimators import line
from jaxenc.estimators.line_batches import integrate as integrate_batch
from jaxenc.models.intraclass_statistics import with_squares
from jaxenc.studies.designs.icc import IccDesign

CASES = {case["name"]: case for case in reference("icc.json")}


def model_of(name, **prior):
    case = CASES[name]
    data = DATA / case["data"] if "data" in case else case["columns"]
    return je.Intraclass(data, case["formula"], case["cluster"], je.DivergencePrior(**prior))


def clustered(sizes, seed=0):
    random = np.random.default_rng(seed)
    cluster = np.repeat(np.arange(len(sizes)), sizes)
    y = random.normal(size=len(sizes))[cluster] + random.normal(size=len(cluster))
    return {"y": y, "x": random.normal(size=len(cluster)), "id": cluster}


def log_bf21(data, formula="y ~ x"):
    return je.Intraclass(data, formula, "id").summary().log_bf21


@pytest.mark.parametrize("name", CASES)
def test_reference_values(name):
    for truth in CASES[name]["results"]:
        model = model_of(name, **truth["prior"])
        summary = model.summary()
        null, positive, negative, high, _ = je.compare(
            model, "rho = 0; rho > 0; rho < 0; rho > 0.75"
        ).to_dict()["hypotheses"]
        found = {
            "log_bf21": -null["log_bf"],
            "rho_mean": summary.mean,
            "rho_q025": summary.lower,
            "rho_q975": summary.upper,
            "log_bf_pos_vs_null": positive["log_bf"] - null["log_bf"],
            "log_bf_neg_vs_null": negative["log_bf"] - null["log_bf"],
            "post_prob_rho_gt_075": np.exp(high["log_fit"]),
            "prior_prob_rho_gt_075": np.exp(high["log_complexity"]),
            "log_bf_gt075_vs_le075": high["log_bf_complement"],
        }
        assert found == pytest.approx({key: truth[key] for key in found}, abs=1e-6)
        assert summary.log_bf21 == pytest.approx(truth["log_bf21"], abs=1e-6)
        assert summary.probability_m1 == pytest.approx(stats.logistic.sf(truth["log_bf21"]))
        assert null["log_bf_se"] < 1e-6


def test_every_row_of_unequal_clusters_is_used():
    """Against the Bayes factor's definition, with dense matrices and SciPy's quadrature."""
    data = clustered([3, 3, 2])
    x, y = np.column_stack([np.ones(8), data["x"]]), data["y"]
    pairs = (data["id"][:, None] == data["id"]) - np.eye(8)

    def covariance(rho):
        matrix = np.eye(8) + rho * pairs
        return matrix / np.linalg.det(matrix) ** (1 / 8)

    def prior(rho):
        slope = np.linalg.solve(np.eye(8) + rho * pairs, pairs)
        information = np.trace(slope @ slope) - np.trace(slope) ** 2 / 8
        divergence = np.trace(covariance(rho) + np.linalg.inv(covariance(rho))) / 2 - 8
        return np.sqrt(information / (1 + divergence / 3))

    def likelihood(rho):
        weights = np.linalg.inv(covariance(rho))
        residual = y - x @ np.linalg.solve(x.T @ weights @ x, x.T @ weights @ y)
        return np.linalg.det(x.T @ weights @ x) ** -0.5 * (residual @ weights @ residual) ** -3

    marginal = integrate.quad(lambda rho: prior(rho) * likelihood(rho), -0.5, 1)[0]
    truth = np.log(marginal / integrate.quad(prior, -0.5, 1, epsabs=1e-5)[0] / likelihood(0))
    model = je.Intraclass(data, "y ~ x", "id")
    assert (model.n, model.dropped) == (8, 0)
    assert model.summary().log_bf21 == pytest.approx(truth, abs=1e-4)


def test_units_row_order_and_labels_change_nothing():
    data = clustered([4, 3, 4, 2, 5, 4])
    order = np.random.default_rng(1).permutation(22)
    variants = [
        {column: values[order] for column, values in data.items()},
        data | {"y": data["y"] + 1e9},
        data | {"y": data["y"] * 1e-200, "x": data["x"] * 1e9},
        data | {"x": data["x"] + 1e9},
        data | {"id": [f"school {9 - code}" for code in data["id"]]},
    ]
    assert list(map(log_bf21, variants)) == pytest.approx([log_bf21(data)] * 5, abs=1e-5)


def test_an_equality_is_a_density_of_rho_however_it_is_written():
    result = je.compare(model_of("Dyestuff"), "rho = 0.3; 10*rho = 3; 0.2999 < rho < 0.3001")
    assert result[0].log_fit == pytest.approx(result[1].log_fit)
    assert result[0].log_fit == pytest.approx(result[2].log_fit - np.log(0.0002), abs=1e-6)
    assert result[0].log_bf == pytest.approx(result[2].log_bf, abs=1e-6)


def test_unions_and_complements_add_up():
    result = je.compare(
        model_of("Dyestuff2"), "rho < -0.1; rho > 0.1; rho < -0.1 or rho > 0.1; abs(rho) < 0.1"
    )
    assert result[0].fit + result[1].fit == pytest.approx(result[2].fit)
    assert result[2].fit + result[3].fit == pytest.approx(1)
    assert result[2].log_bf_complement == pytest.approx(-result[3].log_bf_complement)


def test_summaries_under_two_hypotheses_mix_into_the_unconstrained_one():
    model = model_of("Dyestuff2")
    low, high = model.summary("rho < 0.1"), model.summary("rho > 0.1")
    share = je.compare(model, "rho > 0.1")[0].fit
    assert low.upper < 0.1 < high.lower
    assert share * high.mean + (1 - share) * low.mean == pytest.approx(model.summary().mean)
    assert -0.01 < model_of("syn12_k10_n40").summary("rho < 0").mean < 0.0


def test_overwhelming_evidence_stays_finite():
    model = je.Intraclass(clustered([3] * 20_000), "y ~ 1", "id")
    result = je.compare(model, "rho = 0; rho > 0").to_dict()
    null, positive, _ = result["hypotheses"]
    assert null["log_bf"] < -4000 and positive["log_bf_complement"] > 4000
    assert model.summary().mean == pytest.approx(0.5, abs=0.02)
    json.dumps([result, model.summary().to_dict()], allow_nan=False)


@pytest.mark.parametrize("name", ["Dyestuff", "bimodal01", "unequal02"])
def test_draws_follow_the_reference_distribution(name):
    model, truth = model_of(name), CASES[name]["results"][0]
    draws = model.sample_posterior(100_000, seed=1)[:, 0]
    assert_within_errors(draws.mean(), truth["rho_mean"], stats.sem(draws))
    events = [
        (draws < truth["rho_q025"], 0.025),
        (model.sample_prior(100_000)[:, 0] > 0.75, truth["prior_prob_rho_gt_075"]),
    ]
    for hits, share in events:
        assert stats.binomtest(int(hits.sum()), len(hits), share).pvalue > FALSE_ALARM


@pytest.mark.parametrize("name", ["syn10_k10_n3", "bimodal01", "unequal02"])
def test_the_compiled_rule_is_as_accurate_as_it_says(name):
    """On random sums of squares, many of which give the posterior two modes."""
    model = model_of(name)
    random, df = np.random.default_rng(2), model.statistics.df[0]
    shape = (line.QUICK.lanes, len(df))
    squares = random.chisquare(df, shape) * np.exp(random.normal(0, 2, shape))
    batch = with_squares(model.statistics, squares)
    density = model.encompass((), batch, model.prior).posterior.density
    cuts = density.to_line(np.array([0.0, 0.5]))
    with jax.enable_x64(True):
        quick = take(integrate_batch(density, cuts, 0.0025), slice(500))
    fine = integrate_batch(*take((density, cuts), slice(500)), 0.0025)
    assert quick.error.max() <= 0.0025
    assert_within_errors(quick.log_mass, fine.log_mass, quick.error, slack=1e-9)


@pytest.mark.parametrize(
    ("clusters", "size", "rho"), [(2, 2, 0), (10, 3, 0.5), (10**6, 50, 0), (10**9, 3, 0.5)]
)
@pytest.mark.parametrize("divergence", ["sum", "min"])
def test_interpolation_is_as_accurate_as_it_says(clusters, size, rho, divergence):
    design = IccDesign(clusters, size, rho)
    batch = design.simulate(np.random.default_rng(3), line.QUICK.lanes)
    density = design.model.encompass((), batch, je.DivergencePrior(divergence)).posterior.density
    cuts = density.to_line(np.array([0.0, 0.5]))
    fine = integrate_batch(*take((density, cuts), slice(200)), 0.0025)
    quick = take(integrate_batch(density, cuts, 0.0025), slice(200))
    assert np.abs(quick.log_mass - fine.log_mass).max() > 0 and quick.error.max() < 1e-4
    assert_within_errors(quick.log_mass, fine.log_mass, quick.error + fine.error)
    assert_within_errors(quick.log_density, fine.log_density, quick.error.max(1, keepdims=True))


def test_batches_of_subsets_agree_with_single_analyses():
    data = clustered([3, 3, 3, 3, 3, 3, 2, 4, 3])
    data["x"][9:18] = data["x"][:9]
    model = je.Intraclass(data, "y ~ x", "id")
    sizes, running = model.running_statistics()
    assert list(sizes) == [3, 6, 9, 12, 15, 18, 20, 24, 27]
    by = model.statistics_by(np.repeat([0, 1, 3], 9), 4)
    for batch, item, rows in [
        (by, 1, slice(9, 18)),
        (by, 3, slice(18, 27)),
        (running, 3, slice(12)),
    ]:
        alone = je.Intraclass({name: data[name][rows] for name in data}, "y ~ x", "id")
        masses = [
            integrate_batch(density, density.to_line(np.zeros(1)), 0.01).log_mass
            for statistics in (batch, alone.statistics)
            for density in [model.encompass((), statistics, model.prior).posterior.density]
        ]
        assert masses[0][item] == pytest.approx(masses[1][0])
    assert np.isnan(model.encompass((), by, model.prior).posterior.density.effective_size[2])


def test_wide_data_equal_long_data():
    data = clustered([3] * 6)
    table = dict(zip("abc", data["y"].reshape(6, 3).T, strict=True))
    table["c"] = [*table["c"][:-1], None]
    model = je.Intraclass.from_wide(table, ["a", "b", "c"], "value ~ column")
    long = {"y": data["y"][:-1], "id": data["id"][:-1], "rater": list("abc" * 6)[:-1]}
    assert model.summary().log_bf21 == pytest.approx(log_bf21(long, "y ~ rater"))
    assert (model.n, model.dropped) == (17, 1)


def test_a_tail_left_to_the_prior_is_noticed():
    data = clustered([4, 4])
    assert "between clusters" in je.Intraclass(data, "y ~ x", "id").notices[0]
    assert not je.Intraclass(data, "y ~ 1", "id").notices


@pytest.mark.parametrize(
    ("changes", "formula", "cause"),
    [
        ({"y": [5.1] * 6}, "y ~ 1", "constant"),
        ({"y": [0] * 6}, "y ~ 1", "constant"),
        ({"x": [0.3, 0.6, 1.2, 0.9, 2.1, 1.5]}, "y ~ x", "fits it exactly"),
        ({"y": [0.1, 0.1, 0.7, 0.7, 0.3, 0.3]}, "y ~ 1", "does not vary within"),
        ({"y": [0.1, 0.5, 0.2, 0.4, 0.3, 0.3]}, "y ~ 1", "same mean"),
        ({"id": [1] * 6}, "y ~ 1", "only one cluster"),
        ({"id": [1, 2, 3, 4, 5, 6]}, "y ~ 1", "one row"),
        ({"x": list("aabbcc")}, "y ~ x", "absorb"),
        ({}, "y ~ id", "not in the formula"),
        ({}, "y ~ 1 + (1 | id)", "only fixed terms"),
    ],
)
def test_degenerate_data_are_refused_with_the_cause(changes, formula, cause):
    data = {"y": [1, 2, 4, 3, 7, 5], "id": [1, 1, 2, 2, 3, 3]} | changes
    with pytest.raises(je.InputError, match=cause):
        je.Intraclass(data, formula, "id")


@pytest.mark.parametrize("hypothesis", ["rho*rho > 0.1", "rho = 1", "rho = -0.25", "rho > 1"])
def test_hypotheses_without_an_answer_are_refused(hypothesis):
    with pytest.raises(je.InputError):
        je.compare(model_of("Dyestuff"), hypothesis)


def test_priors_without_an_answer_are_refused():
    with pytest.raises(je.InputError, match="sizes 2, 3"):
        je.Intraclass(clustered([3, 3, 2]), "y ~ 1", "id", je.DivergencePrior("min")).summary()
    with pytest.raises(je.InputError, match="'sum', 'min'"):
        je.DivergencePrior("max")
