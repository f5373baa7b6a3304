"""The lowest trace: it runs each op on real values, and writes it down as a node of a graph."""

import marshal
import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from gradients import Op
from gradients.arrays import Array, dtype_of
from gradients.op import UFUNC_OPS
from gradients.shapes import cast
from gradients.steps import cast_to_exact

from ..core import trees
from ..core.members import Members, are_same
from ..core.snapshots import Snapshots
from ..core.trace import Trace, state
from ..core.tracer import NO_ATTRS, Tracer, bind, live
from ..cpython import alerts
from ..cpython.callsite import user_line
from ..frontend.standins import stand_in_for
from ..graph.nodes import CONSTANT, INPUT, PICK, Graph, Node
from . import hazards
from .errors import Reason, float_settings, raises_on_float_errors

NUMBERS = (bool, int, float, complex)
_INT = Op("PythonInt", int, "constant")
_NUMBER = {"f": Op("PythonFloat", float, "constant"), "c": Op("PythonComplex", complex, "constant")}
_BITWISE = ("and", "or", "xor", "lshift", "rshift")


def is_dynamic(x: Any) -> bool:
    """Whether `x` can be an input of a graph, so that its numbers may change between calls."""
    kind = type(x)
    if kind is float or kind is complex:
        return True
    is_device_array = kind.__name__ == "ndarray" and hasattr(kind, "__cuda_array_interface__")
    is_array = kind is np.ndarray or is_device_array or isinstance(x, np.generic)
    return is_array and x.dtype.kind in "biufc" and x.dtype.isnative


class NumberTracer(Tracer):
    """A Python float, complex or counter. With other Python numbers it follows Python's rules."""

    __slots__ = ()


def _follow_python(name: str, function: Callable[..., Any], reflected: bool = False) -> None:
    op = Op(f"Python{function.__name__.title()}", function, "constant")

    def method(self: Tracer, *others: Any) -> Any:
        if not all(type(x) in NUMBERS or type(x) is NumberTracer for x in others):
            return getattr(Tracer, name)(self, *others)
        operands = (*others, self) if reflected else (self, *others)
        kinds = [dtype_of(x).kind for x in operands]
        if function is operator.pow and "c" not in kinds and type(self.owner) is Recorder:
            # A check, since a negative number may give a complex power, or a float from integers.
            bool(operands["f" not in kinds] < 0)
        return bind(op, operands)

    setattr(NumberTracer, name, method)


for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", *_BITWISE):
    _follow_python(f"__{_name}__", getattr(operator, f"__{_name}__"))
    _follow_python(f"__r{_name}__", getattr(operator, f"__{_name}__"), reflected=True)
for _name in ("lt", "le", "gt", "ge", "eq", "ne", "neg", "pos", "abs"):
    _follow_python(f"__{_name}__", getattr(operator, _name))
_follow_python("__round__", round)


