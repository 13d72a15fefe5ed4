"""What each kind of result has to say: a document for readers, and a flat table for programs."""

from collections.abc import Callable
from typing import Any, NamedTuple

from jaxenc.reports.comparison import comparison_records, describe_comparison, describe_summary
from jaxenc.reports.document import Document
from jaxenc.reports.series import describe_series
from jaxenc.reports.studies import describe_plan, describe_study


class Content(NamedTuple):
    document: Callable[[Any], Document]
    table: Callable[[Any], Any]  # records, or a mapping of columns


# By class name, so that printing a comparison does not import the studies.
CONTENTS = {
    "Comparison": Content(
        lambda result: describe_comparison(result.to_dict()),
        lambda result: comparison_records(result.to_dict()),
    ),
    "Summary": Content(
        lambda result: describe_summary(result.to_dict()),
        lambda result: result.to_dict()["parameters"],
    ),
    "Series": Content(describe_series, lambda series: series.columns()),
    "StudyResult": Content(describe_study, lambda study: study.rows),
    "Plan": Content(describe_plan, lambda plan: plan.rows),
}


def document_of(result: Any) -> Document:
    return CONTENTS[type(result).__name__].document(result)


def table_of(result: Any) -> Any:
    return CONTENTS[type(result).__name__].table(result)
