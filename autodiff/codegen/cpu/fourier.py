"""Fourier transforms of neighbouring lines, one in each lane, so that no step mixes lanes.

The lines are copied to the stack, transformed there by decimation in frequency, and copied out in
order.
"""

import functools
import math
import operator
from collections.abc import Callable, Sequence

import numpy as np

from gradients.arrays import Shape

from ..kernels import NativeKernel
from ..values import Fourier
from . import arguments
from .ir import SHUFFLED_STRIDE, Function, Integer, Vector
from .machine import processor

Pair = tuple[Vector, Vector]
_CHUNK = 20_000  # instructions
_WORD = np.dtype(np.int64)


def source(kernel: NativeKernel, job: Fourier) -> tuple[str, int, int]:
    """The source, the number of chunks and the work."""
    return _Lines(kernel, job).source()


def _transposed(rows: Sequence[Vector]) -> Sequence[Vector]:
    width, half = len(rows), len(rows) // 2
    zipped = [lane for i in range(width) for lane in (i, width + i)]
    for _ in range(half.bit_length()):
        pairs = zip(rows[:half], rows[half:])
        rows = [x.shuffle(lanes, y) for x, y in pairs for lanes in (zipped[:width], zipped[width:])]
    return rows


def _sum_and_gap(z: Pair, w: Pair) -> tuple[Pair, Pair]:
    return (z[0] + w[0], z[1] + w[1]), (z[0] - w[0], z[1] - w[1])


def _butterfly(points: Sequence[Pair]) -> Sequence[Pair]:
    """The transform of 2, 4 or an odd number of points."""
    n, first = len(points), points[0]
    if n == 2:
        return _sum_and_gap(*points)
    if n == 4:
        (even, across), (odd, (x, y)) = _butterfly(points[::2]), _butterfly(points[1::2])
        return [
            z for pair in zip(_sum_and_gap(even, odd), _sum_and_gap(across, (y, -x))) for z in pair
        ]
    sums, gaps = zip(*(_sum_and_gap(points[j], points[-j]) for j in range(1, n // 2 + 1)))

    def mixed(terms: Sequence[Pair], part: int, wave: Callable[[float], float], k: int) -> Vector:
        weights = (wave(2 * math.pi * (j * k % n) / n) for j in range(1, n))
        return functools.reduce(
            operator.add, (z[part] * weight for z, weight in zip(terms, weights))
        )

    found = {}
    for k in range(n // 2 + 1):
        even = first[0] + mixed(sums, 0, math.cos, k), first[1] + mixed(sums, 1, math.cos, k)
        odd = mixed(gaps, 1, math.sin, k), -mixed(gaps, 0, math.sin, k)
        found[k], found[n - k] = _sum_and_gap(even, odd) if k else (even, even)
    return [found[k] for k in range(n)]


class _Lines:
    def __init__(self, kernel: NativeKernel, job: Fourier) -> None:
        self.code, self.job, self.inputs = Function(), job, kernel.operands[:2]
        (self.outer, self.n, self.lines), _, self.dtype = kernel.operands[0]
        most = min(processor().vector_bytes // self.dtype.itemsize, self.lines, self.n)
        self.width = 1 << most.bit_length() - 1
        self.room = self.code.room(2 * self.n * self.width * self.dtype.itemsize)
        *self.parts, self.roots, self.order, self.result = (
            arguments.operand(self.code, i) for i in range(5)
        )

    def source(self) -> tuple[str, int, int]:
        code, job, groups = self.code, self.job, -(-self.lines // self.width)
        jobs = self.outer * groups
        work = jobs * self.n * (20 + 3 * sum(job.radices))
        chunks = arguments.chunk_count(work // _CHUNK, jobs)
        with code.loop(*arguments.share(code, jobs, chunks)) as number:
            at = (
                code.integer("udiv", number, groups),
                self._start(code.integer("urem", number, groups), self.lines),
            )
            for part, (pointer, x) in enumerate(zip(self.parts, self.inputs)):
                self._copy(part, pointer, at, x.layout.strides, is_out=False)
            for stage, radix in enumerate(job.radices):
                self._stage(radix, math.prod(job.radices[stage + 1 :]))
            for part in (0, 1):
                pointer = code.advance(
                    self.result, self.dtype, part * self.outer * self.n * self.lines
                )
                self._copy(part, pointer, at, job.strides, is_out=True)
        return code.module(arguments.PARAMETERS), chunks, work

    def _start(self, group: Integer, length: int) -> Integer:
        """The last group overlaps the one before it, and writes the same numbers there."""
        return self.code.smaller(self.code.integer("mul", group, self.width), length - self.width)

    def _slot(self, point: Integer, part: int) -> str:
        row = self.code.advance(self.room, self.dtype, point, 2 * self.width)
        return self.code.advance(row, self.dtype, part * self.width)

    def _copy(
        self, part: int, pointer: str, at: tuple[Integer, Integer], strides: Shape, is_out: bool
    ) -> None:
        """Lines that lie along memory go in square blocks, which are transposed in registers."""
        code, dtype, width, (down, along, across) = self.code, self.dtype, self.width, strides
        pointer = code.advance(code.advance(pointer, dtype, at[0], down), dtype, at[1], across)
        is_turned = abs(along) <= SHUFFLED_STRIDE < abs(across)
        count, step, turned = (width, along, _transposed) if is_turned else (1, across, list)
        with code.loop(0, -(-self.n // count)) as block:
            first = self._start(block, self.n) if is_turned else block
            corner = code.advance(pointer, dtype, first, along)
            places = [code.advance(corner, dtype, i * across) for i in range(count)]
            points = [code.integer("add", first, i) for i in range(count)]
            if is_out:
                points = [
                    code.assign(f"load i64, ptr {code.advance(self.order, _WORD, k)}")
                    for k in points
                ]
                rows = turned([code.load(self._slot(k, part), dtype, width) for k in points])
                for place, row in zip(places, rows):
                    code.store(place, row, step)
            else:
                for k, row in zip(
                    points, turned([code.load(place, dtype, width, step) for place in places])
                ):
                    code.store(self._slot(k, part), row)

    def _stage(self, radix: int, span: int) -> None:
        code, dtype, width, blocks = self.code, self.dtype, self.width, self.n // (radix * span)
        with code.loop(0, blocks) as block, code.loop(0, span) as j:
            first = code.integer("add", code.integer("mul", block, radix * span), j)
            points = [code.integer("add", first, k * span) for k in range(radix)]
            slots = [(self._slot(point, 0), self._slot(point, 1)) for point in points]
            before = [(code.load(x, dtype, width), code.load(y, dtype, width)) for x, y in slots]
            for k, (x, y) in enumerate(_butterfly(before)):
                if k and span > 1:
                    root = code.advance(self.roots, dtype, j, k * blocks)
                    cos, sin = (
                        code.load(code.advance(root, dtype, i), dtype, 1).widened(width)
                        for i in (0, self.n)
                    )
                    x, y = x.times_plus(cos, -(y * sin)), y.times_plus(cos, x * sin)
                code.store(slots[k][0], x)
                code.store(slots[k][1], y)
