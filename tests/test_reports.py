import csv
import io
import math
import re
import shutil
import string
import subprocess
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pytest
from markdown_it import MarkdownIt
from support import DATA

import jaxenc as je
from jaxenc.comparison.result import Comparison, Row
from jaxenc.reports import digits, export, plots, text

ORDER = "design[1] < design[2] < design[3] < design[4]"
LABELS = [
    "[bold red]x[/]",
    "<script>alert(1)</script> &amp;",
    r"\input{secret} $x_1^2$ 50% #1 ~",
    "a | b *c* `d` [e](f) _g_",
    "=1+1",
    "@SUM(A1)",
    "- item",
]


def row(name="H1", bf=6.0, complexity=0.1, error=0.004, **fields):
    log_bf = fields.pop("log_bf", math.log(bf))
    values = {
        "log_complexity": math.log(complexity),
        "log_fit": log_bf + math.log(complexity),
        "log_bf": log_bf,
        "log_bf_complement": log_bf + 1,
        "probability": 0.5,
    }
    errors = {f"{field}_se": error for field in values}
    usual = Row(
        name,
        "a > b",
        **values,
        **errors,
        method="count",
        draws=1000,
        precision_met=True,
        bounds={},
        prior_dependent=False,
        has_equality=False,
    )
    return replace(usual, **fields)


def result(*rows, **fields):
    return Comparison("anova", 19, 2, {"variance": 11.8, "level_variance": 0.0}, 0, rows, **fields)


@pytest.mark.parametrize(
    ("value", "error", "bound", "written"),
    [
        (7.05963, 0.005, None, "7.06"),
        (7.05963, 0.05, None, "7.1"),
        (7.05963, 1e-9, None, "7.060"),
        (9.9996, 0.005, None, "10.0"),
        (12345.6, 0.005, None, "12350"),
        (1.28e-6, 0.2, None, "1.3e-06"),
        (3.2e-50, 4.0, None, "~3e-50"),
        (24, 0.0, None, "24"),
        (100, 0.0, None, "100"),
        (0.00701, 1.0, "upper", "<0.0071"),
        (1290, 1.0, "lower", ">1200"),
    ],
)
def test_digits_go_as_far_as_the_error_supports(value, error, bound, written):
    assert digits.from_log(math.log(value), error, bound) == written


def test_probabilities_never_claim_certainty():
    assert [digits.probability(p, 0.0) for p in (0, 1)] == ["<0.0001", ">0.9999"]
    assert digits.probability(0.85813, 0.003) == "0.858"


def test_estimates_keep_their_digits_in_any_units():
    assert digits.estimate(1e9 + 14.6123, 0.02) == "1000000014.61"
    assert digits.estimate(14.6123e-9, 0.02e-9) == "1.461e-08"
    assert digits.estimate(146123.0, 200) == "146100"


def test_a_report_explains_itself():
    report = str(result(row(), notices=("Mind the gap.",)))
    for part in ("n = 19 (2 rows dropped", "variance = 11.8\n", "1/c_q", "1/d_q", "Mind the gap."):
        assert part in report


@pytest.mark.parametrize(
    ("bf", "sentence"),
    [
        (2.9, "H1 over the unconstrained model by a factor of 2.90: evidence not worth"),
        (3.1, "3.10: positive evidence"),
        (21, ": strong evidence"),
        (1 / 200, "the unconstrained model over H1 by a factor of 200.0: very strong evidence"),
    ],
)
def test_evidence_is_put_into_words(bf, sentence):
    assert sentence in str(result(row(bf=bf, complexity=0.001)))


def test_the_ceiling_is_given_only_when_it_is_near():
    assert "ceiling, 1/complexity = 24.0" in str(result(row(bf=23.9, complexity=1 / 24)))
    assert "ceiling" not in str(result(row(bf=12, complexity=1 / 24)))
    assert "ceiling" not in str(result(row(bf=30, complexity=1 / 24, has_equality=True)))


def test_bounds_are_never_shown_as_estimates():
    bounds = {"log_fit": "upper", "log_bf": "upper"}
    report = str(result(row(bf=0.01, bounds=bounds)))
    assert "<0.010" in report
    assert "more than 100: at least strong evidence" in report
    assert "no verdict" in str(result(row(bf=5, bounds=bounds)))
    unknown = replace(row(bounds=bounds), log_bf=None, log_bf_se=None, probability=None)
    assert "unknown" in str(result(unknown))


def test_a_bayes_factor_beyond_the_floats(tmp_path):
    huge = result(row(log_bf=4000.0, log_fit=0.0, probability=1.0), row("H2", log_bf=-4000.0))
    assert "1.506e+1737" in str(huge)
    assert r"1.506 \times 10^{1737}" in huge.to_latex()
    assert not re.search(r"\b(nan|inf)\b", (str(huge) + huge.to_csv()).lower())
    assert huge.to_frame()["log_bf"].to_list() == [4000, -4000]
    low, high = huge.plot(tmp_path / "huge.png").axes[0].get_xlim()
    assert low < -1737 and high > 1737


class Cells(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.tags, self.texts = set(), []
        self.feed(page)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)

    def handle_data(self, data):
        self.texts.append(data)


@pytest.mark.parametrize("label", LABELS)
def test_labels_stay_text(label):
    labelled = result(row(label, text=label, prior_dependent=True))
    assert label in str(labelled)
    for page in (labelled.to_html(), MarkdownIt().enable("table").render(labelled.to_markdown())):
        cells = Cells(page)
        assert cells.texts.count(label) == 3
        assert cells.tags <= {"div", "p", "table", "thead", "tbody", "tr", "th", "td"}
    (record,) = csv.DictReader(io.StringIO(labelled.to_csv()))
    assert record["name"] == ("'" + label if label[0] in "=@-" else label)
    assert labelled.to_frame()["name"][0] == label


