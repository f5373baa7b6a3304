"""`primitive`: an op whose body the engine does not look into."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np

from gradients import Op

from ..core import definitions, trees
from ..core.errors import ArgumentError, TracingError
from ..core.labelled import tracers_in
from ..core.trace import opaque, state
from ..core.tracer import bind, detached, is_differentiated, is_live, released
from ..core.values import as_array
from ..frontend.dispatch.operands import holds_tracer, operand
from .arguments import snapshot
from .wrapping import Transformed

F = TypeVar("F", bound=Callable[..., Any])


class PrimitiveOptions(NamedTuple):
    name: str


def _attr(name: str, key: str, value: Any) -> Any:
    if any(map(is_differentiated, trees.opened(value, trees.is_traced)[0])):
        raise ArgumentError(
            f"The primitive {name} got a traced value as the keyword `{key}`, which has no "
            "gradient.",
            "pass it by position, or pass ad.stop_gradient(value).",
        )
    return snapshot(value, lambda leaf: detached(released(leaf, "keyword")))


def call_primitive(
    body: Callable[..., Any], options: PrimitiveOptions, args: Any, kwargs: Any
) -> Any:
    name = definitions.PrimitiveName(options.name)
    name.body = body

    def result(y: Any) -> Any:
        if is_live(y):
            raise TracingError(
                f"The primitive {options.name} used a traced value that is not one of its inputs.",
                "pass each traced array as a positional argument of its own.",
            )
        array = as_array(y)
        if array.dtype == object:
            raise ArgumentError(
                f"The primitive {options.name} returned a {type(y).__name__}.",
                "return an array, a number, or a tuple of them.",
            )
        return detached(array)

    def run(*inputs: Any, **attrs: Any) -> Any:
        # Copies both ways: foreign code may write to its inputs and reuse its outputs.
        with opaque():
            given = list(map(detached, inputs))
            for i, table in tables.items():  # as the plain call would have them
                given[i] = table.unflatten([given[i]] * table.num_leaves)
            y = body(*given, **attrs)
        return tuple(map(result, y)) if isinstance(y, tuple | list) else result(y)

    def impl(*inputs: Any, **attrs: Any) -> Any:
        if state.intercept is None:
            return run(*inputs, **attrs)
        return state.intercept(Op(name, run, "opaque"), inputs, attrs)

    tables = {i: trees.flatten(x)[1] for i, x in enumerate(args) if tracers_in(x)}
    inputs = [operand(x) if holds_tracer(x) or isinstance(x, np.ndarray) else x for x in args]
    attrs = {key: _attr(options.name, key, value) for key, value in kwargs.items()}
    return bind(Op(name, impl, "opaque"), inputs, attrs)


def primitive(name: str) -> Callable[[F], F]:
    """Decorator that records a function as one op, called `name`. It gets plain arrays.

    Positional arguments are the op's inputs, and keywords are its attrs.
    """
    if not isinstance(name, str):
        raise ArgumentError("primitive takes the op's name.", 'write @ad.primitive("Name").')

    def decorate(body: F) -> F:
        wrapped = Transformed(call_primitive, body, PrimitiveOptions(name))
        definitions.define(name, body)
        return cast(F, wrapped)

    return decorate
