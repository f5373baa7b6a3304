"""Whose code a value is: the user's, which is read, or a library's, which is looked up."""

import collections
import pickle
import sys
import sysconfig
import types
from typing import Any

import numpy as np

from ...cpython import alerts
from .known import HELPERS, UNSURVEYED, VERDICTS, Verdict

SEQUENCES = (list, tuple, set, frozenset, collections.deque)
MAPPINGS = (collections.OrderedDict, dict, types.MappingProxyType)
CONTAINERS = (*SEQUENCES, *MAPPINGS)

_LIBRARIES = UNSURVEYED | {name.partition(".")[0] for name in VERDICTS}
_STANDARD = (sysconfig.get_path("stdlib"), "<frozen")
_HEAP_TYPE, _IMMUTABLE_TYPE = 1 << 9, 1 << 8


def verdict_on(module: str, name: str = "") -> Verdict:
    """On a function or a class, or without a name on all that the module holds."""
    top, *inner = module.split(".")
    parts = [top.strip("_"), *(part for part in inner if not part.startswith("_"))]
    while parts:
        for key in (".".join([*parts, name]), ".".join(parts)):
            if key in VERDICTS:
                return VERDICTS[key]
        parts.pop()
    return Verdict.PURE if module.startswith(HELPERS) else Verdict.IMPURE


def verdict_on_class(cls: type) -> Verdict:
    module = str(cls.__module__)
    is_scalar = issubclass(cls, np.generic) and cls is not np.datetime64  # which knows "now"
    if (module == "builtins" and cls is not type) or (module == "numpy" and is_scalar):
        return Verdict.PURE
    return verdict_on(module, cls.__name__)


def may_import(module: str) -> bool:
    """Whether importing it does no harm, even if the user's program never would."""
    is_parent = any(name.startswith(f"{module}.") for name in VERDICTS)
    return is_parent or verdict_on(module) is not Verdict.IMPURE


def is_standard(filename: str) -> bool:
    return filename.startswith(_STANDARD) and "-packages" not in filename


def is_read(module_name: str) -> bool:
    """Whether this module's code is judged by reading it."""
    top = module_name.partition(".")[0]
    if top in sys.stdlib_module_names:
        filename = getattr(sys.modules.get(module_name), "__file__", None)
        return filename is not None and not is_standard(filename)  # a user's file of that name
    return top.strip("_") not in _LIBRARIES


def is_python_class(cls: type) -> bool:
    is_compiled = isinstance(vars(cls).get("__new__"), types.BuiltinFunctionType)
    return cls.__flags__ & (_HEAP_TYPE | _IMMUTABLE_TYPE) == _HEAP_TYPE and not is_compiled


def is_users_class(cls: type) -> bool:
    """Classes made by `exec` or `make_dataclass` claim a standard module, which lacks them."""
    module = str(cls.__module__)
    if module in sys.stdlib_module_names and is_python_class(cls):
        return is_read(module) or getattr(sys.modules.get(module), cls.__name__, 0) is not cls
    return is_read(module)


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
