"""Constants that are cached during a trace are real arrays afterwards."""

import functools

import numpy as np
import pytest

import autodiff as ad

GRID = None


class Model:
    def __init__(self):
        self.tables, self.grid = {}, None

    @functools.cached_property
    def by_property(self):
        return np.linspace(0, 1, 3)

    def by_attribute(self):
        if self.grid is None:
            self.grid = np.linspace(0, 1, 3)
        return self.grid

    def by_table(self):
        return self.tables.setdefault(3, (np.linspace(-1, 1, 5)[2:], "name"))[0]


def by_global():
    global GRID
    GRID = np.linspace(0, 1, 3) if GRID is None else GRID
    return GRID


@pytest.mark.parametrize(
    "make",
    [
        lambda: functools.cache(lambda: np.linspace(0, 1, 3)),
        lambda: functools.lru_cache(4)(lambda: np.linspace(0, 1, 3)),
        lambda: functools.partial(getattr, Model(), "by_property"),
        lambda: Model().by_attribute,
        lambda: Model().by_table,
        lambda: by_global,
    ],
)
def test_a_cached_constant(make):
    grid = make()
    assert ad.grad(lambda x: np.sum(x * grid()))(np.ones(3)).tolist() == [0, 0.5, 1]
    assert type(grid()) is np.ndarray and grid().tolist() == [0, 0.5, 1]


def test_it_can_still_be_a_tapes_target():
    with ad.Tape() as tape:
        x = tape.watch(np.ones(2))
        results = [np.zeros(2), 2 * x]
    assert type(results[0]) is np.ndarray
    assert tape.gradient(results, x).tolist() == [2, 2]
