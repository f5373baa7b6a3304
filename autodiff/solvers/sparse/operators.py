"""A matrix or a `LinearOperator`, as a pure function of a vector and of its parameters.

An operator's `matvec` may close over traced values, and over variables that change later. So it is
run once, and its ops are kept. SciPy's solvers then run those on plain numbers.
"""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any, NoReturn

import numpy as np
import scipy.sparse
from scipy.sparse.linalg import LinearOperator

from gradients import Op
from gradients.arrays import Array
from gradients.matrices import conj
from gradients.scipy import sparse as ops

from ...core.errors import ArgumentError, TracingError
from ...core.trace import Trace, state
from ...core.tracer import NO_ATTRS, Tracer, bind, detached, holds_numbers, is_live, layers, live
from ...frontend.dispatch.operands import array
from ...frontend.scipy.sparse.arithmetic import compressed
from ...frontend.scipy.sparse.dense import as_array
from ...graph.nodes import INPUT, PICK, Graph, Node
from ...transforms.reverse import vjp

Parameters = Sequence[Array]
Map = Callable[[Array], Array]


class Operator:
    """A square linear map. It holds no values: each method takes the parameters."""

    def __init__(self, size: int, dtype: np.dtype) -> None:
        self.size, self.dtype = size, dtype

    def apply(self, x: Array, parameters: Parameters) -> Array:
        raise NotImplementedError

    def adjoint(self, parameters: Parameters) -> Map:
        """The conjugate transpose, for plain parameters."""
        x = irregular(self.size, self.dtype)
        y, pullback = vjp(lambda x: self.apply(x, parameters), x)
        (back,) = pullback(y)
        if abs(np.vdot(back, x) - np.vdot(y, y)) > 1e-3 * np.linalg.norm(back) * np.linalg.norm(x):
            raise ArgumentError(
                "The matvec of this LinearOperator is not linear in its vector.",
                "move constant terms to the right side, and use ad.jvp for a Jacobian's product.",
            )
        return lambda y: pullback(y.astype(self.dtype, copy=False))[0]

    def for_scipy(self, parameters: Parameters, adjoint: bool = False) -> Any:
        """What SciPy's solvers take, for plain parameters."""
        made: list[Map] = []

        def backward(y: np.ndarray) -> np.ndarray:
            made[:] = made or [self.adjoint(parameters)]
            return made[0](y.reshape(-1))

        forward = lambda x: self.apply(x.reshape(-1).astype(self.dtype, copy=False), parameters)
        maps = (backward, forward) if adjoint else (forward, backward)
        return LinearOperator((self.size, self.size), *maps, dtype=self.dtype)


class SparseOperator(Operator):
    def __init__(self, size: int, dtype: np.dtype, transposed: bool) -> None:
        super().__init__(size, dtype)
        self.transposed = transposed

    def apply(self, x: Array, parameters: Parameters) -> Array:
        return ops.product(x, *parameters, shape=(self.size, self.size), transposed=self.transposed)

    def for_scipy(self, parameters: Parameters, adjoint: bool = False) -> Any:
        matrix = scipy.sparse.csr_array(tuple(parameters), (self.size, self.size), copy=True)
        matrix = matrix.T if self.transposed != adjoint else matrix
        return matrix.conj(copy=False) if adjoint else matrix


class DenseOperator(Operator):
    def apply(self, x: Array, parameters: Parameters) -> Array:
        return parameters[0] @ x

    def for_scipy(self, parameters: Parameters, adjoint: bool = False) -> Any:
        return conj(parameters[0].T) if adjoint else parameters[0].copy()


class RecordedOperator(Operator):
    """The graph's first input is the vector."""

    def __init__(self, size: int, dtype: np.dtype, graph: Graph) -> None:
        super().__init__(size, dtype)
        self._graph, self._schedule = graph, graph.schedule()

    def apply(self, x: Array, parameters: Parameters) -> Array:
        values = dict(zip(self._graph.inputs, (x, *parameters)))
        for node, last_read in self._schedule:
            values[node] = bind(node.op, [values[arg] for arg in node.args], node.attrs)
            for arg in last_read:
                del values[arg]
        return detached(values[self._graph.outputs[0]])


