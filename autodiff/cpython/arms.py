"""The arms of a branch as expressions, up to the point at which they meet again."""

import dataclasses
import dis
import functools
from types import CodeType
from typing import Any, NamedTuple

from .bytecode import ATTRIBUTE_LOADS, instructions

_LONGEST = 400  # instructions, on all paths together
_NAME_LOADS = ("LOAD_FAST", "LOAD_DEREF", "LOAD_GLOBAL", "LOAD_NAME", "LOAD_FAST_LOAD_FAST")
_IDLE = ("NOP", "PUSH_NULL", "PRECALL", "TO_BOOL")
# These put one value in the place of their operands.
_COMBINING = ("BUILD_", "FORMAT_", "CONVERT_VALUE", "COMPARE_OP", "IS_OP", "CONTAINS_OP")
_OPERATORS = ("BINARY_OP", "BINARY_SUBSCR", "BINARY_SLICE", "UNARY_NEGATIVE", "UNARY_NOT")


class ArmExpression(NamedTuple):
    """`kind` is name, constant, attribute, call, operator, or other for what is not spelt out."""

    kind: str
    detail: Any = None
    parts: tuple["ArmExpression", ...] = ()


EARLIER = ArmExpression("other", "what was on the stack before the test")


@dataclasses.dataclass
class BranchArm:
    """One path. `dropped` has what it tests, or computes only for the effect."""

    place: int  # in the list of instructions; -1 once it has returned
    has_ended: bool = False
    stack: list[ArmExpression] = dataclasses.field(default_factory=list)
    stored: dict[str, ArmExpression] = dataclasses.field(default_factory=dict)
    dropped: list[ArmExpression] = dataclasses.field(default_factory=list)
    has_keywords: bool = False

    def value_of(self, name: str) -> ArmExpression:
        return self.stored.get(name, ArmExpression("name", name))

    def combine(self, kind: str, detail: Any, count: int) -> None:
        parts = [self.pop() for _ in range(count)]
        self.stack.append(ArmExpression(kind, detail, tuple(reversed(parts))))

    def pop(self) -> ArmExpression:
        return self.stack.pop() if self.stack else EARLIER

    def jumped(self, code: list[dis.Instruction], jump: dis.Instruction) -> "BranchArm":
        place = next(i for i, x in enumerate(code) if x.offset >= jump.argval)
        lists = list(self.stack), dict(self.stored), list(self.dropped)
        return BranchArm(place, jump.argval <= jump.offset, *lists)


def _advance(arm: BranchArm, code: list[dis.Instruction]) -> list[BranchArm] | None:
    """The paths after one instruction, if it is understood."""
    x, arm.place = code[arm.place], arm.place + 1
    name, names = x.opname, x.argval if type(x.argval) is tuple else (x.argval,)
    if name.startswith("POP_JUMP"):
        arm.dropped.append(arm.pop())
        return [arm, arm.jumped(code, x)]
    if name in ("JUMP_FORWARD", "JUMP_BACKWARD"):
        return [arm.jumped(code, x)]
    if name in ("STORE_FAST", "STORE_FAST_LOAD_FAST"):
        if names[0] in arm.stored:  # the first may have been a write in place
            return None
        arm.stored[names[0]] = arm.pop()
        arm.stack += map(arm.value_of, names[1:])
    elif name in _NAME_LOADS:
        arm.stack += map(arm.value_of, names)
    elif name in ("LOAD_CONST", "RETURN_CONST"):
        arm.stack.append(ArmExpression("constant", x.argval))
    elif name in ATTRIBUTE_LOADS:
        arm.combine("attribute", x.argval, 1)
    elif name == "KW_NAMES":
        arm.has_keywords = True
    elif name in ("CALL", "CALL_KW"):
        arm.combine("call", arm.has_keywords or name == "CALL_KW", x.argval + 1 + (name != "CALL"))
        arm.has_keywords = False
    elif name in _OPERATORS or name.startswith(_COMBINING):
        kind = "operator" if name in _OPERATORS else "other"
        symbol = x.argrepr if name == "BINARY_OP" else name
        arm.combine(kind, (symbol, x.arg), 1 - dis.stack_effect(x.opcode, x.arg))
    elif name == "POP_TOP" and arm.stack:
        arm.dropped.append(arm.pop())
    elif name not in (*_IDLE, "RETURN_VALUE"):
        return None
    if name.startswith("RETURN"):
        arm.place, arm.has_ended = -1, True
    return [arm]


@functools.lru_cache(maxsize=256)
def arms_of(function: CodeType, jump: int) -> list[BranchArm] | None:
    """Every path from the instruction in place `jump`. None unless they are all plain."""
    code = instructions(function)
    arms = [BranchArm(jump + 1), BranchArm(jump).jumped(code, code[jump])]
    for _ in range(_LONGEST):
        if len({(arm.place, arm.has_ended) for arm in arms}) == 1:
            return arms if len({len(arm.stack) for arm in arms}) == 1 else None
        running = [i for i, arm in enumerate(arms) if not arm.has_ended]
        if not running:
            return None
        if (moved := _advance(arms.pop(min(running, key=lambda i: arms[i].place)), code)) is None:
            return None
        arms += moved
    return None
