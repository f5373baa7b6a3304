"""The floating-point numbers in the arguments of a check, and those that it cannot get at."""

import dataclasses
import functools
import gc
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from gradients.arrays import has_memory, is_inexact

from ..core import trees
from ..core.blueprints import Blueprint
from ..core.errors import ArgumentError
from ..core.tracer import Tracer

_CODE = (type, types.ModuleType, types.FunctionType, types.BuiltinFunctionType, np.ufunc)
_DEEPEST = 6  # references into a library's object

# A method and a partial, as objects whose numbers can be found.
_Method: Any = dataclasses.make_dataclass("_Method", ["__func__", "__self__"])
_Partial: Any = dataclasses.make_dataclass("_Partial", ["func", "args", "keywords"])


def _unbound(x: Any) -> Any:
    if isinstance(x, types.MethodType):
        return _Method(x.__func__, x.__self__)
    if type(x) is functools.partial:
        return _Partial(_unbound(x.func), x.args, x.keywords)
    return x


def _rebound(x: Any) -> Any:
    if type(x) is _Method:
        return types.MethodType(x.__func__, x.__self__)
    if type(x) is _Partial:
        return functools.partial(_rebound(x.func), *x.args, **x.keywords)
    return x


def _in_outline(function: Callable[[Any], Any], tree: Any) -> Any:
    leaves, outline = trees.outline(tree)
    return outline.unflatten(map(function, leaves))


def _is_copied(x: Any, owner: Any) -> bool:
    return trees.is_parameter(x, owner) or (has_memory(x) and x.dtype.kind in "biu")


class Argument:
    """One argument, taken apart."""

    def __init__(self, value: Any, name: str) -> None:
        self.leaves, self._structure = trees.opened(_in_outline(_unbound, value), _is_copied, True)
        self._name = name

    def names(self) -> list[str]:
        return trees.places(self._structure, self._name)

    def holding(self, leaves: list[Any]) -> Any:
        value = self._structure.unflatten(leaves)
        return _in_outline(_rebound, value) if isinstance(self._structure, Blueprint) else value

    def refuse_hidden_numbers(self, is_varied: Callable[[Any], bool]) -> None:
        others = [(n, x) for n, x in zip(self.names(), self.leaves) if not is_varied(x)]
        if isinstance(self._structure, Blueprint):  # whose functions follow their objects
            others += [(n, x) for n, x in self._structure.statics(self._name) if not callable(x)]
        for name, x in others:
            if _hides_numbers(x):
                raise ArgumentError(
                    f"{name}, a {type(x).__name__}, holds floating-point numbers that the check "
                    "cannot vary.",
                    "leave that argument out with argnums=, or pass its numbers as arrays.",
                )


def _is_number(x: Any) -> bool:
    return isinstance(x, float | complex) or (
        (isinstance(x, Tracer) or has_memory(x)) and is_inexact(x)
    )


def _hides_numbers(x: Any) -> bool:
    level = [x]
    for _ in range(_DEEPEST):
        level = list({id(y): y for y in level if not isinstance(y, _CODE)}.values())
        if any(map(_is_number, level)):
            return True
        arrays = [y for y in level if isinstance(y, np.ndarray)]
        level = gc.get_referents(*level)
        level += [y[name] for y in arrays for name in y.dtype.names or ()]
        level += [entry for y in arrays if y.dtype == object for entry in y.flat]
    return False
