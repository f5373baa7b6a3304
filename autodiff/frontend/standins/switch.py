"""Putting the stand-ins in place while any thread traces, and taking them away again."""

import importlib
import os
import sys
import threading
from collections.abc import Iterable
from typing import Any

from ...core import trace
from ...cpython.forks import PATCHING
from . import table
from .bindings import Bindings
from .callers import thread
from .variables import release_other_threads

# Every import of a new module passes through this function, whatever its spelling.
_machinery: Any = importlib._bootstrap  # type: ignore[attr-defined]
_find_and_load = _machinery._find_and_load


_NUMERICAL = ("numpy", "numpy.linalg", "numpy.fft", "math")  # all that a confined trace can reach


class _Installation:
    def __init__(self) -> None:
        self.threads: set[int] = set()  # those that are served
        self.bindings = Bindings()
        self._is_installed = False  # in part, at least
        self._is_wide = False  # beyond the numerical modules, in part at least
        self._is_complete = False
        self._numerical: list[table.Served] = []
        self._seen = (0, 0)

    def enter(self, is_confined: bool) -> None:
        """It may be repeated, to end the confinement."""
        if self._seen != (len(sys.modules), len(table.WAITING)):
            self.notice_imports()
        with PATCHING:
            self.threads.add(threading.get_ident())
            if not is_confined:
                self._complete()
            else:
                self._install(self._numerical)
        thread.put_off = self._rebind_inner

    def leave(self) -> None:
        """It may be repeated, from any point at which it or `enter` was interrupted."""
        thread.put_off = None
        with PATCHING:
            self.threads.discard(threading.get_ident())
            if self._is_installed and not self.threads:
                self._remove()

    def forget_other_threads(self) -> None:
        self.threads &= {threading.get_ident()}
        release_other_threads()
        if not thread.served:
            self.leave()

    def notice_imports(self) -> None:
        if self._seen == (len(sys.modules), len(table.WAITING)):
            return
        with PATCHING, trace.opaque():
            table.run_due_callbacks()
            self.bindings.scan_modules()
            self._numerical = [table.MODULES[name] for name in _NUMERICAL]
            self._seen = len(sys.modules), len(table.WAITING)
            if self.threads:
                self._is_complete = False
                self._rebind_inner()  # new modules may have copied stand-ins

    def _rebind_inner(self) -> None:
        with PATCHING:
            self._complete()
            self.bindings.rebind_inner()

    def _install(self, modules: Iterable[table.Served]) -> None:
        self._is_installed = True
        for module, _, serving in modules:
            module.__class__ = serving
        _machinery._find_and_load = _import_undisturbed

    def _complete(self) -> None:
        if not self._is_complete:
            self._is_wide = True
            self._install(table.MODULES.values())
            for owner, name, _, stand_in in table.MEMBERS:
                setattr(owner, name, stand_in)
            self.bindings.rebind()
            self._is_complete = True

    def _remove(self) -> None:
        self._is_complete = False
        _machinery._find_and_load = _find_and_load
        if self._is_wide:
            self.bindings.restore()
            for owner, name, own, _ in table.MEMBERS:
                if own is not None:
                    setattr(owner, name, own)
                elif name in vars(owner):
                    delattr(owner, name)
        for module, plain, _ in table.MODULES.values() if self._is_wide else self._numerical:
            module.__class__ = plain
        self._is_installed = self._is_wide = False


_installation = _Installation()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_installation.forget_other_threads)


def _import_undisturbed(*args: Any) -> Any:
    """A module that is first imported during a trace sees NumPy as it is, and is then scanned."""
    try:
        with trace.opaque():
            return _find_and_load(*args)
    finally:
        if thread.served and not trace.state.opaque:
            _installation.notice_imports()


def _update() -> None:
    if not (trace.state.open and thread.wanted):
        thread.served = False
        _installation.leave()
    else:
        _installation.enter(trace.state.open[0].is_confined)
        thread.served = True


trace.listeners.append(_update)


class standing_in:
    """Turn the standing-in for `np.zeros`, `np.asarray`, SciPy and their kin on or off.

    It applies to the calling thread, at once. In a `with` statement it lasts for the block.
    """

    def __init__(self, enabled: bool) -> None:
        self._before, thread.wanted = thread.wanted, bool(enabled)
        _update()

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        standing_in(self._before)
