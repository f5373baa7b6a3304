"""How each kind of value is guarded, and what can be reached through it."""

import collections
import contextvars
import fractions
import functools
import logging
import operator
import os
import re
import sys
import threading
import types
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from gradients import OPS, Op

from ...core.registry import GradientRegistry
from ...core.tracer import Tracer, live
from ...cpython.caches import CACHE_TYPE
from ...cpython.mentions import Site
from ...transforms.custom import call_with_rule
from ...transforms.primitives import call_primitive
from ...transforms.wrapping import Transformed
from ..recorder import is_dynamic
from . import libraries, tables
from .attributes import ABSENT
from .caches import guard_cache
from .descriptions import is_pandas
from .foreign import seals
from .guards import Ref, is_data
from .instances import entries, guard_class, read_attribute
from .known import Verdict
from .libraries import is_python_class
from .reading import follow_chain, member, read_code
from .registries import guard_registry, is_registry
from .survey import Survey

_VALUES = (
    np.dtype,
    np.finfo,
    np.iinfo,
    fractions.Fraction,
    re.Pattern,
    type(NotImplemented),
)
_DESCRIPTORS = (
    *(types.MethodDescriptorType, types.WrapperDescriptorType, types.ClassMethodDescriptorType),
    *(types.GetSetDescriptorType, types.MemberDescriptorType),
)
_ROUTINES = ("ufunc", "_ArrayFunctionDispatcher", "cython_function_or_method")
_SCIPY_ROUTINES = {"fortran": "scipy.linalg", "_Function": "scipy.fft"}  # these name no module
_SINGLE_DISPATCH = functools.singledispatch(abs).__code__  # type: ignore[attr-defined]
# Objects that are no more than these attributes.
_PARTS: dict[type, tuple[str, ...]] = {
    types.MethodType: ("__func__", "__self__"),
    types.MethodWrapperType: ("__self__", "__name__"),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
    property: ("fget", "fset", "fdel"),
    types.GenericAlias: ("__origin__",),
    types.UnionType: ("__args__",),
    slice: ("start", "stop", "step"),
    range: ("start", "stop", "step"),
    functools.partial: ("func", "args", "keywords"),
    functools.partialmethod: ("func", "args", "keywords"),
    functools.cached_property: ("func",),
    np.vectorize: ("pyfunc", "otypes", "excluded", "signature"),
    type(collections.namedtuple("Pair", "a b").a): (),  # type: ignore[attr-defined]
}
# Objects that stand for what a function of them gives.
_HOLDERS: dict[type, Callable[[Any], Any]] = {
    threading.local: vars,
    contextvars.ContextVar: lambda variable: (
        variable.get(None),
        variable in contextvars.copy_context(),
    ),
    re.Match: operator.attrgetter("re", "string", "regs"),
    weakref.ref: operator.call,
    weakref.KeyedRef: operator.call,
}
_DEFAULTS = ("__defaults__", "__kwdefaults__")
_FEW = 8  # up to this many items are guarded one by one


def inspect(survey: Survey, ref: Ref) -> None:
    x, guards = ref.value, survey.guards
    kind = type(x)
    if is_data(x) and (kind not in (list, dict) or len(x) > _FEW):
        if kind not in (list, dict) or survey.is_new(ref):
            guards.same_data(ref)
            survey.note_strings(x)
            if (kind is tuple and x) or (kind is float and x != x):
                survey.sentinels.append(ref)
    elif isinstance(x, _VALUES):
        guards.same_value(ref)
    elif isinstance(x, np.generic) and not x.dtype.hasobject:
        guards.same_contents(ref)
    elif isinstance(x, type):
        guard_class(survey, ref)
    elif kind is types.FunctionType and x.__code__ is _SINGLE_DISPATCH:
        guards.same_object(ref)
        registered = guards.fetch(ref, [*x.registry.items()], ref.path, "[*{0}.registry.items()]")
        survey.visit(registered)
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
    elif isinstance(x, Tracer):  # kept from a trace that has ended
        survey.guards.same_type(ref)
        _kept_array(survey, guards.fetch(ref, live(x), ref.path, "{1}({0})", live))
    elif x is sys.modules:
        survey.refuse(ref, "leads to every module")
    elif (kind is Op and OPS.get(x.name) is x) or kind.__name__ == "SuperLU":  # immutable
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
    elif kind is CACHE_TYPE:
        guard_cache(survey, ref)
    elif kind.__module__.startswith("numba.") and hasattr(x, "py_func"):
        guards.same_object(ref)  # it has frozen its globals, but it may print or draw
        survey.visit_unwatched(guards.attribute(ref, "py_func"))
    elif kind.__module__.startswith("numba.") and kind.__name__ == "DUFunc":
        guards.same_object(ref)
        survey.visit_unwatched(guards.attribute(guards.attribute(ref, "_dispatcher"), "py_func"))
    elif (
        kind.__module__.startswith("numba.core.types.")
        or kind in libraries.LOCKS
        and survey.is_observed(ref.site)
    ):
        guards.same_object(ref)
    elif kind in _HOLDERS or (x is os.environ and survey.is_observed(ref.site)):
        guards.same_type(ref)
        held = _HOLDERS.get(kind, _environment)
        survey.visit(guards.fetch(ref, held(x), ref.path, "{1}({0})", held))
    elif is_registry(survey, ref):
        guard_registry(survey, ref)
    elif is_pandas(x):
        tables.guard_pandas(survey, ref)
    else:
        for part in entries(survey, ref).values():
            survey.visit(part._replace(is_loose=True))


