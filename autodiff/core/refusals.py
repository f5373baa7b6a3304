"""Refusals that were caught, or that compiled code has put in its own words.

After one that was caught, the run took a path that the plain code would not have.
"""

import re
from collections.abc import Sequence
from traceback import walk_tb

from ..cpython.callsite import (
    LIBRARY,
    USER,
    describe,
    is_internal,
    is_standard,
    library_call,
    raising_line,
    roles,
)
from .errors import AutodiffError, TracingError

_CONVERSIONS = ("_array", "_float", "_complex")
_REJECTIONS = re.compile(
    "Tracer|Iterator operand is flagged|No matching signature|Expected a .* C contiguous array"
)


def compiled_step_fix(call: str) -> str:
    return (
        f"write that step with NumPy, or wrap the call of {call} in @ad.primitive and register its "
        "gradient. Pass ad.stop_gradient(x) if no derivative is wanted."
    )


def as_refusal(
    error: BaseException | None, earlier: Sequence[AutodiffError]
) -> AutodiffError | None:
    """For an error with which other code has rejected a traced value."""
    if error is None or type(error) not in (TypeError, ValueError):
        return None
    if type(error) is ValueError and isinstance(error.__cause__, AutodiffError):
        return error.__cause__  # behind NumPy's "setting an array element with a sequence"
    call = library_call(reversed([frame for frame, _ in walk_tb(error.__traceback__)]))
    cause: BaseException | None = error
    while call and cause is not None:  # a library has put it in its own words
        if isinstance(cause, AutodiffError) and cause.is_refusal:
            return cause
        cause = cause.__cause__ or cause.__context__
    if not _REJECTIONS.search(text := str(error)):
        return None
    if earlier and text.startswith("unsupported operand"):  # the other operand has caught it
        return earlier[-1]
    line = raising_line(error.__traceback__)
    if call:
        problem = f"{call} passes a traced value to code that takes only plain values: {text}"
        return TracingError(problem.partition("\n")[0], compiled_step_fix(call), line)
    fix = "write the step with NumPy, or wrap it in @ad.primitive and register its gradient."
    if ".solve(" in (line or "") or "Cannot cast" in text:
        fix += " Call splu and factorized inside the function."
    return TracingError(
        f"A traced value was passed to code that takes only plain values: {text}", fix, line
    )


def first_swallowed(refusals: Sequence[AutodiffError]) -> TracingError | None:
    for error in refusals:
        if not _is_harmless(error):
            assert error.__traceback__ is not None
            frame, offset = error.__traceback__.tb_frame, error.__traceback__.tb_lasti
            place = "" if is_internal[frame.f_code.co_filename] else describe(frame.f_code, offset)
            caught = f"\n  This error was caught{place and ' around '}{place}"
            again = TracingError(error.problem + caught, error.fix, error.line)
            again.__cause__ = error
            return again
    return None


def _is_harmless(error: AutodiffError) -> bool:
    """A traceback starts at the frame that caught its error, or that compiled code had called."""
    codes = [frame.f_code for frame, _ in walk_tb(error.__traceback__)]
    if not codes:
        return True  # it was never raised
    catcher = codes[0]
    if is_internal[catcher.co_filename]:
        if catcher.co_name == "_submit":  # it only hands a task's error to the task's future
            return False
        # The engine has another way, unless compiled code dropped the refusal of a conversion.
        caller = error.__traceback__ and error.__traceback__.tb_frame.f_back
        is_users = caller is not None and roles[caller.f_code.co_filename] == USER
        return not (is_users and catcher.co_name in _CONVERSIONS)
    # A library may try a conversion, and ask for the TypeError, to find out what it was given.
    is_library = roles[catcher.co_filename] == LIBRARY and not is_standard(catcher.co_filename)
    is_probe = isinstance(error, TypeError) and "TypeError" in catcher.co_names
    return is_library and is_probe and all(roles[code.co_filename] != USER for code in codes)
