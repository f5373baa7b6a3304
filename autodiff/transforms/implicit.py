"""`implicit_root`: the derivative of a solution, from its equation and not from its solver.

From a root, a Newton step with a frozen Jacobian moves the value nowhere, and makes one more
order of its derivatives right. So one step per level of differentiation serves every mode.
"""

from collections.abc import Callable, Sequence
from numbers import Number
from typing import Any, ParamSpec

import numpy as np

from gradients import Op, steps
from gradients.arrays import Array, dtype_of

from ..core import trees
from ..core.errors import ArgumentError
from ..core.trace import state
from ..core.tracer import Tracer, differentiating, for_any_example
from .callbacks.keeping import Keeping, require_followed
from .callbacks.surroundings import Process, differentiators, order_of, paused, witnessed
from .inverses import Equations, Inverse, inverse_jacobian
from .packing import packed, unpacked
from .primitives import PrimitiveOptions, call_primitive
from .reverse import stop_gradient
from .wrapping import Transformed

P = ParamSpec("P")

# Lengths of a Newton step, beside the solution's size.
_FAR = 1e-2  # shows that it is no root
_NEAR = 1e-6  # shows that it is one, whatever the solver says
_NUDGE = 1e-7  # rounding may hide so much of the distance to a double root

# A primitive returns only arrays, so the solver's names its result's nesting by a place here.
_nestings: list[trees.Structure] = []


def _floating(x: Any) -> Array:
    if not (isinstance(x, Number) or hasattr(x, "dtype")):
        raise ArgumentError(
            f"The solver returned a {type(x).__name__}, and not an array.",
            "return the solution alone, such as the .x of SciPy's result.",
        )
    return x * 1.0 if dtype_of(x).kind in "iu" else x


def _solved(solve: Callable[..., Any], args: Any, kwargs: Any) -> tuple[list[Array], Any]:
    """The flat solution and its nesting. The solver sees plain values, in its closure too."""
    leaves, structure = trees.opened((args, kwargs), trees.is_traced)

    def run(*plain: Any) -> tuple[Array, ...]:
        plain_args, plain_kwargs = structure.unflatten(plain)
        solution, nesting = trees.flatten(solve(*plain_args, **plain_kwargs))
        if nesting not in _nestings:
            _nestings.append(nesting)
        return np.intp(_nestings.index(nesting)), *map(_floating, solution)

    with paused(differentiators(leaves)):
        number, *solution = call_primitive(run, PrimitiveOptions("Solver"), leaves, {})
    return solution, _nestings[(number.concrete() if isinstance(number, Tracer) else number).max()]


def _require_simple_root(
    equations: Equations, x: Array, error: Array, inverse: Inverse, failure: str | None
) -> None:
    near = max(_NEAR, 100 * float(np.finfo(x.dtype).eps))
    step, size = inverse.times(error), 1 + np.max(np.abs(x))
    distance = np.max(np.abs(step))
    if for_any_example(~(distance <= (_FAR if failure is None else near) * size)):
        raise ArgumentError(
            f"{equations.solution} is not a root of {equations.name}, so its derivative would be "
            f"wrong. {failure or ''}".rstrip(),
            equations.fix,
        )
    following, has_changed = inverse.compared_at(x * (1 + _NUDGE) - step)
    again = np.max(np.abs(following))
    if for_any_example(has_changed | ((again > distance / 5) & (again > near * size))):
        raise equations.singular()


def followed_root(equations: Equations, x: Array, failure: str | None = None) -> Array:
    """The real vector `x`, with the derivatives of a root. `failure` is the solver's complaint."""
    reached: list[Op] = []  # a comparison may place the root, although it has no derivative

    def witness(process: Process, op: Op, args: Sequence[Any], attrs: dict[str, Any]) -> Any:
        reached.extend([op] * (op is not steps.stop_gradient))
        return process(op, args, attrs)

    with witnessed(differentiators(), witness):
        error = equations.error_at(x)
    traces = differentiating([error])
    if not (traces or reached) or not x.size:
        return x
    if error.shape != x.shape:
        raise ArgumentError(
            f"There are {error.size} real equations, but the solution has {x.size} entries.",
            "return one equation per unknown. For a minimum, the residual is the gradient.",
        )
    with paused(differentiators([error])):
        inverse = inverse_jacobian(equations, x, error)
        _require_simple_root(equations, x, stop_gradient(error), inverse, failure)
    for level in range(order_of(traces)):
        error = equations.error_at(x) if level else error
        x = x - inverse.times(error - stop_gradient(error))
    return x


def _root(solve: Callable[..., Any], residual: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    traces = differentiators(trees.flatten((args, kwargs))[0])
    if not traces:
        solution, structure = _solved(solve, args, kwargs)
        return structure.unflatten(solution)
    require_followed("implicit_root", traces.difference(state.open))
    keeping = Keeping(solve, residual, args, kwargs)
    keeping.begin()
    solution, structure = _solved(solve, args, kwargs)

    def error_at(x: Array) -> Array:
        value = structure.unflatten(unpacked(x, solution))
        return packed(trees.flatten(residual(value, *args, **kwargs))[0])

    keeping.refill(lambda: error_at(packed(solution)))
    keeping.mark()
    fix = "check that the solver converged, and that the residual takes the solution first."
    equations = Equations(error_at, "The solver's result", "the residual", fix)
    return structure.unflatten(unpacked(followed_root(equations, packed(solution)), solution))


def implicit_root(residual: Callable[..., Any], solve: Callable[P, Any]) -> Callable[P, Any]:
    """`solve`, differentiable through `residual(solve(*params), *params) == 0`.

    `solve` gets plain arrays and may be any code. `residual` is NumPy code, with as many entries
    as the solution.
    """
    return Transformed(_root, solve, residual)
