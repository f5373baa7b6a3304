"""Why `jit` runs the Python, and how it says so."""

import functools
from typing import Any, NamedTuple

import numpy as np
from numpy._core._ufunc_config import _extobj_contextvar  # type: ignore[attr-defined]

from ..core.errors import AutodiffError


class Reason(NamedTuple):
    why: str
    line: str
    is_passing: bool = False  # it lies in this call's numbers, as an error would: nothing to mend
    may_settle: bool = False  # a package may have filled a cache, which the next call only reads

    def __str__(self) -> str:
        return f"{self.why}\n  at {self.line}"


class JitError(AutodiffError):
    """Under `strict=True`, a call cannot be compiled."""


class JitWarning(UserWarning):
    """A call cannot be compiled, so it runs the Python."""


class Refusal(Exception):
    """A call cannot be recorded. With `needs_rerun`, trying left tracers in the user's objects."""

    def __init__(self, reason: Reason, needs_rerun: bool = False) -> None:
        self.reason, self.needs_rerun = reason, needs_rerun


class Unfollowable(Exception):
    """A traced run differs from the plain one. With fewer dynamic inputs it may not."""


def float_settings() -> frozenset[tuple[str, str]]:
    """What `np.errstate` asks for. `np.geterr` alone takes too long."""
    return _float_settings(_extobj_contextvar.get())


def raises_on_float_errors() -> bool:
    """Whether `np.errstate` asks for more than a warning."""
    return _asks_for_errors(_extobj_contextvar.get())


@functools.lru_cache(maxsize=8)
def _float_settings(_: Any) -> frozenset[tuple[str, str]]:
    return frozenset((kind, str(action)) for kind, action in np.geterr().items())


@functools.lru_cache(maxsize=8)
def _asks_for_errors(_: Any) -> bool:
    return not {"ignore", "warn"}.issuperset(np.geterr().values())
