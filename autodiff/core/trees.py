"""Nestings of arrays: lists, tuples, dicts, named tuples and dataclasses."""

import contextlib
import dataclasses
from collections.abc import Callable
from typing import Any, TypeAlias

import optree

from gradients.arrays import Traced

from .errors import ArgumentError

Structure: TypeAlias = optree.PyTreeSpec
NAMESPACE = "autodiff"
_LEAF = optree.tree_structure(0, namespace=NAMESPACE)


def _register_dataclass(cls: Any) -> None:
    names = tuple(field.name for field in dataclasses.fields(cls))

    def rebuild(_: Any, children: Any) -> Any:
        instance = object.__new__(cls)  # __post_init__ may reject gradients and tracers
        for name, child in zip(names, children):
            object.__setattr__(instance, name, child)
        return instance

    with contextlib.suppress(ValueError):  # another thread came first
        optree.register_pytree_node(
            cls,
            lambda instance: ([getattr(instance, name) for name in names], None, names),
            rebuild,
            path_entry_type=optree.GetAttrEntry,
            namespace=NAMESPACE,
        )


def flatten(tree: Any) -> tuple[list[Any], Structure]:
    if isinstance(tree, Traced):
        return [tree], _LEAF
    leaves, structure = optree.tree_flatten(tree, namespace=NAMESPACE)
    for leaf in leaves:
        if hasattr(leaf, "__dataclass_fields__") and not isinstance(leaf, type):
            _register_dataclass(type(leaf))
            return flatten(tree)
    return leaves, structure


def tree_map(function: Callable[[Any], Any], tree: Any) -> Any:
    leaves, structure = flatten(tree)
    return structure.unflatten([function(leaf) for leaf in leaves])


def flatten_like(structure: Structure, tree: Any, role: str) -> list[Any]:
    """The entries of `tree` at the leaves of `structure`."""
    try:
        return structure.flatten_up_to(tree)
    except ValueError:
        given = sketch(flatten(tree)[1])
        raise ArgumentError(
            f"The nesting of {role} is {given}, but {sketch(structure)} is needed.",
            "give one entry per array, in the same containers.",
        ) from None


def sketch(structure: Structure) -> str:
    """A nesting with a star for each leaf: `{'w': [*, *]}`."""
    text = str(structure).removeprefix("PyTreeSpec(").removesuffix(")")
    return text.removesuffix(f", namespace={NAMESPACE!r}")


def place(structure: Structure, i: int, root: str) -> str:
    """Where leaf `i` is, as Python would spell it: `params['layers'][0]`."""
    return structure.accessors()[i].codify(root)
