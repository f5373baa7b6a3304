"""Letting SciPy solve on plain numbers: at once, and again whenever `jit` replays the call."""

import copy
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from numbers import Number
from types import CellType, FunctionType
from typing import Any, NamedTuple, TypeVar

import numpy as np
import optree

from gradients import Op
from gradients.arrays import Array

from ..codegen.passes.checks import OffPath
from ..core.errors import TracingError
from ..core.trace import opaque, state
from ..core.tracer import Tracer, bind, detached, is_live
from ..core.trees import NAMESPACE
from ..frontend.dispatch.operands import array, exposed
from ..frontend.standins import intercept, stand_in_for
from ..frontend.standins.callers import contains
from ..frontend.standins.reach import Reach
from ..transforms.batching import unbatched
from ..transforms.callbacks.callback import Callback
from ..transforms.callbacks.keeping import Keeping, refusing_state
from ..transforms.callbacks.recording import Captures
from ..transforms.callbacks.surroundings import differentiators, is_recorded
from ..transforms.reverse import stop_gradient
from .caches import CacheWatch
from .entrances import catch_everywhere
from .reaching import Lookout, Reached, replacing_tracers, seeing_numpy, signature_of

Routine = Callable[..., Any]
Arguments = dict[str, Any]
S = TypeVar("S", bound=Callable[[Routine, Arguments], Any])

_PLAIN = frozenset({np.ndarray, np.float64, float, int})
_SAMPLES = 16  # a function's calls that are kept, at the least
_keeping = ContextVar[Keeping | None]("keeping", default=None)  # of the innermost solver's call


def solves(module: str, names: str) -> Callable[[S], S]:
    """Register `solver(routine, arguments by name)` for the calls that reach a traced value."""

    def register(solver: S) -> S:
        def replacement(routine: Routine, /, *args: Any, **kwargs: Any) -> Any:
            arguments = signature_of(routine).bind(*args, **kwargs)
            lookout = Lookout({t for t in state.open if t is not state.debugger})
            try:
                return lookout.call(routine, arguments)
            except Reached as stop:
                if stop.args[0] is not lookout:
                    raise
            given = dict(arguments.arguments)
            for name, parameter in arguments.signature.parameters.items():
                if parameter.kind is parameter.VAR_KEYWORD:
                    given |= given.pop(name, {})
            if any(trace.batches for trace in state.open):
                for x in Reach().search(given.values()).tracers():
                    unbatched(x)
            if is_recorded():
                with refusing_state(*given.values()):
                    return solver(routine, given)
            if not differentiators():
                return solver(routine, given)
            token = _keeping.set(keeping := Keeping(*given.values()))
            try:
                result = solver(routine, given)
            finally:
                _keeping.reset(token)
            keeping.mark()
            return result

        for name in names.split():
            intercept(module, name, replacement, when=lambda *_: True)
        catch_everywhere(module, names)
        return solver

    return register


def _private(x: Any) -> Any:
    """Plain numbers that SciPy may write to."""
    return replacing_tracers(lambda y: detached(unbatched(y).concrete()), x)


def _copies(args: Sequence[Any]) -> tuple[Any, ...]:
    return tuple([x.copy("K") if type(x) is np.ndarray else copy.deepcopy(x) for x in args])


def _is_plain(x: Any) -> bool:
    """A quick test, for what most functions return."""
    return _PLAIN.issuperset(map(type, x)) if type(x) in (list, tuple) else type(x) in _PLAIN


def _with_plain_closure(function: Any) -> Any:
    """The same function, faster: even a paused tracer costs microseconds in each operation."""
    if type(function) is not FunctionType or not function.__closure__:
        return function
    cells = []
    for cell in function.__closure__:
        is_traced = cell != CellType() and isinstance(cell.cell_contents, Tracer)
        cells.append(CellType(_private(cell.cell_contents)) if is_traced else cell)
    twin = FunctionType(
        function.__code__, function.__globals__, None, function.__defaults__, tuple(cells)
    )
    twin.__kwdefaults__ = function.__kwdefaults__
    return twin


class Bound:
    """A user's function with its further arguments.

    If the result's derivative `depends` on it, some calls are traced, so that nothing that it
    caches lacks a derivative. `samples` holds some calls' arguments and results.
    """

    def __init__(
        self, function: Routine, args: Sequence[Any] = (), kwargs: Any = None, depends: bool = True
    ) -> None:
        self.function, self.args, self.kwargs = stand_in_for(function), tuple(args), kwargs or {}
        self.depends = depends
        self.samples: list[tuple[Sequence[Any], Any]] = []

    def __call__(self, *leading: Any) -> Any:
        return self.function(*leading, *self.args, **self.kwargs)

    def on_plain_values(self, keeping: Keeping) -> Routine:
        traces = differentiators()
        function = _with_plain_closure(self.function)
        args, kwargs = tuple(map(_private, self.args)), _private(self.kwargs)
        calls, stride = 0, 1
        watch = CacheWatch(self, traces) if self.depends and traces else None
        is_rehearsed = state.intercept is not None  # `jit` follows only code that is not opaque

        def call(*leading: Any) -> Any:
            nonlocal calls, stride
            calls += 1
            kept = None if calls % stride else _copies(leading)
            if watch and watch.is_new(leading):
                keeping.end()
                result = watch.traced(leading)
                keeping.begin()
            else:
                try:
                    state.opaque = not is_rehearsed
                    for trace in traces:
                        trace.active = False
                    result = function(*leading, *args, **kwargs)
                finally:
                    state.opaque = True
                    for trace in traces:
                        trace.active = True
                if keeping.has_filled():
                    result = optree.tree_map(detached, _private(result))  # it may reuse its array
                    with seeing_numpy(as_it_is=False):
                        keeping.refill(lambda: self(*_copies(leading)))
                    keeping.begin()
            result = result if _is_plain(result) else _private(result)
            if kept is not None and self.depends:
                self.samples.append((kept, optree.tree_map(detached, result)))
                if len(self.samples) == 2 * _SAMPLES:
                    self.samples, stride = self.samples[1::2], 2 * stride
            return result

        return call


