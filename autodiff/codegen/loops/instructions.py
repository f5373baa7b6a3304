"""Elementwise ops on single numbers, as LLVM's instructions and the C library's functions."""

import itertools
import struct
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ...graph.nodes import CONSTANT, Node
from ..passes.elementwise import ON_FLOATS, as_map
from . import functions
from .steps import BOOL, FLOAT, INT, ScalarStep, Unsupported

TYPES = {FLOAT: "double", INT: "i64", BOOL: "i1"}
_TESTS = {"equal": "eq", "not_equal": "ne", "less": "lt", "less_equal": "le"}
_TESTS |= {"greater": "gt", "greater_equal": "ge"}
_BINARY = {"add": "add", "subtract": "sub", "multiply": "mul", "divide": "div"}
_BITWISE = {"bitwise_and": "and", "bitwise_or": "or", "bitwise_xor": "xor"}
_INTRINSICS = {name: name for name in ("sqrt", "floor", "ceil", "trunc", "rint", "copysign")}
_INTRINSICS |= {"exp": "exp", "log": "log", "sin": "sin", "cos": "cos", "power": "pow"}
_FROM_MATH = {"MathErf": "erf", "MathErfc": "erfc", "MathGamma": "tgamma"}
_FROM_MATH |= {"MathLgamma": "lgamma", "MathRemainder": "remainder", "Fmax": "fmax", "Fmin": "fmin"}
_IDENTITIES = ("Pos", "Real", "Floor", "Ceil", "Trunc", "Rint", "Round")  # on integers


class Register(NamedTuple):
    name: str
    dtype: np.dtype
    number: Any = None
    shape: tuple[()] = ()

    def __str__(self) -> str:
        return f"{TYPES[self.dtype]} {self.name}"

    def uniform(self) -> Any:
        return self.number


