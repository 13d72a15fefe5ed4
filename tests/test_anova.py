import numpy as np
import pytest
from exact_answers import anova_mixture, chain, log_positive, one_way
from scipy import integrate, stats
from support import DATA, assert_within_errors

import jaxenc as je


def log_bfs(data, texts, formula="y ~ g", **options):
    return np.array([row.log_bf for row in je.compare(je.Anova(data, formula, **options), texts)])


def test_the_default_prior_follows_the_paper():
    prior = je.compare(
        je.Anova(DATA / "cereal.csv", "sales ~ design"), "design[1] < design[2]"
    ).prior
    pooled = 158.2 / 15
    low, high = 13.4 - 2.5758 * np.sqrt(pooled / 5), 27.2 + 2.5758 * np.sqrt(pooled / 5)
    law = stats.norm(prior["mean"], np.sqrt(prior["variance"]))
    assert law.cdf([low, high]) == pytest.approx([0.05, 0.95], abs=1e-4)
    assert (prior["df"], prior["scale"]) == pytest.approx((1, pooled))


@pytest.mark.parametrize(("factor", "shift"), [(1, 1e9), (1e-9, 0), (1e9, -3e9)])
def test_units_change_nothing(factor, shift):
    data = one_way([0, 0.5, 0.7], [8, 5, 11])

    def texts(factor, shift):
        point, width = 0.2 * factor + shift, 0.3 * factor
        return [chain(3), "g1 = g2 < g3", f"g1 > {point!r}", f"abs(g1 - g3) < {width!r}"]

    moved = data | {"y": data["y"] * factor + shift}
    for rows in (slice(2), slice(4)):
        expected = log_bfs(data, texts(1, 0)[rows])
        assert log_bfs(moved, texts(factor, shift)[rows]) == pytest.approx(expected, abs=1e-4)


def test_row_order_and_level_names_change_nothing():
    data = one_way([0, 0.5, 0.7], [8, 5, 11])
    order, names = np.random.default_rng(0).permutation(24), {"g1": "z", "g2": "a", "g3": "m"}
    other = {"y": data["y"][order], "g": [names[data["g"][i]] for i in order]}
    expected = log_bfs(data, f"{chain(3)}; g1 = g3")
    assert log_bfs(other, "z < a < m; z = m") == pytest.approx(expected, abs=1e-9)


def test_a_sign_has_complexity_one_half():
    row = je.compare(je.Anova(one_way([50, 51], 10), "y ~ g"), "g2 > 0")[0]
    assert row.complexity == pytest.approx(0.5)
    assert row.bf == pytest.approx(2)
    assert row.prior_dependent


def test_an_equality_is_unmoved_by_a_sign_beside_it():
    data = one_way([20, 20.3, 21], [10, 14, 9])
    assert log_bfs(data, "g1 = g2; g1 > 0")[0] == pytest.approx(
        log_bfs(data, "g1 = g2")[0], abs=0.02
    )


@pytest.mark.parametrize("text", ["g1 = g2", "abs(g1 - g2) < 0.2", "g1 > g2 + 0.5"])
def test_a_far_constant_never_inflates_its_neighbours(text):
    data = one_way([0, 0.3, 1], [10, 14, 9])
    near, far = (log_bfs(data, f"{text}; g1 > {constant}")[0] for constant in (1e2, 1e5))
    assert far == pytest.approx(near, abs=0.02)
    with pytest.raises(je.InputError, match="lost to rounding"):
        log_bfs(data, f"{text}; g1 > 1e7")


def test_orders_and_signs_take_a_constant_at_any_distance():
    data = one_way([1e9, 1e9 + 5], 20)
    texts = "g1 > 0; g1 < g2; 0 < g1 < g2; 2*g1 > g2"
    assert np.exp(log_bfs(data, texts)) == pytest.approx([2, 2, 4, 2, 1], rel=0.01)
    assert np.exp(log_bfs(data, "(g1, g2) > 0")) == pytest.approx([2, 1], rel=0.01)


def test_a_constant_too_far_for_one_data_set_fails_only_that_one():
    sets = [one_way([1, 1.5], 5), one_way([1, 1], 5, sd=1e-7)]
    data = {name: np.concatenate([each[name] for each in sets]) for name in "yg"}
    model = je.Anova(data | {"set": np.repeat(["a", "b"], 10)}, "y ~ g")
    found = je.compare(model, "g1 = g2; g1 > 0", by="set").values("log_bf")[:, 0]
    assert found[0] == pytest.approx(log_bfs(sets[0], "g1 = g2; g1 > 0")[0], abs=0.01)
    assert np.isnan(found[1])


