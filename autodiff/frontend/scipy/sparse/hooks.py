"""The ways by which a traced value reaches a plain sparse matrix, or one of SciPy's functions."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import scipy.sparse

from ....core.trace import listeners, opaque, state
from ....core.tracer import Tracer
from ....cpython.forks import PATCHING
from ....cpython.instances import Census
from ...standins import intercept, table
from ...standins.callers import thread
from .entries import Sparse
from .holding import is_holder, is_traced, method, set_data

F = TypeVar("F", bound=Callable[..., Any])

SPARSE = "scipy.sparse"
FORMATS = ("csr", "csc", "coo", "lil", "dok", "dia", "bsr")
_CLASSES = [getattr(scipy.sparse, f"{x}_{kind}") for x in FORMATS for kind in ("array", "matrix")]
_BASES = dict.fromkeys(b for c in _CLASSES for b in c.__mro__ if b.__module__.startswith(SPARSE))


class _Waiting(list[table.Member]):
    """Hooks cost every trace some time, so they wait until the program has a sparse matrix."""

    census = Census(*_CLASSES)

    def release(self) -> None:
        with PATCHING:
            is_installed = scipy.sparse.csr_array.__init__.__code__ is _HOOK
            while self:
                table.MEMBERS.append(member := self.pop())
                if is_installed:
                    setattr(member.owner, member.name, member.stand_in)

    def notice_matrices(self) -> None:
        """Those that were made outside a trace. Inside one, the constructors tell."""
        if self and state.open and self.census.finds_any():
            self.release()


_waiting = _Waiting()
notice_matrices = _waiting.notice_matrices
listeners.append(notice_matrices)


def hook(name: str, replacement: Callable[..., Any], unless: tuple[str, ...]) -> None:
    """While tracing, call `replacement(original, self, ...)` for a plain matrix's method."""
    for owner in _BASES:
        if name in vars(owner) and owner.__name__ not in unless:
            own = vars(owner)[name]
            member = table.Member(owner, name, own, _hooked(own, replacement))
            (table.MEMBERS if name == "__init__" else _waiting).append(member)


def _hooked(original: Callable[..., Any], replacement: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(original)
    def hooked(self: Sparse, /, *args: Any, **kwargs: Any) -> Any:
        if _waiting:
            _waiting.release()
        if not thread.served or state.opaque:
            return original(self, *args, **kwargs)
        if is_traced([*args, *kwargs.values()]):
            return replacement(original, self, *args, **kwargs)
        with opaque():
            return original(self, *args, **kwargs)

    return hooked


_HOOK = _hooked(len, len).__code__


def mixed_method(*names: str, unless: tuple[str, ...] = ()) -> Callable[[F], F]:
    """A method of the traced classes, which a plain matrix also runs for a traced argument.

    Every trace pays for a hook, most for an operator's. So none goes into the classes `unless`.
    """

    def register(function: F) -> F:
        run = lambda original, /, *args, **kwargs: function(*args, **kwargs)
        for name in names or (function.__name__,):
            hook(name, run, unless)
        return method(*names)(function)

    return register


def gets_holder(args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    given = [*args, *kwargs.values()]
    return any(map(is_holder, given)) or is_traced(given)


def wraps(module: str, *names: str) -> Callable[[F], F]:
    """Run `function(original, ...)` in place of SciPy's, if it gets anything traced."""

    def register(function: F) -> F:
        for name in names:
            intercept(module, name, function, when=gets_holder)
        return function

    return register


class _DataAttribute:
    """Notices `matrix.data = traced`. It has no getter, so reading costs nothing."""

    def __set__(self, matrix: Sparse, data: Any) -> None:
        if isinstance(data, Tracer) and matrix.__dict__.keys() >= {"data", "_shape"}:
            set_data(matrix, data)
        else:
            matrix.__dict__["data"] = data


_waiting.append(table.Member(scipy.sparse._data._data_matrix, "data", None, _DataAttribute()))
