"""What the running code of an installed package reads: each attribute, with its owner."""

import importlib.util
import itertools
import operator
import sys
from collections.abc import Callable, Iterator
from types import BuiltinFunctionType, FrameType, FunctionType, MethodDescriptorType, MethodType
from typing import Any, NamedTuple

from ...core.trace import opaque
from ...cpython import stack
from ...cpython.mentions import Site
from ...frontend.standins import original
from .attributes import EVERY, owner_key
from .known import REFLECTING_ATTRIBUTES
from .libraries import is_users_class
from .survey import Survey

ENTRY = 0  # stands for a line that runs whenever its function does
ANY_OWNER = 0
BY_GETTER = "<by a getter>"  # which compiled code may apply to any object

_BY_NAME = (getattr, hasattr, setattr, delattr, object.__getattribute__)
_BY_NAME += (object.__setattr__, object.__delattr__, type.__setattr__)  # type: ignore[assignment]
_GETTERS = (operator.attrgetter, operator.methodcaller)
_REFLECTORS = set(map(id, (*_BY_NAME, *_GETTERS, vars, dir, importlib.import_module)))
LOOKUPS = _REFLECTORS | {id(sys.modules)}  # the ids of what a survey leaves to the observer
_LABELS = ("__name__", "__qualname__", "__module__")
_PLAIN = (tuple, list, dict)
_MODULE_GETTER = id(vars(dict)["get"])
_FORWARDING_MODULES = ("typing", "types", "weakref")  # whose objects pass a name on to another


class Read(NamedTuple):
    """`owner` is an `owner_key`. For the module of this name it is the id of `sys.modules`."""

    owner: int
    name: str
    site: Site


class Observer:
    """Calls `note` once with each read, just before it happens."""

    def __init__(self, note: Callable[[Read], None], survey: Survey) -> None:
        self.keyed_lookups: set[Site] = set()  # where `sys.modules` is asked for one module
        self._note, self._survey = note, survey
        self._noted: set[tuple[int, str]] = set()

    def before_use(self, frame: FrameType, access: stack.Access) -> None:
        """For any surveyed code, which may have been handed something idle."""
        if not self._survey.idle.objects or access.kind == "item" or access.name in _LABELS:
            return
        first, *others = stack.operands(frame, access)
        if first is isinstance or first is issubclass:
            return
        held = [x.values() if type(x) is dict else x for x in others if type(x) in _PLAIN]
        if held and self._may_use_items(first, access):
            others += itertools.chain(*held)
        self._use(first, *others)

    def _may_use_items(self, callee: Any, access: stack.Access) -> bool:
        function = callee.__func__ if type(callee) is MethodType else callee
        if type(function) is FunctionType:
            return id(function.__code__) not in self._survey.codes
        home: Any = function.__objclass__ if type(function) is MethodDescriptorType else function
        if type(home) is not BuiltinFunctionType and not issubclass(type(home), type):
            return True
        is_builtin = home.__module__ in ("builtins", None) and access.kind == "call"
        return not is_builtin and not (issubclass(type(home), type) and is_users_class(home))

    def _use(self, *objects: Any) -> None:
        if self._survey.idle.use(map(id, map(original, objects))):
            with opaque():
                self._survey.spread()

    def before(self, frame: FrameType, access: stack.Access) -> None:
        self.before_use(frame, access)
        if access.kind == "attribute":
            self._attribute(frame, stack.operands(frame, access)[0], access.name)
        elif LOOKUPS.isdisjoint(addresses := stack.operand_ids(frame, access)):
            pass
        elif access.kind == "item" or addresses[0] == _MODULE_GETTER:
            self._modules(frame, stack.operands(frame, access))
        elif access.kind == "call" and _REFLECTORS.isdisjoint(addresses[1:]):
            self._call(frame, *stack.operands(frame, access))
        else:
            self._read(frame, ANY_OWNER, EVERY)

    def before_reflection(self, frame: FrameType, caller: FrameType) -> None:
        """`frame` has entered one of the `REFLECTING_MODULES`."""
        code = frame.f_code
        if code.co_argcount and not code.co_name.lstrip("_").startswith("is"):
            self._use(x := frame.f_locals.get(code.co_varnames[0]))
            self._read(caller, owner_key(original(x)), EVERY)

    def _attribute(self, frame: FrameType, x: Any, name: str) -> None:
        x = original(x.__self__ if type(x) is super else x)  # type: ignore[attr-defined]
        if name in REFLECTING_ATTRIBUTES:
            self._read(frame, owner_key(x), EVERY)
        if (owner_key(x), name) not in self._noted:
            for owner in _owners(x):
                self._read(frame, owner, name)
        elif type(x) is MethodType:
            self._read(frame, owner_key(x.__func__), name)

    def _modules(self, frame: FrameType, operands: list[Any]) -> None:
        for name in operands:
            if type(name) is str:
                self.keyed_lookups.add(Site(frame.f_code, frame.f_lineno))
                self._read(frame, id(sys.modules), name)

    def _call(self, frame: FrameType, function: Any, *args: Any) -> None:
        names = [x for x in args if issubclass(type(x), str)]
        if function is importlib.import_module and names:
            package = names[1] if len(names) > 1 else None
            self._read(frame, id(sys.modules), importlib.util.resolve_name(names[0], package))
        elif id(function) in map(id, _BY_NAME) and len(args) > 1 and type(args[1]) is str:
            self._attribute(frame, args[0], args[1])
        elif id(function) in map(id, _GETTERS):
            for name in (*".".join(names).split("."), BY_GETTER):
                self._read(frame, ANY_OWNER, name)
        elif (function is vars or function is dir) and args:
            self._read(frame, owner_key(original(args[0])), EVERY if function is vars else "")
        else:
            self._read(frame, ANY_OWNER, EVERY)

    def _read(self, frame: FrameType, owner: int, name: str) -> None:
        if (owner, name) not in self._noted:
            self._noted.add((owner, name))
            self._note(Read(owner, name, Site(frame.f_code, frame.f_lineno)))


def _owners(x: Any) -> Iterator[int]:
    """Where an attribute of `x` may come from."""
    kind = type(x)
    yield owner_key(x)
    yield from map(id, kind.__mro__)
    if issubclass(kind, type):
        yield from map(id, x.__mro__)
    elif kind is MethodType:
        yield owner_key(x.__func__)
    elif kind.__module__ in _FORWARDING_MODULES:
        yield ANY_OWNER
