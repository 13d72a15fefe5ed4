"""The output of any sampler, as a (chains, draws) array for each named number."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jaxenc import limits
from jaxenc.errors import InputError
from jaxenc.hypotheses.names import Name, read_name

FEWEST_DRAWS = 100
CHAIN_COLUMNS = ("chain", ".chain", "chain__")
DRAW_COLUMNS = ("draw", ".draw", "iteration", ".iteration")
BOOKKEEPING = (*CHAIN_COLUMNS, *DRAW_COLUMNS)

Variables = dict[Name, NDArray[np.float64]]


def group_of(tree: Any, group: str) -> Any | None:
    """A group of an ArviZ InferenceData or DataTree, or None if there is no such thing."""
    if hasattr(tree, "children"):
        return tree.children.get(group)
    return tree[group] if isinstance(tree, Mapping) and group in _groups(tree) else None


def read_draws(draws: Any, role: str) -> Variables:
    """From xarray, a frame or a mapping of arrays. `role` names them in messages."""
    if hasattr(draws, "data_vars"):
        variables = _labelled(draws.data_vars, role)
    elif hasattr(draws, "dims") and draws.name is not None:
        variables = _labelled({draws.name: draws}, role)
    elif isinstance(draws, Mapping):
        variables = _arrays(draws, role)
    elif hasattr(draws, "columns"):
        variables = _arrays(_columns(draws), role)
    else:
        raise InputError(
            f"The {role} draws are a {type(draws).__name__}; give a mapping from names to arrays, "
            "a data frame or an ArviZ tree."
        )
    found = dict(variables)
    count = min((values.size for values in found.values()), default=0)
    if count < FEWEST_DRAWS:
        raise InputError(f"There are {count} {role} draws; at least {FEWEST_DRAWS} are needed.")
    # Chains too short to show their autocorrelation are read one after the other.
    return {name: v if v.shape[1] >= 8 else v.reshape(1, -1) for name, v in found.items()}


def element_names(variable: str, labels: Sequence[Sequence[Any]]) -> list[Name]:
    """Such as `w[1,2]`, for an array with these labels along its axes."""
    limits.require_within(
        int(np.prod([len(axis) for axis in labels])), limits.DRAWN_PARAMETERS, f"{variable} values"
    )
    if not labels:
        return [read_name(variable)]
    return [((variable, ",".join(map(str, index))),) for index in product(*labels)]


def _groups(tree: Any) -> Sequence[str]:
    return tree.groups() if callable(getattr(tree, "groups", None)) else ()


def _columns(frame: Any) -> dict[Any, Any]:
    """xarray's frames keep the chain and the draw in their index."""
    index = getattr(frame, "index", None)
    levels = [name for name in getattr(index, "names", ()) if name in BOOKKEEPING]
    columns = {name: frame[name] for name in getattr(frame, "column_names", frame.columns)}
    return {name: frame.index.get_level_values(name) for name in levels} | columns


def _first_of(names: Sequence[str], columns: Mapping[Any, Any]) -> NDArray | None:
    return next((np.asarray(columns[name]).ravel() for name in names if name in columns), None)


def _labelled(arrays: Mapping[Any, Any], role: str) -> Iterator[tuple[Name, NDArray]]:
    for variable, array in arrays.items():
        if "sample" in array.dims and "chain" in array.coords:
            array = array.sortby(["chain", "draw"]).drop_vars(["sample", "chain", "draw"])
            array = array.rename(sample="draw")
        if "draw" not in array.dims:
            raise InputError(f"{variable} in the {role} draws has no dimension named draw.")
        array = array if "chain" in array.dims else array.expand_dims("chain")
        array = array.transpose("chain", "draw", ...)
        labels = [array[dimension].values.tolist() for dimension in array.dims[2:]]
        yield from _elements(str(variable), _numbers(array.values, variable, role), labels)


def _arrays(columns: Mapping[Any, Any], role: str) -> Iterator[tuple[Name, NDArray]]:
    chain, draw = _first_of(CHAIN_COLUMNS, columns), _first_of(DRAW_COLUMNS, columns)
    pairs = [] if chain is None or draw is None else list(zip(chain, draw, strict=False))
    if len(set(pairs)) < len(pairs):
        raise InputError(
            f"The {role} draws have several rows for one chain and draw, as a long table does. "
            "Give each draw one row, with a column for each element of a vector."
        )
    arrays = {
        str(name): _numbers(values, name, role)
        for name, values in columns.items()
        if name not in BOOKKEEPING and not str(name).endswith("__")
    }
    # No first axis that short could hold the draws, so it holds the chains.
    by_chain = all(array.ndim > 1 and len(array) < FEWEST_DRAWS for array in arrays.values())
    arrays = {name: array if by_chain else array[None] for name, array in arrays.items()}
    if len({array.shape[:2] for array in arrays.values()}) > 1:
        shapes = ", ".join(f"{name} {a.shape[not by_chain :]}" for name, a in arrays.items())
        raise InputError(
            f"The {role} arrays have the shapes {shapes}. All must begin with the same (draws,) "
            "or (chains, draws), followed by a vector's own axes."
        )
    rows = None if chain is None or by_chain else _rows_by_chain(chain)
    for name, array in arrays.items():
        if rows is not None and rows.size == array.shape[1]:
            array = array[0, rows]
        yield from _elements(name, array, [range(size) for size in array.shape[2:]])


def _rows_by_chain(chain: NDArray) -> NDArray:
    """Row numbers, (chains, draws). Chains of different lengths are laid end to end."""
    _, codes, lengths = np.unique(chain, return_inverse=True, return_counts=True)
    return np.argsort(codes, kind="stable").reshape(
        len(lengths) if len(set(lengths)) == 1 else 1, -1
    )


def _elements(
    variable: str, array: NDArray, labels: Sequence[Sequence[Any]]
) -> Iterator[tuple[Name, NDArray]]:
    names = element_names(variable, labels)
    elements = array.reshape(*array.shape[:2], len(names))
    return zip(names, np.moveaxis(elements, 2, 0), strict=True)


def _numbers(values: Any, name: object, role: str) -> NDArray[np.float64]:
    try:
        return np.array(np.asarray(values), np.float64, ndmin=1)
    except (TypeError, ValueError):
        raise InputError(f"{name} in the {role} draws is not an array of numbers.") from None
