"""`debug_nans`: following each NaN and infinity from the operation that made it to the result.

The debugger is the lowest level of tracing, so it sees the ops of every transform's rules too.
A value's link says which of its entries are not finite, and where each of those came from.
"""

import contextlib
import functools
import itertools
import operator
import sys
from collections.abc import Callable, Iterator, Sequence
from types import FrameType
from typing import Any, NamedTuple

import numpy as np

from gradients import Op, donation
from gradients.arrays import Array, has_memory, is_inexact, namespace

from .core import trees
from .core.backward import BackwardPass
from .core.errors import AutodiffError
from .core.record import ForwardOperation
from .core.tape import ReverseTrace
from .core.trace import Trace, state
from .core.tracer import Tracer, detached, is_differentiated, layers, live
from .cpython.callsite import user_line
from .frontend.standins import stand_in_for
from .transforms.forward import ForwardTrace
from .transforms.wrapping import Transformed

_FIX = "keep that operation inside its domain, or discard those entries with np.where."


class NonFiniteError(AutodiffError, FloatingPointError):
    """A NaN or an infinity reached a result inside `debug_nans`."""


class _Origin(NamedTuple):
    number: int  # in the order of running
    event: str
    line: str
    example: str


Taint = dict[_Origin, Array]  # by origin, a mask of the entries that are not finite
Seed = tuple[Tracer, Array, Array | None]


def _non_finite(x: Any) -> Array | None:
    """A mask of the entries that are NaN or infinite, if there are any."""
    if not (isinstance(x, float | complex) or (has_memory(x) and is_inexact(x))):
        return None
    finite = np.isfinite(x)
    return None if finite.all() else ~finite


def _each(y: Any) -> tuple[Any, ...]:
    return y if type(y) is tuple else (y,)


def _running_rule() -> ForwardOperation | Op | None:
    """The record that is being pulled back, or the op whose tangent is being computed."""
    frame: FrameType | None = sys._getframe(1)
    op = None
    while frame is not None:
        if frame.f_code is BackwardPass._walk.__code__:
            return frame.f_locals["record"]
        if frame.f_code is ForwardTrace.process.__code__ and "y" in frame.f_locals:
            op = frame.f_locals["op"]
        frame = frame.f_back
    return op


def _example(op: Op, values: Sequence[Any], y: Array, bad: Array) -> str:
    place = np.unravel_index(int(bad.argmax()), bad.shape)
    entry = lambda x: f"{namespace(x).broadcast_to(x, bad.shape)[place].item():g}"
    inputs = ", ".join(map(entry, values)) if op.kind == "elementwise" else "..."
    return f"{op.name}({inputs}) = {entry(y)}"


def _inherited(
    op: Op, values: list[Any], attrs: dict[str, Any], taints: list[Taint], y: Array, position: int
) -> tuple[Taint, Array | None]:
    """Which non-finite entries of `y` came from each earlier origin, and which are new."""
    rest = _non_finite(y)
    if rest is None:
        return {}, None

    def still_bad(origins: Sequence[_Origin]) -> Array:
        """Runs the op again, with a number in place of the other origins' entries."""
        inputs = list(values)
        for i, taint in enumerate(taints):
            for mask in (mask for origin, mask in taint.items() if origin not in origins):
                inputs[i] = np.where(mask, 0.5, inputs[i])
        with np.errstate(all="ignore"):
            return ~np.isfinite(_each(op.impl(*inputs, **attrs))[position])

    def reach(origins: Sequence[_Origin]) -> Array:
        if op.kind == "elementwise" and not op.selects:
            masks = (taint[origin] for taint in taints for origin in origins if origin in taint)
            return functools.reduce(operator.or_, masks)
        if op.kind in ("opaque", "general") and not op.selects:
            return True  # 0.5 may be no valid input
        return still_bad(origins) & ~still_bad(())

    groups: dict[tuple[str, str], list[_Origin]] = {}  # a loop's origins count as one
    for origin in sorted({origin for taint in taints for origin in taint}):
        groups.setdefault((origin.event, origin.line), []).append(origin)
    found = {}
    for origins in groups.values():
        if (mask := rest & reach(origins)).any():
            found[origins[0]], rest = mask, rest & ~mask
    return found, rest if rest.any() else None


