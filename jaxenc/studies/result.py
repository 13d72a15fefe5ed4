"""What a study hands back."""

from dataclasses import dataclass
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
        cells: dict[int, tuple[int, int]] = {}
        for row in self.rows:
            imprecise = max(row["imprecise"], cells.get(row["cell"], (0, 0))[1])
            cells[row["cell"]] = row["failed"], imprecise
        counts = {
            "failed, and are in none of the shares (column `failed`)": sum(
                c[0] for c in cells.values()
            ),
            "or more fell short of the precision (column `imprecise`)": sum(
                c[1] for c in cells.values()
            ),
            "are left to other shards; summary.csv is written once all are in": self.missing,
        }
        return [f"{count:,} replicates {what}." for what, count in counts.items() if count]

    def is_reference(self, row: Values) -> bool:
        return is_reference(row["hypothesis"], row["text"], self.against)

    def to_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("rows", "against", "complete", "notices")}
