"""What each kind of result has to say: a document for readers, and a flat table for programs."""

from collections.abc import Callable
from typing import Any, NamedTuple

from jaxenc.reports import comparison, series, studies
from jaxenc.reports.document import Document


class Content(NamedTuple):
    document: Callable[[Any], Document]
    table: Callable[[Any], Any]  # records, or a mapping of columns


def _of_plain_data(document: Callable[[Any], Document], table: Callable[[Any], Any]) -> Content:
    return Content(
        lambda result: document(result.to_dict()), lambda result: table(result.to_dict())
    )


# By class name, so that printing a comparison does not import the studies.
CONTENTS = {
    "Comparison": _of_plain_data(comparison.describe_comparison, comparison.comparison_records),
    "BayesFactorMatrix": _of_plain_data(comparison.describe_matrix, comparison.matrix_records),
    "Summary": _of_plain_data(comparison.describe_summary, lambda data: data["parameters"]),
    "IntraclassSummary": _of_plain_data(comparison.describe_intraclass, lambda data: [data]),
    "Series": Content(series.describe_series, lambda result: result.columns()),
    "StudyResult": Content(studies.describe_study, lambda result: result.rows),
    "Plan": Content(studies.describe_plan, lambda result: result.rows),
}


def document_of(result: Any) -> Document:
    return CONTENTS[type(result).__name__].document(result)


def table_of(result: Any) -> Any:
    return CONTENTS[type(result).__name__].table(result)
