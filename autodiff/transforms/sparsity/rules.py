"""How dependence passes through each op. One without a rule links every output to every input.

A pattern may use the zeros of a constant, but of no value that comes from an argument.
"""

import math
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np

from gradients import OPS
from gradients.arrays import Shape, shape_of
from gradients.indexing import fill_key

from ...core.record import ForwardOperation
from ...core.tracer import released
from .dependence import Dependence, Nodes

Given = Sequence[Nodes | None]  # per input; None for one that has no derivative
Rule = Callable[[Dependence, ForwardOperation, Given], Any]

RULES: dict[str, Rule] = {}
_FEW_EDGES = 1 << 22


def _rule(names: str) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        RULES.update(dict.fromkeys(names.split(), rule))
        return rule

    return register


def nodes_of(
    graph: Dependence, record: ForwardOperation, given: Given, overridden: Collection[str]
) -> Sequence[Nodes | None]:
    """For each output of a record. The ops that are `overridden` have a user's rule."""
    op = record.op
    rule: Rule = _everything
    if op.name not in overridden:
        rule = _entry_by_entry if op.kind == "elementwise" else _everything
        rule = RULES.get(op.name, rule) if OPS.get(op.name) is op else rule
    found = rule(graph, record, given)
    return found if type(found) is list else [np.asarray(found)]


def _nonzero(x: Any) -> np.ndarray | None:
    """Where a constant array is not 0. Anything that a trace has followed is no constant."""
    return x != 0 if type(x) is np.ndarray and x.ndim else None


def _indices(record: ForwardOperation) -> list[np.ndarray]:
    """Under jit these become checks, so other indices are another path."""
    return [released(x, "index") for x in record.saved[record.op.arity :]]


def _filled(record: ForwardOperation, given: Given) -> list[Nodes]:
    pairs = zip(given[: record.op.arity], record.saved)
    return [np.broadcast_to(0, shape_of(x)) if nodes is None else nodes for nodes, x in pairs]


def _places(shape: Shape) -> np.ndarray:
    return np.arange(math.prod(shape)).reshape(shape)


def _by_stack(
    graph: Dependence, record: ForwardOperation, given: Given, stack: Shape, core: int | None
) -> list[Any]:
    """Each output depends on the inputs in the same place of the stack."""
    parts = []
    for nodes in given:
        if nodes is not None:
            outer = 0 if core is None else max(nodes.ndim - core, 0)
            parts.append(
                graph.reduced(nodes, range(outer, nodes.ndim)).reshape(nodes.shape[:outer])
            )
    total = graph.union(stack, parts)
    spread = lambda shape: np.broadcast_to(
        total.reshape(stack + (1,) * (len(shape) - len(stack))), shape
    )
    return [slot and spread(slot.shape) for slot in record.slots]


def _everything(graph: Dependence, record: ForwardOperation, given: Given) -> Any:
    return _by_stack(graph, record, given, (), None)


@_rule("Solve SolveTriangular Inv Det Slogdet Cofactors Cholesky Qr Svd Eigh Eig")
def _by_matrix(graph: Dependence, record: ForwardOperation, given: Given) -> Any:
    stack = np.broadcast_shapes(*(shape_of(x)[:-2] for x in record.saved))
    return _by_stack(graph, record, given, stack, 2)


@_rule("Conj Move")
def _entry_by_entry(graph: Dependence, record: ForwardOperation, given: Given) -> Nodes:
    pairs = zip(given, record.op.vjps)
    return graph.union(record.shape, [x for x, rule in pairs if x is not None and rule is not None])


def _masked(graph: Dependence, shape: Shape, given: Given, masks: Sequence[Any]) -> Nodes:
    pairs = [(x, mask) for x, mask in zip(given, masks) if x is not None]
    return graph.union(shape, [x if mask is None else x * mask for x, mask in pairs])


@_rule("Mul")
def _multiply(graph: Dependence, record: ForwardOperation, given: Given) -> Nodes:
    masks = [_nonzero(x) if nodes is None else None for x, nodes in zip(record.saved, given)]
    return _masked(graph, record.shape, given, masks[::-1])


@_rule("Where")
def _where(graph: Dependence, record: ForwardOperation, given: Given) -> Nodes:
    mask = _nonzero(record.saved[0]) if given[0] is None else None
    return _masked(graph, record.shape, given[1:], [mask, None if mask is None else ~mask])


@_rule("Index Update Reshape Transpose BroadcastTo Concatenate Roll Copy SlidingWindows")
def _moved(graph: Dependence, record: ForwardOperation, given: Given) -> Nodes:
    indices = _indices(record) if record.op.arity else []
    return record.op.impl(*_filled(record, given), *indices, **record.attrs)


@_rule("Assemble")
def _assembled(graph: Dependence, record: ForwardOperation, given: Given) -> Nodes:
    return np.array(_filled(record, given))


@_rule("ScatterAdd")
def _scatter_add(graph: Dependence, record: ForwardOperation, given: Given) -> Nodes:
    base, part = _filled(record, given)
    if given[1] is None:
        return base
    indices = _indices(record)
    key = fill_key(record.attrs["key"], indices)
    if indices:
        added = graph.linked(record.shape, _places(record.shape)[key], part)
        return graph.union(record.shape, [base, added])
    total = base.copy()
    total[key] = graph.union(total[key].shape, [total[key], part])
    return total


@_rule("OverlapAdd")
def _overlap_add(graph: Dependence, record: ForwardOperation, given: Given) -> Nodes:
    (nodes,), window = _filled(record, given), np.lib.stride_tricks.sliding_window_view
    return graph.linked(
        record.shape, window(_places(record.shape), nodes.shape[-1], record.attrs["axis"]), nodes
    )


