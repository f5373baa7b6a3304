"""How a flat record hands its gradient to its parents: `pull(record, gradients, masks, backward)`.

Each does what the backward pass would in its usual case, and calls that for anything else.
"""

import textwrap
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from numpy import float64, ndarray, ones, zeros

from gradients import Op
from gradients.arrays import Array
from gradients.op import inlined

from ..cpython.references import holds_sole_array
from .fitting import fit_gradient
from .generating import lazily
from .record import FlatOperation, Slot

if TYPE_CHECKING:
    from .backward import BackwardPass

Table = dict[Slot, Array]
Pull = Callable[[FlatOperation, Table, Table, "BackwardPass"], None]

_START = """
if masks and record in masks and not backward.drops_full_mask(record):
    return backward.step(record, record.parents)
g = gradients.pop(record)
"""
_OVERFLOW = """
if type(d) is not float64 or d != d:
    d = backward.without_harmless_overflow(d, g, op.vjps[{i}], record)
"""
_FIT = """
if d.shape != like.shape or d.dtype is not like.dtype:
    d = fit_gradient(d, like)
"""
_ADD = """
if like in gradients:
    gradients[like] = gradients.pop(like) + d  # NumPy reuses a large, unshared total
    if masks:
        masks.pop(like, None)
else:
    gradients[like] = d
"""
_FIELDS = {"inputs[0]": "record.a", "inputs[1]": "record.b", "y": "record.result"}
_FIELDS |= {"inputs": "record.saved", "attrs['axis']": "record.key['axis']"}


class _Pulls(dict[Op, Pull]):
    def __init__(self, must_fit: bool) -> None:
        self._must_fit = must_fit

    def __missing__(self, op: Op) -> Pull:
        parameters = "record, gradients, masks, backward"
        self[op] = lazily(op.name, parameters, lambda: self._write(op))
        return self[op]

    def _write(self, op: Op) -> tuple[str, dict[str, Any]]:
        if not op.is_direct:
            return "backward.step(record, record.parents)", {}
        body, names = _START, {"op": op, "float64": float64, "fit_gradient": fit_gradient}
        for i, (rule, link) in enumerate(zip(op.vjps, ("first", "second"))):
            if rule is not None:
                expression, names[f"formula{i}"] = inlined(rule, f"formula{i}", _FIELDS)
                steps = f"d = {expression}" + _OVERFLOW.format(i=i) * op.overflows
                steps += _FIT * self._must_fit + _ADD
                body += f"like = record.{link}\nif like is not None:\n"
                body += textwrap.indent(steps, "    ")
        return body, names


array_pulls = _Pulls(must_fit=True)
scalar_pulls = _Pulls(must_fit=False)  # where the parents and the result are float64 scalars


def pull_part(
    record: FlatOperation, gradients: Table, masks: Table, backward: "BackwardPass"
) -> None:
    parent, key = record.first, record.key
    if type(gradients[record]) not in (float64, ndarray) or (masks and record in masks):
        backward.step_index(record, parent)
    elif parent not in gradients:
        total = gradients[parent] = zeros(parent.shape, parent.dtype)
        total[key] = gradients.pop(record)
        if parent.hazard:
            mask = masks[parent] = zeros(parent.shape, bool)
            mask[key] = True
    elif not holds_sole_array(gradients, parent):
        backward.step_index(record, parent)
    elif parent not in masks:
        gradients[parent][key] += gradients.pop(record)
    elif holds_sole_array(masks, parent):
        gradients[parent][key] += gradients.pop(record)
        masks[parent][key] = True
    else:
        backward.step_index(record, parent)


def pull_write(
    record: FlatOperation, gradients: Table, masks: Table, backward: "BackwardPass"
) -> None:
    base, value, key, is_masked = record.first, record.second, record.key, record in masks
    is_private = holds_sole_array(gradients, record) and (
        not is_masked or holds_sole_array(masks, record)
    )
    if not is_private or base in gradients:
        backward.step(record, record.parents)
        return
    g = gradients[base] = gradients.pop(record)
    mask = masks.pop(record) if is_masked else None
    if value is not None:
        backward.add(value, g[key], None if mask is None else mask[key])
    g[key] = 0
    if base.hazard:
        masks[base] = mask = ones(base.shape, bool) if mask is None else mask
        mask[key] = False
