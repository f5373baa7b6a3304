"""What rewritten code calls in the place of some of Python's and NumPy's functions.

Each takes the function that it stands for, and calls that unless an argument needs more.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gradients.scalars import fsum
from gradients.steps import cast_to_exact

from ...codegen.loops.steps import INT, Unsupported
from ...core.tracer import Tracer, detached, is_live
from ...frontend.standins import original
from ...frontend.standins.type_tests import plain_type
from ...storage import is_scalar
from . import stretch_functions
from .body import BodyTrace, open_body
from .capture import as_number
from .integers import as_form, body_of, choose, require
from .lists import ItemLayout, Packed, as_whole, layout_of, length_of
from .merging import VariableSlot, slot_for
from .packing import SHORT_LIST
from .session import body_trace, current
from .stretches import Stretch, nonzero, stored

Function = Callable[..., Any]


class Named(NamedTuple):
    """A function as it is known, and the way to call it."""

    plain: Any
    direct: Function

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if id(self.plain) in SUBSTITUTES:
            return SUBSTITUTES[id(self.plain)](self, *args, **kwargs)
        return self.direct(*args, **kwargs)


SUBSTITUTES: dict[int, Function] = {}
NAMES: set[str] = set()  # of the functions that have one


def substitutes(*functions: Any) -> Callable[[Function], Function]:
    def register(substitute: Function) -> Function:
        SUBSTITUTES.update({id(original(f)): substitute for f in functions})
        NAMES.update(f.__name__ for f in functions)
        return substitute

    return register


def _only(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return args[0] if len(args) == 1 and not kwargs else None


_ROUNDINGS: dict[Any, np.ufunc] = {int: np.trunc, round: np.rint, math.trunc: np.trunc}
_ROUNDINGS |= {math.floor: np.floor, math.ceil: np.ceil}


@substitutes(*_ROUNDINGS)
def _whole_number(f: Named, /, *args: Any, **kwargs: Any) -> Any:
    if not is_live(x := _only(args, kwargs)) or x.shape:
        return f.direct(*args, **kwargs)
    if body_trace() is None:
        is_index = x.owner is current.session.recorder and x.dtype.kind in "iu"
        return as_number(x.owner, x, int) if is_index else f.direct(x)
    whole = _ROUNDINGS[f.plain](x) if x.dtype.kind == "f" else x
    return as_form(cast_to_exact(whole, dtype=INT), 0)


@substitutes(min, max)
def _extreme(f: Named, /, *args: Any, **kwargs: Any) -> Any:
    only = _only(args, kwargs)
    if _is_vector(only) and _is_long(only):
        x = as_whole(only)
        # The first of the best, as Python finds it if there is no NaN.
        require(~np.any(np.isnan(x)))
        return x[np.argmax(x) if f.plain is max else np.argmin(x)]
    items = only if type(only) in (list, tuple) or _is_vector(only) else args
    slots = [] if kwargs or body_trace() is None else list(map(slot_for, items))
    if len(slots) < 2 or not all(x and not x.shape and x.dtype.kind != "b" for x in slots):
        return f.direct(*args, **kwargs)
    return functools.reduce(lambda a, b: choose(b > a if f.plain is max else b < a, b, a), items)


def _is_vector(x: Any) -> bool:
    """Whether it gives numbers when Python runs over it."""
    if type(x) is Packed:
        return type(x.layout.template) is VariableSlot and x.arrays[0].ndim == 1
    return (type(x) is Stretch or is_live(x)) and x.ndim == 1


def _is_long(x: Any) -> bool:
    length = length_of(x)
    return type(length) is not int or length > 8


@substitutes(sum, np.sum, np.mean)
def _total(f: Named, /, *args: Any, **kwargs: Any) -> Any:
    x = _only(args, kwargs)
    if type(x) is Packed and _is_vector(x) and is_live(x.length) and open_body() is None:
        # No shape depends on the length this way.
        total = np.sum(np.where(np.arange(x.capacity) < x.length, x.arrays[0], False))
        return total / x.length if f.plain is np.mean else total
    is_plain_sum = (
        type(x) is Packed and type(x.layout.template) is VariableSlot and not x.layout.widths
    )
    if f.plain is sum and (is_plain_sum or (_is_vector(x) and _is_long(x))):
        return np.sum(as_whole(x), axis=0)
    return f.direct(*args, **kwargs)


@substitutes(math.fsum)
def _exact_total(f: Named, x: Any, /) -> Any:
    if type(x) is Packed and _is_vector(x) and open_body() is None:
        return fsum(x.whole() * 1.0)
    return f.direct(x)


@substitutes(any, all)
def _quantifier(f: Named, x: Any, /) -> Any:
    if not _is_vector(x) or body_trace() is None:
        return f.direct(x)
    return as_form((np.any if f.plain is any else np.all)(as_whole(x)), True)


@substitutes(len)
def _length(f: Named, x: Any, /) -> Any:
    return length_of(x) if type(x) in (Packed, Stretch) else f.direct(x)


@substitutes(list)
def _listed(f: Named, /, *args: Any, **kwargs: Any) -> Any:
    x = _only(args, kwargs)
    if type(x) is Packed:
        return x.copy()
    if type(x) is Stretch and x.ndim == 1:
        return Packed(layout_of(x.dtype.type(0)), [stored(x).source], x.shape[0])
    if _is_vector(x) and len(x) > SHORT_LIST:
        return Packed(layout_of(x.dtype.type(0)), [detached(x)], len(x))
    return f.direct(*args, **kwargs)


def as_python_list(f: Function) -> Any:
    """For an array's bound `tolist`."""
    x = f.__self__  # type: ignore[attr-defined]
    if not is_live(x) or x.size <= SHORT_LIST or x.dtype not in (float, int, bool):
        return f()
    layout = ItemLayout(slot_for(x.dtype.type(0).item()), x.shape[1:])
    return Packed(layout, [detached(x)], len(x))


