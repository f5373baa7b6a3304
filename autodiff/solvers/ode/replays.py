"""`solve_ivp` in a compiled program: SciPy's own steps, up to rounding, without its Python loop.

Anything unusual, a failure included, is left to SciPy.
"""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import integrate

from gradients.arrays import Array

from ...codegen.program import Program
from ...compiler.recorder import graph_of
from ...frontend.dispatch.operands import array
from ...transforms.callbacks.callback import Evaluator
from ...transforms.callbacks.paths import Path
from ..calls import Arguments
from .interpolants import Polynomials
from .stepper import MOST_NODES, Stepper, mixed
from .trajectories import Trajectory, sampled

_EXPLICIT = {"RK45": integrate.RK45, "RK23": integrate.RK23}
_OPTIONS = ("rtol", "atol", "max_step", "first_step")
_KNOWN = {"fun", "t_span", "y0", "method", "t_eval", "dense_output", *_OPTIONS}


class Replayed(NamedTuple):
    trajectory: Trajectory
    fields: Arguments  # of SciPy's result


def _attempt(method: Any, path: Path, step: Array, *inputs: Array) -> list[Array]:
    """The squared error, the new state and rate, and the terms of the dense output."""
    (t, h), (y, rate, rtol, atol, *values) = step, inputs
    rates = [rate]
    for weights, share in zip([*method.A[1:], method.B], [*method.C[1:], 1.0]):
        new = y + h * mixed(weights, rates)
        found = array(path.at([t + share * h, new], values))
        rates.append(np.broadcast_to(found, y.shape).astype(float))
    error = h * mixed(method.E, rates) / (atol + np.maximum(np.abs(y), np.abs(new)) * rtol)
    terms = np.stack([y, *(h * mixed(weights, rates) for weights in method.P.T)])
    return [np.mean(error * error), new, rates[-1], terms]


def _stepped(solver: Any, program: Program, fixed: Sequence[Array]) -> Replayed | None:
    attempt = lambda t, h, state: program([np.array([t, h]), *state, *fixed])
    stepper = Stepper(attempt, solver.error_estimator_order, float(solver.h_abs), solver.max_step)
    times, terms, state = [solver.t], [], [solver.y, solver.f]
    while times[-1] != solver.t_bound:
        if (found := stepper.step(times[-1], solver.t_bound, state)) is None:
            return None
        t, (*state, own) = found
        times.append(t)
        terms.append(own)
    ends, coefficients = np.array(times), np.array(terms)
    dense = Polynomials(ends, coefficients, ends[:-1, None], np.diff(ends)[:, None])
    states = np.vstack([coefficients[:, 0], state[0]])
    calls = solver.nfev + solver.n_stages * stepper.attempts
    return Replayed(Trajectory(ends, dense), {"t": ends, "y": states.T, "nfev": calls})


def _by_odeint(rate: Evaluator, span: Array, start: Array, asked: Array, options: Arguments) -> Any:
    """It is the same LSODA. A first run shows the steps, and a second gives points within them."""
    seen, rates = list[float](), list[Any]()
    fields: Arguments = {}
    sign, most = np.sign(span[1] - span[0]), options.get("max_step", np.inf)
    settings = {"rtol": options.get("rtol", 1e-3), "atol": options.get("atol", 1e-6)}
    settings |= {"hmax": most if most < np.inf else 0, "tcrit": span[1:], "mxstep": 2**31 - 1}
    run = functools.partial(integrate.odeint, full_output=True, tfirst=True, **settings)

    def noting(t: float, y: Array) -> Any:
        seen.append(t)
        rates.append(found := np.array(rate(t, y)))
        return found

    def repeating(t: float, y: Array) -> Any:
        if pending and pending[-1] == t:
            pending.pop()
            return rates.pop()
        pending.clear()  # the first step has been rounded differently
        return rate(t, y)

    def solution_at(times: Array) -> Array:
        merged, places = np.unique(sign * np.append(times, asked), return_inverse=True)
        first = next(t - span[0] for t in seen if t != span[0])
        states, report = run(repeating, start, sign * merged, h0=first)
        counts = dict.fromkeys(["njev", "nlu"], report["nje"][-1])
        if has_succeeded(report):
            fields.update(
                counts, nfev=int(report["nfe"][-1]), t=asked, y=states[places[len(times) :]].T
            )
        return states[places[: len(times)]]

    if not has_succeeded(run(noting, start, span, h0=sign * (options.get("first_step") or 0))[1]):
        return None
    pending, rates = seen[::-1], rates[::-1]
    trajectory = sampled(
        sign * np.unique(sign * np.clip([*seen, *span], *sorted(span))), solution_at
    )
    return Replayed(trajectory, fields) if fields else None


def has_succeeded(report: dict[str, Any]) -> bool:
    return report["message"].startswith(("Integration successful", "Nothing was done"))


class Replays:
    """Of one call of `solve_ivp`."""

    def __init__(self) -> None:
        self._programs: dict[Any, Program] = {}

    def solved(self, given: Arguments) -> Replayed | None:
        given = {name: x for name, x in given.items() if x is not None}
        rate, start, span = given["fun"], np.asarray(given["y0"]), np.array(given["t_span"], float)
        method, asked = given.get("method", "RK45"), np.array(given.get("t_eval", span))
        options = {name: given[name] for name in _OPTIONS if name in given}
        gaps = np.diff(np.concatenate([span[:1], asked, span[1:]])) * (span[1] - span[0])
        is_usual = (
            given.keys() <= _KNOWN and start.dtype.kind in "fiu" and start.size and asked.size
        )
        is_ordered = (gaps >= 0).all() and gaps[1:-1].all() and 0 < np.ptp(span) < np.inf
        if not (is_usual and is_ordered and np.isfinite(start).all()):
            return None
        if method == "LSODA" and "t_eval" in given and not given.get("dense_output"):
            is_plain = np.ndim(rtol := options.get("rtol", 1e-3)) == 0 and rtol > 1e-13
            return _by_odeint(rate, span, start * 1.0, asked, options) if is_plain else None
        path, *others = rate.callback.paths
        if method not in _EXPLICIT or others or len(path.nodes) > MOST_NODES or not path.can_batch:
            return None
        solver = _EXPLICIT[method](rate, float(span[0]), start, float(span[1]), **options)
        tolerances = [np.full(start.shape, x, float) for x in (solver.rtol, solver.atol)]
        fixed = [*tolerances, *rate.values]
        if (key := tuple(map(np.shape, fixed))) not in self._programs:
            attempt = functools.partial(_attempt, type(solver), path)
            still = np.array([solver.t, 0])  # so that every stage is on the path
            self._programs[key] = Program(graph_of(attempt, still, solver.y, solver.f, *fixed))
        found = _stepped(solver, self._programs[key], fixed)
        if found is not None and "t_eval" in given:
            found.fields.update(t=asked, y=found.trajectory(asked).T)
        return found
