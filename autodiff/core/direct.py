"""A tape's commonest ops, each recorded in one call: those on plain host values, without attrs.

The records are those that `bind` and `ReverseTrace.process` would make in four calls. Whatever is
not known to be that simple goes to `otherwise`. `depth` counts the calls up to the user's frame.
"""

import functools
from collections.abc import Callable
from sys import _getframe
from typing import Any

from numpy import float32, float64, int64, ndarray

from gradients import Op
from gradients.arithmetic import sqrt
from gradients.arrays import Array
from gradients.indexing import Key, index, update
from gradients.op import OUTPUT
from gradients.squares import FOLLOWED, PRODUCTS, ROOTS, SOURCES, UNKNOWN, zeros_by_sign

from ..cpython.callsite import is_internal, user_frame
from ..cpython.references import is_sole
from .record import FLOAT64, FlatOperation
from .tape import are_twins, note_zeros
from .ties import TESTS
from .tracer import NO_ATTRS, Tracer, bind

Unary = Callable[[Any], Array]
Binary = Callable[[Any, Any], Array]

NUMBERS = frozenset([float, int, float64, float32, int64])
_HELD = frozenset([ndarray, float64, float32])
_KINDS = ("elementwise", "multilinear")
_new = object.__new__


def unary(op: Op, otherwise: Unary, depth: int = 1) -> Unary:
    if op.kind not in _KINDS:
        return otherwise
    name, impl, hazardous, reaches = op.name, op.impl, op.hazardous, op.reach != ()
    keeps_input, keeps_output = bool(op.reads[0] & 2), bool(op.reads[0] & OUTPUT)
    is_followed, is_source = op in FOLLOWED, op in SOURCES

    def apply(x: Any) -> Array:
        if type(x) is not Tracer:
            return otherwise(x)
        if x.origin is not None:
            x.origin.refresh(x)
        tape, a, parent = x.owner, x.held, x.link
        if (
            type(a) not in _HELD
            or tape is None
            or not (tape.is_direct and tape.active)
            or name in tape.registry.user_rules
        ):
            return otherwise(x)
        y = impl(a)
        record = FlatOperation()
        record.op, record.attrs, record.count = op, NO_ATTRS, 1
        record.first, record.a = parent, a if keeps_input else parent
        record.second = record.b = None
        record.result = y if keeps_output else None
        record.hazard, record.zeros = hazardous or (reaches and parent.hazard), UNKNOWN
        if type(y) is float64:
            record.shape, record.dtype = (), FLOAT64
        else:
            record.shape, record.dtype = y.shape, y.dtype
        if op is sqrt:
            if parent.zeros or type(y) is not float64 or not y:
                note_zeros(record, (a,), False)
        elif is_followed and (is_source or parent.zeros) and record.dtype.kind == "f":
            record.zeros = zeros_by_sign(op, False, parent.zeros)
        frame = _getframe(depth)
        if is_internal[(code := frame.f_code).co_filename]:
            code = (frame := user_frame(depth + 1)).f_code
        record.code, record.offset = code, frame.f_lasti
        tape.operations.append(record)
        result = _new(Tracer)
        result.owner, result.held, result.link = tape, y, record
        result.origin = result.history = None
        return result

    return apply


