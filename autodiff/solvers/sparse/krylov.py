"""SciPy's Krylov solvers. The derivative is that of the equations, and not of the iterations."""

import inspect
from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse.linalg

from gradients.arrays import Array
from gradients.op import general
from gradients.steps import stop_gradient

from ...core.errors import ArgumentError, NoGradientError
from ...core.trace import opaque
from ...core.tracer import for_any_example, is_differentiated, live
from ...frontend.dispatch.functions import independent
from ...frontend.dispatch.operands import array, exposed
from ...frontend.scipy.sparse.dense import as_array
from ...frontend.scipy.sparse.graphs import on_numbers
from ...frontend.scipy.sparse.holding import is_traced
from ...frontend.scipy.sparse.hooks import gets_holder
from ...frontend.standins import intercept
from ..entrances import catch_everywhere
from .direct import LINALG
from .implicit import Solver, System, converged, gradients_of_solve
from .operators import (
    Operator,
    Parameters,
    closes_over_traced,
    is_operator,
    is_within_operator,
    operator_of,
)

_METHODS = ("cg", "cgs", "bicg", "bicgstab", "gmres", "lgmres", "minres", "qmr", "gcrotmk", "tfqmr")
_PRECONDITIONERS = ("M", "M1", "M2")
_TUNING = ("restart", "inner_m", "outer_k", "m", "k")  # options that suit any right side
_LOOSEST = 1e-5  # the tolerance of a derivative, if the value's is looser
_WITHOUT_RTOL = 1e-10  # and if that is only absolute


class Operands:
    """Several operators, each with its share of one list of parameters."""

    def __init__(self) -> None:
        self.operators: dict[str, tuple[Operator, slice]] = {}

    def add(self, name: str, found: tuple[Operator, list[Array]], parameters: list[Array]) -> None:
        operator, own = found
        self.operators[name] = operator, slice(len(parameters), len(parameters) + len(own))
        parameters += own

    def apply(self, name: str, x: Array, parameters: Parameters) -> Array:
        operator, share = self.operators[name]
        return operator.apply(x, parameters[share])

    def for_scipy(self, parameters: Parameters, adjoint: bool = False) -> dict[str, Any]:
        each = self.operators.items()
        return {name: x.for_scipy(parameters[share], adjoint) for name, (x, share) in each}


class _Krylov(System):
    def __init__(self, solver: Solver, operands: Operands, options: dict[str, Any]) -> None:
        self.solver, self.operands, self.options = solver, operands, options

    def apply(self, x: Array, parameters: Parameters) -> Array:
        """The last parameter is the shift of MINRES."""
        y = self.operands.apply("A", x, parameters)
        return y - parameters[-1] * x if "shift" in self.options else y

    def run(self, b: np.ndarray, x0: Any, parameters: Parameters) -> tuple[np.ndarray, int]:
        """The user's own call."""
        given = self.options | self.operands.for_scipy(parameters)
        given |= {"shift": parameters[-1]} if "shift" in given else {}
        return self.solver(b=b, **({"x0": x0} | given))

    def is_far_off(self, x: np.ndarray, b: np.ndarray, parameters: Parameters) -> bool:
        """Some solvers report success on a singular system that has no solution."""
        rtol, atol = self.options.get("rtol", _LOOSEST), self.options.get("atol", 0)
        allowed = max(max(10 * rtol, 0.01) * np.linalg.norm(b), 10 * atol)
        return bool(np.linalg.norm(b - self.apply(x, parameters)) > allowed)

    def solve(self, b: np.ndarray, parameters: Parameters, adjoint: bool) -> np.ndarray:
        given = self.options | self.operands.for_scipy(parameters, adjoint)
        options = {name: given[name] for name in _TUNING if name in given}
        options["maxiter"] = max(given.get("maxiter") or 0, 1000, 10 * len(b) * self._is_short)
        if given.get("M") is not None:
            is_turned = not adjoint or "M" in self.operands.operators
            options["M"] = given["M"] if is_turned else _adjoint_if_known(given["M"], b)
        A = scipy.sparse.linalg.aslinearoperator(given["A"])
        if "shift" in given:
            shift = parameters[-1] * scipy.sparse.eye_array(len(b))
            A = A - scipy.sparse.linalg.aslinearoperator(shift)
        rtol = min(given.get("rtol", _LOOSEST), _LOOSEST) or _WITHOUT_RTOL
        return converged(self.solver, A, b, rtol, **options)

    @property
    def _is_short(self) -> bool:
        """Whether one of its iterations is one step, and not a whole cycle of them."""
        return self.solver.__name__ not in ("gmres", "lgmres", "gcrotmk")