def bind_callbacks(
    given: Arguments, main: str, others: str, args: Any, kwargs: Any = None
) -> Bound:
    """Give each of these callbacks its further arguments, and return the main one."""
    for name in others.split():
        if callable(given.get(name)):
            given[name] = Bound(given[name], args, kwargs, depends=False)
    given[main] = Bound(given[main], args, kwargs)
    return given[main]


def extra_arguments(given: Arguments) -> tuple[Any, ...]:
    """Takes out `args`, of which most of SciPy lets a single one stand alone."""
    args = given.pop("args", ())
    return args if isinstance(args, tuple) else (args,)


def setting(x: Any) -> Any:
    """A tolerance or the like, which the derivative's own solve keeps. `jit` holds it fixed."""
    return exposed(stop_gradient(array(x))) if contains(x) else x


def solved(routine: Routine, given: Arguments) -> Any:
    """`routine(**given)`, without derivatives. Each callback in `given` is `Bound`."""
    leaves, structure = optree.tree_flatten(given, namespace=NAMESPACE)
    if is_recorded():
        return _replayable(lambda filled: routine(**structure.unflatten(filled)), leaves)
    keeping = _keeping.get() or Keeping()
    plain = [x.on_plain_values(keeping) if isinstance(x, Bound) else _private(x) for x in leaves]
    keeping.begin()
    with opaque():
        result = routine(**structure.unflatten(plain))
    keeping.end()
    return result


def _is_inert(x: Any) -> bool:
    """Whether a replay may use it again: it calls no stale closure, and keeps no state."""
    is_data = isinstance(x, Tracer | np.ndarray | np.generic | Number | str | type | range)
    return is_data or isinstance(x, Bound) or type(x).__module__.startswith("scipy.sparse._")


def _replayable(run: Callable[[list[Any]], Any], leaves: list[Any]) -> Any:
    captures, template = Captures(), list[Any]()
    positions = {i: captures.position(x) for i, x in enumerate(leaves) if is_live(x)}
    for i, x in enumerate(leaves):
        if not _is_inert(x):
            raise TracingError(f"the solver is given a {type(x).__name__}, which is not followed")
        is_function = isinstance(x, Bound)
        template.append(
            Callback(x, captures) if is_function else None if i in positions else detached(x)
        )

    def solve(values: Sequence[Array]) -> tuple[list[Any], Any]:
        filled = [x.given(values) if isinstance(x, Callback) else detached(x) for x in template]
        for i, position in positions.items():
            filled[i] = detached(values[position])
        arrays: list[Any] = []
        with opaque():
            return arrays, _taken_apart(run(filled), arrays)

    first = [solve(list(captures.numbers))]
    shell = first[0][1]

    def impl(*values: Array) -> tuple[Array, ...]:
        arrays, found = first.pop() if first else solve(values)
        if found != shell:
            raise OffPath
        return tuple(arrays)

    for bound, x in zip(leaves, template):
        if isinstance(x, Callback):  # a derivative must know each path that a replay may take
            bound.samples = [(point, x.given([])(*point)) for point in x.points if bound.depends]
            x.function = abs  # lets go of the closure
    inputs = [stop_gradient(x) for x in captures.close()]
    return _put_together(shell, bind(Op("SciPySolver", impl, "constant"), inputs))


class _OutputPlace(NamedTuple):
    """Of a number or an array in a result, among the outputs of the op."""

    position: int


class Withheld:
    """A part of a result that a replay does not renew."""

    def __eq__(self, other: object) -> bool:
        return type(other) is Withheld

    def __getattr__(self, name: str) -> Any:
        raise TracingError("it reads a part of a solver's result that is no array")

    __hash__ = None  # type: ignore[assignment]


def _mapped(function: Callable[[Any], Any], result: Any) -> Any:
    """SciPy's results are dictionaries of their own classes. A status stays a Python value."""
    if isinstance(result, dict):
        other = copy.copy(result)
        other.update({k: _mapped(function, x) for k, x in result.items() if k != "status"})
        return other
    if type(result) in (list, tuple):
        return type(result)(_mapped(function, x) for x in result)
    return function(result)


def _taken_apart(result: Any, arrays: list[Any]) -> Any:
    def take(x: Any) -> Any:
        if x is None or isinstance(x, str | bool | np.bool_):
            return x
        if not isinstance(x, np.ndarray | Number):
            return Withheld()
        arrays.append(np.asarray(x)[()] if isinstance(x, Number) else x)
        return _OutputPlace(len(arrays) - 1)

    return _mapped(take, result)


def _put_together(shell: Any, outputs: Sequence[Array]) -> Any:
    return _mapped(lambda x: outputs[x.position] if type(x) is _OutputPlace else x, shell)
