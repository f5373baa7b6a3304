"""What happens around every call from the user into the engine."""

import functools
from collections.abc import Callable, Iterator, Sequence
from types import FunctionType
from typing import Any, TypeVar, cast

from numpy import errstate, float64, ndarray
from numpy._core._ufunc_config import _extobj_contextvar  # type: ignore[attr-defined]

from gradients.arrays import device_of

from ..cpython.forks import release_after_interrupt
from . import trees
from .members import layouts, members_of
from .trace import Trace, state
from .tracer import Tracer

F = TypeVar("F", bound=Callable[..., Any])
R = TypeVar("R")

float_settings = _extobj_contextvar  # what `np.errstate` sets, at ten times the cost
with errstate(all="ignore"):
    QUIET = float_settings.get()

_NUMBERS = frozenset([float, float64, int])
_SEARCHED = 100  # members of an object


def on_device_of(values: Any, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call `function` with the device that holds `values` as the current one."""
    if state.open or _starts_on_host(values):
        return restoring(function, args, kwargs)
    with device_of(*_arrays_in(values)):
        return restoring(function, args, kwargs)


def _starts_on_host(values: Sequence[Any]) -> bool:
    """A quick test that settles most calls: the first array is NumPy's, or there is none."""
    for x in values:
        first = x
        while (type(first) is tuple or type(first) is list) and first:
            first = first[0]
        if (kind := type(first.held if type(first) is Tracer else first)) is ndarray:
            return True
        is_loss = type(x) is Tracer and kind is float64
        if not (is_loss or type(x) is FunctionType or issubclass(type(x), Trace)):
            break
    return _NUMBERS.issuperset(map(type, values))


def _arrays_in(values: Any) -> Iterator[Any]:
    """Of an object only the first, which tells on which side the others are."""
    for x in trees.outline(values)[0]:
        pending, seen = [x], {id(x)}
        for y in pending:
            if hasattr(type(y), "flags"):
                yield y
                break
            parts = members_of(y).values() if layouts[type(y)] and len(seen) < _SEARCHED else ()
            pending += [part for part in parts if id(part) not in seen]
            seen.update(map(id, parts))


def restoring(function: Callable[..., R], args: Sequence[Any], kwargs: dict[str, Any]) -> R:
    """Call it. Ctrl-C may strike as a `with` block starts or ends, so then undo what those set."""
    before = state.opaque, state.intercept, float_settings.get()
    try:
        return function(*args, **kwargs)
    except KeyboardInterrupt:
        state.opaque, state.intercept, settings = before
        float_settings.set(settings)
        release_after_interrupt()
        raise
    finally:
        if (afterwards := state.afterwards) is not None and not state.open:
            state.afterwards = None
            afterwards()


def entry_point(function: F) -> F:
    """Marks a function that runs on its arguments' device, and whose results `debug_nans` sees."""

    @functools.wraps(function)
    def entry(*args: Any, **kwargs: Any) -> Any:
        if state.debugger is None:
            return on_device_of(args, function, *args, **kwargs)
        return on_device_of(args, state.debugger.call, function, args, kwargs)

    return cast(F, entry)


def runs_users_rule(function: F) -> F:
    """Marks a call that `debug_nans` sees as one step, since compiled code needs plain arrays."""

    @functools.wraps(function)
    def step(*args: Any) -> Any:
        if state.debugger is None:
            return function(*args)
        return state.debugger.call_as_one_step(function, args)

    return cast(F, step)