def _environment(variables: Any) -> dict[Any, Any]:
    return variables._data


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
        is_at_home = getattr(sys.modules.get(_owner(x)), "__dict__", None) is x.__globals__
        is_generated = x.__code__.co_filename == "<string>"
        return is_at_home and not is_generated and not libraries.is_read(_owner(x))
    if kind is types.BuiltinFunctionType:
        return x.__self__ is None or isinstance(x.__self__, types.ModuleType | type)
    is_compiled = kind in _DESCRIPTORS or kind.__name__ in (*_ROUTINES, *_SCIPY_ROUTINES)
    return is_compiled and not is_python_class(kind)


def _library_routine(survey: Survey, ref: Ref) -> None:
    x, owner = ref.value, _owner(ref.value)
    # A closure that is not one of the library's public names may hold the user's objects.
    is_made = type(x) is types.FunctionType and (
        "<locals>" in x.__qualname__ or libraries.is_read(str(x.__module__))
    )
    survey.apply(ref, _verdict_on_routine(x, owner, is_made), owner)
    survey.makes_text |= getattr(x, "__name__", "").endswith(("repr", "str", "string", "format"))
    if x is np.seterr:  # pure if it leaves the settings as it found them
        survey.guards.require(
            ref._replace(path="np.geterr()"), "{1}() == {2}", np.geterr, survey.float_settings
        )
    if x is threading.get_ident:
        survey.guards.require(ref, "{0}() == {1}", x())
    survey.compares_identity |= x is id or x is hash
    if survey.is_new_constant(ref) and is_made:
        for i, cell in enumerate(x.__closure__ or ()):
            template = f"{{0}}.__closure__[{i}].cell_contents"
            survey.visit(survey.guards.fetch(ref, cell.cell_contents, ref.path, template))


def _verdict_on_routine(x: Any, owner: str, is_made: bool) -> Verdict:
    name, holder = getattr(x, "__name__", ""), getattr(x, "__self__", None)
    cls = holder if isinstance(holder, type) else getattr(x, "__objclass__", None)
    if type(x) is types.FunctionType:
        if is_made:  # by a decorator, whose closure holds what it wraps
            return libraries.verdict_on(owner, x.__code__.co_qualname.partition(".")[0])
        return libraries.verdict_on(str(x.__module__), x.__qualname__.partition(".")[0])
    if isinstance(x, np.ufunc) and owner == "numpy":
        return Verdict.PURE
    if cls is None:
        return libraries.verdict_on(owner, name)
    if type(x) in (types.GetSetDescriptorType, types.MemberDescriptorType) and is_python_class(cls):
        return Verdict.PURE
    return libraries.verdict_on_class(cls)  # such as `dict.fromkeys`


def _function(survey: Survey, ref: Ref) -> None:
    f, guards, expose = ref.value, survey.guards, survey.attributes.expose
    guards.require(ref, "{0}.__code__ is {1}", f.__code__)
    sited = ref._replace(site=ref.site or Site(f.__code__, f.__code__.co_firstlineno))

    def on_entry() -> None:
        template = "type({0}) is {1} and {0}.__globals__ is {2}"
        guards.require(ref, template, types.FunctionType, f.__globals__)
        for name in _DEFAULTS:
            if getattr(f, name):
                survey.visit(guards.attribute(sited._replace(path=f"{ref.path}.{name}"), name))

    read_code(survey, sited, on_entry)
    read = functools.partial(read_attribute, survey, sited)
    expose(f, vars(f), read)
    expose(f, ("__name__", "__qualname__", "__doc__", *_DEFAULTS), read, whole=False)
    _guard_new_attributes(survey, ref)


