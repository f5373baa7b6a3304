"""pandas' Series and DataFrames with traced values. This is a `FrontEnd` of `core.labelled`."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gradients.arrays import Array, Shape

from ...core.tracer import is_live
from . import derived, entries, groups, rearranging, reductions, untraced, windows  # noqa: F401
from .arithmetic import call_operator, call_ufunc
from .columns import ColumnBlock, Plain, by_dtype, filled, numeric_dtype, part, quietly
from .members import call_function
from .tables import Table, assembled, blank, blocks_of, numbers, traced_positions

__all__ = ["call_function", "call_operator", "call_ufunc"]


def tracers_in(x: Any) -> Sequence[Array]:
    return [block.values for block in blocks_of(x)]


def unlabelled(x: Any) -> Array:
    is_numeric = all(numeric_dtype(dtype) is not None for dtype in by_dtype(blank(x)))
    return numbers(x) if is_numeric or isinstance(x, Table) else quietly(np.asarray, x)


class Template(NamedTuple):
    shell: Plain
    columns: list[list[int]]  # those of each array

    @property
    def shape(self) -> Shape:
        return self.shell.shape

    def __repr__(self) -> str:
        return type(self.shell).__name__


def split(x: Any) -> tuple[list[Array], Template]:
    """One array for each numeric dtype. Once its trace has closed, traced arrays are not joined."""
    shell = blank(x).copy(deep=False)
    apart = [block for block in blocks_of(x) if not is_live(block.values)]
    taken = {i for block in apart for i in block.positions.tolist()}
    for dtype, positions in by_dtype(shell).items():
        if numeric_dtype(dtype) is None:  # objects, of which some may be traced floats
            positions = np.intersect1d(positions, traced_positions(x))
        if rest := [i for i in positions.tolist() if i not in taken]:
            apart.append(ColumnBlock(np.array(rest), _array(x, rest, dtype)))
    return [b.values for b in apart], Template(shell, [b.positions.tolist() for b in apart])


def _array(x: Any, positions: list[int], dtype: Any) -> Array:
    for block in blocks_of(x):
        if block.positions.tolist() == positions:
            return block.values  # itself, since a tape knows its sources by their identity
    if isinstance(dtype, np.dtype) or dtype.kind == "f":
        return numbers(x, positions)
    columns = part(blank(x), np.array(positions))
    return columns.to_numpy(dtype.numpy_dtype, na_value=dtype.numpy_dtype.type(0))


def joined(template: Template, arrays: Sequence[Array]) -> Any:
    shell, blocks = template.shell, list(map(ColumnBlock, map(np.array, template.columns), arrays))
    for positions, values in blocks:  # a Jacobian or a loop's next state may have another dtype
        dtype = next(iter(by_dtype(shell, positions)))
        if (stored := numeric_dtype(dtype)) is not None and stored != values.dtype:
            zeros = ColumnBlock(positions, np.zeros(values.shape, values.dtype))
            shell = quietly(filled, shell, [zeros], False)
    return assembled(shell, blocks)


def have_same_labels(a: Template, b: Template) -> bool:
    return a.columns == b.columns and all(x.equals(y) for x, y in zip(a.shell.axes, b.shell.axes))
