"""Reductions held in vector registers."""

from typing import Any

import numpy as np

from ..kernels import identity
from . import maps
from .ir import Function, Vector

BLOCK = 16  # terms that a lane adds plainly. Blocks are added with their rounding errors kept.


class Accumulator:
    """It keeps its registers among `variables`, which loops carry from turn to turn."""

    def __init__(
        self,
        code: Function,
        variables: dict[Any, Vector],
        function: str,
        dtype: np.dtype,
        width: int,
        terms: int,
    ) -> None:
        self.variables, self.function = variables, function
        self.empty = code.constant(identity(function, dtype), dtype, width)
        self.is_compensated = function == "add" and dtype.kind == "f" and terms > BLOCK * width
        for name in ("block", "total", "error") if self.is_compensated else ("block",):
            variables[self, name] = self.empty

    def _combined(self, a: Vector, b: Vector) -> Vector:
        return maps.apply(self.function, (a, b), a.dtype)

    def add(self, x: Vector, count: int) -> None:
        """The first `count` lanes of `x`."""
        if count < self.empty.width:
            lanes = [lane if lane < count else x.width for lane in range(self.empty.width)]
            x = x.shuffle(lanes, identity(self.function, x.dtype))
        self.variables[self, "block"] = self._combined(self.variables[self, "block"], x)

    def end_block(self) -> None:
        if not self.is_compensated:
            return
        block, before = self.variables[self, "block"], self.variables[self, "total"]
        total = before + block
        taken = total - before
        self.variables[self, "error"] += (before - (total - taken)) + (block - taken)
        self.variables[self, "total"], self.variables[self, "block"] = total, self.empty

    def result(self) -> Vector:
        x = self.variables.pop((self, "block"))
        if self.is_compensated:
            total, error = (self.variables.pop((self, name)) for name in ("total", "error"))
            x = error.test("==", error).select(total + error, total)  # an infinity leaves a NaN
        while x.width > 1:
            half = x.width // 2
            x = self._combined(x.shuffle(range(half)), x.shuffle(range(half, x.width)))
        return x
