"""The linear algebra of one small matrix, written out. Where NumPy may raise, the run fails."""

from collections.abc import Sequence

from ...graph.nodes import Node
from . import factorisations
from .arrays import ArrayWriter, LazyArray
from .factorisations import LEAST_PIVOT
from .steps import BOOL, FLOAT, ScalarStep

OPS = ("Solve", "Inv", "Det", "Slogdet", "Cholesky", "SolveTriangular")
_LARGEST = 4
Rows = list[list[ScalarStep]]


def lower(
    w: ArrayWriter, node: Node, args: Sequence[LazyArray]
) -> LazyArray | tuple[LazyArray, ...]:
    name, n = node.op.name, args[0].shape[-1]
    is_small = all(len(x.shape) == 2 and 0 < x.shape[-1] <= _LARGEST for x in args)
    if not is_small or name == "SolveTriangular":
        return factorisations.lower(w, node, args)
    a, *others = (
        [[w.cast(x.at((i, j)), FLOAT) for j in range(x.shape[1])] for i in range(n)] for x in args
    )
    matrix = lambda rows: w.table([x for row in rows for x in row], node.shape, FLOAT)
    if name == "Cholesky":
        return matrix(_cholesky(w, a))
    if name == "Inv":
        others = [[[w.operand(float(i == j)) for j in range(n)] for i in range(n)]]
    rows = [left + right for left, right in zip(a, *others)] if others else a
    sign = _eliminate(w, rows)
    if others:
        return matrix(_substitute(w, rows))
    logarithm = w.operand(0.0)
    for pivot in (rows[i][i] for i in range(n)):
        sign = w.apply(
            "Mul", FLOAT, sign, pivot if name == "Det" else w.apply("Sign", FLOAT, pivot)
        )
        term = w.apply("Log", FLOAT, w.apply("Abs", FLOAT, pivot))
        logarithm = w.apply("Add", FLOAT, logarithm, term)
    results = w.table([sign], (), FLOAT), w.table([logarithm], (), FLOAT)
    return results[0] if name == "Det" else results


def _less_product(w: ArrayWriter, x: ScalarStep, a: ScalarStep, b: ScalarStep) -> ScalarStep:
    return w.apply("Sub", FLOAT, x, w.apply("Mul", FLOAT, a, b))


def _eliminate(w: ArrayWriter, rows: Rows) -> ScalarStep:
    """Makes the rows triangular, with partial pivoting. Gives the sign of their permutation."""
    sign = w.operand(1.0)
    size = lambda x: w.apply("Abs", FLOAT, x)
    for k in range(len(rows)):
        for i in range(k + 1, len(rows)):
            swaps = w.apply("Greater", BOOL, size(rows[i][k]), size(rows[k][k]))
            pairs = list(zip(rows[k], rows[i]))
            rows[k] = [w.where(swaps, low, high) for high, low in pairs]
            rows[i] = [w.where(swaps, high, low) for high, low in pairs]
            sign = w.where(swaps, w.apply("Neg", FLOAT, sign), sign)
        scale = size(rows[k - 1][k]) if k else w.operand(0.0)
        least = w.apply("Mul", FLOAT, scale, size(rows[k][k - 1])) if k else scale
        w.check(
            w.apply("Greater", BOOL, size(rows[k][k]), w.apply("Mul", FLOAT, least, LEAST_PIVOT))
        )
        for row in rows[k + 1 :]:
            row[k] = factor = w.apply("Div", FLOAT, row[k], rows[k][k])
            for j in range(k + 1, len(row)):
                row[j] = _less_product(w, row[j], factor, rows[k][j])
    return sign


def _substitute(w: ArrayWriter, rows: Rows) -> Rows:
    n = len(rows)
    for i in reversed(range(n)):
        for j in range(n, len(rows[i])):
            for k in range(i + 1, n):
                rows[i][j] = _less_product(w, rows[i][j], rows[i][k], rows[k][j])
            rows[i][j] = w.apply("Div", FLOAT, rows[i][j], rows[i][i])
    return [row[n:] for row in rows]


def _cholesky(w: ArrayWriter, a: Rows) -> Rows:
    """It reads the lower triangle, as NumPy does."""
    lower = [[w.operand(0.0)] * len(a) for _ in a]
    for i in range(len(a)):
        for j in range(i + 1):
            x = a[i][j]
            for k in range(j):
                x = _less_product(w, x, lower[i][k], lower[j][k])
            if i == j:
                w.check(w.apply("Greater", BOOL, x, w.apply("Mul", FLOAT, a[i][i], LEAST_PIVOT)))
            lower[i][j] = (
                w.apply("Sqrt", FLOAT, x) if i == j else w.apply("Div", FLOAT, x, lower[j][j])
            )
    return lower
