"""Each design's replicates, against `compare` and against rows simulated the plain way."""

import jax
import jax.numpy as jnp
import numpy as np
import polars as pl
import pytest
from scipy import stats
from support import FALSE_ALARM, REFERENCE, assert_within_errors

import jaxenc as je
from jaxenc.studies.designs import design_type
from jaxenc.studies.run import outline_of
from jaxenc.studies.study import read_study

STUDIES = {
    "icc": {
        "hypotheses": "rho = 0; rho > 0.3",
        "grid": {
            "clusters": 9,
            "cluster_size": [3, [2, 4, 3]],
            "rho": 0.3,
            "covariates": [0, 1, 0.4],
            "effective_size": "rows",
        },
    },
    "anova": {
        "hypotheses": "group[1] < group[2] < group[3]; group[1] = group[2]",
        "grid": {"means": [0, 0.3, 0.6], "n_per_group": [[8, 12, 10]], "sd": 1.5},
    },
    "table": {
        "hypotheses": "P(b[1] | a[1]) < P(b[1] | a[2])",
        "grid": {
            "probabilities": [[[0.3, 0.7], [0.5, 0.5]]],
            "n_per_group": 20,
            "concentration": 0.5,
        },
    },
    "multilevel": {
        "hypotheses": "t:group[1] < t:group[2]",
        "precision": 0.02,
        "grid": {
            "slopes": [0.2, 0.5],
            "times": [0, 1, 2, 3],
            "n_per_group": 10,
            "slope_sd": 0.3,
            "dropout": 0.15,
        },
    },
}


def assert_replicates_agree_with_compare(study, out):
    result = je.run_study(study, out, replicates=16, save_replicates=True)
    assert not any(row["failed"] for row in result.rows)
    details = pl.read_parquet(out / "replicates.parquet")
    for (cell, replicate), rows in details.filter(pl.col("replicate") % 5 == 0).group_by(
        "cell", "replicate"
    ):
        model = je.study_replicate(study, cell, replicate).model
        alone = je.compare(model, study["hypotheses"], precision=study.get("precision", 0.005))
        for row in rows.iter_rows(named=True):
            same = alone[row["hypothesis"]]
            error = np.hypot(row["log_bf_se"], same.log_bf_se)
            assert_within_errors(row["log_bf"], same.log_bf, error, slack=1e-6)


def assert_same_distribution(first, second):
    for one, other in zip(np.transpose(first), np.transpose(second), strict=True):
        assert stats.ks_2samp(one, other).pvalue > FALSE_ALARM


@pytest.mark.parametrize("model", STUDIES)
def test_replicates_agree_with_compare(model, tmp_path):
    assert_replicates_agree_with_compare({"model": model, **STUDIES[model]}, tmp_path)


@pytest.mark.parametrize("model", STUDIES)
def test_replicates_of_an_own_generator_agree_with_compare(model, tmp_path):
    def skewed(key, cluster_size=None):
        if model == "table":
            return jax.random.poisson(key, 6.0, (2, 2))
        size = {"icc": 27, "anova": 30, "multilevel": 80}[model]
        return jax.random.exponential(key, (size,)) + jnp.linspace(0, 1, size)

    assert_replicates_agree_with_compare(
        {"model": model, **STUDIES[model], "generator": skewed}, tmp_path
    )


@pytest.mark.parametrize(("sizes", "rho"), [(3, 0.4), (3, -0.3), ([2, 5, 3], 0.6)])
def test_icc_statistics_are_those_of_simulated_rows(sizes, rho):
    design = design_type("icc")(12, sizes, rho, [0, 1, 0.3])
    random, data = np.random.default_rng(0), design.data(None)
    covariance = np.where(
        np.eye(design.total), 1, rho * (data["cluster"][:, None] == data["cluster"])
    )
    rows = random.multivariate_normal(5 + 2 * data["x1"] - data["x3"], 9 * covariance, 5000)
    direct, reduced = design.simulate(random, 5000), design.reduce(rows)
    for field in ("between", "df", "sizes", "clusters"):
        assert getattr(direct, field)[0] == pytest.approx(getattr(reduced, field)[0])
    assert_same_distribution(direct.squares, reduced.squares)


