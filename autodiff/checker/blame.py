"""Finding the operation that makes a derivative wrong.

The function is recorded again a few steps along the direction that failed. A right backward rule
satisfies `w . d(output) = rule(w) . d(inputs)` there. No op has to run by itself for this, so it
serves custom gradients too.
"""

import contextlib
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gradients import Op
from gradients.arrays import Array

from ..core.record import ForwardOperation
from ..core.registry import GradientRegistry, default_registry
from ..core.tape import ReverseTrace
from ..core.tracer import Tracer
from ..transforms.forward import jvp
from .claims import signed_noise
from .comparing import SAFETY
from .differences import slopes_along, steps
from .probing import Probe
from .report import Mismatch, Suspect
from .trials import Trial, joined
from .vectors import Packing, plain

_MOST_ENTRIES = 30_000_000  # past this many kept, only users' rules are tested
_MOST_SUSPECTS = 3

Visit = Callable[[ForwardOperation, list[Any], list[Array]], None]


class _VisitingTape(ReverseTrace):
    """Shows `visit` each record, with its plain inputs and its floating-point outputs."""

    recomputes = False  # it looks inside `checkpoint` too

    def __init__(self, registry: GradientRegistry | None, visit: Visit) -> None:
        super().__init__(persistent=True, registry=registry)
        self.visit = visit

    def process(self, op: Op, args: Sequence[Any], attrs: dict[str, Any]) -> Any:
        # Holding the inputs keeps a write from changing them in place.
        inputs = [x.concrete() if isinstance(x, Tracer) else x for x in args]
        count = len(self.operations)
        y = super().process(op, args, attrs)
        if len(self.operations) > count and (record := self.operations[-1]).op is op:
            outputs = zip(y if type(y) is tuple else (y,), record.slots)
            self.visit(record, inputs, [plain(x) for x, slot in outputs if slot is not None])
        return y


def _record(
    probe: Probe, point: np.ndarray, registry: GradientRegistry | None, visit: Visit
) -> ReverseTrace:
    with _VisitingTape(registry, visit) as tape:
        probe.problem.function(*map(tape.follow, probe.problem.inputs.arrays(point, probe.widened)))
    return tape


def _is_users(record: ForwardOperation, registry: GradientRegistry) -> bool:
    return record.op.kind == "opaque" or record.name in registry.user_rules


def _trials(probe: Probe, registry: GradientRegistry) -> tuple[dict[int, Trial], ReverseTrace]:
    trials: dict[int, Trial] = {}
    count = entries = 0

    def visit(record: ForwardOperation, inputs: list[Any], outputs: list[Array]) -> None:
        nonlocal count, entries
        entries += sum(getattr(x, "size", 1) for x in (*inputs, *outputs))
        if entries <= _MOST_ENTRIES or _is_users(record, registry):
            trials[count] = Trial(record, inputs, outputs)
        count += 1

    tape = _record(probe, probe.point, registry, visit)
    rng = np.random.default_rng(0)
    for trial in trials.values():
        trial.apply_rule(tape, rng)
    return trials, tape


def _backward_suspects(
    probe: Probe, direction: np.ndarray, trials: dict[int, Trial], tape: ReverseTrace
) -> list[Suspect]:
    rows = {number: row for row, number in enumerate(trials)}

    def line(step: float) -> np.ndarray:
        changes, numbers = np.full((len(trials), 3), np.nan), itertools.count()

        def visit(record: ForwardOperation, inputs: list[Any], outputs: list[Array]) -> None:
            trial = trials.get(number := next(numbers))
            if trial is not None and trial.record.name == record.name:
                changes[rows[number]] = trial.changes(record, inputs, outputs)

        with contextlib.suppress(Exception):  # outside the domain, or down another branch
            _record(probe, probe.point + step * direction, tape.registry, visit)
        return changes.ravel()

    sizes = np.ravel([np.multiply(t.sizes(), t.eps / probe.eps) for t in trials.values()])
    slopes = slopes_along(line, np.zeros(sizes.size), probe.eps, steps(9), size=sizes)
    users: list[Suspect] = []
    built_in: list[Suspect] = []
    leaking: list[Suspect] = []
    for trial, value, error in zip(trials.values(), *(x.reshape(-1, 3) for x in slopes[:2])):
        allowed = SAFETY * (error + error[1]) + max(1e-6, trial.eps**0.5) * np.abs(value)
        differs, _, differs_when_held = np.abs(value - value[1]) > allowed
        if differs and differs_when_held:
            group = users if _is_users(trial.record, tape.registry) else built_in
            group.append(_wrong(trial.record, "gradient", value[1], value[0]))
        elif differs:
            leaking.append(_leak(trial.record))
    # A composite may make up for a leak, or for an op's choice of phase, in its next step.
    return users or built_in or leaking


