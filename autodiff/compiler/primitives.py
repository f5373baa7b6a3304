"""Primitives in a recording. Their bodies are not read, and a replay calls them anew."""

import functools
import gc
import types
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import optree

from gradients import Op

from ..core.tracer import Tracer, detached, layers, live
from ..transforms.wrapping import Transformed
from .errors import Unfollowable
from .ledger import through_ledger
from .purity.instances import CONTAINERS, is_users_class
from .purity.survey import Survey
from .recorder import Recorder

_HOLDERS = (*CONTAINERS, types.CellType, types.MethodType, types.SimpleNamespace)
_WRAPPERS = (functools.partial, Transformed)


class Primitives:
    """Gives each call its rehearsed result, and makes it a node even if its inputs are constants.

    A body may close over the function's own variables, which a replay finds as the recording left
    them. So they must not depend on a dynamic input, nor change after the call.
    """

    def __init__(self, recorder: Recorder, survey: Survey, results: Sequence[Any]) -> None:
        self._recorder, self._survey, self._results = recorder, survey, iter(results)
        self._calls: list[tuple[Op, list[Any], list[Any]]] = []
        self._pinned: set[int] = set()

    def __call__(self, op: Op, inputs: Sequence[Any], attrs: dict[str, Any]) -> Any:
        y = next(self._results, None)
        if y is None or isinstance(y, Exception):
            raise Unfollowable(f"it goes on after the primitive {op.name} raised an error")
        roots = [op.impl, attrs, *(x for x in inputs if not hasattr(x, "dtype"))]
        self._calls.append((op, roots, self._local_state(roots)))
        nodes = tuple(self._recorder.node_of(live(x)) for x in inputs)
        return self._recorder.follow(optree.tree_map(detached, y), through_ledger(op), nodes, attrs)

    def require_unchanged(self) -> None:
        for op, roots, before in self._calls:
            if [mark for _, mark in self._local_state(roots)] != [mark for _, mark in before]:
                raise Unfollowable(f"it changes a variable that the primitive {op.name} has read")

    def _local_state(self, roots: list[Any]) -> list[tuple[Any, Any]]:
        """Each object that the function has made and a body can reach, with a mark of its state."""
        state, pending, seen = [], list(roots), set()
        while pending:
            x = pending.pop()
            state.append((x, id(x)))
            if id(x) in seen or id(x) in self._survey.primitive_bodies:
                continue
            seen.add(id(x))
            if id(x) in self._survey.seen:
                self._pin(x)
            elif isinstance(x, Tracer):
                for layer in layers(x):
                    if layer.owner is self._recorder:
                        self._recorder.release(layer, "value in a primitive's closure")
                pending.append(x.concrete())
            elif isinstance(x, np.ndarray):
                state.append((x, zlib.crc32(x.tobytes())))
            elif isinstance(x, types.FunctionType):
                pending += [x.__closure__, x.__defaults__, x.__kwdefaults__]
            elif isinstance(x, _HOLDERS + _WRAPPERS) or is_users_class(type(x)):
                pending += [part for part in gc.get_referents(x) if not isinstance(part, type)]
        return state

    def _pin(self, x: Any) -> None:
        """A replay's body reads this very object, so an equal one will not do."""
        if id(x) not in self._pinned:
            self._pinned.add(id(x))
            self._survey.guards.same_object(self._survey.seen[id(x)])
