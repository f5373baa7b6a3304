"""The callable that a transform returns."""

import functools
import importlib
import types
from collections.abc import Callable
from typing import Any

from ..core.entry import on_device_of
from ..core.errors import ArgumentError
from ..core.trace import state


class Transformed:
    """Runs `run(function, options, args, kwargs)`. It keeps the function's name, binds and pickles.

    It holds no other state, so `jit` can tell what a call depends on from these three fields.
    """

    def __init__(self, run: Callable[..., Any], function: Callable[..., Any], options: Any) -> None:
        if not callable(function):
            raise ArgumentError(
                f"A transform takes a function, but got {type(function).__name__}.",
                "write ad.grad(f)(x), and not ad.grad(f(x)).",
            )
        functools.update_wrapper(self, function, updated=())
        self.run, self.function, self.options = run, function, options

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if state.debugger is not None and state.debugger.idle:
            return state.debugger.call(self, args, kwargs)
        return on_device_of(args, self.run, self.function, self.options, args, kwargs)

    def with_function(self, function: Callable[..., Any]) -> "Transformed":
        """The same transform of another function."""
        return Transformed(self.run, function, self.options)

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        if instance is None or not hasattr(self.function, "__get__"):
            return self
        return types.MethodType(self, instance)

    def __reduce__(self) -> Any:
        return global_name(self) or (type(self), (self.run, self.function, self.options))


def global_name(wrapper: Any) -> str | None:
    """The name that `wrapper` took as a decorator, under which its function cannot be pickled."""
    name = getattr(wrapper, "__qualname__", "<none>")
    if "<" in name:
        return None
    found: Any = importlib.import_module(wrapper.__module__)
    for part in name.split("."):
        found = getattr(found, part, None)
    return name if found is wrapper else None
