"""Options that several commands share, written once as the fields of a dataclass."""

import inspect
from collections.abc import Callable
from dataclasses import is_dataclass
from typing import Any


def with_groups(command: Callable[..., None], **types: type) -> Callable[..., None]:
    """The command as Typer needs it: each dataclass parameter replaced by its fields.

    `types` overrides the annotations of the parameters that it names.
    """
    groups: dict[str, Any] = {}
    parameters: list[inspect.Parameter] = []
    for name, parameter in inspect.signature(command).parameters.items():
        if is_dataclass(kind := types.get(name, parameter.annotation)):
            groups[name] = kind
            parameters += inspect.signature(kind).parameters.values()
        else:
            parameters.append(parameter)

    def flat(**values: Any) -> None:
        for name, kind in groups.items():
            own = {field: values.pop(field) for field in inspect.signature(kind).parameters}
            values[name] = kind(**own)
        command(**values)

    by_keyword = [each.replace(kind=inspect.Parameter.KEYWORD_ONLY) for each in parameters]
    flat.__signature__ = inspect.Signature(by_keyword)  # type: ignore[attr-defined]
    flat.__annotations__ = {each.name: each.annotation for each in parameters}
    flat.__doc__ = command.__doc__
    return flat
