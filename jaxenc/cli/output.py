"""Where a result goes, and in what form."""

import json
import os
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

    def check(self, *spared: str | Path, new_folder: Path | None = None) -> None:
        """Before the work, so that no long run ends in a file that cannot be written.

        `spared` are the files that the command reads or keeps, and it makes `new_folder` itself.
        """
        taken = list(map(Path, spared))
        for option, file in (("--output", self.output), ("--plot", self.plot)):
            if file is None:
                continue
            if any(_is_same(file, other) for other in taken):
                raise InputError(
                    f"{option} would overwrite {str(file)!r}, which this command also uses; name "
                    "another file."
                )
            taken.append(file)
            if new_folder and _is_same(file.parent, new_folder):
                continue
            if file.is_dir() or not file.parent.is_dir():
                raise InputError(f"{str(file)!r} must be a file in a folder that exists.")
            if not os.access(file if file.exists() else file.parent, os.W_OK):
                raise InputError(f"{str(file)!r} is read-only, or its folder is; name another.")
        if self.plot:
            from jaxenc.reports.plots import check_target

            check_target(self.plot)

    def write(self, result: Any, *notices: str) -> None:
        from jaxenc.reports.document import printable

        text = self._formatted(result)
        if self.output:
            self.output.write_text(text, "utf-8")
        else:
            print(text, end="", flush=True)
        for notice in (*getattr(result, "notices", ()), *notices):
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


def _is_same(one: Path, other: Path) -> bool:
    """Also through links, and where the file system ignores case."""
    one, other = (Path(os.path.expanduser(path)).resolve() for path in (one, other))
    return one.samefile(other) if one.exists() and other.exists() else one == other
