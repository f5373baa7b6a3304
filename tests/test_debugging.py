"""`debug_nans` names the first operation whose NaN or infinity reaches the result."""

import importlib
import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autodiff as ad

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

X = np.array([-1.0, 0.0, 2.0])


def with_tape(f):
    def gradient(x):
        with ad.Tape() as tape:
            x = tape.watch(x)
            y = f(x)
        return tape.gradient(y, x)

    return gradient


DERIVATIVES = {
    "tape": with_tape,
    "value_and_grad": ad.value_and_grad,
    "grad": ad.grad,
    "vjp": lambda f: lambda x: ad.vjp(f, x)[1](1.0),
    "jvp": lambda f: lambda x: ad.jvp(f, (x,), (np.ones_like(x),)),
    "jacobian": ad.jacobian,
    "hessian": ad.hessian,
    "hvp": lambda f: lambda x: ad.hvp(f, (x,), (np.ones_like(x),)),
    "vmap": lambda f: lambda x: ad.vmap(ad.grad(f))(np.stack([x, x])),
    "jit": lambda f: ad.jit(ad.grad(f), strict=True),
    "checkpoint": lambda f: ad.grad(ad.checkpoint(f)),
}
every_derivative = pytest.mark.parametrize("derivative", DERIVATIVES.values(), ids=DERIVATIVES)


def stopped(f, *args):
    with pytest.raises(FloatingPointError) as caught, ad.debug_nans():
        f(*args)
    assert isinstance(caught.value, ad.AutodiffError)
    return caught.value


def forward_fault(x):
    discarded = np.where(x > 0, np.log(x), 0)
    root = np.sqrt(x - 1)
    return np.sum(np.sin(discarded + root) / (x - 2))


@pytest.mark.parametrize("derivative", [*DERIVATIVES.values(), ad.jit], ids=[*DERIVATIVES, "bare"])
def test_the_first_forward_fault_that_is_not_discarded(derivative):
    error = stopped(derivative(forward_fault), X)
    assert error.problem.startswith("Sqrt gave NaN") and "Sqrt(-2) = nan" in error.problem
    assert error.line.endswith("root = np.sqrt(x - 1)")


def backward_fault(x):
    discarded = np.where(x > 0, np.sqrt(x), 0)
    length = np.sqrt(x * (x - 1))
    return np.sum(np.sin(discarded + length))


@every_derivative
def test_a_backward_fault_shows_the_forward_line(derivative):
    error = stopped(derivative(backward_fault), X)
    assert error.problem.startswith("The derivative of Sqrt gave")
    assert error.line.endswith("length = np.sqrt(x * (x - 1))")


def test_a_fault_at_second_order_only():
    def f(x):
        y = np.abs(x) ** 1.5
        return np.sum(y)

    for second in (ad.hessian(f), ad.grad(lambda x: np.sum(ad.grad(f)(x)))):
        assert stopped(second, X).line.endswith("y = np.abs(x) ** 1.5")


def harmless(x):
    logits = np.where(x >= 0, x, -np.inf)
    y = np.log(x)
    y[:2] = 1.0
    return np.log(np.sum(np.exp(logits))) + np.sum(y) + np.sum(1 / (1 + np.exp(800 * x)))


@every_derivative
def test_discarded_entries_change_nothing(derivative):
    f = lambda x: harmless(x) if derivative in (ad.grad, with_tape) else np.sum(np.log(x)[2:] ** 2)
    want = derivative(f)(X)
    with ad.debug_nans():
        got = derivative(f)(X)
    for a, b in zip(*(x if isinstance(x, tuple) else (x,) for x in (got, want)), strict=True):
        assert type(a) is type(b)
        assert_allclose(a, b)


def test_entries_of_one_array_are_told_apart():
    def f(x):
        y = np.log(x)
        y = y / np.array([1.0, 1.0, 0.0])
        return np.sum(np.sin(np.concatenate([y, y]) * 2)[2::3])

    assert stopped(ad.grad(f), X).problem.startswith("Div gave")


def test_a_loss_that_is_nan_with_a_finite_gradient():
    f = lambda x: np.sum(np.log(x))
    for derivative in (with_tape, ad.value_and_grad, ad.grad):
        assert "Log(-1) = nan" in stopped(derivative(f), np.array([-1.0])).problem


def test_arguments_and_constants():
    data = np.array([1.0, np.nan, 1.0])
    assert "An argument held" in stopped(ad.grad(lambda x: np.sum(x * x)), data).problem
    assert "Mul was given" in stopped(ad.grad(lambda x: np.sum(x * data)), X).problem
    with ad.debug_nans():
        assert ad.grad(lambda x: np.sum(x[::2] ** 2))(data).tolist() == [2, 0, 2]


def test_users_rules_get_plain_arrays():
    def compiled(function, *arrays):
        assert all(type(x) is np.ndarray for x in arrays)
        return function(*arrays)

    @ad.custom_gradient
    def root(x):
        y = compiled(np.sqrt, x)
        return y, lambda grad: compiled(np.divide, grad, 2 * y)

    def f(x):
        y = root(x)
        return np.sum(np.sin(y))

    assert stopped(ad.grad(f), X).problem.startswith("root gave")
    error = stopped(ad.grad(f), np.abs(X))
    assert error.problem.startswith("The derivative of root gave")
    assert error.line.endswith("y = root(x)")


def test_a_compiled_function_is_examined_and_still_writes():
    @ad.jit
    def step(x):
        x -= 1
        return np.log(x)

    x = np.array([4.5])
    step(x), step(x)
    with ad.debug_nans():
        step(x), step(x)
    assert "Log(-0.5)" in stopped(step, x).problem
    assert x.tolist() == [-0.5]


def test_it_ends_with_its_block_and_stays_in_its_thread():
    f, found = ad.grad(lambda x: np.sum(np.sqrt(x))), []
    with ad.debug_nans():
        thread = threading.Thread(target=lambda: found.append(f(X)))
        thread.start()
        thread.join()
    stopped(f, X)
    assert np.isnan(found[0][0]) and np.isnan(f(X)[0])


def test_the_checker_runs_inside_it():
    with ad.debug_nans():
        ad.check_gradients(lambda x: np.sum(np.sqrt(x - 1)), np.array([1.01, 2.0]), order=2)
        with pytest.raises(ad.GradientCheckError):
            ad.check_gradients(lambda x: x * ad.stop_gradient(x), X)


@pytest.mark.parametrize("library", ["strictarray", pytest.param("cupy", marks=pytest.mark.gpu)])
def test_on_a_device(library):
    x = importlib.import_module(library).asarray(X)
    assert "Sqrt(-2) = nan" in stopped(ad.grad(forward_fault), x).problem
    assert stopped(ad.grad(backward_fault), x).line.endswith("length = np.sqrt(x * (x - 1))")
