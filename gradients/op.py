"""An op, and the kinds by which its derivatives are stated once.

A rule is a function whose parameter names say what it reads, so the tape keeps nothing else:

    x or a, b, c   the first, second and third input      y         the output, or a tuple of them
    inputs         every input                            indices   the inputs after `arity`
    g              the gradient (or a tuple of them)      tangents  one per input, or None
    like           shape and dtype of the rule's input    specs     those of every input
    wanted         which inputs need a gradient           others    the op's attrs, by name

Rules neither conjugate, cast nor sum over broadcast axes: the engine does.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from .arrays import Array, Traced
from .batching import broadcasting

Formula = Callable[..., Any]
Rule = Callable[..., Any]  # (inputs, y, attrs, g, like), made from a formula by `_adapt`
Kind = Literal["elementwise", "linear", "multilinear", "general", "constant", "opaque"]

OPS: dict[str, "Op"] = {}
UFUNC_OPS: dict[Any, "Op"] = {}

# Bits of `Op.reads`: the output is bit 0, and input i is bit i + 1.
OUTPUT = 1
EVERYTHING = -1


@dataclass(slots=True, eq=False, repr=False)
class Op:
    """A pure function of arrays. Positional arguments are inputs, keywords are attrs."""

    name: str
    impl: Formula
    kind: Kind
    vjps: tuple[Rule | None, ...] = ()  # one per input
    joint_vjp: Rule | None = None  # or one for all inputs, where they share work
    jvp: Rule | None = None  # without one, the engine derives it from the kind or the vjp
    batch: Formula | None = None  # without one, vmap loops
    reach: tuple[Rule | None, ...] = ()  # per input: the entries that `g`, here a mask, reaches
    reads: tuple[int, ...] = (EVERYTHING,)  # per input; the last stands for any further ones
    arity: int | None = None  # inputs past this many are integer indices
    ufunc: Any = None
    selects: bool = False  # discards entries, so it starts a mask
    hazardous: bool = False  # can turn a zero gradient into NaN, so it needs the mask
    overflows: bool = False  # an infinite output stands for a huge number, not for a pole
    transparent: bool = False  # `impl` takes traced values itself
    is_direct: bool = field(init=False)  # going backward takes only one call of a rule per input
    second_reads: int = field(init=False)

    def __post_init__(self) -> None:
        self.second_reads = self.reads[:2][-1] if self.reads else 0
        self.is_direct = bool(self.vjps) and self.joint_vjp is None and not self.selects

    def __call__(self, *inputs: Array, **attrs: Any) -> Any:
        for x in inputs:
            if isinstance(x, Traced):
                return Traced.bind(self, inputs, attrs)
        return self.impl(*inputs, **attrs)

    def __repr__(self) -> str:
        return f"<op {self.name}>"


def _parameters(formula: Formula) -> tuple[str, ...]:
    return formula.__code__.co_varnames[: formula.__code__.co_argcount]


def _sources(arity: int | None) -> dict[str, tuple[str, int]]:
    """For each parameter name: the expression that supplies it, and the bits that it reads."""
    return {
        "x": ("inputs[0]", 2),
        "a": ("inputs[0]", 2),
        "b": ("inputs[1]", 4),
        "c": ("inputs[2]", 8),
        "y": ("y", OUTPUT),
        "inputs": ("inputs", -2),
        "indices": (f"inputs[{arity}:]", -2 << (arity or 0)),
        "specs": ("inputs", 0),
        "g": ("g", 0),
        "tangents": ("g", 0),
        "like": ("like", 0),
        "wanted": ("like", 0),
    }


def _call(formula: Formula, name: str, arity: int | None, spellings: dict[str, str]) -> str:
    """The text of a call of `formula` as `name`, with other `spellings` of its arguments."""
    sources = _sources(arity)
    args = [sources[p][0] if p in sources else f"attrs[{p!r}]" for p in _parameters(formula)]
    args = [spellings.get(arg, arg) for arg in args]
    returns_argument = len(args) == 1 and formula.__code__.co_code == (lambda x: x).__code__.co_code
    return args[0] if returns_argument else f"{name}({', '.join(args)})"


def _adapt(formula: Formula | None, arity: int | None = None, body: str = "{}") -> Rule | None:
    """Give a formula the engine's one signature. Generated, since it runs once per operation."""
    if formula is None:
        return None
    call = body.format(_call(formula, "formula", arity, {}))
    code = compile(f"lambda inputs, y, attrs, g, like: {call}", __file__, "eval")
    return eval(code, {"formula": formula, "body": body})


def inlined(rule: Rule, name: str, spellings: dict[str, str]) -> tuple[str, Formula]:
    """The expression of a rule without indices, and the formula that it calls as `name`."""
    if rule is unchanged:
        return "g", rule
    formula, body = rule.__globals__["formula"], rule.__globals__["body"]
    return body.format(_call(formula, name, None, spellings)), formula


