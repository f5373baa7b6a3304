"""A Series or DataFrame that holds traced values.

It is a plain table, the shell, with placeholders in the traced columns, and the arrays that belong
there. pandas works out every result's labels, dtypes and errors from the shell.
"""

import functools
import sys
import types
from collections.abc import Callable, Iterable, Sequence
from typing import Any, ClassVar, TypeVar, cast

import numpy as np
import pandas as pd

from gradients.arrays import Array, is_inexact

from ... import storage
from ...core.tracer import Tracer, detached, is_differentiated, is_live, live, released
from ..dispatch.operands import array, exposed, holds_tracer
from .columns import (
    FLOAT,
    PLAIN,
    ColumnBlock,
    Plain,
    by_dtype,
    columns_of,
    filled,
    not_traced,
    numeric_dtype,
    part,
    placeholder,
    plain_numbers,
    quietly,
    width,
)

F = TypeVar("F", bound=Callable[..., Any])

METHODS: dict[str, Callable[..., Any]] = {}
PROPERTIES: dict[str, Callable[[Any], Any]] = {}
_SETTABLE = ("index", "columns", "name", "attrs")
_OF_THE_SHELL = {*_SETTABLE, "axes", "shape", "ndim", "size", "empty", "dtype", "dtypes", "keys"}
_OF_THE_SHELL |= {"nbytes", "memory_usage", "_typ", "_get_axis_number"}
_set_class = vars(object)["__class__"].__set__


