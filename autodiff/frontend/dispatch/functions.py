"""The table of NumPy functions, and `__array_function__`, which consults it.

Each function is differentiable (it has a composite), constant, or refused for a reason.
"""

import inspect
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import optree
from numpy import ndarray

from gradients import Op, reductions

from ...core import direct
from ...core.errors import NoGradientError
from ...core.labelled import FrontEnd, front_ends, tracers_in, unlabelled
from ...core.tracer import Tracer, bind, detached, is_differentiated, is_live
from .adoption import with_buffer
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
    out_place: int  # where a positional `out` stands


COMPOSITES: dict[Function, Composite] = {}
NOT_GIVEN = np._NoValue  # type: ignore[attr-defined]
CONSTANT: set[Function] = set()
REFUSED: dict[Function, str] = {}
_WHOLE: dict[Function, Function] = {
    np.sum: direct.recorder(reductions.sum_, lambda x: None, depth=3),
    np.mean: direct.recorder(reductions.mean, lambda x: None, depth=3),
}
_WRITERS = {np.fill_diagonal, np.copyto, np.put, np.put_along_axis, np.putmask, np.place}


def implements(
    *functions: Function, aliases: bool = False, differentiable: bool = True
) -> Callable[[F], F]:
    """Register a composite with NumPy's signature. A keyword that it lacks is refused.

    It always gets `out=None`: the result is stored for it. Set `aliases` if it returns a view of
    an argument, writes to one or reads only shapes: it then runs on buffers of constants too,
    and its result is returned as it is. Otherwise the result is detached from the arguments.
    """

    def register(composite: F) -> F:
        parameters = inspect.signature(composite).parameters.values()
        names = tuple(p.name for p in parameters)
        takes_any = any(p.kind is p.VAR_KEYWORD for p in parameters)
        positional = [p.name for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]
        out_place = positional.index("out") if "out" in positional else sys.maxsize
        entry = Composite(composite, aliases, differentiable, names, takes_any, out_place)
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


def unsupported(function: Function, what: str, fix: str = "leave it out.") -> NoGradientError:
    return NoGradientError(f"{name_of(function)} does not support {what} on traced arrays.", fix)


def call(function: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """`function(*args, **kwargs)` where some argument holds a tracer."""
    is_whole = function in _WHOLE and len(args) == 1 and not kwargs
    if is_whole and (result := _WHOLE[function](args[0])) is not None:
        return result
    for x in (*args, *kwargs.values()) if kwargs else args:
        if (front_end := front_ends[type(x)]) is not None:
            return _call_on_labelled(front_end, function, args, kwargs)
    if type(target := args[0] if function in _WRITERS and args else kwargs.get("out")) is ndarray:
        args, kwargs = with_buffer(function.__name__, target, args, kwargs)
    composite = COMPOSITES.get(function)
    if composite is not None and (composite.aliases or (args and _starts_live(args[0]))):
        return _call_composite(function, composite, args, kwargs)
    leaves = optree.tree_leaves((args, kwargs))
    if any(map(tracers_in, leaves)):  # tables in a list
        return call(function, *optree.tree_map(unlabelled, (args, kwargs)))
    if composite is not None and (
        any(map(is_live, leaves)) or "out" in kwargs or len(args) > composite.out_place
    ):
        return _call_composite(function, composite, args, kwargs)
    if function in CONSTANT:
        return call_as_constant(function, args, kwargs)
    if any(map(is_differentiated, leaves)):
        reason = REFUSED.get(function, "it has no gradient rule")
        raise NoGradientError(
            f"{name_of(function)} cannot be differentiated: {reason}.",
            "pass ad.stop_gradient(x) if no derivative is wanted, or wrap the call in "
            "@ad.primitive and register its gradient.",
        )
    return _call_on_numbers(function, args, kwargs)  # it may write, so it is never made an op


def _call_on_labelled(
    front_end: FrontEnd, function: Function, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    result = front_end.call_function(function, args, kwargs)
    if result is not NotImplemented:
        return result
    if front_ends[type(kwargs.get("out"))] is not None:
        raise unsupported(function, "a table as `out=`", "assign the result to the table.")
    bare = {name: unlabelled(x) for name, x in kwargs.items()}
    return call(function, tuple(map(unlabelled, args)), bare)


def _starts_live(x: Any) -> bool:
    """A quick test that settles most calls, such as `np.sum(x)` and `np.stack([x, y])`."""
    x = x[0] if type(x) in (list, tuple) and x else x
    return isinstance(x, Tracer) and x.owner is not None and x.owner.active


def _call_composite(
    function: Function, composite: Composite, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    out = None
    if kwargs:
        kwargs = {name: value for name, value in kwargs.items() if value is not NOT_GIVEN}
        if "out" in composite.parameters or not composite.aliases:
            out = kwargs.pop("out", None)
        for name in kwargs:
            if name not in composite.parameters and not composite.takes_any_keyword:
                raise unsupported(function, f"`{name}=`")
    place = composite.out_place
    if len(args) > place:
        out, args = args[place], (*args[:place], None, *args[place + 1 :])
    result = composite.function(*args, **kwargs)
    if out is not None:
        return store(out, result)
    return result if composite.aliases else independent(result)


def independent(result: Any) -> Any:
    """A result that later writes to the arguments leave alone, and that can itself be written."""
    if isinstance(result, Tracer):
        if result.origin is None and result.owner is not None and result.owner.active:
            return type(result)(result.owner, result.held, result.link)
        result = detached(result)
    elif isinstance(result, (tuple, list)):
        return optree.tree_map(independent, result)
    return result if isinstance(result, Tracer) else recordable(result)


def call_as_constant(function: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Run a pure function of NumPy's on the numbers, as an op that vmap and jit can follow."""
    leaves, structure = optree.tree_flatten((args, kwargs))
    if not any(map(is_live, leaves)):
        return _call_on_numbers(function, args, kwargs)
    if kwargs.get("out") is not None:
        rest = {name: value for name, value in kwargs.items() if name != "out"}
        return store(kwargs["out"], call_as_constant(function, args, rest))
    places = [i for i, leaf in enumerate(leaves) if _is_array(leaf)]
    template = [None if _is_array(leaf) else leaf for leaf in leaves]
    nesting: list[Any] = []

    def impl(*arrays: Any) -> tuple[Any, ...]:
        filled = list(template)
        for i, x in zip(places, arrays):
            filled[i] = x
        plain_args, plain_kwargs = structure.unflatten(filled)
        results, found = optree.tree_flatten(function(*plain_args, **plain_kwargs))
        nesting[:] = [found]
        return tuple(map(detached, results))

    op = Op(function.__name__.title().replace("_", ""), impl, "constant")
    results = bind(op, [leaves[i] for i in places])
    return nesting[0].unflatten([recordable(x) for x in results])


def _is_array(x: Any) -> bool:
    return isinstance(x, Tracer) or (hasattr(x, "strides") and not isinstance(x, type))


def _call_on_numbers(function: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    leaves, structure = optree.tree_flatten((args, kwargs))
    plain_args, plain_kwargs = structure.unflatten([exposed(leaf) for leaf in leaves])
    result = function(*plain_args, **plain_kwargs)
    for x in leaves:
        if result is (x.held if isinstance(x, Tracer) else x):
            return x
    if isinstance(result, tuple | list):
        return optree.tree_map(recordable, result)
    return recordable(result)
