"""A tape's commonest ops, each recorded by one generated function: those on plain host values.

It does what `bind` and `ReverseTrace.process` would, without the tests that the op settles. What is
not known to be that simple goes to `otherwise`. `depth` counts the calls up to the user's frame.
"""

import functools
import textwrap
from collections.abc import Callable
from sys import _getframe
from typing import Any

from numpy import float32, float64, int64, ndarray

from gradients import Op
from gradients.arithmetic import power, sqrt
from gradients.arrays import Array
from gradients.indexing import index, update
from gradients.op import OUTPUT
from gradients.reductions import mean, sum_
from gradients.squares import FLAT, FOLLOWED, PRODUCTS, SOURCES, UNKNOWN, zeros_beside

from ..cpython.references import is_sole
from .generating import lazily
from .pulls import array_pulls, pull_part, pull_write, scalar_pulls
from .record import FLOAT64, FlatOperation
from .tape import are_twins, note_zeros
from .ties import TESTS
from .tracer import Tracer

Function = Callable[..., Array]

NUMBERS = frozenset([float, int, float64, float32, int64])
HELD = frozenset([ndarray, float64, float32])

_REDUCTIONS = (sum_, mean)
_WHOLE = [{"axis": tuple(range(ndim)), "keepdims": False} for ndim in range(65)]

_NAMES = {
    **{x.__name__: x for x in (float64, ndarray, FlatOperation, Tracer, _getframe, is_sole)},
    **{x.__name__: x for x in (are_twins, note_zeros, pull_part, pull_write)},
    **{"NUMBERS": NUMBERS, "HELD": HELD, "FLOAT64": FLOAT64, "WHOLE": _WHOLE},
    **{"UNKNOWN": UNKNOWN, "FLAT": FLAT},
    **{"array_pulls": array_pulls, "zeros_beside": zeros_beside, "new": object.__new__},
}
_INPUTS = (("x", "a", "first"), ("z", "b", "second"))  # the operand, its value and its link
_IS_RECORDING = "tape.is_direct and tape.active and NAME not in tape.registry.user_rules"
_APPEND = """
frame = _getframe({depth})
if frame.f_code is not tape.caller:
    frame = tape.calling_frame({depth})
record.code = frame.f_code
record.offset = frame.f_lasti
record.op = op
tape.operations.append(record)
"""
_RETURN = """
result = new(Tracer)
result.owner = tape
result.held = y
result.link = record
result.origin = result.history = None
return result
"""
_CASE = """
if {kinds}:
{refreshing}
    tape = {owner}.owner
    if tape is None or not ({is_recording}):
        return otherwise({parameters})
{unpacking}
    if {are_scalars} and type(y := impl({values})) is float64:
        record = FlatOperation()
        record.shape = ()
        record.dtype = FLOAT64
        record.pull = scalar_pull
{scalar_fields}
    elif {are_plain}:
        y = impl({values})
        record = FlatOperation()
        record.shape = y.shape
        record.dtype = y.dtype
        record.pull = array_pull
{array_fields}
    else:
        return otherwise({parameters})
{rest}
"""


def recorder(op: Op, otherwise: Function, depth: int = 1, reflected: bool = False) -> Function:
    """A function of the op's one or two operands, which takes them in reverse if `reflected`.

    A sum or a mean is over all axes.
    """
    if op.kind not in ("elementwise", "multilinear") and op not in _REDUCTIONS:
        return otherwise
    parameters = "x" if len(op.vjps) == 1 else "z, x" if reflected else "x, z"
    cases = [(True,)] if len(op.vjps) == 1 else [(True, True), (True, False), (False, True)]

    def write() -> tuple[str, dict[str, Any]]:
        ordered = cases[::-1] if reflected else cases
        body = "".join(_case(op, traced, parameters, depth) for traced in ordered)
        names = {"op": op, "NAME": op.name, "impl": op.impl, "otherwise": otherwise}
        names |= {"scalar_pull": scalar_pulls[op], "array_pull": array_pulls[op]}
        return f"{body}return otherwise({parameters})", _NAMES | names

    return lazily(op.name, parameters, write)


def _block(lines: list[str], level: int) -> str:
    return textwrap.indent("\n".join(lines), "    " * level)


