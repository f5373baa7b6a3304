"""Writing LLVM's text form. Every number is a vector, and a scalar is one of width 1."""

import itertools
import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from ..values import BOOL

_PREDICATES = {"==": "eq", "!=": "ne", "<": "lt", "<=": "le", ">": "gt", ">=": "ge"}
SHUFFLED_STRIDE = 2  # up to which a load takes the gaps along, and drops them
Integer = str | int  # an i64: a register's name, or a constant


def scalar_type(dtype: np.dtype) -> str:
    if dtype.kind == "f":
        return "float" if dtype.itemsize == 4 else "double"
    return "i1" if dtype == BOOL else f"i{8 * dtype.itemsize}"


def vector_type(dtype: np.dtype, width: int) -> str:
    return f"<{width} x {scalar_type(dtype)}>"


class Vector:
    """A register or a constant. Operators emit instructions, and accept Python numbers."""

    def __init__(self, code: "Function", name: str, dtype: np.dtype, width: int) -> None:
        self.code, self.name, self.dtype, self.width = code, name, dtype, width
        self.type = vector_type(dtype, width)

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    def derive(self, instruction: str, dtype: np.dtype | None = None) -> "Vector":
        dtype = self.dtype if dtype is None else dtype
        return Vector(self.code, self.code.assign(instruction), dtype, self.width)

    def like(self, x: Any) -> "Vector":
        return x if isinstance(x, Vector) else self.code.constant(x, self.dtype, self.width)

    def binary(self, instruction: str, other: Any) -> "Vector":
        return self.derive(f"{instruction} {self}, {self.like(other).name}")

    def _arithmetic(self, instruction: str, other: Any) -> "Vector":
        return self.binary("f" + instruction if self.dtype.kind == "f" else instruction, other)

    def __add__(self, other: Any) -> "Vector":
        return self._arithmetic("add", other)

    def __sub__(self, other: Any) -> "Vector":
        return self._arithmetic("sub", other)

    def __mul__(self, other: Any) -> "Vector":
        return self._arithmetic("mul", other)

    def __truediv__(self, other: Any) -> "Vector":
        return self.binary("fdiv", other)

    def __neg__(self) -> "Vector":
        return self.derive(f"fneg {self}") if self.dtype.kind == "f" else self.like(0) - self

    def __and__(self, other: Any) -> "Vector":
        return self.binary("and", other)

    def __or__(self, other: Any) -> "Vector":
        return self.binary("or", other)

    def __xor__(self, other: Any) -> "Vector":
        return self.binary("xor", other)

    def __invert__(self) -> "Vector":
        return self ^ -1

    def __abs__(self) -> "Vector":
        if self.dtype.kind == "f":
            return self.intrinsic("fabs")
        return self.test("<", 0).select(-self, self)

    def test(self, operator: str, other: Any) -> "Vector":
        predicate = _PREDICATES[operator]
        if self.dtype.kind == "f":
            instruction = f"fcmp {'u' if operator == '!=' else 'o'}{predicate}"
        else:
            sign = "" if operator in ("==", "!=") else "s" if self.dtype.kind == "i" else "u"
            instruction = f"icmp {sign}{predicate}"
        return self.derive(f"{instruction} {self}, {self.like(other).name}", BOOL)

    def select(self, yes: Any, no: Any) -> "Vector":
        model = yes if isinstance(yes, Vector) else no
        return model.derive(f"select {self}, {model.like(yes)}, {model.like(no)}")

    def convert(self, instruction: str, dtype: Any) -> "Vector":
        dtype = np.dtype(dtype)
        return self.derive(f"{instruction} {self} to {vector_type(dtype, self.width)}", dtype)

    def bits(self) -> "Vector":
        return self.convert("bitcast", f"i{self.dtype.itemsize}")

    def intrinsic(self, name: str, *others: Any) -> "Vector":
        name = f"llvm.{name}.v{self.width}f{8 * self.dtype.itemsize}"
        args = [self, *map(self.like, others)]
        return Vector(self.code, self.code.call(self.type, name, args), self.dtype, self.width)

    def times_plus(self, factor: Any, term: Any) -> "Vector":
        """Fused where the processor can."""
        return self.intrinsic("fmuladd", factor, term)

    def shuffle(self, lanes: Sequence[int], other: Any = 0) -> "Vector":
        """Lanes past the width come from `other`."""
        mask = f"<{len(lanes)} x i32> <{', '.join(f'i32 {lane}' for lane in lanes)}>"
        name = self.code.assign(f"shufflevector {self}, {self.like(other)}, {mask}")
        return Vector(self.code, name, self.dtype, len(lanes))

    def widened(self, width: int) -> "Vector":
        """A scalar in every lane."""
        if self.width == width or self.dtype != BOOL:
            return self if self.width == width else self.shuffle([0] * width)
        # LLVM would build a mask bit by bit.
        bits = self.code.assign(f"sext {self.lanes()[0]} to i{width}")
        mask = self.code.assign(f"bitcast i{width} {bits} to {vector_type(BOOL, width)}")
        return Vector(self.code, mask, BOOL, width)

    def resized(self, width: int) -> "Vector":
        """Cut short, or with the first lane again in the new ones."""
        lanes = [lane if lane < self.width else 0 for lane in range(width)]
        return self if self.width == width else self.shuffle(lanes)

    def lanes(self) -> list[str]:
        """Each lane as a typed scalar."""
        names = (self.code.assign(f"extractelement {self}, i32 {i}") for i in range(self.width))
        return [f"{scalar_type(self.dtype)} {name}" for name in names]


