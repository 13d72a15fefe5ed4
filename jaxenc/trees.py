"""Nested arrays, as JAX sees them, without the second that importing it takes."""

from dataclasses import fields
from functools import partial
from typing import Any, TypeVar

import optree

Node = TypeVar("Node", bound=type)
NEW_NODES: list[type] = []  # that JAX has yet to be told of

map_arrays: Any = partial(optree.tree_map, namespace="jaxenc")
arrays_in: Any = partial(optree.tree_leaves, namespace="jaxenc")
structure_of: Any = partial(optree.tree_structure, namespace="jaxenc")


def node(kind: Node) -> Node:
    """Makes a dataclass a tree of its fields, but for those whose metadata call them static."""
    static = [each.name for each in fields(kind) if each.metadata.get("static")]
    arrays = [each.name for each in fields(kind) if each.name not in static]

    def flatten(tree: Any) -> tuple[list, tuple]:
        return [getattr(tree, name) for name in arrays], tuple(getattr(tree, n) for n in static)

    def unflatten(fixed: Any, parts: Any) -> Any:
        return kind(**dict(zip(arrays + static, (*parts, *fixed), strict=True)))

    optree.register_pytree_node(kind, flatten, unflatten, namespace="jaxenc")
    NEW_NODES.append(kind)
    return kind