def test_latex_and_terminals_get_no_commands(tmp_path):
    labelled = result(row(text=LABELS[2] + "\x1b[2J"))
    assert (
        r"\textbackslash{}input\{secret\} \$x\_1\textasciicircum{}2\$ 50\% \#1"
        in labelled.to_latex()
    )
    assert "\x1b" not in str(labelled)
    result(row(text=r"$\nonsense$")).plot(tmp_path / "dollars.png")


def test_the_plot_shows_the_result(tmp_path):
    figure = result(row(bf=6), row("H2", bf=0.1, probability=0.25)).plot(tmp_path / "plot.pdf")
    factors, shares = figure.axes
    points = [bars[0].get_xdata()[0] for bars in factors.containers]
    np.testing.assert_allclose(points, np.log10([6, 0.1]))
    assert [bar.get_width() for bar in shares.patches] == [0.5, 0.25]
    assert (tmp_path / "plot.pdf").read_bytes().startswith(b"%PDF")
    for path in ("plot.docx", "missing/plot.png"):
        with pytest.raises(je.InputError, match=path):
            result(row()).plot(tmp_path / path)


@pytest.fixture(scope="module")
def cereal():
    return je.Anova(DATA / "cereal.csv", "sales ~ design")


def test_sensitivity_has_a_row_for_each_prior(cereal):
    series = je.sensitivity(cereal, ORDER, {"variance": [1000, 10, 100]})
    bfs = series.values("log_bf")[:, 0]
    for variance, log_bf in zip((1000, 10, 100), bfs, strict=True):
        shown = re.search(rf"^ *{variance} +([\d.]+)$", str(series), re.MULTILINE)
        assert float(shown[1]) == pytest.approx(math.exp(log_bf), rel=0.01)
    curve = series.plot().axes[0].lines[0]
    np.testing.assert_allclose(
        curve.get_xydata().T, [[10, 100, 1000], bfs[[1, 2, 0]] / math.log(10)]
    )
    assert series.to_frame().height == 6


def test_accumulating_evidence_ends_at_the_whole_data(cereal):
    series = je.accumulate(cereal, ORDER)
    last = series.plot().axes[0].lines[0].get_xydata()[-1]
    np.testing.assert_allclose(last, [19, math.log10(je.compare(cereal, ORDER)[0].bf)], atol=0.01)
    assert "nan" not in str(series).lower() + series.to_csv().lower()


def test_plotted_densities_are_those_of_the_model():
    prior = je.NormalPrior(mean=20, variance=9)
    model = je.Anova(DATA / "cereal.csv", "sales ~ design", prior)
    (panel,) = je.plot_posterior(model, parameters=["design[4]"]).axes
    (x, before), (_, after) = (line.get_xydata().T for line in panel.lines)
    np.testing.assert_allclose(
        before, np.exp(-((x - 20) ** 2) / 18) / math.sqrt(18 * math.pi), atol=0.006
    )
    assert np.trapezoid(after, x) == pytest.approx(1, abs=0.01)


def test_studies_are_printed_and_plotted():
    grid = {"clusters": [20, 5], "cluster_size": [3], "rho": [0.0, 0.5]}
    study = je.run_study(
        {"model": "icc", "hypotheses": ["rho = 0"], "replicates": 500, "grid": grid}
    )
    rates = {(r["rho"], r["clusters"]): r["error_rate"] for r in study.rows}
    curves = [bars[0].get_ydata().tolist() for bars in plots.plot(study).axes[0].containers]
    assert curves == [[rates[rho, 5], rates[rho, 20]] for rho in (0.0, 0.5)]
    assert "500 replicates" in text.render(study)
    assert export.to_frame(study).height == 8


def test_an_intraclass_summary_has_the_exports():
    summary = je.Intraclass(DATA / "dyestuff.csv", "Yield ~ 1", "Batch").summary()
    assert summary.to_frame()["mean"].to_list() == [summary.mean]
    assert f"{summary.mean:.3f}" in summary._repr_html_()


def test_latex_spells_out_symbols():
    latex = result(row(text="\N{GREEK SMALL LETTER MU}g ≥ Λ")).to_latex()
    assert r"\ensuremath{\mu}g \ensuremath{\geq} \ensuremath{\Lambda}" in latex


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="LaTeX is not installed")
def test_latex_compiles(tmp_path):
    labels = [*LABELS, string.punctuation, "".join(export.MATHEMATICS), "é ± 5 °C \N{MINUS SIGN}1"]
    body = "\n".join(result(row(label, text=label)).to_latex() for label in labels)
    typeset(body, tmp_path)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="LaTeX is not installed")
def test_latex_tables_keep_within_the_margins(tmp_path):
    grid = {"means": [[0, 0, 0], [0, 0.3, 0.6]], "n_per_group": [10, 20], "sd": [1, 2]}
    study = {"model": "anova", "hypotheses": "group[1] < group[2]", "grid": grid, "replicates": 9}
    reports = result(row(text=ORDER), row("H2", complexity=1e-12)), je.run_study(study)
    log = typeset("\n".join(report.to_latex() for report in reports), tmp_path)
    assert b"Overfull" not in log


def typeset(body, tmp_path):
    page = rf"\documentclass{{article}}\usepackage{{booktabs}}\begin{{document}}{body}"
    (tmp_path / "page.tex").write_text(page + r"\end{document}", "utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "-draftmode", "page.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True)
    assert done.returncode == 0, done.stdout
    return done.stdout
