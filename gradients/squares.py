"""Norms that are written out, whose slope at 0 is 0 where the chain rule gives infinity times 0.

Each differentiated value carries what is known of its zeros, and a root picks its rule by that.
"""

import dataclasses
import enum
import functools
from collections.abc import Callable, Sequence

import numpy as np

from . import arithmetic as arith
from . import indexing, reductions, selection, shapes
from .arrays import HOST_TYPES, Array, Traced, shape_of
from .kinks import fragile, with_derivative_of
from .lengths import absolute, hypot, norm
from .op import Formula, Op, times_partial
from .products import matmul
from .scans import cumsum
from .transcendental import exp


class Zeros(enum.IntEnum):
    UNKNOWN = 0
    KINKED = 1  # the value is never negative, as an absolute value is not
    FLAT = 2  # and where it is 0, so is its derivative, as for a sum of squares


UNKNOWN, KINKED, FLAT = Zeros
Known = Sequence[Zeros | None]  # per input; None for a constant


def _constant(x: Array) -> Zeros:
    """One that `jit` traces, or on a device, counts as a weight: it is taken to be positive."""
    if not isinstance(x, HOST_TYPES):
        return FLAT
    is_negative: Array = x.real < 0
    return UNKNOWN if (is_negative.any() if shape_of(x) else is_negative) else FLAT


def _each(known: Known, inputs: Sequence[Array]) -> list[Zeros]:
    return [_constant(x) if zeros is None else zeros for zeros, x in zip(known, inputs)]


def _weakest(known: Known, inputs: Sequence[Array]) -> Zeros:
    return UNKNOWN if UNKNOWN in known else min(_each(known, inputs))


def _product(known: Known, inputs: Sequence[Array]) -> Zeros:
    if not any(known):
        return UNKNOWN
    return _weakest(known, inputs) if None in known or UNKNOWN in known else FLAT


def _power(known: Known, inputs: Sequence[Array]) -> Zeros:
    base, exponent = known[0], inputs[1]
    if known[1] is not None or not isinstance(inputs[1], HOST_TYPES):
        return FLAT if base else UNKNOWN
    if type(exponent) not in (int, float):
        each = np.asarray(exponent).real
        return FLAT if np.all(each % 2 == 0) or (base and np.all(each > 1)) else UNKNOWN
    if exponent % 2 == 0 or (base and exponent > 1):
        return FLAT
    return (base or UNKNOWN) if exponent == 1 else _root(known, inputs)


def _root(known: Known, inputs: Sequence[Array]) -> Zeros:
    return KINKED if known[0] == FLAT else UNKNOWN


def _first(known: Known, inputs: Sequence[Array]) -> Zeros:
    return known[0] or UNKNOWN


def _quotient(known: Known, inputs: Sequence[Array]) -> Zeros:
    if known[0] is None:  # it is 0 only where the constant is
        return _constant(inputs[0]) if known[1] else UNKNOWN
    return min(_first(known, inputs), _constant(inputs[1]) if known[1] is None else FLAT)


def _written(known: Known, inputs: Sequence[Array]) -> Zeros:
    """A buffer's old entries are not looked at: they may be anything, and are often replaced."""
    return min(FLAT if known[0] is None else known[0], *_each(known[1:2], inputs[1:2]))


_RULES: dict[Op, Callable[[Known, Sequence[Array]], Zeros]] = {
    **dict.fromkeys((arith.square, exp), lambda known, inputs: FLAT),
    **dict.fromkeys((absolute, hypot, norm), lambda known, inputs: KINKED),
    **dict.fromkeys((arith.multiply, matmul), _product),
    **dict.fromkeys((arith.add, selection.maximum, selection.minimum), _weakest),
    **dict.fromkeys((shapes.concatenate, indexing.assemble), _weakest),
    **dict.fromkeys((indexing.update, indexing.scatter_add), _written),
    **dict.fromkeys((reductions.sum_, reductions.mean, reductions.max_, reductions.min_), _first),
    **dict.fromkeys((shapes.reshape, shapes.transpose, shapes.broadcast_to, shapes.roll), _first),
    **dict.fromkeys((indexing.index, shapes.copy, shapes.cast, selection.relu), _first),
    **dict.fromkeys((arith.sqrt, arith.length, arith.cbrt), _root),
    arith.power: _power,
    cumsum: _first,
    with_derivative_of: lambda known, inputs: _first(known[1:], inputs[1:]),
    arith.divide: _quotient,
    selection.where: lambda known, inputs: _weakest(known[1:], inputs[1:]),
    selection.clip: _weakest,
}
FOLLOWED = frozenset(_RULES)
# Their results may be known although nothing is known of their inputs.
SOURCES = frozenset([arith.square, exp, absolute, hypot, norm, arith.power])
PRODUCTS = frozenset([arith.multiply, matmul])  # of two equal factors, a square


def zeros_of(op: Op, known: Known, inputs: Sequence[Array]) -> Zeros:
    """What is known of the result of `op`, if that is real."""
    return _RULES[op](known, inputs) if op in _RULES else UNKNOWN


@functools.lru_cache(maxsize=1024)
def zeros_beside(op: Op, number: float, *known: Zeros | None) -> Zeros:
    """The same where the constant is `number`. Only a power reads more of it than its sign."""
    return zeros_of(op, known, [number] * len(known))


def _off_zero(x: Array, is_zero: Array) -> Array:
    """`x`, with 1 in the place of 0. The curvature there is NaN, since the slope 0 hides it."""
    return fragile(x, is_zero) + is_zero


def _power_by_base(g: Array, a: Array, b: Array) -> Array:
    is_zero = (a == 0) & (np.real(b) > 0) & (np.real(b) < 1)
    return arith.power_by_base(g, _off_zero(a, is_zero), b) * ~is_zero


def _with_partial(op: Op, partial: Formula) -> Op:
    return dataclasses.replace(op, vjps=(times_partial(partial), *op.vjps[1:]))


# Each root, with the rule that it has on a `FLAT` value. It reads no more than the usual rule.
_ROOTS = {
    arith.sqrt: _with_partial(arith.sqrt, lambda y: (y != 0) / (2 * _off_zero(y, y == 0))),
    arith.power: _with_partial(arith.power, _power_by_base),
}


def flat_root(op: Op, inputs: Sequence[Array]) -> Op:
    """The op whose rule applies when the first input of `op` is `FLAT`."""
    is_whole_power = op is arith.power and type(inputs[1]) in (int, float) and not 0 < inputs[1] < 1
    return op if is_whole_power else _ROOTS.get(op, op)


_STEEP = {root: dataclasses.replace(root) for root in _ROOTS.values()}
STEEP_ROOTS = frozenset(_STEEP.values())  # a tape follows the rest of their slope apart
for _root_op in STEEP_ROOTS:
    _root_op.is_direct = False


def root_of_unknown(op: Op, inputs: Sequence[Array]) -> Op:
    """The op whose rule applies when nothing is known of the first input of `op`."""
    if (root := flat_root(op, inputs)) is op:
        return op
    x = inputs[0].concrete() if isinstance(inputs[0], Traced) else inputs[0]
    has_zero = not x.all() if type(x) is np.ndarray else isinstance(x, HOST_TYPES) and not x
    return _STEEP[root] if has_zero else op
