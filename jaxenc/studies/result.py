"""What a study hands back."""

from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

from jaxenc.reportable import Reportable
from jaxenc.studies.study import Values
from jaxenc.studies.summary import is_reference


@dataclass(frozen=True, repr=False)
class StudyResult(Reportable):
    """The summary of a study.

    Attributes
    ----------
    rows : list of dict
        As in summary.csv: one for each finished cell and hypothesis.
    grid_columns, varied : tuple of str
        The grid's keys, and those of them that have more than one value.
    size_column : str
        The key that holds the sample size.
    against : str
        What the Bayes factors are against: "unconstrained", "complement" or a hypothesis's name.
    missing : int
        The replicates that other shards have yet to deliver.
    computed : int
        The replicates that this call computed; the rest were in the folder.
    folder : Path or None
    """

    rows: list[Values]
    grid_columns: tuple[str, ...]
    varied: tuple[str, ...]
    size_column: str
    against: str
    missing: int
    computed: int
    folder: Path | None

    @property
    def complete(self) -> bool:
        return not self.missing

    @property
    def notices(self) -> list[str]:
        cells = [list(rows) for _, rows in groupby(self.rows, lambda row: row["cell"])]
        failed = sum(rows[0]["failed"] for rows in cells)
        imprecise = sum(max(row["imprecise"] for row in rows) for rows in cells)
        counts = {
            "failed, and are in none of the shares (column `failed`)": failed,
            "or more fell short of the precision (column `imprecise`)": imprecise,
            "are left to other shards; summary.csv is written once all are in": self.missing,
        }
        return [f"{count:,} replicates {what}." for what, count in counts.items() if count]

    def is_reference(self, row: Values) -> bool:
        return is_reference(row["hypothesis"], row["text"], self.against)

    def to_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("rows", "against", "complete", "notices")}
