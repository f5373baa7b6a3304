"""The compiler's own small vocabulary, and a builder that shares equal values.

kind       args              attr
input                        its position
constant                     an array
number                       the bytes of a scalar
view       base              a `Layout`, in entries of the view's own dtype
map        operands          the function's name; operands are scalars or have the map's rank
roll       x                 (axis, shift)
pad        x, part           where `part` starts; it replaces that box of `x`
reduce     x                 (function, axes); the axes stay, with length 1
place      part              the `Layout` of the part in its join
join       places
write      x, part           the `Layout` of the part, which replaces those entries of `x`
gather     base, offsets     a `Layout`, to which each entry adds its offset
scatter    x, offsets, part  the same; the part is added to those entries of `x`
routine    arrays            a `LapackCall`, which overwrites the first
native     operands          a `Scan`, `Fourier` or `CoreLoop`, which has a kernel to itself
matmul     a, b              none, for stacks with the same leading axes, or the `Windows` of `a`
call       operands          a `LibraryCall`, which the array library runs
partials                     none; room for the parts of a reduction
"""

import math
import operator
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from gradients.arrays import Array, Shape

from . import layouts
from .layouts import Layout, dense

Kind = Literal[
    "input", "constant", "number", "view", "map", "roll", "pad", "reduce", "place", "join",
    "write", "gather", "scatter", "routine", "native", "matmul", "call", "partials",
]  # fmt: skip

BOOL = np.dtype(bool)
KERNEL_DTYPES = frozenset(map(np.dtype, "?bhiqBHIfd"))
_FEW_PIECES = 8
_OVERWRITING: tuple[Kind, ...] = ("write", "scatter", "routine")


