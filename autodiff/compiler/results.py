"""From a program's outputs to what the function returns, and to its writes to arguments."""

import collections
import types
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from gradients.arrays import Array, dtype_of, shape_of

from ..core import members, trees
from ..core.labelled import front_ends
from ..core.members import Attribute, Key
from ..core.tracer import Tracer, current, live, released
from ..storage import ViewStep
from .arguments import SurveyedCall
from .errors import Unfollowable
from .purity.guards import ATOMS, Ref
from .purity.libraries import is_python_class, is_users_class
from .purity.overlaps import Footprint
from .recorder import Recorder, is_dynamic
from .source import Source
from .state.effects import Append, StateStore
from .state.holders import MISSING, store

Finish = Callable[[Sequence[Array], Sequence[Array], Sequence[Any]], Any]
_IMMUTABLE = (*ATOMS, range, slice, np.dtype, np.str_)
_OF_METHODS = ("__func__", "__self__")
_CONTAINERS = (tuple, list, dict, collections.OrderedDict, types.SimpleNamespace, object)


class Results:
    """Writes `finish(outputs, inputs, held)`, and gives the graph the outputs that it needs.

    `held` are objects that the guard finds and that the function returns themselves.
    """

    def __init__(
        self, call: SurveyedCall, recorder: Recorder, tracers: list[Any], copies: dict[int, Ref]
    ) -> None:
        self.held: list[Ref] = []
        self.written = [
            i for i, x in enumerate(tracers) if isinstance(x, Tracer) and x.history is not None
        ]
        self._places: dict[str, int] = {}  # in `held`, by the guard's variable
        self._call, self._recorder = call, recorder
        self._known = call.survey.seen | copies | (call.lifted.known() if call.lifted else {})
        self._memory = Footprint(ref.value for ref in (*call.inputs, *call.survey.arrays))
        self._source = Source()
        self._lines = [f"inputs[{i}][...] = {self._output(tracers[i])}" for i in self.written]
        self._names = {id(x): f"inputs[{i}]" for i, x in enumerate(tracers) if x is not None}
        self._unnamed: dict[int, tuple[Any, ...]] = {}
        self._sharers: collections.Counter[int] = collections.Counter()

    def finish(self, result: Any, expected: Any, effects: Sequence[StateStore | Append]) -> Finish:
        """`expected` is what the plain function returned."""
        self._count_sharers([result, [effect.value for effect in effects]], set())
        returned = self._expression(result, expected)
        last = [self._store(*x) if isinstance(x, StateStore) else self._append(*x) for x in effects]
        self._lines += last
        return self._source.function("outputs, inputs, held", [*self._lines, f"return {returned}"])

    def _store(self, holder: Ref, key: Key, x: Any, expected: Any) -> str:
        value = self._source.constant(x) if x is MISSING else self._expression(x, expected)
        held, own = self._held(holder), getattr(holder.value, "__dict__", {})
        if type(key) is Attribute and key.name in own and x is not MISSING:
            return f"{held}.__dict__[{self._source.constant(key.name)}] = {value}"
        return self._call_of(store, held, self._source.constant(key), value)

    def _append(self, holder: Ref, x: Any, expected: Any) -> str:
        return f"{self._held(holder)}.append({self._expression(x, expected)})"

    def _held(self, ref: Ref) -> str:
        place = self._places.setdefault(ref.variable, len(self.held))
        self.held += [ref] * (place == len(self.held))
        return f"held[{place}]"

    def _count_sharers(self, x: Any, seen: set[int]) -> None:
        if id(x) in seen or id(x) in self._known:
            return
        seen.add(id(x))
        if isinstance(x, Tracer):
            self._sharers[id(x if x.origin is None else x.origin.base)] += 1
        elif _is_filled(x):
            for part in members.members_of(x).values():
                self._count_sharers(part, seen)
        elif _is_rebuilt(x):
            for part in (*_items(x), *_attributes(x).values()):
                self._count_sharers(part, seen)

    def _output(self, x: Any) -> str:
        outputs = self._recorder.graph.outputs
        outputs.append(self._recorder.node_of(live(x)))
        return f"outputs[{len(outputs) - 1}]"

    def _expression(self, x: Any, expected: Any) -> str:
        if x is expected and isinstance(x, Tracer):  # no plain run has been made
            expected = x.concrete()
        if (
            isinstance(x, Tracer)
            and x.owner is None
            and x.origin is None
            and id(x.held) in self._known
        ):
            x = x.held
        expected = live(expected)  # which a tape may have left traced
        if type(x) is str and "namespace(" in x and self._call.survey.namespaces:
            raise Unfollowable("it returns the text of a namespace, which shows all its attributes")
        if isinstance(x, _IMMUTABLE) and type(x) is type(expected):
            if type(x) in (bool, int) and x != expected:  # as a count of a solver's calls would
                raise Unfollowable("a traced run counts otherwise than the Python does")
            return self._source.constant(x)
        if id(x) in self._names:
            return self._names[id(x)]
        if id(x) in self._known:
            return self._held(self._known[id(x)])
        if _is_compressed(expected) and isinstance(x, type(expected)):
            return self._named(x, self._compressed(x, expected))
        if isinstance(x, Tracer) or _is_numeric(x):
            return self._named(x, self._array(x, expected))
        if front_ends[type(x)] is not None:
            return self._named(x, self._table(x, expected))
        if type(expected) is tuple and isinstance(x, tuple):  # CuPy's results have no names
            x = self._unnamed.setdefault(id(x), tuple(x))
        if type(x) is types.MethodType is type(expected):
            parts = (self._expression(getattr(x, n), getattr(expected, n)) for n in _OF_METHODS)
            return self._call_of(types.MethodType, *parts)
        if _is_filled(x) and type(x) is type(expected):
            return self._object(x, expected)
        if not _is_rebuilt(x) or type(x) is not type(expected):
            raise Unfollowable(f"it returns a {type(expected).__name__}, which cannot be made anew")
        return self._named(x, self._container(x, expected))

    def _named(self, x: Any, expression: str) -> str:
        name = self._names[id(x)] = f"v{len(self._lines)}"
        self._lines.append(f"{name} = {expression}")
        return name

    def _array(self, x: Any, expected: Any) -> str:
        is_number = _is_numeric(expected) or type(expected) in (bool, int)
        if not is_number or (shape_of(x), dtype_of(x)) != (shape_of(expected), dtype_of(expected)):
            raise Unfollowable("a traced run returns other shapes or types than the Python does")
        view = x.origin if isinstance(x, Tracer) else None
        if view is not None and (id(view.base) in self._names or self._sharers[id(view.base)] > 1):
            base = self._names.get(id(view.base)) or self._named(view.base, self._output(view.base))
            steps = [_with_plain_indices(step) for step in view.path(view.steps)]
            return self._call_of(_view, base, self._source.constant(steps))
        if self._memory.meets(expected):
            raise Unfollowable("it returns a view of an array that is not one of its inputs")
        output = self._output(x)
        value = x.concrete() if isinstance(current(x), Tracer) else x
        if type(value) is type(expected):
            return output
        return self._call_of(np.array if type(expected) is np.ndarray else type(expected), output)

    def _table(self, x: Any, expected: Any) -> str:
        (arrays, structure), (wanted, nesting) = trees.flatten(x), trees.flatten(expected)
        if structure.is_leaf() or structure != nesting or _dtypes(arrays) != _dtypes(wanted):
            raise Unfollowable(f"it returns a {type(expected).__name__}, which cannot be made anew")
        return self._call_of(structure.unflatten, f"[{', '.join(map(self._output, arrays))}]")

    def _compressed(self, x: Any, expected: Any) -> str:
        names = ("data", "indices", "indptr")
        parts = (self._expression(getattr(x, name), getattr(expected, name)) for name in names)
        shape = self._source.constant(expected.shape)
        return self._call_of(type(expected), f"({', '.join(parts)})", shape)

    def _object(self, x: Any, expected: Any) -> str:
        """It is named before it is filled, since its parts may refer back to it."""
        parts, wanted = members.members_of(x), members.members_of(expected)
        factory = x.default_factory if isinstance(x, collections.defaultdict) else None
        if len(parts) != len(wanted) or not (factory is None or isinstance(factory, type)):
            raise Unfollowable(f"it returns a {type(x).__name__}, which cannot be made anew")
        constant, own = self._source.constant, getattr(x, "__dict__", {})
        name = self._named(x, self._call_of(members.empty_like, constant(members.empty_like(x))))
        plain, others = [], []
        for (key, part), (twin, value) in zip(parts.items(), wanted.items()):
            if type(key) is not Attribute:
                others.append((self._expression(key, twin), self._expression(part, value)))
            elif key != twin:
                raise Unfollowable("a traced run returns another nesting than the Python does")
            elif key.name in own:
                plain.append(f"{constant(key.name)}: {self._expression(part, value)}")
            else:
                others.append((constant(key), self._expression(part, value)))
        self._lines += [f"{name}.__dict__.update({{{', '.join(plain)}}})"] * bool(plain)
        self._lines += [self._call_of(members.put, name, *pair) for pair in others]
        return name

    def _container(self, x: Any, expected: Any) -> str:
        items, wanted = _items(x), _items(expected)
        attributes, wanted_attributes = _attributes(x), _attributes(expected)
        if len(items) != len(wanted) or attributes.keys() != wanted_attributes.keys():
            raise Unfollowable("a traced run returns another nesting than the Python does")
        parts = list(map(self._expression, items, wanted))
        if isinstance(x, dict):
            keys = map(self._expression, x, expected)
            built = "{" + ", ".join(f"{key}: {part}" for key, part in zip(keys, parts)) + "}"
        else:
            listed = "".join(part + ", " for part in parts)
            built = f"[{listed}]" if type(x) is list else f"({listed})"
        if type(x) in (tuple, list, dict):
            return built
        values = (
            self._expression(attributes[name], wanted_attributes[name]) for name in attributes
        )
        names = self._source.constant(tuple(attributes))
        kind = self._source.constant(type(x))
        return self._call_of(_instance, kind, built, f"zip({names}, [{', '.join(values)}])")

    def _call_of(self, function: Callable[..., Any], *arguments: str) -> str:
        return f"{self._source.constant(function)}({', '.join(arguments)})"


