"""A report before it has a format: paragraphs and tables of plain text."""

from collections.abc import Sequence
from typing import NamedTuple

from jaxenc.reports.digits import Number


class Table(NamedTuple):
    header: Sequence[str]  # a line break marks where a narrow format may fold a heading
    rows: Sequence[Sequence[str]]

    @property
    def numeric(self) -> list[bool]:
        """Which columns are aligned to the right."""
        columns = range(len(self.header))
        return [any(isinstance(row[i], Number) for row in self.rows) for i in columns]


Paragraph = list[str]  # its sentences
Block = Paragraph | Table


class Document(NamedTuple):
    body: Sequence[Block]
    notices: Sequence[str] = ()

    @property
    def blocks(self) -> list[Block]:
        """Everything that has content, the notices last."""
        blocks = [*self.body, [f"Note: {notice}" for notice in self.notices]]
        return [block for block in blocks if (block.rows if isinstance(block, Table) else block)]


def printable(text: str) -> str:
    """One line, without the control codes that a terminal would obey."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else " " if c.isspace() else repr(c)[1:-1] for c in text)
