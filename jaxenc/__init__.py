"""Bayes factors for inequality-constrained models and the intraclass correlation."""

from importlib import import_module
from typing import Any

from jaxenc.errors import ConvergenceError, InputError
from jaxenc.version import __version__

# Names load on first use, so that `jaxenc --help` does not wait for JAX.
_HOMES = {
    "Anova": "models.anova",
    "Comparison": "comparison.result",
    "DirichletPrior": "models.table",
    "DivergencePrior": "models.intraclass",
    "Draws": "models.draws",
    "Estimates": "models.estimates",
    "FractionalPrior": "models.estimates",
    "Intraclass": "models.intraclass",
    "Linear": "models.linear",
    "Multilevel": "models.multilevel",
    "MultilevelPrior": "models.multilevel",
    "NormalPrior": "models.normal_prior",
    "NumPyro": "models.numpyro",
    "Table": "models.table",
    "Series": "comparison.series",
    "UniformPrior": "models.anova",
    "accumulate": "comparison.series",
    "combine": "comparison.combine",
    "compare": "comparison.compare",
    "sensitivity": "comparison.series",
    "plan_sample_size": "studies.planning",
    "run_study": "studies.run",
    "study_replicate": "studies.cell",
    "read": "data.files",
    "plot_posterior": "reports.plots",
}

__all__ = ["ConvergenceError", "InputError", "__version__"]
__all__ += _HOMES


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'jaxenc' has no attribute {name!r}")
    return getattr(import_module(f"jaxenc.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
