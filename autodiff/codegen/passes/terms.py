"""Values with operators, so that a pass can write a formula as one."""

from typing import Any

import numpy as np

from ..values import BOOL, Builder, Value


def _operator(function: str, dtype: np.dtype | None = None, is_reflected: bool = False) -> Any:
    if is_reflected:
        return lambda self, other: self.like(other).map(function, self)
    return lambda self, other: self.map(function, other, dtype=dtype)


class Term:
    """A Python number beside a term takes its dtype. Nothing else is promoted."""

    __slots__ = ("builder", "value")

    def __init__(self, builder: Builder, value: Value) -> None:
        self.builder, self.value = builder, value

    def like(self, x: "Term | float") -> "Term":
        b = self.builder
        return x if isinstance(x, Term) else Term(b, b.number(x, self.value.dtype))

    def map(self, function: str, *others: "Term | float", dtype: np.dtype | None = None) -> "Term":
        operands = (self.like(x).value for x in others)
        return Term(self.builder, self.builder.map(function, self.value, *operands, dtype=dtype))

    def test(self, function: str) -> "Term":
        return self.map(function, dtype=BOOL)

    def cast(self, dtype: np.dtype) -> "Term":
        return Term(self.builder, self.builder.cast(self.value, dtype))

    def select(self, yes: Any, no: Any) -> "Term":
        model = yes if isinstance(yes, Term) else no
        return self.map("where", model.like(yes), model.like(no))

    def __getitem__(self, key: tuple[Any, ...]) -> "Term":
        return Term(self.builder, self.builder.subscript(self.value, key))

    def __neg__(self) -> "Term":
        return self.map("negative")

    def __abs__(self) -> "Term":
        return self.map("absolute")

    def __invert__(self) -> "Term":
        return self.map("invert")

    __add__, __radd__ = _operator("add"), _operator("add", is_reflected=True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", is_reflected=True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", is_reflected=True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", is_reflected=True)
    __and__, __or__ = _operator("bitwise_and"), _operator("bitwise_or")
    __lt__, __le__ = _operator("less", BOOL), _operator("less_equal", BOOL)
    __gt__, __ge__ = _operator("greater", BOOL), _operator("greater_equal", BOOL)
    equals = _operator("equal", BOOL)
