"""The infinite slope of a root at 0, which goes back apart from the rest of the gradient.

It ends where a partial derivative is 0, as in `sqrt(d @ a @ d)` at 0 or in `sqrt(0 * x)`. The root
is at its minimum there, so 0 is the only derivative that it can have. Adding the steep part to the
rest is always safe, and gives what the chain rule does.
"""

import math
from collections.abc import Sequence

import numpy as np

from gradients import OPS
from gradients.arrays import Array, Traced, namespace, shape_of
from gradients.selection import keep
from gradients.squares import KINKED

from .record import ForwardOperation, Slot
from .rules import builtin_gradients


def irregular(like: Array, seed: int) -> Array:
    """Positive numbers among which nothing cancels."""
    shape = shape_of(like)
    return 2 + np.sin(namespace(like).arange(math.prod(shape)).reshape(shape) * 1.7 + seed)


def steep_part(root: ForwardOperation, g: Array, mask: Array | None) -> Array:
    """What the usual rule gives where the flat one gives 0."""
    is_zero = (root.saved[0] if len(root.parents) > 1 else root.result) == 0
    usual: Array = builtin_gradients(OPS[root.name], root, g, root.parents[:1])[0]
    is_steep = is_zero & ~np.isfinite(usual)
    return keep(is_steep if mask is None else is_steep & mask, usual)


def may_end_in(record: ForwardOperation, steep: Array) -> bool:
    """The slope 0 at a kink is only a convention, so it ends nothing."""
    if record.op.kind not in ("elementwise", "linear", "multilinear") or record.zeros is KINKED:
        return False
    return bool(np.any(steep.concrete() if isinstance(steep, Traced) else steep))


def carried(
    record: ForwardOperation, steep: Array, parents: Sequence[Slot | None]
) -> Sequence[Array | None]:
    """One steep part per input."""
    found = builtin_gradients(record.op, record, steep, parents)
    if record.op.kind == "linear":
        return found
    is_steep = steep != 0
    weights = keep(is_steep, irregular(steep, 0).astype(steep.dtype))
    felt = builtin_gradients(record.op, record, weights, parents)
    where = is_steep if record.op.kind == "elementwise" else True
    return [d if d is None else keep(where & (w != 0), d) for d, w in zip(found, felt)]
