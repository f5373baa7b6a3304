"""Where each stored value lives. Temporaries share one arena, and take each other's places."""

import collections
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from .arena import Arena, size_class
from .kernels import Launch
from .values import Value

ARENA = 0


class Address(NamedTuple):
    """A place in one of a run's slots, each of which holds an array. The first is the arena."""

    slot: int
    offset: int


class Memory:
    def __init__(
        self,
        steps: Sequence[Launch | Value],
        outputs: Sequence[Value],
        inputs: int,
        in_place: Mapping[Value, Value],
    ) -> None:
        self.slots = 1 + inputs
        self.arena, self.in_place = Arena(), in_place
        self.constants: dict[int, Value] = {}
        self.fresh: dict[int, Value] = {}  # outputs that kernels write, allocated for each run
        self.released: dict[int, list[int]] = collections.defaultdict(list)  # by step
        self._owners: dict[Value, Value] = {}
        self._addresses: dict[Value, Address] = {}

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
        if (given := self.in_place.get(x, x)).kind == "input":
            return Address(1 + given.attr, 0)
        if x.kind in ("constant", "number"):
            self.constants[self.slots] = x
        elif x.kind != "call" and is_returned:
            self.fresh[self.slots] = x
        elif x.kind != "call":
            return Address(ARENA, self.arena.take(size_class(x.nbytes)))
        self.slots += 1
        return Address(self.slots - 1, 0)

    def _release(self, x: Value, step: int) -> None:
        slot, offset = self._addresses[x]
        if slot == ARENA:
            self.arena.give_back(offset, size_class(x.nbytes))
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
