"""Where each stored value lives. Temporaries share one arena, and take each other's places."""

import collections
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from .kernels import Launch
from .values import Value

ARENA = 0
_LINE = 64  # bytes


class Address(NamedTuple):
    """A place in one of a run's slots, each of which holds an array. The first is the arena."""

    slot: int
    offset: int


class Memory:
    def __init__(
        self, steps: Sequence[Launch | Value], outputs: Sequence[Value], inputs: int
    ) -> None:
        self.slots = 1 + inputs
        self.arena_bytes = 0
        self.constants: dict[int, Value] = {}
        self.fresh: dict[int, Value] = {}  # outputs that kernels write, allocated for each run
        self.released: dict[int, list[int]] = collections.defaultdict(list)  # by step
        self._owners: dict[Value, Value] = {}
        self._addresses: dict[Value, Address] = {}
        self._free: dict[int, list[int]] = collections.defaultdict(list)  # offsets, by size

        used = [[self.owner(x) for x in _bases(step)] for step in steps]
        used.append([self.owner(x.base) for x in outputs])
        last_use = {x: i for i, bases in enumerate(used) for x in bases}
        returned = {self.owner(x.base) for x in outputs if x.shape and is_whole(x)}
        for i, bases in enumerate(used):
            for x in bases:
                if x not in self._addresses:
                    self._addresses[x] = self._allocate(x, x in returned)
            for x in dict.fromkeys(bases):
                if last_use[x] == i:
                    self._release(x, i)

    def owner(self, base: Value) -> Value:
        """The value whose memory `base` has inherited through writes."""
        if base.overwrites and base not in self._owners:
            target = base.args[0]
            self._owners[base] = self._owners.get(target, target)
        return self._owners.get(base, base)

    def address(self, base: Value, bytes_in: int) -> Address:
        slot, offset = self._addresses[self.owner(base)]
        return Address(slot, offset + bytes_in)

    def _allocate(self, x: Value, is_returned: bool) -> Address:
        if x.kind == "input":
            return Address(1 + x.attr, 0)
        if x.kind in ("constant", "number"):
            self.constants[self.slots] = x
        elif x.kind != "call" and is_returned:
            self.fresh[self.slots] = x
        elif x.kind != "call":
            size = _size_class(x)
            if not self._free[size]:
                self._free[size].append(self.arena_bytes)
                self.arena_bytes += size
            return Address(ARENA, self._free[size].pop())
        self.slots += 1
        return Address(self.slots - 1, 0)

    def _release(self, x: Value, step: int) -> None:
        slot, offset = self._addresses[x]
        if slot == ARENA:
            self._free[_size_class(x)].append(offset)
        elif x.kind == "call":
            self.released[step].append(slot)


def is_whole(x: Value) -> bool:
    """Whether `x` is all of its base, in the same order."""
    strides, step = reversed([(n, s) for n, s in zip(x.shape, x.layout.strides) if n != 1]), 1
    for n, stride in strides:
        if stride != step:
            return False
        step *= n
    return x.size == x.base.size


def _bases(step: Launch | Value) -> Iterable[Value]:
    if isinstance(step, Launch):
        return (operand.base for operand in step.operands)
    return (*(arg.base for arg in step.args), step)


def _size_class(x: Value) -> int:
    """Rounded up by an eighth at most, and off the powers of two, which collide in caches."""
    if x.nbytes <= _LINE:
        return _LINE
    unit = max(_LINE, 1 << x.nbytes.bit_length() - 4)
    return -(-x.nbytes // unit) * unit + 5 * _LINE * (x.nbytes >= 4096)
