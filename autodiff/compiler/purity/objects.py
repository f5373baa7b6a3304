"""How each kind of value is guarded, and what can be reached through it."""

import collections
import dataclasses
import enum
import fractions
import functools
import gc
import logging
import re
import sys
import types
from typing import Any

import numpy as np

from gradients import OPS, Op

from ...core.registry import GradientRegistry
from ...transforms.primitives import call_primitive
from ...transforms.wrapping import Transformed
from ..recorder import is_dynamic
from . import libraries
from .bytecode import Site
from .guards import Ref, is_data
from .libraries import Verdict
from .survey import Survey

_VALUES = (
    range,
    np.dtype,
    np.finfo,
    np.iinfo,
    fractions.Fraction,
    re.Pattern,
    type(NotImplemented),
)
_SEQUENCES = (list, tuple, set, frozenset, collections.deque)
CONTAINERS = (*_SEQUENCES, dict, types.MappingProxyType)
_TRANSPARENT_BASES = {
    *(object, int, float, str, types.SimpleNamespace, *CONTAINERS),
    *(collections.OrderedDict, collections.defaultdict, type(sys.float_info)),
}
_DESCRIPTORS = (
    *(types.MethodDescriptorType, types.WrapperDescriptorType, types.ClassMethodDescriptorType),
    *(types.GetSetDescriptorType, types.MemberDescriptorType),
)
_ROUTINES = ("ufunc", "_ArrayFunctionDispatcher", "cython_function_or_method")
_SCIPY_ROUTINES = {"fortran": "scipy.linalg", "_Function": "scipy.fft"}  # these name no module
_LRU_CACHE = type(functools.cache(abs))
# Objects that are no more than these attributes.
_PARTS: dict[type, tuple[str, ...]] = {
    types.MethodType: ("__func__", "__self__"),
    types.MethodWrapperType: ("__self__", "__name__"),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
    property: ("fget", "fset", "fdel"),
    slice: ("start", "stop", "step"),
    functools.partial: ("func", "args", "keywords"),
    functools.partialmethod: ("func", "args", "keywords"),
    functools.cached_property: ("func",),
    np.vectorize: ("pyfunc", "otypes", "excluded", "signature"),
    type(collections.namedtuple("Pair", "a b").a): (),  # type: ignore[attr-defined]
}
_FEW = 8  # up to this many items are guarded one by one
_HEAP_TYPE, _IMMUTABLE_TYPE = 1 << 9, 1 << 8


def inspect(survey: Survey, ref: Ref) -> None:
    x, guards = ref.value, survey.guards
    kind = type(x)
    if is_data(x) and (kind not in (list, dict) or len(x) > _FEW):
        if kind not in (list, dict) or survey.is_new(ref):
            guards.same_data(ref)
            survey.note_strings(x)
    elif isinstance(x, _VALUES):
        guards.same_value(ref)
    elif isinstance(x, np.generic) and not x.dtype.hasobject:
        guards.same_contents(ref)
    elif isinstance(x, type):
        _class(survey, ref)
    elif _is_library_routine(x):
        _library_routine(survey, ref)
    elif not survey.is_new(ref):
        pass
    elif kind is types.FunctionType:
        _function(survey, ref)
    elif isinstance(x, types.ModuleType):
        _module(survey, ref)
    elif isinstance(x, np.ndarray) or is_dynamic(x):
        _array(survey, ref)
    elif kind is Op and OPS.get(x.name) is x:
        guards.same_object(ref)
    elif isinstance(x, Transformed):
        _transformed(survey, ref)
    elif isinstance(x, GradientRegistry):
        _registry(survey, ref)
    elif kind in _PARTS or kind is types.BuiltinMethodType:
        _parts(survey, ref, _PARTS.get(kind, ("__self__", "__name__")))
    elif kind is logging.Logger:
        survey.apply(ref, Verdict.WATCHED)
        guards.require(ref, "{0} is {1} and {2}({0}) == {3}", x, _threshold, _threshold(x))
    elif kind is _LRU_CACHE:
        _cached_function(survey, ref)
    elif kind.__module__.startswith("numba.") and hasattr(x, "py_func"):
        guards.same_object(ref)  # it has frozen its globals, but it may print or draw
        survey.visit_unwatched(guards.attribute(ref, "py_func"))
    elif kind.__module__.startswith("pandas") and hasattr(x, "to_numpy"):
        survey.apply(ref, Verdict.WATCHED)
        guards.same_pickle(ref, _table_contents)
    else:
        for part in entries(survey, ref).values():
            survey.visit(part)


