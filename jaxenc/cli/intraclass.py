"""What `jaxenc icc` adds to a comparison."""

from dataclasses import dataclass, field, fields
from typing import Any

from jaxenc.comparison.result import Comparison


@dataclass(frozen=True, repr=False)
class IntraclassComparison(Comparison):
    summary: dict[str, Any] = field(default_factory=dict)

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"summary": self.summary}


def with_summary(result: Any, model: Any) -> Any:
    """A single comparison also gets BF21, and rho's mean and interval."""
    if not isinstance(result, Comparison):
        return result
    own = {each.name: getattr(result, each.name) for each in fields(result)}
    return IntraclassComparison(**own | {"summary": model.summary().to_dict()})