def _suspect_alone(trial: Trial) -> list[Suspect]:
    """For an op whose inputs jump with the arguments, as repeated eigenvalues' vectors do."""
    if trial.record.op.transparent:
        return []
    inputs = Packing(list(trial.sources.values()), ())
    direction = trial.x * signed_noise(np.random.default_rng(0), trial.x.size)

    def line(step: float) -> np.ndarray:
        with contextlib.suppress(Exception):  # outside the domain
            outputs = joined(trial.run(*inputs.arrays(trial.x + step * direction)))
            return np.array([trial.weights @ (outputs - trial.y)])
        return np.array([np.nan])

    slopes = slopes_along(line, np.zeros(1), trial.eps, steps(6), size=trial.sizes()[0])
    claimed, measured = trial.gradient @ direction, slopes.value[0]
    allowed = SAFETY * slopes.error[0] + max(1e-6, trial.eps**0.5) * abs(measured)
    is_wrong = slopes.resolved[0] and abs(claimed - measured) > allowed
    return [_wrong(trial.record, "gradient", claimed, measured)] if is_wrong else []


def _forward_suspects(trials: dict[int, Trial], registry: GradientRegistry) -> list[Suspect]:
    """The ops whose forward rule is not the transpose of their backward rule."""
    suspects, rng = [], np.random.default_rng(0)
    for trial in trials.values():
        if trial.record.op.transparent:  # its forward rule is its backward rule
            continue
        primals, direction = list(trial.sources.values()), signed_noise(rng, trial.x.size)
        tangents = Packing(primals, ()).arrays(direction)
        terms = trial.weights * joined(jvp(trial.run, primals, tangents, registry=registry)[1])
        claimed, measured = terms.sum(), trial.gradient @ direction
        if abs(claimed - measured) > max(1e-6, trial.eps**0.5) * np.linalg.norm(terms):
            suspects.append(_wrong(trial.record, "forward", claimed, measured))
    return suspects


def _ill_behaved(trial: Trial, tape: ReverseTrace) -> list[Suspect]:
    """A user's rule that may be right for one gradient, but is not for the next."""
    name, weights, first = trial.record.name, trial.weights, trial.gradient

    def differs(weights: np.ndarray, expected: np.ndarray, size: float = 1) -> bool:
        error = np.abs(trial.pulled_back(tape, weights) - expected)
        return bool(np.any(error > trial.eps**0.5 * size * np.nanmax(np.abs(first), initial=0)))

    part = weights * np.random.default_rng(0).uniform(size=weights.size)
    if differs(weights, first):
        problem = "a second call with the same gradient gives another result"
        fix = f"make the rule of {name} leave the arrays that it saved as they are."
    elif any(differs(k * weights, k * first, abs(k)) for k in (-1, 1 / 64, 64)) or differs(
        weights - part, first - trial.pulled_back(tape, part)
    ):
        problem = "it is not linear in its gradient"
        fix = f"make the rule of {name} a sum of multiples of the gradient's entries."
    else:
        return []
    return [Suspect(f"The gradient rule of {name} is wrong: {problem}.", fix, trial.record.line)]


def _singular_suspects(trials: dict[int, Trial]) -> list[Suspect]:
    return [
        Suspect(
            f"The gradient rule of {trial.record.name} gives NaN or infinity here.",
            "keep that op's input off its singular point, or give the formula a custom_gradient.",
            trial.record.line,
        )
        for trial in trials.values()
        if np.isfinite(trial.y).all() and not np.isfinite(trial.gradient).all()
    ]


def _wrong(record: ForwardOperation, kind: str, claimed: float, measured: float) -> Suspect:
    return Suspect(
        f"The {kind} rule of {record.name} is wrong: tested by itself, it gives "
        f"{claimed + 0:.6g} where {measured + 0:.6g} is right.",
        f"correct the {kind} rule of {record.name}.",
        record.line,
    )


def _leak(record: ForwardOperation) -> Suspect:
    return Suspect(
        f"An input of {record.name} changes with the arguments, but carries no derivative.",
        "it comes from stop_gradient or from untraced code. If that is meant, check the function "
        "without it.",
        record.line,
    )


def find_suspects(
    probe: Probe, found: Mismatch, registry: GradientRegistry | None
) -> list[Suspect]:
    """The operations that explain a mismatch, one for each line."""
    suspects: list[Suspect] = []
    with contextlib.suppress(Exception):  # a failed diagnosis must not hide the mismatch
        trials, tape = _trials(probe, default_registry if registry is None else registry)
        if not np.isfinite(found.claimed):
            suspects = _singular_suspects(trials)
        else:
            users = [trial for trial in trials.values() if _is_users(trial.record, tape.registry)]
            suspects = [s for trial in users for s in _ill_behaved(trial, tape)]
            suspects = suspects or _backward_suspects(probe, found.direction, trials, tape)
        if found.mode == "forward" and not suspects:
            suspects = _forward_suspects(trials, tape.registry)
        suspects = suspects or [s for trial in trials.values() for s in _suspect_alone(trial)]
    return list({(s.fix, s.line): s for s in suspects}.values())[:_MOST_SUSPECTS]
