"""Which lines a run executes, so that a `print` on a branch not taken does no harm."""

import logging
import random
from collections.abc import Collection
from types import FrameType
from typing import Any, Self

from ...core.trace import state
from ...cpython import stepping
from ...cpython.callsite import describe
from ...cpython.mentions import is_seeding
from ..errors import Reason

# Functions through which a library shows that a call was not pure, by the id of their code.
_TELLTALES = {
    id(random.SystemRandom.getrandbits.__code__): "it makes a random generator without a seed",
    id(logging.Logger.handle.__code__): "it writes to a log",
}


class Coverage:
    """Watches each line of `codes`, and each instruction of `exact`. All three hold ids.

    What `memoised` code does is left out, since it runs in one call and not in the next.
    """

    def __init__(
        self, codes: Collection[int], exact: Collection[int], memoised: Collection[int]
    ) -> None:
        self.lines: dict[int, set[int]] = {code: set() for code in codes}
        self.exact, self.memoised = exact, memoised
        self._is_filling_cache = False
        self.path = 0  # a hash of the instructions that ran in `exact`
        self.impurity: Reason | None = None
        self.is_complete = False  # stays False if a debugger took over meanwhile

    def __enter__(self) -> Self:
        watched = {*self.lines, *_TELLTALES}

        def on_call(frame: FrameType, event: str, argument: Any) -> Any:
            return self._enter(frame) if id(frame.f_code) in watched else None

        self._watch = stepping.CallWatch(on_call)
        self._watch.start(with_instructions=bool(self.exact))
        return self

    def __exit__(self, *exception: Any) -> None:
        self.is_complete = self._watch.stop()
        del self._watch

    def _enter(self, frame: FrameType) -> Any:
        code = id(frame.f_code)
        if state.opaque:
            return None
        if code in _TELLTALES:
            self._note_impurity(frame)
            return None
        if self._is_filling_cache:
            return None
        if code in self.memoised:
            self._is_filling_cache = True
            return self._until_return
        self.lines[code].add(frame.f_lineno)
        return stepping.follow(frame, self._on_step, with_instructions=code in self.exact)

    def _until_return(self, frame: FrameType, event: str, argument: Any) -> Any:
        self._is_filling_cache = event != "return"
        return self._until_return

    def _note_impurity(self, frame: FrameType) -> None:
        why = _TELLTALES[id(frame.f_code)]
        if frame.f_back is not None and is_seeding(frame.f_back):
            return
        while id(frame.f_code) not in self.lines and frame.f_back is not None:
            frame = frame.f_back
            if frame.f_code.co_name == "<module>":
                return  # an import, which happens once
        self.impurity = Reason(why, describe(frame.f_code, frame.f_lasti))

    def _on_step(self, frame: FrameType, event: str, argument: Any) -> Any:
        if event == "opcode":
            self.path = hash((self.path, frame.f_lasti))
        else:
            self.lines[id(frame.f_code)].add(frame.f_lineno)
        return self._on_step

    def matches(self, other: "Coverage") -> bool:
        return self.is_complete and (self.lines, self.path) == (other.lines, other.path)
