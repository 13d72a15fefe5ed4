"""A study's description, its summary, and sample-size planning."""

import json
import random

import jax
import jax.numpy as jnp
import numpy as np
import polars as pl
import pytest
from scipy import optimize, stats
from support import assert_within_errors

import jaxenc as je
from jaxenc.studies.run import outline_of
from jaxenc.studies.study import read_study

ICC = {
    "model": "icc",
    "hypotheses": "rho = 0; rho > 0",
    "replicates": 3000,
    "grid": {"clusters": 10, "cluster_size": 3, "rho": 0.3},
}
ANOVA = {
    "model": "anova",
    "hypotheses": "group[1] < group[2]",
    "grid": {"means": [0, 0.5], "n_per_group": 10},
}
FILES = {
    "icc": """hypotheses = ["rho = 0"]
        replicates = 1_000
        seed = 1
        thresholds = [3]
        [grid]
        clusters = [5, 10]
        cluster_size = [3, [2, 3]]
        rho = [0.5]
        covariates = [0.5]
        divergence = 'sum'""",
    "anova": """hypotheses = {up = "group[1] < group[2]"}
        baseline = "none"
        against = "up"
        [grid]
        means = [[0, 1]]
        sd = [1]
        n_per_group = [10]
        variance = [2, {group = 3}]""",
    "table": """hypotheses = "u[1] < u[2]"
        precision = 0.01
        prior_probabilities = [1, 2]
        [grid]
        probabilities = [[[0.1, 0.2], [0.3, 0.4]]]
        factors = ["u", "v"]
        n_total = 50
        concentration = 1""",
    "multilevel": """hypotheses = "t > 0"
        draws = 1000
        [grid]
        slopes = [1]
        times = [0, 1, 2]
        n_per_group = 6
        dropout = 0.1
        slope_sd = 1
        random_scale = [[1, 2]]""",
}


def with_grid(study, **values):
    return study | {"grid": study["grid"] | values}


@pytest.mark.parametrize("clusters", [10, 1_000_000])
@pytest.mark.parametrize("against", ["unconstrained", "complement", "H1"])
def test_the_summary_describes_the_replicates(tmp_path, clusters, against):
    study = with_grid(ICC, clusters=clusters) | {"against": against, "thresholds": [3, 1e30]}
    result = je.run_study(study, tmp_path, save_replicates=True)
    details = pl.read_parquet(tmp_path / "replicates.parquet")
    own, null = details.filter(hypothesis="H2"), details.filter(hypothesis="H1")
    assert own["replicate"].to_list() == list(range(3000))
    log_bf = own["log_bf_complement" if against == "complement" else "log_bf"].to_numpy()
    log_bf = log_bf - null["log_bf"].to_numpy() * (against == "H1")

    row = pl.read_csv(tmp_path / "summary.csv").row(1, named=True)
    assert (row["hypothesis"], row["true"], row["n_total"]) == ("H2", True, 3 * clusters)
    assert row["selected"] == pytest.approx(own["selected"].mean()) == 1 - row["error_rate"]
    assert row["bf_above_3"] == pytest.approx(np.mean(log_bf > np.log(3)))
    assert row["bf_below_1/3"] == pytest.approx(np.mean(log_bf < -np.log(3)))
    for share in (5, 50, 95):
        exact = np.percentile(log_bf, share, method="inverted_cdf")
        assert row[f"log_bf_q{share:02}"] == pytest.approx(exact, abs=np.hypot(1, exact) / 4096)
    assert "rho > 0" in str(result)
    json.dumps(result.to_dict(), allow_nan=False)


def test_errors_of_shares_and_quantiles_match_their_spread_over_seeds():
    rows = pl.DataFrame([je.run_study(ICC | {"seed": seed}).rows[0] for seed in range(40)])
    for column in ("selected", "log_bf_q05", "log_bf_q50"):
        ratio = rows[column].std() / rows[f"{column}_se"].mean()
        assert_within_errors(np.log(ratio), 0, 1 / np.sqrt(2 * 39))


def test_priors_are_compared_on_the_same_data():
    """With clusters of two, the two priors are the same."""
    rows = je.run_study(with_grid(ICC, cluster_size=2, divergence=["sum", "min"])).rows
    assert rows[0]["selected"] == rows[3]["selected"]


