"""The linear algebra of larger matrices and of stacks, as loops. They fail if NumPy may raise."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from ...graph.nodes import Node
from .arrays import ArrayWriter, LazyArray, Place, broadcast
from .steps import BOOL, FLOAT, INT, Buffer, Operand, ScalarStep, Turns, Unsupported

_LARGEST = 64
LEAST_PIVOT = 1e-14  # as a share. LAPACK rounds otherwise, so it may find a 0 where little is left


class _WorkingMatrix:
    """One of a stack, copied so that it can be changed."""

    def __init__(self, w: ArrayWriter, rows: int, columns: int) -> None:
        self._w, self.shape, self._buffer = w, (rows, columns), Buffer(rows * columns, FLOAT)

    def __getitem__(self, place: tuple[Operand, Operand]) -> ScalarStep:
        return self._w.load(self._buffer, self._w.position(place, self.shape))

    def __setitem__(self, place: tuple[Operand, Operand], x: Operand) -> None:
        self._w.store(self._buffer, self._w.position(place, self.shape), x)


class _Algebra:
    def __init__(self, w: ArrayWriter) -> None:
        self.w = w

    @contextmanager
    def each(self, start: Operand, stop: Operand) -> Iterator[Operand]:
        w = self.w
        count = w.integer("Sub", stop, start)
        with w.inside(
            w.loop(count, Turns(is_users=isinstance(count, ScalarStep))).blocks[0]
        ) as body:
            assert body.index is not None
            yield w.integer("Add", body.index, start)

    def after(self, i: Operand) -> Operand:
        return self.w.integer("Add", i, 1)

    def number(self, name: str, *args: Operand) -> ScalarStep:
        return self.w.apply(name, FLOAT, *args)

    def less_product(self, x: ScalarStep, a: ScalarStep, b: ScalarStep) -> ScalarStep:
        return self.number("Sub", x, self.number("Mul", a, b))

    def require_above(self, x: ScalarStep, scale: ScalarStep) -> None:
        self.w.check(self.w.apply("Greater", BOOL, x, self.number("Mul", scale, LEAST_PIVOT)))

    def eliminate(self, a: _WorkingMatrix) -> ScalarStep:
        """Makes `a` triangular, with partial pivoting. Gives the sign of the permutation."""
        w, (n, width) = self.w, a.shape
        w.store(sign := Buffer(1, FLOAT), 0, 1.0)
        with self.each(0, n) as k:
            w.store(best := Buffer(1, INT), 0, k)
            w.store(scale := Buffer(1, FLOAT), 0, 0.0)
            size = lambda i: self.number("Abs", self.number("StopGradient", a[i, k]))
            with self.each(0, k) as i:
                term = self.number("Abs", self.number("Mul", a[i, k], a[k, i]))
                w.store(scale, 0, self.number("Maximum", w.load(scale), term))
            with self.each(self.after(k), n) as i:
                wins = w.apply("Greater", BOOL, size(i), size(w.load(best)))
                w.store(best, 0, w.where(wins, w.operand(i), w.load(best)))
            row = w.load(best)
            with w.inside(w.branch(w.apply("NotEqual", BOOL, row, k))[0]):
                w.store(sign, 0, self.number("Neg", w.load(sign)))
                with self.each(0, width) as j:
                    a[k, j], a[row, j] = a[row, j], a[k, j]
            self.require_above(size(k), w.load(scale))
            with self.each(self.after(k), n) as i:
                a[i, k] = factor = self.number("Div", a[i, k], a[k, k])
                with self.each(self.after(k), width) as j:
                    a[i, j] = self.less_product(a[i, j], factor, a[k, j])
        return w.load(sign)

    def substitute(self, a: _WorkingMatrix, is_lower: bool) -> None:
        """Solves for the columns past the square, in place."""
        n, width = a.shape
        with self.each(0, n) as turn:
            i = turn if is_lower else self.w.integer("Sub", n - 1, turn)
            with self.each(*((0, i) if is_lower else (self.after(i), n))) as k:
                factor = a[i, k]
                with self.each(n, width) as j:
                    a[i, j] = self.less_product(a[i, j], factor, a[k, j])
            self.w.check(self.w.apply("NotEqual", BOOL, pivot := a[i, i], 0.0))
            with self.each(n, width) as j:
                a[i, j] = self.number("Div", a[i, j], pivot)

    def cholesky(self, a: _WorkingMatrix) -> None:
        n = a.shape[0]
        with self.each(0, n) as j:
            first = a[j, j]
            with self.each(j, n) as i, self.each(0, j) as k:
                a[i, j] = self.less_product(a[i, j], a[i, k], a[j, k])
            self.require_above(a[j, j], first)
            a[j, j] = root = self.number("Sqrt", a[j, j])
            with self.each(self.after(j), n) as i:
                a[i, j], a[j, i] = self.number("Div", a[i, j], root), 0.0

    def determinant(self, a: _WorkingMatrix, sign: ScalarStep, is_split: bool) -> list[ScalarStep]:
        w = self.w
        w.store(product := Buffer(1, FLOAT), 0, sign)
        w.store(logarithm := Buffer(1, FLOAT), 0, 0.0)
        with self.each(0, a.shape[0]) as i:
            w.store(product, 0, self.number("Mul", w.load(product), self.number("Sign", a[i, i])))
            term = self.number("Log", self.number("Abs", a[i, i]))
            w.store(logarithm, 0, self.number("Add", w.load(logarithm), term))
        parts = w.load(product), w.load(logarithm)
        return (
            [*parts] if is_split else [self.number("Mul", parts[0], self.number("Exp", parts[1]))]
        )


def lower(
    w: ArrayWriter, node: Node, args: Sequence[LazyArray]
) -> LazyArray | tuple[LazyArray, ...]:
    name, n, algebra = node.op.name, args[0].shape[-1], _Algebra(w)
    if not 0 < n <= _LARGEST:
        raise Unsupported(f"it uses {name} on more than {_LARGEST} rows")
    is_number = name in ("Det", "Slogdet")
    stack = args[0].shape[:-2] if is_number else node.shape[:-2]
    shape = stack if is_number else node.shape
    more = 0 if is_number or name == "Cholesky" else shape[-1]
    results = [Buffer(math.prod(shape), FLOAT) for _ in range(1 + (name == "Slogdet"))]

    def right_side(place: Place) -> ScalarStep:
        return broadcast(args[1], place) if name != "Inv" else w.apply("Equal", BOOL, *place[-2:])

    for place in w.places(stack, most_written_out=1):
        a = _WorkingMatrix(w, n, n + more)
        with algebra.each(0, n) as i:
            with algebra.each(0, n) as j:
                a[i, j] = broadcast(args[0], [*place, i, j])
            with algebra.each(0, more) as j:
                a[i, w.integer("Add", j, n)] = right_side([*place, i, j]) if more else 0.0
        if is_number:
            found = algebra.determinant(a, algebra.eliminate(a), name == "Slogdet")
            for buffer, x in zip(results, found):
                w.store(buffer, w.position(place, stack), x)
            continue
        if name == "Cholesky":
            algebra.cholesky(a)
        else:
            if name != "SolveTriangular":
                algebra.eliminate(a)
            algebra.substitute(a, node.attrs.get("lower", False))
        with algebra.each(0, n) as i, algebra.each(0, shape[-1]) as j:
            x = a[i, w.integer("Add", j, n if more else 0)]
            w.store(results[0], w.position([*place, i, j], shape), x)
    found_entries = tuple(w.readable(buffer, shape) for buffer in results)
    return found_entries if name == "Slogdet" else found_entries[0]
