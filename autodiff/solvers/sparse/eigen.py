"""`eigsh`: simple eigenvalues and their vectors, from `A v = w M v` and `v* M v = 1`."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import scipy.sparse
import scipy.sparse.linalg

from gradients.arrays import Array, is_complex
from gradients.kinks import nan_where
from gradients.matrices import conj
from gradients.op import constant, general
from gradients.steps import stop_gradient

from ...core.errors import ArgumentError, NoGradientError
from ...core.trace import opaque
from ...core.tracer import Tracer, for_any_example
from ...frontend.dispatch.functions import independent
from ...frontend.dispatch.operands import array, exposed
from ...frontend.scipy.sparse.graphs import on_numbers
from ...frontend.standins import intercept, original
from ...transforms.forward import jvp
from ..entrances import catch_everywhere
from .direct import LINALG
from .implicit import System, converged, solve
from .krylov import Operands, involves_traced, may_involve_traced
from .operators import (
    Parameters,
    is_operator,
    operator_of,
    pulled_back,
    varying,
)

Pairs = tuple[Array, Array]


class _Eigenproblem(System):
    """As a system, the Jacobian of one pair's equations. Its first parameters are that pair."""

    def __init__(self, operands: Operands, options: dict[str, Any]) -> None:
        self.operands, self.options = operands, options

    def weighted(self, x: Array, parameters: Parameters) -> Array:
        return self.operands.apply("M", x, parameters) if "M" in self.operands.operators else x

    def residual(self, w: Array, v: Array, parameters: Parameters) -> Array:
        weighted = self.weighted(v, parameters)
        length = np.real(np.sum(conj(v) * weighted))
        return np.append(self.operands.apply("A", v, parameters) - w * weighted, (1 - length) / 2)

    def apply(self, z: Array, parameters: Parameters) -> Array:
        w, v, *rest = parameters
        x, weighted = z[:-1], self.weighted(v, rest)
        shifted = self.operands.apply("A", x, rest) - w * self.weighted(x, rest)
        return np.append(shifted - z[-1] * weighted, -np.sum(conj(weighted) * x))

    def solve(self, b: np.ndarray, parameters: Parameters, adjoint: bool) -> np.ndarray:
        """The Jacobian is its own adjoint."""
        w, v, *rest = parameters
        weighted, t = self.weighted(v, rest), -np.vdot(v, b[:-1])
        load = b[:-1] + t * weighted
        x = (
            self._particular(load, w, v, weighted, self.operands.for_scipy(rest))
            if load.any()
            else load
        )
        return np.append(x - (b[-1] + np.vdot(weighted, x)) * v, t)

    def _particular(
        self, load: Array, w: Array, v: Array, weighted: Array, given: dict[str, Any]
    ) -> Array:
        """Any solution with `A - w M`, which is singular along `v`."""
        A, M = given["A"], given.get("M", scipy.sparse.eye_array(len(v), dtype=v.dtype))
        if not is_operator(A) and not is_operator(M):  # Nelson's method: pin the largest entry
            free = np.delete(np.arange(len(v)), np.argmax(np.abs(v)))
            shifted = (scipy.sparse.csc_array(A) - w * scipy.sparse.csc_array(M))[free][:, free]
            x = np.zeros_like(load)
            x[free] = original(scipy.sparse.linalg.splu)(shifted.astype(load.dtype)).solve(
                load[free]
            )
            return x
        lift = (
            np.linalg.norm(A @ load - w * (M @ load))
            / np.linalg.norm(load)
            / np.vdot(weighted, weighted).real
        )
        product = lambda x: A @ x - w * (M @ x) + lift * weighted * np.vdot(weighted, x)
        lifted = scipy.sparse.linalg.LinearOperator(A.shape, product, dtype=load.dtype)
        solver = scipy.sparse.linalg.gcrotmk if is_complex(load) else scipy.sparse.linalg.minres
        return converged(original(solver), lifted, load, max(self.options.get("tol", 0), 1e-12))

    def pairs(self, v0: Array, parameters: Parameters, **changes: Any) -> Pairs:
        """The user's own call. The last parameter is `sigma`."""
        given = self.options | self.operands.for_scipy(parameters) | changes
        given |= {"sigma": parameters[-1]} if "sigma" in given else {}
        if not v0.size:  # a random start would give a vector another sign when it is recomputed
            A = given["A"]
            v0 = np.random.default_rng(0).uniform(-1, 1, A.shape[0]).astype(A.dtype)
        try:
            return original(scipy.sparse.linalg.eigsh)(v0=v0, **given)
        except scipy.sparse.linalg.ArpackNoConvergence:
            raise ArgumentError(
                f"{LINALG}.eigsh did not converge, so its result has no derivative.",
                "raise maxiter or ncv, or give a sigma near the eigenvalues that you want.",
            ) from None


def _pairs(v0: Array, *parameters: Array, problem: _Eigenproblem) -> Pairs:
    with opaque():
        w, v = problem.pairs(v0, parameters, return_eigenvectors=True)
        if not problem.options.get("return_eigenvectors", True):  # SciPy then sorts differently
            ranks = np.argsort(np.argsort(problem.pairs(v0, parameters)))
            order = np.argsort(w)[ranks]
            w, v = w[order], v[:, order]
    return w, np.ascontiguousarray(v)


