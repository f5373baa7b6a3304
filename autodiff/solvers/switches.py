"""What the derivative of an integrand or a rate leaves out: jumps that move, and hidden state."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from gradients import Op
from gradients.arrays import Array

from ..core.errors import TracingError
from ..core.ties import tie_error
from ..transforms.callbacks.callback import Callback, Evaluator

_HALVINGS = 44
_JUMP = 1e-6  # beside the values near by; a root's edge, as of sqrt(max(h, 0)), stays below it
_NEAR = 40  # points


class _Reading(NamedTuple):
    result: Array
    switches: list[tuple[Op, Any, Sequence[Any]]]  # each with its value and its operands
    position: list[bytes]  # of all the switches


def _read(evaluator: Evaluator, point: Sequence[Array]) -> _Reading:
    result, found = evaluator(*point)
    assert evaluator.path is not None
    switches = [
        (x.op, value, operands) for x, (value, *operands) in zip(evaluator.path.switches, found)
    ]
    position = [np.asarray(part).tobytes() for x in found for part in _parts(x[0])]
    return _Reading(result, switches, position)


def _parts(value: Any) -> Sequence[Any]:
    return value if isinstance(value, tuple) else (value,)


def _has_crossed(before: _Reading, after: _Reading) -> bool:
    """Whether a switch has turned although its operands have hardly moved.

    Otherwise something has made them jump, such as a switch at a fixed time.
    """
    for (op, a, old), (other, b, new) in zip(before.switches, after.switches):
        forms = [list(map(np.shape, operands)) for operands in (old, new)]
        is_same = all(np.array_equal(*pair) for pair in zip(_parts(a), _parts(b)))
        if op is other and forms[0] == forms[1] and not is_same:
            close = lambda x, y: np.isclose(x, y, 1e-6, 1e-9, equal_nan=True)
            if all(np.any(close(x, y)) or not np.size(x) for x, y in zip(old, new)):
                return True
    return False


def _jumps_between(
    evaluator: Evaluator,
    ends: Sequence[Sequence[Array]],
    readings: Sequence[_Reading],
    size: Array,
    limits: tuple[float, float],
) -> Sequence[Array] | None:
    """The first point on the line between two at which a moving switch makes the result jump.

    It looks at no share of that line beyond `limits`.
    """
    point = lambda share: [a + share * (b - a) for a, b in zip(*ends)]
    low, (before, last) = 0.0, readings
    while before.position != last.position:
        high, after = 1.0, last
        for _ in range(_HALVINGS):
            middle = _read(evaluator, point((low + high) / 2))
            if middle.position == before.position:
                low, before = (low + high) / 2, middle
            else:
                high, after = (low + high) / 2, middle
        # A step further out, since x / abs(x) has no value at the switch itself.
        place = point(high)[0]
        further = high - low + 2 * np.spacing(abs(place)) / abs(ends[1][0] - ends[0][0])
        sides = np.clip([low - further, high + further], *limits)
        left, right = (evaluator(*point(x))[0] for x in sides)
        if np.any(np.abs(right - left) > _JUMP * size) and _has_crossed(before, after):
            return point(high)
        low, before = high, after
    return None


def require_no_moving_jump(
    callback: Callback, args: Sequence[Array], values: Sequence[Array], routine: str, line: str
) -> None:
    """Along points in order, on axis 0. The first argument is the variable of integration."""
    groups = callback.groups(args, values)
    for path, points in groups:
        if path.tie is not None and np.any(np.diff(np.sort(points)) == 1):
            raise tie_error(path.tie)
    if not any(path.switches for path, _ in groups):
        return
    evaluator, points = callback.given(values, with_switches=True), list(zip(*args))
    readings = [_read(evaluator, point) for point in points]
    results = np.abs([reading.result for reading in readings])
    results = np.where(np.isfinite(results), results, 0)
    for i, pair in enumerate(itertools.pairwise(readings)):
        if pair[0].position == pair[1].position:
            continue
        size = np.max(results[max(i - _NEAR, 0) : i + _NEAR], axis=0)
        limits = -1.0 if i else 0.0, 2.0 if i + 2 < len(points) else 1.0  # a table may end there
        if (found := _jumps_between(evaluator, points[i : i + 2], pair, size, limits)) is not None:
            raise TracingError(
                f"At {found[0]:.6g} the function that {routine} integrates jumps, or a "
                "derivative of it does that this order needs, and the place of the jump moves.",
                "integrate up to the switch and on from it in separate calls. The limits may be "
                "traced, and a terminal event of solve_ivp finds a switch on the state.",
                line,
            )


def require_same_results(
    recorded: Callable[..., Array], samples: Sequence[tuple[Sequence[Any], Array]], routine: str
) -> None:
    """The record of a function must give what its Python gave the solver."""
    for args, seen in samples:
        found = recorded(*args)
        size = np.max(np.abs(seen), where=np.isfinite(seen), initial=0)
        if np.any(np.abs(found - seen) > 1e-5 * size + 1e-12):
            raise TracingError(
                f"The function that {routine} calls gives other results when it is called again, "
                "so it keeps state or draws random numbers, and has no derivative.",
                "make it depend on its arguments alone. For a change of regime, end one solve at "
                "an event and start the next.",
            )
