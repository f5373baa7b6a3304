"""`solve_ivp` and `odeint`."""

import contextlib
import copy
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from gradients import Op
from gradients.arrays import Array, is_complex

from ...core.tracer import bind, detached, is_differentiated
from ...cpython.callsite import user_line
from ...frontend.dispatch.operands import array
from ...frontend.scipy.calls import double
from ...frontend.scipy.sparse.arithmetic import compressed
from ...transforms.batching import unbatched
from ...transforms.callbacks.surroundings import differentiators, is_recorded
from ...transforms.reverse import stop_gradient
from ..calls import Arguments, Bound, Routine, bind_callbacks, setting, solved, solves
from .replays import Replays, has_succeeded
from .solutions import Solution
from .steps import at_steps
from .trajectories import Latest, Settings, Solve, dense_output, sampled

INTEGRATE = "scipy.integrate"
_DEFAULTS = {"method": "RK45", "rtol": 1e-3, "atol": 1e-6, "max_step": np.inf}
_ODEINT_TOLERANCE = 1.49012e-8


def _coupling(options: Arguments, n: int) -> Any:
    """Which entries of the rate's Jacobian may not be 0, if the user has said."""
    for matrix in (options.get("jac_sparsity"), options.get("jac")):
        if sparse.issparse(matrix):
            (_, indices, indptr), shape, is_transposed = compressed(matrix)
            pattern = sparse.csr_array((np.ones(len(indices)), indices, indptr), shape, copy=True)
            return (pattern.T if is_transposed else pattern).tocsc()
    if options.get("jac_sparsity") is not None:
        return sparse.csc_array(setting(options["jac_sparsity"]))
    if options.get("lband") is None and options.get("uband") is None:
        return None
    offsets = range(-(options.get("lband") or 0), (options.get("uband") or 0) + 1)
    return sparse.diags_array([1.0] * len(offsets), offsets=offsets, shape=(n, n), format="csc")


def _settings(routine: str, start: Array, given: Arguments) -> Settings:
    """From options under the names that `solve_ivp` has for them."""
    options = _DEFAULTS | {name: x for name, x in given.items() if x is not None}
    each = lambda x: np.tile(np.broadcast_to(setting(x), start.shape), 1 + is_complex(start))
    rtol = np.maximum(each(options["rtol"]), 100 * np.finfo(float).eps)
    method, coupling = options["method"], None
    name = getattr(method, "__name__", method)
    if name in ("BDF", "Radau", "LSODA") and not is_complex(start):
        coupling = _coupling(options, start.size)
        method = "BDF" if name == "LSODA" and coupling is not None else method
    atol, max_step = each(options["atol"]).astype(float), setting(options["max_step"])
    return Settings(routine, user_line(), method, rtol, atol, max_step, coupling)


class DenseOutput:
    """In place of SciPy's `OdeSolution`: the solution at any times, with its derivatives."""

    def __init__(
        self, solves: Latest, number: Array, span: Array, solution: Solution | None
    ) -> None:
        self._solves, self._number, self._solution = solves, number, solution
        self.t_min, self.t_max = np.minimum(*span), np.maximum(*span)
        self._op = Op("DenseOutput", functools.partial(_interpolated, solves), "constant")

    def __call__(self, t: Any) -> Array:
        t = unbatched(array(t))
        if t.ndim > 1:
            raise ValueError("`t` must be a float or a 1-D array.")
        y = bind(self._op, [self._number, stop_gradient(t)])
        if self._solution is None:
            return y
        rows = self._solution.at_moving(double(t).reshape(-1), y.T if t.ndim else y[None])
        return detached(self._solution.native(rows if t.ndim else rows[0]).T)


def _interpolated(solves: Latest, number: Array, t: Array) -> Array:
    return solves.required(int(number)).dense(t)


