import csv
import io
import json
import os
import signal
import subprocess
import sys
import time

import pytest
from support import DATA

import jaxenc as je
from jaxenc import cli
from jaxenc.cli import process
from jaxenc.cli.demo import EXAMPLES
from jaxenc.cli.settings import parse_prior

ORDER = "design[1] < design[2] < design[3] < design[4]"
CEREAL = ["anova", DATA / "cereal.csv", "sales ~ design"]
STUDY = """
model = "icc"
hypotheses = ["rho = 0"]
replicates = 500
[grid]
clusters = [5, 20]
cluster_size = [3]
rho = [0.5]
"""


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    """A command in this process, whose settings are left alone: its status and two outputs."""
    monkeypatch.setattr(process, "prepare", lambda: None)
    monkeypatch.chdir(tmp_path)

    def run(*words):
        monkeypatch.setattr(sys, "argv", ["jaxenc", *map(str, words)])
        with pytest.raises(SystemExit) as ending:
            cli.main()
        return ending.value.code, *capsys.readouterr()

    return run


@pytest.fixture
def as_json(run):
    def as_json(*words):
        status, out, err = run(*words, "--json")
        assert status == 0, err
        return json.loads(out)

    return as_json


@pytest.fixture
def start(tmp_path):
    def start(*words, cache=tmp_path, flags=()):
        own = {name: value for name, value in os.environ.items() if "_CACHE_" not in name}
        return subprocess.Popen(
            [sys.executable, *flags, "-m", "jaxenc", *map(str, words)],
            env=own | {"XDG_CACHE_HOME": str(cache)},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    return start


def test_json_is_what_python_gives(as_json):
    model = je.Anova(*CEREAL[1:], je.NormalPrior(mean=20.1, variance=11.8))
    expected = je.compare(
        model,
        {"rising": ORDER, "first": "design[1] > design[2]"},
        baseline=None,
        method="count",
        draws=1e4,
        seed=3,
        prior_probabilities=[0.2, 0.8],
    )
    options = "--prior mean=20.1 --prior variance=11.8 --baseline none --method count --draws 1e4"
    more = "--seed 3 --prior-probabilities 0.2,0.8 --name rising --name first"
    hypotheses = ["-H", ORDER, "-H", "design[1] > design[2]"]
    assert as_json(*CEREAL, *hypotheses, *options.split(), *more.split()) == expected.to_dict()


def test_priors_by_term_matrices_and_kinds():
    settings = ["mean.Intercept=68.6", "mean.t:treat=7", 'variance={"Intercept": 2}', "df=.5"]
    assert parse_prior([*settings, "random_scale=[[1,0],[0,2]]"], je.MultilevelPrior) == (
        je.MultilevelPrior(
            {"Intercept": 68.6, "t:treat": 7}, {"Intercept": 2}, 0.5, random_scale=[[1, 0], [0, 2]]
        )
    )
    kinds = je.NormalPrior, je.UniformPrior
    assert parse_prior(["lower=1", "upper=10"], *kinds) == je.UniformPrior(1, 10)
    assert parse_prior(["df=2"], *kinds) == je.NormalPrior(df=2)


@pytest.mark.parametrize("example", EXAMPLES)
def test_demos(example, run):
    status, out, err = run("demo", example)
    assert (status, f"jaxenc {EXAMPLES[example][0]}" in err) == (0, True)
    assert "The data favour" in out


def test_linear(as_json):
    data, formula = DATA / "orthodont.csv", "distance ~ Sex + age"
    expected = je.compare(je.Linear(data, formula, standardize=True), "age > 0.5").to_dict()
    assert as_json("linear", data, formula, "--standardize", "-H", "age > 0.5") == expected


def test_icc_from_long_and_wide_data(run, as_json, tmp_path):
    with open(DATA / "dyestuff.csv") as file:
        yields = [row["Yield"] for row in csv.DictReader(file)]
    lines = ["a;b;c;d;e", *(";".join(yields[i : i + 5]) for i in range(0, 30, 5))]
    (tmp_path / "wide.csv").write_text("\n".join(lines))
    long = ["icc", DATA / "dyestuff.csv", "Yield ~ 1", "--cluster", "Batch"]
    summary = je.Intraclass(*long[1:3], cluster="Batch").summary()
    for result in (as_json(*long), as_json("icc", "wide.csv", "--wide", "a,b,c,d,e")):
        assert result["hypotheses"][0]["log_bf"] == pytest.approx(-summary.log_bf21)
        assert result["summary"]["mean"] == pytest.approx(summary.mean)
    assert f"is {summary.bf21:.4g}." in run(*long)[1]


def test_parameters_are_listed_with_estimates(run, as_json, tmp_path):
    listed = as_json("parameters", *CEREAL, "--prior", "variance=1e6", "--plot", "prior.png")
    means = {row["name"]: row["mean"] for row in listed["parameters"]}
    expected = {"design[1]": 14.6, "design[2]": 13.4, "design[3]": 19.5, "design[4]": 27.2}
    assert means == pytest.approx(expected, abs=0.06)
    assert (tmp_path / "prior.png").read_bytes().startswith(b"\x89PNG")
    assert (
        "rho"
        in run("parameters", "icc", DATA / "dyestuff.csv", "Yield ~ 1", "--cluster", "Batch")[1]
    )


def test_series_and_the_matrix(run, as_json):
    rows = as_json(*CEREAL, "-H", ORDER, "--vary", "variance=10,100")["rows"]
    assert [row["variance"] for row in rows] == [10, 10, 100, 100]
    assert as_json(*CEREAL, "-H", ORDER, "--accumulate")["rows"][-1]["n"] == 19
    assert as_json(*CEREAL, "-H", ORDER, "--matrix")["names"] == ["H1", "Hu"]
    growth = ["anova", DATA / "orthodont.csv", "distance ~ age", "-H", "age[8] < age[14]"]
    table = csv.DictReader(io.StringIO(run(*growth, "--by", "Sex", "--format", "csv")[1]))
    assert {(row["Sex"], row["n"]) for row in table} == {("Female", "44"), ("Male", "64")}


def test_files_take_their_format_from_their_suffix(run, tmp_path):
    assert run(*CEREAL, "-H", ORDER, "-o", "out.tex", "--plot", "out.svg") == (0, "", "")
    assert r"\begin{tabular}" in (tmp_path / "out.tex").read_text()
    assert "<svg" in (tmp_path / "out.svg").read_text()


def test_notices_go_to_standard_error(run):
    pair = "design[1] > design[2]; design[1] < design[2]"
    _, out, err = run(*CEREAL, "-H", pair, "--baseline", "complement")
    assert "left out" in err
    assert "left out" not in out


def test_listing_the_parameters_points_out_a_doubtful_level(run, tmp_path):
    (tmp_path / "data.csv").write_text("g,y\na,1\na,2\nNA,3\n")
    _, out, err = run("parameters", "anova", "data.csv", "y ~ g")
    assert "g[NA]" in out and "taken as a level" in err


def test_options_for_reading(as_json, tmp_path):
    (tmp_path / "old.csv").write_text("g;y\né;1,100\né;1,300\nb;2,100\nb;2,400\n", "cp1252")
    words = ["anova", "old.csv", "y ~ g", "-H", "é < b", "--encoding", "cp1252", "--decimal", ","]
    assert 1 < as_json(*words)["prior"]["mean"] < 3


def test_study_in_shards_and_plan(run, as_json, tmp_path):
    (tmp_path / "study.toml").write_text(STUDY)
    assert not as_json("study", "study.toml", "--out", "results", "--shard", "1/2")["complete"]
    merged = as_json("study", "study.toml", "--out", "results", "--shard", "2/2")
    assert merged["rows"] == je.run_study(tmp_path / "study.toml").rows
    size = je.plan_sample_size(tmp_path / "study.toml", power=0.9).size
    status, out, _ = run("plan", "study.toml", "--power", "0.9", "--plot", "power.png")
    assert (status, f"clusters = {size} is enough" in out) == (0, True)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "design[1], design[2]"),
        (["-H", "desing[1] > design[2]"], "Did you mean"),
        (["-H", ORDER, "--prior", "varaince=1"], "Did you mean variance"),
        (["-H", ORDER, "--prior", "variance"], "a name and a value"),
        (["-H", ORDER, "--prior", "variance=-1"], "greater than 0"),
        (["-H", ORDER, "--prior", "variance=11,8"], "'11,8'"),
        (["-H", ORDER, "--prior", "mean={a:1}"], "JSON"),
        (["-H", ORDER, "--prior", "df=1", "--prior", "df=2"], "twice"),
        (["-H", ORDER, "--prior", "lower=1"], "lower, upper"),
        (["-H", ORDER, "--prior", "lower=1", "--prior", "mean=2"], "No one prior"),
        (["-H", ORDER, "--draws", "0"], "draws is 0"),
        (["-H", ORDER, "--seed", "-1"], "seed is -1"),
        (["-H", ORDER, "--precision", "nan"], "precision is nan"),
        (["-H", ORDER, "--method", "guess"], "'guess'"),
        (["-H", ORDER, "--name", "a", "--name", "b"], "one for each"),
        (["-H", ORDER, "--by", "design", "--accumulate"], "cannot be combined"),
        (["-H", ORDER, "--plot", "figure.doc"], ".png"),
        (["-H", ORDER, "--output", "missing/out.csv"], "folder that exists"),
        (["-H", ORDER, "--output", "out.doc"], "--format"),
        (["-H", ORDER, "--format", "text", "-o", "a.pdf", "--plot", "a.pdf"], "overwrite"),
        (["-H", ORDER, "--matrix", "--plot", "a.pdf"], "no plot"),
        (["-H", "", "-H", ORDER], "empty"),
    ],
)
def test_mistakes_exit_with_2_and_a_reason(words, message, run):
    status, out, err = run(*CEREAL, *words)
    assert (status, out) == (2, "")
    assert message in err


