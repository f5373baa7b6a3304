"""Where a program keeps its values: shared arenas, and updates in their arguments' memory."""

import gc
import itertools
import random
import tracemalloc

import numpy as np
import pytest

import autodiff as ad
from autodiff.codegen.arena import Tenancy, offsets_for, size_class

rng = np.random.default_rng(0)


def peak_of(run):
    tracemalloc.start()
    try:
        run()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_values_that_live_together_share_no_memory_and_little_is_wasted():
    choices = random.Random(0)
    size = lambda: size_class(int(2 ** choices.uniform(3, 24)))
    tenancies = [Tenancy(size(), i // 2, i // 2 + choices.randrange(20)) for i in range(400)]
    placed = list(zip(tenancies, offsets_for(tenancies)))
    for (a, at), (b, other) in itertools.combinations(placed, 2):
        assert a.last < b.first or at + a.size <= other or other + b.size <= at
    most = max(sum(x.size for x in tenancies if x.first <= i <= x.last) for i in range(200))
    assert most <= max(at + x.size for x, at in placed) < 1.2 * most


def test_recordings_share_their_temporaries_and_free_them():
    f = ad.jit(ad.grad(lambda w, x: np.sum(np.tanh(np.tanh(x @ w) @ w))), strict=True)
    w, x = rng.normal(size=(32, 32)), rng.normal(size=(20_000, 32))
    f(w, x[:16])
    tracemalloc.start()
    try:
        f(w, x)
        largest = tracemalloc.get_traced_memory()[0]
        for n in range(13_000, 20_000, 1000):
            f(w, x[:n])
        gc.collect()
        assert x.nbytes < tracemalloc.get_traced_memory()[0] < 1.3 * largest
        del f
        gc.collect()
        assert tracemalloc.get_traced_memory()[0] < x.nbytes
    finally:
        tracemalloc.stop()


def adam(p, m, v, g, t):
    m *= 0.9
    m += 0.1 * g
    v[...] = 0.999 * v + 0.001 * g * g
    p -= 0.01 * (m / (1 - 0.9**t)) / (np.sqrt(v / (1 - 0.999**t)) + 1e-8)


def test_an_optimisers_step_takes_no_memory_of_its_own():
    state, step = [rng.uniform(size=200_000) for _ in range(4)], ad.jit(adam, strict=True)
    want = [x.copy() for x in state]
    for t in (1.0, 2.0):
        step(*state, t)
    assert peak_of(lambda: step(*state, 3.0)) < state[0].nbytes / 10
    for t in (1.0, 2.0, 3.0):
        adam(*want, t)
    np.testing.assert_allclose(state, want, rtol=1e-12, atol=1e-15)


def exchange(a, b):
    a[...], b[...] = b + 1, a * 2


def shift(a, b):
    a[...] = np.roll(a, 1, 1) + a.T
    b[...] = b[::-1] + b[0]


def keep_the_old(a, b):
    old = a.copy()
    a += b
    b[...] = a * 1
    return old, a + 0, np.sum(old * a)


def check_afterwards(a, b):
    a -= 0.3
    if a.sum() > 0:
        b *= a


def check_first(a, b):
    b += a[(a[0] > 0) * 3] if a.sum() > 0 else 1
    a -= 0.3
    a[2] = 0


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("f", [exchange, shift, keep_the_old, check_afterwards, check_first])
def test_updates_are_those_of_the_python(f, order):
    got = [np.asarray(rng.uniform(size=(40, 40)), order=order) for _ in range(2)]
    want, compiled = [x.copy() for x in got], ad.jit(f, strict=True)
    for _ in range(4):
        for a, b in zip(compiled(*got) or (), f(*want) or (), strict=True):
            np.testing.assert_allclose(a, b)
            assert not any(np.shares_memory(a, x) for x in got)
        np.testing.assert_allclose(got, want)


@pytest.mark.parametrize("are_views", [False, True])
def test_many_arrays_are_updated_unless_two_overlap(are_views):
    def step(params, gradients):
        for p, g in zip(params, gradients):
            p -= g

    compiled, block = ad.jit(step), np.zeros((300, 4))
    params = list(block) if are_views else [row.copy() for row in block]
    for _ in range(2):
        compiled(params, list(np.ones((300, 4))))
    assert "fallback" not in compiled.explain()
    params[200] = block.reshape(-1)[2:6] if are_views else params[0]
    with pytest.warns(ad.JitWarning):
        compiled(params, list(np.ones((300, 4))))
    assert params[0].tolist() == ([-3, -3, -4, -4] if are_views else [-4] * 4)
