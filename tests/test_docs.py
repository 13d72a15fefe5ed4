"""Every example in the manual runs, in a folder that holds the shipped data."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import DATA, ROOT

import jaxenc as je
from jaxenc import limits

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, language):
    """Not run: `bash` blocks, which set up, test or time a checkout, and `text` blocks."""
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    shutil.copytree(DATA, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    monkeypatch.setenv("JAX_COMPILATION_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    return tmp_path


@each_page
def test_examples_run(page, folder):
    for study in blocks(page, "toml"):
        (folder / "study.toml").write_text(study)
        assert je.run_study("study.toml", progress=False).rows
    names = {"__name__": "example"}
    for code in blocks(page, "python"):
        exec(compile(code, page.name, "exec"), names)
    for script in blocks(page, "sh"):
        done = subprocess.run(["bash", "-ec", script], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr


@each_page
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!http|#)([^)#\s]+)", page.read_text("utf-8")):
        assert (page.parent / target).exists(), target


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text("utf-8")
    assert [page for page in PAGES[1:] if str(page.relative_to(ROOT)) not in readme] == []


def test_every_public_name_loads_and_is_documented():
    text = (ROOT / "docs" / "api.md").read_text("utf-8")
    assert [name for name in je.__all__ if getattr(je, name) and f"`{name}" not in text] == []


def test_every_limit_is_stated():
    text = (ROOT / "docs" / "limits.md").read_text("utf-8")
    values = [value for name, value in vars(limits).items() if name.isupper()]
    assert [value for value in values if f"| {value:,} |" not in text] == []


def test_the_script_prints_the_papers_tables():
    script = [sys.executable, ROOT / "scripts" / "paper_tables.py"]
    output = subprocess.run(script, capture_output=True, text=True, check=True).stdout
    assert "H1  0.9713  0.0000   0.9718" in output
    assert "Table 4" in output
