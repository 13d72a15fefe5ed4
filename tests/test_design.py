"""Coefficients and margins are checked against statsmodels' predictions on a balanced grid."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

from jaxenc import InputError
from jaxenc.data.design import build_design
from jaxenc.data.formula import parse_formula
from jaxenc.data.rows import load_rows

LEVELS = {"a": ["p", "q", "r"], "b": ["u", "v"], "c": ["k", "l", "m"]}


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    factors = {name: rng.choice(levels, 200) for name, levels in LEVELS.items()}
    return pd.DataFrame(factors | {name: rng.normal(3, 2, 200) for name in "xzy"})


def design_of(right, data, **options):
    formula = parse_formula(f"y ~ {right}")
    rows = load_rows(data, numbers=["y"], factors=formula.factors, either=formula.columns)
    return build_design(formula.terms, formula.intercept, rows, **options)


def forms(design):
    width = len(design.names)
    named = {name: {i: 1.0} for i, name in enumerate(design.names) if name} | design.margins
    return {name: np.array([w.get(i, 0.0) for i in range(width)]) for name, w in named.items()}


def estimates(design, data):
    fitted = np.linalg.lstsq(design.matrix, data["y"])[0]
    return {name: form @ fitted for name, form in forms(design).items()}


def printed(names):
    return [":".join(c if level is None else f"{c}[{level}]" for c, level in n) for n in names if n]


@pytest.mark.parametrize(
    ("right", "names", "margins"),
    [
        ("x + z", "Intercept x z", ""),
        ("x:b", "Intercept x:b[u] x:b[v]", "x"),
        ("b * x", "b[u] b[v] x:b[u] x:b[v]", "x"),
        ("x + b + a", "b[u] b[v] x", "a[p] a[q] a[r]"),
        ("0 + x", "x", ""),
    ],
)
def test_names(right, names, margins, data):
    design = design_of(right, data)
    assert (printed(design.names), printed(design.margins)) == (names.split(), margins.split())


@pytest.mark.parametrize(
    "right",
    [
        "a + x",
        "a*b + x",
        "a + b + c + x",
        "a*x + z",
        "a + x:b",
        "a*b + c*b + x*c + x:a",
        "a + c*b*x",
    ],
)
def test_levels_are_adjusted_means_and_slopes_are_their_own(right, data):
    fit = smf.ols(f"y ~ {right}", data).fit()
    grid = pd.DataFrame(product(*LEVELS.values()), columns=list(LEVELS))
    grid = grid.assign(x=data["x"].mean(), z=data["z"].mean())
    design = design_of(right, data)
    assert design.matrix.shape[1] == fit.df_model + 1
    for name, estimate in estimates(design, data).items():
        cells, slope = grid, None
        for column, level in name:
            if level is None:
                slope = column
            else:
                cells = cells[cells[column] == level]
        expected = fit.predict(cells).mean()
        if slope:
            expected = fit.predict(cells.assign(**{slope: cells[slope] + 1})).mean() - expected
        assert estimate == pytest.approx(expected, abs=1e-9), name


def test_an_exchangeable_prior_does_not_know_which_level_comes_first(data):
    def prior_covariance(frame):
        matrix = design_of("a + c*b + x*c", frame).matrix
        return matrix @ matrix.T

    renamed = data.replace({"k": "zz", "u": "w", "p": "s"})
    np.testing.assert_allclose(prior_covariance(renamed), prior_covariance(data), atol=1e-9)


@pytest.mark.parametrize("right", ["x + z", "a * x", "x:a", "x * z"])
def test_standardizing_keeps_the_model(right, data):
    design = design_of(right, data, standardize=True)
    fitted = design.matrix @ np.linalg.lstsq(design.matrix, data["y"])[0]
    np.testing.assert_allclose(fitted, smf.ols(f"y ~ {right}", data).fit().fittedvalues)
    if right != "x * z":
        slope = (("x", None),)
        plain = estimates(design_of(right, data), data)[slope]
        assert estimates(design, data)[slope] == pytest.approx(plain * data["x"].std())


def test_a_huge_offset_in_a_covariate_changes_nothing(data):
    shifted = data.assign(x=data["x"] + 1e9)
    expected = estimates(design_of("a * x", data), data)
    assert estimates(design_of("a * x", shifted), data) == pytest.approx(expected, abs=1e-6)
    assert design_of("x + z", shifted).coefficients.spreads[1] == pytest.approx(data["x"].std())


@pytest.mark.parametrize(
    ("right", "change", "message"),
    [
        ("a + x + z + w", lambda d: d.assign(w=2 * d.x - d.z), "of 'x', 'z', 'w' are collinear"),
        ("z + x + w", lambda d: d.assign(w=d.x + 1e9), "'x', 'w' are collinear"),
        ("a + x + w", lambda d: d.assign(w=d.a.str.upper()), "of 'a', 'w' are collinear"),
        ("a + w", lambda d: d.assign(w=7.0), "'w' is 7 in every row"),
        ("a * b", lambda d: d[(d.a != "q") | (d.b != "v")], r"No row has a\[q\]:b\[v\]"),
        ("x * z", lambda d: d[:3], "4 coefficients.*3 complete rows"),
        ("0", lambda d: d, "no predictor"),
    ],
)
def test_designs_that_cannot_be_estimated_are_refused(right, change, message, data):
    with pytest.raises(InputError, match=message):
        design_of(right, change(data))
