"""Moving entries as pandas does, by letting it move their numbers.

A call runs twice: on placeholders, which gives the result's labels, dtypes and constants, and on
the entries' numbers. Where the two results differ, the second says which traced entry went there.
"""

import itertools
from collections.abc import Callable
from typing import Any, cast

import numpy as np
import pandas as pd

from gradients.arrays import Array, is_inexact

from ... import storage
from ...core.tracer import Tracer, detached, is_live
from ..dispatch.operands import array, exposed
from .columns import (
    PLAIN,
    ColumnBlock,
    Plain,
    by_dtype,
    filled,
    part,
    placeholder,
    plain_numbers,
    quietly,
)
from .tables import Table, assembled, blank, plain, same_form, substituted, tracers_among


class _NotNumeric(Exception):
    """An entry has gone where no traced array can follow, such as among strings."""


def taken(x: Array, places: np.ndarray) -> Array:
    """`x[places]`, by a slice where one will do, since that is faster to compile and to reverse."""
    flat = places.ravel()
    step = int(flat[1] - flat[0]) if flat.size > 1 else 1
    if not flat.size or step < 1 or np.any(np.diff(flat) != step):
        return x[places]
    if not places.shape:
        return x[int(places)]
    if flat.size < len(x):
        x = x[int(flat[0]) : int(flat[-1]) + 1 : step]
    return x if places.ndim == 1 else x.reshape(places.shape + x.shape[1:])


class _Numbering:
    """Counts the traced entries from 1. With `shows_missing`, pandas sees which are NaN."""

    def __init__(self, shows_missing: bool, floats_only: bool) -> None:
        self._shows_missing, self._floats_only = shows_missing, floats_only
        self.sources: list[Array] = []
        self._starts = [1]

    def blanks(self, x: Any) -> Any:
        if not (self._shows_missing or self._floats_only) and all(map(is_live, tracers_among(x))):
            return blank(x)
        return self._substituted(x, lambda t: placeholder(t.shape, t.dtype), True)

    def marks(self, x: Any) -> Any:
        return self._substituted(x, self._counted, False)

    def _counted(self, x: Tracer) -> np.ndarray:
        self.sources.append(x)
        self._starts.append(self._starts[-1] + x.size)
        return np.arange(*self._starts[-2:], dtype=float).reshape(x.shape)

    def _substituted(self, x: Any, make: Callable[[Tracer], np.ndarray], typed: bool) -> Any:
        def values(t: Tracer) -> np.ndarray:
            if not is_live(t) or (self._floats_only and not is_inexact(t)):
                return np.array(exposed(t))
            if self._shows_missing and is_inexact(t):
                return np.where(exposed(np.isnan(t)), np.nan, make(t))
            return make(t)

        def of_table(table: Table) -> Plain:
            blocks = [ColumnBlock(at, values(cast(Tracer, t))) for at, t in table._blocks]
            return quietly(filled, table._shell, blocks, typed)

        return substituted(x, lambda t: same_form(t, values(t)), of_table)

    def gathered(self, shell: Any, marks: Any) -> Any:
        if type(shell) is tuple:
            return tuple(itertools.starmap(self.gathered, zip(shell, marks)))
        if type(shell) not in PLAIN:
            is_number = isinstance(shell, float | int | complex | np.number | np.bool_)
            found = self._values(np.asarray(shell), np.asarray(marks)) if is_number else None
            return shell if found is None else storage.converted(found, np.asarray(shell).dtype)
        if not all(map(pd.Index.equals, shell.axes, marks.axes)):
            raise _NotNumeric
        blocks = []
        for positions in by_dtype(shell).values():
            blocks += self._blocks(part(shell, positions), part(marks, positions), positions)
        return assembled(shell, blocks)

    def _blocks(self, shell: Plain, marks: Plain, positions: np.ndarray) -> list[ColumnBlock]:
        constants, counts = quietly(plain_numbers, shell), quietly(_as_numbers, marks)
        if constants is None or counts is None:
            if quietly(shell.equals, marks):
                return []
            if len(positions) == 1:
                raise _NotNumeric
            singles = [np.array([i]) for i in range(len(positions))]
            each = (self._blocks(part(shell, i), part(marks, i), positions[i]) for i in singles)
            return [block for blocks in each for block in blocks]
        if shell.ndim == 2:
            has_marks = _is_mark(constants, counts).any(axis=0)
            positions = positions[has_marks]
            constants, counts = constants[:, has_marks], counts[:, has_marks]
        values = self._values(constants, counts)
        return [] if values is None else [ColumnBlock(positions, values)]

    def _values(self, constants: np.ndarray, counts: np.ndarray) -> Array | None:
        is_mark = _is_mark(constants, counts)
        if not is_mark.any():
            return None
        found = counts.real[is_mark].astype(np.intp)
        starts = np.array(self._starts)
        owners = np.searchsorted(starts, found, "right") - 1
        is_used = np.bincount(owners, minlength=len(self.sources)) > 0
        used = list(itertools.compress(self.sources, is_used))
        skipped = np.cumsum(np.diff(starts) * ~is_used)
        places = np.zeros(counts.shape, np.intp)
        places[is_mark] = found - 1 - skipped[owners]
        if any(x.shape for x in used):
            flat = [x if x.ndim == 1 else x.reshape(-1) for x in used]
            entries = np.concatenate(flat) if flat[1:] else flat[0]
        else:
            entries = array(used)
        values = detached(taken(entries, places))
        return values if is_mark.all() else np.where(is_mark, values, constants)


def _as_numbers(marks: Plain) -> np.ndarray | None:
    try:
        found = plain_numbers(marks)
        return marks.to_numpy(float) if found is None else found
    except (TypeError, ValueError):
        return None


def _is_mark(constants: np.ndarray, counts: np.ndarray) -> np.ndarray:
    is_placeholder = (constants == 0.5) | (constants == 0)
    return is_placeholder & (counts.real >= 1)


def moved(what: str, move: Callable[..., Any], *data: Any, shows_missing: bool = False) -> Any:
    """`move(*data)`, which must do nothing with traced entries but copy them."""
    for floats_only in (False, True):  # pandas mixes booleans and NaN into objects
        numbering = _Numbering(shows_missing, floats_only)
        shell = quietly(move, *numbering.blanks(data))
        counted = numbering.marks(data)
        if not numbering.sources:
            return shell
        try:
            marks = quietly(move, *counted)
        except (TypeError, ValueError):
            continue
        try:
            return numbering.gathered(shell, marks)
        except _NotNumeric:
            continue
    return move(*plain(data, f"{what}, where it mixes numbers with other things,"))
