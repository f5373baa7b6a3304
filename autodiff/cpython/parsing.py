"""Whether a function goes on to get a number from the text that it is making.

It may parse the text, or look something up by it. The text is followed through expressions,
variables, what it is written to, the helpers that it is given to, and back to the callers.
"""

import dis
import functools
import itertools
from types import CodeType, FrameType, FunctionType
from typing import NamedTuple

from .bytecode import ATTRIBUTE_LOADS, called_name, instructions, running, span
from .caches import CACHE_TYPE
from .callsite import USER, roles

_FLOATS = {"float", "complex", "float16", "float32", "float64", "double", "complex128", "f4", "f8"}
_PARSERS = _FLOATS | {"Decimal", "Fraction", "mpf", "atof", "eval", "literal_eval", "sympify"}
_PARSERS |= {"loads", "load", "safe_load", "full_load", "getfloat", "to_numeric"}
_PARSERS |= {"loadtxt", "genfromtxt", "fromstring", "fromfile", "fromregex"}
_PARSERS |= {f"read_{kind}" for kind in ("csv", "table", "fwf", "json", "xml")}
_CONVERTING = {"map", "array", "asarray", "astype", "fromiter", "apply", "Series", "DataFrame"}
_KEEPING = {"write", "writelines", "write_text", "append", "extend"}
_IDLE = ("POP_TOP", "PRECALL", "KW_NAMES")
_DEPTH = 3  # of callers, and of helpers

Argument = tuple[str, int]  # the name of a callee, and a position


class TextFlow(NamedTuple):
    """What a function does with some text."""

    gets_number: bool
    is_returned: bool
    given_to: frozenset[Argument]


def is_parsed(frame: FrameType) -> bool:
    """Whether the running instruction's result leads to a number."""
    for _ in range(_DEPTH):
        flow = _with_helpers(frame.f_code, running(frame).offset, frame.f_globals, _DEPTH)
        if flow.gets_number or not flow.is_returned or frame.f_back is None:
            break
        frame = frame.f_back
    return flow.gets_number


def _with_helpers(
    code: CodeType, start: int | str, namespace: dict[str, object], depth: int
) -> TextFlow:
    inner, cached = {}, set()
    for name, position in _flow(code, start, frozenset()).given_to if depth else ():
        helper = namespace.get(name)
        if type(helper) is CACHE_TYPE:
            cached.add((name, position))
        elif type(helper) is FunctionType and roles[(its := helper.__code__).co_filename] == USER:
            for parameter in its.co_varnames[: its.co_argcount][position : position + 1]:
                inner[name, position] = _with_helpers(its, parameter, helper.__globals__, depth - 1)
    flow = _flow(code, start, frozenset(key for key, x in inner.items() if not x.is_returned))
    takers = cached | {key for key, x in inner.items() if x.gets_number}
    return flow._replace(gets_number=flow.gets_number or not takers.isdisjoint(flow.given_to))


def _encloses(outer: dis.Instruction, inner: dis.Instruction) -> bool:
    (start, end), (first, last) = span(outer), span(inner)
    return start <= first and last <= end


def _separate(function: CodeType) -> list[dis.Instruction]:
    """With one instruction for each variable. The second of a pair has no position of its own."""
    found = []
    for x in instructions(function):
        if "FAST_" in x.opname and type(x.argval) is tuple:
            for name, value in zip(x.opname.split("_FAST"), x.argval):
                opname = f"{name.strip('_')}_FAST"
                found.append(
                    x._replace(opname=opname, opcode=dis.opmap[opname], arg=0, argval=value)
                )
        elif x.opname == "KW_NAMES":
            found.append(x._replace(argval=function.co_consts[x.arg or 0]))
        else:
            found.append(x)
    return found


def _operand_start(code: list[dis.Instruction], end: int) -> int:
    """Where the expression begins whose last instruction is in place `end`."""
    last = code[end]
    if last.opname.startswith("LOAD") and last.opname not in ATTRIBUTE_LOADS:
        return end
    while end > 0 and _encloses(last, code[end - 1]):
        end -= 1
    return end