def _reads(*formulas: Any, arity: int | None = None) -> int:
    sources, bits = _sources(arity), 0
    for formula in filter(callable, formulas):
        for p in _parameters(formula):
            bits |= sources.get(p, ("", 0))[1]
    return bits


def _define(op: Op) -> Op:
    if op.name in OPS:
        raise ValueError(f"two ops are named {op.name}")
    OPS[op.name] = op
    if op.ufunc is None and isinstance(op.impl, np.ufunc):
        op.ufunc = op.impl
    if op.ufunc is not None:
        UFUNC_OPS[op.ufunc] = op
    return op


def unchanged(inputs: Any, y: Any, attrs: Any, g: Array, like: Any) -> Array:
    """The rule for a partial derivative of 1, which the backward pass need not call."""
    return g


def times_partial(partial: Formula | complex | None) -> Rule | None:
    if partial is None:
        return None
    if callable(partial):
        return _adapt(partial, body="{}" if "g" in _parameters(partial) else "g * {}")
    if partial == 1:
        return unchanged
    if partial == -1:
        return _adapt(lambda g: g, body="-{}")
    return _adapt(lambda g: g * partial)


def elementwise(
    name: str,
    impl: Formula,
    *partials: Formula | complex | None,
    picks: Sequence[Formula | None] = (),
    jvp: Formula | None = None,
    ufunc: Any = None,
    overflows: bool = False,
) -> Op:
    """An op given by its partial derivatives. A partial that names `g` multiplies by it itself.

    `picks` makes it a selection: per input, where that input is used. Elsewhere it gets zero.
    `jvp` is for the rare op whose two modes must differ.
    """
    picks = picks or [None] * len(partials)
    return _define(
        Op(
            name,
            impl,
            "elementwise",
            vjps=tuple(map(times_partial, partials)),
            jvp=_adapt(jvp),
            batch=broadcasting(),
            reach=tuple(map(_adapt, picks)),
            reads=tuple(map(_reads, partials, picks)),
            ufunc=ufunc,
            selects=any(picks),
            hazardous=any(map(callable, partials)) and not any(picks),
            overflows=overflows,
        )
    )


def linear(
    name: str,
    impl: Formula,
    *transposes: Formula,
    joint: Formula | None = None,
    batch: Formula | None = None,
    arity: int | None = None,
    moves: bool = False,
    selects: bool = False,
    ufunc: Any = None,
) -> Op:
    """An op that is linear in its inputs taken together, given by its transpose.

    `moves` says that it only copies and adds entries, so its transpose also carries masks.
    """
    vjps = tuple(_adapt(transpose, arity) for transpose in transposes)
    joint_vjp = _adapt(joint, arity)
    return _define(
        Op(
            name,
            impl,
            "linear",
            vjps=vjps,
            joint_vjp=joint_vjp,
            batch=batch,
            reach=(vjps or (joint_vjp,)) if moves else (),
            reads=tuple(_reads(rule, arity=arity) for rule in transposes or [joint]),
            arity=arity,
            selects=selects,
            ufunc=ufunc,
        )
    )


def multilinear(name: str, impl: Formula, *transposes: Formula, batch: Formula | None = None) -> Op:
    """An op that is linear in each input alone, given by one transpose per input."""
    vjps, reads = tuple(map(_adapt, transposes)), tuple(map(_reads, transposes))
    return _define(Op(name, impl, "multilinear", vjps=vjps, batch=batch, reads=reads))


def general(
    name: str,
    impl: Formula,
    *vjps: Formula | None,
    joint: Formula | None = None,
    jvp: Formula | None = None,
    batch: Formula | None = None,
    reach: Formula | None = None,
    selects: bool = False,
    ufunc: Any = None,
) -> Op:
    """Any other op. With several outputs, `g` is a tuple that holds None for the unused ones.

    `reach` maps a mask of the output to one of the first input.
    """
    return _define(
        Op(
            name,
            impl,
            "general",
            vjps=tuple(map(_adapt, vjps)),
            joint_vjp=_adapt(joint),
            jvp=_adapt(jvp),
            batch=batch,
            reach=(_adapt(reach),) if reach else (),
            reads=tuple(_reads(rule, reach) for rule in vjps or [joint]),
            selects=selects,
            hazardous=reach is not None and not selects,
            ufunc=ufunc,
        )
    )


def constant(name: str, impl: Formula, batch: Formula | None = None, ufunc: Any = None) -> Op:
    """An op whose derivative is zero wherever it has one."""
    if batch is None and isinstance(ufunc or impl, np.ufunc):
        batch = broadcasting()
    return _define(Op(name, impl, "constant", batch=batch, ufunc=ufunc))


def named(*names: str) -> frozenset[Op]:
    """The ops with these names. A misspelt one raises."""
    return frozenset(OPS[name] for name in names)
