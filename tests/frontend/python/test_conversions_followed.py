import cmath
import functools
import math
import sys
import threading

import numpy as np
import pytest

import autodiff as ad

X = np.array([0.3, 0.8, 1.7])
A = np.arange(9.0).reshape(3, 3)
ERF = np.vectorize(math.erf)
TABLE = {"exp": math.exp, "isclose": math.isclose, "dot": A[1].dot}


def differences(f, x, step=1e-6):
    return np.array([(f(x + v) - f(x - v)) / (2 * step) for v in step * np.eye(len(x))])


def in_blocks(x, kind=np.float64):
    total = 0.0
    for i in range(40):  # long enough for Python to specialise the calls
        try:
            with np.errstate(over="warn"):
                total += i * float(x[i % 3]) + kind(x[0])
            TABLE["exp"](1000 * x[2])
        except OverflowError:
            total += float(
                x[1] if i % 2 else x[0]
            ) ** 2  # fmt: skip
    return total


def in_a_generator(x):
    def terms():
        for v in x:
            yield float(v) * scale

    scale = float(x[0])
    return sum(terms()) + sum([float(v) ** 2 for v in x]) + sum(float(v) for v in x)  # noqa: C419


def beside_a_write(x):
    a = X.copy()
    a[0] = float(x[1])  # which also stops the function after an instruction
    return float(a[0]) * float(x[2])


def of_a_changing_array(x):
    a = np.zeros(())
    a += x[0]
    number = float(a)
    a *= 3
    number += 1
    return number * a


def forwarded(function, *args, **kwargs):
    return function(*args, **kwargs)


FOLLOWED = [
    lambda x: float(x[0]) * x[1].item() * x.tolist()[2],
    lambda x: abs(complex(x[0], x[1]) ** 2 + complex(x[2]) + complex(2, imag=x[0])),
    lambda x: x.dtype.type(x[0]) * x.dtype.type(x) @ x,
    lambda x: x.dot(A.dot(x)) + TABLE["dot"](x) + A[0].dot([x[0], 1.0, x[2]]),
    lambda x: x[0] * TABLE["isclose"](x[0], 0.31, rel_tol=0.1) + TABLE["exp"](x[1]),
    lambda x: forwarded(float, x[0]) * forwarded(complex, x[1], imag=x[2]).imag,
    lambda x: (
        x[0]
        * isinstance(float(x[0]), float)
        * (type(X) is np.ndarray)
        * np.ones(1, float)[0]
        * float(x[1])
    ),
    lambda x: math.prod(map(float, x)) + np.sum(ERF(x)),
    in_a_generator,
    beside_a_write,
    of_a_changing_array,
    lambda x, whole=np.int64: whole(2 * x[2]) * x[0] + float(x[1]).is_integer(),
    lambda x: cmath.sqrt(complex(-x[0], -0.0)).imag + complex(x[1], math.inf).real,
]


@pytest.mark.parametrize("f", FOLLOWED)
def test_in_every_mode(f):
    batch = np.array([X, 1.01 * X])
    compiled = ad.jit(ad.grad(f), strict=True)
    for x in batch:
        np.testing.assert_allclose(ad.grad(f)(x), differences(f, x), rtol=1e-6, atol=1e-8)
        np.testing.assert_allclose(compiled(x), ad.grad(f)(x))
    np.testing.assert_allclose(ad.vmap(f)(batch), list(map(f, batch)))
    np.testing.assert_allclose(ad.hessian(f)(X), differences(ad.grad(f), X), rtol=1e-5, atol=1e-6)


def test_in_blocks_and_handlers():
    np.testing.assert_allclose(ad.grad(in_blocks)(X), differences(in_blocks, X), atol=1e-5)


def test_in_the_frame_that_opens_a_tape():
    with ad.Tape() as tape:
        x = tape.watch(X)
        y = float(x[0]) * A[1].dot(x)
    np.testing.assert_allclose(tape.gradient(y, x), A[1] * X[0] + [A[1] @ X, 0, 0])


def test_a_compiled_value_is_a_float_and_is_not_recorded_again():
    f = ad.jit(lambda x: float(x.sum()) * math.exp(x[0]), strict=True)
    assert [f(X), f(2 * X)] == pytest.approx([2.8 * math.exp(0.3), 5.6 * math.exp(0.6)])
    assert type(f(X)) is float and "recording 2" not in f.explain()


def test_an_array_is_no_number():
    with pytest.raises(TypeError, match="dimensional|length-1"):
        ad.grad(lambda x: float(x))(X)


class Wrapper:
    def __init__(self, x):
        self.x = x

    def __float__(self):
        return float(self.x)


@pytest.mark.parametrize(
    "f",
    [
        lambda x: float(Wrapper(x[0])),
        lambda x: functools.partial(functools.reduce, TABLE["isclose"])(x) * x[0],
        lambda x: max(x, key=float),
        lambda x: x[0] if type(float(x[1])) is float else x[2],
        lambda x: x[0] if type(x[1].item()) is float else x[2],
        lambda x: float(x[0]).as_integer_ratio()[0] * x[1],
        lambda x: A.dot(x, X)[0],
        lambda x: complex(*x[:2]).real,
    ],
)
def test_what_cannot_be_followed_is_refused(f):
    with pytest.raises(ad.AutodiffError):
        ad.grad(f)(X)
    assert X.tolist() == [0.3, 0.8, 1.7]


def test_a_debugger_sees_every_line_and_is_refused_at_its_prompt():
    def f(x):
        y = float(x)
        z = float(y) * y
        return z

    def debugger(frame, event, argument):
        if frame.f_code is not f.__code__:
            return None
        events.append((event, frame.f_lineno - f.__code__.co_firstlineno))
        if event == "return":
            with pytest.raises(ad.AutodiffError):
                float(frame.f_locals["z"])
        return debugger

    events, before = [], sys.gettrace()
    sys.settrace(debugger)
    try:
        with ad.Tape() as tape:
            y = f(tape.watch(3.0))
        assert sys.gettrace() is debugger
    finally:
        sys.settrace(before)
    assert y == 9
    assert events == [("call", 0), ("line", 1), ("line", 2), ("line", 3), ("return", 3)]


def test_threads_convert_side_by_side():
    def f(x):
        return sum(float(x * k) for k in range(200))

    found = []
    threads = [threading.Thread(target=lambda: found.append(ad.grad(f)(1.0))) for _ in range(4)]
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    finally:
        sys.setswitchinterval(interval)
    assert found == [19900] * 4
    assert not hasattr(sys, "monitoring") or sys.monitoring.get_tool(4) is None
