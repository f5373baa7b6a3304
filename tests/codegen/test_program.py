"""Compiled programs: their results, their memory and their threads."""

import multiprocessing
import re
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import autodiff as ad
from autodiff.codegen import program
from autodiff.codegen.cpu import calibration, lapack
from autodiff.codegen.program import Program
from autodiff.compiler.recorder import graph_of
from benchmarks.workloads import WORKLOADS, python_loop

rng = np.random.default_rng(0)


def steps_of(f, *args):
    return Program(graph_of(f, *args)).describe()


@pytest.mark.parametrize("name", WORKLOADS)
@pytest.mark.parametrize("library", ["numpy", pytest.param("cupy", marks=pytest.mark.gpu)])
def test_models_give_the_eager_gradients(library, name):
    xp = pytest.importorskip(library)
    loss, params, data = WORKLOADS[name](np, python_loop, False)
    f, data = ad.value_and_grad(loss), [xp.asarray(x) for x in data]
    compiled = ad.jit(f, strict=True)
    for scale in (1, 0.9):
        moved = [xp.asarray(x * scale) for x in params]
        (value, gradients), (want, wanted) = compiled(moved, *data), f(moved, *data)
        for a, b in zip([value, *gradients], [want, *wanted], strict=True):
            assert (type(a), a.dtype) == (type(b), b.dtype)
            assert abs(a - b).max() <= np.finfo(b.dtype).eps ** 0.7 * abs(b).max()


def test_all_pairs_are_never_stored():
    loss, params, _ = WORKLOADS["particles"](np, python_loop, False)
    graph = graph_of(ad.grad(loss), params)
    Program(graph)
    tracemalloc.start()
    Program(graph)(params)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < len(params[0]) ** 2 * 8


def recurrence(x):
    y = np.zeros(len(x))
    for i in range(1, len(x)):
        y[i] = 0.5 * y[i - 1] + np.sin(i * x[i])
    return np.sum(y * y)


def test_an_element_loop_shares_its_kernels_and_writes_in_place():
    x = rng.normal(size=300)
    steps = steps_of(ad.grad(recurrence), x)
    assert len(steps) < 15
    assert sum(int(n) for n in re.findall(r"\[300\].*\((\d+) times", "\n".join(steps))) < 5
    np.testing.assert_allclose(ad.jit(ad.grad(recurrence))(x), ad.grad(recurrence)(x), atol=1e-10)


def test_too_many_different_kernels_leave_the_work_to_the_library(monkeypatch):
    monkeypatch.setattr(program, "_MOST_KERNELS", 3)
    f, x = ad.grad(lambda x: sum(recurrence(x[:n]) for n in range(2, 9))), rng.normal(size=8)
    compiled = Program(graph_of(f, x))
    assert all(step.startswith("call") for step in compiled.describe())
    np.testing.assert_allclose(compiled([x + 1])[0], f(x + 1))


sides = st.sampled_from([2, 5, 6, 16, 17, 37, 150, 300])


@settings(max_examples=30)
@given(sides, sides, sides, st.sampled_from("fd"), st.lists(st.booleans(), min_size=3, max_size=3))
def test_matrix_products(m, k, n, dtype, choices):
    flips_a, flips_b, is_stack = choices
    a = rng.integers(-4, 5, (2,) * is_stack + ((k, m) if flips_a else (m, k))).astype(dtype)
    b = rng.integers(-4, 5, (n, k + 1) if flips_b else (k + 1, n)).astype(dtype)

    def f(a, b):
        return (a.mT if flips_a else a) @ (b.T if flips_b else b)[:0:-1]

    np.testing.assert_array_equal(Program(graph_of(f, a, b))([a, b])[0], f(a, b))


@pytest.mark.parametrize("margin", [0, np.inf])
def test_a_large_product_goes_to_whichever_is_faster(margin, monkeypatch, request):
    monkeypatch.setattr(calibration, "_MARGIN", margin)
    calibration.is_blas_faster.cache_clear()
    request.addfinalizer(calibration.is_blas_faster.cache_clear)
    a = rng.integers(-4, 5, (520, 530)).astype(np.float32)
    compiled = Program(graph_of(lambda a: a.T @ a, a))
    assert any(step.startswith("call MatMul") for step in compiled.describe()) == (margin == 0)
    np.testing.assert_array_equal(compiled([a])[0], a.T @ a)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", [(3_000_001,), (3, 1_000_000), (100_000, 20)])
def test_sums_are_as_accurate_as_pairwise_ones(dtype, shape):
    x = np.full(shape, 0.1, dtype)
    total = ad.jit(lambda x: np.sum(x[..., 1:]), strict=True)
    true = np.longdouble(dtype(0.1)) * x[..., 1:].size
    assert abs(total(x) - true) <= 4 * np.spacing(dtype(true))
    assert len({total(x) for _ in range(20)}) == 1


def test_an_array_of_more_than_2_to_the_31_entries():
    x = np.zeros(2**31 + 2**20, np.uint8)  # untouched pages take no memory
    f = ad.jit(lambda x: (x[-1] + 1, np.max(x[:: 2**16])), strict=True)
    assert f(x) == (1, 0)
    x[-(2**16)], x[-1] = 3, 7
    assert f(x) == (8, 3)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_one_factorisation_serves_a_matrix(dtype):
    a, b = (rng.normal(size=(40, 40)) + 8 * np.eye(40)[::-1]).astype(dtype), np.ones((40, 2), dtype)

    def f(a, b):
        sign, size = np.linalg.slogdet(a)
        return np.sum(np.linalg.solve(a, b) ** 2) + sign * size + np.linalg.inv(a.T)[0, 1]

    compiled, eager = ad.jit(ad.value_and_grad(f), strict=True), ad.value_and_grad(f)
    for x in (a, a[[1, 0, *range(2, 40)]]):
        for got, want in zip(compiled(x, b), eager(x, b)):
            assert got.dtype == dtype
            np.testing.assert_allclose(got, want, atol=1e3 * np.finfo(dtype).eps)
    assert "LAPACK getrf" in steps_of(eager, a, b) or not lapack.AVAILABLE
    with pytest.raises(np.linalg.LinAlgError):
        compiled(0 * a, b)


@pytest.mark.parametrize("wrong", [3, -4, 2**40])
def test_an_index_out_of_range_raises(wrong):
    f = ad.jit(ad.grad(lambda x, i: np.sum(x[i] ** 2)), strict=True)
    np.testing.assert_array_equal(f(np.ones(3), np.array([0, -3, 2])), [4, 0, 2])
    with pytest.raises(IndexError):
        f(np.ones(3), np.array([0, wrong, 2]))


large = ad.jit(ad.grad(lambda x: np.sum(np.sin(x) * np.roll(x, 1)) ** 2), strict=True)


def test_threads_get_the_same_bits():
    xs = list(rng.normal(size=(16, 100_000)))
    alone = [large(x) for x in xs]
    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_array_equal(list(pool.map(large, xs * 4)), alone * 4)


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_a_forked_child_can_run_it():
    x = rng.normal(size=100_000)
    want = large(x)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        np.testing.assert_array_equal(pool.apply_async(call_large, (x,)).get(60), want)


def call_large(x):
    return large(x)
