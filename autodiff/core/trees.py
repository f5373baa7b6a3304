"""Nestings of arrays: lists, tuples, dicts, named tuples, labelled tables and objects."""

import contextlib
import dataclasses
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

import optree
from numpy import ndarray

from gradients.arrays import Array, Traced, shape_of

from .blueprints import Blueprint, Selector
from .errors import ArgumentError
from .labelled import FrontEnd, front_ends
from .members import is_object
from .threads import state

Structure: TypeAlias = optree.PyTreeSpec  # or a `Blueprint`
NAMESPACE = "autodiff"
_LEAF = optree.tree_structure(0, namespace=NAMESPACE)
_ARRAYS = frozenset((ndarray, float))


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


class _Labels:
    """A table without its numbers: the node of a nesting whose leaves are the table's arrays."""

    def __init__(self, front_end: FrontEnd, template: Any, arrays: Sequence[Array]) -> None:
        self.front_end, self.template = front_end, template
        self.shapes = tuple(x.shape for x in arrays)

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, _Labels)
            and (self.front_end, self.shapes) == (other.front_end, other.shapes)
            and self.front_end.have_same_labels(self.template, other.template)
        )

    def __hash__(self) -> int:
        return hash(self.shapes)

    def around(self, leaves: Sequence[Any]) -> Any:
        """A Jacobian, an example of a batch and another framework's array stay bare."""
        shapes = tuple(shape_of(x) if isinstance(x, ndarray | Traced) else None for x in leaves)
        if shapes == self.shapes:
            return self.front_end.joined(self.template, leaves)
        if self.shapes != (self.template.shape,):
            raise ArgumentError(
                "This table has columns of several dtypes, but one array is needed.",
                "select its numeric columns, and convert them with .astype(float).",
            )
        return leaves[0]

    def leaves_of(self, x: Any) -> list[Any]:
        """Of a table with these labels, or of a bare array in its place."""
        if front_ends[type(x)] is self.front_end:
            arrays, template = self.front_end.split(x)
            if self == _Labels(self.front_end, template, arrays):
                return arrays
        elif self.shapes == (self.template.shape,):
            return [x]
        raise ArgumentError(
            f"This {x.__class__.__name__} stands for a table with other labels or dtypes.",
            "give it the same labels, in the same order, and the same dtypes.",
        )


class _WholeTable(optree.PyTreeEntry):
    def codify(self, node: str = "") -> str:
        return node


optree.register_pytree_node(
    _Labels,
    lambda labels: ([0] * len(labels.shapes), labels, [labels] * len(labels.shapes)),
    _Labels.around,
    path_entry_type=_WholeTable,
    namespace=NAMESPACE,
)


def _table_parts(leaf: Any) -> tuple[list[Any], Structure]:
    if (front_end := front_ends[type(leaf)]) is not None:
        arrays, template = front_end.split(leaf)
        if arrays and not getattr(template, "shape", True):  # such as a loss from xarray
            return arrays, _LEAF
        if arrays:
            labels = _Labels(front_end, template, arrays)
            return arrays, optree.tree_structure(labels, namespace=NAMESPACE)
    return [leaf], _LEAF


def flatten(tree: Any) -> tuple[list[Any], Structure]:
    """A dataclass's fields are leaves, and so is any other object."""
    if isinstance(tree, Traced):
        return [tree], _LEAF
    leaves, structure = optree.tree_flatten(tree, namespace=NAMESPACE)
    has_tables = False
    for leaf in leaves:
        if type(leaf) is ndarray:
            continue
        if front_ends[type(leaf)] is not None:
            has_tables = True
        elif hasattr(leaf, "__dataclass_fields__") and not isinstance(leaf, type):
            _register_dataclass(type(leaf))
            return flatten(tree)
    if not has_tables:
        return leaves, structure
    parts, nodes = zip(*map(_table_parts, leaves))
    each = iter(nodes)
    return [x for part in parts for x in part], structure.transform(None, lambda _: next(each))


def is_parameter(x: Any, owner: Any) -> bool:
    """Whether it is made of floating-point numbers, so that it can have a derivative."""
    if isinstance(x, float | complex):
        return True
    kind = type(x)
    if not (hasattr(kind, "__array__") or hasattr(kind, "__dlpack__")):
        return False
    dtype = getattr(x, "dtype", None)
    code = getattr(dtype, "kind", None) or (
        "f" * ("float" in str(dtype) or "complex" in str(dtype))
    )
    return code in ("f", "c")


