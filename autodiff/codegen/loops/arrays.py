"""An array as a function from a place to the steps that give its entry there.

A small array is a table of steps, which end up in registers. A large one is read from a buffer,
or is computed where it is used, which fuses the loops of elementwise ops.
"""

import itertools
import math
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack
from typing import NamedTuple

import numpy as np

from gradients.arrays import Shape
from gradients.indexing import ARRAY, Key

from .steps import (
    BOOL,
    FLOAT,
    INT,
    SMALL,
    Buffer,
    Operand,
    ScalarStep,
    StepWriter,
    Unsupported,
    constant_of,
)

Place = Sequence[Operand]
SINGLE = np.dtype(np.float32)


class LazyArray(NamedTuple):
    shape: Shape
    dtype: np.dtype
    at: Callable[[Place], ScalarStep]
    reads: frozenset[Buffer] = frozenset()  # it is valid until one of these is stored to
    buffer: Buffer | None = None  # if it is all of one, in order
    is_cheap: bool = True  # whether an entry takes no arithmetic

    @property
    def size(self) -> int:
        return math.prod(self.shape)


def held_as(dtype: np.dtype) -> np.dtype:
    """Narrow numbers are widened."""
    if dtype in (FLOAT, SINGLE, BOOL):
        return BOOL if dtype == BOOL else FLOAT
    if dtype.kind in "iu" and np.can_cast(dtype, INT):
        return INT
    raise Unsupported(f"it computes with {dtype}")


class ArrayWriter(StepWriter):
    in_memory: Collection[Shape] = ()  # those of small arrays that are not kept in registers

    def is_in_memory(self, shape: Shape) -> bool:
        return math.prod(shape) > SMALL or shape in self.in_memory

    def places(self, shape: Shape, most_written_out: int = SMALL) -> Iterator[Place]:
        """Each place of a small array, or the one place inside loops over a large one."""
        if math.prod(shape) <= most_written_out:
            yield from itertools.product(*map(range, shape))
            return
        with ExitStack() as loops:
            yield [0 if n == 1 else loops.enter_context(self.repeat(n)) for n in shape]

    def position(self, place: Place, shape: Shape) -> Operand:
        total: Operand = 0
        for i, n in zip(place, shape):
            total = self.integer("Add", self.integer("Mul", total, n), i)
        return total

    def stored(self, buffer: Buffer, shape: Shape) -> LazyArray:
        at = lambda place: self.load(buffer, self.position(place, shape))
        return LazyArray(shape, buffer.dtype, at, frozenset([buffer]), buffer)

    def readable(self, buffer: Buffer, shape: Shape) -> LazyArray:
        """A small array is loaded at once."""
        x = self.stored(buffer, shape)
        return x if self.is_in_memory(shape) else self.settled(x)

    def rounded(self, x: Operand, dtype: np.dtype) -> ScalarStep:
        """To the precision of `dtype`."""
        return self.apply("Cast", FLOAT, x, is_single=True) if dtype == SINGLE else self.operand(x)

    def fill(self, buffer: Buffer, x: LazyArray) -> LazyArray:
        if x.buffer is not buffer:
            for place in self.places(x.shape):
                self.store(buffer, self.position(place, x.shape), x.at(place))
        return self.stored(buffer, x.shape)

    def copied(self, x: LazyArray) -> LazyArray:
        return self.fill(Buffer(x.size, x.dtype), x)

    def table(self, steps: Sequence[ScalarStep], shape: Shape, dtype: np.dtype) -> LazyArray:
        def at(place: Place) -> ScalarStep:
            position = self.position(place, shape)
            if (known := constant_of(position)) is not None:
                return steps[known]
            found = steps[0] if steps else self.cast(0, dtype)
            for i, step in enumerate(steps[1:], 1):
                found = self.where(self.apply("Equal", BOOL, position, i), step, found)
            return found

        return LazyArray(shape, dtype, at)

    def settled(self, x: LazyArray) -> LazyArray:
        """`x` computed now, so that it depends on no buffer that exists already."""
        if x.size > SMALL:
            return self.copied(x)
        steps = [self.cast(x.at(place), x.dtype) for place in self.places(x.shape)]
        return self.table(steps, x.shape, x.dtype)

    def where(self, test: ScalarStep, a: ScalarStep, b: ScalarStep) -> ScalarStep:
        return a if a is b else self.apply("Where", a.dtype, test, a, b)

    def within(self, i: ScalarStep, length: int) -> Operand:
        """An index as NumPy reads it. Out of range, the run fails."""
        if (known := constant_of(i)) is not None and -length <= known < length:
            return known % length
        wrapped = self.apply("Add", INT, i, length)
        i = self.where(self.apply("Less", BOOL, i, 0), wrapped, i)
        self.check(self.apply("GreaterEqual", BOOL, i, 0))
        self.check(self.apply("Less", BOOL, i, length))
        return i

    def selection(
        self, shape: Shape, key: Key, indices: Sequence[LazyArray]
    ) -> tuple[Shape, Callable[[Place], Place]]:
        """The shape of `x[key]`, and the place in `x` for each place in that."""
        taken = sum(entry is not None and entry is not Ellipsis for entry in key)
        advanced = [i for i, entry in enumerate(key) if entry is ARRAY or type(entry) is int]
        common = np.broadcast_shapes(*(x.shape for x in indices))
        if common and advanced[-1] - advanced[0] >= len(advanced):
            raise Unsupported("it has index arrays on both sides of a slice")
        cut = key.index(Ellipsis) if Ellipsis in key else len(key)
        entries = (*key[:cut], *[slice(None)] * (len(shape) - taken), *key[cut + 1 :])
        part: list[int] = []
        readers: list[Callable[[Place], Operand]] = []
        remaining, first = iter(indices), None
        for entry in entries:
            if entry is None:
                part.append(1)
            elif type(entry) is slice:
                span = range(shape[len(readers)])[entry]
                readers.append(self._along(len(part), span))
                part.append(len(span))
            else:
                if first is None:
                    first, part = len(part), [*part, *common]
                x = (
                    next(remaining)
                    if entry is ARRAY
                    else self.table([self.operand(entry)], (), INT)
                )
                readers.append(self._chosen(x, shape[len(readers)], first + len(common)))
        return tuple(part), lambda place: [read(place) for read in readers]

    def _along(self, axis: int, span: range) -> Callable[[Place], Operand]:
        return lambda p: self.integer("Add", self.integer("Mul", p[axis], span.step), span.start)

    def _chosen(self, x: LazyArray, length: int, end: int) -> Callable[[Place], Operand]:
        if not x.shape:
            i = self.within(x.at(()), length)
            return lambda place: i
        at = lambda place: self.operand(self.within(x.at(place), length))
        checked = self.settled(LazyArray(x.shape, INT, at))
        return lambda place: broadcast(checked, place[:end])


def broadcast(x: LazyArray, place: Place) -> ScalarStep:
    """The entry of `x` for a place in an array that it broadcasts to."""
    own = place[len(place) - len(x.shape) :]
    return x.at([0 if n == 1 else i for i, n in zip(own, x.shape)])


def moved(x: LazyArray, shape: Shape, source: Callable[[Place], Place]) -> LazyArray:
    return x._replace(shape=shape, at=lambda place: x.at(source(place)), buffer=None)


def computed(
    shape: Shape, dtype: np.dtype, at: Callable[[Place], ScalarStep], *operands: LazyArray
) -> LazyArray:
    reads = frozenset[Buffer]().union(*(x.reads for x in operands))
    return LazyArray(shape, dtype, at, reads, None, is_cheap=False)
