import ast

import pytest
from support import ROOT

LAYERS = [
    {
        "arrays",
        "batch",
        "compiling",
        "errors",
        "limits",
        "progress",
        "reportable",
        "trees",
        "version",
    },
    {"sampling"},
    {"data", "hypotheses"},
    {"distributions"},
    {"estimators"},
    {"models"},
    {"comparison"},
    {"studies"},
    {"reports"},
    {"cli", "__init__", "__main__"},
]
HEIGHT = {name: height for height, names in enumerate(LAYERS) for name in names}
PACKAGE = ROOT / "jaxenc"


@pytest.mark.parametrize("top", sorted(HEIGHT))
def test_imports_go_downward(top):
    files = [*PACKAGE.glob(f"{top}.py"), *PACKAGE.glob(f"{top}/**/*.py")]
    assert files
    for file in files:
        for node in ast.walk(ast.parse(file.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("jaxenc."):
                assert HEIGHT[node.module.split(".")[1]] <= HEIGHT[top], (file.name, node.module)
