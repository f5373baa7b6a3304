"""The traced array, and the one function through which every op on it passes."""

import math
import types
import weakref
from collections.abc import Iterator, Sequence
from sys import _getframe
from typing import Any, Generic, NoReturn, TypeVar

import numpy as np
from numpy import generic

from gradients import Op
from gradients.arrays import HOST_TYPES, Array, Shape, Traced, dtype_of, namespace

from .errors import ArgumentError, TracingError
from .trace import Trace

Link = TypeVar("Link")

NO_ATTRS: dict[str, Any] = {}


class _Missing:
    """Holds a member's place until the front end, which lies above this layer, supplies it."""

    def __get__(self, tracer: object, owner: type) -> NoReturn:
        raise AttributeError("the front end has not supplied this member")


_LATER: Any = _Missing()


class Tracer(Traced, Generic[Link]):
    """A handle on a value of one trace, with the operators and methods of an ndarray.

    `held` is a plain array or a tracer of a lower level, and nothing changes it while anything
    else holds it: a write points the handle at a new value. `link` is what the `owner` knows of
    the value. With no owner, the tracer is a buffer of constants, and `held` is an ordinary
    mutable array. `origin`, `history` and `loans` belong to `storage`.
    """

    __slots__ = ("__weakref__", "held", "history", "link", "loans", "origin", "owner")
    loans: list[weakref.ref[np.ndarray]]  # unset until there is one

    def __init__(self, owner: Any, value: Array, link: Link = None) -> None:  # type: ignore[assignment]
        self.owner = owner
        self.held = value
        self.link = link
        self.origin: Any = None
        self.history: Any = None

    @property
    def shape(self) -> Shape:
        shape = getattr(self.held, "shape", ())
        return shape[1:] if self.owner is not None and self.owner.batches else shape

    @shape.setter
    def shape(self, shape: Shape) -> None:
        self._assign_shape(shape)

    @property
    def dtype(self) -> np.dtype:
        return dtype_of(self.held)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """What `isinstance` falls back on."""
        return self._class_seen_from(_getframe(1))

    def concrete(self) -> Array:
        x = current(self)
        while isinstance(x, Tracer):
            x = x.held
        return x

    def traces(self) -> list[Trace]:
        return [layer.owner for layer in layers(self) if layer.owner.is_open]

    __array_priority__ = __pandas_priority__ = 10_000  # above that of pandas

    # From frontend/dispatch/operators.py
    __add__ = __sub__ = __mul__ = __truediv__ = __floordiv__ = __mod__ = __pow__ = _LATER
    __radd__ = __rsub__ = __rmul__ = __rtruediv__ = __rfloordiv__ = __rmod__ = __rpow__ = _LATER
    __iadd__ = __isub__ = __imul__ = __itruediv__ = __ifloordiv__ = __imod__ = __ipow__ = _LATER
    __matmul__ = __and__ = __or__ = __xor__ = __lshift__ = __rshift__ = __divmod__ = _LATER
    __rmatmul__ = __rand__ = __ror__ = __rxor__ = __rlshift__ = __rrshift__ = __rdivmod__ = _LATER
    __imatmul__ = __iand__ = __ior__ = __ixor__ = __ilshift__ = __irshift__ = _LATER
    __lt__ = __le__ = __gt__ = __ge__ = __eq__ = __ne__ = _LATER
    __neg__ = __pos__ = __abs__ = __invert__ = __array_ufunc__ = __array_function__ = _LATER
    __getitem__ = __setitem__ = __len__ = __iter__ = __contains__ = _LATER
    # From frontend/dispatch/conversions.py
    __array__ = __buffer__ = __dlpack__ = __dlpack_device__ = __float__ = __complex__ = _LATER
    __bool__ = __index__ = __int__ = __trunc__ = __floor__ = __ceil__ = __round__ = _LATER
    __hash__ = __copy__ = __deepcopy__ = __reduce_ex__ = __str__ = __repr__ = __format__ = _LATER
    # From frontend/numpy/methods.py
    all = any = argmax = argmin = argpartition = argsort = choose = cumprod = cumsum = _LATER
    diagonal = dot = max = mean = min = nonzero = prod = ravel = repeat = round = _LATER
    searchsorted = squeeze = std = sum = swapaxes = take = trace = var = astype = clip = _LATER
    compress = conj = conjugate = copy = fill = flatten = item = partition = put = reshape = _LATER
    resize = setflags = sort = to_device = tolist = transpose = view = __array_namespace__ = _LATER
    T = mT = real = imag = flat = base = device = flags = itemsize = nbytes = strides = _LATER
    ctypes = data = byteswap = getfield = setfield = tobytes = dump = dumps = tofile = _LATER
    is_integer = as_integer_ratio = _assign_shape = _LATER
    # From frontend/standins/type_tests.py
    _class_seen_from = _LATER
    # From frontend/cupy/hooks.py, once CuPy has been imported
    __cupy_override_elementwise_kernel__ = __cupy_override_reduction_kernel__ = _LATER
    _scatter_op = get = _LATER