class Value:
    __slots__ = ("args", "attr", "dtype", "kind", "shape", "size")

    def __init__(
        self, kind: Kind, args: tuple["Value", ...], attr: Any, shape: Shape, dtype: np.dtype
    ) -> None:
        self.kind, self.args, self.attr, self.shape, self.dtype = kind, args, attr, shape, dtype
        self.size = math.prod(shape)

    @property
    def base(self) -> "Value":
        return self.args[0] if self.kind == "view" else self

    @property
    def layout(self) -> Layout:
        return self.attr if self.kind == "view" else dense(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def overwrites(self) -> bool:
        """Whether it takes over the memory of its first argument."""
        return self.kind in _OVERWRITING or (self.kind == "call" and self.attr.overwrites)

    def uniform(self) -> Any:
        """The number that fills this value, or None."""
        base = self.base
        return np.frombuffer(base.attr, base.dtype)[0] if base.kind == "number" else None

    def __repr__(self) -> str:
        return f"{self.dtype}{list(self.shape)}"


class LibraryCall(NamedTuple):
    name: str
    function: Callable[..., Any]
    forms: tuple[type | None, ...]  # the type in which it takes each operand, or None for any
    overwrites: bool = False
    is_on_numbers: bool = False  # and free of effects


class Pointer(NamedTuple):
    operand: int
    offset: int
    step: int  # from one matrix of a stack to the next


class LapackCall(NamedTuple):
    """A call of LAPACK for each matrix of a stack."""

    name: str
    arguments: tuple[int | float | bytes | Pointer, ...]
    matrices: int
    dtype: np.dtype  # double precision, real or complex

    def describe(self) -> str:
        return f"LAPACK {self.name}"


class Strided(NamedTuple):
    shape: Shape
    layout: Layout
    dtype: np.dtype


class Windows(NamedTuple):
    """A matrix whose rows and columns each run over several axes: their lengths and strides."""

    rows: tuple[tuple[int, int], ...]
    columns: tuple[tuple[int, int], ...]


class Scan(NamedTuple):
    """A running result along the middle one of three axes. `affine` takes factors and terms."""

    function: Literal["add", "multiply", "affine"]
    reverse: bool


class Fourier(NamedTuple):
    """Transforms along the middle one of three axes, of which the last fills the lanes.

    It takes both parts, the roots of unity, and where the stages leave each frequency.
    """

    radices: Shape
    strides: Shape  # of each part of the result. The second follows the first.


class CoreLoop(NamedTuple):
    """The C loop of one of NumPy's generalised ufuncs, for each entry of a stack."""

    ufunc: np.ufunc
    stack: Shape
    core: Shape  # the lengths in its signature
    results: tuple[Strided, ...]  # where they go within the value
    work: int  # for one entry, roughly, in instructions
    is_parallel: bool


def copy_call(x: Value) -> Value:
    def copy(array: Array) -> Array:
        return array.copy()

    return Value("call", (x,), LibraryCall("Copy", copy, (None,)), x.shape, x.dtype)


def needed(values: Sequence[Value], results: Iterable[Value]) -> list[Value]:
    """Those of `values` on which the results depend, in their order."""
    live = set(results)
    for value in reversed(values):
        if value in live:
            live.update(value.args)
    return [value for value in values if value in live]


class Builder:
    """Collects values in the order in which they run."""

    def __init__(self) -> None:
        self.values: list[Value] = []
        self._known: dict[Hashable, Value] = {}
        self._pieces: dict[Value, list[tuple[Value, Shape]]] = {}  # and where each starts

    def add(
        self,
        kind: Kind,
        args: tuple[Value, ...],
        attr: Any,
        shape: Shape,
        dtype: np.dtype,
        identity: Hashable = None,
    ) -> Value:
        """A new value, or an equal earlier one. `identity` is compared in place of `attr`."""
        key = (kind, args, attr if identity is None else identity, shape, dtype)
        value = self._known.get(key)
        if value is None:
            value = self._known[key] = Value(kind, args, attr, shape, dtype)
            self.values.append(value)
        return value

    def call(
        self, name: str, function: Any, args: tuple[Value, ...], shape: Shape, dtype: np.dtype
    ) -> Value:
        """One of the compiler's own calls. Those with the same name and operands are equal."""
        return self.add(
            "call", args, LibraryCall(name, function, (None,) * len(args)), shape, dtype, name
        )

    def number(self, number: Any, dtype: np.dtype) -> Value:
        return self.add("number", (), np.asarray(number).astype(dtype).tobytes(), (), dtype)

    def view(self, x: Value, shape: Shape, layout: Layout, dtype: np.dtype | None = None) -> Value:
        base, dtype = x.base, x.dtype if dtype is None else dtype
        if shape == base.shape and layout == dense(shape) and dtype == base.dtype:
            return base
        return self.add("view", (base,), layout, shape, dtype)

    def subscript(self, x: Value, key: tuple[Any, ...]) -> Value:
        return self.view(x, *layouts.subscripted(x.shape, x.layout, key))

    def transpose(self, x: Value, axes: Sequence[int]) -> Value:
        offset, strides = x.layout
        shape = tuple(x.shape[a] for a in axes)
        return self.view(x, shape, Layout(offset, tuple(strides[a] for a in axes)))

    def moved_last(self, x: Value, axis: int) -> Value:
        return self.transpose(x, (*range(axis), *range(axis + 1, len(x.shape)), axis))

    def swap_last_axes(self, x: Value) -> Value:
        rank = len(x.shape)
        return self.transpose(x, (*range(rank - 2), rank - 1, rank - 2))

    def broadcast(self, x: Value, shape: Shape) -> Value:
        if x.shape == shape:
            return x
        offset, strides = x.layout
        return self.view(x, shape, Layout(offset, (0,) * (len(shape) - len(strides)) + strides))

    def can_reshape(self, x: Value, shape: Shape) -> bool:
        """Whether `reshape` needs no copy."""
        return layouts.reshaped(x.shape, x.layout.strides, shape) is not None

    def reshape(self, x: Value, shape: Shape) -> Value:
        if x.shape == shape:
            return x
        strides = layouts.reshaped(x.shape, x.layout.strides, shape)
        if strides is None:
            return self.view(self.copy(x), shape, dense(shape))
        return self.view(x, shape, Layout(x.layout.offset, strides))

    def copy(self, x: Value) -> Value:
        return self.add("map", (x,), "copy", x.shape, x.dtype)

    def distinct(self, x: Value) -> Value:
        """`x` with length 1 on each axis along which it only repeats."""
        if x.kind != "view":
            return x
        offset, strides = x.attr
        if not any(strides):
            return self.view(x, (), Layout(offset, ()))
        return self.view(x, tuple(n if s else 1 for n, s in zip(x.shape, strides)), x.attr)

    def map(self, function: str, *operands: Value, dtype: np.dtype | None = None) -> Value:
        """An elementwise function, computed once for each distinct entry of its result."""
        dtype = operands[-1].dtype if dtype is None else dtype
        shape = _joint_shape(operands)
        if same := _unchanged(function, operands):
            return self.broadcast(same, shape)
        args = [self.distinct(x) for x in operands]
        inner = _joint_shape(args)
        for i, x in enumerate(args):
            if 0 < len(x.shape) < len(inner):
                args[i] = self.broadcast(x, (1,) * (len(inner) - len(x.shape)) + x.shape)
        return self.broadcast(self.add("map", tuple(args), function, inner, dtype), shape)

    def cast(self, x: Value, dtype: np.dtype) -> Value:
        if x.dtype == dtype:
            return x
        if x.base.kind == "number":
            return self.broadcast(self.number(x.uniform(), dtype), x.shape)
        return self.map("cast", x, dtype=dtype)

    def fit(self, part: Value, shape: Shape, dtype: np.dtype) -> Value:
        """`part` as an assignment converts and broadcasts it."""
        extra = max(len(part.shape) - len(shape), 0)
        return self.broadcast(self.reshape(self.cast(part, dtype), part.shape[extra:]), shape)

    def reduce(self, function: str, x: Value, axes: Sequence[int]) -> Value:
        axes = tuple(axis for axis in axes if x.shape[axis] != 1)
        shape = tuple(1 if axis in axes else n for axis, n in enumerate(x.shape))
        return self.add("reduce", (x,), (function, axes), shape, x.dtype) if axes else x

    def join(
        self, shape: Shape, parts: Sequence[tuple[Value, Layout]], dtype: np.dtype | None = None
    ) -> Value:
        """An array that the parts fill between them. Each is computed straight into its place."""
        places = [Value("place", (x,), layout, x.shape, x.dtype) for x, layout in parts]
        self.values += places
        return self.add(
            "join", tuple(places), None, shape, places[0].dtype if dtype is None else dtype
        )

    def padded(self, x: Value, margins: Sequence[tuple[int, int]]) -> Value:
        """`x` between zeros."""
        shape = tuple(n + sum(margin) for n, margin in zip(x.shape, margins))
        zeros, starts = self.broadcast(self.number(0, x.dtype), shape), tuple(m[0] for m in margins)
        return x if shape == x.shape else self.add("pad", (zeros, x), starts, shape, x.dtype)

    def concatenate(self, parts: Sequence[Value], axis: int) -> Value:
        if len(parts) == 1:
            return parts[0]
        first = parts[0].shape
        shape = (*first[:axis], sum(x.shape[axis] for x in parts), *first[axis + 1 :])
        placed, start, strides = [], 0, dense(shape).strides
        for x in parts:
            # A part that is itself a concatenation goes straight to its final place.
            for piece, at in self._pieces.get(x) or [(x, (0,) * len(shape))]:
                placed.append((piece, (*at[:axis], at[axis] + start, *at[axis + 1 :])))
            start += x.shape[axis]
        layout_of = lambda x, at: Layout(
            sum(map(operator.mul, at, strides)),
            tuple(stride * (n != 1) for stride, n in zip(strides, x.shape)),
        )
        joined = self.join(shape, [(x, layout_of(x, at)) for x, at in placed])
        if len(placed) <= _FEW_PIECES:
            self._pieces[joined] = placed
        return joined


def _unchanged(function: str, operands: Sequence[Value]) -> Value | None:
    """The operand that a map would only copy."""
    if function not in ("multiply", "divide", "where"):
        return None
    first = operands[0].uniform()
    if function == "where":
        return None if first is None else operands[1 if first else 2]
    if first == 1 and function == "multiply":
        return operands[1]
    return operands[0] if operands[1].uniform() == 1 else None


def _joint_shape(values: Sequence[Value]) -> Shape:
    shapes = {x.shape for x in values if x.shape}
    return np.broadcast_shapes(*shapes) if len(shapes) > 1 else next(iter(shapes), ())
