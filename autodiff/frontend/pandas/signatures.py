"""Registering a method whose arguments pandas has checked, and which gets them by name."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

from .columns import not_traced, quietly
from .tables import METHODS, F, blank, plain


@functools.cache
def parameters(function: Callable[..., Any]) -> list[str]:
    listed = inspect.signature(function).parameters.values()
    return [p.name for p in listed if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]


def by_name(owner: Any, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    """The arguments that were given to that method of a plain object."""
    names = parameters(getattr(type(owner), name))[1:]
    if len(args) > len(names) or kwargs.keys() & names[: len(args)]:
        raise TypeError(f"{name}() got too many arguments")
    return {**dict(zip(names, args)), **kwargs}


def accepted(function: Callable[..., Any], name: str, given: dict[str, Any]) -> dict[str, Any]:
    """Those that `function` takes. Any other is refused, unless it is None."""
    known = parameters(function)
    for key, value in given.items():
        if key not in known and value is not None:
            raise not_traced(f"`{name}({key}=...)`", f"leave out `{key}`.")
    return {key: value for key, value in given.items() if key in known}


def computed(*names: str, data: tuple[str, ...] = ()) -> Callable[[F], F]:
    """Register `function(table, template, **arguments)`. Only those in `data` may be traced.

    The template is pandas' result for placeholders, so it has the right labels and dtypes.
    """

    def register(function: F) -> F:
        def call(name: str, table: Any, /, *args: Any, **kwargs: Any) -> Any:
            given = {
                key: value if key in data else plain(value, f"A traced `{key}` in `{name}`")
                for key, value in by_name(blank(table), name, args, kwargs).items()
            }
            template = quietly(getattr(blank(table), name), **blank(given))
            return function(table, template, **accepted(function, name, given))

        for name in names or (function.__name__.rstrip("_"),):
            METHODS[name] = functools.partial(call, name)
        return function

    return register