class Recorder(Trace):
    """Never stops the run. It notes what a replay could not repeat, in `escapes` and `problem`."""

    def __init__(self, listener: alerts.Listener | None = None) -> None:
        super().__init__()
        self.reads_float_settings = False  # whether other ones could give another graph
        self.follows_integers = False  # Python's, which a compiled loop may count anew in each call
        self.follows_conversions = self.has_converted = False  # such as `int(x)`
        self.keeps_floats_weak = False  # those from `float` and `math`, which widen no float32
        self.stored: Callable[[], Members] = dict  # the state that the call changes, by place
        self._listener, self._is_checking = listener, False
        self.graph = Graph()
        self.escapes: dict[Node, Reason] = {}  # values whose numbers plain code has read
        self.problem: Reason | None = None
        self._snapshots = Snapshots()
        self._constants: dict[Any, Node] = {}
        self._checked: set[Node] = set()
        self._inputs: list[Array] = []  # held, so that no write takes one for its own

    def input(self, value: Array) -> Tracer[Node]:
        self._inputs.append(value)
        node = self.graph.add(value, INPUT, (), NO_ATTRS)
        return (NumberTracer if type(value) in NUMBERS else Tracer)(self, value, node)

    def node_of(self, x: Any) -> Node:
        """The node of one of this trace's tracers, or of a constant."""
        if isinstance(x, Tracer):
            if x.owner is self:
                return x.link
            self.refuse("it uses a value that another thread is tracing")
            x = x.concrete()
        kind = type(x)
        if kind in NUMBERS:
            key: Any = marshal.dumps(x, 2)
        elif isinstance(x, np.generic) or (kind is np.ndarray and x.size <= 32):
            key = (kind, x.dtype, x.shape, x.strides, x.tobytes())
        else:
            key = None
        if key not in self._constants:
            value = self._snapshots.take(x)
            key = key or id(value)
            if key not in self._constants:
                self._constants[key] = self.graph.add(value, CONSTANT, (), {"value": value})
        return self._constants[key]

    def process(self, op: Op, args: Sequence[Any], attrs: dict[str, Any]) -> Any:
        if op.kind == "opaque" and state.intercept is not None:
            return state.intercept(op, args, attrs)
        nodes = tuple([self.node_of(x) for x in args])
        values = [x.held if isinstance(x, Tracer) else x for x in args]
        if op.ufunc is not None and type(values[0]) in NUMBERS and type(values[-1]) in NUMBERS:
            # A ufunc gives a NumPy scalar, where the operator that stands for it would not.
            return bind(op, [cast(args[0], dtype=dtype_of(values[0])), *args[1:]], attrs)
        if raises_on_float_errors():
            self.refuse("np.errstate asks for floating-point errors, which kernels do not report")
        try:
            y = op.impl(*values, **attrs)
        except Exception:
            self.refuse(f"it goes on after {op.name} raised an error")
            raise
        result = self.follow(y, op, nodes, attrs)
        if self.follows_integers and op.ufunc is not None:
            self._check_range(args, y)
        if not self._is_checking and (op is cast_to_exact or self.heeds_warnings()):
            self._check_hazards(op, args, attrs, result)
        return result

    def _check_range(self, args: Sequence[Any], y: Any) -> None:
        """NumPy raises for a Python integer that the other operand's dtype cannot hold."""
        dtype = getattr(y, "dtype", None)
        if dtype is None or dtype.kind not in "iu" or dtype == np.int64:
            return
        for x in args:
            if type(x) is NumberTracer and type(x.held) is int and x.owner is self:
                bool(np.iinfo(dtype).min <= x <= min(np.iinfo(dtype).max, 2**63 - 1))

    def has_own_filters(self) -> bool:
        return self._listener is not None and self._listener.has_own_filters()

    def heeds_warnings(self) -> bool:
        """Whether a RuntimeWarning would now raise, be shown each time, or reach the function."""
        listener = self._listener
        return bool(listener and (alerts.loudness().covers_runtime or listener.has_own_recipient()))

    def _check_hazards(self, op: Op, args: Sequence[Any], attrs: dict[str, Any], y: Any) -> None:
        """Makes a replay stop, so that the Python runs, wherever NumPy would raise or warn."""
        self._is_checking = True
        try:
            fits = hazards.fits(op, args, attrs)
            if fits is not None:
                bool(fits)
            if not self.heeds_warnings():
                return
            self.reads_float_settings = True
            warned = {kind for kind, action in float_settings() if action == "warn"}
            if "under" in warned:
                self.refuse("np.errstate asks for warnings of underflow, which kernels do not give")
            elif warned:
                with np.errstate(all="ignore"):
                    is_silent = hazards.is_silent(op, args, y) if fits is None else fits
                if is_silent is not None and not is_silent:
                    why = f"{op.name} may give a RuntimeWarning here, and the filters ask for those"
                    self.problem = self.problem or Reason(why, user_line(), is_passing=True)
        finally:
            self._is_checking = False

    def follow(self, y: Any, op: Op, args: tuple[Node, ...], attrs: dict[str, Any]) -> Any:
        """`y`, which `op` has computed from `args`, as traced values."""
        node = self.graph.add(y, op, args, attrs)
        kind = type(y)
        if isinstance(y, tuple):
            return tuple(self.follow(x, PICK, (node,), {"position": i}) for i, x in enumerate(y))
        if kind is np.ndarray or hasattr(y, "flags"):
            return Tracer(self, y, node)
        if kind is int and self.follows_integers and not -(2**63) <= y < 2**63:
            self.refuse("it computes an integer of more than 64 bits")
        if kind is float or kind is complex or (self.follows_integers and kind in NUMBERS):
            return NumberTracer(self, y, node)
        self._read(node, y, kind.__name__)
        return y

    def release(self, tracer: Tracer[Node], purpose: str) -> None:
        if purpose == "int" and tracer.dtype.kind == "f":  # it has been rounded
            tracer = self.process(UFUNC_OPS[np.equal], (tracer, tracer.held), NO_ATTRS)
        self._read(tracer.link, tracer.held, purpose)

    def python_number(self, tracer: Tracer[Node]) -> Any:
        if self.keeps_floats_weak and (op := _NUMBER.get(tracer.dtype.kind)):
            return bind(op, (tracer,))
        return super().python_number(tracer)

    def python_integer(self, tracer: Tracer[Node]) -> Any:
        if self.follows_conversions:
            self.follows_integers = self.has_converted = True
            return bind(_INT, (tracer,))
        return None

    @contextmanager
    def repeating(self) -> Iterator[None]:
        before = self.stored()
        yield
        if not are_same(before, self.stored()):
            why = "a function that a solver calls keeps a count, or other state"
            # It may only have filled a cache.
            self.problem = self.problem or Reason(why, user_line(), may_settle=True)

    def refuse(self, why: str) -> None:
        self.problem = self.problem or Reason(why, user_line())

    def _read(self, node: Node, value: Any, purpose: str) -> None:
        if node in self._checked:
            return
        self._checked.add(node)
        if node.dtype.kind in "biu":
            self.graph.checks.append((node, self._snapshots.take(value)))
        else:  # kernels round differently, so a check on these numbers would not hold
            why = f"it converts a value that depends on its arguments to a plain {purpose}"
            self.escapes[node] = Reason(why, user_line())

    def escaped_sources(self) -> dict[Node, Reason]:
        """The inputs and primitives on which the numbers that plain code has read depend."""
        reached = dict(self.escapes)
        for node in reversed(self.graph.nodes if reached else ()):
            if node in reached:
                reached.update(dict.fromkeys(node.args, reached[node]))
        return {n: why for n, why in reached.items() if n.op is INPUT or n.op.kind == "opaque"}


def graph_of(f: Callable[..., Any], *args: Any) -> Graph:
    """The graph of one run of `f(*args)`, for inspection: nothing guards what else `f` reads.

    Its inputs are the dynamic leaves of `args`, and its outputs are the leaves of the result.
    """
    leaves, structure = trees.flatten(args)
    with Recorder() as recorder:
        inputs = [recorder.input(x) if is_dynamic(x) else x for x in leaves]
        result = stand_in_for(f)(*structure.unflatten(inputs))
        recorder.graph.outputs = [recorder.node_of(live(y)) for y in trees.flatten(result)[0]]
    return recorder.graph
