"""Guards for the values that a lifting has made inputs, and for what transforms take apart."""

from typing import Any

import numpy as np

from ...core import members
from ...core.members import Attribute, layouts
from ...core.tracer import Tracer
from ..purity.aliases import are_distinct
from ..purity.guards import Ref, is_data
from ..purity.objects import inspect
from ..purity.survey import Survey
from ..recorder import Recorder, is_dynamic
from .draws import generator_of
from .lifting import Lifted, Lifting
from .logs import Log


class LiftedInputs:
    def __init__(self, lifting: Lifting) -> None:
        self.lifting = lifting
        self.inputs: list[tuple[Ref, Lifted]] = []  # those that the survey has come to
        self._methods: dict[int, Ref] = {}
        self._met: dict[int, Ref] = {}

    def inspect(self, survey: Survey, ref: Ref) -> None:
        """Guards a stand-in's real value by its form alone."""
        x, guards = ref.value, survey.guards
        if type(x) is Log:
            if x.ref is None:
                guards.same_type(ref._replace(value=x.real))
                x.ref = ref._replace(value=x.real)
            else:
                guards.require(ref, "{0} is {1}", x.ref)
        elif (lifted := self.lifting.lifted.get(id(x))) is None:
            inspect(survey, ref)
        elif survey.is_in_compiled_code and generator_of(lifted.real) is not None:
            survey.refuse(ref, "draws from Numba's own generator there")
        else:
            self._meet(survey, ref._replace(value=lifted.real), lifted)

    def _meet(self, survey: Survey, ref: Ref, lifted: Lifted) -> None:
        guards, generator = survey.guards, generator_of(lifted.real)
        if generator is not None and generator is not lifted.real:
            guards.require(ref, "{0}.__name__ == {1}", lifted.real.__name__)
            self._methods[id(lifted.stand_in)] = ref
            ref = guards.attribute(ref, "__self__")
        key = id(lifted.stand_in if generator is None else generator)
        first = self._met.setdefault(key, ref)
        if first is not ref:
            guards.require(ref, "{0} is {1}", first)
        elif generator is not None or type(ref.value) is int:
            guards.same_type(ref)
            if generator is None:
                guards.require(ref, "{1} < {0} < {2}", -(2**62), 2**62)
        else:
            guards.same_form(ref)
        self.inputs += [(ref, lifted)] * (first is ref)

    def complete(self, survey: Survey, nests: list[Ref]) -> None:
        """Once the survey has followed all that the code names."""
        self._guard_opened(survey, nests)
        changed = {
            type(ref.value) for ref in survey.seen.values() if self.lifting.is_changed(ref.value)
        }
        logs = [log.ref for log in self.lifting.logs.values() if log.ref is not None]
        changed |= {type(ref.value) for ref in logs}
        # A store into one would show in another, and a transform takes one array for one parameter.
        holders = [ref for ref in (*survey.seen.values(), *logs) if type(ref.value) in changed]
        holders += [x for x in nests if type(x.value) in changed and id(x.value) not in survey.seen]
        arrays = [
            ref for ref, _ in self.inputs if hasattr(ref.value, "base") and self.lifting.plan.opened
        ]
        arrays = [ref for ref in arrays if not np.isscalar(ref.value)]
        for group in (list({id(ref.value): ref for ref in holders}.values()), arrays):
            if len(group) > 1:
                survey.guards.hold_together(group, are_distinct)

    def _guard_opened(self, survey: Survey, nests: list[Ref]) -> None:
        """What no code names, a transform still copies, and gives a gradient."""
        opened = self.lifting.plan.opened
        pending = [ref for ref in (*survey.seen.values(), *nests) if id(ref.value) in opened]
        pending = [ref for ref in pending if members.is_object(ref.value)]
        for ref in pending:
            for key, x in members.members_of(ref.value).items():
                if type(key) is Attribute and (survey.has_packages or key.name not in survey.names):
                    path = ref.path + members.spelled(key)
                    getter = object.__getattribute__
                    self._pass(
                        survey, survey.guards.fetch(ref, x, path, "{1}({0}, {2})", getter, key.name)
                    )

    def _pass(self, survey: Survey, root: Ref) -> None:
        """For a value that is handed on, but not used."""
        guards, pending = survey.guards, [root]
        for ref in pending:
            x = ref.value
            if id(x) in self.lifting.lifted or type(x) is Log or is_dynamic(x) or is_data(x):
                self.inspect(survey, ref)
                survey.spread()
            elif survey.is_new(ref):
                guards.same_type(ref)
                if layouts[type(x)] is not None:
                    found = members.members_of(x)
                    own = guards.fetch(ref, found, ref.path, "{1}({0})", members.members_of)
                    guards.require(own, "[*{0}] == {1}", [*found])
                    pending += guards.unpack(own, found, [*found.values()], "{0}.values()").values()
                elif hasattr(type(x), "__array__"):
                    self.inspect(survey, ref._replace(value=survey.seen.pop(id(x)).value))

    def activated(self, recorder: Recorder) -> list[Any]:
        """One stand-in for each of the `inputs`, which become the recorder's."""
        for ref, lifted in self.inputs:
            made, x = recorder.input(ref.value), lifted.stand_in
            if isinstance(x, Tracer):
                x.owner, x.link = recorder, made.link
                recorder.follows_integers |= type(ref.value) is int
            else:
                stream = self.lifting.streams[id(ref.value)]
                stream.recorder, stream.node = recorder, made.link
        for log in self.lifting.logs.values():
            log.recorder = recorder if log.ref is not None else None
        return [x.stand_in if ref.value is x.real else None for ref, x in self.inputs]

    def known(self) -> dict[int, Ref]:
        """What a result or a store may hold, by the id of its stand-in."""
        return self._methods | {id(log): log.ref for log in self.lifting.logs.values() if log.ref}
