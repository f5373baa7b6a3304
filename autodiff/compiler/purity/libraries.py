"""Whose code a value is: the user's, which is read, or a library's, which is looked up."""

import collections
import pickle
import sys
import threading
import types
from typing import Any

import numpy as np

from ...core.members import is_python_class
from ...cpython import alerts
from ...cpython.callsite import LIBRARY, is_standard, roles
from .known import HELPERS, UNSURVEYED, VERDICTS, Verdict

SEQUENCES = (list, tuple, set, frozenset, collections.deque)
MAPPINGS = (collections.OrderedDict, dict, types.MappingProxyType)
CONTAINERS = (*SEQUENCES, *MAPPINGS)
LOCKS = (type(threading.Lock()), type(threading.RLock()))

_LIBRARIES = UNSURVEYED | {name.partition(".")[0] for name in VERDICTS}


def public_name(package: str) -> str:
    """That of `operator` for `_operator`, and of `warnings` for `_py_warnings`."""
    return package.removeprefix("_py_").strip("_")


def verdict_on(module: str, name: str = "") -> Verdict:
    """On a function or a class, or without a name on all that the module holds."""
    top, *inner = module.split(".")
    parts = [public_name(top), *(part for part in inner if not part.startswith("_"))]
    while parts:
        for key in (".".join([*parts, name]), ".".join(parts)):
            if key in VERDICTS:
                return VERDICTS[key]
        parts.pop()
    return Verdict.PURE if module.startswith(HELPERS) else Verdict.IMPURE


def verdict_on_class(cls: type) -> Verdict:
    module = str(cls.__module__)
    if cls is np.datetime64:  # which knows "now"
        return Verdict.FOR_PACKAGES
    is_scalar = issubclass(cls, np.generic)
    if (module == "builtins" and cls is not type) or (module == "numpy" and is_scalar):
        return Verdict.PURE
    return verdict_on(module, cls.__name__)


def may_import(module: str) -> bool:
    """Whether importing it does no harm, even if the user's program never would."""
    is_parent = any(name.startswith(f"{module}.") for name in VERDICTS)
    return is_parent or verdict_on(module) not in (Verdict.IMPURE, Verdict.FOR_PACKAGES)


def is_packaged(f: types.FunctionType) -> bool:
    """Whether it belongs to an installed package, which may have generated it."""
    return is_installed(f.__code__.co_filename) or is_installed(str(f.__globals__.get("__file__")))


def is_packaged_class(cls: type) -> bool:
    variables = getattr(sys.modules.get(str(cls.__module__)), "__dict__", {})
    return is_installed(str(variables.get("__file__")))


def is_installed(filename: str) -> bool:
    return roles[filename] == LIBRARY and not is_standard(filename)


def is_read(module_name: str) -> bool:
    """Whether this module's code is judged by reading it."""
    top = module_name.partition(".")[0]
    if top in sys.stdlib_module_names:
        filename = getattr(sys.modules.get(module_name), "__file__", None)
        return filename is not None and not is_standard(filename)  # a user's file of that name
    return top.strip("_") not in _LIBRARIES


def is_users_class(cls: type) -> bool:
    """Classes made by `exec` or `make_dataclass` claim a standard module, which lacks them.

    Those that imitate NumPy's claim NumPy.
    """
    module = str(cls.__module__)
    if (module in sys.stdlib_module_names or module == "numpy") and is_python_class(cls):
        return is_read(module) or getattr(sys.modules.get(module), cls.__name__, 0) is not cls
    return is_read(module)


def acts_only_when_called(x: Any) -> bool:
    """Whether it does nothing until code calls it, passes it to a call, or reads an attribute."""
    is_routine = (
        callable(x) and not hasattr(type(x), "__getitem__") and not is_python_class(type(x))
    )
    is_generator = type(x).__module__.startswith("numpy.random")
    return is_routine or is_generator or issubclass(type(x), type)


def is_singleton(x: Any) -> bool:
    """Whether a library made `x` for everyone, as it did `np.r_` and `scipy.stats.norm`."""
    module = sys.modules.get(type(x).__module__)
    return module is not None and any(value is x for value in list(vars(module).values()))


class Ambient:
    """What `WATCHED` functions could change without being handed it."""

    def __init__(self) -> None:
        self._drawn, self._filters = _global_generator(), alerts.lasting_filters()
        self._modules = len(sys.modules)

    def has_changed(self) -> bool:
        has_imported = len(sys.modules) != self._modules  # which may add filters
        has_filtered = self._filters != alerts.lasting_filters() and not has_imported
        return has_filtered or self._drawn != _global_generator()


def _global_generator() -> bytes:
    return pickle.dumps(np.random.get_state(legacy=False))