def _owner(x: Any) -> str:
    """The module whose code `x` runs. `functools.wraps` makes `__module__` name another."""
    if type(x) is types.FunctionType:
        return str(x.__globals__.get("__name__"))
    if isinstance(x, np.ufunc):
        return "numpy" if any("O" not in loop for loop in x.types) else "a Python function"
    if type(x).__name__ in _SCIPY_ROUTINES:
        return _SCIPY_ROUTINES[type(x).__name__]
    module = getattr(getattr(x, "__objclass__", x), "__module__", None)
    return module if isinstance(module, str) else type(x).__module__


def _is_library_routine(x: Any) -> bool:
    kind = type(x)
    if kind is types.FunctionType:
        return not libraries.is_read(_owner(x)) and x.__code__.co_filename != "<string>"
    if kind is types.BuiltinFunctionType:
        return x.__self__ is None or isinstance(x.__self__, types.ModuleType | type)
    is_compiled = kind in _DESCRIPTORS or kind.__name__ in (*_ROUTINES, *_SCIPY_ROUTINES)
    return is_compiled and not _is_python_class(kind)


def _library_routine(survey: Survey, ref: Ref) -> None:
    x, owner = ref.value, _owner(ref.value)
    if isinstance(getattr(x, "__self__", None), type):  # such as `dict.fromkeys`
        owner = x.__self__.__module__
    # A closure that is not one of the library's public names may hold the user's objects.
    is_made = type(x) is types.FunctionType and (
        "<locals>" in x.__qualname__ or libraries.is_read(str(x.__module__))
    )
    public = str(x.__module__) if type(x) is types.FunctionType and not is_made else owner
    if type(x) in (types.GetSetDescriptorType, types.MemberDescriptorType):
        public = "builtins" if _is_python_class(x.__objclass__) else owner
    survey.apply(ref, libraries.verdict_on(public, getattr(x, "__name__", "")))
    if survey.seen.setdefault(id(x), ref) is ref or survey.seen[id(x)].variable != ref.variable:
        survey.guards.same_object(ref)
        for i, cell in enumerate(x.__closure__ or () if is_made else ()):
            template = f"{{0}}.__closure__[{i}].cell_contents"
            survey.visit(survey.guards.fetch(ref, cell.cell_contents, ref.path, template))


def _function(survey: Survey, ref: Ref) -> None:
    f, guards = ref.value, survey.guards
    if not survey.has_run(f.__code__):
        guards.require(ref, "{0}.__code__ is {1}", f.__code__)
    else:
        template = "type({0}) is {1} and {0}.__code__ is {2} and {0}.__globals__ is {3}"
        guards.require(ref, template, types.FunctionType, f.__code__, f.__globals__)
        ref = ref._replace(site=ref.site or Site(f.__code__, f.__code__.co_firstlineno))
        if f.__defaults__:
            survey.visit(
                guards.attribute(ref, "__defaults__")._replace(path=f"{ref.path}'s defaults")
            )
        if f.__kwdefaults__:
            survey.visit(guards.attribute(ref, "__kwdefaults__"))
        survey.read_code(ref)
    survey.expose(lambda: vars(f), functools.partial(_read, survey, ref))
    _guard_new_attributes(survey, ref)


def _guard_new_attributes(survey: Survey, ref: Ref) -> None:
    """Of a function or a module. They matter only to code that sets or asks after attributes."""
    survey.expose(
        lambda: list(survey.optional)[:1] or ["<any>"],
        lambda *_: survey.guards.require(ref, "len({0}.__dict__) == {1}", len(vars(ref.value))),
    )


def _cached_function(survey: Survey, ref: Ref) -> None:
    survey.guards.same_object(ref)
    survey.visit_unwatched(survey.guards.attribute(ref, "__wrapped__"))
    for held in gc.get_referents(ref.value):  # its results, which a caller may write to
        for x in held.values() if type(held) is dict else [held]:
            if isinstance(x, np.ndarray | list | tuple):
                survey.visit(survey.guards.fixed(x, f"a result of {ref.path}", ref.site))


