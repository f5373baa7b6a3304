"""What one code object names, read from its bytecode."""

import dis
import functools
import linecache
from types import CodeType
from typing import Literal, NamedTuple

Kind = Literal["global", "cell", "attribute", "store", "import", "identity", "match", "catch"]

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
}


class Site(NamedTuple):
    code: CodeType
    line: int

    def __str__(self) -> str:
        source = linecache.getline(self.code.co_filename, self.line).strip()
        return f"{self.code.co_filename}:{self.line}" + (f": {source}" if source else "")


class Use(NamedTuple):
    """One mention. `chain` holds the attributes that follow a variable, or an import's names."""

    kind: Kind
    name: str
    line: int | None
    chain: tuple[str, ...] = ()


@functools.lru_cache(maxsize=4096)
def uses_in(code: CodeType) -> tuple[Use, ...]:
    """The mentions in `code` itself, without those in the functions that it defines."""
    instructions, joins, is_join = [], set(), False
    for instruction in dis.get_instructions(code):
        is_join = is_join or instruction.is_jump_target
        if instruction.opname != "EXTENDED_ARG":
            if is_join:
                joins.add(len(instructions))
            instructions.append(instruction)
            is_join = False
    uses, i = [], 0
    while i < len(instructions):
        opname, name = instructions[i].opname, instructions[i].argval
        line, end = (instructions[i].positions or dis.Positions()).lineno, i + 1
        if opname in _VARIABLES:
            # Where branches join, the attribute may belong to another value.
            while (
                end not in joins and opname.startswith("LOAD") and _is_attribute(instructions[end])
            ):
                end += 1
            chain = tuple(x.argval for x in instructions[i + 1 : end])
            uses.append(Use(_VARIABLES[opname], name, line, chain))
        elif opname in _OTHERS:
            uses.append(Use(_OTHERS[opname], name if isinstance(name, str) else "", line))
        elif opname == "IMPORT_NAME":
            level, names = instructions[i - 2].argval, instructions[i - 1].argval
            uses.append(Use("import", "." * level + name, line, names or ()))
        elif opname == "IS_OP" and (i in joins or instructions[i - 1].opname != "LOAD_CONST"):
            uses.append(Use("identity", "", line))
        i = end
    return tuple(dict.fromkeys(uses))


def _is_attribute(instruction: dis.Instruction) -> bool:
    return instruction.opname in ("LOAD_ATTR", "LOAD_METHOD")
