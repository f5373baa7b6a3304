import sys
from types import SimpleNamespace

import numpy as np
import pytest

import autodiff as ad

X = np.array([0.5, 1.5, 2.0])
PLAIN = np.array([[1.0, 2.0, 3.0], [4.0, np.nan, 6.0], [7.0, 8.0, 10.0]])

WRITES = [
    "a += x",
    "a -= x[0]",
    "a *= x",
    "a /= x",
    "a **= x",
    "a[0, 1] = x[0]",
    "a[0][1] = x[0]",
    "a.flat[::4] += x",
    "a.T[0] = x",
    "a.reshape(-1)[::4] = x",
    "np.fill_diagonal(a, x)",
    "np.add.at(a, [0, 0], x)",
    "np.multiply(a, x, out=a)",
    "np.copyto(a, x, where=a > 2)",
    "np.cumsum(a * x, axis=0, out=a)",
    "a[1:] = x",
    "a[...] = x",
    "a[::-1, 0] += x",
    "a[0, 0] *= x[2]",
    "a[2] = [x[1], 5.0, x[0]]",
    "a[[0, 0, 2], 1] = x",
    "a[a > 5] = x[1]",
    "a[2][x > 1] = x[1:]",
    "a[0, :2], a[2, 2] = x[1:], x[0]",
]


def function(*lines):
    namespace = {"np": np, "PLAIN": PLAIN, "SimpleNamespace": SimpleNamespace}
    exec("def f(x):\n    " + "\n    ".join(lines), namespace)
    return namespace["f"]


def assert_as_numpy(f):
    value, tangent = ad.jvp(f, (X,), (X,))
    assert value.dtype == f(X).dtype
    np.testing.assert_allclose(value, f(X), rtol=1e-6)
    slope = np.nan_to_num(f(X * 1.001) - f(X * 0.999)) / 0.002
    np.testing.assert_allclose(np.where(np.isnan(value), 0, tangent), slope, rtol=5e-3, atol=1e-3)


@pytest.mark.parametrize("write", WRITES)
@pytest.mark.parametrize("dtype", ["float64", "float32", "complex128"])
def test_a_local_array_is_written(write, dtype):
    assert_as_numpy(function(f"a = PLAIN.astype('{dtype}')", write, "return a"))


@pytest.mark.parametrize("write", ["a *= x", "a[1:] = x", "a[0, 1] -= x[1]"])
@pytest.mark.parametrize("helper", ["def step(a):", "def step(_):\n        nonlocal a"])
def test_every_variable_that_holds_it_sees_the_write(write, helper):
    lines = ("a = alias = 2 * PLAIN", helper, f"    {write}", "step(a)", "return a + alias")
    assert_as_numpy(function(*lines))


@pytest.mark.parametrize("write", ["o.a += x", "o.a[1:] = x", "o.a[0, 1] -= x[1]"])
def test_an_attribute_is_written(write):
    assert_as_numpy(function("o = SimpleNamespace(a=2 * PLAIN)", write, "return o.a"))


@pytest.mark.parametrize("write", WRITES)
@pytest.mark.parametrize("other", ["a[1:]", "[a]"])
def test_an_array_with_another_holder_is_refused_and_unharmed(write, other):
    f = function(
        "a = PLAIN.copy()",
        f"other = {other}",
        "try:",
        f"    {write}",
        "    other = None",
        "finally:",
        "    assert np.array_equal(a, PLAIN, equal_nan=True)",
    )
    with pytest.raises(ad.AutodiffError, match=r"plain array(.|\n)*<string>:5"):
        ad.jvp(f, (X,), (X,))


def test_a_buffer_made_before_the_call_is_refused():
    buffer = np.zeros(3)

    def store(x):
        buffer[0] = x[0]

    def add(x):
        nonlocal buffer
        buffer += x

    for f, line in ((store, r"buffer\[0\] = x"), (add, r"buffer \+= x")):
        with pytest.raises(ad.AutodiffError, match=line + r"(.|\n)*np.zeros"):
            ad.grad(f)(X)
    assert type(buffer) is np.ndarray and not buffer.any()


def test_a_failed_write_raises_numpys_error():
    with pytest.raises(ValueError, match="broadcast"):
        ad.grad(function("a = PLAIN.copy()", "a[0, :2] = x"))(X)


def test_a_debugger_goes_on_tracing():
    f, lines, before = (
        function("a = PLAIN.copy()", "a[0] = x", "return a[0, 0]"),
        [],
        sys.gettrace(),
    )

    def debugger(frame, event, _):
        if frame.f_code is f.__code__ and event == "line":
            lines.append(frame.f_lineno)
        return debugger

    sys.settrace(debugger)
    try:
        gradient = ad.grad(f)(X)
        assert sys.gettrace() is debugger
    finally:
        sys.settrace(before)
    assert gradient.tolist() == [1, 0, 0] and lines == [2, 3, 4]


def test_a_call_writes_to_an_attribute_but_not_to_what_is_shared():
    def f(x, shares):
        holder = SimpleNamespace(a=0 * X * X[:, None])
        others = [holder.a] * shares
        np.fill_diagonal(holder.a, x)
        return np.sum(holder.a**2) + len(others)

    assert np.array_equal(ad.grad(f)(X, False), 2 * X)
    with pytest.raises(ad.AutodiffError, match="fill_diagonal"):
        ad.grad(f)(X, True)
