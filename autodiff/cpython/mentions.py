"""What one code object names, read from its bytecode."""

import dis
import functools
import linecache
import numbers
from collections.abc import Collection
from types import CodeType, FrameType
from typing import Literal, NamedTuple

from .bytecode import general

Kind = Literal[
    "global", "cell", "attribute", "store", "probe", "import",
    "identity", "equality", "text", "match", "catch",
]  # fmt: skip

_VARIABLES: dict[str, Kind] = {
    **dict.fromkeys(("LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS"), "global"),
    **dict.fromkeys(("STORE_GLOBAL", "DELETE_GLOBAL"), "global"),
    **dict.fromkeys(("LOAD_DEREF", "LOAD_CLASSDEREF", "LOAD_FROM_DICT_OR_DEREF"), "cell"),
    **dict.fromkeys(("STORE_DEREF", "DELETE_DEREF"), "cell"),
}
_OTHERS: dict[str, Kind] = {
    **dict.fromkeys(("LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR", "IMPORT_FROM"), "attribute"),
    **dict.fromkeys(("STORE_ATTR", "DELETE_ATTR"), "store"),
    "MATCH_CLASS": "match",
    "POP_EXCEPT": "catch",
    **dict.fromkeys(("FORMAT_VALUE", "FORMAT_SIMPLE", "FORMAT_WITH_SPEC"), "text"),
}
# What libraries ask the interpreter, to place a warning or to spare a copy.
INTROSPECTION = ("sys._getframe", "sys.getrefcount", "sys.getsizeof")
_PREPARING = ("EXTENDED_ARG", "PUSH_NULL", "PRECALL", "KW_NAMES", "NOT_TAKEN")
_PLAIN_LOADS = ("LOAD_CONST", "LOAD_FAST", "LOAD_DEREF", "LOAD_GLOBAL")


class Site(NamedTuple):
    code: CodeType
    line: int

    def __str__(self) -> str:
        source = linecache.getline(self.code.co_filename, self.line).strip()
        return f"{self.code.co_filename}:{self.line}" + (f": {source}" if source else "")


class Use(NamedTuple):
    """One mention. `chain` holds the attributes that follow a variable, or that are asked for."""

    kind: Kind
    name: str
    line: int | None
    chain: tuple[str, ...] = ()


@functools.lru_cache(maxsize=4096)
def _instructions(code: CodeType) -> list[dis.Instruction]:
    """Without those that only prepare the next. A `JOIN` comes before each target of a jump."""
    found = []
    for instruction in map(general, dis.get_instructions(code)):
        if instruction.is_jump_target:
            found.append(instruction._replace(opname="JOIN"))
        if instruction.opname not in _PREPARING:
            found.append(instruction)
    return found


@functools.lru_cache(maxsize=4096)
def uses_in(code: CodeType) -> tuple[Use, ...]:
    """The mentions in `code` itself, without those in the functions that it defines."""
    return _uses(code, ())


def uses_run(code: CodeType, entered: Collection[int]) -> tuple[Use, ...]:
    """Without those in other blocks than the `entered`, on lines that have both kinds."""
    blocks = blocks_in(code)
    lines = {line for block, line in blocks.values() if block in entered}
    return _uses(
        code, {n for n, (block, line) in blocks.items() if block not in entered and line in lines}
    )


@functools.lru_cache(maxsize=4096)
def blocks_in(code: CodeType) -> dict[int, tuple[int, int | None]]:
    """By offset: the start of the stretch that no jump enters or leaves, and the line."""
    found, start, has_jumped = {}, 0, False
    for x in dis.get_instructions(code):
        start = x.offset if has_jumped or x.is_jump_target else start
        found[x.offset] = start, (x.positions or dis.Positions()).lineno
        has_jumped = x.opcode in dis.hasjrel
    return found


def has_branches(site: Site) -> bool:
    """As in `if verbose: print(x)`, so that a part of the line may not run."""
    return len({block for block, line in blocks_in(site.code).values() if line == site.line}) > 1


def _uses(code: CodeType, skipped: Collection[int]) -> tuple[Use, ...]:
    instructions, uses, i = _instructions(code), [], 0
    while i < len(instructions):
        opname, name = instructions[i].opname, instructions[i].argval
        line, end = (instructions[i].positions or dis.Positions()).lineno, i + 1
        if instructions[i].offset in skipped:
            pass
        elif opname == "LOAD_GLOBAL" and (probed := _literal_probe(instructions, i)) is not None:
            uses.append(Use("probe", name, line, (probed,)))
        elif name == "__classdict__":
            pass  # where a class's lazy annotations look their names up
        elif opname in _VARIABLES:
            end = _end_of_chain(instructions, i) if opname.startswith("LOAD") else end
            chain = tuple(x.argval for x in instructions[i + 1 : end])
            uses.append(Use(_VARIABLES[opname], name, line, chain))
        elif opname in _OTHERS:
            uses.append(Use(_OTHERS[opname], name if isinstance(name, str) else "", line))
        elif opname == "IMPORT_NAME":
            level, names = instructions[i - 2].argval, instructions[i - 1].argval
            uses.append(Use("import", "." * level + name, line, names or ()))
        elif opname == "IS_OP" and instructions[i - 1].opname != "LOAD_CONST":
            uses.append(Use("identity", "", line))
        elif _is_equality(instructions[i]) and instructions[i - 1].opname != "LOAD_CONST":
            uses.append(Use("equality", "", line))
        i = end
    return tuple(dict.fromkeys(uses))


def _is_equality(instruction: dis.Instruction) -> bool:
    is_comparison = instruction.opname == "COMPARE_OP" and instruction.argval in ("==", "!=")
    return is_comparison or instruction.opname == "CONTAINS_OP"


def _end_of_chain(instructions: list[dis.Instruction], i: int) -> int:
    while instructions[i + 1].opname in ("LOAD_ATTR", "LOAD_METHOD"):
        i += 1
    return i + 1


def _literal_probe(instructions: list[dis.Instruction], i: int) -> str | None:
    """The name in a `hasattr(a.b, "name")` or `getattr(a.b, "name", c)` that starts here."""
    if instructions[i].argval not in ("getattr", "hasattr"):
        return None
    if instructions[i + 1].opname not in _PLAIN_LOADS:
        return None
    name, *rest = instructions[(end := _end_of_chain(instructions, i + 1)) : end + 3]
    if name.opname != "LOAD_CONST" or type(name.argval) is not str or not rest:
        return None
    has_default = rest[0].opname in _PLAIN_LOADS
    call = rest[has_default]
    return name.argval if (call.opname, call.arg) == ("CALL", 2 + has_default) else None


def is_seeding(frame: FrameType) -> bool:
    """Whether the frame is in `RandomState(n)`, which asks for entropy and then discards it."""
    before = [x for x in _instructions(frame.f_code) if x.offset <= frame.f_lasti]
    while before and (before[-1].opname in ("CALL", "CALL_KW") or before[-1].argval == ("seed",)):
        before.pop()
    if len(before) < 2 or before[-2].argval != "RandomState":
        return False
    seed = before[-1].argval
    if before[-1].opname not in _PLAIN_LOADS:
        return False
    if before[-1].opname != "LOAD_CONST":
        seed = (frame.f_globals if before[-1].opname == "LOAD_GLOBAL" else frame.f_locals).get(seed)
    return isinstance(seed, numbers.Integral)
