"""The value stack of a running function: the call that it is making, and that call's result."""

import ctypes
import dis
import functools
import itertools
import sys
from types import CodeType, FrameType, FunctionType
from typing import Any, Literal, NamedTuple

from .bytecode import ATTRIBUTE_LOADS, general, instructions

_WORD = ctypes.sizeof(ctypes.c_void_p)
_FRAME_DATA = object.__basicsize__ + _WORD  # where a frame object points to its variables
_BORROWED = 1 if sys.version_info >= (3, 14) else 0  # a tag on an entry that owns no reference
_CALLS = ("CALL", "CALL_KW", "CALL_FUNCTION_EX")
_STARRED = "CALL_FUNCTION_EX"
_ENDS = {"RETURN_VALUE", "RETURN_CONST", "RAISE_VARARGS", "RERAISE", "JUMP_FORWARD"}
_ENDS |= {"JUMP_BACKWARD", "JUMP_BACKWARD_NO_INTERRUPT"}

_word = ctypes.c_size_t.from_address
_object = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_size_t)(("Py_NewRef", ctypes.pythonapi))
_own = ctypes.PYFUNCTYPE(ctypes.c_size_t, ctypes.py_object)(("Py_NewRef", ctypes.pythonapi))
_drop = ctypes.PYFUNCTYPE(None, ctypes.c_size_t)(("Py_DecRef", ctypes.pythonapi))


def _variables_offset(marker: object) -> int:
    """Where a frame's data has its first variable, here `marker`. The stack follows the last."""
    data, offset = _word(id(sys._getframe()) + _FRAME_DATA).value, 0
    while _word(data + offset).value & ~_BORROWED != id(marker):
        offset += _WORD
    return offset


class CallLayout(NamedTuple):
    """A call in a code object. Its entries are counted from the first variable."""

    first: int  # the entry of the callee, and later of the result
    size: int
    variables: int
    opname: str
    keywords: tuple[str, ...]
    ends: range  # the offsets of the instruction that follows, with its prefixes


class Call(NamedTuple):
    function: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    site: CallLayout


def _depths(code: CodeType) -> dict[int, int]:
    """By offset: the height of the stack before each instruction that can run."""
    listed = list(dis.get_instructions(code))
    places = {x.offset: i for i, x in enumerate(listed)}
    handlers = dis.Bytecode(code).exception_entries  # type: ignore[attr-defined]
    pending = [(0, 0), *((x.target, x.depth + x.lasti + 1) for x in handlers)]
    depths: dict[int, int] = {}
    while pending:
        offset, depth = pending.pop()
        for x in listed[places[offset] :]:
            if x.offset in depths:
                break
            depths[x.offset] = depth
            if x.opcode in dis.hasjrel:
                pending.append((x.argval, depth + dis.stack_effect(x.opcode, x.arg, jump=True)))
            if x.opname in _ENDS:
                break
            is_start = x.opname == "RETURN_GENERATOR"  # it is resumed with a value
            depth += 1 if is_start else dis.stack_effect(x.opcode, x.arg, jump=False)
    return depths


def _find_sites(code: CodeType) -> dict[int, CallLayout]:
    variables = _variable_count(code)
    listed, depths, sites = instructions(code), _depths(code), {}
    keywords: tuple[str, ...] = ()
    for x, following in itertools.pairwise(listed):
        if x.opname == "KW_NAMES":
            keywords = code.co_consts[x.arg or 0]
        if x.opname not in _CALLS or x.offset not in depths:
            continue
        effect = dis.stack_effect(x.opcode, x.arg)
        count = x.argval + 2 if x.opname == "CALL" else 1 - effect
        first = variables + depths[x.offset] + effect - 1
        ends = range(x.offset + 1, following.offset + 1)
        sites[x.offset] = CallLayout(first, count, variables, x.opname, keywords, ends)
        keywords = ()
    for x, following in itertools.pairwise(listed):
        if x.opname == "PRECALL" and following.offset in sites:  # warm, it makes the call itself
            sites[x.offset] = sites[following.offset]
    return sites


