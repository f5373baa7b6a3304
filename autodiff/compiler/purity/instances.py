"""Guarding classes, their instances and containers."""

import abc
import collections
import dataclasses
import enum
import functools
import sys
import types
import typing
from typing import Any

import numpy as np

from ...core.members import dictionary_of
from ...cpython.mentions import Site
from ..recorder import is_dynamic
from . import libraries
from .attributes import TYPE_TEST, Reader
from .guards import Ref, is_data
from .libraries import CONTAINERS, MAPPINGS, SEQUENCES, is_python_class, is_users_class
from .survey import Survey

_TRANSPARENT_BASES = {
    *(object, int, float, str, types.SimpleNamespace, typing.Generic, *CONTAINERS),
    *(collections.defaultdict, type(sys.float_info), np.ndarray),
    *(property, classmethod, staticmethod),
}
_FUNCTIONS_OF = {
    property: ("fget", "fset", "fdel"),
    **dict.fromkeys((classmethod, staticmethod), ("__func__",)),
}


def guard_class(survey: Survey, ref: Ref) -> None:
    survey.is_new_constant(ref)
    _members(survey, ref.value, ref)


def guard_class_of(survey: Survey, ref: Ref) -> None:
    _members(survey, type(ref.value), ref)


def _members(survey: Survey, cls: type, user: Ref) -> None:
    """What the class of an object, or a class itself, adds to it."""
    for base in (*cls.__mro__, *(type(cls).__mro__[:-2])):
        if not is_users_class(base):
            if base is not object and not issubclass(base, BaseException | tuple):
                survey.apply(user, libraries.verdict_on_class(base), base.__module__)
        elif not is_python_class(base):
            survey.refuse(user, "is compiled code that may keep state")
        elif survey.is_first_look(base):
            _class_members(survey, base, is_driven_by_library(cls), user.site)


def is_driven_by_library(cls: type) -> bool:
    """Whether code that is not read may use any of the attributes of this class."""
    passive = ("builtins", "abc", "collections.abc", "typing", "types", "sys", "numpy")
    return any(not is_users_class(base) and base.__module__ not in passive for base in cls.__mro__)


def _class_members(survey: Survey, cls: type, everything: bool, site: Site | None) -> None:
    members, guards, expose = vars(cls), survey.guards, survey.attributes.expose
    holder = guards.fixed(members, cls.__name__, site)
    survey.is_plain = False
    lineage = guards.fixed(cls, cls.__name__, site)
    guards.require(lineage, "{0}.__mro__ is {1} and {0}.__name__ == {2}", cls.__mro__, cls.__name__)
    if isinstance(cls, abc.ABCMeta):  # its `register` changes what isinstance answers
        token = abc.get_cache_token
        expose(cls, [TYPE_TEST], lambda *_: guards.require(lineage, "{1}() == {2}", token, token()))
    # Copying and pickling add `__slotnames__`.
    names = [name for name in members if name != "__slotnames__"]
    guards.require(lineage, "[*{1}] in {2}", holder, (names, [*names, "__slotnames__"], [*members]))

    def read(name: str, site: Site | None) -> None:
        parent = holder._replace(site=site or holder.site)
        survey.visit(
            guards.fetch(parent, members[name], f"{cls.__name__}.{name}", "{0}[{1}]", name)
        )

    named, special = [], []
    for name, member in members.items():
        function = getattr(member, "__func__", member)
        if not name.startswith("__") or not name.endswith("__"):
            named.append(name)
            if type(method := getattr(function, "fget", function)) is types.FunctionType:
                survey.methods[id(method.__code__)] = name
        elif not callable(function):
            special += [name] if is_data(member) else []
        elif survey.may_run(function):
            read(name, None)  # Python calls it without naming it
        else:
            special.append(name)
    named = [name for name in named if name != "_abc_impl"]
    expose(cls, special, read, whole=False)
    if everything:
        for name in named:
            read(name, None)
    else:
        expose(cls, named, read)


def entries(survey: Survey, ref: Ref) -> dict[Any, Ref]:
    """Guard a container or an instance. The caller visits its items or its dataclass fields."""
    x, guards, kind = ref.value, survey.guards, type(ref.value)
    guards.same_type(ref)
    found: dict[Any, Ref] = {}
    if kind not in CONTAINERS or kind is collections.OrderedDict:
        found = _instance(survey, ref)
    if isinstance(x, MAPPINGS):
        mapping: Any = next(base for base in MAPPINGS if isinstance(x, base))
        keys = guards.fetch(ref, tuple(mapping.keys(x)), ref.path, "tuple({1}({0}))", mapping.keys)
        survey.visit(keys)
        items = list(mapping.values(x))
        found |= guards.unpack(ref, keys.value, items, "{1}({0})", mapping.values)
        if isinstance(x, collections.defaultdict):
            survey.visit(guards.attribute(ref, "default_factory"))
    elif isinstance(x, SEQUENCES):
        base: Any = next(base for base in SEQUENCES if isinstance(x, base))
        items = list(base.__iter__(x))
        if base is collections.deque:
            guards.same_data(guards.attribute(ref, "maxlen"))
        template = "{0}" if kind is base else "{1}({0})"
        found |= guards.unpack(ref, range(len(items)), items, template, base.__iter__)
    return found


