"""Which of a user's gradient rules call compiled code that nothing is known of."""

import sys
import weakref
from collections.abc import Callable
from types import CodeType, FunctionType
from typing import Any

from ...core.sealed import SEALED
from .guards import Ref
from .known import Verdict
from .libraries import is_python_class
from .survey import Survey

_FOREIGN = ("ctypes", "cffi", "cffi_backend", "numba")
_NOT_EXTENSIONS = {*sys.stdlib_module_names, "numpy", "None"}
_examined: weakref.WeakSet[CodeType] = weakref.WeakSet()


def seals(rule: Any, inspect: Callable[[Survey, Ref], None]) -> bool:
    """Whether to treat it as the body of a primitive, which is right whatever it does."""
    if type(rule) is not FunctionType:
        return False
    if rule.__code__ not in _examined:
        _examined.add(rule.__code__)
        survey = Survey(inspect, None)
        survey.visit(survey.guards.fixed(rule, "the rule", None))
        survey.finish()
        refused = [ref for ref, verdict in survey.doubts if verdict is Verdict.IMPURE]
        has_numba = any(_package(type(ref.value)) == "numba" for ref in survey.seen.values())
        if any(has_numba or _is_foreign(ref) for ref in refused):
            SEALED.add(rule.__code__)
    return rule.__code__ in SEALED


def _package(x: Any) -> str:
    return str(getattr(x, "__module__", None)).partition(".")[0].lstrip("_")


def _is_foreign(ref: Ref) -> bool:
    x = ref.value
    packages = {_package(x), *map(_package, type(x).__mro__)}
    if ref.path == ".ctypes" or not packages.isdisjoint(_FOREIGN):
        return True
    is_compiled = callable(x) and type(x) is not FunctionType and not is_python_class(type(x))
    return is_compiled and not isinstance(x, type) and _package(x) not in _NOT_EXTENSIONS