@pytest.mark.parametrize(
    "target", [("-o", "./data.csv"), ("-o", "link.csv"), ("--plot", "link.png")]
)
def test_the_input_is_never_overwritten(target, run, tmp_path):
    (tmp_path / "data.csv").write_text("g,y\n")
    for link in ("link.csv", "link.png"):
        os.link("data.csv", link)
    status, _, err = run("anova", "data.csv", "y ~ g", "-H", "a < b", *target)
    assert (status, "overwrite" in err, (tmp_path / "data.csv").read_text()) == (2, True, "g,y\n")


def test_a_read_only_target_is_refused_before_the_work(run, monkeypatch):
    monkeypatch.setattr(os, "access", lambda *_: False)  # permissions do not bind root
    status, _, err = run("anova", "absent.csv", "y ~ g", "-o", "result.csv")
    assert (status, "read-only" in err) == (2, True)


def test_reports_may_join_a_studys_folder_but_not_replace_its_files(run, tmp_path):
    (tmp_path / "study.toml").write_text(STUDY)
    study = ["study", "study.toml", "--out", "results"]
    for shard, drawn in (("1/2", False), ("2/2", True)):
        assert run(*study, "--shard", shard, "--plot", "results/rates.png")[0] == 0
        assert (tmp_path / "results/rates.png").exists() == drawn
    status, _, err = run(*study, "-o", "results/study.json")
    assert (status, "overwrite" in err) == (2, True)
    assert run(*study, "-o", "results/report.json")[0] == 0