@substitutes(np.array, np.asarray)
def _array(f: Named, /, *args: Any, **kwargs: Any) -> Any:
    first = as_whole(args[0]) if args else None
    if type(first) is Stretch and len(args) == 1 and not kwargs:
        return first if f.plain is np.asarray and first is args[0] else stored(first)
    return f.direct(*[first][: len(args)], *args[1:], **kwargs)


@substitutes(np.stack, np.vstack, np.concatenate, np.hstack, np.column_stack)
def _joined(f: Named, /, *args: Any, **kwargs: Any) -> Any:
    if not args or type(args[0]) is not Packed or not args[0]:
        return f.direct(*args, **kwargs)
    x, name = args[0].whole(), f.plain.__name__
    axis = args[1] if len(args) == 2 else kwargs.get("axis", 0)
    if len(args) + len(kwargs) <= 2 and kwargs.keys() <= {"axis"}:
        if name == "stack":
            return x if axis == 0 else np.copy(np.moveaxis(x, 0, axis))
        if (name, x.ndim) == ("column_stack", 2):
            return np.copy(x.T)
        if name == "vstack" and x.ndim < 3:
            return x.reshape(len(x), -1)
        is_along_rows = name in ("vstack", "concatenate") or (name, x.ndim) == ("hstack", 2)
        if is_along_rows and axis == 0 and x.ndim > 1:
            return x.reshape(-1, *x.shape[2:])
    return f.direct(args[0].unpacked(), *args[1:], **kwargs)


def _tracing(shape: Any) -> BodyTrace | None:
    """The body in which a length is traced."""
    return next(
        filter(None, map(body_of, shape if isinstance(shape, tuple | list) else [shape])), None
    )


@substitutes(np.zeros, np.ones, np.empty, np.full)
def _new_array(f: Named, /, *args: Any, **kwargs: Any) -> Any:
    if not args or (trace := _tracing(args[0])) is None:
        return f.direct(*args, **kwargs)
    fill = {"zeros": [0.0], "empty": [0.0], "ones": [1.0]}.get(f.plain.__name__, [])
    return stretch_functions.full(trace, args[0], *fill, *args[1:], **kwargs)


@substitutes(np.arange)
def _arange(f: Named, /, *args: Any, **kwargs: Any) -> Any:
    if kwargs or (trace := _tracing(args)) is None:
        return f.direct(*args, **kwargs)
    return stretch_functions.arange(trace, *args)


@substitutes(np.nonzero, np.flatnonzero, np.where)
def _nonzero(f: Named, /, *args: Any, **kwargs: Any) -> Any:
    if (trace := body_of(x := _only(args, kwargs))) is None or x.ndim != 1:
        return f.direct(*args, **kwargs)
    found = nonzero(trace, x)
    return found if f.plain is np.flatnonzero else (found,)


def _possible_values(x: Any) -> list[Any]:
    """An example of each type that `x` may have in the Python."""
    if type(x) is Packed:
        return [[]]
    if type(x) is Stretch or (isinstance(x, Tracer) and not is_scalar(x)):
        return [np.empty(0) if type(x) is Stretch else x.concrete()]
    if not isinstance(x, Tracer):
        return [x]
    if x.dtype == float and (body_of(x) or current.session.captures):
        return [0, 0.0, np.float64(0)]  # a variable holds all of these as one
    if x.dtype in (int, bool):
        return [x.dtype.type(0), x.dtype.type(0).item()]
    return [plain_type(x)(0)]


@substitutes(isinstance, hasattr, np.isscalar, type)
def _type_test(f: Named, x: Any, /, *others: Any) -> Any:
    first, *rest = (f.direct(example, *others) for example in _possible_values(x))
    if any(answer != first for answer in rest):
        raise Unsupported("it tests the type of a number, which may differ from turn to turn")
    return first


@substitutes(getattr)
def _attribute(f: Named, x: Any, name: str, /, *default: Any) -> Any:
    is_missing = default and not Named(hasattr, hasattr)(x, name)
    return default[0] if is_missing else f.direct(x, name)
