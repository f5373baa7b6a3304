"""Linear algebra as LAPACK routines, in double precision as NumPy does it.

One LU factorisation serves the solves, inverse and determinant of a matrix and of its transpose.
LAPACK's columns are the rows of a C-ordered array. Where NumPy would raise, a check fails.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from gradients.arrays import Shape
from gradients.determinants import det
from gradients.linalg import inv, slogdet, solve
from gradients.triangular import cholesky, qr, solve_triangular

from ...graph.nodes import Node
from ..layouts import Layout, dense
from ..values import BOOL, LapackCall, Pointer, Value
from . import complexes
from .checks import Checks
from .device_factorisations import DeviceFactoriser
from .target import Target

OPS = (solve, inv, det, slogdet, cholesky, solve_triangular, qr)
COMPLEX_OPS = (solve, inv, solve_triangular)
_DOUBLE, _INTEGER = np.dtype(np.float64), np.dtype(np.int64)


def factoriser(checks: Checks, target: Target) -> "Factoriser | DeviceFactoriser | None":
    if target.library:
        return DeviceFactoriser(checks.builder, target.library)
    return Factoriser(checks) if target.has_lapack else None


class Factoriser:
    """Each matrix of a stack gets a row of memory: its entries, then the other results."""

    def __init__(self, checks: Checks) -> None:
        self.checks, self.builder = checks, checks.builder
        self._factors: dict[Value, Value] = {}

    def lower(self, node: Node, args: Sequence[Value]) -> Value | tuple[Value, ...]:
        b, (a, *others) = self.builder, args
        dtype = np.result_type(*(x.dtype for x in args))
        if node.op is qr:
            return tuple(b.cast(x, dtype) for x in self._qr(a))
        if node.op is det:  # which a singular matrix does not stop
            sign, size = self._slogdet(a)
            return b.cast(b.map("multiply", sign, b.map("exp", size)), dtype)
        if node.op is slogdet:
            self._require_success(self._lu(a)[0])
            sign, size = self._slogdet(a)
            return b.cast(sign, dtype), b.cast(size, dtype)
        if others:
            others[0] = b.broadcast(others[0], node.shape)
            if math.prod(a.shape[:-2]) > 1:
                a = b.broadcast(a, (*node.shape[:-2], *a.shape[-2:]))
        method: Any = {
            solve: self._solve,
            inv: self._inverse,
            cholesky: self._cholesky,
            solve_triangular: self._substitute,
        }[node.op]
        return complexes.converted(b, method(a, *others, **node.attrs), dtype)

    def _rows(self, x: Value, extra: int) -> Value:
        stack, entries = x.shape[:-2], x.shape[-2] * x.shape[-1]
        shape = (*stack, entries + extra)
        strides = (*dense(shape).strides[:-1], *dense(x.shape[-2:]).strides)
        parts = complexes.places(self.builder, x, Layout(0, strides))
        return self.builder.join(shape, parts, np.result_type(x.dtype, _DOUBLE))

    def _part(
        self, rows: Value, offset: int, shape: Shape, step: int = 1, dtype: np.dtype | None = None
    ) -> Value:
        unit = 1 if dtype is None else rows.dtype.itemsize // dtype.itemsize
        outer = (stride * unit for stride in dense(rows.shape).strides[:-1])
        layout = Layout(offset * unit, (*outer, *(s * step for s in dense(shape).strides)))
        return self.builder.view(rows, (*rows.shape[:-1], *shape), layout, dtype)

    def _run(self, name: str, rows: Sequence[Value], *arguments: Any) -> Value:
        """The first of `rows` after the routine. A tuple argument is (operand, offset)."""
        steps = [x.shape[-1] * (x.size > x.shape[-1]) for x in rows]
        arguments = tuple(
            Pointer(x[0], x[1], steps[x[0]]) if type(x) is tuple else x for x in arguments
        )
        routine = LapackCall(name, arguments, math.prod(rows[0].shape[:-1]), rows[0].dtype)
        return self.builder.add("routine", tuple(rows), routine, rows[0].shape, rows[0].dtype)

    def _require_success(self, rows: Value) -> None:
        b, status = self.builder, self._part(rows, rows.shape[-1] - 1, (), dtype=_INTEGER)
        self.checks.require(b.map("equal", status, b.number(0, _INTEGER), dtype=BOOL))

    def _lu(self, a: Value) -> tuple[Value, bool]:
        """Rows of factors and pivots, and whether they are those of the transpose."""
        flipped, n = self.builder.swap_last_axes(a), a.shape[-1]
        if a not in self._factors and flipped in self._factors:
            return self._factors[flipped], True
        if a not in self._factors:
            rows = [self._rows(flipped, n + 1)]
            self._factors[a] = self._run("getrf", rows, n, n, (0, 0), n, (0, n * n), (0, n * n + n))
        return self._factors[a], False

    def _solve(self, a: Value, right: Value) -> Value:
        (factors, is_flipped), (n, k) = self._lu(a), right.shape[-2:]
        self._require_success(factors)
        rows = [self._rows(self.builder.swap_last_axes(right), 1), factors]
        how = b"T" if is_flipped else b"N"
        solved = self._run("getrs", rows, how, n, k, (1, 0), n, (1, n * n), (0, 0), n, (0, n * k))
        return self.builder.swap_last_axes(self._part(solved, 0, (k, n)))

    def _inverse(self, a: Value) -> Value:
        (factors, is_flipped), n = self._lu(a), a.shape[-1]
        self._require_success(factors)
        work = n * min(n, 64)
        rows = [self._rows(self._part(factors, 0, (n, n)), work + 1), factors]
        done = self._run(
            "getri", rows, n, (0, 0), n, (1, n * n), (0, n * n), work, (0, n * n + work)
        )
        inverse = self._part(done, 0, (n, n))
        return inverse if is_flipped else self.builder.swap_last_axes(inverse)

    def _slogdet(self, a: Value) -> tuple[Value, Value]:
        b, factors, n, stack = self.builder, self._lu(a)[0], a.shape[-1], a.shape[:-2]
        diagonal = self._part(factors, 0, (n,), step=n + 1)
        unmoved = b.add("constant", (), np.arange(1, n + 1), (n,), _INTEGER, "pivots")
        swaps = b.map(
            "not_equal", self._part(factors, n * n, (n,), dtype=_INTEGER), unmoved, dtype=BOOL
        )
        flips = b.cast(
            b.map("bitwise_xor", swaps, b.map("signbit", diagonal, dtype=BOOL)), _INTEGER
        )
        is_odd = b.map("bitwise_and", b.reduce("add", flips, [len(stack)]), b.number(1, _INTEGER))
        sign = b.map("where", b.cast(is_odd, BOOL), b.number(-1, _DOUBLE), b.number(1, _DOUBLE))
        size = b.reduce("add", b.map("log", b.map("absolute", diagonal)), [len(stack)])
        return b.reshape(sign, stack), b.reshape(size, stack)

    def _cholesky(self, a: Value) -> Value:
        b, n = self.builder, a.shape[-1]
        done = self._run(
            "potrf", [self._rows(b.swap_last_axes(a), 1)], b"L", n, (0, 0), n, (0, n * n)
        )
        self._require_success(done)
        return self._lower_triangle(b.swap_last_axes(self._part(done, 0, (n, n))))

    def _lower_triangle(self, x: Value) -> Value:
        b, n = self.builder, x.shape[-1]
        places = b.add("constant", (), np.arange(n), (n,), _INTEGER, "places")
        is_lower = b.map("less_equal", places, b.reshape(places, (n, 1)), dtype=BOOL)
        return b.map("where", is_lower, x, b.number(0, _DOUBLE))

    def _qr(self, a: Value) -> tuple[Value, Value]:
        b, (m, n) = self.builder, a.shape[-2:]
        work, end = 32 * n, m * n
        rest = (0, 0), m, (0, end), (0, end + n), work, (0, end + n + work)
        reflected = self._run("geqrf", [self._rows(b.swap_last_axes(a), n + work + 1)], m, n, *rest)
        r = self._lower_triangle(b.subscript(self._part(reflected, 0, (n, m)), (..., slice(n))))
        q = self._part(self._run("orgqr", [reflected], m, n, n, *rest), 0, (n, m))
        return b.swap_last_axes(q), b.swap_last_axes(r)

    def _substitute(self, a: Value, right: Value, lower: bool) -> Value:
        b, (n, k) = self.builder, right.shape[-2:]
        rows = [self._rows(right, 1), self._rows(a, 1)]
        diagonal = self._part(rows[1], 0, (n,), step=n + 1)
        parts = complexes.parts_of(b, diagonal)
        self.checks.require((~(parts[0].equals(0) & parts[-1].equals(0))).value)
        side = b"U" if lower else b"L"
        solved = self._run("trsm", rows, b"R", side, b"N", b"N", k, n, 1.0, (1, 0), n, (0, 0), k)
        return self._part(solved, 0, (n, k))