class _Debugger(Trace):
    def __init__(self) -> None:
        super().__init__()
        self.active = self.is_open = self.idle = True
        self._numbers = itertools.count()
        self._in_targets: list[_Origin] = []
        self._by_rule: list[tuple[list[ForwardOperation], int, ForwardOperation]] = []

    def _origin(self, name: str, event: str, example: str = "") -> _Origin:
        rule, line = _running_rule(), user_line()
        if rule is not None:
            name = f"The derivative of {rule.name}"
            line = rule.line if isinstance(rule, ForwardOperation) else line
        return _Origin(next(self._numbers), f"{name} {event}", line, example)

    def _taint(self, x: Any) -> Taint:
        layer = next((layer for layer in layers(x) if layer.owner is self), None)
        return {} if layer is None else layer.link

    def follow(self, x: Array, origin: Callable[[], _Origin] | None = None) -> Array:
        """`x` with this trace beneath all its others."""
        if isinstance(x, Tracer) and isinstance(x := live(x), Tracer):
            return x if x.owner is self else Tracer(x.owner, self.follow(x.held, origin), x.link)
        if not (self.active and has_memory(x) and is_inexact(x)):
            return x
        bad = _non_finite(x)
        origin = origin or (lambda: self._origin("An argument", "held NaN or infinity on entry"))
        return Tracer(self, x, {} if bad is None else {origin(): bad})

    def follow_seeds(self, tape: ReverseTrace, seeds: Sequence[Seed]) -> list[Seed]:
        """A loss counts as a result even where only its gradient is returned."""
        if not any(trace.differentiates and trace is not tape for trace in state.open):
            self._in_targets += [o for y, _, mask in seeds if mask is None for o in self._taint(y)]
        return [(y, self.follow(g), mask) for y, g, mask in seeds]

    def process(self, op: Op, args: Sequence[Any], attrs: dict[str, Any]) -> Any:
        self._pass_on_lines()
        values = [x.held if isinstance(x, Tracer) else x for x in args]
        taints: list[Taint] = [x.link if isinstance(x, Tracer) else {} for x in args]
        for i, x in enumerate(args):
            if not isinstance(x, Tracer) and (bad := _non_finite(x)) is not None:
                taints[i] = {self._origin(op.name, "was given a NaN or infinite constant"): bad}
        if any(taints):
            donation.withdraw()  # the op will run again on these inputs
        y = op.impl(*values, **attrs)
        found = [np.complex128(x) if type(x) is complex else x for x in _each(y)]
        for i, x in enumerate(found):
            if has_memory(x) and is_inexact(x):
                taint, own = _inherited(op, values, attrs, taints, x, i)
                if own is not None:
                    example = _example(op, values, x, own)
                    taint[self._origin(op.name, "gave NaN or infinity", example)] = own
                found[i] = Tracer(self, x, taint)
        return tuple(found) if type(y) is tuple else found[0]

    def _pass_on_lines(self) -> None:
        """Give what outer tapes record of a backward rule the line of that rule's operation."""
        for records, start, source in self._by_rule:
            for record in records[start : start + 1]:
                record.code, record.offset = source.code, source.offset
        tapes = [t.operations for t in state.open if isinstance(t, ReverseTrace) and t.active]
        rule = _running_rule() if tapes else None
        self._by_rule = [(x, len(x), rule) for x in tapes if isinstance(rule, ForwardOperation)]

    def call_as_one_step(self, function: Callable[..., Any], args: Sequence[Any]) -> Any:
        """Run a user's rule, or the body of a `custom_gradient`, on plain arrays."""
        records = [x for x in args if isinstance(x, ForwardOperation)]
        inputs = trees.flatten((args, [(list(x.saved), x.result) for x in records]))[0]
        earlier = [origin for x in inputs for origin in self._taint(x)]
        name = records[0].name if records else next(x for x in args if isinstance(x, str))
        with self.switched(False):
            result = trees.tree_map(live, function(*args))
        origin = lambda: min(earlier, default=None) or self._origin(name, "gave NaN or infinity")
        return trees.tree_map(lambda x: self.follow(x, origin), result)

    def call(self, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        """Run an entry point, and examine its results unless another computation takes them."""
        __tracebackhide__ = True
        if not self.idle:
            return function(*args, **kwargs)
        is_tape = (
            not isinstance(function, Transformed) and args and isinstance(args[0], ReverseTrace)
        )
        is_last = is_tape or not state.open
        # Nothing differentiates under a bare jit or vmap, so a second call follows the arguments.
        copies = (
            trees.tree_map(detached, (args, kwargs), trees.is_parameter)
            if isinstance(function, Transformed)
            else None
        )
        self.idle, self._in_targets = False, []
        try:
            result = function(*args, **kwargs)
            if is_last:
                self._examine(result, function, copies)
        finally:
            self.idle = True
        return self._released(result) if is_last else result

    def _examine(self, result: Any, function: Callable[..., Any], copies: Any) -> None:
        __tracebackhide__ = True
        leaves = [x for x in trees.opened(result)[0] if not is_differentiated(x)]
        origins = [*self._in_targets, *(origin for x in leaves for origin in self._taint(x))]
        if not origins:
            plain = (x.concrete() if isinstance(x, Tracer) else x for x in leaves)
            if all(_non_finite(x) is None for x in plain):
                return
            with contextlib.suppress(Exception):  # the function need not be traceable
                args, kwargs = trees.tree_map(self._follow_argument, copies, trees.is_parameter)
                again = trees.opened(stand_in_for(function)(*args, **kwargs))[0]
                origins = [origin for x in again for origin in self._taint(x)]
        if not origins:
            raise NonFiniteError(
                "The result holds NaN or infinity, made by code that is not traced.",
                "look at the constants and the plain arrays that the function uses.",
            )
        first = min(origins)
        example = f": {first.example}" if first.example else ""
        raise NonFiniteError(f"{first.event}, which reaches the result{example}.", _FIX, first.line)

    def _follow_argument(self, x: Any) -> Any:
        return self.follow(np.float64(x) if type(x) is float else x)

    def _released(self, result: Any) -> Any:
        def plain(x: Any) -> Any:
            if not isinstance(x, Tracer) or not isinstance(x := live(x), Tracer):
                return x
            return detached(x.held) if x.owner is self else x

        leaves, structure = trees.opened(result, trees.is_traced)
        is_traced = any(isinstance(x, Tracer) for x in leaves)
        return structure.unflatten(map(plain, leaves)) if is_traced else result


@contextlib.contextmanager
def debug_nans() -> Iterator[None]:
    """Inside this block, a transform or a tape whose result holds NaN or infinity raises.

    The error, a `FloatingPointError`, names the first operation, forward or backward, whose NaN or
    infinity reached that result, and the line that called it. Discarded entries do not count.
    """
    outer = state.debugger
    debugger = state.debugger = outer or _Debugger()
    try:
        yield
    finally:
        state.debugger = outer
        debugger.active = debugger.is_open = outer is not None
