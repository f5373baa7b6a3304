"""Lists that a call only appends to. Their contents are then none of its business."""

import collections
from collections.abc import Callable, Iterable
from typing import Any, Self

from ...codegen.loops.steps import Unsupported
from ...core.members import Members
from ...core.trace import state
from ...cpython.callsite import user_line
from ..errors import Reason, Refusal
from ..loops.body import open_body
from ..purity.guards import Ref
from ..recorder import Recorder


def is_appended_to(x: Any, before: Members, after: Members) -> bool:
    if type(x) is collections.deque:
        return True  # which may have dropped its first items
    has_grown = type(x) is list and len(after) > len(before)
    return has_grown and all(a is b for a, b in zip(before.values(), after.values()))


class Log:
    """Stands in for such a list during a recording."""

    recorder: Recorder | None = None
    ref: Ref | None = None

    def __init__(self, real: Any, guesses: set[int] | None = None) -> None:
        """If it is among the `guesses`, reading it only takes it out of them."""
        self.real, self.appended, self._guesses = real, list[Any](), guesses

    def append(self, x: Any) -> None:
        if open_body():
            raise Unsupported("it appends to a list that outlasts the call")
        (self.appended if self.recorder in state.open else self.real).append(x)

    def extend(self, items: Iterable[Any]) -> None:
        for x in items:
            self.append(x)

    def __iadd__(self, items: Iterable[Any]) -> Self:
        self.extend(items)
        return self

    def __getattr__(self, name: str) -> Any:
        member = getattr(self.real, name)
        if self._guesses is not None:
            self._guesses.discard(id(self.real))
        elif self.recorder is not None and self.ref is not None and self.recorder in state.open:
            self.recorder.refuse(why := f"it appends to `{self.ref.path}`, and also reads it")
            raise Refusal(Reason(why, user_line()))
        return member


def _reading(name: str) -> Callable[..., Any]:
    return lambda log, *args: log.__getattr__(name)(*args)


for _name in [
    "len",
    "iter",
    "reversed",
    "contains",
    "getitem",
    "setitem",
    "delitem",
    "add",
    "mul",
    "eq",
    "ne",
    "repr",
]:
    setattr(Log, f"__{_name}__", _reading(f"__{_name}__"))