_sites: dict[int, tuple[CodeType, dict[int, CallLayout]]] = {}  # by the id of the code
_VARIABLES = _variables_offset(object())


def _address(frame: FrameType, entry: int) -> int:
    return _word(id(frame) + _FRAME_DATA).value + _VARIABLES + _WORD * entry


def _pointers(frame: FrameType, first: int, count: int) -> list[int]:
    words = (ctypes.c_size_t * count).from_address(_address(frame, first))
    return [word & ~_BORROWED for word in words]


def sites_in(code: CodeType) -> dict[int, CallLayout]:
    """By offset."""
    if (known := _sites.get(id(code))) is None:
        if len(_sites) > 1024:
            _sites.clear()
        known = _sites[id(code)] = code, _find_sites(code)
    return known[1]


def running_call(frame: FrameType) -> Call | None:
    """The call of compiled code that `frame` is in the middle of, which has called us back."""
    if (site := sites_in(frame.f_code).get(frame.f_lasti)) is None:
        return None
    pointers = list(filter(None, _pointers(frame, site.first, site.size)))
    if type(_object(pointers[0])) is FunctionType:  # which has taken its arguments off the stack
        return None
    # For `f(*a)`, Python drops `a` once it has made a tuple of it. A variable may keep it alive.
    if site.opname == "CALL_FUNCTION_EX" and pointers[1] not in _pointers(frame, 0, site.variables):
        return None
    function, *args = map(_object, pointers)
    if site.opname == "CALL_FUNCTION_EX":
        is_used_up = hasattr(args[0], "__next__")
        return None if is_used_up else Call(function, tuple(args[0]), dict(*args[1:]), site)
    keywords = args.pop() if site.opname == "CALL_KW" else site.keywords
    split = len(args) - len(keywords)
    return Call(function, tuple(args[:split]), dict(zip(keywords, args[split:])), site)


class Access(NamedTuple):
    """An instruction that looks into its operands, which are counted as in a `CallLayout`."""

    kind: Literal["attribute", "item", "call", "starred call"]
    name: str  # of the attribute
    first: int
    size: int


@functools.lru_cache(maxsize=4096)
def accesses_in(code: CodeType) -> dict[int, Access]:
    """By the offset at which a stepping frame stops before each."""
    variables = _variable_count(code)
    depths, found, start = _depths(code), {}, None
    for x in map(general, dis.get_instructions(code)):
        start = x.offset if start is None else start
        if x.opname == "EXTENDED_ARG":
            continue
        top = variables + depths.get(x.offset, 0)
        if x.offset not in depths:
            pass
        elif x.opname in (*ATTRIBUTE_LOADS, "LOAD_SUPER_ATTR", "STORE_ATTR", "DELETE_ATTR"):
            found[start] = Access("attribute", x.argval, top - 1, 1)
        elif x.opname in ("BINARY_SUBSCR", "CONTAINS_OP"):
            found[start] = Access("item", "", top - 2, 2)
        elif x.opname in _CALLS:
            effect = dis.stack_effect(x.opcode, x.arg)
            size = x.argval + 2 if x.opname != _STARRED else 1 - effect
            found[start] = Access(
                "starred call" if x.opname == _STARRED else "call", "", top + effect - 1, size
            )
        start = None
    return found


def operand_ids(frame: FrameType, access: Access) -> list[int]:
    """Only for a frame that is stopped just before the instruction, as are the `operands`."""
    return list(filter(None, _pointers(frame, access.first, access.size)))


def operands(frame: FrameType, access: Access) -> list[Any]:
    return list(map(_object, operand_ids(frame, access)))


def replace_result(frame: FrameType, site: CallLayout, value: Any) -> None:
    """Only for a frame that is stopped just after the call, with the result on its stack."""
    entry = _word(_address(frame, site.first))
    # Left to convert it, ctypes would ask for its class, and make an error of Ctrl-C in there.
    old, entry.value = entry.value, _own(ctypes.py_object(value))
    if not old & _BORROWED:
        _drop(old)


def _variable_count(code: CodeType) -> int:
    return len({*code.co_varnames, *code.co_cellvars}) + len(code.co_freevars)