def test_support_for_a_true_equality_grows_with_n():
    medians = []
    for size in (10, 100, 1000):
        data = one_way([0, 0] * 200, size)
        data |= {"set": np.arange(400 * size) // (2 * size), "g": np.arange(400 * size) // size % 2}
        series = je.compare(je.Anova(data, "y ~ g"), "g[0] = g[1]", by="set")
        medians.append(np.median(series.values("log_bf")[:, 0]))
    assert medians[0] > 0
    assert (np.diff(medians) > 0.7).all()


def factorial(drop=None):
    data = one_way([0, 0.4, 1, 0.2, 0.1, 1.4], [4, 9, 5, 7, 3, 6])
    cells = np.array([int(label[1]) - 1 for label in data["g"]])
    kept = cells != drop
    return data, {"y": data["y"][kept], "a": cells[kept] // 3, "b": cells[kept] % 3}


def test_margins_are_unweighted_means_of_cells():
    (flat, crossed), prior = factorial(), je.NormalPrior(0, 9, 1, 1)
    model = je.Anova(crossed, "y ~ a * b", prior)
    assert model.parameters[:2] == ["a[0]:b[0]", "a[0]:b[1]"]
    row = je.compare(model, "b[2] > b[0]")[0]
    truth = log_positive(anova_mixture(flat, prior), np.array([-1, 0, 1, -1, 0, 1]))
    assert_within_errors(row.log_fit, truth, row.log_fit_se, 1e-5)
    assert not row.prior_dependent


def test_an_empty_cell_is_refused_only_where_it_matters():
    flat, crossed = factorial(drop=4)
    model = je.Anova(crossed, "y ~ a * b")
    with pytest.raises(je.InputError, match=r"No row has a\[1\]:b\[1\]"):
        je.compare(model, "b[1] > b[0]")
    kept = np.array(flat["g"]) != "g5"
    expected = log_bfs({"y": flat["y"][kept], "g": np.array(flat["g"])[kept]}, "g3 > g1")[0]
    assert je.compare(model, "a[0]:b[2] > a[0]:b[0]")[0].log_bf == pytest.approx(expected, abs=1e-4)


def test_a_single_group():
    data, prior = one_way([0.4], 12), je.NormalPrior(0, 2, 1, 1)
    truth = log_positive(anova_mixture(data, prior), np.ones(1))
    for formula, name in (("y ~ g", "g1"), ("y ~ 1", "Intercept")):
        row = je.compare(je.Anova(data, formula, prior), f"{name} > 0")[0]
        assert_within_errors(row.log_fit, truth, row.log_fit_se, 1e-5)


@pytest.mark.parametrize(
    ("data", "formula", "message"),
    [
        ({"y": [0.1] * 6, "g": list("aabbcc")}, "y ~ g", "does not vary"),
        ({"y": [1, 2, 3], "g": list("abc")}, "y ~ g", "too few rows"),
        ({"y": [1, 2], "g": list("ab"), "h": list("ab")}, "y ~ g + h", r"g \* h.*Linear"),
        ({"y": [1, 2], "g": list("ab")}, "~ g", "outcome"),
        ({"y": [1, 2], "g": list("ab")}, "y ~ (1 | g)", "Multilevel"),
    ],
)
def test_refusals(data, formula, message):
    with pytest.raises(je.InputError, match=message):
        je.compare(je.Anova(data, formula), "a < b")


@pytest.mark.parametrize(
    "prior",
    [
        je.NormalPrior(variance=0),
        je.NormalPrior(mean="a"),
        je.NormalPrior(df=-1),
        je.NormalPrior(scale=float("inf")),
        je.NormalPrior(mean={"h": 1}),
        je.UniformPrior(3, 1),
        je.UniformPrior(5, 9),
        {"mean": 0},
    ],
)
def test_bad_priors_are_refused(prior):
    with pytest.raises(je.InputError, match="prior"):
        je.compare(je.Anova(one_way([0, 1], 5), "y ~ g", prior), "g1 < g2")


@pytest.mark.parametrize("method", ["auto", "count"])
def test_the_uniform_prior(method):
    data = {"y": [1, 1, 2, 4, 1, 3, 1, 2, 5], "g": list("aaaabbbbb")}
    model = je.Anova(data, "y ~ g", je.UniformPrior(1, 5, df=1, scale=2))
    y, grid = np.array(data["y"]), np.linspace(1, 5, 2001)
    squares = ((y[:4, None] - grid) ** 2).sum(0)[:, None] + ((y[4:, None] - grid) ** 2).sum(0)
    density = (2 + squares) ** -5.0
    edge = np.where(np.isin(np.arange(2001), [0, 2000]), 0.5, 1)
    density /= edge @ density @ edge
    fits = [
        edge @ (density * (np.sign(m) + 1) / 2) @ edge for m in (grid - grid[:, None], grid - 4)
    ]
    result = je.compare(model, "a < b; b > 4", method=method)
    for row, fit, complexity in zip(result, fits, (0.5, 0.25), strict=False):
        assert_within_errors(row.log_bf, np.log(fit / complexity), row.log_bf_se, 1e-4)
    if method == "auto":
        row = je.compare(model, "a = b")[0]
        equal = np.diag(density) @ edge / (grid[1] - grid[0])
        assert_within_errors(row.log_bf, np.log(equal * 4), row.log_bf_se, 1e-4)
    assert model.sample_posterior(1000).min() > 1


@pytest.mark.parametrize("method", ["auto", "count"])
def test_separate_variances(method, either_way):
    samples = stats.norm(0, 0.2).rvs(4, random_state=1), stats.norm(2, 5).rvs(9, random_state=2)
    data = {"y": np.concatenate(samples), "g": ["a"] * 4 + ["b"] * 9}
    model = je.Anova(data, "y ~ g", je.NormalPrior(1, 25, 2, 0.5), variances="separate")
    grid = np.linspace(-30, 30, 60_001)
    a, b = (
        stats.norm.pdf(grid, 1, 5) * (1 + ((y[:, None] - grid) ** 2).sum(0)) ** (-1 - len(y) / 2)
        for y in samples
    )
    below = integrate.cumulative_trapezoid(a, initial=0) / a.sum()
    row = je.compare(model, "a < b", method=method)[0]
    assert_within_errors(row.log_fit, np.log(below @ b / b.sum()), row.log_fit_se, 1e-4)


def test_separate_variances_with_a_shared_level():
    model = je.Anova(one_way([3, 3.5, 4], [4, 9, 6]), "y ~ g", variances="separate")
    auto, counted = (
        je.compare(model, "g1 < g2 & g3 > 1.1*g2", method=m)[0] for m in ("auto", "count")
    )
    assert_within_errors(auto.log_bf, counted.log_bf, np.hypot(auto.log_bf_se, counted.log_bf_se))


@pytest.mark.parametrize("gap", [0.5, -4.0])
def test_posterior_summaries(gap):
    data, prior = one_way([0, gap], 30), je.NormalPrior(0, 100, 1, 1)
    model = je.Anova(data, "y ~ g", prior)
    logs, means, _ = anova_mixture(data, prior)
    free = model.summary()["g[g1]"]
    assert_within_errors(free.mean, np.exp(logs) @ means[:, 0], free.sd / 200)
    assert free.lower < free.mean < free.upper
    ordered, equal = model.summary("g1 < g2"), model.summary("g1 = g2")
    assert ordered["g[g1]"].mean < ordered["g[g2]"].mean
    assert equal["g[g1]"].mean == pytest.approx(equal["g[g2]"].mean, abs=1e-5)
    for summary in (ordered, equal):  # equal sizes leave the grand mean alone
        middle = (summary["g[g1]"].mean + summary["g[g2]"].mean) / 2
        assert middle == pytest.approx(data["y"].mean(), abs=0.02)


def test_a_group_of_one_borrows_the_variance_of_the_others():
    data, prior = one_way([0, 0.5, 0.7], [6, 1, 5]), je.NormalPrior(0, 4, 1, 1)
    row = je.compare(je.Anova(data, "y ~ g", prior), "g2 > g1")[0]
    truth = log_positive(anova_mixture(data, prior), np.array([-1, 1, 0]))
    assert_within_errors(row.log_fit, truth, row.log_fit_se, 1e-5)


def test_an_order_is_unmoved_by_a_sign_far_from_the_data():
    data = one_way([1e9, 1e9 + 0.5, 1e9 + 1], 20)
    beside = je.compare(je.Anova(data, "y ~ g"), f"{chain(3)}; g1 > 0")[0]
    vague = je.compare(je.Anova(data, "y ~ g", je.NormalPrior(1e9, 1e8)), chain(3))[0]
    assert_within_errors(beside.log_bf, vague.log_bf, np.hypot(beside.log_bf_se, vague.log_bf_se))
    with pytest.raises(je.InputError, match="too small beside"):
        je.compare(je.Anova(data, "y ~ g", je.NormalPrior(variance=1)), "g1 > 0")
