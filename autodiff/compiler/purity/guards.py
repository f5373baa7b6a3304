"""The generated function that tells whether a recording still applies to a call."""

import marshal
import pickle
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from gradients.arrays import Array

from ...core.snapshots import is_frozen, same_bits
from ...cpython.mentions import Site
from ...frontend.standins import original
from ..source import Source

ATOMS = (type(None), bool, int, float, complex, str, bytes, type(Ellipsis))
_SMALL = 16384  # bytes, below which comparing a copy is faster than comparing in place

Guard = Callable[[tuple[Any, ...], dict[str, Any]], Any]


class Ref(NamedTuple):
    """A value, the guard's variable for it, and how and where the user's code names it."""

    value: Any
    variable: str
    path: str
    site: Site | None
    is_loose: bool = False  # in a variable or a container, where only code can make use of it


class Guards:
    """A template's `{0}` is its ref's variable. The later fields are refs or constants."""

    def __init__(self) -> None:
        self._source = Source()
        self._lines: list[str] = []
        self.subjects: list[Ref] = []  # one per line

    def fixed(self, value: Any, path: str, site: Site | None) -> Ref:
        """A ref that is the same object on every call."""
        return Ref(value, self._source.constant(value), path, site)

    def fetch(self, parent: Ref, value: Any, path: str, template: str, *fields: Any) -> Ref:
        child = Ref(value, f"v{len(self._lines)}", path, parent.site)
        self._add(child, f"{child.variable} = {self._fill(template, parent, *fields)}")
        return child

    def attribute(self, parent: Ref, name: str) -> Ref:
        """Only for names that the engine spells out itself."""
        return self.fetch(parent, getattr(parent.value, name), parent.path, f"{{0}}.{name}")

    def unpack(
        self, parent: Ref, keys: Iterable[Any], values: list[Any], template: str, *fields: Any
    ) -> dict[Any, Ref]:
        """The items of an iterable, whose length must stay the same."""
        found = {}
        for i, (key, value) in enumerate(zip(keys, values)):
            path = f"{parent.path}[{key!r}]" if type(key) in ATOMS else f"{parent.path}[...]"
            found[i] = Ref(value, f"v{len(self._lines)}_{i}", path, parent.site)
        self._add(parent, f"[{_listed(found.values())}] = {self._fill(template, parent, *fields)}")
        return found

    def require(self, ref: Ref, template: str, *fields: Any) -> None:
        self._add(ref, f"if not ({self._fill(template, ref, *fields)}): return {len(self._lines)}")

    def same_type(self, ref: Ref) -> None:
        self.require(ref, "type({0}) is {1}", type(ref.value))

    def same_object(self, ref: Ref) -> None:
        # While another thread traces, a global may hold a function's stand-in.
        self.require(ref, "{0} is {1} or {2}({0}) is {1}", ref.value, original)

    def same_value(self, ref: Ref) -> None:
        self.require(ref, "{0} is {1} or type({0}) is type({1}) and {0} == {1}", ref.value)

    def same_data(self, ref: Ref) -> None:
        """For atoms and nestings of them. Tells 1 from 1.0 and True, and 0.0 from -0.0."""
        bits = marshal.dumps(ref.value, 2)
        if type(ref.value) in ATOMS:
            self.require(ref, "{0} is {1} or type({0}) is type({1}) and {2}({0}, 2) == {3}",
                         ref.value, marshal.dumps, bits)  # fmt: skip
        elif type(ref.value) is tuple and all(type(item) is str for item in ref.value):
            self.same_value(ref)
        else:
            self.require(ref, "{1}({0}, 2) == {2}", marshal.dumps, bits)

    def same_pickle(self, ref: Ref, view: Callable[[Any], Any]) -> None:
        bits = pickle.dumps(view(ref.value))
        self.same_type(ref)
        self.require(ref, "{1}({2}({0})) == {3}", pickle.dumps, view, bits)

    def same_form(self, ref: Ref) -> None:
        """All but the numbers. Strides count, since they decide which reshapes are views."""
        x = ref.value
        if isinstance(x, np.generic | float | complex):
            self.same_type(ref)
            return
        template = "type({0}) is {1} and {0}.shape == {2} and {0}.strides == {3}"
        template += " and ({0}.dtype is {4} or {0}.dtype == {4})"
        self.require(ref, template, type(x), x.shape, x.strides, x.dtype)
        if not isinstance(x, np.ndarray):
            self.require(ref, "{0}.device == {1}", x.device)

    def same_contents(self, ref: Ref) -> None:
        x = ref.value
        self.same_form(ref)
        if isinstance(x, np.generic):
            shortcut = "" if isinstance(x, np.void) else "{0} is {1} or "  # a record is a view
            template = shortcut + "{0}.dtype == {1}.dtype and {0}.tobytes() == {2}"
            self.require(ref, template, x, x.tobytes())
        elif is_frozen(x):
            self.same_object(ref)
        elif isinstance(x, np.ndarray) and x.nbytes <= _SMALL:
            self.require(ref, "{0}.tobytes() == {1}", x.tobytes())
        else:
            self.require(ref, "{1}({0}, {2})", equal_bits, x.copy("K"))

    def hold_together(self, refs: list[Ref], test: Callable[..., bool]) -> None:
        if refs:
            self.require(refs[0], "{1}(" + _listed(refs) + ")", test)

    def compile(self, inputs: Iterable[Ref], others: Iterable[Ref] = ()) -> Guard:
        """A function of `(args, kwargs)` that gives two lists, of the present values of these refs.

        If a guard fails, it gives the index of that guard's subject.
        """
        body = ["try:", *(" " + line for line in self._lines)]
        body.append(f" return [{_listed(inputs)}], [{_listed(others)}]")
        body.append("except Exception as error: return error.__traceback__.tb_lineno - 3")
        return self._source.function("args, kwargs", body)

    def _fill(self, template: str, *fields: Any) -> str:
        names = (x.variable if type(x) is Ref else self._source.constant(x) for x in fields)
        return template.format(*names)

    def _add(self, subject: Ref, line: str) -> None:
        self._lines.append(line)
        self.subjects.append(subject)


def _listed(refs: Iterable[Ref]) -> str:
    return ", ".join(ref.variable for ref in refs)


def equal_bits(a: Array, b: Array) -> bool:
    """For two host or two device arrays of one shape and dtype."""
    if isinstance(a, np.ndarray):
        return same_bits(np.asarray(a), np.asarray(b))
    return bool((a.ravel().view(np.uint8) == b.ravel().view(np.uint8)).all())


def is_data(x: Any, depth: int = 8) -> bool:
    """Whether `x` is an atom, or lists, tuples and dicts of them."""
    if type(x) in ATOMS:
        return True
    if type(x) not in (list, tuple, dict) or depth == 0:
        return False
    return all(is_data(item, depth - 1) for item in (x.items() if type(x) is dict else x))