def _adjoint_if_known(M: Any, b: np.ndarray) -> Any:
    """A preconditioner only speeds the solve up, so it need not be right."""
    try:
        M.rmatvec(b)
    except (NotImplementedError, AttributeError):
        return M
    return scipy.sparse.linalg.aslinearoperator(M).H


def _run(
    b: Array, x0: Array, *parameters: Array, system: _Krylov, must_converge: bool
) -> tuple[Array, Array]:
    with opaque():
        x, info = system.run(b, x0 if x0.size else None, parameters)
        if must_converge:
            _require_converged(info or system.is_far_off(x, b, parameters), system.solver)
    return np.array(x, b.dtype), np.int64(info)


def _run_vjp(
    g: tuple[Array, None],
    inputs: Sequence[Array],
    y: tuple[Array, Array],
    wanted: Sequence[bool],
    system: _Krylov,
    must_converge: bool,
) -> list[Array | None]:
    if not must_converge:  # it was recorded before anything asked for its derivative
        _require_converged(y[1], system.solver)
    by_b, *others = gradients_of_solve(g[0], y[0], inputs[2:], wanted[2:], system, False)
    return [by_b, None, *others]


krylov = general("KrylovSolve", _run, joint=_run_vjp)


def _require_converged(info: Array, solver: Solver) -> None:
    if for_any_example(info != 0):
        raise ArgumentError(
            f"{LINALG}.{solver.__name__} did not converge, so its result has no derivative.",
            "check that the matrix is not singular; raise maxiter, give a preconditioner M, or "
            "use spsolve.",
        )


def involves_traced(*values: Any) -> bool:
    return is_traced(list(values)) or any(map(closes_over_traced, values))


def may_involve_traced(args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    return gets_holder(args, kwargs) or any(map(is_operator, (*args, *kwargs.values())))


def _solve(solver: Solver, /, *args: Any, **kwargs: Any) -> tuple[Array, int]:
    options = dict(inspect.signature(solver).bind(*args, **kwargs).arguments)
    if not involves_traced(*options.values()):
        return independent(on_numbers(solver, *args, **kwargs))
    for name in ("outer_v", "CU"):
        if options.get(name) is not None:
            raise NoGradientError(
                f"{LINALG}.{solver.__name__} does not support `{name}=` on traced values.",
                "leave it out, or pass an earlier solution as x0.",
            )
    b, operands, parameters = array(as_array(options.pop("b"))), Operands(), list[Array]()
    operands.add("A", operator_of(options.pop("A"), b.dtype), parameters)
    A, _ = operands.operators["A"]
    if b.shape not in ((A.size,), (A.size, 1)):
        raise ValueError(f"shapes of A {(A.size, A.size)} and b {b.shape} are incompatible")
    for name in _PRECONDITIONERS:
        M = options.get(name)
        if M is not None and (not is_operator(M) or closes_over_traced(M)):
            operator, own = operator_of(options.pop(name), A.dtype)
            operands.add(name, (operator, [*map(_constant, own)]), parameters)
    if "shift" in options:
        parameters.append(live(array(options["shift"])))
        options["shift"] = None
    has_guess = not isinstance(options.get("x0"), str)
    x0 = options.pop("x0", None) if has_guess else None
    x0 = np.zeros(0) if x0 is None else _constant(array(as_array(x0)))
    inputs = [live(b).reshape(-1).astype(A.dtype), x0, *parameters]
    options = {name: exposed(_constant(x)) for name, x in options.items()}
    if options.get("callback") is not None:  # compiled code could not repeat what it does
        for x in inputs:
            exposed(stop_gradient(x), "argument of a callback")
    must_converge = any(is_differentiated(x) or is_within_operator(x) for x in inputs)
    system = _Krylov(solver, operands, options)
    x, info = krylov(*inputs, system=system, must_converge=must_converge)
    return independent(x), 0 if must_converge or not for_any_example(info != 0) else int(info)


def _constant(x: Any) -> Any:
    return stop_gradient(x) if is_differentiated(x) else x


for _name in _METHODS:
    intercept(LINALG, _name, _solve, when=may_involve_traced)
    catch_everywhere(LINALG, _name)