def _module(survey: Survey, ref: Ref) -> None:
    """A module that is passed around as a value, like `xp`."""

    def read(name: str, site: Site | None) -> None:
        if (member := survey.member(ref._replace(site=site or ref.site), name)) is not None:
            survey.visit(member._replace(site=site or ref.site))

    names = [name for name in vars(ref.value) if not name.startswith("__")]
    is_library = libraries.verdict_on(ref.value.__name__) is not None
    survey.guards.require(ref, "{0} is {1}", ref.value)
    survey.expose(lambda: names, read, whole=not is_library)
    if not is_library:
        _guard_new_attributes(survey, ref)
        if "__getattr__" in vars(ref.value):
            read("__getattr__", None)


def _array(survey: Survey, ref: Ref) -> None:
    x = ref.value
    is_subclass = isinstance(x, np.ndarray) and type(x) not in (np.ndarray, np.memmap, np.matrix)
    if type(x).__name__ == "MaskedArray" and not x.dtype.hasobject:
        survey.guards.same_pickle(ref, _masked_contents)
    elif is_subclass or x.dtype.hasobject:
        survey.refuse(ref, "holds more than its numbers")
    else:
        survey.guards.same_contents(ref)
        survey.arrays.append(ref)


def _table_contents(x: Any) -> Any:
    axes = [(axis.to_numpy(), axis.names) for axis in getattr(x, "axes", ())]
    return x.to_numpy(), axes, x.dtypes.tolist() if x.ndim == 2 else (x.dtype, x.name)


def _masked_contents(x: Any) -> Any:
    return x.dtype, x.shape, x.data.tobytes(), x.mask.tobytes(), x.fill_value, x.hardmask


def _threshold(logger: logging.Logger) -> Any:
    return logger.disabled, logger.manager.disable, logger.getEffectiveLevel()


def _parts(survey: Survey, ref: Ref, names: tuple[str, ...]) -> None:
    survey.guards.same_type(ref)
    for name in names:
        survey.visit(survey.guards.attribute(ref, name))


def _transformed(survey: Survey, ref: Ref) -> None:
    if ref.value.run is call_primitive:  # a replay calls its body anew
        survey.guards.same_object(ref)
        survey.primitive_bodies.add(id(ref.value.function))
    else:
        _parts(survey, ref, ("run", "function", "options"))


def _registry(survey: Survey, ref: Ref) -> None:
    registry = ref.value
    survey.guards.require(ref, "{0} is {1} and {0}.version == {2}", registry, registry.version)
    for name, rule in [*registry.user_rules.items(), *registry.forward_rules.items()]:
        survey.is_plain = False
        if survey.may_run(rule):
            survey.visit(survey.guards.fixed(rule, f"the rule for {name}", None))


def _is_python_class(cls: type) -> bool:
    return cls.__flags__ & (_HEAP_TYPE | _IMMUTABLE_TYPE) == _HEAP_TYPE


def is_users_class(cls: type) -> bool:
    """Classes made by `make_dataclass` and the like claim to come from a module that lacks them."""
    if cls.__module__ in ("types", "builtins", "abc") and _is_python_class(cls):
        return getattr(sys.modules[cls.__module__], cls.__name__, None) is not cls
    return libraries.is_read(cls.__module__)


def _class(survey: Survey, ref: Ref) -> None:
    if survey.seen.setdefault(id(ref.value), ref) is ref or ref.variable.startswith("v"):
        survey.guards.same_object(ref)
    _members(survey, ref.value, ref)


def _members(survey: Survey, cls: type, user: Ref) -> None:
    """What the class of an object, or a class itself, adds to it."""
    for base in (*cls.__mro__, *(type(cls).__mro__[:-2])):
        if not is_users_class(base):
            if base is not object and not issubclass(base, BaseException | tuple):
                survey.apply(user, libraries.verdict_on(base.__module__, base.__name__))
        elif not _is_python_class(base):
            survey.refuse(user, "is compiled code that may keep state")
        elif survey.is_first_look(base):
            _class_members(survey, base, _is_driven_by_library(cls), user.site)


def _is_driven_by_library(cls: type) -> bool:
    """Whether code that is not read may use any of the attributes of this class."""
    passive = ("builtins", "abc", "typing", "types", "sys")
    return any(not is_users_class(base) and base.__module__ not in passive for base in cls.__mro__)


