"""Sparse matrices that hold traced values.

Such a matrix has a subclass of SciPy's class, so a plain one can become it in place. The subclass
replaces the methods that are registered here, and refuses the others.
"""

import contextlib
import copy
import functools
import sys
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
import optree

from gradients.arrays import Array
from gradients.steps import stop_gradient

from ....core import trees
from ....core.errors import NoGradientError, TracingError
from ....core.trace import opaque
from ....core.tracer import Tracer, detached, for_any_example, is_differentiated, is_live
from ....cpython.callsite import LIBRARY, roles
from ....storage import lent
from ...dispatch.operands import array, exposed
from .entries import (
    BY_ITEM,
    Sparse,
    SparseEntries,
    counting,
    is_counting,
    numbered,
    of_plain,
    plain,
    with_data,
)

F = TypeVar("F", bound=Callable[..., Any])

METHODS: dict[str, Callable[..., Any]] = {}
_STORAGE = ("indices", "indptr", "coords", "row", "col", "offsets", "rows")
_FACTS = ("_shape", "blocksize", "has_sorted_indices", "has_canonical_format")
# SciPy's own code for these only calls methods that are registered.
_INHERITED = {"conj", "getH", "get_shape", "getformat", "getmaxprint", "asfptype", "trace"}
_WRITERS = ("resize", "set_shape", "update", "clear", "pop", "popitem", "setdefault")
_NUMBERS = {int, float, np.int32, np.int64, np.float64}
_COMPARISONS = ("__eq__", "__ne__", "__lt__", "__le__", "__gt__", "__ge__")
_CONSTANT = ("argmax", "argmin", "__str__", *_COMPARISONS)


def method(*names: str) -> Callable[[F], F]:
    def register(function: F) -> F:
        METHODS.update(dict.fromkeys(names or (function.__name__,), function))
        return function

    return register


def is_holder(x: Any) -> bool:
    return hasattr(type(x), "_plain_class")


def is_traced(x: Any) -> bool:
    """Whether `x` is a sparse matrix, an array or a list with values that a trace follows."""
    if is_holder(x):
        return x._entries.is_live
    if type(x) is np.ndarray and x.dtype == object:
        x = list(x.flat)
    if isinstance(x, list | tuple):
        return not _NUMBERS.issuperset(map(type, x)) and any(map(is_traced, x))
    return is_live(x)


def require_matrix(x: Any) -> None:
    if x.ndim > 2:
        raise NoGradientError(
            f"A sparse array of {x.ndim} dimensions cannot hold traced values.",
            "reshape it to two dimensions first.",
        )


def entries_of(matrix: Sparse) -> SparseEntries:
    if is_holder(matrix):
        return matrix._entries
    require_matrix(matrix)
    return of_plain(matrix)


def stored(matrix: Sparse) -> SparseEntries:
    """The entries of a matrix that has `data`, with the values in the order of its storage."""
    if not is_holder(matrix) or matrix._is_stored:
        return entries_of(matrix)
    with matrix._entries.resumed():
        return hold(matrix, matrix._entries)._entries


def _in_order(entries: SparseEntries, shares: bool = False) -> SparseEntries:
    numbers = entries.numbers
    if numbers.format in BY_ITEM:
        return SparseEntries(numbers.copy(), detached(entries.values), entries.keeps_zeros)
    is_whole = shares and numbers.data.size == entries.values.size and is_counting(numbers.data)
    values = entries.values if is_whole else entries.take(numbers.data.reshape(-1))
    return SparseEntries(numbered(numbers), values, entries.keeps_zeros)


def hold(matrix: Sparse, entries: SparseEntries, shares: bool = False) -> Sparse:
    """Give `matrix` these entries. If it `shares` them, it sees later writes to the values."""
    require_matrix(entries.numbers)
    entries, state = _in_order(entries, shares), matrix.__dict__
    for name in ("data", "_dict", *_STORAGE, *_FACTS):
        state.pop(name, None)
    state.setdefault("maxprint", entries.numbers.maxprint)
    state.update(_entries=entries, _is_stored=True)
    if not is_holder(matrix):
        matrix.__class__ = _holding_class(matrix.__class__)
    return matrix


