"""Where each stored value lives. Temporaries share one arena, and take each other's places."""

import collections
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from .arena import Tenancy, offsets_for, size_class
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
        self.in_place = in_place
        self.constants: dict[int, Value] = {}
        self.fresh: dict[int, Value] = {}  # outputs that kernels write, allocated for each run
        self.released: dict[int, list[int]] = collections.defaultdict(list)  # by step
        self._owners: dict[Value, Value] = {}
        self._addresses: dict[Value, Address] = {}

        used = [[self.owner(x) for x in _bases(step)] for step in steps]
        used.append([self.owner(x.base) for x in outputs])
        last_use = {x: i for i, bases in enumerate(used) for x in bases}
        returned = {self.owner(x.base) for x in outputs if x.shape and is_whole(x)}
        tenancies: dict[Value, Tenancy] = {}
        for i, bases in enumerate(used):
            for x in bases:
                if x not in self._addresses:
                    slot = self._slot_for(x, x in returned)
                    self._addresses[x] = Address(slot, 0)
                    if slot == ARENA:
                        tenancies[x] = Tenancy(size_class(x.nbytes), i, last_use[x])
                    elif x.kind == "call":
                        self.released[last_use[x]].append(slot)
        self.arena_size = 0
        for x, offset in zip(tenancies, offsets_for(list(tenancies.values()))):
            self._addresses[x] = Address(ARENA, offset)
            self.arena_size = max(self.arena_size, offset + tenancies[x].size)

    def owner(self, base: Value) -> Value:
        """The value whose memory `base` has inherited through writes."""
        if base.overwrites and base not in self._owners:
            target = base.args[0]
            self._owners[base] = self._owners.get(target, target)
        return self._owners.get(base, base)

    def address(self, base: Value, bytes_in: int) -> Address:
        slot, offset = self._addresses[self.owner(base)]
        return Address(slot, offset + bytes_in)

    def _slot_for(self, x: Value, is_returned: bool) -> int:
        if (given := self.in_place.get(x, x)).kind == "input":
            return 1 + given.attr
        if x.kind in ("constant", "number"):
            self.constants[self.slots] = x
        elif x.kind != "call" and is_returned:
            self.fresh[self.slots] = x
        elif x.kind != "call":
            return ARENA
        self.slots += 1
        return self.slots - 1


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
