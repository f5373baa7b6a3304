"""Locks that a fork waits for, so that no child inherits one from a thread that it lacks."""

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


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_acquire, after_in_parent=_release, after_in_child=_release)
