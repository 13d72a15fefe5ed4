"""Groups, grids of priors and accumulating evidence each give what `compare` gives."""

import json

import numpy as np
import pytest
from exact_answers import chain, one_way
from support import DATA, assert_within_errors, reference

import jaxenc as je

TEXTS = f"{chain(3)}; g1 = g2"


def subset(data, kept):
    return {name: np.asarray(column)[kept] for name, column in data.items()}


def assert_same(got, expected):
    for a, b in zip(got, expected, strict=True):
        assert_within_errors(a.log_bf, b.log_bf, np.hypot(a.log_bf_se, b.log_bf_se), 1e-9)


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    columns = subset(one_way([0, 0.5, 1], 40), rng.permutation(120))
    return columns | {"gene": rng.choice(["p", "q", "r"], 120), "x": rng.normal(size=120)}


def test_by_group(data):
    series = je.compare(je.Anova(data, "y ~ g"), TEXTS, by="gene", baseline="complement")
    for gene in "pqr":
        alone = je.Anova(subset(data, data["gene"] == gene), "y ~ g")
        expected = je.compare(alone, TEXTS, baseline="complement")
        assert_same(series[gene], expected)
        assert (series[gene].n, series[gene].prior) == (expected.n, pytest.approx(expected.prior))
    rows = json.loads(json.dumps(series.to_dict(), allow_nan=False))["rows"]
    assert [(row["gene"], row["name"]) for row in rows[2:4]] == [("p", "Hc"), ("q", "H1")]


def test_by_group_in_a_regression(data):
    prior, texts = je.NormalPrior(0, 4), "x > 0; x = 0"
    series = je.compare(je.Linear(data, "y ~ x", prior), texts, by="gene")
    alone = je.Linear(subset(data, data["gene"] == "q"), "y ~ x", prior)
    assert_same(series["q"], je.compare(alone, texts))


def test_a_degenerate_group_is_counted_and_spoils_no_other(data):
    broken = data | {"y": np.where(data["gene"] == "p", 1.0, data["y"])}
    series = je.compare(je.Anova(broken, "y ~ g"), TEXTS, by="gene")
    assert series["p"][0].log_bf is None
    assert "1 of 3" in series.notices[-1]
    assert_same(series["q"], je.compare(je.Anova(data, "y ~ g"), TEXTS, by="gene")["q"])


def test_thousands_of_groups():
    rng = np.random.default_rng(0)
    genes, doses = np.divmod(np.arange(1500 * 12), 12)
    data = {"gene": genes, "dose": doses // 3, "y": rng.normal(size=18_000)}
    data["y"] += rng.normal(size=1500)[genes] ** 3 * data["dose"]
    text = "dose[0] < dose[1] < dose[2] < dose[3]"
    series = je.compare(je.Anova(data, "y ~ dose"), text, by="gene")
    assert series.values("precision_met").all()
    for gene in range(0, 1500, 15):
        assert_same(
            series[gene], je.compare(je.Anova(subset(data, genes == gene), "y ~ dose"), text)
        )


@pytest.mark.parametrize(
    ("kind", "formula", "texts", "prior"),
    [
        (je.Anova, "y ~ g", TEXTS, None),
        (je.Anova, "y ~ g", "g1 > 0 & g2 < g3", None),
        (je.Linear, "y ~ x", "x > 0", je.NormalPrior(0, 1)),
    ],
)
def test_accumulating_evidence(data, kind, formula, texts, prior):
    series = je.accumulate(kind(data, formula, prior), texts)
    assert series.keys["step"][-1] == len(series) == 120
    assert series[0][0].log_bf is None
    for rows in (15, 60, 120):
        alone = kind(subset(data, slice(rows)), formula, prior)
        assert_same(series[rows - 1], je.compare(alone, texts))


def test_sensitivity_gives_table_2():
    cereal = reference("paper.json")["cereal"]
    priors = [je.NormalPrior(**row["prior"]) for row in cereal["rows"]]
    model = je.Anova(DATA / "cereal.csv", cereal["formula"])
    series = je.sensitivity(model, cereal["hypotheses"], priors, baseline=None)
    expected = [row["probability"] for row in cereal["rows"]]
    assert series.values("probability") == pytest.approx(np.array(expected), rel=0.01)
    assert series.keys["variance"] == [11.8, 25, 500, 1000]


def test_the_default_grid_shows_lindleys_paradox(data):
    order, equality, _ = je.sensitivity(je.Anova(data, "y ~ g"), TEXTS).values("log_bf").T
    assert np.ptp(order) < 0.05
    assert (np.diff(equality) > 0).all()


def test_a_grid_of_fields(data):
    model = je.Anova(data, "y ~ g")
    series = je.sensitivity(model, TEXTS, {"mean": [0.5, 40], "df": [1, 5]})
    assert list(zip(series.keys["mean"], series.keys["df"], strict=True))[1:3] == [
        (0.5, 5),
        (40, 1),
    ]
    for item, prior in ((1, je.NormalPrior(0.5, df=5)), (2, je.NormalPrior(40))):
        assert_same(series[item], je.compare(je.Anova(data, "y ~ g", prior), TEXTS))
    with pytest.raises(je.InputError, match="Did you mean variance"):
        je.sensitivity(model, TEXTS, {"varience": [1]})


def test_a_degenerate_first_step_does_not_make_an_order_prior_dependent(data):
    series = je.accumulate(je.Anova(data, "y ~ g"), TEXTS)
    assert series[0][0].log_bf is None
    assert [row.prior_dependent for row in series[-1]] == [False, True, False]