def _instance(survey: Survey, ref: Ref) -> dict[Any, Ref]:
    x, kind = ref.value, type(ref.value)
    if kind.__module__.startswith("numpy.random"):
        survey.refuse(ref, "is a random generator, so that each call draws anew")
        return {}
    is_library = not is_users_class(kind)
    if is_library and (kind.__module__ == "typing" or libraries.is_singleton(x)):
        survey.guards.same_object(ref)
        _members(survey, kind, ref)
        return {}
    if kind is object or isinstance(x, enum.Enum | int | float | str):
        survey.guards.same_object(ref)  # no attribute shows its value
    is_opaque = any(b not in _TRANSPARENT_BASES and not is_python_class(b) for b in kind.__mro__)
    is_engines = kind.__module__.startswith("autodiff.") and not isinstance(x, tuple)
    if is_opaque or is_engines:
        survey.refuse(ref, f"is a {kind.__name__}, whose state cannot be guarded")
        return {}
    refusals = len(survey.refusals)
    _members(survey, kind, ref)
    if len(survey.refusals) > refusals:
        return {}
    for base in filter(_FUNCTIONS_OF.__contains__, kind.__mro__):
        for getter in (vars(base)[name].__get__ for name in _FUNCTIONS_OF[base]):
            survey.visit(survey.guards.fetch(ref, getter(x), ref.path, "{1}({0})", getter))
    fields = [field.name for field in dataclasses.fields(x)] if dataclasses.is_dataclass(x) else []
    # Transforms read a dataclass's fields without naming them.
    nested = {n: _attribute(survey, ref, n, None) for n in fields if _may_nest(getattr(x, n, None))}
    _own_attributes(survey, ref, frozenset(nested))
    return {name: part for name, part in nested.items() if part is not None}


def _may_nest(x: Any) -> bool:
    return is_dynamic(x) or isinstance(x, (*CONTAINERS, int)) or dataclasses.is_dataclass(x)


def _own_attributes(survey: Survey, ref: Ref, skipped: frozenset[str] = frozenset()) -> None:
    x, kind = ref.value, type(ref.value)
    slots = [
        name
        for base in filter(is_python_class, kind.__mro__)
        for name, member in vars(base).items()
        if type(member) is types.MemberDescriptorType
    ]
    own = [name for name in (*dictionary_of(x), *slots) if name not in skipped]
    read = functools.partial(read_attribute, survey, ref)
    # A library's objects may add attributes, as caches.
    if kind.__dictoffset__ and (is_users_class(kind) or not is_driven_by_library(kind)):
        survey.guards.require(ref, "[*{0}.__dict__] == {1}", [*dictionary_of(x)])
    if not is_driven_by_library(kind):
        survey.attributes.expose(x, own, functools.partial(read, is_loose=True))
        if isinstance(x, types.SimpleNamespace):
            survey.namespaces.append(x)
            read_all = functools.partial(_read_each, read, own)
            survey.conditional.append((lambda: _may_be_compared(survey, x), read_all))
        return
    shared = getattr(sys.modules.get("numpy.random.mtrand"), "_rand", None)
    for name in own:  # draws from NumPy's global generator show in a watched run
        value = dictionary_of(x).get(name)
        if (shared is None or value is not shared) and type(value) not in libraries.LOCKS:
            read(name, None)


def _read_each(read: Reader, names: list[str]) -> None:
    for name in names:
        read(name, None)


def _may_be_compared(survey: Survey, x: types.SimpleNamespace) -> bool:
    """`==` reads all the attributes of two namespaces, if they have the same names."""
    if not survey.compares_values:
        return False
    twins = (other for other in survey.namespaces if vars(other).keys() == vars(x).keys())
    return id(types.SimpleNamespace) in survey.seen or any(other is not x for other in twins)


def read_attribute(
    survey: Survey, ref: Ref, name: str, site: Site | None, is_loose: bool = False
) -> None:
    if (part := _attribute(survey, ref, name, site)) is not None:
        survey.visit(part._replace(is_loose=is_loose))


def _attribute(survey: Survey, ref: Ref, name: str, site: Site | None) -> Ref | None:
    """An attribute that the object holds itself. Reading it runs none of the user's code."""
    ref, path = ref._replace(site=site or ref.site), f"{ref.path}.{name}"
    if name in dictionary_of(ref.value):
        value = dictionary_of(ref.value)[name]
        return survey.guards.fetch(ref, value, path, "{0}.__dict__[{1}]", name)
    value = _slot(ref.value, name)
    if value is _slot:
        survey.guards.require(ref._replace(path=path), "{1}({0}, {2}) is {1}", _slot, name)
        return None
    return survey.guards.fetch(ref, value, path, "{1}({0}, {2})", _slot, name)


def _slot(x: Any, name: str) -> Any:
    """The function itself stands for a missing value."""
    try:
        return object.__getattribute__(x, name)
    except AttributeError:
        return _slot
