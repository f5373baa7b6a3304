"""Locks that a fork waits for, so that no child inherits one from a thread that it lacks."""

import contextlib
import os
import threading

COMPILING = threading.RLock()  # around LLVM, and the import of a back end
PATCHING = threading.RLock()  # around changes to other modules
HELD_BY_FORKS = [COMPILING, PATCHING]  # a thread that holds one may take those after it


def _acquire() -> None:
    for lock in HELD_BY_FORKS:
        lock.acquire()


def _release() -> None:
    for lock in HELD_BY_FORKS:
        lock.release()


def release_after_interrupt() -> None:
    """Ctrl-C may strike after a `with` statement has taken a lock, but before its block starts."""
    for lock in HELD_BY_FORKS:
        with contextlib.suppress(RuntimeError):  # which says that this thread does not hold it
            while True:
                lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_acquire, after_in_parent=_release, after_in_child=_release)
