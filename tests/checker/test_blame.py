"""A failed check names the op whose rule is wrong, and the line that called it."""

import pickle
import runpy
import traceback
from pathlib import Path

import numpy as np
import pytest
import samples

import autodiff as ad

X = np.array([0.3, -1.2, 2.0, 0.7])
MEASURE = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "checker.py"))
QUICK = ["Add", "Pow", "Exp", "Where", "MatMul", "Sum", "Max", "Index", "Update", "Slogdet"]


def failure(f, *args, **options):
    with pytest.raises(ad.GradientCheckError) as caught:
        ad.check_gradients(f, *args, **options)
    return caught.value


def model(layer):
    def f(x):
        hidden = np.tanh(x) * x
        hidden = layer(hidden)
        return np.sum(np.sin(hidden))

    return f


def assert_blames(error, name, source="hidden = layer(hidden)"):
    assert MEASURE["is_named"](error, name), error
    assert error.line.endswith(source)


@pytest.mark.parametrize("precision", MEASURE["PRECISIONS"])
@pytest.mark.parametrize("name", QUICK)
def test_a_built_in_rule_made_wrong(name, precision):
    sample, complaint = samples.table()[name][0], MEASURE["complaint"]
    assert complaint(sample, precision) is None
    error = complaint(sample, precision, registry=MEASURE["one_percent_wrong"](name))
    assert MEASURE["is_named"](error, name), error


def test_a_fault_in_the_built_in_rule_itself(monkeypatch):
    from gradients import OPS

    monkeypatch.setattr(OPS["Exp"], "vjps", (lambda inputs, y, attrs, g, like: 1.01 * g * y,))
    assert_blames(failure(model(np.exp), X), "Exp")


def test_a_primitive_with_two_outputs():
    registry = ad.default_registry.copy()
    both = ad.primitive("Both")(lambda x, *, gain: (gain * x, x * x))
    registry.register("Both")(lambda op, g: (g[0] * op.attrs["gain"] + g[1] * op.inputs[0],))
    layer = lambda x: np.add(*both(x, gain=2.0))
    assert_blames(failure(model(layer), X, registry=registry), "Both", "gain=2.0))")


@ad.custom_gradient
def softplus(x):
    return np.log1p(np.exp(x)), lambda grad: grad / (1 + np.exp(x))


@pytest.mark.parametrize("size", [4, 5000])
@pytest.mark.parametrize("wrap", [lambda f: f, ad.checkpoint, ad.jit])
def test_a_custom_gradient(wrap, size):
    assert_blames(failure(wrap(model(softplus)), np.linspace(-1, 2, size)), "softplus")


def test_under_vmap():
    assert_blames(failure(ad.vmap(model(softplus)), X.reshape(2, 2)), "softplus")


def test_a_rule_for_a_step():
    registry = ad.default_registry.copy()
    registry.register("Floor", override=True)(lambda op, grad: (grad,))
    assert_blames(failure(model(np.floor), X, registry=registry), "Floor")


def test_a_wrong_forward_rule():
    registry = ad.default_registry.copy()
    cube = ad.primitive("Cube")(lambda x: x**3)
    registry.register("Cube")(lambda op, grad: (3 * grad * op.inputs[0] ** 2,))
    registry.register_jvp("Cube")(lambda op, tangents: 3 * tangents[0] * op.inputs[0])
    ad.check_gradients(model(cube), X, registry=registry, modes="reverse")
    error = failure(model(cube), X, registry=registry)
    assert_blames(error, "Cube")
    assert "forward rule" in error.fix


def test_a_stopped_gradient_is_not_blamed_on_a_rule():
    error = failure(model(lambda x: x * ad.stop_gradient(x)), X)
    assert "An input of Mul changes with the arguments, but carries no derivative" in str(error)
    assert "is wrong" not in str(error)


def test_a_wrong_second_derivative_points_into_the_rule():
    @ad.custom_gradient
    def exp(x):
        y = np.exp(ad.stop_gradient(x))

        def rule(grad):
            return grad * y

        return y, rule

    assert failure(model(exp), X, order=2).line.endswith("return grad * y")


def test_the_error_is_an_assertion_without_the_engines_frames():
    error = failure(model(softplus), X)
    assert isinstance(error, AssertionError) and isinstance(error, ad.AutodiffError)
    assert str(pickle.loads(pickle.dumps(error))) == str(error)
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    shown = [f.f_code.co_filename for f in frames if not f.f_locals.get("__tracebackhide__")]
    assert shown == [__file__]


@pytest.mark.parametrize(
    "bend",
    [np.abs, lambda g: np.where(g > 0, g, 0), lambda g: np.clip(g, -1, 1), lambda g: g / g.max()],
)
def test_a_rule_that_is_not_linear(bend):
    @ad.custom_gradient
    def square(x):
        return x * x, lambda g: 2 * x * bend(g)

    with pytest.raises(ad.GradientCheckError, match="rule of square is wrong: it is not linear"):
        ad.check_gradients(square, np.array([0.5, -1.0, 2.0]))


def test_a_rule_that_overwrites_what_it_saved():
    @ad.custom_gradient
    def square(x):
        saved = 2 * x
        return x * x, lambda g: np.multiply(saved, g, out=saved)

    with pytest.raises(ad.GradientCheckError, match="rule of square is wrong: a second call"):
        ad.check_gradients(lambda x: np.sum(square(x)), np.array([0.5, -1.0, 2.0]))


def test_a_rule_whose_buffer_a_later_call_overwrites():
    saved = np.empty(2)

    @ad.custom_gradient
    def square(x):
        saved[:] = 2 * x
        return x * x, lambda g: saved * g

    with pytest.raises(ad.GradientCheckError, match="rule of square is wrong"):
        ad.check_gradients(lambda x: square(square(x)), np.array([0.5, 2.0]))
