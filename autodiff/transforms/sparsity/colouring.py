"""Columns that share no row are found in one forward pass, and such rows in one backward pass."""

from typing import NamedTuple

import numpy as np

from .dependence import Pattern


class Sweep(NamedTuple):
    """The passes of one mode. Entry `entries[k]` is at `places[k]` in the pass `passes[k]`."""

    colours: np.ndarray  # the pass that seeds each input, or each output; -1 for none
    entries: np.ndarray
    passes: np.ndarray
    places: np.ndarray

    @property
    def size(self) -> int:
        return int(self.colours.max(initial=-1)) + 1


class Colouring(NamedTuple):
    pattern: Pattern
    forward: Sweep
    backward: Sweep


def _greedy(seeds: np.ndarray, places: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """The lowest colour for each seed that no earlier one has in any of its places."""
    order = np.argsort(seeds, kind="stable")
    edges = np.searchsorted(seeds[order], np.arange(shape[0] + 1)).tolist()
    reached, colours = places[order].tolist(), [-1] * shape[0]
    taken = [0] * shape[1]  # a bit for each colour
    for seed, (start, stop) in enumerate(zip(edges, edges[1:])):
        if own := reached[start:stop]:
            used = 0
            for place in own:
                used |= taken[place]
            free = ~used & (used + 1)
            colours[seed] = free.bit_length() - 1
            for place in own:
                taken[place] |= free
    return np.array(colours, np.intp)


def _sweep(
    seeds: np.ndarray, places: np.ndarray, shape: tuple[int, int], chosen: np.ndarray
) -> Sweep:
    """For the chosen entries, which must be all those of their places."""
    entries = np.flatnonzero(chosen)
    colours = _greedy(seeds[entries], places[entries], shape)
    return Sweep(colours, entries, colours[seeds[entries]], places[entries])


def _split(
    seeds: np.ndarray, places: np.ndarray, shape: tuple[int, int], may_mix: bool
) -> tuple[int, np.ndarray]:
    """A guess at the number of passes, if the fullest places are left to the other mode."""
    counts = np.bincount(places, minlength=shape[1])
    order = np.argsort(-counts, kind="stable")
    costs = np.append(counts[order], 0) + 2 * np.arange(shape[1] + 1)  # two modes cost extra
    heavy = int(np.argmin(costs[:-1])) if may_mix and len(order) else 0
    return int(costs[heavy]), np.isin(places, order[:heavy])


def _mixed(
    seeds: np.ndarray, places: np.ndarray, shape: tuple[int, int], heavy: np.ndarray
) -> tuple[Sweep, Sweep]:
    """The other mode seeds the heavy places. It needs no others, so it sees only their entries."""
    return _sweep(seeds, places, shape, ~heavy), _sweep(places, seeds, shape[::-1], heavy)


def plan(pattern: Pattern, has_forward: bool = True) -> Colouring:
    """With few passes. A few full rows go backward, or a few full columns forward."""
    rows, columns = pattern.rows, pattern.indices
    by_columns, by_rows = (columns, rows, pattern.shape[::-1]), (rows, columns, pattern.shape)
    (forward_cost, full_rows), (backward_cost, full_columns) = (
        _split(*by_columns, True),
        _split(*by_rows, has_forward),
    )
    plans = []
    if has_forward and forward_cost <= 2 * backward_cost:
        plans.append(Colouring(pattern, *_mixed(*by_columns, full_rows)))
    if not plans or backward_cost < plans[0].forward.size + plans[0].backward.size:
        plans.append(Colouring(pattern, *_mixed(*by_rows, full_columns)[::-1]))
    return min(plans, key=lambda x: x.forward.size + x.backward.size)