def _keeper(code: list[dis.Instruction], call: int) -> set[object]:
    """The f of `f.write(text)`, and the p of an earlier `with open(p) as f`."""
    start = span(code[call])[0]
    for i in range(call - 1, 0, -1):
        is_method = code[i].opname in ATTRIBUTE_LOADS and code[i].argval in _KEEPING
        if is_method and span(code[i])[0] == start:
            break
    if i < 1 or not code[i - 1].opname.startswith("LOAD") or code[i - 1].opname in ATTRIBUTE_LOADS:
        return set()
    names, path = {code[i - 1].argval}, None
    for x, following in itertools.pairwise(code[:i]):
        if x.argval == "open" and following.opname.startswith("LOAD"):
            path = following.argval
        elif x.opname.startswith("STORE"):
            names |= {path} if x.argval in names and isinstance(path, str) else set()
            path = None
    return names


def _names(x: dis.Instruction) -> tuple[str, ...]:
    return x.argval.co_names if type(x.argval) is CodeType else (str(x.argval),)


@functools.lru_cache(maxsize=256)
def _flow(function: CodeType, start: int | str, ends: frozenset[Argument]) -> TextFlow:
    """Of the text that is made at an offset, or is in a parameter. `ends` do not hand it back."""
    code, variables = _separate(function), set[object]([start])
    found = [i for i, x in enumerate(code) if x.offset == start][:1]  # those that may give it
    gets_number, given_to, origin = False, set[Argument](), list(found)
    for i in range(found[0] + 1 if found else 0, len(code)):
        x = code[i]
        if x.opname.startswith("STORE") and i - 1 in found[-1:]:
            variables.add(x.argval)
        elif x.opname.startswith("LOAD") and x.opname not in ATTRIBUTE_LOADS:
            found += [i] * (isinstance(x.argval, str) and x.argval in variables)
        elif x.opname not in _IDLE and (inside := [j for j in found if _encloses(x, code[j])]):
            is_same = any(span(x) == span(code[j]) for j in origin)
            name = "" if is_same else called_name(code[: i + 1])
            *positional, keywords = _argument_ends(code, i) if name else [i]
            arguments = {(name, n) for n, end in enumerate(positional) if end in found}
            # A keyword is a label or a title, as in `tqdm(steps, desc=text)`.
            is_label = min(inside) > keywords and name not in (*_PARSERS, "format", "dict")
            given_to |= arguments
            if is_label or name == "len" or (arguments and arguments <= ends):
                found = [j for j in found if j not in inside]
                continue
            is_key = (name, 0) in arguments and name in ("get", "setdefault")
            gets_number |= is_key or _is_parser(code, i, name) or _is_lookup(code, i, found)
            variables |= _keeper(code, i) if name in _KEEPING else set()
            found.append(i)
    handing_on = ("RETURN_VALUE", "YIELD_VALUE", "LIST_APPEND")
    is_returned = any(x.opname in handing_on for i in found for x in code[i : i + 2])
    return TextFlow(gets_number, is_returned, frozenset(given_to))


def _argument_ends(code: list[dis.Instruction], call: int) -> list[int]:
    """The last place of each positional argument, and then the last before the keywords."""
    end, keywords, ends = call - 1 - (code[call - 1].opname == "PRECALL"), 0, list[int]()
    if code[call].opname == "CALL_KW" or code[end].opname == "KW_NAMES":
        end, keywords = end - 1, len(code[end].argval)
    for _ in range(code[call].argval + 1):
        ends.insert(0, end)
        end = _operand_start(code, end) - 1
    ends = ends[: len(ends) - keywords]
    return [*ends[1:], ends[-1]]


def _is_parser(code: list[dis.Instruction], i: int, name: str) -> bool:
    """Also `np.array(text, dtype=float)`, and a comprehension that calls a parser."""
    if name in _CONVERTING:
        return any(_encloses(code[i], x) and not _PARSERS.isdisjoint(_names(x)) for x in code[:i])
    inner = (x for x in code if type(x.argval) is CodeType and _encloses(x, code[i]))
    return name in _PARSERS or any(not _PARSERS.isdisjoint(_names(x)) for x in inner)


def _is_lookup(code: list[dis.Instruction], i: int, found: list[int]) -> bool:
    """`memo[text]` and `text in memo`."""
    if code[i].opname not in ("BINARY_SUBSCR", "CONTAINS_OP"):
        return False
    first, second = _operand_start(code, i - 1) - 1, i - 1
    key, holder = (second, first) if code[i].opname == "BINARY_SUBSCR" else (first, second)
    return key in found and holder not in found and code[holder].opname != "LOAD_CONST"