def is_traced(x: Any, owner: Any) -> bool:
    return isinstance(x, Traced)


def outline(tree: Any) -> tuple[list[Any], Structure]:
    """The containers alone: each object is a leaf."""
    return optree.tree_flatten(tree, is_object, namespace=NAMESPACE)


def blueprint(
    tree: Any, selects: Selector = is_parameter, closed: Iterable[int] = ()
) -> tuple[list[Any], Blueprint]:
    found = Blueprint(tree, selects, flatten, closed)
    if state.opened is not None:
        state.opened += [node.original for node in found.nodes if node.owner is not None]
    return found.leaves, found


def opened(
    tree: Any,
    selects: Selector = is_parameter,
    copies_all: bool = False,
    closed: Iterable[int] = (),
) -> tuple[list[Any], Structure]:
    """Like `flatten`, with the values that `selects` picks within objects as leaves.

    Unless it `copies_all`, an object without one stays itself when the nesting is built again.
    """
    if type(tree) is ndarray or isinstance(tree, Traced | float):
        return [tree], _LEAF
    if type(tree) in (list, tuple) and _ARRAYS.issuperset(map(type, tree)):
        return optree.tree_flatten(tree, namespace=NAMESPACE)
    leaves, structure = outline(tree)
    if _ARRAYS.issuperset(map(type, leaves)):
        return leaves, structure
    if not any(map(is_object, leaves)):
        return flatten(tree)
    leaves, found = blueprint(tree, selects, closed)
    if not copies_all:
        found.prune()
    return leaves, found


def derivative(structure: Structure, leaves: Iterable[Any]) -> Any:
    """The nesting around these leaves, with None for what is static in its objects."""
    return structure.blank(leaves) if type(structure) is Blueprint else structure.unflatten(leaves)


def tree_map(function: Callable[[Any], Any], tree: Any, selects: Selector | None = None) -> Any:
    """With `selects`, it reaches into objects."""
    leaves, structure = flatten(tree) if selects is None else opened(tree, selects)
    return structure.unflatten([function(leaf) for leaf in leaves])


def _up_to(structure: Structure, tree: Any) -> list[Any]:
    if structure.type is _Labels:
        return structure.entry(0).leaves_of(tree)
    with contextlib.suppress(ValueError):  # optree does not know a table for its node
        return structure.flatten_up_to(tree)
    parts = structure.one_level().flatten_up_to(tree)
    return [x for pair in zip(structure.children(), parts) for x in _up_to(*pair)]


def flatten_like(structure: Structure, tree: Any, role: str) -> list[Any]:
    """The entries of `tree` at the leaves of `structure`."""
    if type(structure) is Blueprint:
        return structure.leaves_of(tree, role)
    try:
        return _up_to(structure, tree)
    except ArgumentError:
        raise
    except ValueError:
        given = sketch(outline(tree)[1])
        raise ArgumentError(
            f"The nesting of {role} is {given}, but {sketch(structure)} is needed.",
            "give one entry per array, in the same containers.",
        ) from None


def sketch(structure: Structure) -> str:
    """A nesting with a star for each leaf: `{'w': [*, *]}`."""
    if type(structure) is Blueprint:
        tree = structure.tree
        return f"a {type(tree).__name__}" if is_object(tree) else sketch(outline(tree)[1])
    text = str(structure).removeprefix("PyTreeSpec(").removesuffix(")")
    text = re.sub(r"CustomTreeNode\(_Labels\[[^]]*\], \[[*, ]*\]\)", "table", text)
    return text.removesuffix(f", namespace={NAMESPACE!r}")


def places(structure: Structure, root: str) -> list[str]:
    if type(structure) is Blueprint:
        return [structure.place(i, root) for i in range(structure.num_leaves)]
    return [accessor.codify(root) for accessor in structure.accessors()]


def place(structure: Structure, i: int, root: str) -> str:
    """Where leaf `i` is, as Python would spell it: `params['layers'][0]`."""
    return places(structure, root)[i]
