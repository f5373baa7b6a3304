"""A group of roots as a kernel: free of addresses and numbers, so that equal ones share code."""

import math
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from gradients.arrays import Shape

from .fusion import Fused, Group, fuse, source_of
from .layouts import Layout, axis_map, dense
from .values import CoreLoop, Fourier, Kind, Scan, Strided, Value, Windows


class Instruction(NamedTuple):
    """A map, roll or pad as in `values`, or one of these:

    view     x              an `AxisMap`
    load     any offsets    (the operand's position, strides)
    number                  the number's position
    scatter  part, offsets
    """

    kind: Kind | Literal["load"]
    args: tuple[int, ...]
    attr: Any
    shape: Shape
    dtype: np.dtype


class Store(NamedTuple):
    instruction: int
    operand: int
    strides: Shape  # over the domain; 0 along the axes that are reduced
    reduction: str | None


class Kernel(NamedTuple):
    domain: Shape
    code: tuple[Instruction, ...]
    stores: tuple[Store, ...]

    @property
    def scatters(self) -> bool:
        return self.code[-1].kind == "scatter"

    def describe(self) -> str:
        steps = [x for x in self.code if x.args and x.kind != "view"]
        names = [x.attr if x.kind == "map" else x.kind.replace("load", "gather") for x in steps]
        names += [f"reduce {store.reduction}" for store in self.stores if store.reduction]
        return f"kernel over {list(self.domain)}: {', '.join(dict.fromkeys(names)) or 'copy'}"


class Product(NamedTuple):
    """The kernel of a matmul. Its operands are the two factors and the result."""

    shape: Shape
    depth: int
    left: Shape  # strides
    right: Shape
    dtype: np.dtype
    windows: Windows | None = None  # in place of the last two strides of the left factor

    def describe(self) -> str:
        return f"kernel over {[*self.shape, self.depth]}: matmul"


class NativeKernel(NamedTuple):
    """The kernel of a native value. Its operands are the arguments and then the value."""

    job: Scan | Fourier | CoreLoop
    operands: tuple[Strided, ...]

    def describe(self) -> str:
        job = self.job
        name = job.ufunc.__name__ if isinstance(job, CoreLoop) else type(job).__name__.lower()
        return f"kernel over {list(self.operands[0].shape)}: {name}"


class Operand(NamedTuple):
    base: Value
    offset: int  # in bytes

    @classmethod
    def of(cls, x: Value) -> "Operand":
        return cls(x.base, x.layout.offset * x.dtype.itemsize)


class Launch(NamedTuple):
    kernel: Any
    operands: list[Operand]
    numbers: list[Value]


def schedule(values: Sequence[Value], outputs: Sequence[Value]) -> list[Launch | Value]:
    """The launches and library calls that compute the outputs, in order."""
    fused = fuse(values, outputs)
    homes = {place: value for value in values if value.kind == "join" for place in value.args}
    stored = {value.base for value in outputs}
    steps: list[Launch | Value] = []
    for step in reversed(fused.steps):  # so that it is known which roots are read later
        if isinstance(step, Group):
            launch = _KernelWriter(step, fused).launch(stored, homes)
            stored.update(operand.base for operand in launch.operands)
            stored.update(root.args[0] for root in step.roots if root.overwrites)
            steps.append(launch)
        else:
            stored.update(arg.base for arg in step.args)
            steps.append(step if step.kind == "call" else _unfused(step))
    return steps[::-1]


def _unfused(value: Value) -> Launch:
    if value.kind == "routine":
        return Launch(value.attr, [Operand(x, 0) for x in (value, *value.args[1:])], [])
    arrays = (*value.args, value)
    if value.kind == "native":
        forms = tuple(Strided(x.shape, Layout(0, x.layout.strides), x.dtype) for x in arrays)
        return Launch(NativeKernel(value.attr, forms), list(map(Operand.of, arrays)), [])
    left, right = value.args
    strides = (0, 0) if value.attr else left.layout.strides
    kernel = Product(
        value.shape, right.shape[-2], strides, right.layout.strides, value.dtype, value.attr
    )
    return Launch(kernel, list(map(Operand.of, arrays)), [])


