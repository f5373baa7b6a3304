"""The floating-point numbers inside an argument that is no nesting, such as a layer's weights."""

import functools
import gc
import io
import pickle
import types
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from gradients.arrays import Array, has_memory, is_inexact

from ..compiler.purity.libraries import is_users_class
from ..core.errors import ArgumentError
from ..core.tracer import Tracer

_CODE = (type, types.ModuleType, types.FunctionType, types.BuiltinFunctionType, np.ufunc)
_DEEPEST = 6  # references into a library's object


def _is_number(x: Any) -> bool:
    return isinstance(x, float | complex) or (
        (isinstance(x, Tracer) or has_memory(x)) and is_inexact(x)
    )


def _members(x: Any) -> Iterator[tuple[str, Any]]:
    """The parts that a copy of `x` can be given anew, each with its spelling."""
    if isinstance(x, dict):
        yield from ((f"[{key!r}]", value) for key, value in x.items())
    elif isinstance(x, list | tuple | deque):
        yield from ((f"[{i}]", value) for i, value in enumerate(x))
    names = list(getattr(x, "__dict__", ()))
    for kind in type(x).__mro__ if is_users_class(type(x)) else ():
        names += [n for n, v in vars(kind).items() if isinstance(v, types.MemberDescriptorType)]
    if isinstance(x, types.MethodType | functools.partial):
        names = ["__self__"] if isinstance(x, types.MethodType) else ["func", "args", "keywords"]
    yield from ((f".{name}", getattr(x, name)) for name in names if hasattr(x, name))


def _opens(x: Any) -> bool:
    holders = dict, list, tuple, deque, types.SimpleNamespace, types.MethodType, functools.partial
    return isinstance(x, holders) or (not isinstance(x, _CODE) and is_users_class(type(x)))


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


class Contents:
    """Finds the numbers in some objects, and makes copies of the objects with other numbers."""

    def __init__(self, objects: Sequence[Any], names: Sequence[str]) -> None:
        self.numbers: list[Array] = []
        self.names: list[str] = []
        self._objects = list(objects)
        self._shared: dict[int, Any] = {}
        seen, pending = set(), deque(zip(names, objects))
        while pending:
            name, x = pending.popleft()
            if id(x) in seen:
                continue
            seen.add(id(x))
            if _is_number(x):
                self.numbers.append(x)
                self.names.append(name)
            elif _opens(x):
                pending += [(name + step, member) for step, member in _members(x)]
            elif _hides_numbers(x):
                raise ArgumentError(
                    f"{name}, a {type(x).__name__}, holds floating-point numbers that the check "
                    "cannot vary.",
                    "leave that argument out with argnums=, or pass its numbers as arrays.",
                )
            elif not isinstance(x, np.ndarray):
                self._shared[id(x)] = x

    def holding(self, numbers: Sequence[Array]) -> list[Any]:
        given = {id(old): new for old, new in zip(self.numbers, numbers, strict=True)}
        kept, stream = self._shared | given, io.BytesIO()

        # Unlike deepcopy, pickle asks about every object, floats included.
        class Writer(pickle.Pickler):
            def persistent_id(self, x: Any) -> int | None:
                if isinstance(x, _CODE):
                    kept[id(x)] = x
                return id(x) if id(x) in kept else None

        class Reader(pickle.Unpickler):
            def persistent_load(self, number: int) -> Any:
                return kept[number]

        Writer(stream).dump(self._objects)
        return Reader(io.BytesIO(stream.getvalue())).load()
