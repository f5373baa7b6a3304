"""Buffers that the backward routine takes back store by store, so that it can read them again.

That keeps less where a buffer is read far more often than written, as in a factorisation.
"""

import collections
from collections.abc import Iterator

from ...codegen.loops.steps import SMALL, Buffer, ScalarStep, StepBlock, constant_of, walk

_FEWEST_TURNS, _MOST_TURNS = 32, 1024  # of a loop whose count is not known
_LEAST_GAIN = 4


def _weighted(
    block: StepBlock, times: int = 1, usual: int = _FEWEST_TURNS
) -> Iterator[tuple[ScalarStep, int]]:
    """Each step, with how often it runs. A count that is not known is like the one around it."""
    for step in block.steps:
        yield step, times
        count = constant_of(step.args[0]) if step.kind == "loop" else 1
        count = usual if count is None or any(x.goes_on for x in step.blocks) else count
        for inner in step.blocks:
            yield from _weighted(inner, times * count, min(max(usual, count // 2), _MOST_TURNS))


def last_loads(block: StepBlock) -> set[ScalarStep]:
    """Those of the block itself that give what their buffers hold at its end."""
    found: set[ScalarStep] = set()
    stored: set[Buffer] = set()
    for step in reversed(block.steps):
        if step.kind == "load" and step.attr not in stored:
            found.add(step)
        stored.update(x.attr for x in walk(StepBlock([step])) if x.kind == "store")
    return found


def worth_undoing(forward: StepBlock) -> list[Buffer]:
    """For a forward routine that pushes every load that it needs."""
    gains: collections.Counter[Buffer] = collections.Counter()
    costs: collections.Counter[Buffer] = collections.Counter()
    lasts: dict[StepBlock | None, set[ScalarStep]] = {}
    for step, times in _weighted(forward):
        if step.kind == "store":
            costs[step.attr] += times
        elif step.kind == "push" and (x := step.args[0]).kind == "load" and x.home is not None:
            if x.home not in lasts:
                lasts[x.home] = last_loads(x.home)
            gains[x.attr] += times * (x in lasts[x.home])
    return [x for x, n in gains.items() if x.size > SMALL and n > _LEAST_GAIN * costs[x]]