def _is_repeated(w: Array, v: Array, *parameters: Array, problem: _Eigenproblem) -> Array:
    """A twin may lie outside those that were asked for. Then another start gives another vector."""
    eps, start = np.finfo(w.dtype).eps, np.random.default_rng(1).normal(size=len(v))
    with opaque():
        _, others = problem.pairs(start.astype(v.dtype), parameters, return_eigenvectors=True)
        weighted = np.stack([problem.weighted(x, parameters) for x in v.T])
    overlaps = np.abs(conj(weighted) @ others).max(axis=1)
    twins = np.abs(w - w[:, None]) <= 100 * eps * np.abs(w).max()
    return (overlaps < 1 - max(1e-9, 100 * eps, problem.options.get("tol", 0))) | (
        twins.sum(axis=1) > 1
    )


is_repeated = constant("EigshIsRepeated", _is_repeated)


def _pairs_vjp(
    g: Pairs, inputs: Sequence[Array], y: Pairs, wanted: Sequence[bool], problem: _Eigenproblem
) -> list[Array | None]:
    (by_w, by_v), (w, v), parameters = g, y, inputs[1:]
    by_w = np.zeros_like(w) if by_w is None else by_w
    is_used = (by_w != 0) if by_v is None else (by_w != 0) | np.any(by_v != 0, axis=0)
    repeated = is_repeated(w, v, *parameters, problem=problem)
    if for_any_example(np.any(is_used & repeated)):
        raise ArgumentError(
            f"An eigenvalue from {LINALG}.eigsh is repeated, so it has no derivative.",
            "break the symmetry of the problem, or use only the eigenvalues that are simple.",
        )
    v = np.where(repeated, 0, v)
    weights = []
    for i in range(len(w)):
        if by_v is None:
            weights.append(np.append(by_w[i] * v[:, i], np.zeros(1, v.dtype)))
        else:
            load = np.where(repeated[i], 0, np.append(conj(by_v[:, i]), by_w[i]))
            weights.append(-solve(load, w[i], v[:, i], *parameters, system=problem, adjoint=False))
    residuals = lambda given: [problem.residual(w[i], v[:, i], given) for i in range(len(w))]
    return [None, *pulled_back(residuals, parameters, wanted[1:], weights)]


def _pairs_jvp(
    tangents: Sequence[Array], inputs: Sequence[Array], y: Pairs, problem: _Eigenproblem
) -> Pairs:
    (w, v), parameters = y, inputs[1:]
    places = [i for i, tangent in enumerate(tangents[1:]) if tangent is not None]
    repeated = is_repeated(w, v, *parameters, problem=problem)
    residuals = lambda given: [problem.residual(w[i], v[:, i], given) for i in range(len(w))]
    chosen = [parameters[i] for i in places], [tangents[1 + i] for i in places]
    _, loads = jvp(varying(residuals, parameters, places), *chosen)
    steps = [
        solve(
            np.where(repeated[i], 0, -load),
            w[i],
            v[:, i],
            *parameters,
            system=problem,
            adjoint=False,
        )
        for i, load in enumerate(loads)
    ]
    moved = nan_where(repeated, np.stack(steps, axis=1))
    return np.real(moved[-1]), moved[:-1]


pairs = general("Eigsh", _pairs, joint=_pairs_vjp, jvp=_pairs_jvp)


def _eigsh(plain: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    options = dict(inspect.signature(plain).bind(*args, **kwargs).arguments)
    if not involves_traced(*options.values()):
        return independent(on_numbers(plain, *args, **kwargs))
    if options.get("mode", "normal") != "normal":
        raise NoGradientError(
            f"{LINALG}.eigsh does not support `mode=` on traced values.",
            "leave it out. For buckling, swap A and M, and invert the eigenvalues.",
        )
    options = {name: x for name, x in options.items() if x is not None}
    operands, parameters = Operands(), list[Array]()
    for name in ("A", "M", "Minv", "OPinv"):
        if name in options:
            dtypes = [operands.operators["A"][0].dtype] if operands.operators else []
            operator, own = operator_of(options.pop(name), *dtypes)
            own = own if name in ("A", "M") else [stop_gradient(x) for x in own]
            operands.add(name, (operator, own), parameters)
    if "sigma" in options:
        parameters.append(stop_gradient(array(options["sigma"])))
        options["sigma"] = None
    v0 = stop_gradient(array(options.pop("v0", ())))
    wants_vectors = options.get("return_eigenvectors", True)
    options = {
        name: exposed(stop_gradient(x)) if type(x) is Tracer else x for name, x in options.items()
    }
    w, v = pairs(v0, *parameters, problem=_Eigenproblem(operands, options))
    return independent((w, v) if wants_vectors else w)


intercept(LINALG, "eigsh", _eigsh, when=may_involve_traced)
catch_everywhere(LINALG, "eigsh")
