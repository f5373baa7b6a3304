"""Integrals: a derivative is the integral of the integrand's, with terms for limits that move."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import integrate

from gradients.arrays import Array

from ..core.errors import NoGradientError
from ..core.tracer import differentiating, is_differentiated, numbers
from ..core.values import as_array
from ..cpython.callsite import user_line
from ..frontend.dispatch.operands import array
from ..frontend.standins import original
from ..frontend.standins.callers import contains
from ..transforms.callbacks.callback import Callback
from ..transforms.callbacks.recording import Captures
from ..transforms.callbacks.surroundings import differentiators, order_of
from ..transforms.forward import jvp
from ..transforms.packing import packed, unpacked
from ..transforms.reverse import stop_gradient, vjp
from .calls import (
    Arguments,
    Bound,
    Routine,
    bind_callbacks,
    extra_arguments,
    setting,
    solved,
    solves,
)
from .derivatives import Inputs, Problem, advanced, explored, with_derivatives
from .quadrature import integrated, surveyed
from .results import by_product
from .switches import require_no_moving_jump, require_same_results

INTEGRATE = "scipy.integrate"
_PASSED_ON = ("epsabs", "epsrel", "weight", "limit", "limlst", "maxp1")

Values = Callable[[Array, Sequence[Array]], Sequence[Array]]


class Integral(Problem):
    """Of `integrand(t, values_of(x, fixed))`, a real vector.

    The context is the limits, the places of trouble between them, the weight's parameters, and
    then the fixed inputs.
    """

    def __init__(
        self, integrand: Callback, values_of: Values, options: Arguments, line: str
    ) -> None:
        self.integrand, self.values_of, self.options, self.line = (
            integrand,
            values_of,
            options,
            line,
        )
        self._latest: tuple[list[bytes], Array] | None = None

    def _at(self, t: Array, x: Array, fixed: Sequence[Array]) -> Array:
        return self.integrand.traced([t], self.values_of(x, fixed))

    def _pushed_at(self, t: Array, values: Sequence[Array]) -> Array:
        x, direction, *fixed = values
        return jvp(lambda x: self._at(t, x, fixed), (x,), (direction,))[1]

    def _pulled_at(self, t: Array, values: Sequence[Array]) -> Array:
        x, g, *fixed = values
        return vjp(lambda x: self._at(t, x, fixed), x)[1](g)[0]

    @functools.cached_property
    def _pushed(self) -> Callback:
        return Callback(self._pushed_at, [True, True], orders=1)

    @functools.cached_property
    def _pulled(self) -> Callback:
        return Callback(self._pulled_at, [])

    @functools.cached_property
    def tangent(self) -> "Integral":
        values_of = lambda x, fixed: [x[: x.size // 2], x[x.size // 2 :], *fixed]
        return Integral(self._pushed, values_of, self.options, self.line)

    def push(self, x: Array, direction: Array, context: Sequence[Array]) -> Array:
        if self.options["size"] == 1:
            return self.pull(x, np.ones(1), context)[None] @ direction
        return self._linear(self._pushed, x, direction, self.options["size"], context)

    def pull(self, x: Array, g: Array, context: Sequence[Array]) -> Array:
        if g.size > 1:
            return self._linear(self._pulled, x, g, x.size, context)
        key, latest = [v.tobytes() for v in (x, *context)], self._latest
        if latest is None or latest[0] != key:
            latest = self._latest = key, self._linear(self._pulled, x, np.ones(1), x.size, context)
        return g * latest[1]

    def explore(self, x: Array, context: Sequence[Array]) -> None:
        """Visit the points that a derivative will, or else those of the integral itself."""
        if x.size:
            self.pull(x, np.ones(self.options["size"]), context)
        else:
            self._integrated(lambda t: np.zeros(1), 1, x, context)

    def _linear(
        self, derived: Callback, x: Array, factor: Array, size: int, context: Sequence[Array]
    ) -> Array:
        scale = np.max(np.abs(factor))  # so that the absolute tolerance keeps its meaning
        evaluator = derived.given([x, factor / scale, *context[3:]])
        return scale * self._integrated(evaluator, size, x, context)

    def _integrated(
        self, evaluator: Callable[[float], Array], size: int, x: Array, context: Sequence[Array]
    ) -> Array:
        (a, b), points, parameters, *fixed = context
        options = {name: self.options[name] for name in _PASSED_ON if name in self.options}
        options |= {"points": points} if points.size else {}
        options |= {"wvar": parameters.tolist()} if "weight" in options else {}
        values = self.values_of(x, fixed)
        places, cuts = surveyed(self.integrand.given(values), a, b, options)
        found, more, has_converged = integrated(evaluator, size, a, b, options, cuts)
        if (places := np.union1d(places, more)).size:
            routine = self.options["routine"]
            require_no_moving_jump(self.integrand, [places], values, routine, self.line)
        if not has_converged:
            raise NoGradientError(
                "The integral of the integrand's derivative does not converge.",
                "split the integral where the integrand is singular, and change the variable so "
                "that this place is constant.",
                self.line,
            )
        return found


def _followed(value: Any, f: Bound, a: Any, b: Any, options: Arguments, routine: str) -> Array:
    """`value`, the integral of `f`, with its derivatives."""
    if contains(options.get("wvar"), is_differentiated) or (
        options.get("weight") not in (None, "sin", "cos") and differentiating([a, b])
    ):
        raise NoGradientError(
            f"{routine} has no derivative in `wvar`, nor in limits on which the weight depends.",
            "multiply the weight into the integrand.",
        )
    value, ends = as_array(value), [array(x).astype(float).reshape(()) for x in (a, b)]
    like = [value]
    real = lambda y: packed([np.broadcast_to(array(y), value.shape).astype(value.dtype)])
    found = _by_integrand(packed(like), f, real, ends, options, routine)
    for sign, end in zip((-1, 1), ends):
        if is_differentiated(end) and np.isfinite(end):
            weight = {"sin": np.sin, "cos": np.cos}.get(options.get("weight", ""))
            rate = lambda t, _, w=weight: sign * real(f(t)) * (w(options["wvar"] * t) if w else 1)  # noqa: B023
            t, order = stop_gradient(end)[()], order_of(differentiators([end]))
            found = advanced(rate, t, found, end - t, order)
    return unpacked(found, like)[0] if is_differentiated(found) else value


def _by_integrand(
    value: Array,
    f: Bound,
    real: Callable[[Any], Array],
    ends: Sequence[Array],
    options: Arguments,
    routine: str,
) -> Array:
    captures, line = Captures(), user_line()
    integrand = Callback(lambda t: real(f(t)), captures, orders=1)
    points = options.get("points")
    context = [np.stack(ends), array([] if points is None else list(points)).astype(float)]
    context.append(array(0.0 if options.get("wvar") is None else options["wvar"]))
    kept = {name: setting(options[name]) for name in _PASSED_ON if options.get(name) is not None}
    kept |= {"size": value.size, "routine": routine}

    def explore(inputs: Inputs, x: Array, fixed: list[Array]) -> Integral:
        problem = Integral(integrand, inputs.joined, kept, line)
        problem.explore(x, [*map(numbers, context), *fixed])
        return problem

    try:
        samples = [(args, real(y)) for args, y in f.samples]
        require_same_results(integrand.given([]), samples, routine)
        problem, x, fixed = explored(captures, [], explore, routine)
    finally:
        captures.close()
    return with_derivatives(value, problem, x, [*context, *fixed], routine)


@solves(INTEGRATE, "quad")
def _quad(routine: Routine, given: Arguments) -> Any:
    f = bind_callbacks(given, "func", "", extra_arguments(given))
    value, *rest = solved(routine, given)
    if differentiators():
        value = _followed(value, f, given["a"], given["b"], given, "quad")
        for report in (x for x in rest if isinstance(x, dict)):
            for name in report.keys() & {"rlist", "rslst"}:
                report[name] = by_product(report[name], value, "quad", name)
    return value, *rest


@solves(INTEGRATE, "quad_vec")
def _quad_vec(routine: Routine, given: Arguments) -> Any:
    f = bind_callbacks(given, "f", "", extra_arguments(given))
    value, *rest = solved(routine, given | {"workers": 1})
    if differentiators():
        value = _followed(value, f, given["a"], given["b"], given | {"limit": 500}, "quad_vec")
        if given.get("full_output"):
            rest[1].integrals = by_product(rest[1].integrals, value, "quad_vec", "integrals")
    return value, *rest


def _level(
    f: Bound, ranges: Sequence[Any], options: Sequence[Any], outer: tuple[Any, ...]
) -> Arguments:
    """The call of `quad` for the last range. Its integrand is the integral over the others."""
    limits, own = (x(*outer) if callable(x) else x for x in (ranges[-1], options[-1]))

    def integrand(t: Array) -> Any:
        if len(ranges) == 1:
            return f(t, *outer)
        return _quad(original(integrate.quad), _level(f, ranges[:-1], options[:-1], (t, *outer)))[0]

    return {"func": integrand, "a": limits[0], "b": limits[1], **own}


def _nested(
    value: Any, f: Bound, ranges: Sequence[Any], options: Sequence[Any], routine: str
) -> Array:
    if not differentiators():
        return value
    call = _level(f, ranges, options, ())
    return _followed(value, Bound(call["func"]), call["a"], call["b"], call, routine)


@solves(INTEGRATE, "dblquad tplquad")
def _iterated(routine: Routine, given: Arguments) -> Any:
    f = bind_callbacks(given, "func", "", given.pop("args", ()))
    for name in ("gfun", "hfun", "qfun", "rfun"):
        if callable(given.get(name)):
            given[name] = Bound(given[name])
    value, error = solved(routine, given)

    def limits(*names: str) -> Callable[..., list[Any]]:
        return lambda *xs: [given[n](*xs[::-1]) if callable(given[n]) else given[n] for n in names]

    pairs = [("qfun", "rfun"), ("gfun", "hfun"), ("a", "b")]
    ranges = [limits(*names) for names in pairs if names[0] in given]
    options = {name: given[name] for name in ("epsabs", "epsrel") if name in given}
    return _nested(value, f, ranges, [options] * len(ranges), routine.__name__), error


@solves(INTEGRATE, "nquad")
def _nquad(routine: Routine, given: Arguments) -> Any:
    args = given.pop("args", None) or ()
    f, options = bind_callbacks(given, "func", "", args), given.get("opts") or {}
    options = [options] * len(given["ranges"]) if isinstance(options, dict) else options
    for name, each in (("ranges", given["ranges"]), ("opts", options)):
        given[name] = [Bound(x, args) if callable(x) else x for x in each]
    value, *rest = solved(routine, given)
    return _nested(value, f, given["ranges"], given["opts"], "nquad"), *rest
