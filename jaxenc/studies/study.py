"""A study's description, read from a TOML file or a mapping, and checked. It is only ever data."""

import hashlib
import itertools
import json
import math
import os
import tomllib
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import MISSING, dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np

from jaxenc import limits
from jaxenc.comparison.options import Options
from jaxenc.errors import InputError, near_matches, require_choice, require_number, require_whole
from jaxenc.studies.designs import KINDS, Design, design_type
from jaxenc.studies.generators import own_keys

Source = str | os.PathLike[str] | Mapping[str, Any]
Values = dict[str, Any]

OPTIONS = ("baseline", "method", "precision", "draws", "max_draws", "prior_probabilities")
KEYS = ("model", "hypotheses", "grid", "replicates", "seed", "against", "thresholds", "generator")


@dataclass(frozen=True)
class Procedure:
    """What all the cells of a study have in common."""

    model: str
    hypotheses: Any
    options: Options
    seed: int
    against: str
    thresholds: tuple[float, ...]
    generator: Callable[..., Any] | None

    @property
    def design(self) -> type[Design]:
        return design_type(self.model)

    def identity(self) -> Values:
        """Two studies can share a folder only if they agree on this."""
        named = getattr(self.generator, "__name__", "unnamed") if self.generator else None
        options = {key: getattr(self.options, key) for key in OPTIONS}
        return json.loads(json.dumps({**vars(self), "options": options, "generator": named}))


@dataclass(frozen=True)
class Study:
    procedure: Procedure
    grid: dict[str, list[Any]]
    replicates: int

    @property
    def varied(self) -> tuple[str, ...]:
        return tuple(key for key, values in self.grid.items() if len(values) > 1)

    def cells(self) -> Iterator[Values]:
        """Every combination, with the last key changing fastest."""
        for values in itertools.product(*self.grid.values()):
            yield dict(zip(self.grid, values, strict=True))


def read_study(source: Source, replicates: int | None = None, planning: bool = False) -> Study:
    """For planning, the grid may leave out the sample size."""
    given = dict(source) if isinstance(source, Mapping) else _read_file(source)
    generator = given.pop("generator", None)
    if generator is not None and not callable(generator):
        raise InputError(
            f"generator is {generator!r}; it must be a Python function. A study file cannot name "
            "code: pass `run_study` a mapping that holds the function."
        )
    given = _plain(given)
    _require_keys(given, ("model", "hypotheses", "grid"), "The study")
    require_choice("model", given["model"], KINDS)
    grid = _read_grid(given, generator, planning)

    against, thresholds = given.get("against", "unconstrained"), given.get("thresholds", [3, 10])
    if not isinstance(against, str):
        raise InputError(f"against is {against!r}; it must be the name of a hypothesis, as text.")
    thresholds = thresholds if isinstance(thresholds, list) else [thresholds]
    if min((require_number("A threshold", each) for each in thresholds), default=0) < 1:
        raise InputError(
            f"thresholds is {thresholds}; list numbers of 1 or more (3 covers 1/3 too)."
        )
    options = {key: given[key] for key in OPTIONS if key in given}
    if options.get("baseline") == "none":  # TOML has no null
        options["baseline"] = None
    procedure = Procedure(
        given["model"],
        given["hypotheses"],
        Options(**options, complements=against == "complement"),
        require_whole("seed", given.get("seed", 0), least=0),
        against,
        tuple(sorted(set(map(float, thresholds)))),
        generator,
    )
    replicates = given.get("replicates", 1000) if replicates is None else replicates
    return Study(procedure, grid, require_whole("replicates", replicates, most=limits.REPLICATES))


def digest(*values: Any) -> str:
    """A name for plain data, in which 1 and 1.0 are the same, as is any order of keys."""
    numbers = json.loads(json.dumps(values), parse_int=float)
    return hashlib.sha256(json.dumps(numbers, sort_keys=True).encode()).hexdigest()[:16]


def _read_file(path: Any) -> Values:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"The study is {path!r}; give the path of a TOML file, or a mapping.")
    try:
        return tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"Cannot read the study file {str(path)!r}: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"The study file {str(path)!r} is not valid TOML: {error}.") from None


def _plain(value: Any, depth: int = 0) -> Any:
    limits.require_within(depth, limits.NESTING, "levels of nesting in the study")
    if isinstance(value, np.generic) or hasattr(value, "__array__"):
        value = np.asarray(value).tolist()
    if isinstance(value, Mapping) and all(isinstance(key, str) for key in value):
        return {key: _plain(part, depth + 1) for key, part in value.items()}
    if isinstance(value, list | tuple | range):
        limits.require_within(len(value), limits.GRID_CELLS, "values in one list")
        return [_plain(part, depth + 1) for part in value]
    if isinstance(value, int) and value.bit_length() > 64:
        raise InputError("A whole number in the study is too large; they must be less than 2^64.")
    if not isinstance(value, str | int | float | None):
        raise InputError(f"The study holds {value!r}; it takes only numbers, text and lists.")
    return value


def _read_grid(given: Values, generator: Any, planning: bool) -> dict[str, list[Any]]:
    design, grid = design_type(given["model"]), given["grid"]
    if not isinstance(grid, dict):
        raise InputError(f"grid is {grid!r}; it must be a table of keys and lists, under [grid].")
    own = fields(design)  # type: ignore[arg-type]
    known = [field.name for field in (*own, *fields(design.prior_type))] + own_keys(generator)
    for key in given:
        if key in (*known, "prior"):
            raise InputError(
                f"{key} is at the top of the study; values and priors go under [grid]."
            )
        _require_known(key, (*KEYS, *OPTIONS), "the study")
    alternatives = {}
    for key, value in grid.items():
        is_one = not isinstance(value, list) or (
            key in design.list_keys and not any(isinstance(part, list) for part in value)
        )
        alternatives[key] = values = [value] if is_one else value
        if not values or len(set(map(digest, values))) < len(values):
            raise InputError(f"{key} is {value!r}; list one or more values, each once.")

    size_key = design.size_key(alternatives)
    for key in grid:
        if key in ("n", "N"):
            raise InputError(
                f"{key} = {grid[key]!r} is ambiguous: it could count each group or all of them. "
                f"Write {size_key}; the summary gives each cell's total as n_total."
            )
        if key in (*KEYS, *OPTIONS):
            raise InputError(f"{key} is under [grid]; it goes at the top, before [grid].")
        _require_known(key, known, f"the grid of a study of {given['model']!r}")
    needed = [f.name for f in own if f.default is MISSING and f.default_factory is MISSING]
    _require_keys(grid, [key for key in needed if not (planning and key == size_key)], "The grid")

    cells = math.prod(map(len, alternatives.values()))
    limits.require_within(cells, limits.GRID_CELLS, "cells in the grid")
    return alternatives


def _require_known(key: str, known: Collection[str], where: str) -> None:
    if key not in known:
        raise InputError(
            f"{key!r} is not a key of {where}.{near_matches(key, known)} "
            f"The keys are {', '.join(known)}."
        )


def _require_keys(given: Values, needed: Collection[str], where: str) -> None:
    for key in needed:
        if key not in given:
            found = near_matches(key, given).replace("Did you mean", "Is it misspelt as")
            raise InputError(f"{where} has no {key!r}; it needs {', '.join(needed)}.{found}")
