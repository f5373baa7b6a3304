import gc
import re
import sys
import threading
import tracemalloc
import weakref
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import autodiff as ad

X = np.array([0.5, -1.0, 2.0])


@pytest.fixture
def no_collector():
    gc.collect()
    gc.disable()
    yield
    gc.enable()


def test_records_operations_with_their_lines():
    a = np.ones((2, 3))
    with ad.Tape() as tape:
        w = tape.watch(X)
        loss = np.sum(np.exp(a @ w))
    assert [op.name for op in tape.operations] == ["MatMul", "Exp", "Sum"]
    assert all(isinstance(op, ad.ForwardOperation) for op in tape.operations)
    assert all(op.line.endswith("loss = np.sum(np.exp(a @ w))") for op in tape.operations)
    assert_allclose(tape.gradient(loss, w), 2 * np.exp(X.sum()))


def test_nested_targets_sources_and_output_gradients():
    with ad.Tape() as tape:
        p = tape.watch({"a": X, "b": [2.0]})
        hidden = p["a"] * p["b"][0]
        targets = {"u": hidden**2, "v": p["b"][0] * 3}
    weights = {"u": np.array([1.0, 0.0, 2.0]), "v": 10.0}
    by_p, by_hidden = tape.gradient(targets, (p, hidden), weights)
    assert_allclose(by_hidden, 4 * X * weights["u"])
    assert_allclose(by_p["a"], 2 * by_hidden)
    assert_allclose(by_p["b"], [by_hidden @ X + 30])


def test_unconnected_sources():
    with ad.Tape(persistent=True) as tape:
        x, y = tape.watch((1.0, X.astype(np.float32)))
        z = x * 2
    assert_array_equal(tape.gradient(z, y), np.zeros(3, np.float32), strict=True)
    assert tape.gradient(z, [x, y], unconnected="none") == [2, None]
    with pytest.raises(ad.AutodiffError, match=r"sources\[1\]"):
        tape.gradient(z, [x, y], unconnected="raise")


def test_stop_recording_and_recording_again():
    tape = ad.Tape()
    with tape:
        x = tape.watch(3.0)
        with tape.stop_recording():
            scale = float(x * x)
    with tape:
        y = scale * x
    assert tape.gradient(y, x) == 9


def test_tapes_nest_to_any_order():
    with ad.Tape() as third:
        x = third.watch(2.0)
        with ad.Tape() as second:
            x2 = second.watch(x)
            with ad.Tape() as first:
                x1 = first.watch(x2)
                y = x1**5
            slope = first.gradient(y, x1)
        curvature = second.gradient(slope, x2)
    assert (slope, curvature, third.gradient(curvature, x)) == (80, 160, 240)


def test_two_tapes_in_one_block_watch_in_either_order():
    with ad.Tape() as outer, ad.Tape() as inner:
        x = outer.watch(inner.watch(2.0))
        slope = inner.gradient(x**3, x)
    assert outer.gradient(slope, x) == 12


def test_a_source_written_after_watching_means_its_first_value():
    with ad.Tape() as tape:
        x = tape.watch(X)
        x *= 3
        loss = np.sum(x * x)
    assert_allclose(tape.gradient(loss, x), 18 * X)


def test_watched_arrays_and_constants_may_change_afterwards():
    w, c = np.ones(500), np.arange(500.0)
    with ad.Tape() as tape:
        x = tape.watch(w)
        loss = np.sum(c * x * x)
        c[0] = 7
        loss += np.sum(c * x)
    w[:], c[:] = 0, 0
    assert_array_equal(tape.gradient(loss, x), [7, *3 * np.arange(1, 500)])


def test_branching_printing_and_formatting(capsys):
    def f(x):
        print(x, f"{x[0]:.2f}")
        return x[0] ** 2 if x[1] < 0 else x[2]

    assert_array_equal(ad.grad(f)(X), [1, 0, 0])
    assert capsys.readouterr().out == f"{X} 0.50\n"


def test_gradients_have_the_form_of_their_inputs():
    class Pair(NamedTuple):
        left: object
        right: object

    @dataclass(frozen=True)
    class Params:
        pair: Pair
        unused: object

    p = Params(Pair(np.array(2.0), X.astype(">f4")), {"z": 1.0, "a": None})
    g = ad.grad(lambda p: np.sum(p.pair.left * p.pair.right))(p)
    assert type(g.pair) is Pair and list(g.unused.items()) == [("z", 0), ("a", None)]
    assert_array_equal(g.pair.left, np.array(1.5), strict=True)
    assert type(g.pair.left) is np.ndarray and g.pair.right.dtype == ">f4"


