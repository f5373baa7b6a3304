"""Modules whose attributes are served by properties."""

import sys
from importlib import import_module
from types import ModuleType
from typing import Any


def serving_class(module: ModuleType) -> type:
    """A subclass of the module's class, whose properties come before the module's own names."""
    name = module.__name__
    # cloudpickle knows a module by its exact type.
    members: dict[str, Any] = {"__slots__": (), "__reduce__": lambda _: (import_module, (name,))}
    if sys.version_info >= (3, 14):
        # Warm code reads the dictionary of any module whose class looks names up in the usual way.
        members["__getattr__"] = type(module).__getattribute__
    return type("module", (type(module),), members)
