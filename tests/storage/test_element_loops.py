"""Element loops cost O(n): no step copies the array, forward or backward."""

import tracemalloc

import numpy as np
import pytest

import autodiff as ad

N, STEPS = 200_000, 20


def flat(x, i):
    x[i] += x[i - 1] ** 2


def through_a_view(x, i):
    flat(x[1:], i)


def by_pairs(x, i):
    x[1, i] = x[0, i] * x[1, i - 1]


def chained(x, i):
    x[1][i] = x[0][i] * x[1][i - 1]


def through_a_transpose(x, i):
    x.T[i, 1] = x.T[i, 0] * x.T[i - 1, 1]


LOOPS = [(flat, N), (through_a_view, N)]
LOOPS += [(step, (2, N // 2)) for step in (by_pairs, chained, through_a_transpose)]


@pytest.mark.parametrize(("step", "shape"), LOOPS)
def test_a_step_allocates_no_large_array(step, shape):
    def f(x):
        x = x.copy()
        for i in range(1, STEPS):
            step(x, i)
            if i == 3:
                tracemalloc.start()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < N
        return np.sum(x)

    x = np.full(shape, 0.1)
    slope = f(x + 1e-30j).imag * 1e30
    np.testing.assert_allclose(ad.grad(f)(x).sum(), slope, rtol=1e-12)
    np.testing.assert_allclose(ad.jvp(f, (x,), (np.ones(shape),))[1], slope, rtol=1e-12)


def test_a_row_that_was_never_read_is_no_source():
    with ad.Tape() as tape:
        row = tape.watch(np.ones((30, 30)))[0]
        loss = row[1] ** 2
    with pytest.raises(ad.AutodiffError, match="copy"):
        tape.gradient(loss, row)
