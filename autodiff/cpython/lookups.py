"""What code goes on to do with an attribute that it looks up on a module."""

import dis
import functools
import itertools
from types import CodeType

from .bytecode import ATTRIBUTE_LOADS, called_name, instructions, span

ANY_NAME = "*"
UFUNC_METHODS = ("reduce", "accumulate", "outer")

_LOAD_GLOBAL, _STARRED_CALL = dis.opmap["LOAD_GLOBAL"], dis.opmap["CALL_FUNCTION_EX"]


class Uses(dict[int, tuple[str, str]]):
    """By bytecode offset: the name that is loaded, and again if it is called at once.

    Compiled code has no frame of its own, so what it looks up seems to come from its caller. It
    must get the original, and shows itself by asking for another name than the instruction does.
    """

    def __init__(self, code: CodeType, is_exempt: bool) -> None:
        self._code = code  # keeps its id taken
        self._instructions = [] if is_exempt else instructions(code)
        self.imports_names = any(x.opname == "IMPORT_FROM" for x in self._instructions)
        self.starred: set[int] = set()  # the offsets, among those asked for, of the f in `f(*xs)`

    def __missing__(self, offset: int) -> tuple[str, str]:
        rest = [x for x in self._instructions if x.offset >= offset]
        if rest and rest[0].opname in (*ATTRIBUTE_LOADS, "IMPORT_FROM"):
            name, call = rest[0].argval, self._call_of(rest)
            if call is not None and call.opcode == _STARRED_CALL:
                self.starred.add(offset)
            self[offset] = name, "" if call is None else name
        else:
            upto = [x for x in self._instructions if x.offset <= offset]
            is_getattr = upto and called_name(upto) == "getattr"
            self[offset] = ANY_NAME if is_getattr else "", ""
        return self[offset]

    def _call_of(self, rest: list[dis.Instruction]) -> dis.Instruction | None:
        """Finds, by source position, the innermost call that the attribute is a part of."""
        if rest[1].opname in ATTRIBUTE_LOADS and rest[1].argval not in UFUNC_METHODS:
            return None
        start, end = span(rest[0])
        for instruction in rest:
            first, last = span(instruction)
            is_call = (
                instruction.opname.startswith("CALL") and "INTRINSIC" not in instruction.opname
            )
            if is_call and first <= start and end < last:
                return instruction if first == start else None
        return None


def has_import(code: CodeType) -> bool:
    return dis.opmap["IMPORT_NAME"] in code.co_code[::2]


def globals_passed_on(code: CodeType) -> set[str]:
    """The f of `map(f, xs)` and of `f(*xs)`, and perhaps others, also in inner functions.

    It reads the bytes, since whole libraries pass through it.
    """
    found, operations, arguments = set[str](), code.co_code[::2], code.co_code[1::2]
    if _STARRED_CALL in operations or len(code.co_names) > 127:
        found.update(code.co_names)
    place = -1
    while (place := operations.find(_LOAD_GLOBAL, place + 1)) >= 0:
        if not arguments[place] & 1:  # which is set for a callee
            found.add(code.co_names[arguments[place] >> 1])
    return found.union(*(globals_passed_on(x) for x in code.co_consts if type(x) is CodeType))


@functools.lru_cache(maxsize=256)
def variable_in_type_call(code: CodeType, offset: int) -> str:
    """The x of `type(x) is a.b`, if `offset` is where b is looked up."""
    found = [x for x in instructions(code) if x.opname not in ("PRECALL", "PUSH_NULL")]
    i = next(i for i, x in enumerate(found) if x.offset == offset)
    # Other classes may stand beside this one, as in `type(x) in (list, np.ndarray)`.
    before = list(itertools.islice(itertools.dropwhile(_names_class, reversed(found[:i])), 3))
    test = next(itertools.dropwhile(_names_class, found[i:]))
    if len(before) < 3 or test.opname not in ("IS_OP", "COMPARE_OP", "CONTAINS_OP"):
        return ""
    call, variable, function = before
    is_match = function.argval == "type" and call.opname == "CALL" and call.argval == 1
    return str(variable.argval) if is_match else ""


def _names_class(instruction: dis.Instruction) -> bool:
    return instruction.opname in ("LOAD_GLOBAL", "LOAD_ATTR", "BUILD_TUPLE", "BUILD_LIST")
