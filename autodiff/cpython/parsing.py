"""Whether a function goes on to read a number from the text that it is making."""

import dis
import functools
from types import CodeType, FrameType

from .bytecode import called_name, instructions, running, span

_PARSERS = {"float", "complex", "float16", "float32", "float64", "double", "Decimal", "Fraction"}
_PARSERS |= {"eval", "literal_eval", "loads", "loadtxt", "genfromtxt", "fromstring", "atof", "mpf"}


def is_parsed(frame: FrameType) -> bool:
    """Whether the running instruction's result gets to a parser, directly or by variables."""
    offset, depth = running(frame).offset, 3
    while not _reaches_parser(frame.f_code, offset):
        # A comprehension or a helper hands its text to its caller.
        depth -= 1
        if not depth or frame.f_back is None or not _is_returned(frame.f_code, offset):
            return False
        frame = frame.f_back
        offset = running(frame).offset
    return True


def _encloses(outer: dis.Instruction, inner: dis.Instruction) -> bool:
    (start, end), (first, last) = span(outer), span(inner)
    return start <= first and last <= end


def _users(code: list[dis.Instruction], offset: int) -> list[int]:
    """The places of the instructions whose results may hold the text made at `offset`."""
    start = next(i for i, x in enumerate(code) if x.offset == offset)
    found, variables = [start], set[str]()
    for i, x in enumerate(code[start + 1 :], start + 1):
        names = x.argval if "FAST_" in x.opname and type(x.argval) is tuple else (x.argrepr,)
        is_read = x.opname.startswith("LOAD") and not variables.isdisjoint(names)
        is_made = x.opname != "POP_TOP" and any(_encloses(x, code[j]) for j in found)
        if x.opname.startswith("STORE") and found[-1] == i - 1:
            variables.add(names[0])
        elif is_read or is_made:
            found.append(i)
    return found


@functools.lru_cache(maxsize=256)
def _reaches_parser(function: CodeType, offset: int) -> bool:
    code = instructions(function)
    names = lambda x: x.argval.co_names if type(x.argval) is CodeType else [str(x.argval)]
    mentions = [x for x in code if not _PARSERS.isdisjoint(names(x))]
    start, *users = _users(code, offset) if mentions else [0]
    for i in users:
        name = called_name(code[: i + 1]) if span(code[i]) != span(code[start]) else ""
        is_mapped = name == "map" and any(_encloses(code[i], x) for x in mentions)
        is_comprehended = any(
            type(x.argval) is CodeType and _encloses(x, code[i]) for x in mentions
        )
        if name in _PARSERS or is_mapped or is_comprehended:
            return True
    return False


@functools.lru_cache(maxsize=256)
def _is_returned(function: CodeType, offset: int) -> bool:
    code = instructions(function)
    handing_on = ("RETURN_VALUE", "YIELD_VALUE", "LIST_APPEND")
    after = (x for i in _users(code, offset) for x in code[i : i + 2])
    return any(x.opname in handing_on for x in after)