class Instructions:
    """Arithmetic on single numbers. `map`, `cast` and `number` are those that `as_map` asks for."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self._declarations: dict[str, None] = {}
        self._count = itertools.count()
        self._is_inlined = False  # whether the present step is in a loop that LLVM may vectorise

    def fresh(self) -> str:
        return f"v{next(self._count)}"

    def assign(self, instruction: str, dtype: np.dtype) -> Register:
        self.lines.append(f"%{(name := self.fresh())} = {instruction}")
        return Register(f"%{name}", dtype)

    def require(self, test: Register, otherwise: str = "failed") -> None:
        label = self.fresh()
        self.lines += [f"br {test}, label %{label}, label %{otherwise}, !prof !0", f"{label}:"]

    def call(self, name: str, *args: Register, result: str = "double") -> Register:
        types = ", ".join(TYPES[x.dtype] for x in args)
        effects = "" if name.startswith("llvm.") else " memory(none)"
        self._declarations[f"declare {result} @{name}({types}) nounwind{effects}"] = None
        return self.assign(f"call {result} @{name}({', '.join(map(str, args))})", args[0].dtype)

    def _own(self, name: str, x: Register, order: int = 0) -> Register:
        source, declarations = functions.definition(name, order)
        self._declarations |= dict.fromkeys([*declarations, source])
        return self.assign(f"call double @own_{name}{order}({x})", FLOAT)

    def number(self, x: Any, dtype: np.dtype) -> Register:
        text = "0x" + struct.pack(">d", x).hex() if dtype == FLOAT else str(int(x))
        return Register(text, dtype, x)

    def cast(self, x: Register, dtype: np.dtype) -> Register:
        if x.dtype == dtype:
            return x
        if dtype == BOOL:
            return self.map("not_equal", x, self.number(0, x.dtype))
        if x.dtype == FLOAT:
            self.require(self.map("less", self.map("absolute", x), self.number(2**63, FLOAT)))
        elif x.number is not None:
            return self.number(x.number, dtype)
        how = {FLOAT: "fptosi", INT: "sitofp", BOOL: "zext" if dtype == INT else "uitofp"}[x.dtype]
        return self.assign(f"{how} {x} to {TYPES[dtype]}", dtype)

    def map(self, name: str, *args: Register, dtype: np.dtype | None = None) -> Register:
        x, y = args[0], args[-1]
        is_float, number = x.dtype == FLOAT, lambda n: self.number(n, x.dtype)
        if name in _TESTS:
            order = "" if name in ("equal", "not_equal") else "s" if x.dtype == INT else "u"
            how = f"fcmp {'u' if name == 'not_equal' else 'o'}" if is_float else f"icmp {order}"
            return self.assign(f"{how}{_TESTS[name]} {x}, {y.name}", BOOL)
        if name in _BINARY or name in _BITWISE:
            return self.assign(
                f"{'f' * is_float}{(_BINARY | _BITWISE)[name]} {x}, {y.name}", x.dtype
            )
        match name:
            case "where":
                return self.assign(f"select {x}, {args[1]}, {y}", y.dtype)
            case "negative":
                return (
                    self.assign(f"fneg {x}", FLOAT)
                    if is_float
                    else self.map("subtract", number(0), x)
                )
            case "invert":
                return self.map("bitwise_xor", x, number(-1))
            case "absolute":
                if is_float:
                    return self.call("llvm.fabs.f64", x)
                return self.map("maximum", x, self.map("negative", x))
            case "maximum" | "minimum":
                wins = self.map("greater" if name == "maximum" else "less", x, y)
                return self.map("where", self.map("bitwise_or", wins, self.map("isnan", x)), x, y)
            case "sign":
                rest = self.map("where", self.map("equal", x, number(0)), number(0), x)
                rest = self.map("where", self.map("less", x, number(0)), number(-1), rest)
                return self.map("where", self.map("greater", x, number(0)), number(1), rest)
            case "signbit":
                return self.map("less", self.map("copysign", number(1), x), number(0))
            case "isnan":
                return self.map("not_equal", x, x)
            case "isinf" | "isfinite":
                test = "equal" if name == "isinf" else "less"
                return self.map(test, self.map("absolute", x), number(np.inf))
        if name in functions.SERIES and self._is_inlined:
            return self._own(name, x)
        if name in _INTRINSICS:
            return self.call(f"llvm.{_INTRINSICS[name]}.f64", *args)
        assert name in ON_FLOATS
        return self.call(name.replace("arc", "a"), *args)

    def apply(self, step: ScalarStep, args: Sequence[Register]) -> Register:
        (op, attrs), dtype = step.attr, step.dtype
        name, like = op.name, lambda: [self.cast(x, dtype) for x in args]
        self._is_inlined = attrs.get("is_inlined", False)
        if dtype == INT and name in ("LeftShift", "RightShift"):
            return self._shifted(name == "LeftShift", *like())
        if dtype == INT and name == "Pow" and args[1].number != 2:
            return self._whole_power(*like())
        if attrs.get("may_overflow") and name != "Pow":
            a, b = [self.number(0, INT), *like()][-2:]
            return self._exactly({"Neg": "sub"}.get(name, name.lower()), a, b)
        if attrs.get("may_reorder") and (dtype, name) == (FLOAT, "Add"):
            a, b = like()
            return self.assign(f"fadd reassoc {a}, {b.name}", FLOAT)
        if attrs.get("is_single"):
            single = self.assign(f"fptrunc {like()[0]} to float", FLOAT).name
            return self.assign(f"fpext float {single} to double", FLOAT)
        if name == "Round" and dtype == FLOAT and 0 <= attrs["decimals"] <= 15:
            scale = self.number(10 ** attrs["decimals"], FLOAT)
            return self.map("divide", self.map("rint", self.map("multiply", *like(), scale)), scale)
        if name == "MathPolygamma":
            self.require(self.map("greater", like()[0], self.number(0, FLOAT)))
            return self._own("polygamma", like()[0], attrs["order"])
        if dtype == INT and name in ("Add", "Sub", "Mul"):
            a, b = like()
            return self.assign(f"{name.lower()} nsw {a}, {b.name}", INT)
        if name in ("Cast", "CastToExact") or (dtype == INT and name in _IDENTITIES and not attrs):
            return self.cast(args[0], dtype)
        if name in ("FloorDivide", "Mod"):
            return self._divided(*like())[name == "Mod"]
        if dtype == INT and (name == "Square" or (name == "Pow" and args[1].number == 2)):
            return self._exactly("mul", like()[0], like()[0])
        if name in _FROM_MATH and dtype == FLOAT:
            return self.call(_FROM_MATH[name], *like())
        if name == "Clip" and dtype == INT:
            x, low, high = like()
            return self.map("minimum", self.map("maximum", x, low), high)
        if name == "DirectionCosine":
            is_zero = self.cast(self.map("equal", args[2], self.number(0, FLOAT)), FLOAT)
            return self.map("divide", like()[0], self.map("add", args[2], is_zero))
        operands = tuple(Node(CONSTANT, (), {}, (), x.dtype, x.dtype.type) for x in args)
        builder: Any = self
        found: Any = as_map(builder, Node(op, operands, attrs, (), dtype, dtype.type), args)  # type: ignore[arg-type]
        is_special = found is None and dtype == FLOAT and op.ufunc is not None
        if is_special and (address := functions.address_in_scipy(op.ufunc)):
            passed = ", ".join(map(str, like()))
            return self.assign(
                f"call double inttoptr (i64 {address} to ptr)({passed}, i32 0)", FLOAT
            )
        if found is None:
            raise Unsupported(f"it uses {name} on {args[0].dtype}, which has no code for a loop")
        return found

    def _exactly(self, how: str, a: Register, b: Register) -> Register:
        pair = self.call(f"llvm.s{how}.with.overflow.i64", a, b, result="{i64, i1}").name
        self.require(self.map("invert", self.assign(f"extractvalue {{i64, i1}} {pair}, 1", BOOL)))
        return self.assign(f"extractvalue {{i64, i1}} {pair}, 0", INT)

    def _shifted(self, is_left: bool, x: Register, by: Register) -> Register:
        self.require(self.assign(f"icmp ult {by}, 63", BOOL))
        if is_left:
            return self._exactly("mul", x, self.assign(f"shl i64 1, {by.name}", INT))
        return self.assign(f"ashr {x}, {by.name}", INT)

    def _whole_power(self, x: Register, y: Register) -> Register:
        """Exact, as far as floats hold every integer."""
        power = self.map("power", self.cast(x, FLOAT), self.cast(y, FLOAT))
        self.require(self.map("less", self.map("absolute", power), self.number(2**50, FLOAT)))
        return self.cast(self.map("rint", power), INT)

    def _divided(self, a: Register, b: Register) -> tuple[Register, Register]:
        """Python's `divmod`."""
        zero, one = self.number(0, a.dtype), self.number(1, a.dtype)
        if a.dtype == INT:
            self.require(self.map("not_equal", a, self.number(-(2**63), INT)))
            self.require(self.map("not_equal", b, zero))
            whole, rest = (self.assign(f"{how} {a}, {b.name}", INT) for how in ("sdiv", "srem"))
        else:
            rest = self.call("fmod", a, b)
            whole = self.map("rint", self.map("divide", self.map("subtract", a, rest), b))
        differ = self.map("not_equal", self.map("less", rest, zero), self.map("less", b, zero))
        is_off = self.map("bitwise_and", differ, self.map("not_equal", rest, zero))
        whole = self.map("where", is_off, self.map("subtract", whole, one), whole)
        rest = self.map("where", is_off, self.map("add", rest, b), rest)
        return whole, rest if a.dtype == INT else self.map("copysign", rest, b)
