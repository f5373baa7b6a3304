"""Reading what a running function is doing, where NumPy's protocols do not say."""

import dis
import functools
import itertools
from collections.abc import Sequence
from types import CodeType, FrameType

Position = tuple[int, int]  # line and column

ATTRIBUTE_LOADS = ("LOAD_ATTR", "LOAD_METHOD")
_NAME_LOADS = ("LOAD_FAST", "LOAD_DEREF", "LOAD_GLOBAL", "LOAD_NAME")


# Newer versions have special cases of older instructions.
_GENERAL = {
    "LOAD_FAST_BORROW": "LOAD_FAST",
    "LOAD_FAST_CHECK": "LOAD_FAST",
    "LOAD_FAST_BORROW_LOAD_FAST_BORROW": "LOAD_FAST_LOAD_FAST",
    "LOAD_SMALL_INT": "LOAD_CONST",
    "LOAD_COMMON_CONSTANT": "LOAD_CONST",
}


def general(x: dis.Instruction) -> dis.Instruction:
    """The instruction under the name that every version has for it. Its opcode stays."""
    is_subscript = x.opname == "BINARY_OP" and x.argrepr == "[]"
    name = "BINARY_SUBSCR" if is_subscript else _GENERAL.get(x.opname, x.opname)
    return tuple.__new__(dis.Instruction, (name, *x[1:]))


@functools.lru_cache(maxsize=64)
def _disassembled(code: CodeType) -> dict[int, dis.Instruction]:
    return {x.offset: general(x) for x in dis.get_instructions(code)}


def instructions(code: CodeType) -> list[dis.Instruction]:
    return [
        x for x in _disassembled(code).values() if x.opname not in ("EXTENDED_ARG", "NOT_TAKEN")
    ]


def running(frame: FrameType) -> dis.Instruction:
    """The instruction that `frame` is in the middle of."""
    found, offset = _disassembled(frame.f_code), frame.f_lasti
    while offset not in found:  # a frame that has called Python code points into a cache
        offset -= 2
    return found[offset]


def operator(frame: FrameType) -> str:
    """The arithmetic operator that `frame` is applying, such as `%` or `+=`, if it is."""
    instruction = running(frame)
    return instruction.argrepr if instruction.opname == "BINARY_OP" else ""


def is_comparing(frame: FrameType) -> bool:
    return running(frame).opname == "COMPARE_OP"


def _sums_of_tests(code: CodeType) -> dict[int, str]:
    listed, found = instructions(code), {}
    for i, (x, following) in enumerate(itertools.pairwise(listed)):
        if x.opname == "COMPARE_OP" and following.argrepr in ("+", "-"):
            before = [
                y
                for y in listed[:i]
                if span(y)[1] <= span(x)[0] and y.opname != "LOAD_FAST_LOAD_FAST"
            ]
            is_sum = len(before) > 1 and before[-1].argrepr == "+" and before[-2].offset in found
            is_tested = listed[i + 2].opname.startswith(("POP_JUMP", "TO_BOOL"))
            if is_sum or (before and before[-1].opname == "COMPARE_OP"):
                found[x.offset] = (
                    "" if is_tested and following.argrepr == "+" else following.argrepr
                )
    return found


_sums: dict[int, tuple[CodeType, dict[int, str]]] = {}  # by the id of the code


def joins_tests(frame: FrameType) -> str:
    """The + or - of `(a > 0) - (a < 0)`, if `frame` is at the second comparison."""
    if (known := _sums.get(id(code := frame.f_code))) is None:
        if len(_sums) > 1024:
            _sums.clear()
        known = _sums[id(code)] = code, _sums_of_tests(code)
    return known[1].get(frame.f_lasti, "")


def is_calling(frame: FrameType) -> bool:
    return "CALL" in running(frame).opname


def is_loading(frame: FrameType, attribute: str) -> bool:
    instruction = running(frame)
    return instruction.opname in ATTRIBUTE_LOADS and instruction.argval == attribute


def is_matching_class(frame: FrameType) -> bool:
    return running(frame).opname == "MATCH_CLASS"


def is_storing_item(frame: FrameType) -> bool:
    return running(frame).opname in ("STORE_SUBSCR", "STORE_SLICE")


def is_storing_attribute(frame: FrameType) -> bool:
    return running(frame).opname == "STORE_ATTR"


def has_borrowed_operand(frame: FrameType) -> bool:
    """Whether the `a` of a running `a += x` is on the stack without a reference of its own."""
    code, whole = instructions(frame.f_code), running(frame)
    stored = next(x for x in code if x.offset > whole.offset)
    for i, x in enumerate(code if stored.opname.startswith("STORE_FAST") else ()):
        if span(whole)[0] <= span(x)[0] < span(whole)[1]:
            load = x if span(x)[0] == span(whole)[0] else code[i - 1]
            return "BORROW" in dis.opname[load.opcode]
    return False


def stores_in_variable_next(frame: FrameType) -> bool:
    offset = running(frame).offset
    following = next(x for x in instructions(frame.f_code) if x.offset > offset)
    return following.opname.startswith("STORE")


def span(instruction: dis.Instruction) -> tuple[Position, Position]:
    line, end_line, column, end_column = (n or 0 for n in instruction.positions or (0,) * 4)
    return (line, column), (end_line, end_column)


def callee(frame: FrameType) -> str:
    """The name that `frame` is calling, if it is: c for `a(b).c(d)`."""
    return _callee_at(frame.f_code, running(frame).offset)


@functools.lru_cache(maxsize=256)
def _callee_at(code: CodeType, offset: int) -> str:
    return called_name([x for x in instructions(code) if x.offset <= offset])


def called_name(code: Sequence[dis.Instruction]) -> str:
    """The callee of the last instruction, found by stepping back over its arguments."""
    *before, call = code
    if call.opname not in ("PRECALL", "CALL", "CALL_KW"):
        return ""
    if before[-1].opname == "PRECALL":
        before.pop()
    pushed = call.argval + (call.opname == "CALL_KW")
    while before and (pushed > 0 or before[-1].opname in ("PUSH_NULL", "KW_NAMES")):
        x = before.pop()
        pushed -= dis.stack_effect(x.opcode, x.arg)
    is_name = before and before[-1].opname.startswith((*ATTRIBUTE_LOADS, *_NAME_LOADS))
    return str(before[-1].argval) if is_name else ""


def leading_names(frame: FrameType) -> list[str]:
    """The dotted name with which the running expression starts: a and b for `a.b(c)`."""
    code, (start, end) = instructions(frame.f_code), span(running(frame))
    for i, x in enumerate(code):
        first, last = span(x)
        if not (start <= first and last <= end) or (first, last) == (start, end):
            continue
        if x.opname == "PUSH_NULL":
            continue
        if first == start and x.opname.startswith(_NAME_LOADS):
            name, rest = x.argval[0] if "FAST_LOAD" in x.opname else x.argval, code[i + 1 :]
        elif "FAST_LOAD" in code[i - 1].opname:  # two names in one instruction, with one position
            name, rest = code[i - 1].argval[1], code[i:]
        else:
            break
        is_part = lambda y: y.opname in ATTRIBUTE_LOADS and span(y)[0] == start
        return [name, *(y.argval for y in itertools.takewhile(is_part, rest))]
    return []