@_rule("Sum Mean Max Min Prod Norm")
def _reduction(graph: Dependence, record: ForwardOperation, given: Given) -> Nodes:
    return graph.reduced(_filled(record, given)[0], record.attrs["axis"]).reshape(record.shape)


@_rule("Fft Ifft Rfft Irfft Dct Dst")
def _along_axis(graph: Dependence, record: ForwardOperation, given: Given) -> Nodes:
    return np.broadcast_to(
        graph.reduced(_filled(record, given)[0], [record.attrs["axis"]]), record.shape
    )


@_rule("CumSum CumProd Recurrence")
def _scan(graph: Dependence, record: ForwardOperation, given: Given) -> Nodes:
    total = graph.union(record.shape, [x for x in given if x is not None]).copy()
    lanes = np.moveaxis(total, record.attrs["axis"], 0)[:: -1 if record.attrs["reverse"] else 1]
    for span in 2 ** np.arange(max(len(lanes) - 1, 0).bit_length()):
        lanes[span:] = graph.union(lanes[span:].shape, [lanes[span:], lanes[:-span]])
    return total


def _by_left_factor(
    graph: Dependence, shape: Shape, nodes: Nodes, other: np.ndarray | None
) -> Nodes:
    """Of `a @ b` on `a`, where `other` marks the entries of a constant `b`."""
    if other is not None:
        other = np.broadcast_to(other, (*shape[:-2], *other.shape[-2:]))
    if other is None or (other.size * shape[-2] > _FEW_EDGES and other.mean() > 0.5):
        return graph.reduced(nodes, [-1])
    *stack, inner, columns = np.nonzero(other)
    nodes = np.broadcast_to(nodes, (*shape[:-2], *nodes.shape[-2:]))
    return graph.linked(shape, _places(shape).mT[*stack, columns], nodes.mT[*stack, inner])


@_rule("MatMul")
def _matmul(graph: Dependence, record: ForwardOperation, given: Given) -> Nodes:
    left = lambda x: x[None] if x is not None and x.ndim == 1 else x
    right = lambda x: x[:, None] if x is not None and x.ndim == 1 else x
    a, b = left(_filled(record, given)[0]), right(_filled(record, given)[1])
    shape = (*np.broadcast_shapes(a.shape[:-2], b.shape[:-2]), a.shape[-2], b.shape[-1])
    masks = [_nonzero(x) if nodes is None else None for x, nodes in zip(record.saved, given)]
    parts = []
    if given[0] is not None:
        parts.append(_by_left_factor(graph, shape, a, right(masks[1])))
    if given[1] is not None:
        mask, flipped = (
            None if masks[0] is None else left(masks[0]).mT,
            (*shape[:-2], *shape[:-3:-1]),
        )
        parts.append(_by_left_factor(graph, flipped, b.mT, mask).mT)
    return graph.union(shape, parts).reshape(record.shape)


@_rule("Convolve")
def _convolve(graph: Dependence, record: ForwardOperation, given: Given) -> Nodes:
    start, size, parts = record.attrs["start"], record.attrs["size"], []
    for nodes, other in zip(given, record.saved[::-1]):
        width = shape_of(other)[-1]
        if nodes is not None and width > nodes.shape[-1]:
            parts.append(graph.reduced(nodes, [-1]))
        elif nodes is not None:
            padded = np.pad(nodes, [(0, 0)] * (nodes.ndim - 1) + [(width - 1, width - 1)])
            windows = np.lib.stride_tricks.sliding_window_view(padded, width, -1)
            parts.append(graph.reduced(windows[..., start : start + size, :], [-1])[..., 0])
    return graph.union(record.shape, parts)


@_rule("Slide")
def _slide(graph: Dependence, record: ForwardOperation, given: Given) -> Nodes:
    image, kernel = _filled(record, given)
    windows = np.lib.stride_tricks.sliding_window_view(image, kernel.shape)
    if given[1] is None and (mask := _nonzero(record.saved[1])) is not None:
        windows = windows * mask
    by_image = graph.reduced(windows, range(image.ndim, windows.ndim)).reshape(record.shape)
    return graph.union(record.shape, [by_image, graph.reduced(kernel, range(kernel.ndim))])


@_rule("SquaredDistances")
def _distances(graph: Dependence, record: ForwardOperation, given: Given) -> Nodes:
    a, b = (graph.reduced(x, [1]) for x in _filled(record, given))
    return graph.union(record.shape, [a, b.T])


@_rule("Airy Fresnel Sici")
def _several_by_entry(graph: Dependence, record: ForwardOperation, given: Given) -> Any:
    return [given[0] for _ in record.slots]


def _stored_places(record: ForwardOperation) -> tuple[np.ndarray, np.ndarray]:
    columns, indptr = _indices(record)
    return np.repeat(np.arange(len(indptr) - 1), np.diff(indptr)), columns


@_rule("SparseMatMul")
def _sparse_product(graph: Dependence, record: ForwardOperation, given: Given) -> Nodes:
    rows, columns = _stored_places(record)[:: -1 if record.attrs["transposed"] else 1]
    x, values = _filled(record, given)
    members = np.stack(np.broadcast_arrays(x[columns], values[:, None] if x.ndim == 2 else values))
    return graph.linked(record.shape, _places(record.shape)[rows], members)


@_rule("SampledMatMul")
def _sampled_product(graph: Dependence, record: ForwardOperation, given: Given) -> Nodes:
    lines = [graph.reduced(x, range(1, x.ndim)).reshape(-1) for x in _filled(record, given)]
    return graph.union(record.shape, [x[i] for x, i in zip(lines, _stored_places(record))])
