"""A call's arguments: which are a graph's inputs, and how to put tracers in their place."""

import copy
import dataclasses
import functools
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

from ..core.registry import default_registry
from .purity.aliases import equals_only_itself
from .purity.coverage import Coverage
from .purity.guards import Ref, is_data
from .purity.instances import entries
from .purity.objects import inspect
from .purity.reading import follow_read
from .purity.settings import guard_settings
from .purity.survey import Survey
from .recorder import is_dynamic
from .state.changes import Plan
from .state.inputs import LiftedInputs
from .state.lifting import Lifting

_MAX_DEPTH = 32
_MAX_INPUTS = 50_000
_MAX_NUMBERS = 1_000  # a longer list of Python numbers is data, and not so many inputs


class Container(NamedTuple):
    """A container with inputs inside. A part is a `Container`, or the number of an input."""

    ref: Ref
    parts: dict[Any, "Container | int"]


class SurveyedCall:
    """A survey of `function(*args, **kwargs)`.

    Dynamic values in the arguments are numbered in order. Those with a `pinned` number are guarded
    by content, as captured values are, and the others become `inputs`. After them come the values
    for which a `lifting` has put stand-ins in place. Long lists among the `logs` are passed over.
    """

    plan: Plan  # for the first survey of a call

    def __init__(
        self,
        function: Callable[..., Any],
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        coverage: Coverage | None = None,
        pinned: Collection[int] = (),
        called: Collection[str] = (),
        is_live: bool = False,
        lifting: Lifting | None = None,
        logs: Collection[int] = (),
    ) -> None:
        self.lifting, self.lifted = lifting, None if lifting is None else LiftedInputs(lifting)
        inspector = (
            functools.partial(_inspect, logs) if self.lifted is None else self.lifted.inspect
        )
        self.survey = survey = Survey(inspector, coverage, called, is_live)
        for read in coverage.reads if coverage else ():
            follow_read(survey, read)
        self.inputs: list[Ref] = []
        self.numbers: list[int] = []  # of the inputs
        self.nests: list[Container] = []  # within the arguments
        self._objects: dict[int, Container] = {}  # those that equal only themselves, by id
        self._pinned, self._count = pinned, 0
        self._args = Ref(args, "args", "args", None)
        self._kwargs = Ref(kwargs, "kwargs", "kwargs", None)
        positional = survey.guards.unpack(self._args, range(len(args)), list(args), "{0}")
        if not kwargs:
            survey.guards.require(self._kwargs, "not {0}")
        self._roots = [
            self._nest(self._args, positional, ()),
            self._nest(self._kwargs, entries(survey, self._kwargs) if kwargs else {}, ()),
        ]
        survey.visit(survey.guards.fixed(function, getattr(function, "__name__", "f"), None))
        survey.visit(survey.guards.fixed(default_registry, "ad.default_registry", None))
        survey.finish()
        self.own_inputs = len(self.inputs)
        if self.lifted is not None:
            self.lifted.complete(survey, [nest.ref for nest in self.nests])
            self.inputs += [ref for ref, _ in self.lifted.inputs]
            self.numbers += [x.number for _, x in self.lifted.inputs]
        guard_settings(survey)

    def _nest(self, ref: Ref, parts: dict[Any, Ref], outer: tuple[int, ...]) -> Container:
        found = {key: self._part(part, (*outer, id(ref.value))) for key, part in parts.items()}
        return Container(ref, {key: part for key, part in found.items() if part is not None})

    def _part(self, ref: Ref, outer: tuple[int, ...]) -> Container | int | None:
        if is_dynamic(ref.value):
            self._count += 1
            if self._count - 1 not in self._pinned:
                self.survey.guards.same_form(ref)
                self.inputs.append(ref)
                self.numbers.append(self._count - 1)
                return len(self.inputs) - 1
        elif id(ref.value) in self._objects:
            nest = self._objects[id(ref.value)]
            self.survey.guards.require(ref, "{0} is {1}", nest.ref)
            return nest
        elif self._is_nest(ref.value, outer):
            nest = self._nest(ref, entries(self.survey, ref), outer)
            if equals_only_itself(ref.value):
                if not _inputs_of(nest):  # it needs no copy, which would not be equal to it
                    self.survey.visit(ref)
                    return None
                self._objects[id(ref.value)] = nest
            self.nests.append(nest)
            return nest
        self.survey.visit(ref)
        return None

    def _is_nest(self, x: Any, outer: tuple[int, ...]) -> bool:
        if id(x) in outer or self._count > _MAX_INPUTS:
            return False
        if self.lifting is not None and self.lifting.is_changed(x):
            return False
        is_table = len(contents(x)) > _MAX_NUMBERS and is_data(x)
        return not is_table and _holds_dynamic(x, _MAX_DEPTH - len(outer))

    def numbers_in_shared_objects(self) -> set[int]:
        """Of the inputs in objects that the code also reaches, and could tell from their copies."""
        shared = (nest for number, nest in self._objects.items() if number in self.survey.seen)
        places = {i for nest in shared for i in _inputs_of(nest)}
        if self.survey.compares_identity or self.survey.compares_values:
            sentinels = {id(ref.value) for ref in self.survey.sentinels}
            places |= {i for i, ref in enumerate(self.inputs) if id(ref.value) in sentinels}
        return {self.numbers[i] for i in places}

    def with_inputs(self, inputs: Sequence[Any]) -> tuple[list[Any], list[tuple[Any, Container]]]:
        """`[args, kwargs]` around these inputs, and each container that was copied to hold them."""
        copies: dict[int, tuple[Any, Container]] = {}
        return [_built(nest, inputs, copies) for nest in self._roots], list(copies.values())


