"""The inverse of the Jacobian of equations at their root. Only a small one is formed."""

import functools
import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from gradients import Op
from gradients.arrays import Array, namespace

from ..core.errors import ArgumentError
from ..core.tracer import for_any_example, is_batched, numbers
from .callbacks.callback import Callback
from .callbacks.recording import Captures
from .callbacks.surroundings import is_recorded
from .jacobians import jacobian
from .krylov import gmres
from .reverse import stop_gradient, vjp
from .sparsity import sparse_jacobian

MOST_DENSE = 400  # unknowns


class Equations(NamedTuple):
    """A function between real vectors, and the words in which errors speak of it."""

    error_at: Callable[[Array], Array]
    solution: str
    name: str
    fix: str  # for a solution that is no root
    is_elementwise: bool = False

    def singular(self) -> ArgumentError:
        return ArgumentError(
            f"{self.solution} has no derivative: there the Jacobian of {self.name} is singular, "
            "or has a kink.",
            "fix any direction in which the solution is free to move, and remove a redundant "
            "equation or parameter.",
        )


class Inverse:
    """It has no derivative of its own, so it is made while every differentiating trace pauses."""

    def __init__(self, equations: Equations) -> None:
        self.equations = equations

    def times(self, error: Array) -> Array:
        raise NotImplementedError

    def compared_at(self, x: Array) -> tuple[Array, Array]:
        """The step from a point near by, and whether the Jacobian there is quite another one."""
        return self.times(self.equations.error_at(x)), np.False_


class _Diagonal(Inverse):
    def __init__(self, equations: Equations, x: Array) -> None:
        super().__init__(equations)
        self.slope = self._linearised(x)[1]
        if for_any_example(np.any(self.slope == 0)):
            raise equations.singular()

    def _linearised(self, x: Array) -> tuple[Array, Array]:
        error, pull = vjp(self.equations.error_at, x)
        return stop_gradient((error, pull(np.ones(x.shape))[0]))

    def times(self, error: Array) -> Array:
        return error / self.slope

    def compared_at(self, x: Array) -> tuple[Array, Array]:
        error, slope = self._linearised(x)
        return self.times(error), np.any((slope / self.slope - 1) ** 2 > 0.1)


class _Dense(Inverse):
    def __init__(self, equations: Equations, x: Array) -> None:
        super().__init__(equations)
        self.slope = self._linearised(x)[0]
        try:
            self.matrix = np.linalg.inv(self.slope)
        except np.linalg.LinAlgError:
            raise equations.singular() from None
        condition = np.sum(np.abs(self.matrix * self.slope.T))  # the same in any units
        if for_any_example(~(condition * np.finfo(self.slope.dtype).eps < 0.05)):
            raise equations.singular()

    def _linearised(self, x: Array) -> tuple[Array, Array]:
        twice = lambda x: (self.equations.error_at(x),) * 2
        return stop_gradient(jacobian(twice, has_aux=True)(x))

    def times(self, error: Array) -> Array:
        return self.matrix @ error

    def compared_at(self, x: Array) -> tuple[Array, Array]:
        """Near a double root a step halves an eigenvalue, and along a valley it removes one."""
        slope, error = self._linearised(x)
        change = self.matrix @ (slope - self.slope)
        return self.times(error), np.abs(np.sum(change * change.T)) > 0.1


class _LargeJacobian:
    """A large Jacobian at plain numbers. GMRES solves with it, or else sparse factors."""

    def __init__(self, error_at: Callable[[Array], Array], x: Array, equations: Equations) -> None:
        self._error_at, self._x, self._equations = error_at, x, equations
        pull = vjp(error_at, x)[1]
        self._pull = lambda g: pull(g)[0]
        self._factors: Callable[[Array, bool], Array] | None = None

    def _push(self, v: Array) -> Array:
        return self._transposed(v)[0]

    @functools.cached_property
    def _transposed(self) -> Callable[[Array], tuple[Array, ...]]:
        return vjp(self._pull, np.ones_like(self._x))[1]

    def solve(self, b: Array, transposed: bool) -> Array:
        if self._factors is None:
            found = gmres(self._pull if transposed else self._push, b)
            if found is not None:
                return found
            self._factors = self._factorised()
        return self._factors(b, transposed)

    def _factorised(self) -> Callable[[Array, bool], Array]:
        if "scipy" not in sys.modules or namespace(self._x) is not np:
            slope = jacobian(self._error_at)(self._x)
            return lambda b, transposed: self._dense_solution(slope.T if transposed else slope, b)
        from scipy.sparse.linalg import splu

        slope, n = sparse_jacobian(self._error_at)(self._x).tocsc(), self._x.size
        try:
            factors = splu(slope)
        except RuntimeError:
            raise self._equations.singular() from None
        pivots = np.abs(factors.U.diagonal())
        if not pivots.min() > pivots.max() * n * np.finfo(pivots.dtype).eps:
            raise self._equations.singular()
        return lambda b, transposed: factors.solve(b, "T" if transposed else "N")

    def _dense_solution(self, slope: Array, b: Array) -> Array:
        try:
            return np.linalg.solve(slope, b)
        except np.linalg.LinAlgError:
            raise self._equations.singular() from None


class _Large(Inverse):
    """An op that is linear in its first input. Under jit the others say which Jacobian it is."""

    def __init__(self, equations: Equations, x: Array) -> None:
        super().__init__(equations)
        self._point: Sequence[Array] = ()
        if is_recorded():
            captures = Captures()
            callback = Callback(equations.error_at, captures, [True], 1)
            callback.given([])(numbers(x))
            self._point = [stop_gradient(v) for v in (x, *captures.close())]
            self._op = _inverse_op(_latest_system(callback, equations._replace(error_at=abs)))
        else:
            system = _LargeJacobian(equations.error_at, x, equations)
            self._op = _inverse_op(lambda point: system)

    def times(self, error: Array) -> Array:
        return self._op(error, *self._point, transposed=False)


def _latest_system(
    callback: Callback, words: Equations
) -> Callable[[Sequence[Array]], _LargeJacobian]:
    latest: list[tuple[list[bytes], _LargeJacobian]] = []

    def system_at(point: Sequence[Array]) -> _LargeJacobian:
        key = [v.tobytes() for v in point]
        for known, system in latest[:1]:
            if known == key:
                return system
        x, *values = (v.copy() for v in point)
        system = _LargeJacobian(lambda x: callback.traced([x], values), x, words)
        latest[:] = [(key, system)]
        return system

    return system_at


def _inverse_op(system_at: Callable[[Sequence[Array]], _LargeJacobian]) -> Op:
    def impl(b: Array, *point: Array, transposed: bool) -> Array:
        return system_at(point).solve(b, transposed).astype(b.dtype)

    def transpose(inputs: Any, y: Any, attrs: Any, g: Array, wanted: Any) -> list[Array | None]:
        return [op(g, *inputs[1:], transposed=not attrs["transposed"]), *[None] * len(inputs[1:])]

    op = Op("InverseJacobian", impl, "linear", joint_vjp=transpose, arity=1)
    return op


def inverse_jacobian(equations: Equations, x: Array, error: Array) -> Inverse:
    if equations.is_elementwise:
        return _Diagonal(equations, x)
    if x.size <= MOST_DENSE or is_batched(error):
        return _Dense(equations, x)
    return _Large(equations, x)
