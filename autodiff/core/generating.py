"""Functions whose code is written for one op, when they are first called."""

import textwrap
from collections.abc import Callable
from types import CodeType, FunctionType
from typing import Any

Writer = Callable[[], tuple[str, dict[str, Any]]]  # gives the body, and the names that it uses

_STUB = compile("lambda *args: first_call(*args)", __file__, "eval").co_consts[0]


def lazily(name: str, parameters: str, write: Writer) -> Callable[..., Any]:
    def first_call(*args: Any) -> Any:
        body, names = write()
        source = f"def {name}({parameters}):\n{textwrap.indent(body, '    ')}"
        # The folder in the file name marks it as the engine's.
        constants = compile(source, f"{__file__}: {name}", "exec").co_consts
        namespace.update(names)
        function.__code__ = next(x for x in constants if type(x) is CodeType)
        return function(*args)

    namespace: dict[str, Any] = {"__name__": __name__, "first_call": first_call}
    function = FunctionType(_STUB, namespace, name)
    return function