_DECLARED = frozenset(name for name, member in vars(Tracer).items() if member is _LATER)


def supply(name: str, member: object) -> None:
    """Give `Tracer` a member that its class declares."""
    if name not in _DECLARED:
        raise AttributeError(f"Tracer does not declare {name}")
    if isinstance(member, types.FunctionType):
        member.__name__ = name  # pint chooses a result's unit by the method's name
    setattr(Tracer, name, member)


def current(x: Any) -> Any:
    """`x`, brought up to date if it is a view of an array that has been written since."""
    if isinstance(x, Tracer) and x.origin is not None:
        x.origin.refresh(x)
    return x


def live(x: Any) -> Any:
    """`x` without the outer layers that no longer trace. The result may share its memory."""
    if isinstance(x, Tracer) and x.origin is not None:
        x.origin.refresh(x)
    while isinstance(x, Tracer) and (x.owner is None or not x.owner.active):
        if x.owner is not None and x.owner.batches:
            raise TracingError(
                "This value belongs to a vmap call that has ended.",
                "return it from the mapped function.",
            )
        x = x.held
    return x


def is_live(x: Any) -> bool:
    return isinstance(x, Tracer) and isinstance(live(x), Tracer)


def layers(x: Any) -> Iterator[Tracer]:
    """The tracers that make up `x`, from the highest level down."""
    x = current(x)
    while isinstance(x, Tracer):
        if x.owner is not None:
            yield x
        x = x.held


def is_differentiated(x: Any) -> bool:
    return any(layer.owner.active and layer.owner.differentiates for layer in layers(x))


def differentiating(values: Sequence[Any]) -> set[Trace]:
    traces = {layer.owner for x in values for layer in layers(x)}
    return {trace for trace in traces if trace.active and trace.differentiates}


def is_batched(x: Any) -> bool:
    return any(layer.owner.batches for layer in layers(x))


def holds_numbers(x: Any) -> bool:
    """Whether `x` is a tracer, an array, a NumPy scalar or a pandas table.

    It asks the type, since a lazy value may answer to any name. A regex has flags, but no copy.
    """
    return isinstance(x, Tracer) or (hasattr(type(x), "flags") and hasattr(type(x), "copy"))


def detached(x: Any) -> Any:
    """The present value of `x`, out of reach of later writes to `x`. Free for a live tracer."""
    if isinstance(x, Tracer):
        x = live(x)
        if isinstance(x, Tracer):
            return type(x)(x.owner, x.held, x.link)
    return x.copy("K") if not isinstance(x, generic) and holds_numbers(x) else x


def numbers(x: Any) -> Any:
    """The plain numbers in `x`, without asking any trace."""
    return x.concrete() if isinstance(x, Tracer) else x


def released(x: Any, purpose: str) -> Array:
    """The plain numbers in `x`, if every trace that follows it lets them go."""
    for layer in layers(live(x)):
        if layer.owner.active:
            layer.owner.release(layer, purpose)
    return x.concrete() if isinstance(x, Tracer) else x


def as_python_number(x: Any) -> Any:
    """A result, or a tuple of them, where plain code would have a `float` or a `complex`."""
    if type(x) is tuple:
        return tuple(map(as_python_number, x))
    if isinstance(x, Tracer) and x.owner is not None:
        return x.owner.python_number(x)
    return x.item() if isinstance(x, generic) else x


def for_any_example(condition: Any) -> bool:
    """Whether a scalar condition holds; under vmap, for at least one example."""
    while is_batched(condition):
        condition = live(condition).held
    return bool(np.any(condition) if getattr(condition, "shape", ()) else condition)


def peek(x: Any) -> Array | None:
    """The host numbers in `x`, if a shortcut may depend on them: not under vmap or jit."""
    if isinstance(x, Tracer):
        if not all(layer.owner.differentiates for layer in layers(x)):
            return None
        x = x.concrete()
    return x if isinstance(x, HOST_TYPES) else None


def bind(op: Op, args: Sequence[Any], attrs: dict[str, Any] = NO_ATTRS) -> Any:
    """Apply `op` under the highest trace among its arguments."""
    top: Trace | None = None
    for x in args:
        if isinstance(x, Tracer):
            if x.origin is not None:
                x.origin.refresh(x)
            trace = x.owner
            if trace is None or not trace.active:
                return bind(op, [live(arg) for arg in args], attrs)
            if top is None or trace.level > top.level:
                top = trace
    try:
        return op.impl(*args, **attrs) if top is None else top.process(op, args, attrs)
    except (TypeError, ValueError):
        _refuse_mixed_devices(op, args)
        raise


def _refuse_mixed_devices(op: Op, args: Sequence[Any]) -> None:
    arrays = [x for x in args[: op.arity] if getattr(x, "shape", ())]
    if len({namespace(x) for x in arrays}) > 1:
        raise ArgumentError(
            f"{op.name} got both host (NumPy) and device (CuPy) arrays.",
            "move them to one side, with cupy.asarray(a) or cupy.asnumpy(a).",
        ) from None


Traced.bind = staticmethod(bind)
Traced.is_differentiated = staticmethod(is_differentiated)