def _guard_new_attributes(survey: Survey, ref: Ref) -> None:
    """Of a function or a module. They matter only to code that sets or asks after attributes."""
    names = [*vars(ref.value)]
    guard = lambda *_: survey.guards.require(ref, "[*{0}.__dict__] == {1}", names)
    survey.attributes.expose(ref.value, [ABSENT], guard)


def _module(survey: Survey, ref: Ref) -> None:
    """A module that is passed around as a value, like `xp`."""

    def read(name: str, site: Site | None) -> None:
        site = site or ref.site
        follow_chain(survey, member(survey, ref._replace(site=site), name), (), site)

    names = [name for name in vars(ref.value) if not name.startswith("__")]
    is_library = not libraries.is_read(ref.value.__name__)
    survey.modules.add(id(ref.value))
    survey.variables.fix(ref)
    survey.attributes.expose(ref.value, names, read, whole=not is_library)
    special = [name for name, x in vars(ref.value).items() if callable(x) or type(x) is str]
    survey.attributes.expose(ref.value, sorted({*special} - {*names}), read, whole=False)
    if not is_library:
        _guard_new_attributes(survey, ref)
        if "__getattr__" in vars(ref.value):
            read("__getattr__", None)


def _array(survey: Survey, ref: Ref) -> None:
    x = ref.value
    is_subclass = isinstance(x, np.ndarray) and type(x) not in (np.ndarray, np.memmap, np.matrix)
    if type(x).__name__ == "MaskedArray" and not x.dtype.hasobject:
        survey.guards.same_pickle(ref, _masked_contents)
    elif type(x) is np.ndarray and x.dtype == object and is_data(items := x.tolist()):
        survey.guards.same_form(ref)
        survey.visit(survey.guards.fetch(ref, items, ref.path, "{0}.tolist()"))
    elif x.dtype.hasobject or (is_subclass and not libraries.is_users_class(type(x))):
        survey.refuse(ref, "holds more than its numbers")
    elif is_subclass:
        entries(survey, ref)
        plain = np.ndarray.view(x, np.ndarray)
        _array(survey, survey.guards.fetch(ref, plain, ref.path, "{1}({0})", np.asarray))
    else:
        survey.guards.same_contents(ref)
        survey.arrays.append(ref)


def _kept_array(survey: Survey, ref: Ref) -> None:
    if isinstance(ref.value, Tracer):
        survey.refuse(ref, "another thread is tracing")
    else:
        survey.visit(ref)


def _masked_contents(x: Any) -> Any:
    return x.dtype, x.shape, x.data.tobytes(), x.mask.tobytes(), x.fill_value, x.hardmask


def _threshold(logger: logging.Logger) -> Any:
    return logger.disabled, logger.manager.disable, logger.getEffectiveLevel()


def _parts(survey: Survey, ref: Ref, names: tuple[str, ...]) -> None:
    survey.guards.same_type(ref)
    for name in names:
        survey.visit(survey.guards.attribute(ref, name))
    if isinstance(ref.value, functools.partial | Transformed):
        own = [name for name in vars(ref.value) if name[0] != "_" and name not in names]
        read = functools.partial(read_attribute, survey, ref)
        survey.attributes.expose(ref.value, own, read, whole=False)


def _transformed(survey: Survey, ref: Ref) -> None:
    if (
        ref.value.run is call_primitive
        or ref.value.run is call_with_rule
        and seals(ref.value.function, inspect)
    ):  # a replay calls its body anew
        survey.guards.same_object(ref)
        survey.primitive_bodies.add(id(ref.value.function))
    else:
        _parts(survey, ref, ("run", "function", "options"))


def _registry(survey: Survey, ref: Ref) -> None:
    registry = ref.value
    survey.guards.require(ref, "{0} is {1} and {0}.version == {2}", registry, registry.version)
    for name, rule in [*registry.user_rules.items(), *registry.forward_rules.items()]:
        survey.is_plain = False
        if not seals(rule, inspect) and survey.may_run(rule):
            survey.visit(survey.guards.fixed(rule, f"the rule for {name}", None))