def _dtypes(arrays: Sequence[Array]) -> list[np.dtype]:
    return [x.dtype for x in arrays]


def _is_numeric(x: Any) -> bool:
    return is_dynamic(x) or (type(x) is np.ndarray and x.dtype.kind in "biufc")


def _is_compressed(x: Any) -> bool:
    """Whether it is a CSR or CSC matrix of SciPy's."""
    return type(x).__module__ in ("scipy.sparse._csr", "scipy.sparse._csc")


def _with_plain_indices(step: ViewStep) -> ViewStep:
    return step._replace(indices=tuple(released(i, "index") for i in step.indices))


def _view(x: Array, steps: Sequence[ViewStep]) -> Array:
    for step in steps:
        x = step.plain(x)
    return x


def _is_filled(x: Any) -> bool:
    """Whether `x` is made empty, and then given its members."""
    has_layout = members.layouts[type(x)] is not None
    return has_layout and type(x) not in (list, dict) and not isinstance(x, tuple)


def _is_rebuilt(x: Any) -> bool:
    """Whether `x` is no more than its items and attributes."""
    is_named_tuple = type(x).__bases__ == (tuple,) and hasattr(x, "_fields")
    return is_named_tuple or (
        all(
            base in _CONTAINERS
            or base.__module__ in ("abc", "typing")
            or (is_users_class(base) and is_python_class(base))
            for base in type(x).__mro__
        )
        and type(x) is not object
    )


def _items(x: Any) -> list[Any]:
    return (
        list(x.values()) if isinstance(x, dict) else list(x) if isinstance(x, list | tuple) else []
    )


def _attributes(x: Any) -> dict[str, Any]:
    state = None if type(x) in (tuple, list, dict) else object.__getstate__(x)
    own, slots = state if isinstance(state, tuple) else (state, None)
    return {**(own or {}), **(slots or {})}


def _instance(kind: Any, items: Any, attributes: Iterable[tuple[str, Any]]) -> Any:
    """Made without its `__init__`, whose work is among the attributes."""
    base: Any = next(base for base in kind.__mro__ if base in _CONTAINERS)
    x = tuple.__new__(kind, items) if base is tuple else base.__new__(kind)
    if isinstance(x, list | dict):
        base.__init__(x, items)
    for name, value in attributes:
        object.__setattr__(x, name, value)
    return x
