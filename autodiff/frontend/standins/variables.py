"""Stand-ins for the originals that a program's variables and attributes held before the trace.

Such are `from numpy import zeros`, the globals of `exec`, and `self.root = scipy.linalg.cholesky`.
"""

import functools
from collections.abc import Callable, Container, Sequence
from types import BuiltinMethodType, CellType, FrameType, MethodType
from typing import Any, NamedTuple

from numpy import ndarray

from ...core.threads import state
from ...core.trace import Trace
from ...cpython.callsite import LIBRARY, USER
from ...cpython.forks import PATCHING
from ...cpython.holders import assign
from ..dispatch.redoing import with_tracers
from .callers import thread, uses_of
from .confinement import is_confined
from .leftovers import make_plain
from .mapping import MapStandIn
from .reach import Namespace, Reach, contents
from .standin import STAND_INS, StandIn, original
from .type_tests import TypeStandIn


class _Claim(NamedTuple):
    """One rebound place. Traces of several threads may need it at once."""

    restore: Callable[[], None]
    traces: set[Trace]


_BUILTINS = {"type": TypeStandIn, "map": MapStandIn(map, map)}
_claims: dict[tuple[int, str], _Claim] = {}


def stand_in_for(function: Any, *arguments: Any) -> Any:
    """What to call, inside a trace, for a function that was made or looked up before it."""
    if not thread.served:
        return function
    if (trace := state.open[0]).is_confined and not trace.cleanups:  # the function that it is for
        search = lambda: Reach().search((function, *arguments))
        trace.cleanups.append(functools.partial(make_plain, trace, search))
        return function
    key = id(getattr(function, "__code__", function))
    if key not in thread.searched and id(function) not in STAND_INS:
        _serve(lambda: Reach().search((function, *arguments)), key)
    return _direct(function)


def confine(trace: Trace, function: Any, args: Sequence[Any], kwargs: Namespace) -> None:
    """Tell a trace that is about to open whether this call, which it is for, is confined."""
    trace.is_confined = not state.open and is_confined([function, *args, *kwargs.values()])


def _direct(function: Any) -> Any:
    if (
        type(function) is functools.partial
        and (inner := _direct(function.func)) is not function.func
    ):
        return functools.partial(inner, *function.args, **function.keywords)
    if type(function) is BuiltinMethodType and isinstance(function.__self__, ndarray):
        method = getattr(ndarray, function.__name__, None)
        if (followed := with_tracers(method)) is not method:
            return functools.partial(followed, function.__self__)
    return _stand_in(function, USER) or with_tracers(function)


def serve_frame(frame: FrameType) -> None:
    """For the function that opens a tape."""
    if not thread.served:
        return

    def search() -> Reach:
        (reach := Reach()).read(frame.f_code, frame.f_globals)
        return reach.search(() if frame.f_locals is frame.f_globals else frame.f_locals.values())

    if (trace := state.open[0]).is_confined:
        trace.cleanups.append(functools.partial(make_plain, trace, search))
        return
    _serve(search, id(frame.f_code))
    if uses_of(frame.f_code).imports_names and frame.f_locals is not frame.f_globals:
        for name, value in list(frame.f_locals.items()):
            if stand_in := _stand_in(value, USER):
                state.open[-1].cleanups.append(functools.partial(_restore_local, frame, name))
                assign(frame, name, stand_in)


def _serve(search: Callable[[], Reach], key: int) -> None:
    trace, reach = state.open[-1], search()
    if len(state.open) == 1 and not trace.cleanups:
        trace.cleanups.append(functools.partial(make_plain, trace, search))
    passed_on = thread.passed_on
    trace.cleanups.append(lambda: setattr(thread, "passed_on", passed_on))
    thread.passed_on = passed_on | reach.passed_on
    # `jit` compares the two runs' paths, and its guards must not find a global called `type`.
    tests_types = trace.differentiates or trace.batches
    if tests_types:
        searched = thread.searched
        trace.cleanups.append(lambda: setattr(thread, "searched", searched))
        thread.searched = searched.union(reach.codes, [key])
    for namespace, names in reach.globals:
        _rebind_names(trace, namespace, names, USER, reach.passed_on)
        for name, builtin in _BUILTINS.items() if tests_types else ():
            if name in names and namespace.get(name, builtin) is builtin:
                _claim(trace, namespace, name, functools.partial(namespace.pop, name, None))
                namespace[name] = builtin
    for attributes in reach.attributes:
        _rebind_names(trace, attributes, list(attributes), LIBRARY, ())
    for cell in reach.cells:
        if stand_in := _stand_in(contents(cell), USER):
            _claim(trace, cell, "", functools.partial(_restore_cell, cell))
            cell.cell_contents = stand_in


def _for_method(method: MethodType) -> MethodType | None:
    """One that was bound before its class had a stand-in, as in `pdf = stats.beta.pdf`."""
    function = original(method.__func__)
    for base in type(method.__self__).__mro__:
        member = vars(base).get(getattr(function, "__name__", ""))
        if member is not function and original(member) is function:
            return MethodType(member, method.__self__)  # type: ignore[arg-type]
    return None


def _stand_in(value: Any, role: int, is_passed_on: bool = True) -> StandIn | MethodType | None:
    if type(value) is MethodType:
        return _for_method(value)
    if (stand_in := STAND_INS.get(id(original(value)))) is None:
        return None
    return (
        stand_in if role in stand_in.rebinds_for or (stand_in.is_redone and is_passed_on) else None
    )


def _rebind_names(
    trace: Trace, namespace: Namespace, names: Sequence[str], role: int, passed_on: Container[str]
) -> None:
    for name in names:
        if name in namespace and (
            stand_in := _stand_in(namespace.get(name), role, name in passed_on)
        ):
            _claim(trace, namespace, name, functools.partial(_restore, namespace, name))
            namespace[name] = stand_in


def _claim(trace: Trace, holder: object, name: str, restore: Callable[[], Any]) -> None:
    """Note a place before it is rebound. It is restored once no trace needs it."""
    key = id(holder), name
    trace.cleanups.append(functools.partial(_release, key, trace))
    with PATCHING:
        _claims.setdefault(key, _Claim(restore, set())).traces.add(trace)


def _release(key: tuple[int, str], trace: Trace) -> None:
    with PATCHING:
        if (claim := _claims.get(key)) is not None:
            claim.traces.discard(trace)
            if not claim.traces:
                claim.restore()
                del _claims[key]


def release_other_threads() -> None:
    """In the child of a fork, which has none."""
    for key, claim in list(_claims.items()):
        for trace in claim.traces - set(state.open):
            _release(key, trace)


def _unserved(value: Any) -> Any:
    if type(value) is MethodType and isinstance(value.__func__, StandIn):
        return MethodType(original(value.__func__), value.__self__)
    return original(value)


def _restore(namespace: Namespace, name: str) -> None:
    if (plain := _unserved(value := namespace.get(name))) is not value:
        namespace[name] = plain


def _restore_cell(cell: CellType) -> None:
    if (plain := _unserved(value := contents(cell))) is not value:
        cell.cell_contents = plain


def _restore_local(frame: FrameType, name: str) -> None:
    if (plain := _unserved(value := frame.f_locals.get(name))) is not value:
        assign(frame, name, plain)
