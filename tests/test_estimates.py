"""bain's Bayes factor, from estimates and from statsmodels."""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy.stats import norm
from support import assert_within_errors, unshipped

import jaxenc as je


def test_bains_examples():
    for case in json.loads(unshipped("reference/estimates.json").read_text()):
        model = je.Estimates(
            *(case[key] for key in ("estimates", "covariance", "n", "joint", "fraction"))
        )
        result = je.compare(model, case["hypotheses"], baseline="complement").to_dict()
        assert result["prior"]["J"] == case["J"], case["name"]
        rows = result["hypotheses"]
        for field in ("bf", "bf_complement"):
            for row, truth in zip(rows, np.atleast_1d(case[field]), strict=False):
                assert row["precision_met"], case["name"]
                error = row[f"log_{field}_se"]
                assert_within_errors(row[f"log_{field}"], np.log(truth), error, 0.002)
        for field in ("fit", "complexity"):
            truth = case.get(f"complement_{field}")
            if truth and truth > 1e-4:  # the reference is 1 minus a sum
                row = rows[-1]
                assert row["name"] == "Hc"
                assert_within_errors(
                    row[f"log_{field}"], np.log(truth), row[f"log_{field}_se"], 0.002
                )


@pytest.mark.parametrize("fraction", [1, 3])
def test_one_estimate_in_closed_form(fraction):
    model = je.Estimates({"x.1": 2.5}, 0.09, 40, fraction=fraction)
    result = je.compare(model, "x.1 = 2; x.1 > 2; 1 < x.1 < 3")
    posterior, prior = norm(2.5, 0.3), norm(2, 0.3 * np.sqrt(40 / (2 * fraction)))
    truths = [
        posterior.pdf(2) / prior.pdf(2),
        posterior.sf(2) / 0.5,
        (posterior.cdf(3) - posterior.cdf(1)) / (prior.cdf(3) - prior.cdf(1)),
    ]
    for index, truth in enumerate(truths):
        assert_within_errors(result[index].log_bf, np.log(truth), result[index].log_bf_se, 1e-4)


def test_groups_pool_their_information_on_joint_parameters():
    first, second = np.array([[2.0, 0.3], [0.3, 1.0]]), np.array([[1.0, -0.2], [-0.2, 0.5]])
    model = je.Estimates({"a": 1, "b": 2, "slope": 0}, [first, second], [10, 30], joint=1)
    information = np.zeros((2, 3, 3))
    information[0][np.ix_([0, 2], [0, 2])] = np.linalg.inv(first)
    information[1][np.ix_([1, 2], [1, 2])] = np.linalg.inv(second)
    prior = np.linalg.inv(information[0] / 20 + information[1] / 60)
    posterior = np.linalg.inv(information.sum(axis=0))
    sd = [np.sqrt(matrix[0, 0] + matrix[1, 1] - 2 * matrix[0, 1]) for matrix in (posterior, prior)]
    truth = norm.logpdf(0, -1, sd[0]) - norm.logpdf(0, 0, sd[1])
    assert je.compare(model, "a = b")[0].log_bf == pytest.approx(truth, abs=1e-6)
    assert model.n == 40
    assert model.sample_posterior(100).shape == (100, 3)


def test_a_labelled_covariance_is_matched_by_name():
    frame = pd.DataFrame([[4.0, 0], [0, 1.0]], index=["b", "a"], columns=["b", "a"])
    model = je.Estimates(pd.Series({"a": 1.0, "b": 0.0}), frame, 20)
    assert je.compare(model, "a > 0")[0].fit == pytest.approx(norm.cdf(1), abs=1e-4)


@pytest.mark.parametrize(
    ("covariance", "n", "hypotheses", "reason"),
    [
        (np.eye(2), 20, "a = 0; a > 2", "no such point"),
        (np.eye(2), 20, "a*b > 0", "not linear"),
        (np.eye(3), 20, "a > b", "2 estimates"),
        ([1.0, 2.0], 20, "a > b", "np.diag"),
        (np.eye(2), [10, 10], "a > b", "list of 2"),
        (np.ones((2, 2)), 20, "a > b", "positive definite"),
        ([[1, 0.5], [0, 1]], 20, "a > b", "symmetric"),
        ([[1, 0], [0, np.nan]], 20, "a > b", "finite"),
        (np.eye(2), 0, "a > b", "n is 0"),
    ],
)
def test_refusals(covariance, n, hypotheses, reason):
    with pytest.raises(je.InputError, match=reason):
        je.compare(je.Estimates({"a": 1, "b": 2}, covariance, n), hypotheses)


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    g, x = rng.integers(3, size=300), rng.normal(1, size=300)
    eta = 0.2 * g + 0.3 * x - 0.5
    return pd.DataFrame(
        {
            "g": np.array(["lo", "mid: 5", "top"])[g],
            "x": x,
            "age (y)": rng.uniform(20, 60, 300),
            "yes": rng.binomial(1, 1 / (1 + np.exp(-eta))),
            "visits": rng.poisson(np.exp(eta)),
            "time": rng.exponential(np.exp(-eta)),
            "seen": rng.binomial(1, 0.7, 300),
        }
    )


FITS = {
    "logistic": lambda rhs, data: smf.logit(f"yes ~ {rhs}", data).fit(disp=0),
    "poisson": lambda rhs, data: smf.glm(
        f"visits ~ {rhs}", data, family=sm.families.Poisson()
    ).fit(),
    "cox": lambda rhs, data: smf.phreg(f"time ~ {rhs}", data, status=data["seen"]).fit(),
}


@pytest.mark.parametrize("kind", FITS)
def test_statsmodels_results(frame, kind):
    fit = FITS[kind]("x + C(g)", frame)
    model = je.Estimates.from_statsmodels(fit)
    assert model.n == (frame["seen"].sum() if kind == "cox" else 300)
    z = np.asarray(fit.tvalues)[-1]
    assert je.compare(model, "x > 0")[0].bf == pytest.approx(2 * norm.cdf(z), rel=1e-3)
    level, contrast = (je.compare(model, text)[0] for text in ("top = lo", "g[T.top] = 0"))
    assert level.log_bf == pytest.approx(contrast.log_bf, abs=1e-6)

    other = je.Estimates.from_statsmodels(FITS[kind]("x + C(g, Treatment('top'))", frame))
    for text in ("g[lo] < g[mid: 5] < g[top]", "g[lo] > 0"):
        one, two = (je.compare(each, text)[0] for each in (model, other))
        assert_within_errors(one.log_bf, two.log_bf, np.hypot(one.log_bf_se, two.log_bf_se), 1e-4)


def test_patsy_names(frame):
    fit = smf.ols("time ~ C(g)*x + Q('age (y)') + np.exp(x)", frame).fit()
    model = je.Estimates.from_statsmodels(fit)
    assert {"g[T.mid: 5]:x", "`age (y)`", "`np.exp(x)`", "Intercept"} <= set(model.parameters)
    with pytest.raises(je.InputError, match=r"g\[T.top\]"):
        je.compare(model, "g[top] > 0")
    with pytest.raises(je.InputError, match="fit"):
        je.Estimates.from_statsmodels(fit.model)