class Function:
    """The body of one function. Control flow merges the `variables` that it is given."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self._slots: list[str] = []
        self.declarations: dict[str, None] = {}
        self._block = "start"
        self._numbers = itertools.count()

    def module(self, parameters: str) -> str:
        head = f'define void @main({parameters}) nounwind "min-legal-vector-width"="512" {{'
        return "\n".join(
            [*self.declarations, head, "start:", *self._slots, *self.lines, "ret void", "}"]
        )

    def assign(self, instruction: str) -> str:
        name = f"%v{next(self._numbers)}"
        self.lines.append(f"{name} = {instruction}")
        return name

    def room(self, size: int) -> str:
        """The address of that many bytes on the stack, the same on every turn of a loop."""
        name = f"%v{next(self._numbers)}"
        self._slots.append(f"{name} = alloca [{size} x i8], align 64")
        return name

    def call(self, result: str, name: str, args: Sequence[Any]) -> str:
        types = ", ".join(x.type if isinstance(x, Vector) else x.split()[0] for x in args)
        self.declarations[f"declare {result} @{name}({types}) nounwind"] = None
        return self.assign(f"call {result} @{name}({', '.join(map(str, args))})")

    def constant(self, number: Any, dtype: np.dtype, width: int) -> Vector:
        if dtype.kind == "f":
            text = "0x" + struct.pack(">d", dtype.type(number)).hex()
        else:
            text = str(bool(number)).lower() if dtype == BOOL else str(int(number))
        return Vector(self, f"splat ({scalar_type(dtype)} {text})", dtype, width)

    def vector(self, scalars: Sequence[str], dtype: np.dtype) -> Vector:
        result = Vector(self, "poison", dtype, len(scalars))
        for i, scalar in enumerate(scalars):
            result = result.derive(
                f"insertelement {result}, {scalar_type(dtype)} {scalar}, i32 {i}"
            )
        return result

    def integer(self, instruction: str, a: Integer, b: Integer) -> str:
        return self.assign(f"{instruction} i64 {a}, {b}")

    def smaller(self, a: Integer, b: Integer) -> str:
        return self.call("i64", "llvm.smin.i64", [f"i64 {a}", f"i64 {b}"])

    def advance(self, pointer: str, dtype: np.dtype, index: Integer, stride: int = 1) -> str:
        if index == 0 or stride == 0:
            return pointer
        index = index if stride == 1 else self.integer("mul nsw", index, stride)
        return self.assign(f"getelementptr [{dtype.itemsize} x i8], ptr {pointer}, i64 {index}")

    def load(
        self, pointer: str, dtype: np.dtype, count: int, stride: int = 1, width: int = 0
    ) -> Vector:
        """`count` entries, resized to `width` if that is given."""
        if dtype == BOOL:
            return self.load(pointer, np.dtype(np.uint8), count, stride, width).test("!=", 0)
        lanes = [lane * stride * (lane < count) for lane in range(width or count)]
        if abs(stride) > SHUFFLED_STRIDE and count > 1:
            return self.gather([self.advance(pointer, dtype, lane) for lane in lanes], dtype)
        first, span = min(lanes), max(lanes) - min(lanes) + 1
        place = self.advance(pointer, dtype, first)
        x = Vector(
            self, self.assign(f"load {vector_type(dtype, span)}, ptr {place}, align 1"), dtype, span
        )
        return x if lanes == list(range(span)) else x.shuffle([lane - first for lane in lanes])

    def prefetch(self, pointer: str) -> None:
        self.declarations["declare void @llvm.prefetch.p0(ptr, i32, i32, i32)"] = None
        self.lines.append(f"call void @llvm.prefetch.p0(ptr {pointer}, i32 0, i32 3, i32 1)")

    def gather(self, places: Sequence[str], dtype: np.dtype) -> Vector:
        if dtype == BOOL:
            return self.gather(places, np.dtype(np.uint8)).test("!=", 0)
        scalars = [self.assign(f"load {scalar_type(dtype)}, ptr {p}, align 1") for p in places]
        return self.vector(scalars, dtype)

    def store(self, pointer: str, x: Vector, stride: int = 1) -> None:
        x = x.convert("zext", np.uint8) if x.dtype == BOOL else x
        if stride == -1:
            pointer, stride = self.advance(pointer, x.dtype, 1 - x.width), 1
            x = x.shuffle(range(x.width)[::-1])
        for lane, part in enumerate([x] if stride == 1 or x.width == 1 else x.lanes()):
            place = self.advance(pointer, x.dtype, lane * stride)
            self.lines.append(f"store {part}, ptr {place}, align 1")

    def _labels(self, count: int) -> list[str]:
        return [f"b{next(self._numbers)}" for _ in range(count)]

    def _jump(self, instruction: str, next_block: str) -> None:
        self.lines += [instruction, f"{next_block}:"]
        self._block = next_block

    @contextmanager
    def loop(
        self, start: Integer, stop: Integer, variables: dict[Any, Vector] | None = None
    ) -> Iterator[Integer]:
        if isinstance(start, int) and stop == start + 1:
            yield start
            return
        variables = {} if variables is None else variables
        before, initial = self._block, dict(variables)
        head, body, end = self._labels(3)
        self._jump(f"br label %{head}", head)
        first_phi = len(self.lines)
        counter = self.assign(f"phi i64 [{start}, %{before}]")
        merged = {
            key: x.derive(f"phi {x.type} [{x.name}, %{before}]") for key, x in initial.items()
        }
        variables.update(merged)
        goes_on = self.integer("icmp slt", counter, stop)
        self._jump(f"br i1 {goes_on}, label %{body}, label %{end}", body)
        yield counter
        updated = [self.integer("add nsw", counter, 1), *(variables[key].name for key in merged)]
        for line, name in enumerate(updated, first_phi):
            self.lines[line] += f", [{name}, %{self._block}]"
        self._jump(f"br label %{head}", end)
        variables.update(merged)

    @contextmanager
    def when(self, condition: str, variables: dict[Any, Vector] | None = None) -> Iterator[None]:
        variables = {} if variables is None else variables
        before, initial = self._block, dict(variables)
        body, end = self._labels(2)
        self._jump(f"br i1 {condition}, label %{body}, label %{end}", body)
        yield
        last = self._block
        self._jump(f"br label %{end}", end)
        for key, x in initial.items():
            sources = f"[{x.name}, %{before}], [{variables[key].name}, %{last}]"
            variables[key] = x.derive(f"phi {x.type} {sources}")
