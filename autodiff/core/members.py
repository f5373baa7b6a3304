"""Containers and ordinary objects, read and written without running any code of their classes."""

import collections
import enum
import functools
import sys
import types
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from ..cpython.callsite import is_standard

Key = Any  # an `Attribute`, a position, or a key of a dict
Members = dict[Key, Any]

_HEAP_TYPE, _IMMUTABLE_TYPE = 1 << 9, 1 << 8
MAPPINGS = (dict, collections.OrderedDict, collections.defaultdict)
_CONTAINERS = (list, tuple, collections.deque, *MAPPINGS)
_BASES = (*_CONTAINERS, types.SimpleNamespace, object)
_PASSIVE = ("abc", "typing", "collections", "collections.abc")  # their classes add no state
_LIBRARIES = {"autodiff", "gradients", "numpy", "scipy", "pandas", "xarray", "cupy", "cupyx"}
_LIBRARIES |= {"numba", "torch", "jax", "dask", "distributed", "matplotlib", "tqdm", "_pytest"}
# With one of these, an object is an array, or owns something that a copy must not release.
_SPECIAL: tuple[str, ...] = (
    "__array__",
    "__dlpack__",
    "__array_ufunc__",
    "__array_function__",
    "__del__",
)
_SPECIAL += ("__array_interface__", "__cuda_array_interface__")


class Attribute(NamedTuple):
    name: str


class Kind(enum.Enum):
    CONTAINER = enum.auto()
    RECORD = enum.auto()  # a dataclass
    OBJECT = enum.auto()


class ClassLayout(NamedTuple):
    """What the instances of a class are made of."""

    kind: Kind
    base: Any  # the built-in class beneath it
    slots: tuple[str, ...]
    cached: frozenset[str]  # its cached properties


def is_python_class(cls: type) -> bool:
    is_compiled = isinstance(vars(cls).get("__new__"), types.BuiltinFunctionType)
    return cls.__flags__ & (_HEAP_TYPE | _IMMUTABLE_TYPE) == _HEAP_TYPE and not is_compiled


def _is_ordinary(cls: type) -> bool:
    """Classes made by `exec` or `make_dataclass` claim a standard module, which lacks them."""
    name = str(cls.__module__)
    package, module = name.partition(".")[0], sys.modules.get(name)
    if package in sys.stdlib_module_names and getattr(module, cls.__name__, None) is cls:
        return name in _PASSIVE or not is_standard(getattr(module, "__file__", None) or "<frozen")
    return package not in _LIBRARIES


def _layout_of(cls: type) -> ClassLayout | None:
    own = [base for base in cls.__mro__ if base not in _BASES]
    base = next(base for base in cls.__mro__ if base in _BASES)
    if not all(map(is_python_class, own)) or cls is object:
        return None
    if cls in _CONTAINERS or (base is tuple and hasattr(cls, "_fields")):
        kind = Kind.CONTAINER
    elif hasattr(cls, "__dataclass_fields__"):
        kind = Kind.RECORD
    elif all(map(_is_ordinary, own)) and not any(hasattr(cls, name) for name in _SPECIAL):
        kind = Kind.OBJECT
    else:
        return None
    found = [item for base in reversed(own) for item in vars(base).items()]
    slots = tuple(name for name, x in found if type(x) is types.MemberDescriptorType)
    cached = frozenset(name for name, x in found if isinstance(x, functools.cached_property))
    return ClassLayout(kind, base, slots, cached)


class _Layouts(dict[type, ClassLayout | None]):
    def __missing__(self, cls: type) -> ClassLayout | None:
        if len(self) > 4096:  # classes that are made in a loop must not pile up
            self.clear()
        found = self[cls] = _layout_of(cls)
        return found


layouts = _Layouts()  # by class, and None where an instance is more than its members


def is_object(x: Any) -> bool:
    """Whether `x` is a dataclass, or an instance of an ordinary class."""
    layout = layouts[type(x)]
    if layout is None or layout.kind is Kind.CONTAINER:
        return False
    return "__dlpack__" not in dictionary_of(x)


_attribute = functools.lru_cache(maxsize=4096)(Attribute)


def _layout(x: Any) -> ClassLayout:
    layout = layouts[type(x)]
    assert layout is not None
    return layout


def dictionary_of(x: Any) -> dict[str, Any]:
    return object.__getattribute__(x, "__dict__") if type(x).__dictoffset__ else {}