def _built(nest: Container, inputs: Sequence[Any], copies: dict[int, tuple[Any, Container]]) -> Any:
    if id(nest) not in copies:
        parts = {
            key: _built(part, inputs, copies) if isinstance(part, Container) else inputs[part]
            for key, part in nest.parts.items()
        }
        copies[id(nest)] = _replaced(nest.ref.value, parts), nest
    return copies[id(nest)][0]


def _inspect(logs: Collection[int], survey: Survey, ref: Ref) -> None:
    if id(ref.value) in logs and type(ref.value) is list and len(ref.value) > _MAX_NUMBERS:
        survey.seen.setdefault(id(ref.value), ref)
        survey.guards.require(ref, "len({0}) == {1}", len(ref.value))
    else:
        inspect(survey, ref)


def _inputs_of(nest: Container) -> list[int]:
    parts = nest.parts.values()
    return [i for part in parts for i in ([part] if isinstance(part, int) else _inputs_of(part))]


def contents(x: Any) -> list[Any]:
    """The items of a list, a tuple or a dict, or the fields of a dataclass."""
    if isinstance(x, dict):
        return list(x.values())
    if isinstance(x, list | tuple):
        return list(x)
    if hasattr(type(x), "__dataclass_fields__"):
        return [getattr(x, field.name, None) for field in dataclasses.fields(x)]
    return []


def _holds_dynamic(x: Any, depth: int) -> bool:
    pending, seen = [x], {id(x)}
    for _ in range(depth):
        pending = [item for holder in pending for item in contents(holder) if id(item) not in seen]
        seen.update(map(id, pending))
        if not pending or any(map(is_dynamic, pending)):
            return bool(pending)
    return False


def _replaced(x: Any, parts: dict[Any, Any]) -> Any:
    """A copy of `x` with other items, by position, or other fields, by name."""
    if isinstance(x, tuple):
        return tuple.__new__(type(x), [parts.get(i, item) for i, item in enumerate(x)])
    other = copy.copy(x)
    keys = list(x) if isinstance(x, dict) else None
    for place, part in parts.items():
        if type(place) is str:
            object.__setattr__(other, place, part)
        else:
            other[place if keys is None else keys[place]] = part
    return other