def _defer_steps(result: Any, solves: Latest, number: Array, solution: Solution | None) -> None:
    """`result` holds the first step and the last. The others are fetched if the code reads them."""
    fetch = lambda number, i: solves.required(int(number)).steps[i][..., 1:-1].copy()
    inner = lambda i: bind(Op("Steps", fetch, "constant"), [number], {"i": i})
    between = lambda ends, x: np.concatenate([ends[..., :1], x, ends[..., 1:]], axis=-1)
    t, y = result.t, result.y

    def states() -> Array:
        if solution is None:
            return inner(1)
        return solution.native(solution.at(inner(0), inner(1).T)).T

    result.t = at_steps(t, lambda: between(t, inner(0)))
    result.y = at_steps(y, lambda: between(y, states()))


def _marked(event: Routine, marks: Arguments) -> Routine:
    marked = functools.partial(event)
    vars(marked).update(marks)
    return marked


@solves(INTEGRATE, "solve_ivp")
def _solve_ivp(routine: Routine, given: Arguments) -> Any:
    args = given.pop("args", None)
    args = () if args is None else tuple(args)
    rate, events = bind_callbacks(given, "fun", "jac", args), given.get("events")
    events = [] if events is None else [events] if callable(events) else list(events)
    marks = [{n: getattr(e, n) for n in ("terminal", "direction") if hasattr(e, n)} for e in events]
    if given.get("events") is not None:
        given["events"] = [Bound(event, args) for event in events]
    is_followed, wants_dense, latest = bool(differentiators()), given.get("dense_output"), Latest()
    defers_steps = is_recorded() and given.get("t_eval") is None
    replays, first = Replays(), list[Any]()  # with a result that shows SciPy's other fields

    def run(marks: Sequence[Arguments], **plain: Any) -> Any:
        if marks:
            plain["events"] = list(map(_marked, plain["events"], marks))
        if (replayed := replays.solved(plain) if first else None) is not None:
            result, trajectory = type(first[0])(first[0] | replayed.fields), replayed.trajectory
            dense = lambda t: replayed.trajectory(t).T
        else:
            result = routine(**plain | {"dense_output": wants_dense or is_followed})
            dense, result.sol = result.sol, None
            trajectory = dense and dense_output(dense)
            first[:] = [copy.copy(result)] * result.success
        span = np.zeros(2) if trajectory is None else trajectory.steps[[0, -1]].astype(float)
        steps = result.t, result.y
        if defers_steps and result.success:
            result.t, result.y = (x[..., [0, -1]] for x in steps)
        return result, latest.keep(Solve(trajectory, dense, steps)), span

    result, number, span = solved(run, given | {"marks": marks})
    solution = None
    if is_followed:
        solution, span = _follow(result, given, rate, marks, latest, array(number), span)
    if defers_steps and result.success:
        _defer_steps(result, latest, array(number), solution)
    if wants_dense and (solution or not is_followed):
        result.sol = DenseOutput(latest, array(number), span, solution)
    return result


def _follow(
    result: Any,
    given: Arguments,
    rate: Bound,
    marks: Sequence[Arguments],
    latest: Latest,
    number: Array,
    span: Array,
) -> tuple[Solution | None, Array]:
    """Give the arrays in `result` their derivatives. It returns the span with its own."""
    start, (first, last) = double(given["y0"]), map(double, given["t_span"])
    is_vectorised = given.get("vectorized")
    single = (lambda t, y: rate(t, y[:, None])) if is_vectorised else rate
    settings = _settings("solve_ivp", start, given)
    with contextlib.closing(Solution(single, start, settings)) as solution:
        solution.require_stateless([x for x in rate.samples if x[0][1].size == start.size])
        if not result.success:
            parts = {name: result[name] for name in ("t", "y", "t_events", "y_events")}
            result.update(solution.unfinished(parts, [first, last], result.message))
            return None, span
        solution.follow(first, latest, number, span)
        for i, event in enumerate(given.get("events") or ()):
            times = result.t_events[i]
            if len(times):
                rows = solution.at(times, result.y_events[i])
                moving = [solution.event_time(event, t, row) for t, row in zip(times, rows)]
                result.t_events[i] = np.stack(moving)
                result.y_events[i] = solution.native(np.stack([*map(solution.moved, moving, rows)]))
                if result.status == 1 and marks[i].get("terminal") and times[-1] == span[1]:
                    last = moving[-1]
        _follow_states(result, solution, given.get("t_eval"), first, last)
    return solution, np.stack([first, last])