def _class_members(survey: Survey, cls: type, everything: bool, site: Site | None) -> None:
    members, guards = vars(cls), survey.guards
    holder = guards.fixed(members, cls.__name__, site)
    survey.is_plain = False
    # Copying and pickling add `__slotnames__`.
    size = len(members) - ("__slotnames__" in members)
    guards.require(holder, "len({0}) - ('__slotnames__' in {0}) == {1}", size)

    def read(name: str, site: Site | None) -> None:
        parent = holder._replace(site=site or holder.site)
        survey.visit(
            guards.fetch(parent, members[name], f"{cls.__name__}.{name}", "{0}[{1}]", name)
        )

    named = []
    for name, member in members.items():
        function = getattr(member, "__func__", member)
        if not name.startswith("__") or not name.endswith("__"):
            named.append(name)
        elif callable(function) and survey.may_run(function):
            read(name, None)  # Python calls it without naming it
    named = [name for name in named if name != "_abc_impl"]
    if everything:
        for name in named:
            read(name, None)
    else:
        survey.expose(lambda: named, read)


def entries(survey: Survey, ref: Ref) -> dict[Any, Ref]:
    """Guard a container or an instance. The caller visits its items or its dataclass fields."""
    x, guards, kind = ref.value, survey.guards, type(ref.value)
    guards.same_type(ref)
    found: dict[Any, Ref] = {}
    if kind not in CONTAINERS:
        found = _instance(survey, ref)
    if isinstance(x, dict | types.MappingProxyType):
        mapping = (
            dict if isinstance(x, dict) and not isinstance(x, collections.OrderedDict) else kind
        )
        keys = guards.fetch(ref, tuple(mapping.keys(x)), ref.path, "tuple({1}({0}))", mapping.keys)
        survey.visit(keys)
        items = list(mapping.values(x))
        found |= guards.unpack(ref, keys.value, items, "{1}({0})", mapping.values)
        if isinstance(x, collections.defaultdict):
            survey.visit(guards.attribute(ref, "default_factory"))
    elif isinstance(x, _SEQUENCES):
        base = next(base for base in _SEQUENCES if isinstance(x, base))
        items = list(base.__iter__(x))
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
        survey.guards.same_object(ref)
    is_opaque = any(b not in _TRANSPARENT_BASES and not _is_python_class(b) for b in kind.__mro__)
    is_engines = kind.__module__.startswith("autodiff.") and not isinstance(x, tuple)
    if (is_opaque and kind.__base__.__name__ != "Generic") or is_engines:
        survey.refuse(ref, f"is a {kind.__name__}, whose state cannot be guarded")
        return {}
    refusals = len(survey.refusals)
    _members(survey, kind, ref)
    if len(survey.refusals) > refusals:
        return {}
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
        for base in filter(_is_python_class, kind.__mro__)
        for name, member in vars(base).items()
        if type(member) is types.MemberDescriptorType
    ]
    own = [name for name in (*_dictionary(x), *slots) if name not in skipped]
    read = functools.partial(_read, survey, ref)
    if _is_driven_by_library(kind):
        shared = getattr(sys.modules.get("numpy.random.mtrand"), "_rand", None)
        for name in own:  # draws from NumPy's global generator show in a watched run
            if shared is None or _dictionary(x).get(name) is not shared:
                read(name, None)
        return
    if kind.__dictoffset__:
        survey.guards.require(ref, "{0}.__dict__.keys() == {1}", set(_dictionary(x)))
    survey.expose(lambda: own, read)


def _dictionary(x: Any) -> dict[str, Any]:
    return object.__getattribute__(x, "__dict__") if type(x).__dictoffset__ else {}


def _read(survey: Survey, ref: Ref, name: str, site: Site | None) -> None:
    if (part := _attribute(survey, ref, name, site)) is not None:
        survey.visit(part)


def _attribute(survey: Survey, ref: Ref, name: str, site: Site | None) -> Ref | None:
    """An attribute that the object holds itself. Reading it runs none of the user's code."""
    ref, path = ref._replace(site=site or ref.site), f"{ref.path}.{name}"
    if name in _dictionary(ref.value):
        value = _dictionary(ref.value)[name]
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
