"""Where a result goes, and in what form."""

import json
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Option

from jaxenc.errors import InputError

Format = Literal["text", "json", "csv", "markdown", "latex", "html"]
SUFFIXES: dict[str, Format] = {
    ".txt": "text",
    ".json": "json",
    ".csv": "csv",
    ".md": "markdown",
    ".tex": "latex",
    ".html": "html",
}


@dataclass(kw_only=True)
class Output:
    """Checked when it is made, so that no long run ends in a file that cannot be written."""

    as_json: Annotated[bool, Option("--json", help="The same as --format json.")] = False
    format: Annotated[
        Format | None, Option(help="By default text, or what the suffix of --output says.")
    ] = None
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="Write the result to a file.")
    ] = None
    plot: Annotated[
        Path | None, Option(metavar="FILE", help="Save a figure, as .png, .pdf or .svg.")
    ] = None

    def __post_init__(self) -> None:
        if self.as_json and self.format not in (None, "json"):
            raise InputError(f"--json and --format {self.format} disagree; give one of them.")
        suffix = self.output.suffix.lower() if self.output else ".txt"
        self.format = "json" if self.as_json else self.format or SUFFIXES.get(suffix)
        if self.format is None:
            raise InputError(
                f"--output is {str(self.output)!r}; end it in one of {', '.join(SUFFIXES)}, or "
                "give --format."
            )
        for file in filter(None, (self.output, self.plot)):
            if file.is_dir() or not file.parent.is_dir():
                raise InputError(f"{str(file)!r} must be a file in a folder that exists.")
        if self.plot:
            from jaxenc.reports.plots import check_target

            check_target(self.plot)

    def spare(self, source: str) -> None:
        if self.output and self.output.resolve() == Path(source).resolve():
            raise InputError(f"--output would overwrite {source!r}, the input; name another file.")

    def write(self, result: Any) -> None:
        from jaxenc.reports.document import printable

        text = self._formatted(result)
        if self.output:
            self.output.write_text(text, "utf-8")
        else:
            print(text, end="", flush=True)
        for notice in getattr(result, "notices", ()):
            print(f"Note: {printable(notice)}", file=sys.stderr)

    def show(self, result: Any) -> None:
        self.write(result)
        if self.plot:
            from jaxenc.reports.plots import plot

            plot(result, self.plot)

    def _formatted(self, result: Any) -> str:
        if self.format == "json":
            return json.dumps(result.to_dict(), indent=2, allow_nan=False) + "\n"
        if self.format == "text":
            from jaxenc.reports.text import render

            return render(result, notices=self.output is not None) + "\n"
        from jaxenc.reports import export

        return getattr(export, f"to_{self.format}")(result)
