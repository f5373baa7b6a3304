"""Guards on which objects are one and the same, and on which arrays share memory."""

import collections
import enum
import functools
import types
from typing import Any

import numpy as np

from gradients.arrays import Array

from ...core.tracer import holds_numbers
from .guards import Ref
from .libraries import CONTAINERS
from .overlaps import Footprint, can_be_written
from .survey import Survey

_PLAIN = (list, dict)


def guard_aliases(survey: Survey, inputs: list[Ref], nests: list[Ref], written: list[Ref]) -> None:
    """Each input has its own tracer and each nest its own copy, and objects are guarded by their
    contents. All of that is wrong if the function can see that two are one."""
    arrays = [ref for ref in (*inputs, *survey.arrays) if hasattr(ref.value, "flags")]
    if written:
        ids = set(map(id, written))
        others = [ref for ref in arrays if id(ref) not in ids]
        survey.guards.hold_together(
            [*written, *others], functools.partial(can_be_written, len(written))
        )
    objects = [ref for ref in survey.seen.values() if not survey.is_constant(ref)]
    # A nest that the code also reaches is one that a transform rebuilds, in the plain run too.
    nests = [ref for ref in nests if id(ref.value) not in survey.seen or type(ref.value) in _PLAIN]
    nests = [ref for ref in nests if not isinstance(ref.value, tuple)]
    if survey.compares_identity:
        groups = [[ref for ref in inputs if hasattr(ref.value, "flags")] + nests + objects]
    else:
        groups = _lookalikes(objects + [ref for ref in nests if equals_only_itself(ref.value)])
    for group in groups:
        if len(group) > 1:
            survey.guards.hold_together(group, are_distinct)
    _guard_sentinels(survey, inputs)
    if any(id(test) in survey.seen for test in (np.may_share_memory, np.shares_memory)):
        for ref in (ref for ref in inputs if hasattr(ref.value, "flags")):
            survey.guards.hold_together([ref, *(x for x in arrays if x is not ref)], _is_apart)
    if "writeable" in survey.names:
        for ref in arrays:
            if isinstance(ref.value, np.ndarray):
                survey.guards.require(ref, "{0}.flags.writeable is {1}", ref.value.flags.writeable)


def _guard_sentinels(survey: Survey, inputs: list[Ref]) -> None:
    """As in `fill is np.nan` and `shape is DEFAULT`. Lists find a NaN only by its identity."""
    nans = [ref for ref in survey.sentinels if type(ref.value) is float]
    refs = survey.sentinels if survey.compares_identity else nans if survey.compares_values else []
    if len(refs) > 1:
        pattern = _pattern(*(ref.value for ref in refs))
        survey.guards.hold_together(refs, lambda *values: _pattern(*values) == pattern)
    for nan in nans if refs else ():
        for ref in (ref for ref in inputs if type(ref.value) is float):
            survey.guards.require(ref, "{0} is not {1}", nan)


def _pattern(*objects: Any) -> list[int]:
    places: dict[int, int] = {}
    return [places.setdefault(id(x), i) for i, x in enumerate(objects)]


def equals_only_itself(x: Any) -> bool:
    return type(x).__eq__ is object.__eq__  # type: ignore[comparison-overlap]


def _lookalikes(refs: list[Ref]) -> list[list[Ref]]:
    """Objects that could pass each other's guards, but which `in`, `==` and sets tell apart."""
    groups = collections.defaultdict(list)
    for ref in refs:
        x = ref.value
        if type(x) not in CONTAINERS and not holds_numbers(x) and not isinstance(x, enum.Enum):
            groups[id(x.__code__ if type(x) is types.FunctionType else type(x))].append(ref)
    return list(groups.values())


def are_distinct(*objects: Any) -> bool:
    return len(set(map(id, objects))) == len(objects)


def _is_apart(x: Array, *others: Array) -> bool:
    return not Footprint(others).meets(x)