def built(entries: SparseEntries, shares: bool = False) -> Sparse:
    """A new matrix, which is a plain one unless a trace follows its values."""
    if not is_live(entries.values):
        values = entries.values if shares else detached(entries.values)
        return plain(entries, lent(values, exposed(values)) if type(values) is Tracer else values)
    kind: Any = type(entries.numbers)
    return hold(kind.__new__(kind), entries, shares)


def without_derivative(matrix: Any, purpose: str = "sparse matrix") -> Any:
    """A plain twin of the matrix. Under vmap there is none, and jit must run the Python."""
    if not is_holder(matrix):
        return exposed(stop_gradient(matrix), purpose) if isinstance(matrix, Tracer) else matrix
    entries = matrix._entries
    return plain(entries, exposed(stop_gradient(entries.values), purpose))


def has_derivative(x: Any) -> bool:
    return is_differentiated(x._entries.values if is_holder(x) else x)


def has_zeros(entries: SparseEntries) -> bool:
    numbers = entries.numbers if entries.numbers.format not in BY_ITEM else entries.numbers.tocsr()
    values = stop_gradient(entries.take(numbers.data[numbers.data != 0]))
    return for_any_example(np.any(values == 0))


def zeros_error(what: str) -> TracingError:
    return TracingError(
        f"Some traced entries of this matrix are 0. SciPy leaves them out of {what}, which would "
        "lose their derivatives.",
        "build the matrix from its entries, as in csr_array((values, (rows, columns))), and "
        "compute with those arrays; or use ad.stop_gradient(matrix).",
    )


def _readable(matrix: Sparse, name: str) -> SparseEntries:
    entries = matrix._entries if matrix.format in BY_ITEM else stored(matrix)
    if entries.keeps_zeros and matrix.format != "dia" and has_zeros(entries):
        if has_derivative(matrix):
            raise zeros_error(f"`.{name}`")
        return of_plain(without_derivative(matrix))
    return entries


def _get_data(matrix: Sparse) -> Array:
    if matrix.format in BY_ITEM:
        return _on_numbers("data", lambda twin: twin.data)(matrix)
    entries = _readable(matrix, "data")
    values, shape = entries.values, entries.numbers.data.shape
    if matrix.format == "dia":  # the caller may write to the padding
        entries.numbers = with_data(entries.numbers, counting(shape))
    if not is_live(values) and roles[sys._getframe(1).f_code.co_filename] == LIBRARY:
        values = exposed(values)
    return values if len(shape) == 1 else values.reshape(shape)


def set_data(matrix: Sparse, data: Any) -> None:
    if matrix.format in BY_ITEM:
        raise _unsupported(matrix, "data")
    data = array(data)
    structure = _readable(matrix, "data").numbers if is_holder(matrix) else matrix
    numbers = with_data(structure, counting(data.shape))
    hold(matrix, SparseEntries(numbers, data if data.ndim == 1 else data.reshape(-1)), shares=True)


def _forwarded(name: str) -> property:
    def entries(matrix: Sparse) -> SparseEntries:
        return matrix._entries if name in _FACTS else _readable(matrix, name)

    def assign(matrix: Sparse, value: Any) -> None:
        found = entries(matrix)
        found.numbers = copy.copy(found.numbers)
        setattr(found.numbers, name, optree.tree_map(exposed, value))
        require_matrix(found.numbers)

    return property(lambda matrix: getattr(entries(matrix).numbers, name), assign)


def _unsupported(matrix: Sparse, name: str) -> NoGradientError:
    return NoGradientError(
        f"{type(matrix).__name__}.{name.strip('_')} does not support traced entries.",
        "compute it from matrix.tocoo(), with its .data, .row and .col; or use "
        "ad.stop_gradient(matrix) if no derivative is wanted.",
    )