def test_chains_that_do_not_converge_end_cleanly(run, monkeypatch):
    def compare(*_, **__):
        raise je.ConvergenceError("The chains disagree.")

    monkeypatch.setattr(je, "compare", compare)
    assert run(*CEREAL, "-H", ORDER) == (1, "", "Error: The chains disagree.\n")


def test_help_imports_nothing_heavy(start):
    out, imports = start("anova", "--help", flags=["-X", "importtime"]).communicate()
    modules = {line.rpartition("|")[2].strip() for line in imports.splitlines()}
    assert "--baseline" in out and "typer" in modules
    assert not modules & {"jax", "numpy", "polars", "rich", "lark"}


def test_a_small_analysis_does_not_wait_for_jax(start):
    nonlinear = "design[1]*design[4] > design[2]*design[3]"
    command = start(*CEREAL, "-H", ORDER, "-H", nonlinear, flags=["-X", "importtime"])
    out, imports = command.communicate()
    modules = {line.rpartition("|")[2].strip() for line in imports.splitlines()}
    assert nonlinear in out and "numpy" in modules
    assert not modules & {"jax", "scipy.stats"}


@pytest.mark.skipif(sys.platform != "linux", reason="the cache folder is chosen by XDG variables")
def test_compiled_code_is_cached_and_a_closed_pipe_is_quiet(start, tmp_path):
    command = start(*CEREAL, "-H", ORDER, "--method", "count", "--draws", "3e6")
    command.stdout.close()
    assert command.communicate()[1] == ""
    assert any((tmp_path / "jaxenc").iterdir())


def test_a_cache_folder_that_cannot_be_made_does_not_matter(start, tmp_path):
    (tmp_path / "file").touch()
    command = start(*CEREAL, "-H", ORDER, cache=tmp_path / "file")
    out, err = command.communicate()
    assert (command.returncode, err, "The data favour" in out) == (0, "", True)


@pytest.mark.skipif(sys.platform != "linux", reason="the cache folder is chosen by XDG variables")
def test_ctrl_c_stops_a_long_run_cleanly(start, tmp_path):
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)  # background jobs ignore it
    command = start(*CEREAL, "-H", ORDER, "--method", "count", "--draws", "1e13")
    signal.signal(signal.SIGINT, usual)
    try:
        while command.poll() is None and not any(tmp_path.glob("jaxenc/*")):
            time.sleep(0.1)
        command.send_signal(signal.SIGINT)
        out, err = command.communicate(timeout=30)
    finally:
        command.kill()
    assert (command.returncode, out, err.strip()) == (130, "", "Interrupted.")