def test_gradients_share_no_memory():
    weight = np.ones(3)
    output, pullback = ad.vjp(lambda a, b: a + b, X, X)
    arrays = [X, weight, output, *pullback(weight), *pullback(weight)]
    assert all(a.flags.writeable for a in arrays)
    assert not any(np.shares_memory(a, b) for i, a in enumerate(arrays) for b in arrays[:i])


def test_argnums_aux_and_stop_gradient():
    f = lambda a, b, *, c: (a * ad.stop_gradient(a) * b * c, {"a": a})
    (value, aux), gradients = ad.value_and_grad(f, (-1, 0), has_aux=True)(2.0, 3.0, c=5)
    assert (value, aux, gradients) == (60, {"a": 2}, (20, 30))
    assert type(aux["a"]) is np.float64


def test_threads_do_not_disturb_each_other():
    found, interval = {}, sys.getswitchinterval()

    def work(k):
        def f(x):
            out = np.zeros(20)
            for i in range(20):
                out[i] = k * x**2
            return np.sum(out)

        found[k] = [ad.grad(ad.grad(f))(1.0) for _ in range(5)]

    threads = [threading.Thread(target=work, args=(k,)) for k in range(4)]
    sys.setswitchinterval(1e-5)
    try:
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    finally:
        sys.setswitchinterval(interval)
    assert found == {k: [40 * k] * 5 for k in range(4)}


def test_a_worker_thread_records_on_the_callers_tape():
    def f(x):
        parts = []
        worker = threading.Thread(target=lambda: parts.append(np.sin(x)))
        worker.start()
        worker.join()
        return parts[0]

    assert_allclose(ad.grad(f)(1.0), np.cos(1))


def test_an_exception_inside_an_inner_transform_leaves_the_outer_one_working():
    def f(x):
        with pytest.raises(ZeroDivisionError):
            ad.grad(lambda y: x * y + 1 / 0)(1.0)
        return x * x

    assert ad.grad(f)(3.0) == 6
    assert type(np.zeros(1)) is np.ndarray


def test_a_long_tape_is_small_and_needs_no_recursion():
    count = 20_000
    tracemalloc.start()
    try:
        with ad.Tape(persistent=True) as tape:
            x = y = tape.watch(1.0)
            for _ in range(count // 2):
                y = np.sum(y) * 1.0
        size = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert size / count < 600
    assert tape.gradient(y, x) == 1
    del tape, y  # freeing the chain of records must not recurse either


def test_keeps_only_what_rules_read_and_frees_it(no_collector):
    with ad.Tape() as tape:
        x = tape.watch(X)
        shifted = x + 1
        grown = np.exp(shifted)
        loss = np.sum(grown)
    unread, read = weakref.ref(shifted.held), weakref.ref(grown.held)
    del shifted, grown
    assert unread() is None and read() is not None
    tape.gradient(loss, x)
    assert read() is None
    with pytest.raises(ad.AutodiffError, match="does not hold"):
        tape.operations[1].outputs[0]


@pytest.mark.parametrize(
    "transform",
    [ad.grad, ad.hessian, lambda f: ad.jacobian(f, mode="forward"), lambda f: ad.vmap(ad.grad(f))],
)
def test_calls_leave_no_cycles(transform, no_collector):
    halved = ad.custom_gradient(lambda x: (x, lambda g: g / 2))

    def f(x):
        y = np.exp(halved(x))
        y[1:] *= y[:-1]
        return np.sum(np.where(y > 1, y, 0))

    call = transform(f)
    call(np.ones((2, 3)))
    gc.collect()
    call(np.ones((2, 3)))
    assert gc.collect() == 0


def test_a_series_given_to_a_primitive_is_kept_as_it_was():
    weights = pytest.importorskip("pandas").Series([2.0, 3.0])
    registry = ad.default_registry.copy()
    weighted = ad.primitive("Weighted")(lambda x, w: x * w.to_numpy())
    registry.register("Weighted")(lambda op, g: (g * op.inputs[1].to_numpy(), None))
    with ad.Tape(registry=registry) as tape:
        x = tape.watch(np.ones(2))
        y = weighted(x, weights)
    weights[:] = 0
    assert_array_equal(tape.gradient(y, x), [2, 3])


def test_an_object_with_flags_is_not_taken_for_an_array():
    pattern = re.compile("a")
    scaled = ad.primitive("ScaledByPattern")(lambda x, p: x * len(p.pattern))

    def f(x, p):
        x, p = ad.while_loop(lambda s: s[0] < 4, lambda s: (2 * s[0], s[1]), (x, p))
        return ad.checkpoint(lambda x, p: x * x)(x, p) + scaled(1.0, p)

    assert ad.grad(f)(1.0, pattern) == 32
    assert ad.jit(ad.grad(f))(1.0, pattern) == 32