def _case(op: Op, traced: tuple[bool, ...], parameters: str, depth: int) -> str:
    """The code for when just these operands are tracers."""
    needed = functools.reduce(int.__or__, (r for r, own in zip(op.reads, traced) if own))
    kinds, refreshing, unpacking, are_scalars, are_plain = [], [], [], [], []
    scalar_fields, array_fields, links = [], [], []
    rest = ["record.second = record.b = None"] * (len(traced) == 1)
    for i, ((x, value, link), is_traced) in enumerate(zip(_INPUTS, traced)):
        is_read = needed >> (i + 1) & 1
        kinds.append(f"type({x}) {'is' if is_traced else 'is not'} Tracer")
        if is_traced:
            links.append(link)
            refreshing += [f"if {x}.origin is not None:", f"    {x}.origin.refresh({x})"]
            unpacking += [f"{value} = {x}.held", f"{link} = {x}.link"]
            are_scalars.append(f"type({value}) is float64")
            are_plain.append(f"type({value}) in HELD")
            rest += [f"record.{link} = {link}", f"record.{value} = {value if is_read else link}"]
        else:
            unpacking.append(f"{value} = {x}")
            is_array = f"type({value}) is ndarray"
            are_scalars.append(f"type({value}) in NUMBERS")
            are_plain.append(f"({are_scalars[-1]} or {is_array} and {value}.dtype.kind in 'fiubc')")
            scalar_fields.append(f"record.{value} = {value}")
            kept = f"tape.snapshots.take({value})" if is_read else f"tape.kept({value}, 0)"
            array_fields.append(f"record.{value} = {kept} if {is_array} else {value}")
            rest.append(f"record.{link} = None")
    values = "a" if len(traced) == 1 else "a, b"
    if op in _REDUCTIONS:
        values = "a, **WHOLE[a.ndim]"
        rest.append("record.key = WHOLE[a.ndim]")
    hazard = " or ".join(f"{link}.hazard" for link in links) if op.reach else "False"
    rest.append(f"record.hazard = {op.hazardous or hazard}")
    rest.append(f"record.result = {'y' if needed & OUTPUT else None}")
    rest += [_APPEND.format(depth=depth), _zeros(op, traced), _RETURN]
    return _CASE.format(
        kinds=" and ".join(kinds),
        refreshing=_block(refreshing, 1),
        owner="x" if traced[0] else "z",
        is_recording=_IS_RECORDING + " and z.owner is tape" * (traced == (True, True)),
        parameters=parameters,
        unpacking=_block(unpacking, 1),
        are_scalars=" and ".join(are_scalars),
        are_plain=" and ".join(are_plain),
        values=values,
        scalar_fields=_block(scalar_fields, 2),
        array_fields=_block(array_fields, 2),
        rest=_block(rest, 1),
    )


def _zeros(op: Op, traced: tuple[bool, ...]) -> str:
    """The code that notes what is known of the result's zeros, by the shortest way that applies."""
    known = [f"{link}.zeros" if own else "None" for (*_, link), own in zip(_INPUTS, traced)]
    values = "(a,)" if len(traced) == 1 else "(a, b)"
    in_general = f"note_zeros(record, {values}, False)"
    beside = lambda number: f"record.zeros = zeros_beside(op, {number}, {', '.join(known)})"
    is_known = "True" if op in SOURCES else " or ".join(x for x in known if x != "None")
    steps = []  # conditions and statements
    if op is sqrt or op is power:  # a root may take another rule
        in_general += "; record.pull = array_pulls[record.op]"
        if traced == (True, False):
            is_whole = "type(b) in (int, float) and not 0 < b < 1 and record.dtype.kind == 'f'"
            steps.append((is_whole, beside("b")))
        steps.append((f"{is_known} or type(y) is not float64 or not y", in_general))
    elif op in FOLLOWED:
        if op in PRODUCTS and all(traced):
            is_square = "first is second or first.op is second.op and are_twins(first, second)"
            steps.append(
                (is_square, "record.zeros = FLAT if record.dtype.kind == 'f' else UNKNOWN")
            )
        steps.append((f"not ({is_known}) or record.dtype.kind != 'f'", "pass"))
        if all(traced):
            steps.append(("True", beside("1")))
        else:
            constant = "b" if traced[0] else "a"
            steps.append((f"type({constant}) is ndarray", in_general))
            steps.append(("True", beside(f"-1 if {constant} < 0 else 1")))
    branches = [f"{'el' * bool(i)}if {test}:\n    {then}" for i, (test, then) in enumerate(steps)]
    return "\n".join(["record.zeros = UNKNOWN", *branches])


def comparison(op: Op, test: Function) -> Callable[[Tracer, Any], Array | None]:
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


# Of both: `x` is no view, and holds an array. `key` is an integer, or a tuple without index arrays.
_READ = f"""
tape = x.owner
if tape is None or not ({_IS_RECORDING}):
    return None
record = FlatOperation()
record.first = record.a = first = x.link
if is_entry:
    y = x.held[key]
    record.shape = ()
else:
    y = op.impl(x.held, key=key)
    record.shape = y.shape
record.second = record.b = record.result = None
record.dtype = first.dtype
record.hazard = first.hazard
record.zeros = first.zeros
record.key = key
record.pull = pull_part
{_APPEND.format(depth=2)}
{_RETURN}
"""
_WRITE = f"""
tape = x.owner
if tape is None or not ({_IS_RECORDING}) or x.held.base is not None or not is_sole(x, "held"):
    return False
first = x.link
if type(z) is Tracer and z.owner is tape and z.origin is None and type(z.held) is first.dtype.type:
    x.held[key] = z.held
    record = FlatOperation()
    record.second = record.b = second = z.link
    record.hazard = first.hazard or second.hazard
    record.zeros = first.zeros and zeros_beside(op, 1, first.zeros, second.zeros)
elif type(z) in NUMBERS:
    x.held[key] = z
    record = FlatOperation()
    record.second, record.b, record.hazard = None, z, first.hazard
    record.zeros = first.zeros and zeros_beside(op, -1 if z < 0 else 1, first.zeros, None)
else:
    return False
record.first = record.a = first
record.result = None
record.shape = first.shape
record.dtype = first.dtype
record.key = key
record.pull = pull_write
{_APPEND.format(depth=2)}
x.link = record
return True
"""
# `x[key]`, or None if it is not that simple.
read = lazily("Index", "x, key, is_entry", lambda: (_READ, _NAMES | {"op": index, "NAME": "Index"}))
# Whether it has done `x[key] = z` for one entry, in place.
write_entry = lazily(
    "Update", "x, key, z", lambda: (_WRITE, _NAMES | {"op": update, "NAME": "Update"})
)