class Table:
    _kind: ClassVar[type]
    _shell: Plain
    _blocks: Sequence[ColumnBlock]

    __array_priority__ = __pandas_priority__ = 20_000  # above those of pandas and of a tracer
    __hash__ = None  # type: ignore[assignment]

    def __init__(self, shell: Plain, blocks: Sequence[ColumnBlock]) -> None:
        vars(self).update(_shell=shell, _blocks=blocks)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """For `isinstance`. Code that goes on to read pandas' private members is refused."""
        return self._kind

    def __getattr__(self, name: str) -> Any:
        if name in _OF_THE_SHELL:
            return getattr(self._shell, name)
        if not hasattr(self._kind, name) and name not in vars(self._shell):
            if name.startswith("__") or name not in self._shell.axes[-1]:
                raise AttributeError(f"{self._kind.__name__!r} object has no attribute {name!r}")
            return self[name]  # type: ignore[index]
        if name in PROPERTIES:
            return PROPERTIES[name](self)
        if name in METHODS or isinstance(getattr(self._kind, name, None), types.FunctionType):
            return functools.partial(call_method, name, self)
        if name in self._kind._accessors:  # type: ignore[attr-defined]
            getattr(self._shell, name)  # by its dtypes it may lack this one
        return getattr(plain(self, f"`{_public_name(name)}`"), name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in _SETTABLE and name in self._shell.axes[-1]:
            self[name] = value  # type: ignore[index]
        else:
            setattr(self._shell, name, plain(value, f"A traced `{name}`"))

    def __finalize__(self, other: Any, *args: Any, **kwargs: Any) -> "Table":
        quietly(self._shell.__finalize__, blank(other), *args, **kwargs)
        return self

    def __len__(self) -> int:
        return len(self._shell)

    def __bool__(self) -> bool:
        return bool(self._shell)

    def __contains__(self, key: Any) -> bool:
        return key in self._shell

    def __copy__(self, memo: Any = None) -> Any:
        return assembled(self._shell, self._blocks)

    __deepcopy__ = __copy__

    def __reduce_ex__(self, protocol: Any) -> Any:
        return plain(self, "Pickling").__reduce_ex__(protocol)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(plain(self, "Conversion to a plain array"), dtype)

    def __repr__(self) -> str:
        shown = [ColumnBlock(at, np.asarray(released(x, "text"))) for at, x in self._blocks]
        return repr(quietly(filled, self._shell, shown))


def _public_name(name: str) -> str:
    """What the user has called, if it is pandas that asks for `name`."""
    frame: types.FrameType | None = sys._getframe(2)
    while frame is not None and frame.f_globals.get("__name__", "").startswith("pandas."):
        name = name if frame.f_code.co_name == "wrapper" else frame.f_code.co_name
        frame = frame.f_back
    return name


class TracedSeries(Table):
    _kind = pd.Series


class TracedFrame(Table):
    _kind = pd.DataFrame


def is_table(x: Any) -> bool:
    """Traced or not."""
    return isinstance(x, Table) or type(x) in PLAIN


def method(*names: str) -> Callable[[F], F]:
    """Register what a traced table does for these methods, by default for its namesake."""

    def register(function: F) -> F:
        METHODS.update(dict.fromkeys(names or (function.__name__.rstrip("_"),), function))
        return function

    return register


def call_method(name: str, table: Any, /, *args: Any, **kwargs: Any) -> Any:
    is_in_place = kwargs.pop("inplace", False)
    if name in METHODS:
        try:
            result = METHODS[name](table, *args, **kwargs)
        except TypeError as error:
            if error.__traceback__ is None or error.__traceback__.tb_next is not None:
                raise
            raise not_traced(f"`{name}` with these arguments") from error
    else:
        copy, args, kwargs = plain((table, args, kwargs), f"`{name}`")
        result = getattr(copy, name)(*args, **kwargs, **({"inplace": True} if is_in_place else {}))
        if is_in_place or name in ("update", "isetitem"):
            result, is_in_place = copy, True
    if not is_in_place:
        return result
    become(table, result)
    return table if name in _RETURN_THEMSELVES else None


_RETURN_THEMSELVES = ("where", "mask", "clip", "fillna", "ffill", "bfill", "replace", "interpolate")


def become(x: Any, value: Any) -> None:
    """Change a table in place, from traced to plain or back if need be."""
    if x is value:
        return
    vars(x).clear()
    _set_class(x, type(value))
    if isinstance(value, Table):
        vars(x).update(vars(value))
    else:
        quietly(lambda: (type(value).__init__(x, value), x.__finalize__(value)))


def assembled(template: Plain, blocks: Iterable[ColumnBlock]) -> Any:
    """A table with the labels and dtypes of `template`, and these values in some columns."""
    traced, shown = [], []
    for positions, values in blocks:
        for dtype, places in by_dtype(template, positions).items():
            stored = FLOAT if dtype == np.dtype(object) else numeric_dtype(dtype)
            if stored is None:
                raise not_traced(f"A result of dtype {dtype}")
            x = live(storage.converted(columns_of(values, places), stored))
            if is_live(x) and (stored.kind in "fc" or isinstance(dtype, np.dtype)):
                traced.append(ColumnBlock(positions[places], detached(x)))
                shown.append(ColumnBlock(positions[places], placeholder(x.shape, stored)))
            else:
                shown.append(ColumnBlock(positions[places], np.array(exposed(x))))
    shell = quietly(filled, template, shown)
    return (TracedSeries if shell.ndim == 1 else TracedFrame)(shell, traced) if traced else shell


def like(template: Any, values: Array) -> Any:
    """`values` with the labels and dtypes of `template`, if that is a table."""
    if type(template) not in PLAIN:
        dtype = numeric_dtype(getattr(template, "dtype", None))
        return values if dtype is None else storage.converted(values, dtype)
    if values.shape != template.shape:
        values = np.broadcast_to(values, template.shape)
    return assembled(template, [ColumnBlock(np.arange(width(template)), values)])


def blocks_of(x: Any) -> Sequence[ColumnBlock]:
    return x._blocks if isinstance(x, Table) else ()


def traced_positions(x: Any) -> list[int]:
    return sorted(i for block in blocks_of(x) for i in block.positions.tolist())


def numbers(x: Any, positions: Sequence[int] | None = None) -> Array:
    """The entries of a table, or of some of its columns, in one array with NaN for NA."""
    if not is_table(x):
        return array(x)
    shell = blank(x)
    if shell.ndim == 1:
        return detached(x._blocks[0].values) if blocks_of(x) else _constant_numbers(shell)
    wanted = np.arange(width(shell)) if positions is None else np.array(positions, int)
    parts, rest = [], np.ones(width(shell), bool)
    for at, values in blocks_of(x):
        rest[at] = False
        if (places := np.flatnonzero(np.isin(at, wanted))).size:
            parts.append(ColumnBlock(at[places], columns_of(values, places)))
    if (others := np.sort(wanted[rest[wanted]])).size or not parts:
        parts.append(ColumnBlock(others, _constant_numbers(part(shell, others))))
    joined = np.concatenate([p.values for p in parts], 1) if parts[1:] else parts[0].values
    order = np.concatenate([p.positions for p in parts])
    places = np.argsort(order)[np.searchsorted(np.sort(order), wanted)]
    return detached(found) if isinstance(found := columns_of(joined, places), Tracer) else found


def _constant_numbers(x: Plain) -> Array:
    found = quietly(plain_numbers, x)
    if found is None:
        raise not_traced(
            "Computing with columns that are not numbers",
            "select the numeric columns first, and convert times and categories to numbers.",
        )
    return found


def substituted(x: Any, of_array: Callable[[Tracer], Any], of_table: Callable[[Table], Any]) -> Any:
    """An argument for pandas, with other things in place of the traced arrays and tables in it."""
    if isinstance(x, Tracer):
        return of_array(x)
    if isinstance(x, Table):
        return of_table(x)
    if not holds_traced(x):
        return x
    if isinstance(x, dict):
        return {key: substituted(item, of_array, of_table) for key, item in x.items()}
    if isinstance(x, slice):
        return slice(*substituted((x.start, x.stop, x.step), of_array, of_table))
    if isinstance(x, _OBJECT_ARRAYS):
        return np.array(substituted(x.tolist(), of_array, of_table))
    items = [substituted(item, of_array, of_table) for item in x]
    return tuple.__new__(type(x), items) if isinstance(x, tuple) else items


_OBJECT_ARRAYS = (np.ndarray, pd.arrays.NumpyExtensionArray)
_CAN_HOLD = (Tracer, Table, list, tuple, dict, slice, *_OBJECT_ARRAYS)


def holds_traced(x: Any) -> bool:
    if isinstance(x, Tracer | Table):
        return True
    if isinstance(x, slice):
        return holds_tracer([x.start, x.stop, x.step])
    if type(x) in _OBJECT_ARRAYS and x.dtype.kind == "O":
        x = x.ravel().tolist()
    items = x.values() if isinstance(x, dict) else x if isinstance(x, list | tuple) else ()
    may_hold = any(issubclass(kind, _CAN_HOLD) for kind in set(map(type, items)))
    return may_hold and any(map(holds_traced, items))


def tracers_among(x: Any) -> list[Tracer]:
    found: list[Tracer] = []
    substituted(
        x, found.append, lambda table: found.extend(cast(Tracer, b.values) for b in table._blocks)
    )
    return found


def blank(x: Any) -> Any:
    """`x` with placeholders for what is traced in it."""
    return x._shell if isinstance(x, Table) else substituted(x, _blank_array, blank)


def _blank_array(x: Tracer) -> Any:
    return same_form(x, placeholder(x.shape, x.dtype))


def same_form(x: Tracer, values: np.ndarray) -> Any:
    """`values` as a Python number, a NumPy scalar or an array, whichever `x` stands for."""
    if not hasattr(x.concrete(), "dtype"):
        return values.item()
    return values[()] if storage.is_scalar(x) else values


def plain(x: Any, what: str) -> Any:
    """`x` with its real numbers. If that would lose a derivative, `what` is refused."""

    def of_array(values: Tracer) -> Any:
        if is_differentiated(values):
            raise not_traced(what)
        return exposed(values)

    def of_table(table: Table) -> Plain:
        blocks = [
            ColumnBlock(at, np.array(of_array(cast(Tracer, values))))
            for at, values in table._blocks
        ]
        return quietly(filled, table._shell, blocks)

    return substituted(x, of_array, of_table)


def has_floats(x: Any) -> bool:
    """Whether any traced value in `x` is a float. The others can be read at no loss."""
    return any(is_live(t) and is_inexact(t) for t in tracers_among(x))
