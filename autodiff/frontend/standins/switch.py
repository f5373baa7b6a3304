"""Putting the stand-ins in place while any thread traces, and taking them away again."""

import importlib
import sys
import threading
from typing import Any

from ...core import trace
from ...cpython.callsite import user_frame
from . import table
from .bindings import Bindings
from .callers import thread
from .variables import rebind_locals

# Every import of a new module passes through this function, whatever its spelling.
_machinery: Any = importlib._bootstrap  # type: ignore[attr-defined]
_find_and_load = _machinery._find_and_load


class _Installation:
    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.threads = 0
        self.bindings = Bindings()
        self._seen = (0, 0)

    def enter(self) -> None:
        self.notice_imports()
        with self.lock:
            self.threads += 1
            if self.threads == 1:
                self.bindings.look_for_new_holders()
                self._install()
        rebind_locals(user_frame(4))  # the frames below that are always the engine's
        thread.put_off = self._rebind_inner

    def leave(self) -> None:
        thread.put_off = None
        while thread.undo:
            thread.undo.pop()()
        with self.lock:
            self.threads -= 1
            if self.threads == 0:
                self._remove()

    def notice_imports(self) -> None:
        if self._seen == (len(sys.modules), len(table.WAITING)):
            return
        with self.lock, trace.opaque():
            table.run_due_callbacks()
            self.bindings.scan_modules()
            self._seen = len(sys.modules), len(table.WAITING)
            if self.threads:
                self._install()
                self.bindings.rebind_inner()  # new modules may have copied stand-ins

    def _rebind_inner(self) -> None:
        with self.lock:
            self.bindings.rebind_inner()

    def _install(self) -> None:
        for module, _, serving in table.MODULES.values():
            module.__class__ = serving
        for owner, name, _, stand_in in table.MEMBERS:
            setattr(owner, name, stand_in)
        self.bindings.rebind()
        _machinery._find_and_load = _import_undisturbed

    def _remove(self) -> None:
        _machinery._find_and_load = _find_and_load
        self.bindings.restore()
        for owner, name, own, _ in table.MEMBERS:
            if own is not None:
                setattr(owner, name, own)
            elif name in vars(owner):
                delattr(owner, name)
        for module, plain, _ in table.MODULES.values():
            module.__class__ = plain


_installation = _Installation()


def _import_undisturbed(*args: Any) -> Any:
    """A module that is first imported during a trace sees NumPy as it is, and is then scanned."""
    try:
        with trace.opaque():
            return _find_and_load(*args)
    finally:
        if thread.served and not trace.state.opaque:
            _installation.notice_imports()


def _update() -> None:
    served = bool(trace.state.open) and thread.wanted
    if served and not thread.served:
        _installation.enter()
    elif thread.served and not served:
        _installation.leave()
    thread.served = served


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
