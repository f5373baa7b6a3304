"""The engine leaves the process as it was: after Ctrl-C, across a fork, and beside threads."""

import dis
import gc
import itertools
import multiprocessing
import os
import signal
import sys
import threading
import time
from types import ModuleType

import numpy as np
import pytest
from numpy import zeros

import autodiff as ad
from autodiff.core.threads import ThreadState, state
from autodiff.cpython.forks import PATCHING

X = np.array([0.5, 1.5])
REAL_ZEROS = [zeros]
double = ad.primitive("InterruptedDouble")(lambda x: 2 * x)
REGISTRY = ad.default_registry.copy()
REGISTRY.register("InterruptedDouble")(lambda op, g: (2 * g,))


def model(x):
    out = zeros(2)
    out[:] = ad.checkpoint(np.sin)(x) if type(x) is np.ndarray else x
    return np.sum(out)


def with_a_tape():
    with ad.Tape(registry=REGISTRY) as tape:
        x = tape.watch(X)
        y = model(double(x))
    return tape.gradient(y, x)


def assert_untouched():
    assert (state.open, state.opaque, state.intercept) == ((), False, ThreadState.intercept)
    assert type(np) is ModuleType and zeros is REAL_ZEROS[0] and "type" not in globals()
    assert np.geterr()["divide"] == "warn" and not PATCHING._is_owned()


def interrupted_at(step, run):
    """Raise KeyboardInterrupt at one of the places where CPython looks for signals."""
    steps = itertools.count()

    def hook(frame, event, argument):
        is_resumed = event == "call" and dis.opname[frame.f_code.co_code[frame.f_lasti]] != "RESUME"
        if event in ("call", "c_return") and not is_resumed and next(steps) == step:
            raise KeyboardInterrupt

    try:
        sys.setprofile(hook)
        run()
        sys.setprofile(None)
    except KeyboardInterrupt:
        assert_untouched()  # while the traceback is still alive, as it is in a notebook
    return next(steps) > step


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize(
    "run", [with_a_tape, lambda: ad.grad(model)(X), lambda: ad.jacobian(model, mode="forward")(X)]
)
def test_an_interrupt_at_any_moment_leaves_nothing_behind(run):
    want = run()
    for step in itertools.count():
        if not interrupted_at(step, run):
            break
    assert step > 200
    np.testing.assert_array_equal(run(), want)


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs POSIX timers")
def test_a_compiled_call_lets_signals_in(monkeypatch):
    monkeypatch.setattr(
        "autodiff.codegen.cpu.driver._STRETCH", 10**6
    )  # so that a short call is long

    @ad.jit
    def pairs(x):
        return np.sum(np.sin(x[:, None] * x))

    x, handled = np.linspace(0, 1, 6000), []
    pairs(x)
    before = signal.signal(signal.SIGALRM, lambda *_: handled.append(True))
    try:
        signal.setitimer(signal.ITIMER_REAL, 1e-3, 1e-3)
        pairs(x)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)
    assert len(handled) > 3  # signals that arrive within one native call are handled once


def in_the_child():
    assert type(np) is ModuleType and zeros is REAL_ZEROS[0]
    np.testing.assert_allclose(ad.jit(ad.grad(model))(X * 2), np.cos(X * 2))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_child_forked_while_another_thread_traces_and_compiles():
    done = threading.Event()

    def work():
        for n in itertools.takewhile(lambda _: not done.is_set(), itertools.count(3)):
            ad.jit(ad.grad(lambda x: model(x[:2]) * np.sum(np.tanh(x))))(np.ones(n))

    worker = threading.Thread(target=work, daemon=True)
    worker.start()
    try:
        for _ in range(8):
            time.sleep(0.02)
            child = multiprocessing.get_context("fork").Process(target=in_the_child, daemon=True)
            child.start()
            child.join(60)
            child.kill()
            assert child.exitcode == 0
    finally:
        done.set()
        worker.join(60)


def test_the_heap_is_never_listed(monkeypatch):
    monkeypatch.delattr(gc, "get_objects")
    monkeypatch.delattr(gc, "get_referrers")
    scope = {"array": np.array}
    exec("def f(x): return array([x, x * x]).sum()", scope)
    assert ad.grad(scope["f"])(3.0) == 7
