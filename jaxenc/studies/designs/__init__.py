"""How each model's data sets are simulated."""

from importlib import import_module

from jaxenc.studies.designs.base import Design

KINDS = {
    "anova": "AnovaDesign",
    "icc": "IccDesign",
    "multilevel": "MultilevelDesign",
    "table": "TableDesign",
}


def design_type(kind: str) -> type[Design]:
    return getattr(import_module(f"{__name__}.{kind}"), KINDS[kind])
