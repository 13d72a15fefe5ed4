"""Reports for papers, notebooks and other programs. In each format, a user's labels stay text."""

import html
import re
import unicodedata
from collections.abc import Callable, Iterable
from typing import Any

import polars as pl

from jaxenc.data import spreadsheet
from jaxenc.reports.content import document_of, table_of
from jaxenc.reports.digits import Number
from jaxenc.reports.document import Table, printable

# pdfLaTeX stops at these, which are common in labels such as doses and age groups.
GREEK = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau "
    "upsilon phi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega"
)
MATHEMATICS = {"≤": "leq", "≥": "geq", "≠": "neq", "≈": "approx", "∞": "infty"} | {
    unicodedata.lookup(
        f"greek {'small' if name.islower() else 'capital'} letter {name.replace('mbda', 'mda')}"
    ): name
    for name in GREEK.split()
}
LATEX_ESCAPES = str.maketrans(
    {symbol: rf"\ensuremath{{\{name}}}" for symbol, name in MATHEMATICS.items()}
    | {symbol: f"\\{symbol}" for symbol in "&%$#_{}"}
    | {symbol: f"{{{symbol}}}" for symbol in "[]*-"}  # after \\, or doubled, these are markup
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "`": r"\textasciigrave{}",
        '"': r'\texttt{"}',  # the default font encoding has it in no other face
        "\N{MINUS SIGN}": "$-$",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
    }
)
LINE = 68  # characters in a line of LaTeX's article class, and how many times more at each size
FONT_SIZES = {"normalsize": 1, "small": 1.08, "footnotesize": 1.17, "scriptsize": 1.25}


def to_frame(result: Any) -> pl.DataFrame:
    frame = pl.DataFrame(table_of(result), infer_schema_length=None, strict=False)
    return frame.fill_nan(None)


def to_csv(result: Any) -> str:
    frame = to_frame(result)
    nested = [name for name, dtype in frame.schema.items() if dtype.is_nested()]
    lists = (pl.Series(name, map(str, frame[name].to_list())) for name in nested)
    return spreadsheet.to_csv(frame.with_columns(lists))


def to_markdown(result: Any) -> str:
    def table(block: Table) -> str:
        rule = ["--:" if right else ":--" for right in block.numeric]
        header, *rows = (map(_markdown, cells) for cells in (block.header, *block.rows))
        return "\n".join(f"| {' | '.join(cells)} |" for cells in (header, rule, *rows))

    return _written(result, table, _markdown)


def to_latex(result: Any) -> str:
    """The tables need the booktabs package."""

    def table(block: Table) -> str:
        lengths = [max(map(len, column)) for column in zip(*block.rows, strict=True)]
        share = 0.8 if len(lengths) == 2 else 0.25  # of the line, for a column that is wrapped
        columns, width = "", 0.0
        for right, length, heading in zip(block.numeric, lengths, block.header, strict=True):
            wrapped = not right and length > share * LINE
            columns += "r" if right else rf"p{{{share}\linewidth}}" if wrapped else "l"
            width += 1 + (share * LINE if wrapped else max(length, *map(len, heading.split("\n"))))
        size = next((name for name, room in FONT_SIZES.items() if width <= room * LINE), "tiny")
        header = " & ".join(map(_latex_heading, block.header))
        rows = (" & ".join(map(_latex, row)) + r" \\" for row in block.rows)
        top = (rf"\begin{{tabular}}{{{columns}}}", r"\toprule", header + r" \\", r"\midrule")
        font = rf"{{\noindent\{size}\setlength{{\tabcolsep}}{{0.25em}}%"
        return "\n".join([font, *top, *rows, r"\bottomrule", r"\end{tabular}}"])

    return _written(result, table, _latex)


def to_html(result: Any) -> str:
    def table(block: Table) -> str:
        sides = ["right" if right else "left" for right in block.numeric]

        def row(tag: str, cells: Iterable[str]) -> str:
            pairs = zip(sides, map(_html, cells), strict=True)
            inner = (f'<{tag} style="text-align: {side}">{cell}</{tag}>' for side, cell in pairs)
            return f"<tr>{''.join(inner)}</tr>"

        head = f"<thead>{row('th', block.header)}</thead>"
        rows = (row("td", cells) for cells in block.rows)
        return "\n".join(["<table>", head, "<tbody>", *rows, "</tbody>", "</table>"])

    body = _written(result, table, _html, paragraph="<p>{}</p>")
    # Notebooks would typeset whatever stands between two dollar signs.
    return f'<div class="jaxenc tex2jax_ignore mathjax_ignore">\n{body}</div>\n'


def _written(
    result: Any, table: Callable[[Table], str], text: Callable[[str], str], paragraph: str = "{}"
) -> str:
    blocks = (
        table(block) if isinstance(block, Table) else paragraph.format("\n".join(map(text, block)))
        for block in document_of(result).blocks
    )
    return "\n\n".join(blocks) + "\n"


def _html(text: str) -> str:
    return html.escape(printable(text))


def _markdown(text: str) -> str:
    escaped = re.sub(r"([\\`*_\[\]|~$#])", r"\\\1", html.escape(printable(text), quote=False))
    # A line that starts like an item of a list would become one.
    return re.sub(r"^(\d*)([-+.)])(?= \S)", r"\1\\\2", escaped)


def _latex(text: str) -> str:
    if not isinstance(text, Number):
        return printable(text).translate(LATEX_ESCAPES)
    if text == "-":
        return "--"
    powers = re.sub(r"e([+-]\d+)", lambda match: rf" \times 10^{{{int(match[1])}}}", text)
    return "$" + powers.replace("~", r"{\sim}").replace("%", r"\%").replace(" (", r"\ (") + "$"


def _latex_heading(heading: str) -> str:
    lines = r" \\ ".join(map(_latex, heading.split("\n")))
    return rf"\shortstack[r]{{{lines}}}" if "\n" in heading else lines