def binary(op: Op, otherwise: Binary, depth: int = 1, reflected: bool = False) -> Binary:
    if op.kind not in _KINDS:
        return otherwise
    name, impl, hazardous, reaches = op.name, op.impl, op.hazardous, op.reach != ()
    first_reads, second_reads = op.reads[0], op.second_reads
    is_followed, is_source = op in FOLLOWED, op in SOURCES
    is_product, is_root = op in PRODUCTS, op in ROOTS

    def apply(left: Any, right: Any) -> Array:
        if reflected:
            a, b = right, left
        else:
            a, b = left, right
        tape: Any = None
        first: Any = None
        second: Any = None
        needed, hazard, zeros = 0, False, UNKNOWN
        if type(a) is Tracer:
            if a.origin is not None:
                a.origin.refresh(a)
            tape, first, a = a.owner, a.link, a.held
            if tape is None or not tape.is_direct or type(a) not in _HELD:
                return otherwise(left, right)
            needed, hazard, zeros = first_reads, first.hazard, first.zeros
        elif type(a) not in NUMBERS and (type(a) is not ndarray or a.dtype.kind not in "fiubc"):
            return otherwise(left, right)
        if type(b) is Tracer:
            if b.origin is not None:
                b.origin.refresh(b)
            if tape is None:
                tape = b.owner
            if tape is not b.owner or tape is None or not tape.is_direct:
                return otherwise(left, right)
            second, b = b.link, b.held
            if type(b) not in _HELD:
                return otherwise(left, right)
            needed, hazard = needed | second_reads, hazard or second.hazard
            zeros = zeros or second.zeros
        elif type(b) not in NUMBERS and (type(b) is not ndarray or b.dtype.kind not in "fiubc"):
            return otherwise(left, right)
        if tape is None or not tape.active or name in tape.registry.user_rules:
            return otherwise(left, right)

        y = impl(a, b)
        record = FlatOperation()
        record.op, record.attrs, record.count = op, NO_ATTRS, 2
        record.first, record.second = first, second
        record.result = y if needed & OUTPUT else None
        record.hazard, record.zeros = hazardous or (reaches and hazard), UNKNOWN
        if type(y) is float64:
            record.shape, record.dtype = (), FLOAT64
        else:
            record.shape, record.dtype = y.shape, y.dtype

        if first is None:
            constant = a
            record.a = tape.kept(a, needed & 2) if type(a) is ndarray else a
            record.b = b if needed & 4 else second
        elif second is None:
            constant = b
            record.a = a if needed & 2 else first
            record.b = tape.kept(b, needed & 4) if type(b) is ndarray else b
        else:
            constant = 0
            record.a, record.b = a if needed & 2 else first, b if needed & 4 else second
            if is_product and first.op is second.op and are_twins(first, second):
                note_zeros(record, (a, b), True)
                zeros = UNKNOWN  # nothing more to find out
        if is_followed and (zeros or is_source):
            if is_root or type(constant) is ndarray:
                note_zeros(record, (a, b), False)
            elif type(y) is float64 or record.dtype.kind == "f":
                known = first and first.zeros, second and second.zeros
                record.zeros = zeros_by_sign(op, constant < 0, *known)

        frame = _getframe(depth)
        if is_internal[(code := frame.f_code).co_filename]:
            code = (frame := user_frame(depth + 1)).f_code
        record.code, record.offset = code, frame.f_lasti
        tape.operations.append(record)
        result = _new(Tracer)
        result.owner, result.held, result.link = tape, y, record
        result.origin = result.history = None
        return result

    return apply


def comparison(op: Op, test: Binary) -> Callable[[Tracer, Any], Array | None]:
    """For scalars. It gives None for anything else, and for a tie, which the tape must follow."""
    name, may_tie = op.name, op in TESTS

    def apply(x: Tracer, b: Any) -> Array | None:
        tape, a = x.owner, x.held
        if type(a) is not float64 or x.origin is not None or tape is None:
            return None
        if type(b) is Tracer and b.owner is tape and b.origin is None:
            b = b.held
        if type(b) not in NUMBERS or not tape.is_direct or name in tape.registry.user_rules:
            return None
        return None if may_tie and a == b else test(a, b)

    return apply


@functools.lru_cache(maxsize=4096)
def _attrs(key: Key) -> dict[str, Key]:
    """Shared, since a dictionary is larger than a record."""
    return {"key": key}


def entry(x: Tracer, key: Key) -> Array:
    """`x[key]`, where a direct tape owns `x`, which holds an array and is up to date."""
    tape, parent = x.owner, x.link
    if not tape.active or "Index" in tape.registry.user_rules:
        return bind(index, (x,), {"key": key})
    y = x.held[key]
    record = FlatOperation()
    record.op, record.attrs, record.count = index, _attrs(key), 1
    record.first = record.a = parent
    record.second = record.b = record.result = None
    record.shape, record.dtype = (), parent.dtype
    record.hazard, record.zeros = parent.hazard, parent.zeros
    frame = _getframe(2)
    if is_internal[(code := frame.f_code).co_filename]:
        code = (frame := user_frame(3)).f_code
    record.code, record.offset = code, frame.f_lasti
    tape.operations.append(record)
    result = _new(Tracer)
    result.owner, result.held, result.link = tape, y, record
    result.origin = result.history = None
    return result


def write_entry(x: Tracer, key: Key, value: Any) -> bool:
    """`x[key] = value` in place, for such an `x`. It declines if the array may be shared."""
    tape, base, link = x.owner, x.link, None
    if type(value) is Tracer:
        if value.owner is not tape or value.origin is not None:
            return False
        value, link = value.held, value.link
        if type(value) is not base.dtype.type:
            return False
    elif type(value) not in NUMBERS:
        return False
    if not (tape.active and x.held.base is None and is_sole(x, "held")):
        return False
    if "Update" in tape.registry.user_rules:
        return False
    x.held[key] = value
    record = FlatOperation()
    record.op, record.attrs, record.count = update, _attrs(key), 2
    record.first = record.a = base
    record.second, record.b = link, value if link is None else link
    record.result, record.shape, record.dtype = None, base.shape, base.dtype
    record.hazard = base.hazard or (link is not None and link.hazard)
    record.zeros = base.zeros and zeros_by_sign(
        update, link is None and value < 0, base.zeros, link and link.zeros
    )
    frame = _getframe(2)
    if is_internal[(code := frame.f_code).co_filename]:
        code = (frame := user_frame(3)).f_code
    record.code, record.offset = code, frame.f_lasti
    tape.operations.append(record)
    x.link = record
    return True
