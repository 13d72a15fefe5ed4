"""Priors, grids and lists, as they are written on the command line."""

import json
from contextlib import suppress
from dataclasses import MISSING, fields
from typing import Any

from jaxenc.errors import InputError, near_matches


def parse_prior(settings: list[str], *kinds: type) -> Any:
    """The first kind of prior that has all the fields set, or None if none is set.

    A setting is like `variance=11.8`, `mean.Intercept=68.6` or `random_scale=[[1,0],[0,1]]`.
    """
    known = list(dict.fromkeys(field.name for kind in kinds for field in fields(kind)))
    values: dict[str, Any] = {}
    for setting in settings:
        key, text = _split("--prior", setting, "variance=11.8")
        name, _, term = key.partition(".")
        if name not in known:
            raise InputError(
                f"--prior is {setting!r}, but this model's prior has no {name!r}."
                f"{near_matches(name, known)} Its fields are {', '.join(known)}."
            )
        if name in values and not (term and isinstance(values[name], dict)):
            raise InputError(f"--prior sets {name} twice. Give one value, or one for each term.")
        value = _value("--prior", text)
        values[name] = {**values.get(name, {}), term: value} if term else value
    if not values:
        return None
    for kind in kinds:
        required = [field.name for field in fields(kind) if field.default is MISSING]
        if set(values) <= {field.name for field in fields(kind)}:
            if not set(required) <= set(values):
                raise InputError(f"This prior needs all of {', '.join(required)} in --prior.")
            return kind(**values)
    raise InputError(f"No one prior has all of {', '.join(values)}. Leave some out of --prior.")


def parse_grid(settings: list[str]) -> dict[str, list[Any]]:
    pairs = [_split("--vary", setting, "variance=10,100,1000") for setting in settings]
    if len(dict(pairs)) < len(pairs):
        raise InputError("--vary names a field twice. List its values in one: variance=10,100.")
    return {name: parse_list("--vary", text) for name, text in pairs}


def parse_list(option: str, text: str) -> list[Any]:
    """Values between commas, or a JSON list."""
    if text.startswith("["):
        return _value(option, text)
    return [_value(option, part.strip()) for part in text.split(",")]


def _split(option: str, setting: str, example: str) -> tuple[str, str]:
    name, _, text = (part.strip() for part in setting.partition("="))
    if not (name and text):
        raise InputError(f"{option} is {setting!r}; write a name and a value, as in {example}.")
    return name, text


def _value(option: str, text: str) -> Any:
    """A number, a JSON list or object, or a word."""
    with suppress(ValueError):
        return float(text)
    if not text.startswith(("[", "{")):
        return text
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        raise InputError(
            f"{option} has the value {text!r}. Write lists and mappings as JSON, in quotes: "
            """'[[1, 0], [0, 0.5]]' or '{"Intercept": 68.6}'."""
        ) from None
