"""Whether a call of SciPy's reaches a traced value. Its callbacks may hold one anywhere."""

import copy
import functools
import inspect
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import optree

from gradients import Op
from gradients.steps import stop_gradient

from ..core.labelled import front_ends
from ..core.trace import Trace, state
from ..core.tracer import Tracer, layers
from ..frontend.dispatch.operands import exposed
from ..frontend.standins import stand_in_for
from ..frontend.standins.callers import contains
from ..transforms.callbacks.surroundings import Process, witnessed

# The names under which SciPy takes the functions whose results it reads.
_CALLBACKS = {
    *("f", "F", "fun", "func", "function", "residual", "bc", "events"),
    *("jac", "Dfun", "fprime", "fprime2", "hess", "hessp", "fun_jac", "bc_jac"),
    *("gfun", "hfun", "qfun", "rfun"),
}


def replacing_tracers(plain: Callable[[Tracer], Any], values: Any) -> Any:
    """In lists, dictionaries and labelled tables too. What holds none is returned itself."""

    def leaf(x: Any) -> Any:
        front_end = front_ends[type(x)]
        if front_end is None or not front_end.tracers_in(x):
            return plain(x) if isinstance(x, Tracer) else x
        arrays, template = front_end.split(x)
        return front_end.joined(template, list(map(leaf, arrays)))

    return optree.tree_map(leaf, values) if contains(values) else values


class Reached(BaseException):
    """Ends SciPy's run. It is no `Exception`, so that no callback takes it for its own failure."""


class Lookout:
    """Stops a call before any of SciPy's code can see a value that one of `traces` follows."""

    def __init__(self, traces: Collection[Trace]) -> None:
        self.traces, self.is_watching = traces, False

    def _follows(self, x: Tracer) -> bool:
        return any(layer.owner in self.traces and layer.owner.active for layer in layers(x))

    def _witness(self, process: Process, op: Op, args: Sequence[Any], attrs: Any) -> Any:
        if op is stop_gradient and all(trace.differentiates for trace in self.traces):
            return process(op, args, attrs)
        raise Reached(self)

    def plain(self, values: Any) -> Any:
        if not contains(values):
            return values
        if contains(values, self._follows):
            raise Reached(self)
        return replacing_tracers(exposed, values)

    def call(self, function: Callable[..., Any], arguments: inspect.BoundArguments) -> Any:
        """`function`'s result on constants. Otherwise it raises `Reached(self)`."""
        given = {name: self.plain(x) for name, x in arguments.arguments.items()}
        for name, x in given.items():
            if name in ("bounds", "constraints"):
                given[name] = self._restriction(x)
            if name in _CALLBACKS:
                given[name] = optree.tree_map(self.watched, x)
        arguments = inspect.BoundArguments(arguments.signature, given)  # type: ignore[arg-type]
        with self.watching():
            return function(*arguments.args, **arguments.kwargs)

    def _restriction(self, x: Any) -> Any:
        """Bounds and constraints are dictionaries or objects, which hold arrays and callbacks."""
        if type(x) in (list, tuple):
            return type(x)(map(self._restriction, x))
        if isinstance(x, dict):
            return {name: self.watched(v) if name in _CALLBACKS else v for name, v in x.items()}
        if hasattr(x, "lb"):
            x = copy.copy(x)
            vars(x).update(self._restriction(self.plain(vars(x))))
        return x

    @contextmanager
    def watching(self) -> Iterator[None]:
        try:
            self.is_watching = True
            with witnessed(self.traces, self._witness), seeing_numpy(as_it_is=True):
                yield
        finally:
            self.is_watching = False

    def watched(self, function: Any) -> Any:
        is_code = callable(function) and not hasattr(function, "matvec")
        return _Watched(function, self) if is_code else function


@contextmanager
def seeing_numpy(as_it_is: bool) -> Iterator[None]:
    before = state.opaque
    try:
        state.opaque = as_it_is
        yield
    finally:
        state.opaque = before


class _Watched:
    """A callback that runs with the stand-ins, and hands SciPy plain numbers."""

    def __init__(self, function: Callable[..., Any], lookout: Lookout) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function, self._lookout = stand_in_for(function), lookout

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if not self._lookout.is_watching:  # an object of SciPy's has kept it
            return self._function(*args, **kwargs)
        before = state.opaque
        try:
            state.opaque = False
            return self._lookout.plain(self._function(*args, **kwargs))
        finally:
            state.opaque = before

    def __getattr__(self, name: str) -> Any:
        return getattr(self._function, name)

    def __reduce__(self) -> tuple[Any, ...]:
        return stand_in_for, (self._function,)  # for SciPy's worker processes


@functools.cache
def signature_of(routine: Callable[..., Any]) -> inspect.Signature:
    """It takes any keyword, since SciPy's decorators accept older names that it does not show."""
    shown, kind = inspect.signature(routine), inspect.Parameter.VAR_KEYWORD
    parameters = list(shown.parameters.values())
    if any(parameter.kind is kind for parameter in parameters):
        return shown
    return shown.replace(parameters=[*parameters, inspect.Parameter("unlisted", kind)])
