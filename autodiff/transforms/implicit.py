"""`implicit_root`: the derivative of a solution, from its equation and not from its solver.

From a root, a Newton step with a frozen Jacobian moves the value nowhere, and makes one more
order of its derivatives right. So one step per level of differentiation serves every mode.
"""

import math
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from numbers import Number
from typing import Any, ParamSpec

import numpy as np

from gradients.arrays import Array, dtype_of, is_complex

from ..core import trees
from ..core.errors import ArgumentError
from ..core.trace import state
from ..core.tracer import Tracer, detached, differentiating, for_any_example
from ..core.values import as_array
from .jacobians import jacobian
from .primitives import PrimitiveOptions, call_primitive
from .reverse import stop_gradient
from .wrapping import Transformed

P = ParamSpec("P")

_FAR = 1e-2  # a Newton step this long, beside the solution's size, shows that it is no root

# A primitive returns only arrays, so the solver's names its result's nesting by a place here.
_nestings: list[trees.Structure] = []


def _packed(arrays: Sequence[Any]) -> Array:
    """One real vector."""
    flat = [as_array(x).reshape(-1) for x in arrays]
    return np.concatenate([p for x in flat for p in ((x.real, x.imag) if is_complex(x) else (x,))])


def _unpacked(vector: Array, likes: Sequence[Array]) -> list[Array]:
    found, start = [], 0
    for like in likes:
        size = math.prod(like.shape)
        x, start = vector[start : start + size], start + size
        if is_complex(like):
            x, start = x + 1j * vector[start : start + size], start + size
        found.append(detached((x.reshape(like.shape) if like.shape else x[0]).astype(like.dtype)))
    return found


def _floating(x: Any) -> Array:
    if not (isinstance(x, Number) or hasattr(x, "dtype")):
        raise ArgumentError(
            f"The solver returned a {type(x).__name__}, and not an array.",
            "return the solution alone, such as the .x of SciPy's result.",
        )
    return x * 1.0 if dtype_of(x).kind in "iu" else x


def _solved(solve: Callable[..., Any], args: Any, kwargs: Any) -> tuple[list[Array], Any]:
    """The flat solution and its nesting. The solver sees plain values, in its closure too."""
    leaves, structure = trees.flatten((args, kwargs))

    def run(*plain: Any) -> tuple[Array, ...]:
        plain_args, plain_kwargs = structure.unflatten(plain)
        solution, nesting = trees.flatten(solve(*plain_args, **plain_kwargs))
        if nesting not in _nestings:
            _nestings.append(nesting)
        return np.intp(_nestings.index(nesting)), *map(_floating, solution)

    with ExitStack() as stack:
        for trace in {t for t in state.open if t.differentiates} | differentiating(leaves):
            stack.enter_context(trace.switched(False))
        number, *solution = call_primitive(run, PrimitiveOptions("Solver"), leaves, {})
    return solution, _nestings[(number.concrete() if isinstance(number, Tracer) else number).max()]


def _newton_step(slope: Array, error: Array) -> Array:
    try:
        return np.linalg.solve(slope, error[:, None])[:, 0]
    except np.linalg.LinAlgError:
        raise ArgumentError(
            "The residual's Jacobian is singular at the solution, which so has no derivative.",
            "add an equation that fixes the free direction, and remove a redundant one.",
        ) from None


def _root(solve: Callable[..., Any], residual: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    solution, structure = _solved(solve, args, kwargs)
    if not any(t.differentiates for t in state.open) and not differentiating(
        trees.flatten(args)[0]
    ):
        return structure.unflatten(solution)

    def error_at(x: Array, given: Any = (args, kwargs)) -> Array:
        value = structure.unflatten(_unpacked(x, solution))
        return _packed(trees.flatten(residual(value, *given[0], **given[1]))[0])

    x = _packed(solution)
    error = error_at(x)
    order = len(differentiating([error]))
    if order == 0:
        return structure.unflatten(solution)
    if error.shape != x.shape:
        raise ArgumentError(
            f"The residual has {error.size} real entries, but the solution has {x.size}.",
            "return one equation per unknown. For a minimum, the residual is the gradient.",
        )
    slope = stop_gradient(jacobian(error_at)(x, stop_gradient((args, kwargs))))
    distance = np.max(np.abs(_newton_step(slope, stop_gradient(error))))
    if for_any_example(distance > _FAR * (1 + np.max(np.abs(x)))):
        raise ArgumentError(
            "The solver's result is not a root of the residual, so its derivative would be wrong.",
            "check that the solver converged, and that the residual takes the solution first.",
        )
    for level in range(order):
        error = error_at(x) if level else error
        x = x - _newton_step(slope, error - stop_gradient(error))
    return structure.unflatten(_unpacked(x, solution))


def implicit_root(residual: Callable[..., Any], solve: Callable[P, Any]) -> Callable[P, Any]:
    """`solve`, differentiable through `residual(solve(*params), *params) == 0`.

    `solve` gets plain arrays and may be any code. `residual` is NumPy code, with as many entries
    as the solution. Its Jacobian by the solution is formed as a dense matrix.
    """
    return Transformed(_root, solve, residual)
