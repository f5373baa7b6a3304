"""The loop form as CUDA statements."""

from collections.abc import Sequence

import numpy as np

from ..expressions import Expr, in_order

_TYPES = {"b": "bool", "f4": "float", "f8": "double", "1": "char", "2": "short", "4": "int"}
_FORMULAS = {
    "add": "{} + {}",
    "subtract": "{} - {}",
    "multiply": "{} * {}",
    "divide": "{} / {}",
    "negative": "-{}",
    "bitwise_and": "{} & {}",
    "bitwise_or": "{} | {}",
    "bitwise_xor": "{} ^ {}",
    "equal": "{} == {}",
    "not_equal": "{} != {}",
    "less": "{} < {}",
    "less_equal": "{} <= {}",
    "greater": "{} > {}",
    "greater_equal": "{} >= {}",
    "maximum": "{0} > {1} || {0} != {0} ? {0} : {1}",
    "minimum": "{0} < {1} || {0} != {0} ? {0} : {1}",
    "where": "{} ? {} : {}",
    "sign": "{0} > 0 ? 1 : {0} < 0 ? -1 : {0} == 0 ? 0 : {0}",
    "cast": "{}",
    "power": "pow({}, {})",
}


def c_type(dtype: np.dtype) -> str:
    if dtype.kind in "iu":
        sign = "signed" if dtype.kind == "i" else "unsigned"
        return f"{sign} {_TYPES.get(str(dtype.itemsize), 'long long')}"
    return _TYPES["b" if dtype.kind == "b" else f"f{dtype.itemsize}"]


def formula(function: str, args: Sequence[str], dtype: np.dtype) -> str:
    if function == "invert":
        return ("!" if dtype.kind == "b" else "~") + args[0]
    if function == "absolute":
        return f"fabs({args[0]})" if dtype.kind == "f" else "{0} < 0 ? -{0} : {0}".format(*args)
    if function in _FORMULAS:
        return _FORMULAS[function].format(*args)
    return f"{function.replace('arc', 'a')}({', '.join(args)})"


def offset(positions: Sequence[str], strides: Sequence[int], start: int = 0) -> str:
    terms = [f"{position} * {stride}LL" for position, stride in zip(positions, strides) if stride]
    return " + ".join([*terms, f"{start}LL"])


def statements(results: Sequence[Expr]) -> tuple[list[str], list[str]]:
    """The lines that compute the results, and their names.

    Axis k is called `ik`, operand k `pk`, and number k `nk`.
    """
    names: dict[Expr, str] = {}
    lines = []
    for expr in in_order(results):
        names[expr] = f"v{len(names)}"
        value = _value(expr, [names[arg] for arg in expr.args])
        lines.append(f"const {c_type(expr.dtype)} {names[expr]} = {value};")
    return lines, [names[expr] for expr in results]


def _value(expr: Expr, args: list[str]) -> str:
    if expr.kind == "map":
        return formula(expr.attr, args, expr.dtype)
    if expr.kind in ("axis", "number"):
        return f"{'i' if expr.kind == 'axis' else 'n'}{expr.attr}"
    if expr.kind == "load":
        return f"p{expr.attr[0]}[{offset(args, *expr.attr[1:])}]"
    step, start, n = expr.attr
    index = f"({offset(args, [step], start)})"
    if expr.kind == "inside":
        return f"{index} >= 0 && {index} < {n}"
    if expr.kind == "wrap":
        return f"{index} < 0 ? {index} + {n} : {index}"
    return f"{index} < 0 ? 0 : {index} < {n} ? {index} : {n - 1}"
