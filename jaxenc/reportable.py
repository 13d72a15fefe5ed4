"""The ways in which any result can be shown. Reports lie above results, so they load on use."""

from importlib import import_module
from os import PathLike
from typing import Any


class Reportable:
    def __str__(self) -> str:
        return _report("text").render(self)

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return self.to_html()

    def to_html(self) -> str:
        return _report("export").to_html(self)

    def to_markdown(self) -> str:
        return _report("export").to_markdown(self)

    def to_latex(self) -> str:
        return _report("export").to_latex(self)

    def to_csv(self) -> str:
        return _report("export").to_csv(self)

    def to_frame(self) -> Any:
        """A Polars data frame, with a row for each hypothesis."""
        return _report("export").to_frame(self)

    def plot(self, path: str | PathLike[str] | None = None) -> Any:
        """A Matplotlib figure, which is also saved if a path is given."""
        return _report("plots").plot(self, path)


def _report(module: str) -> Any:
    return import_module(f"jaxenc.reports.{module}")
