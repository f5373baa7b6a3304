"""The rest of `scipy.sparse.linalg`: norms, the action of an exponential, and what is refused."""

import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse
from scipy.sparse.linalg import LinearOperator

from gradients.arrays import Array
from gradients.steps import stop_gradient

from ...core.errors import NoGradientError
from ...core.tracer import is_differentiated, live
from ...frontend.dispatch.functions import independent
from ...frontend.dispatch.operands import array
from ...frontend.scipy.sparse.dense import as_array
from ...frontend.scipy.sparse.graphs import note_refused, on_numbers, refusal
from ...frontend.scipy.sparse.holding import entries_of, has_derivative
from ...frontend.scipy.sparse.hooks import wraps
from ...frontend.standins import intercept
from ..entrances import catch_everywhere
from .direct import LINALG
from .krylov import involves_traced, may_involve_traced
from .operators import image, irregular, is_operator

Function = Callable[..., Any]
_STEP = 6  # the largest norm in one Taylor series. A larger one would lose digits to cancellation.


@wraps(LINALG, "norm")
def _norm(plain: Function, /, x: Any, ord: Any = None, axis: Any = None) -> Array:
    if not scipy.sparse.issparse(x):
        raise TypeError("input is not sparse. use numpy.linalg.norm")
    axes = np.lib.array_utils.normalize_axis_tuple(range(x.ndim) if axis is None else axis, x.ndim)
    line = lambda y: as_array(y.toarray() if scipy.sparse.issparse(y) else y).reshape(-1)
    if ord in (None, "fro", "f") and len(axes) == x.ndim:
        return np.linalg.norm(entries_of(x).summed().triplets()[2])
    if len(axes) == 2 and ord in (1, -1, np.inf, -np.inf):
        sums = line(abs(x).sum(axis=axes[abs(ord) != 1]))
        return sums.max() if ord > 0 else sums.min()
    if len(axes) == 2 or ord == 0:
        raise NoGradientError(
            f"{LINALG}.norm does not support ord={ord!r} on traced entries.",
            "take the root of the largest eigenvalue of A.T @ A, from eigsh, for the 2-norm.",
        )
    if ord in (np.inf, -np.inf):
        return line(abs(x).max(axis=axes[0]) if ord > 0 else abs(x).min(axis=axes[0]))
    return line(abs(x).power(ord or 2).sum(axis=axes[0])) ** (1 / (ord or 2))


def _propagator(A: Any) -> Callable[[Any, Array], Array]:
    """`exp(t A) @ x` by Taylor series whose length does not depend on `x`."""
    centre = stop_gradient(A.diagonal().mean())
    A = A - centre * (scipy.sparse.eye_array if scipy.sparse.issparse(A) else np.eye)(
        A.shape[0], dtype=centre.dtype
    )
    norm = stop_gradient(as_array(abs(A).sum(axis=0)).max())

    def propagate(t: Any, x: Array) -> Array:
        steps = max(math.ceil(abs(t) * norm / _STEP), 1)
        size = max(math.ceil(abs(t) * norm / steps), 1)
        # Two further terms keep the second derivative as exact as the value.
        terms = next(n for n in itertools.count(size) if size**n / math.factorial(n) < 1e-16) + 2
        for _ in range(steps):
            term = x
            for n in range(1, terms):
                term = (A @ term) * (t / (steps * n))
                x = x + term
            x = x * np.exp(centre * (t / steps))
        return x

    return propagate


def _expm_multiply(
    plain: Function,
    /,
    A: Any,
    B: Any,
    start: Any = None,
    stop: Any = None,
    num: int | None = None,
    endpoint: bool | None = None,
    traceA: Any = None,
) -> Array:
    if not involves_traced(A, B, start, stop):
        return independent(on_numbers(plain, A, B, start, stop, num, endpoint, traceA))
    if is_operator(A) or scipy.sparse.issparse(B):
        raise NoGradientError(
            f"{LINALG}.expm_multiply supports neither a LinearOperator nor a sparse B when traced.",
            "pass A as a matrix, and B.toarray().",
        )
    propagate = _propagator(A.tocsr() if scipy.sparse.issparse(A) else array(as_array(A)))
    B = array(as_array(B))
    if all(x is None for x in (start, stop, num, endpoint)):
        return propagate(1.0, B)
    num = 50 if num is None else num
    step, found = (stop - start) / (num - (endpoint in (None, True))), [propagate(start, B)]
    while len(found) < num:
        found.append(propagate(step, found[-1]))
    return np.stack(found)


intercept(LINALG, "expm_multiply", _expm_multiply, when=may_involve_traced)
catch_everywhere(LINALG, "expm_multiply")


def _scaled_operator(
    init: Function, self: LinearOperator, A: LinearOperator, alpha: Any, *rest: Any, **options: Any
) -> None:
    """SciPy asks for the type of the factor."""
    init(self, A, alpha.dtype.type(1), *rest, **options)
    self.args = (self.args[0], self.args[1] * live(alpha))


intercept(LINALG, "_interface._ScaledLinearOperator.__init__", _scaled_operator)


def _carries_derivative(x: Any) -> bool:
    if is_operator(x):
        return is_differentiated(image(x, irregular(x.shape[1], float)))
    return has_derivative(x)


def _refuses(names: str, reason: str, fix: str) -> None:
    def replacement(plain: Function, /, *args: Any, **kwargs: Any) -> Any:
        if any(map(_carries_derivative, (*args, *kwargs.values()))):
            raise refusal(f"{LINALG}.{plain.__name__}", reason, fix)
        return on_numbers(plain, *args, **kwargs)

    note_refused(LINALG, names, reason)
    for name in names.split():
        intercept(LINALG, name, replacement, when=may_involve_traced)
    catch_everywhere(LINALG, names)


_ITERATES = "it iterates to a tolerance"
_refuses("eigs lobpcg", _ITERATES, "use eigsh if the matrix is symmetric, or else np.linalg.eig.")
_refuses("svds", _ITERATES, "take the roots of the eigenvalues of A.T @ A, from eigsh.")
_refuses("lsqr lsmr", _ITERATES, "solve (A.T @ A + damp**2 * I) x = A.T @ b, with spsolve or cg.")
_refuses("funm_multiply_krylov", _ITERATES, "use expm_multiply, or a dense matrix function.")
_refuses("onenormest", "it is a random estimate", "use norm(A, 1).")
_refuses("inv", "the inverse is dense", "write spsolve(A, b) for inv(A) @ b.")
_refuses("expm", "the exponential is dense", "write expm_multiply(A, b) for expm(A) @ b.")