def members_of(x: Any) -> Members:
    """The items and then the attributes of something that has a layout."""
    _, base, slots, _ = _layout(x)
    found: Members = {}
    if base in _CONTAINERS:
        found = dict(base.items(x) if base in MAPPINGS else enumerate(base.__iter__(x)))
    if (attributes := dictionary_of(x)) and attributes is not x:  # as after `self.__dict__ = self`
        found.update(zip(map(_attribute, attributes), attributes.values()))
    for name in slots:
        try:
            found[_attribute(name)] = object.__getattribute__(x, name)
        except AttributeError:
            continue
    return found


def empty_like(x: Any) -> Any:
    """A new instance with no members, for anything but a tuple."""
    base = _layout(x).base
    other = base.__new__(type(x))
    if base is collections.deque:
        base.__init__(other, (), x.maxlen)
    elif base is collections.defaultdict:
        base.__init__(other, x.default_factory)
    if dictionary_of(x) is x:
        object.__setattr__(other, "__dict__", other)
    return other


def put(x: Any, key: Key, value: Any) -> None:
    """Set one member. A sequence may grow by one."""
    _, base, slots, _ = _layout(x)
    if type(key) is Attribute:
        if key.name in slots:
            object.__setattr__(x, key.name, value)
        else:
            dictionary_of(x)[key.name] = value
    elif base in MAPPINGS or key < base.__len__(x):
        base.__setitem__(x, key, value)
    else:
        base.append(x, value)


def remove(x: Any, key: Key) -> None:
    _, base, slots, _ = _layout(x)
    if type(key) is not Attribute:
        base.__delitem__(x, key)
    elif key.name in slots:
        object.__delattr__(x, key.name)
    else:
        del dictionary_of(x)[key.name]


def fill(x: Any, members: Members) -> None:
    """Give `x` exactly these members, in this order."""
    present = list(members_of(x))
    if present != list(members)[: len(present)]:
        for key in reversed(present):
            remove(x, key)
    for key, value in members.items():
        put(x, key, value)


def tuple_like(x: tuple[Any, ...], members: Members) -> tuple[Any, ...]:
    other = tuple.__new__(type(x), [v for key, v in members.items() if type(key) is not Attribute])
    if type(x).__dictoffset__:
        vars(other).update((k.name, v) for k, v in members.items() if type(k) is Attribute)
    return other


def is_tuple(x: Any) -> bool:
    return isinstance(x, tuple) and layouts[type(x)] is not None


def mapped_tuple(x: tuple[Any, ...], function: Callable[[Key, Any], Any]) -> tuple[Any, ...]:
    """`x` itself, if the function leaves each of its members."""
    items = members_of(x)
    mapped = {key: function(key, item) for key, item in items.items()}
    return x if are_same(items, mapped) else tuple_like(x, mapped)


def are_same(a: Members, b: Members) -> bool:
    """Whether both have the very same values, under the same keys in the same order."""
    return list(a) == list(b) and list(map(id, a.values())) == list(map(id, b.values()))


def spelled(key: Key) -> str:
    return f".{key.name}" if type(key) is Attribute else f"[{key!r}]"


def substitute(
    roots: Iterable[Any],
    swap: Callable[[Any], Any],
    members: Callable[[Any], Members] = members_of,
) -> list[Any]:
    """Put `swap(x)` in the place of each `x` within `roots`, and look into those that stay.

    Only tuples are made anew. It gives what stands for the roots themselves.
    """
    seen: dict[int, tuple[Any, Any]] = {}
    pending: list[Any] = []
    found = [_replacement(root, swap, seen, pending) for root in roots]
    while pending:
        holder = pending.pop()
        for key, x in members(holder).items():
            if (other := _replacement(x, swap, seen, pending)) is not x:
                put(holder, key, other)
    return found


def _replacement(
    x: Any, swap: Callable[[Any], Any], seen: dict[int, tuple[Any, Any]], pending: list[Any]
) -> Any:
    if id(x) not in seen:
        other = swap(x)
        if other is x and is_tuple(x):
            other = mapped_tuple(x, lambda _, item: _replacement(item, swap, seen, pending))
        elif other is x and layouts[type(x)]:
            pending.append(x)
        seen[id(x)] = x, other
    return seen[id(x)][1]
