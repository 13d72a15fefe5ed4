"""Reports as plain text, for terminals."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

from jaxenc.errors import width_of
from jaxenc.reports.content import document_of
from jaxenc.reports.document import Block, Table, printable

LONGEST_RULE = 80


def render(result: Any, *, notices: bool = True) -> str:
    document = document_of(result)
    blocks = (document if notices else document._replace(notices=())).blocks
    return "\n\n".join("\n".join(_lines(block)) for block in blocks)


def _lines(block: Block) -> list[str]:
    if not isinstance(block, Table):
        return list(map(printable, block))
    folded = zip_longest(*(heading.split("\n")[::-1] for heading in block.header), fillvalue="")
    header = [list(map(printable, line)) for line in folded][::-1]
    rows = [list(map(printable, row)) for row in block.rows]
    widths = [max(map(width_of, column)) for column in zip(*header, *rows, strict=True)]
    numeric = block.numeric

    def line(cells: Sequence[str]) -> str:
        gaps = (" " * (width - width_of(cell)) for cell, width in zip(cells, widths, strict=True))
        padded = zip(cells, gaps, numeric, strict=True)
        return "  ".join(
            gap + cell if right else cell + gap for cell, gap, right in padded
        ).rstrip()

    rule = ["-" * min(width, LONGEST_RULE) for width in widths]
    return list(map(line, [*header, rule, *rows]))