class _MatvecRecorder(Trace):
    """Writes down what is done to one vector. All else that those ops read is a parameter."""

    def __init__(self) -> None:
        super().__init__()
        self.graph = Graph()
        self.parameters: list[Array] = []

    def node_of(self, x: Any) -> Node:
        if isinstance(x, Tracer) and x.owner is self:
            return x.link
        if not holds_numbers(x):
            return self.graph.add(x, Op("Constant", lambda: x, "constant"), (), NO_ATTRS)
        self.parameters.append(detached(x))
        return self.graph.add(x, INPUT, (), NO_ATTRS)

    def process(self, op: Op, args: Sequence[Any], attrs: dict[str, Any]) -> Any:
        if op.transparent:
            self._refuse(f"calls {op.name}, which has a custom gradient")
        nodes = tuple(map(self.node_of, args))
        values = [x.held if isinstance(x, Tracer) and x.owner is self else x for x in args]
        y = bind(op, values, attrs)
        node = self.graph.add(y, op, nodes, attrs)
        if type(y) is not tuple:
            return Tracer(self, y, node)
        pick = lambda i: self.graph.add(y[i], PICK, (node,), {"position": i})
        return tuple(Tracer(self, x, pick(i)) for i, x in enumerate(y))

    def release(self, tracer: Any, purpose: str) -> None:
        if purpose != "text":
            self._refuse(f"turns its vector into a plain {purpose}")

    def _refuse(self, what: str) -> NoReturn:
        raise TracingError(
            f"The solve cannot be differentiated, since the matvec of its LinearOperator {what}.",
            "write matvec in NumPy and SciPy calls, without a branch on the vector; wrap compiled "
            "code in @ad.primitive.",
        )


def is_within_operator(x: Any) -> bool:
    """Whether `x` comes from the vector of a `matvec` that is being recorded."""
    return any(type(layer.owner) is _MatvecRecorder for layer in layers(x))


def irregular(size: int, dtype: Any) -> np.ndarray:
    return np.cos(np.arange(1.0, size + 1) ** 1.5).astype(dtype)


def is_operator(A: Any) -> bool:
    return hasattr(A, "matvec")


def image(A: Any, x: Array) -> Array:
    with state.open[0].repeating() if state.open else nullcontext():
        return array(as_array(A.matvec(x))).reshape(-1)


def closes_over_traced(A: Any) -> bool:
    return is_operator(A) and is_live(image(A, irregular(A.shape[1], _floating(A))))


def _floating(A: Any, *others: Any) -> np.dtype:
    dtype = np.result_type(getattr(A, "dtype", None) or float, *others)
    return dtype if dtype.kind in "fc" else np.dtype(float)


def operator_of(A: Any, *dtypes: Any) -> tuple[Operator, list[Array]]:
    """`A` and its parameters, for vectors of at least these dtypes."""
    if not is_operator(A) and not scipy.sparse.issparse(A):
        A = np.atleast_2d(array(as_array(A)))
    if len(A.shape) != 2 or A.shape[0] != A.shape[1]:
        raise ValueError(f"expected square matrix, but got shape={A.shape}")
    size, dtype = A.shape[0], _floating(A, *dtypes)
    if scipy.sparse.issparse(A):
        parts, _, transposed = compressed(A)
        return SparseOperator(size, dtype, transposed), list(parts)
    if not is_operator(A):
        return DenseOperator(size, dtype), [live(A)]
    with _MatvecRecorder() as recorder:
        x = irregular(size, dtype)
        vector = Tracer(recorder, x, recorder.graph.add(x, INPUT, (), NO_ATTRS))
        y = live(image(A, vector))
        y = y if y.dtype == dtype or (y.dtype.kind, dtype.kind) == ("c", "f") else y.astype(dtype)
        recorder.graph.outputs = [recorder.node_of(y)]
    if y.dtype != dtype:
        return operator_of(A, y.dtype)
    return RecordedOperator(size, dtype, recorder.graph), recorder.parameters


def pulled_back(
    function: Callable[[Parameters], Any],
    parameters: Parameters,
    wanted: Sequence[bool],
    weight: Any,
) -> list[Array | None]:
    """What a rule returns for the wanted parameters, from a gradient of `function`'s result."""
    places = [i for i, is_wanted in enumerate(wanted) if is_wanted]
    found: list[Array | None] = [None] * len(parameters)
    if places:
        _, pullback = vjp(varying(function, parameters, places), *(parameters[i] for i in places))
        for i, gradient in zip(places, pullback(weight)):
            found[i] = conj(gradient)
    return found


def varying(
    function: Callable[[Parameters], Any], parameters: Parameters, places: Sequence[int]
) -> Callable[..., Any]:
    """`function` of only the parameters in these places."""

    def partial(*chosen: Array) -> Any:
        given = dict(zip(places, chosen))
        return function([given.get(i, x) for i, x in enumerate(parameters)])

    return partial