def prepare(launch: Launch, compiled: Callable[[Any], Any]) -> list[Launch]:
    """The launch with its kernel compiled, and those that finish its reductions.

    A compiled kernel has `partials`: for each store that it leaves in parts, how many rows of
    results it writes, and how far apart.
    """
    code, operands, after = compiled(launch.kernel), list(launch.operands), []
    for store, (rows, pitch) in code.partials.items():
        result = operands[store.operand]
        size, dtype = result.base.size, result.base.dtype
        operands[store.operand] = Operand(Value("partials", (), None, (rows, pitch), dtype), 0)
        rank = 2 if size > 1 else 1
        load = Instruction("load", (), (0, (pitch, 1)[:rank]), (rows, size)[:rank], dtype)
        kernel = Kernel(load.shape, (load,), (Store(0, 1, (0, 1)[:rank], store.reduction),))
        after += prepare(Launch(kernel, [operands[store.operand], result], []), compiled)
    return [Launch(code, operands, launch.numbers), *after]


def identity(function: str, dtype: np.dtype) -> Any:
    if function not in ("maximum", "minimum"):
        return function == "bitwise_and"
    if dtype.kind in "iu":
        return np.iinfo(dtype).min if function == "maximum" else np.iinfo(dtype).max
    if dtype.kind == "b":
        return function == "minimum"
    return -math.inf if function == "maximum" else math.inf


class _KernelWriter:
    def __init__(self, group: Group, fused: Fused) -> None:
        self.group, self.inlined, self.members = group, fused.inlined, set(group.roots)
        self.code: list[Instruction] = []
        self.operands: list[Operand] = []
        self.numbers: list[Value] = []
        self.known: dict[Value, int] = {}

    def launch(self, stored: set[Value], homes: dict[Value, Value]) -> Launch:
        stores = []
        for root in self.group.roots:
            source = source_of(root)
            instruction = self._instruction(source)
            if source is root and root not in stored:
                continue
            is_part = root.kind == "place" or root.overwrites
            offset, strides = root.attr if is_part else dense(root.shape)
            strides = tuple(s for s, n in zip(strides, source.shape) if n != 1)
            reduction = root.attr[0] if root.kind == "reduce" else None
            if root.kind == "scatter":
                args = (instruction, self._instruction(root.args[1]))
                instruction = len(self.code)
                self.code.append(Instruction("scatter", args, None, source.shape, source.dtype))
            stores.append(Store(instruction, len(self.operands), strides, reduction))
            self.operands.append(Operand(homes.get(root, root), offset * root.dtype.itemsize))
        kernel = Kernel(self.group.domain, tuple(self.code), tuple(stores))
        return Launch(kernel, self.operands, self.numbers)

    def _instruction(self, value: Value) -> int:
        if value in self.known:
            return self.known[value]
        base = value.base
        args: tuple[int, ...] = ()
        kind: Kind | Literal["load"]
        attr: Any
        if base.kind == "number":
            kind, attr = "number", len(self.numbers)
            self.numbers.append(base)
        elif base not in self.inlined and base not in self.members:
            kind, attr = "load", (len(self.operands), value.layout.strides)
            self.operands.append(Operand.of(value))
        elif value.kind == "gather":
            args = (self._instruction(value.args[1]),)
            kind, attr = "load", (len(self.operands), value.attr.strides)
            self.operands.append(Operand(value.args[0], value.attr.offset * value.dtype.itemsize))
        else:
            kind, attr, args = value.kind, value.attr, tuple(map(self._instruction, value.args))
            if kind == "view":
                attr = axis_map(value.shape, value.attr, base.shape)
        self.known[value] = len(self.code)
        self.code.append(Instruction(kind, args, attr, value.shape, value.dtype))
        return self.known[value]
