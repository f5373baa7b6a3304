"""Primitives in a recording. Their bodies are not read, and a replay calls them anew."""

from collections.abc import Sequence
from types import FunctionType
from typing import Any

import numpy as np
import optree

from gradients import Op

from ..core.sealed import has_sealed_code
from ..core.tracer import Tracer, detached, layers, live
from .errors import Unfollowable
from .ledger import through_ledger
from .purity.marks import Marks
from .purity.survey import Survey
from .recorder import Recorder


class Primitives:
    """Gives each call its rehearsed result, and makes it a node even if its inputs are constants.

    A body may close over the function's own variables, which a replay finds as the recording left
    them. So they must not depend on a dynamic input, nor change after the call.
    """

    def __init__(self, recorder: Recorder, survey: Survey, results: Sequence[Any]) -> None:
        self._recorder, self._survey, self._results = recorder, survey, iter(results)
        self._calls: list[tuple[Op, list[Any], Marks]] = []
        self._pinned: set[int] = set()

    def __call__(self, op: Op, inputs: Sequence[Any], attrs: dict[str, Any]) -> Any:
        y = next(self._results, None)
        if y is None or isinstance(y, Exception):
            raise Unfollowable(f"it goes on after the primitive {op.name} raised an error")
        roots = [op.impl, attrs, *(x for x in inputs if not hasattr(x, "dtype"))]
        self._calls.append((op, roots, Marks(roots, self._is_local)))
        nodes = tuple(self._recorder.node_of(live(x)) for x in inputs)
        replayed = through_ledger(op, self._float_settings(op), y)
        return self._recorder.follow(optree.tree_map(detached, y), replayed, nodes, attrs)

    def _float_settings(self, op: Op) -> dict[str, Any]:
        """Those for a replay's body, which runs outside the function's own warning filters."""
        recorder = self._recorder
        recorder.reads_float_settings = True
        if not recorder.has_own_filters():
            return dict(np.geterr())
        if recorder.heeds_warnings():
            raise Unfollowable(f"it acts on the warnings of the primitive {op.name}")
        return {}

    def require_unchanged(self) -> None:
        for op, roots, before in self._calls:
            if not Marks(roots, self._is_local).matches(before):
                raise Unfollowable(f"it changes a variable that the primitive {op.name} has read")

    def reached(self) -> list[Any]:
        """What leads to all that the bodies can read."""
        return [roots for _, roots, _ in self._calls]

    def _is_local(self, x: Any) -> bool:
        """Whether the function has made `x`, which a body can reach. Else a guard covers it."""
        if id(x) in self._survey.primitive_bodies or (
            type(x) is FunctionType and has_sealed_code(x)
        ):
            return False
        if id(x) in self._survey.seen:
            self._pin(x)
            return False
        for layer in layers(x) if isinstance(x, Tracer) else ():
            if layer.owner is self._recorder:
                self._recorder.release(layer, "value in a primitive's closure")
        return True

    def _pin(self, x: Any) -> None:
        """A replay's body reads this very object, so an equal one will not do."""
        if id(x) not in self._pinned:
            self._pinned.add(id(x))
            self._survey.guards.same_object(self._survey.seen[id(x)])
