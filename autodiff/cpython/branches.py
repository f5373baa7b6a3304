"""Where a running function would have gone, had a test come out the other way."""

import dis
from types import FrameType

from .arms import BranchArm, arms_of
from .bytecode import instructions, running


def _jump(frame: FrameType) -> int | None:
    """The place of the instruction that branches on the test that `frame` is at."""
    code = instructions(frame.f_code)
    i = code.index(running(frame))
    i += code[i].opname == "CONTAINS_OP"
    while code[i].opname in ("TO_BOOL", "COMPARE_OP"):  # from Python 3.13, one may do both
        i += 1
    return i if code[i].opname.startswith("POP_JUMP") and "NONE" not in code[i].opname else None


def arms(frame: FrameType) -> list[BranchArm] | None:
    return None if (i := _jump(frame)) is None else arms_of(frame.f_code, i)


def other_way_raises(frame: FrameType, outcome: bool) -> bool:
    """Whether the test that `frame` is at guards a `raise`, as an `assert` does, and has passed."""
    if (i := _jump(frame)) is None:
        return False
    code, test = instructions(frame.f_code), running(frame)
    outcome = outcome != (test.opname == "CONTAINS_OP" and bool(test.arg))
    has_jumped = code[i].opname.endswith("TRUE") == outcome
    pending, seen = [i + 1 if has_jumped else _target(code, i)], set()
    while pending:
        seen.add(i := pending.pop())
        name = code[i].opname
        if name.startswith(("RETURN", "YIELD", "RERAISE")) or "BACKWARD" in name:
            return False
        if name == "RAISE_VARARGS":
            if _is_caught(frame, code[i].offset):
                return False
            continue
        ways = [i + 1] * (name != "JUMP_FORWARD") + ([_target(code, i)] if "JUMP" in name else [])
        pending += [way for way in ways if way not in seen]
    return True


def _target(code: list[dis.Instruction], i: int) -> int:
    return next(j for j, x in enumerate(code) if x.offset >= code[i].argval)


def _is_caught(frame: FrameType, offset: int) -> bool:
    """Whether the function has an `except` clause after `offset`, which may go on from there."""
    later = (x for x in instructions(frame.f_code) if x.offset > offset)
    return any(x.opname == "CHECK_EXC_MATCH" for x in later)
