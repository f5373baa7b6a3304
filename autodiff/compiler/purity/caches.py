"""`functools.cache` and `lru_cache`. A hit runs no code, and gives an object that may be edited."""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

from ...cpython.caches import keys_and_results
from .coverage import Coverage
from .guards import ATOMS, Ref
from .instances import read_attribute
from .marks import Marks
from .registries import visit_entries
from .survey import Survey


def guard_cache(survey: Survey, ref: Ref) -> None:
    cache, guards = ref.value, survey.guards
    guards.same_object(ref)
    survey.caches.append(ref)
    survey.is_plain = False
    survey.visit(body := guards.attribute(ref, "__wrapped__"))
    survey.memoised.add(id(getattr(body.value, "__code__", None)))
    names = [name for name in vars(cache) if not name.startswith(("__", "cache_"))]
    survey.attributes.expose(cache, names, functools.partial(read_attribute, survey, ref))
    results = {id(x): x for x in _mutable_results(cache)}
    survey.cached |= results
    visit_entries(survey, ref._replace(path=f"a result of {ref.path}"), results.values())


def _mutable_results(cache: Any) -> Iterator[Any]:
    return filter(_is_mutable, keys_and_results(cache)[1])


def _is_mutable(x: Any) -> bool:
    if type(x) is tuple:
        return any(map(_is_mutable, x))
    return type(x) not in ATOMS and not isinstance(x, np.number | np.bool_)


def new_results(survey: Survey) -> Iterator[tuple[Ref, Any]]:
    """Each cache, with each mutable result that it has gained since the survey."""
    for ref in survey.caches:
        yield from ((ref, x) for x in _mutable_results(ref.value) if id(x) not in survey.cached)


def may_have_edited_new_results(survey: Survey, coverage: Coverage | None) -> bool:
    """Whether the run since the survey may have changed what it had just put in a cache."""
    made = coverage.made if coverage else {}
    return not all(
        id(x) in made and made[id(x)].matches(Marks([x])) for _, x in new_results(survey)
    )


def guard_entries(survey: Survey) -> None:
    """The caches may grow, but each key must still lead to the result that it has now."""
    for ref in survey.caches:
        keys, results = held = keys_and_results(ref.value)
        entries = frozenset(zip(map(id, keys), map(id, results)))
        survey.guards.require(ref, "{1}({0}, {2}, {3})", _still_holds, entries, held)
        parts = {id(x): x for key in keys for x in (key if isinstance(key, tuple | list) else ())}
        for number, x in parts.items():
            if number in survey.seen and type(x).__hash__ is vars(object)["__hash__"]:
                survey.guards.same_object(survey.seen[number])  # its twin has another entry


def _still_holds(cache: Any, entries: frozenset[tuple[int, int]], alive: Any) -> bool:
    keys, results = keys_and_results(cache)
    return entries.issubset(zip(map(id, keys), map(id, results)))
