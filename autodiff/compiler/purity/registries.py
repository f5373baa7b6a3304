"""Large tables in installed packages, of which a call reads a few entries.

One guard says that the table holds the same objects. The inside of each matters once it is used.
"""

import collections
import copy
import dataclasses
import itertools
import operator
from collections.abc import Iterable
from typing import Any

from .guards import ATOMS, Ref
from .instances import guard_class_of, is_driven_by_library
from .libraries import is_python_class, is_users_class
from .survey import Survey

_LARGE = 32
_TABLES = (dict, collections.defaultdict, list, tuple, set, frozenset)


def is_registry(survey: Survey, ref: Ref) -> bool:
    return type(ref.value) in _TABLES and len(ref.value) >= _LARGE and survey.is_observed(ref.site)


def guard_registry(survey: Survey, ref: Ref) -> None:
    tables, others, pending = {}, {}, [ref.value]
    while pending:
        if type(x := pending.pop()) not in _TABLES:
            others[id(x)] = x
        elif id(x) not in tables:
            tables[id(x)] = x
            pending += [*x, *x.values()] if isinstance(x, dict) else x
            pending += [x.default_factory] if type(x) is collections.defaultdict else ()
    survey.guards.same_type(ref)
    survey.guards.require(ref, "{1}({0})", _Contents(ref.value, tables.values()).matches)
    visit_entries(survey, ref._replace(path=f"{ref.path}[...]"), others.values())


def visit_entries(survey: Survey, holder: Ref, entries: Iterable[Any]) -> None:
    """For objects that another guard holds in their places."""
    passive: dict[type, bool] = {}
    for x in entries:
        if (kind := type(x)) in ATOMS:
            continue
        if kind not in passive:
            passive[kind] = survey.is_observed(holder.site) and _is_passive(kind)
            if passive[kind]:
                guard_class_of(survey, holder._replace(value=x, is_loose=False))
        visit = lambda x=x: survey.visit(
            survey.guards.fixed(x, holder.path, holder.site)._replace(is_loose=True)
        )
        if not (passive[kind] and survey.put_off(x, visit)):
            visit()


def _is_passive(kind: type) -> bool:
    """Whether only code that a run shows can read its instances."""
    is_plain = all(map(is_python_class, kind.__mro__[:-1])) and is_users_class(kind)
    return is_plain and not is_driven_by_library(kind)


class _Contents:
    """Of a table, and of the `inner` ones that it leads to."""

    def __init__(self, table: Any, inner: Iterable[Any]) -> None:
        self._inner = [x for x in inner if x is not table and not isinstance(x, tuple | frozenset)]
        self._dicts = [x for x in self._inner if isinstance(x, dict)]
        self._sizes, self._held = self._taken(table)

    def _taken(self, table: Any) -> tuple[list[int], list[Any]]:
        own = (
            [table.values(), [getattr(table, "default_factory", None)]]
            if isinstance(table, dict)
            else []
        )
        items = itertools.chain(table, *own, *self._inner, *map(dict.values, self._dicts))
        return [len(table), *map(len, self._inner)], list(items)

    def matches(self, table: Any) -> bool:
        (sizes, items), held = self._taken(table), self._held
        replaced = itertools.compress(zip(items, held), map(operator.is_not, items, held))
        return sizes == self._sizes and all(itertools.starmap(_are_one_value, replaced))


def _are_one_value(a: Any, b: Any) -> bool:
    """A package may store an entry anew on each call."""
    if type(a) is not type(b) or type(a) in ATOMS:
        return type(a) is type(b) and repr(a) == repr(b)
    is_frozen = getattr(getattr(type(a), "__dataclass_params__", None), "frozen", False)
    if not is_frozen or not all(field.compare for field in dataclasses.fields(a)):
        return False
    return bool(copy.deepcopy(a) == copy.deepcopy(b))  # comparing may fill their caches
