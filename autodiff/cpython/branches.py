"""Where a running function would have gone, had a test come out the other way."""

from types import FrameType

from .bytecode import instructions, running


def other_way_raises(frame: FrameType, outcome: bool) -> bool:
    """Whether the test that `frame` is at guards a `raise`, as an `assert` does, and has passed."""
    code = instructions(frame.f_code)
    places = {x.offset: i for i, x in enumerate(code)}
    i = places[running(frame).offset]
    while code[i].opname == "TO_BOOL":
        i += 1
    if not code[i].opname.startswith("POP_JUMP") or "NONE" in code[i].opname:
        return False
    has_jumped = code[i].opname.endswith("TRUE") == outcome
    start = (
        i + 1 if has_jumped else next(j for j, x in enumerate(code) if x.offset >= code[i].argval)
    )
    for x in code[start:]:
        if x.opname == "RAISE_VARARGS":
            return not _is_caught(frame, x.offset)
        if "JUMP" in x.opname or x.opname.startswith(("RETURN", "YIELD", "FOR_ITER")):
            return False
    return False


def _is_caught(frame: FrameType, offset: int) -> bool:
    """Whether the function has an `except` clause after `offset`, which may go on from there."""
    later = (x for x in instructions(frame.f_code) if x.offset > offset)
    return any(x.opname == "CHECK_EXC_MATCH" for x in later)
