"""Table 2 of Klugkist, Kato & Hoijtink (2005), and exact answers for larger ANOVAs."""

import numpy as np
import pytest
from support import DATA, assert_within_errors, reference

import jaxenc as je

CEREAL = reference("paper.json")["cereal"]
EXACT = [case for case in reference("exact.json") if case["model"] == "anova"]


def cereal(row, **options):
    model = je.Anova(DATA / "cereal.csv", CEREAL["formula"], je.NormalPrior(**row["prior"]))
    return je.compare(model, CEREAL["hypotheses"], baseline=None, **options)


@pytest.mark.parametrize("row", CEREAL["rows"])
def test_table_2(row):
    result = cereal(row)
    for got, fit, probability in zip(result, row["fit"], row["probability"], strict=True):
        assert got.complexity == pytest.approx(1 / 24)
        assert_within_errors(got.log_fit, np.log(fit), got.log_fit_se, slack=1e-4)
        assert got.probability == pytest.approx(probability, rel=1e-3)
    assert [got.probability for got in result] == pytest.approx(row["printed"], abs=0.0014)


@pytest.mark.parametrize("row", CEREAL["rows"])
def test_table_2_by_counting(row, either_way):
    result = cereal(row, method="count", draws=3_000_000)
    for got, fit, probability in zip(result[:2], row["fit"], row["probability"], strict=False):
        assert_within_errors(got.log_complexity, -np.log(24), got.log_complexity_se)
        assert_within_errors(got.log_fit, np.log(fit), got.log_fit_se)
        assert_within_errors(got.probability, probability, got.probability_se)


@pytest.mark.parametrize("case", EXACT, ids=lambda case: case["name"])
def test_exact_log_masses(case):
    groups = case["groups"]
    data = {"y": sum(groups.values(), []), "g": [g for g in groups for _ in groups[g]]}  # noqa: RUF017
    model = je.Anova(data, "y ~ g", je.NormalPrior(**case["prior"]))
    result = je.compare(model, [each["text"] for each in case["hypotheses"]])
    for got, want in zip(result, case["hypotheses"], strict=False):
        assert_within_errors(got.log_fit, want["log_fit"], got.log_fit_se, slack=1e-4)
        assert_within_errors(
            got.log_complexity, want["log_complexity"], got.log_complexity_se, 1e-4
        )
        assert got.precision_met
