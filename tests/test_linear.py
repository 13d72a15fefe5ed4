import numpy as np
import pytest
from exact_answers import indicators, log_density_at_zero, log_positive, mixture, one_way
from scipy import stats
from support import assert_within_errors

import jaxenc as je

PRIOR = je.NormalPrior(0.5, 4, 2, 1)


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(1)
    columns = one_way([0, 0.3, 0.8], [12, 9, 14])
    x1, x2 = 10 + rng.normal(size=35), 5 * rng.normal(size=35)
    extra = {"x1": x1, "x2": x2 + x1, "h": rng.choice(list("uvw"), 35)}
    return columns | extra | {"y": columns["y"] + 0.3 * x1 - 0.02 * x2 - 3}


def log_bfs(data, formula, texts, **options):
    return [row.log_bf for row in je.compare(je.Linear(data, formula, **options), texts)]


@pytest.mark.parametrize("method", ["auto", "count"])
def test_ancova_against_a_dense_computation(data, method):
    centred = [data[name] - data[name].mean() for name in ("x1", "x2")]
    design = np.column_stack([indicators(data["g"]), *centred])
    truth = mixture(data["y"], design, np.full(5, 0.5), 4 * np.eye(5), 2, 1)
    model = je.Linear(data, "y ~ g + x1 + x2", PRIOR)
    result = je.compare(model, "g3 > g1; x1 > x2", method=method)
    for row, contrast in zip(result, ([-1, 0, 1, 0, 0], [0, 0, 0, 1, -1]), strict=False):
        assert_within_errors(
            row.log_fit, log_positive(truth, np.array(contrast)), row.log_fit_se, 1e-5
        )
    row = je.compare(model, "x2 = 0")[0]
    assert_within_errors(
        row.log_fit, log_density_at_zero(truth, np.eye(5)[4]), row.log_fit_se, 1e-5
    )


@pytest.mark.parametrize("prior", [PRIOR, None])
def test_one_factor_is_an_anova(data, prior):
    texts = "g1 < g2 < g3; g1 = g2; g3 - g2 > g2 - g1"
    linear, anova = (
        je.compare(kind(data, "y ~ g", prior), texts) for kind in (je.Linear, je.Anova)
    )
    assert linear.prior == pytest.approx(anova.prior)
    for a, b in zip(linear, anova, strict=True):
        assert_within_errors(a.log_bf, b.log_bf, np.hypot(a.log_bf_se, b.log_bf_se))


def test_no_level_comes_first(data):
    swapped = data | {"h": [{"u": "z", "v": "v", "w": "a"}[level] for level in data["h"]]}
    swapped["g"] = [level.replace("g1", "g9") for level in data["g"]]
    expected = log_bfs(data, "y ~ g + h + x1", "u < w; u = v; g1 < g2")
    assert log_bfs(swapped, "y ~ g + h + x1", "z < a; z = v; g9 < g2") == pytest.approx(
        expected, abs=1e-3
    )


@pytest.mark.parametrize("formula", ["y ~ x1 + x2", "y ~ g + x1 + x2"])
@pytest.mark.parametrize(("factor", "shift"), [(1e-6, 0), (1e3, 1e11)])
def test_units_of_a_covariate_change_nothing(data, formula, factor, shift):
    moved = data | {"x1": data["x1"] * factor + shift}
    expected = log_bfs(data, formula, "x1 > 0; x1 = 0; x1 > x2")
    got = log_bfs(moved, formula, f"x1 > 0; x1 = 0; {factor}*x1 > x2")
    assert got == pytest.approx(expected, abs=2e-3)


def test_a_slope_has_complexity_one_half(data):
    assert je.compare(je.Linear(data, "y ~ x1 + x2"), "x1 > 0")[0].complexity == pytest.approx(0.5)


def test_standardised_coefficients(data):
    model = je.Linear(data, "y ~ x1", je.NormalPrior(0, 100), standardize=True)
    slope = model.summary()["x1"]
    assert_within_errors(slope.mean, np.corrcoef(data["y"], data["x1"])[0, 1], slope.sd / 200, 1e-3)


def test_samples_have_a_column_for_each_name(data):
    model = je.Linear(data, "y ~ g + h")
    assert model.sample_posterior(10).shape == (10, len(model.parameters))


def test_refusals(data):
    with pytest.raises(je.InputError, match=r"'x1'.*'twice'.*collinear"):
        je.Linear(data | {"twice": 2 * data["x1"]}, "y ~ x1 + twice")
    with pytest.raises(je.InputError, match="fits the outcome exactly"):
        je.compare(je.Linear(data | {"y": 3 * data["x1"] + 1}, "y ~ x1"), "x1 > 0")


def test_a_collinear_covariate_does_not_pin_down_a_slope():
    rng = np.random.default_rng(0)
    x, noise, y = rng.normal(size=(3, 100))
    matrix = np.column_stack([np.ones(100), x, x + 0.05 * noise])
    estimates, (squares,), *_ = np.linalg.lstsq(matrix, y)
    error = np.sqrt(squares / 97 * np.linalg.inv(matrix.T @ matrix)[1, 1])
    y += (2 * error - estimates[1]) * x
    model = je.Linear({"y": y, "x": x, "z": matrix[:, 2]}, "y ~ x + z")
    assert model.sample_posterior(20_000)[:, 1].std() == pytest.approx(error, rel=0.04)
    # Centred on 0, the slope's own prior can only weaken what the t test says.
    assert je.compare(model, "x < 0")[0].fit > stats.t.cdf(-2, 97)