@pytest.mark.parametrize("sd", [2, [1, 3, 0.5]])
def test_anova_statistics_are_those_of_simulated_rows(sd):
    means, sizes, random = [0, 1, 5], [3, 1, 6], np.random.default_rng(0)
    design = design_type("anova")(means, sizes, sd)
    rows = random.normal(np.repeat(means, sizes), np.repeat(sd * np.ones(3), sizes), (5000, 10))
    batches = design.simulate(random, 5000), design.reduce(rows)
    assert_same_distribution(*(np.column_stack(jax.tree.leaves(batch)) for batch in batches))


def test_table_counts_are_those_of_simulated_cases():
    random, probabilities = np.random.default_rng(0), [[0.1, 0.2, 0.3], [0.05, 0.05, 0.3]]
    cases = random.choice(6, (5000, 30), p=np.ravel(probabilities))
    counts = design_type("table")(probabilities, 30).simulate(random, 5000)
    assert_same_distribution(counts, (cases[..., None] == np.arange(6)).sum(1))


def test_multilevel_rows_have_the_stated_moments_and_drop_out():
    times = np.array([0.0, 1, 3])
    design = design_type("multilevel")(
        [0.5, 2], list(times), 3000, [1, -1], 0.7, 1.5, 0.4, -0.5, dropout=[0, 0.2]
    )
    complete, leaving = design.outcome(np.random.default_rng(0), 1, 0).reshape(2, 3000, 3)
    z = np.column_stack([np.ones(3), times])
    covariance = z @ [[2.25, -0.3], [-0.3, 0.16]] @ z.T + 0.49 * np.eye(3)
    white = (complete - 1 - 0.5 * times) @ np.linalg.inv(np.linalg.cholesky(covariance)).T
    assert_within_errors(white.mean(0), 0, 3000**-0.5)
    assert_within_errors(white.T @ white / 3000, np.eye(3), np.sqrt((1 + np.eye(3)) / 3000))
    staying = 0.8 ** np.arange(3)
    observed = ~np.isnan(leaving)
    assert_within_errors(observed.mean(0), staying, np.sqrt(staying * (1 - staying) / 3000))
    assert np.all(observed[:, 2] <= observed[:, 1])


def test_icc_error_rates_are_the_exact_ones():
    exact = pl.read_csv(REFERENCE / "icc_error_rates.csv")
    grid = {
        "divergence": ["sum", "min"],
        "effective_size": ["clusters", "rows"],
        "cluster_size": [2, 3],
        "clusters": [5, 50],
        "rho": [-0.2, 0.0, 0.3],
    }
    study = {"model": "icc", "hypotheses": "rho = 0", "replicates": 16384, "grid": grid}
    rates = je.run_study(study).to_frame().filter(hypothesis="H1").join(exact, list(grid))
    assert len(rates) == 32
    for ours, theirs in [
        ("false_rejection", "p_choose_m2_given_m1"),
        ("false_selection", "p_choose_m1_given_m2"),
        ("error_rate", "p_choose_m1_given_m2"),
        ("error_sum", "error_sum_right"),
    ]:
        assert_within_errors(*(rates[name].to_numpy() for name in (ours, theirs, f"{ours}_se")))


@pytest.mark.parametrize(
    ("model", "hypotheses", "grid", "true"),
    [
        ("anova", "group[1] = group[2]; group[1] < group[2]", {"means": [0.3, 0.3]}, ["H1"]),
        ("anova", "group[1] + group[2] = group[3]", {"means": [0.1, 0.2, 0.3]}, ["H1"]),
        ("anova", "group[1] < group[2]", {"means": [1, 0]}, ["Hu"]),
        ("table", "OR(a[1], b[1]) > 1; a[1] = a[2]", {"probabilities": [[[0.3, 0.7]] * 2]}, ["H2"]),
        (
            "multilevel",
            "t = 0; t > 0; Intercept > 2",
            {"slopes": [0], "intercept": 3},
            ["H1", "H3"],
        ),
        (
            "multilevel",
            "t:group[1] = t:group[2]; group[1] > group[2]",
            {"slopes": [0.1, 0.1], "intercept": [[1, 0]]},
            ["H1", "H2"],
        ),
    ],
)
def test_the_true_values_decide_which_hypotheses_are_true(model, hypotheses, grid, true):
    grid = grid | {"n_per_group": 7} | ({"times": [1, 2, 5]} if model == "multilevel" else {})
    study = read_study({"model": model, "hypotheses": hypotheses, "grid": grid})
    assert list(outline_of(study.procedure, next(study.cells())).true) == true
