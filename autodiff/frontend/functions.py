"""The table of NumPy functions, and `__array_function__`, which consults it.

Each function is differentiable (it has a composite), constant, or refused for a reason.
"""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import optree

from gradients import Op

from ..core.errors import NoGradientError
from ..core.tracer import Tracer, bind, detached, is_differentiated, is_live
from .assignment import store
from .operands import exposed, recordable

Function = Callable[..., Any]
F = TypeVar("F", bound=Function)


@dataclass(frozen=True)
class Composite:
    function: Function
    aliases: bool
    differentiable: bool
    parameters: tuple[str, ...]
    takes_any_keyword: bool


COMPOSITES: dict[Function, Composite] = {}
CONSTANT: set[Function] = set()
REFUSED: dict[Function, str] = {}


def implements(
    *functions: Function, aliases: bool = False, differentiable: bool = True
) -> Callable[[F], F]:
    """Register a composite with NumPy's signature. A keyword that it lacks is refused.

    It always gets `out=None`: the result is stored for it. Set `aliases` if it returns a view of
    an argument or writes to one; otherwise its result is detached from its arguments.
    """

    def register(composite: F) -> F:
        parameters = inspect.signature(composite).parameters.values()
        names = tuple(p.name for p in parameters)
        takes_any = any(p.kind is p.VAR_KEYWORD for p in parameters)
        entry = Composite(composite, aliases, differentiable, names, takes_any)
        COMPOSITES.update(dict.fromkeys(functions, entry))
        return composite

    return register


def constant(*functions: Function) -> None:
    """Register pure functions whose results have no derivative."""
    CONSTANT.update(functions)


def refuse(reason: str, *functions: Function) -> None:
    """Register functions that cannot be differentiated, because `reason`."""
    REFUSED.update(dict.fromkeys(functions, reason))


def name_of(function: Function) -> str:
    module = getattr(function, "__module__", None)
    return f"{module}.{function.__name__}" if module else function.__name__


def call(function: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """`function(*args, **kwargs)` where some argument holds a tracer."""
    composite = COMPOSITES.get(function)
    if composite is not None and (composite.aliases or (args and is_live(args[0]))):
        return _call_composite(function, composite, args, kwargs)
    leaves = optree.tree_leaves((args, kwargs))
    if composite is not None and (any(map(is_live, leaves)) or "out" in kwargs):
        return _call_composite(function, composite, args, kwargs)
    if function not in CONSTANT and any(map(is_differentiated, leaves)):
        reason = REFUSED.get(function, "it has no gradient rule")
        raise NoGradientError(
            f"{name_of(function)} cannot be differentiated: {reason}.",
            "pass ad.stop_gradient(x) if no derivative is wanted, or wrap the call in "
            "@ad.primitive and register its gradient.",
        )
    return call_as_constant(function, args, kwargs)


def _call_composite(
    function: Function, composite: Composite, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    out = kwargs.get("out")
    if kwargs:
        kwargs = {name: value for name, value in kwargs.items() if name != "out"}
        unknown = [name for name in kwargs if name not in composite.parameters]
        if unknown and not composite.takes_any_keyword:
            raise NoGradientError(
                f"{name_of(function)} does not support `{unknown[0]}=` on traced arrays.",
                "leave the keyword out.",
            )
    if "out" in composite.parameters[: len(args)]:
        place = composite.parameters.index("out")
        out, args = args[place], (*args[:place], None, *args[place + 1 :])
    result = composite.function(*args, **kwargs)
    if out is not None:
        return store(out, result)
    return result if composite.aliases else _independent(result)


def _independent(result: Any) -> Any:
    if isinstance(result, tuple | list):
        return optree.tree_map(_independent, result)
    return recordable(detached(result) if isinstance(result, Tracer) else result)


def call_as_constant(function: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Run NumPy's own function on the numbers, as an op that vmap and jit can follow."""
    leaves, structure = optree.tree_flatten((args, kwargs))
    places = [
        i for i, leaf in enumerate(leaves) if hasattr(leaf, "shape") and hasattr(leaf, "ndim")
    ]
    places = [i for i in places if not isinstance(leaves[i], type)]
    template = [None if i in places else leaf for i, leaf in enumerate(leaves)]
    if not any(map(is_live, leaves)):
        plain_args, plain_kwargs = structure.unflatten([exposed(leaf) for leaf in leaves])
        return _buffers(function(*plain_args, **plain_kwargs), leaves)
    if kwargs.get("out") is not None:
        rest = {name: value for name, value in kwargs.items() if name != "out"}
        return store(kwargs["out"], call_as_constant(function, args, rest))
    shapes: list[Any] = []

    def impl(*arrays: Any) -> tuple[Any, ...]:
        filled = list(template)
        for i, x in zip(places, arrays):
            filled[i] = x
        plain_args, plain_kwargs = structure.unflatten(filled)
        results, shapes[:] = _flat(function(*plain_args, **plain_kwargs))
        return results

    op = Op(function.__name__.title().replace("_", ""), impl, "constant")
    results = bind(op, [leaves[i] for i in places])
    return shapes[0].unflatten([recordable(x) for x in results])


def _flat(result: Any) -> tuple[tuple[Any, ...], list[Any]]:
    leaves, structure = optree.tree_flatten(result)
    return tuple(map(detached, leaves)), [structure]


def _buffers(result: Any, arguments: list[Any]) -> Any:
    for x in arguments:
        if result is (x.value if isinstance(x, Tracer) else x):
            return x
    if isinstance(result, tuple | list):
        return optree.tree_map(recordable, result)
    return recordable(result)
