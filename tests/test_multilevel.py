"""The multilevel model on the host: statistics, default priors, batches and refusals."""

import jax
import numpy as np
import pytest
from multilevel_cases import growth
from support import DATA

import jaxenc as je
from jaxenc.batch import size_of, take

GROWTH = "y ~ t:arm + (1 + t | id)"


def encompassing(model, statistics=None):
    return model.encompass((), model.statistics if statistics is None else statistics, model.prior)


def only(data, rows):
    return {name: column[rows] for name, column in data.items()}


def assert_same_analysis(model, batch, item, rows):
    own = je.Multilevel(rows, GROWTH)
    own.coefficients = model.coefficients  # the spread of t is that of all the model's rows
    alone, together = (
        (found.settings, found.posterior.centre, found.posterior.scale)
        for found in (encompassing(own), take(batch, [item]))
    )
    for leaves in zip(jax.tree.leaves(together), jax.tree.leaves(alone), strict=True):
        np.testing.assert_allclose(*leaves, rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize("regular", [True, False])
def test_default_scales_are_the_reml_estimates_of_statsmodels(regular):
    import pandas as pd
    from statsmodels.formula.api import mixedlm

    data = growth(2, subjects=90, deviations=(1.5, 0.8, 1.0), regular=regular)
    model = je.Multilevel(data, "y ~ t + x + (1 + t + x | id)")
    frame = pd.DataFrame(data)
    fit = mixedlm("y ~ t + x", frame, groups="id", re_formula="~ t + x").fit(method="bfgs")
    settings = encompassing(model).settings
    np.testing.assert_allclose(settings["scale"][0], fit.scale, rtol=1e-3)
    np.testing.assert_allclose(settings["random_scale"][0], fit.cov_re, atol=3e-3)
    np.testing.assert_allclose(model.statistics.estimates()[0][0], fit.fe_params, atol=1e-4)
    assert settings["df"] == settings["random_df"] == 1
    assert model.random_effects == ["Intercept", "t", "x"]


def test_a_variance_estimated_at_zero_gets_its_standard_error_as_scale():
    model = je.Multilevel(DATA / "dyestuff2.csv", "Yield ~ 1 + (1 | Batch)")
    settings, outcome = encompassing(model).settings, model.rows["Yield"]
    np.testing.assert_allclose(settings["scale"], outcome.var(ddof=1), rtol=0.01)
    np.testing.assert_allclose(settings["random_scale"][0], settings["scale"][0] / 5 / np.sqrt(3))


@pytest.mark.parametrize(
    ("shift", "factor", "t_shift", "t_factor"),
    [(1e9, 1, 0, 1), (0, 1e-9, 0, 1), (0, 1, 2000, 1), (0, 1e6, 0, 1e-7), (0, 1, 1e9, 1)],
)
def test_units_and_origins_change_no_estimate(shift, factor, t_shift, t_factor):
    data, formula = growth(3), "y ~ arm * t + (1 + t | id)"
    moved = data | {"y": data["y"] * factor + shift, "t": data["t"] * t_factor + t_shift}
    plain, other = (encompassing(je.Multilevel(each, formula)) for each in (data, moved))
    unit = factor / t_factor
    for field in ("centre", "scale"):
        slopes = [getattr(each.posterior, field)[0, 3:] for each in (plain, other)]
        np.testing.assert_allclose(slopes[1] / unit, slopes[0], rtol=1e-5)
    np.testing.assert_allclose(other.settings["scale"] / factor**2, plain.settings["scale"], 1e-5)


def test_groups_of_rows_are_analysed_as_they_would_be_alone():
    data = growth(4, subjects=60)
    groups = np.where(data["id"] < 57, data["id"] // 3 % 2, -1)
    groups[data["id"] == 0] = 2  # one subject is too few
    model = je.Multilevel(data, GROWTH)
    batch = encompassing(model, model.statistics_by(groups, 4))
    for group in (0, 1):
        assert_same_analysis(model, batch, group, only(data, groups == group))
    assert np.isnan(batch.posterior.centre).any(axis=1).tolist() == [False, False, True, True]


def test_running_statistics_follow_the_subjects_in_their_order_of_arrival():
    data = only(growth(5), slice(None, None, -1))
    model = je.Multilevel(data, GROWTH)
    sizes, statistics = model.running_statistics()
    assert sizes.tolist() == [np.sum(data["id"] >= 23 - k) for k in range(24)]
    batch = encompassing(model, statistics)
    assert np.isnan(batch.posterior.centre[:2]).all()
    assert_same_analysis(model, batch, 11, only(data, data["id"] >= 12))
    assert_same_analysis(model, batch, 23, data)


def test_a_mask_drops_rows_whatever_they_hold():
    data, rng = growth(6, drop_out=0), np.random.default_rng(0)
    model = je.Multilevel(data, GROWTH)
    observed = rng.random((3, model.n)) < 0.7
    statistics = model.statistics_for(np.where(observed, data["y"], np.nan), observed)
    assert size_of(statistics) == 3
    batch = encompassing(model, statistics)
    for item, rows in enumerate(observed):
        assert_same_analysis(model, batch, item, only(data, rows))


def test_subjects_with_one_measurement_are_kept_and_missing_values_counted():
    data = growth(7, drop_out=0.4)
    assert np.sum(np.bincount(data["id"]) == 1) > 3
    data["y"][1] = np.nan
    model = je.Multilevel(data, GROWTH)
    assert (model.n, model.dropped, model.subjects) == (len(data["y"]) - 1, 1, 24)
    assert model.statistics.data.subjects.count.sum() == 24


FULL = growth(8, drop_out=0)


@pytest.mark.parametrize(
    ("data", "formula", "message"),
    [
        (FULL, "y ~ t", "needs an outcome and a random term"),
        (FULL, "~ t + (1 | id)", "needs an outcome"),
        (only(FULL, FULL["id"] == 0), "y ~ t + (1 | id)", "'id' has 1 level"),
        (only(FULL, FULL["id"] < 2), "y ~ t + (1 + t | id)", "at least 3"),
        (FULL | {"y": 0 * FULL["t"] + 7}, GROWTH, "'y' is constant"),
        (FULL | {"y": 3 * FULL["t"] + 1e9}, GROWTH, "follows exactly"),
        (FULL | {"y": np.sin(FULL["id"])}, "y ~ t + (1 | id)", "no residual variance"),
        (FULL | {"y": np.sin(FULL["id"]) + FULL["t"]}, "y ~ t + (1 | id)", "no residual variance"),
        (only(FULL, FULL["t"] == 0), "y ~ arm + (1 | id)", "cannot tell the variances apart"),
        (only(FULL, FULL["t"] < 2), "y ~ t + (1 + t | id)", "cannot tell the variances apart"),
        (FULL, "y ~ t + (1 + arm | id)", "must vary within"),
        (FULL, "y ~ t + arm + (1 | arm)", "leaves nothing for a random effect"),
        (FULL | {"u": 2 * FULL["t"]}, "y ~ t + (1 + t + u | id)", "collinear"),
        (FULL, "y ~ t + (1 + C(id) | arm)", "24 random effects"),
    ],
)
def test_models_that_the_data_cannot_support_are_refused(data, formula, message):
    with pytest.raises(je.InputError, match=message):
        je.Multilevel(data, formula)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"df": 0}, "df is 0"),
        ({"scale": "wide"}, "scale is 'wide'"),
        ({"random_df": -1}, "random_df is -1"),
        ({"random_scale": [1, 2, 3]}, "2 x 2 matrix.*Intercept, t"),
        ({"random_scale": [[1, 0], [0]]}, "must be a finite number"),
        ({"random_scale": [[1, np.nan], [np.nan, 1]]}, "must be a finite number"),
        ({"random_scale": [[1, 2], [2, 1]]}, "positive definite"),
        ({"random_scale": [[1, 0.5], [0, 1]]}, "symmetric"),
        ({"random_scale": 0}, "positive definite"),
        ({"mean": {"arm": 0}}, "Intercept, t:arm"),
    ],
)
def test_unusable_priors_are_refused(fields, message):
    with pytest.raises(je.InputError, match=message):
        encompassing(je.Multilevel(FULL, GROWTH, je.MultilevelPrior(**fields)))


def test_the_prior_of_another_model_is_refused():
    with pytest.raises(je.InputError, match="takes a MultilevelPrior"):
        je.Multilevel(FULL, GROWTH, je.NormalPrior())


def test_an_improper_posterior_is_refused_and_the_offered_fix_works():
    # Only one subject says anything of the slope in x.
    data = FULL | {"x": FULL["x"] * (FULL["id"] < 1)}
    formula = "y ~ t + (1 + t + x | id)"
    with pytest.raises(je.InputError, match="Set random_df to 3"):
        encompassing(je.Multilevel(data, formula))
    proper = encompassing(je.Multilevel(data, formula, je.MultilevelPrior(random_df=3)))
    assert np.isfinite(proper.posterior.centre).all()


@pytest.mark.parametrize(("short", "full"), [(2, [[2, 0], [0, 2]]), ([2, 3], [[2, 0], [0, 3]])])
def test_random_scale_may_be_a_number_or_a_diagonal(short, full):
    model = je.Multilevel(FULL, GROWTH, je.MultilevelPrior(random_scale=short))
    assert encompassing(model).settings["random_scale"].tolist() == [full]