def _on_numbers(name: str, run: Callable[..., Any]) -> Callable[..., Any]:
    """A method that SciPy runs on a plain twin, where that loses no derivative."""

    def on_numbers(*args: Any, **kwargs: Any) -> Any:
        if name not in _CONSTANT and any(map(has_derivative, (*args, *kwargs.values()))):
            raise _unsupported(args[0], name)
        twins = [without_derivative(x) for x in args]
        with opaque():
            return run(*twins, **kwargs)

    return on_numbers


def _writing(name: str, run: Callable[..., Any]) -> Callable[..., Any]:
    """The same for a method that may change the matrix, which then becomes its twin."""

    def writing(matrix: Sparse, *args: Any, **kwargs: Any) -> Any:
        state = _on_numbers(name, vars)(matrix)
        matrix.__class__ = matrix._plain_class
        matrix.__dict__.clear()
        matrix.__dict__.update(state)
        return _on_numbers(name, run)(matrix, *args, **kwargs)

    return writing


def _members(cls: Any) -> dict[str, Any]:
    members: dict[str, Any] = {name: _forwarded(name) for name in (*_STORAGE, *_FACTS)}
    for name in dir(cls):
        owner = next(base for base in cls.__mro__ if name in vars(base))
        member = getattr(cls, name)
        if not owner.__module__.startswith("scipy."):
            continue
        if name in METHODS:
            members[name] = METHODS[name]
        elif name in (*_CONSTANT, "__round__", "_divide_sparse"):
            members[name] = _on_numbers(name, _calling(name))
        elif callable(member) and not name.startswith("_") and name not in _INHERITED:
            members[name] = (_writing if name in _WRITERS else _on_numbers)(name, _calling(name))
    return members


def _calling(name: str) -> Callable[..., Any]:
    return lambda twin, *args, **kwargs: getattr(twin, name)(*args, **kwargs)


def _pickled(matrix: Sparse, protocol: Any) -> Any:
    twin = plain(matrix._entries, exposed(matrix._entries.values, "pickle"))
    return copy.copy, (twin,)


class _Structure:
    """What a nesting knows of a matrix, beside its values."""

    def __init__(self, entries: SparseEntries) -> None:
        self.numbers, self.keeps_zeros = entries.numbers, entries.keeps_zeros

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, _Structure):
            return False
        a, b = self.numbers, other.numbers
        return a is b or (type(a) is type(b) and a.shape == b.shape and not (a != b).nnz)

    def __hash__(self) -> int:
        return hash(self.numbers.shape)

    def __repr__(self) -> str:
        return str(self.numbers.shape)


def _flatten(matrix: Sparse) -> tuple[Any, ...]:
    entries = _in_order(matrix._entries, shares=True)
    return [entries.values], _Structure(entries), ["data"]


def _unflatten(structure: _Structure, children: Any) -> Any:
    (values,) = children
    if getattr(values, "ndim", None) != 1:  # as in a Jacobian, or in a batch
        raise TracingError(
            "A sparse matrix with traced entries cannot pass through this transform.",
            "pass or return its .data, and build the matrix where it is used.",
        )
    return built(SparseEntries(structure.numbers, values, structure.keeps_zeros), shares=True)


@functools.cache
def _holding_class(cls: Any) -> type:
    members = _members(cls) | {
        "__module__": __name__,
        "_plain_class": cls,
        "__new__": lambda _, *args, **kwargs: cls(*args, **kwargs),
        "__init__": lambda *args, **kwargs: None,
        "__copy__": METHODS["copy"],
        "__deepcopy__": lambda matrix, memo: matrix.copy(),
        "__reduce_ex__": _pickled,
        "__hash__": None,
        "data": property(_get_data, set_data),
        "dtype": property(lambda matrix: matrix._entries.dtype),
    }
    holding = type(cls.__name__, (cls,), members)
    # As a nesting, it is seen by stop_gradient, has_aux and the transforms.
    with contextlib.suppress(ValueError):
        optree.register_pytree_node(
            holding,
            _flatten,
            _unflatten,
            path_entry_type=optree.GetAttrEntry,
            namespace=trees.NAMESPACE,
        )
    return holding
