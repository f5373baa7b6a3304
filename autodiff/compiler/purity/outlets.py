"""Where the code of SciPy and pandas leads outside: to the screen, a file or the clock."""

import builtins
import sys
import types
from collections.abc import Iterator
from typing import Any

from ...cpython.mentions import uses_in
from ...frontend.standins import original
from .known import CLOCK_WORDS, HARMLESS_IN_LIBRARIES

WATCHED_PACKAGES = ("scipy.", "pandas.")
_SELF_CONTAINED = (
    *("scipy.", "pandas.core.", "pandas._libs", "pandas._config", "pandas.api", "pandas.arrays"),
    *("pandas.compat", "pandas.errors", "pandas.tseries", "pandas.util"),
    *(f"pandas.io.formats.{name}" for name in ("format", "printing", "string")),  # they make text
    "pandas.io.json._normalize",
)
_TIMES_ITSELF = "scipy.optimize._trustregion_constr"  # for one field of its result
_OPEN_BUILTINS = ("print", "open", "input", "breakpoint")


def on_entry(frame: types.FrameType) -> str | None:
    """What a library's function does outside, where its module or its arguments tell."""
    module, code = frame.f_globals["__name__"], frame.f_code
    if not module.startswith(_SELF_CONTAINED):
        return f"it calls {module}.{code.co_name}, which may use a file or the screen"
    if code.co_qualname == "Scope.resolve" and frame.f_locals["is_local"]:
        return f"pandas reads the variable `{frame.f_locals['key']}` by its name in a string"
    if "options" in code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]:
        options = frame.f_locals.get("options")
        if type(options) is dict and any(options.get(key) for key in ("disp", "log_to_console")):
            return f"it asks {code.co_name} to print"  # which compiled code would do unseen
    return None


def by_line(frame: types.FrameType) -> dict[int, str]:
    """For each line of a library's function that leads outside, what it names."""
    code, space = frame.f_code, frame.f_globals
    if not any(next(_outlets(space, name, None), None) for name in code.co_names):
        return {}  # without reading its bytecode, which is slow
    found = {}
    for use in uses_in(code):
        if use.kind == "global" and use.line:
            for name in _outlets(space, use.name, use.chain):
                if not (name.startswith("time") and space["__name__"].startswith(_TIMES_ITSELF)):
                    found[use.line] = f"it calls {code.co_name}, which uses `{name}`"
    return found


def _outlets(space: dict[str, Any], name: str, chain: tuple[str, ...] | None) -> Iterator[str]:
    """The dotted name of a global with its attributes, if that is not known to be harmless."""
    if name not in space:
        if (name in _OPEN_BUILTINS and hasattr(builtins, name)) or name in CLOCK_WORDS:
            yield name
        return
    x = original(space[name])
    if isinstance(x, types.ModuleType):
        path = [x.__name__, *(chain or ())]
    elif isinstance(x, type | types.FunctionType | types.BuiltinFunctionType):
        path = [str(x.__module__), x.__name__, *(chain or ())]
    else:
        return
    path = ".".join(path).lstrip("_").split(".")
    is_standard = path[0] in sys.stdlib_module_names and path[0] != "builtins"
    is_listed = not HARMLESS_IN_LIBRARIES.isdisjoint((path[0], ".".join(path[:2])))
    if CLOCK_WORDS.intersection(path[1:]) or (is_standard and not is_listed):
        yield ".".join(path)