def _follow_states(result: Any, solution: Solution, asked: Any, first: Array, last: Array) -> None:
    """The times that the solver chose stand still."""
    if not len(result.t):
        return
    if asked is not None:
        asked = array(asked)
        result.t = detached(asked[: len(result.t)]) if is_differentiated(asked) else result.t
        rows = solution.at_moving(double(result.t), result.y.T)
    else:
        rows = solution.at(result.t, result.y.T)
        if is_differentiated(first) or is_differentiated(last):
            result.t = np.concatenate([first[None], result.t[1:-1], last[None]])
            head, tail = solution.moved(first, rows[0]), solution.moved(last, rows[-1])
            rows = np.concatenate([head[None], rows[1:-1], tail[None]])
    result.y = detached(solution.native(rows).T)


def _odeint_with_trajectory(routine: Routine, latest: Latest, func: Routine, **plain: Any) -> Any:
    """It has no dense output. So it runs again, with the same steps, for points within them."""
    seen: list[float] = []
    place, times = 0 if plain.get("tfirst") else 1, np.asarray(plain["t"], float)

    def noting(*args: Any) -> Any:
        seen.append(args[place])
        return func(*args)

    y, report = routine(noting, **plain | {"full_output": True})
    (first, last), trajectory = times[[0, -1]], None
    if first != last and has_succeeded(report):
        inner = np.unique([t for t in seen if min(first, last) < t < max(first, last)])
        steps = np.concatenate([[first], inner if first < last else inner[::-1], [last]])
        again = {"h0": next(t - first for t in seen if t != first), "full_output": True}
        again |= {"printmessg": False, "ixpr": False}
        reports = []

        def solution_at(t: Array) -> Array:
            states, own = routine(func, **plain | again | {"t": t})
            reports.append(own)
            return states

        trajectory = sampled(steps, solution_at)
        report = (
            report if has_succeeded(reports[0]) else report | {"message": reports[0]["message"]}
        )
    return y, report, latest.keep(Solve(trajectory))


@solves(INTEGRATE, "odeint")
def _odeint(routine: Routine, given: Arguments) -> Any:
    func, latest = bind_callbacks(given, "func", "Dfun", given.pop("args", ())), Latest()
    if not differentiators():
        return solved(routine, given)
    y, report, number = solved(functools.partial(_odeint_with_trajectory, routine, latest), given)
    start, times = double(given["y0"]).reshape(-1), double(given["t"])
    turned = (lambda *pair: pair) if given.get("tfirst") else lambda *pair: pair[::-1]
    options = {n: _ODEINT_TOLERANCE if given.get(n) is None else given[n] for n in ("rtol", "atol")}
    options |= {"method": "LSODA", "max_step": given.get("hmax") or None}
    if min(given.get("ml") or 0, given.get("mu") or 0) >= 0:
        options |= {"lband": given.get("ml"), "uband": given.get("mu")}
    settings = _settings("odeint", start, options)
    with contextlib.closing(
        Solution(lambda t, y: func(*turned(t, y)), start, settings)
    ) as solution:
        solution.require_stateless([(turned(*args), result) for args, result in func.samples])
        if has_succeeded(report):
            span = stop_gradient(np.stack([times[0], times[-1]]))
            solution.follow(times[0], latest, array(number), span)
            y = solution.at_moving(times, y)
        else:
            y = solution.unfinished(y, [times], report["message"])
    return (y, report) if given.get("full_output") else y
