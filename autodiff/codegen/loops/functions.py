"""Functions that are no instruction: series that LLVM can vectorise, and SciPy's compiled ones."""

import functools
import importlib
import math
import sys
from typing import Any

import numpy as np

from gradients.scalars import BERNOULLI

from ..cpu import transcendental
from ..cpu.ir import Function, Vector, scalar_type
from ..cpu.ufuncs import capsule_pointer

SERIES = {name: getattr(transcendental, name) for name in ("exp", "expm1", "tanh", "log", "log1p")}
_ASYMPTOTIC_FROM = 12


class Lane(Vector):
    """A single number, for the formulas that kernels apply to whole vectors."""

    def __init__(self, code: Any, name: str, dtype: np.dtype) -> None:
        super().__init__(code, name, dtype, 1)
        self.type = scalar_type(dtype)

    def derive(self, instruction: str, dtype: np.dtype | None = None) -> "Lane":
        return Lane(self.code, self.code.assign(instruction), dtype or self.dtype)

    def like(self, x: Any) -> Vector:
        if isinstance(x, Vector):
            return x
        text = self.code.constant(x, self.dtype, 1).name  # splat (type number)
        return Lane(self.code, text.split()[-1][:-1], self.dtype)

    def convert(self, instruction: str, dtype: Any) -> "Lane":
        dtype = np.dtype(dtype)
        return self.derive(f"{instruction} {self} to {scalar_type(dtype)}", dtype)

    def intrinsic(self, name: str, *others: Any) -> "Lane":
        args = [self, *map(self.like, others)]
        return Lane(self.code, self.code.call(self.type, f"llvm.{name}.f64", args), self.dtype)


def _polygamma(x: Vector, order: int) -> Vector:
    """For a positive `x`."""
    power = lambda x, n: functools.reduce(lambda y, _: y / x, range(n), x.like(1))
    total = x.like(0)
    for _ in range(_ASYMPTOTIC_FROM + order):
        total, x = total + power(x, order + 1), x + 1
    total = (total + power(x, order + 1) * 0.5) * math.factorial(order)
    total += power(x, order) * math.factorial(order - 1) if order else -x.intrinsic("log")
    term, step = power(x, order), power(x, 2)
    for k, number in zip(range(2, 16, 2), BERNOULLI):
        term = term * step
        total += term * (number * math.factorial(k + order - 1) / math.factorial(k))
    return total * -((-1) ** order)


@functools.cache
def definition(name: str, order: int = 0) -> tuple[str, list[str]]:
    """Of `@own_{name}{order}` on a double, which is always inlined, and what that declares."""
    x = Lane(code := Function(), "%x", np.dtype(float))
    y = _polygamma(x, order) if name == "polygamma" else SERIES[name](x)
    head = f"define internal double @own_{name}{order}(double %x) alwaysinline nounwind {{"
    return "\n".join([head, *code.lines, f"ret {y}", "}"]), list(code.declarations)


@functools.cache
def address_in_scipy(ufunc: np.ufunc) -> int | None:
    """Of a special function on doubles, which takes a last argument of 0."""
    if getattr(sys.modules.get("scipy.special"), ufunc.__name__, None) is not ufunc:
        return None
    signature = f"double ({'double, ' * ufunc.nin}int __pyx_skip_dispatch)"
    for name, capsule in importlib.import_module(
        "scipy.special.cython_special"
    ).__pyx_capi__.items():
        is_named = name.removeprefix("__pyx_fuse_").lstrip("0123456789_") == ufunc.__name__
        if is_named and f'"{signature}"' in repr(capsule):
            return capsule_pointer(capsule, signature.encode())
    return None