@pytest.mark.parametrize("study", [ICC, ANOVA])
def test_failed_replicates_are_counted_and_reported(study):
    def often_degenerate(key):
        y = jax.random.normal(key, (30 if study is ICC else 20,))
        return jnp.select([y[0] > 1, y[1] > 1, y[2] > 1], [jnp.nan, 0.0, y.at[0].set(jnp.inf)], y)

    result = je.run_study(study | {"generator": often_degenerate}, replicates=1000)
    share = 1 - stats.norm.cdf(1) ** 3
    assert_within_errors(
        result.rows[0]["failed"], 1000 * share, np.sqrt(1000 * share * (1 - share))
    )
    assert result.rows[0]["replicates"] == 1000
    assert sum(row["selected"] for row in result.rows) == pytest.approx(1)
    assert f"{result.rows[0]['failed']} replicates failed" in str(result)


def test_a_study_in_which_everything_fails_says_so():
    result = je.run_study(ICC | {"generator": lambda key: jnp.zeros(30)})
    assert (result.rows[0]["failed"], result.rows[0]["selected"]) == (3000, None)


def test_unmet_precision_is_counted():
    study = ANOVA | {"method": "count", "precision": 1e-5, "max_draws": 1000}
    assert je.run_study(study, replicates=5).rows[0]["imprecise"] == 5


@pytest.mark.parametrize(
    ("study", "message"),
    [
        (with_grid(ANOVA, n=30), "ambiguous.*n_per_group"),
        (with_grid(ICC, divergance="min"), "Did you mean divergence"),
        (ICC | {"replicate": 5}, "Did you mean replicates"),
        (ICC | {"rho": 0.5}, r"under \[grid\]"),
        (with_grid(ICC, seed=1), "at the top"),
        (with_grid(ICC, rho=[0.1, -0.6]), "greater than -0.5"),
        (with_grid(ICC, rho=[0, 0.0]), "each once"),
        (with_grid(ICC, rho=[]), "one or more"),
        (with_grid(ICC, cluster_size=[[2, 3]], divergence="min"), "one size"),
        (with_grid(ICC, clusters=range(2, 1000), cluster_size=range(2, 1000)), "cells"),
        (with_grid(ANOVA, n_per_group=[[5, 5, 5]]), "each of 2 groups"),
        (with_grid(ANOVA, n_per_group=1), "n_per_group"),
        (with_grid(ANOVA, variance=-1), "variance"),
        (ANOVA | {"hypotheses": "group[3] > 0"}, r"group\[3\]"),
        (ANOVA | {"against": "H2"}, "against"),
        (ANOVA | {"generator": "os.system"}, "cannot name code"),
        (ANOVA | {"generator": lambda key: jnp.zeros(7)}, "20 values"),
        (ANOVA | {"generator": lambda key, unset: jnp.zeros(20)}, "unset"),
        (ANOVA | {"model": "table", "grid": {"probabilities": [0.5, 0.6], "n_total": 9}}, "sum to"),
        ("no such file.toml", "Cannot read"),
    ],
)
def test_faulty_studies_are_refused_before_anything_is_written(tmp_path, study, message):
    with pytest.raises(je.InputError, match=message):
        je.run_study(study, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def fuzzed(text, dice):
    values = [
        *[
            "0",
            "-1",
            "2",
            "0.5",
            "1e308",
            "1e-320",
            "nan",
            "inf",
            "1" + "0" * 30,
            "true",
            "2026-01-01",
        ],
        *[
            '""',
            '"min"',
            '"é"',
            "[]",
            "[[]]",
            "[1, [2]]",
            "[[1, 2], [3]]",
            '["a", 1]',
            "{}",
            "{a = 1}",
        ],
        *["[[[0, 1], [1]]]", "[{a = []}]", "[" * 80 + "]" * 80, "[[0, 0]]", "[1e100, -1e100]"],
    ]
    lines = [line.strip() for line in text.splitlines()]
    for _ in range(dice.choice([1, 1, 2])):
        at = dice.randrange(len(lines))
        line, cut = lines[at], dice.randrange(len(lines[at]) + 1)
        swapped = f"{line.split(' = ')[0]} = {dice.choice(values)}"
        spliced = line[:cut] + dice.choice('[]{}"=,.-0e \0') + line[cut + 1 :]
        lines[at] = dice.choice([swapped, swapped, swapped, spliced, "", dice.choice(lines)])
    return "\n".join(lines)


@pytest.mark.parametrize("model", FILES)
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_study_file_gives_cells_or_an_input_error(tmp_path, model, rounds=150):
    def outlines(content):
        (tmp_path / "study.toml").write_text("\ufeff" + content, encoding="utf-8")
        study = read_study(tmp_path / "study.toml")
        return [outline_of(study.procedure, values) for values in study.cells()]

    text = f"model = {model!r}\n{FILES[model]}"
    assert outlines(text)
    dice, refused = random.Random(0), 0
    for _ in range(rounds):
        try:
            outlines(fuzzed(text, dice))
        except je.InputError:
            refused += 1
    assert 0 < refused < rounds


def exact_icc_power(clusters, rho, threshold):
    """For pairs: BF21 is a function of the F ratio, whose distribution is known."""
    between = stats.zscore(np.arange(clusters), ddof=1)

    def excess(log_f):
        y = np.add.outer(between * np.exp(log_f / 2), [-1, 1]).ravel()
        model = je.Intraclass({"y": y, "id": np.arange(2 * clusters) // 2}, "y ~ 1", "id")
        return model.summary().log_bf21 - np.log(threshold)

    low, high = (np.exp(optimize.brentq(excess, 0, end, xtol=1e-4)) for end in (-10, 10))
    ratio = stats.f(clusters - 1, clusters, scale=(1 + rho) / (1 - rho))
    return ratio.cdf(low) + ratio.sf(high)


def test_the_planned_size_is_the_smallest_with_enough_power():
    study = {"model": "icc", "hypotheses": "rho = 0", "grid": {"cluster_size": 2, "rho": 0.6}}
    plan = je.plan_sample_size(study, threshold=5, power=0.9, replicates=8000)
    (row,) = plan.rows
    assert (row["hypothesis"], row["against"], row["n_total"]) == ("Hu", "H1", 2 * plan.size)
    powers = {tried["clusters"]: tried["power"] for tried in plan.curve}
    assert powers[plan.size - 1] < 0.9 <= powers[plan.size]
    for size in (plan.size - 1, plan.size):
        assert_within_errors(powers[size], exact_icc_power(size, 0.6, 5), row["power_se"])
    assert f"clusters = {plan.size}" in str(plan)
    json.dumps(plan.to_dict(), allow_nan=False)


def test_planning_says_when_no_size_will_do():
    with pytest.raises(je.InputError, match=r"cannot exceed 2 .*complement"):
        je.plan_sample_size(ANOVA)
    with pytest.raises(je.InputError, match="H1 is not true"):
        je.plan_sample_size(ICC, hypothesis="H1")
    plan = je.plan_sample_size(ICC, against="H1", threshold=1e6, max_size=20)
    assert plan.size is None and not plan.rows[0]["reached"] and "max_size" in str(plan)


def test_planning_finds_the_size_key_of_a_table():
    study = {
        "model": "table",
        "hypotheses": "P(b[1] | a[1]) < P(b[1] | a[2])",
        "grid": {"probabilities": [[[0.2, 0.8], [0.7, 0.3]]]},
    }
    plan = je.plan_sample_size(study, against="complement", replicates=64)
    assert plan.size_column == "n_per_group" and plan.rows[0]["n_total"] == 2 * plan.size


@pytest.mark.parametrize(
    ("against", "reference", "said"),
    [
        ("unconstrained", ["Hu"], "the unconstrained model"),
        ("H1", ["H1"], "H1"),
        ("complement", [], "each hypothesis's complement"),
    ],
)
def test_a_study_says_what_its_bayes_factors_are_against(against, reference, said):
    study = je.run_study(ANOVA | {"against": against, "replicates": 100})
    exact = [row for row in study.rows if row["log_bf_q05"] == row["log_bf_q95"] == 0]
    assert [row["hypothesis"] for row in exact] == reference
    assert f"are against {said}." in str(study)
    assert ("ceiling" in str(study)) == (against == "unconstrained")
