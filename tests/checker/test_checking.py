"""What `check_gradients` passes and what it fails."""

import array
import dataclasses
import functools
import importlib
import math
import threading
import types

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

import autodiff as ad
from gradients.arrays import namespace

pytestmark = pytest.mark.filterwarnings("error")

X = np.array([0.3, -1.2, 2.0, 0.7])
PRECISIONS = pytest.mark.parametrize("dtype", [np.float64, np.float32])


def skewed(x, factor=1.01):
    """`x`, with its derivative multiplied by `factor`."""
    return ad.custom_gradient(lambda x: (x, lambda grad: grad * factor))(x)


def counted(f):
    def counting(*args):
        counting.calls += 1
        return f(*args)

    counting.calls = 0
    return counting


def relu_network(w, v):
    data = np.random.default_rng(0).normal(size=(16, len(w))).astype(w.dtype)
    return np.mean((np.maximum(data @ w, 0) @ v) ** 2)


SMOOTH = {
    "elementwise": (np.sin, X),
    "large offset": (lambda x: 1e8 + np.sum(np.sin(x)), X),
    "tiny output": (lambda x: 1e-30 * np.sum(np.sin(x)), X),
    "huge output": (lambda x: 1e30 * np.sum(np.sin(x)), X),
    "outputs of all sizes": (lambda x: np.sin(x) * np.array([1e-12, 1, 1e12, 1]), X),
    "inputs of all sizes": (lambda x: np.sum(np.log(x)), np.array([1e-20, 1, 1e20])),
    "small by chance": (lambda x: np.sum(np.exp(x)), np.array([1e-20, -1e-9])),
    "large argument": (np.sin, np.array([1e4, 3e5])),
    "fast wave": (lambda x: np.sum(np.sin(1000 * x)), X),
    "slope and ripple": (lambda x: x + 1e-3 * np.sin(1e3 * x), X),
    "narrow bump": (lambda x: np.exp(-(((x - 100) / 0.01) ** 2)), np.array([100.004])),
    "zeros": (lambda x: np.sum(np.exp(x) * X), np.zeros(4)),
    "steep at zero": (lambda x: np.tanh(1e4 * x), np.zeros(2)),
    "beside a pole": (lambda x: 1 / (1 - x), np.array([0.9999])),
    "beside an edge": (np.arcsin, np.array([0.99999, -0.99999])),
    "single precision inside": (lambda x: np.sum(np.sin(x.astype(np.float32))).astype(float), X),
    "mixed precision": (lambda x: np.sum(np.sin(x.astype(np.float32)) + 1e-3 * x), X),
    "absorbed steps": (lambda x: np.exp(x) - 1 + x, np.array([1e-20, 1e-15, 1.0])),
    "saturation": (lambda x: 1 - np.tanh(x), np.array([1.0, 18.5, 25.0])),
    "underflow": (lambda x: x * x, np.array([1e-200, 1.0])),
    "cancellation": (lambda x: np.sum((x + 1e3) ** 2 - 1e6 - 2e3 * x), X),
}


@PRECISIONS
@pytest.mark.parametrize("name", SMOOTH)
def test_passes_right_rules_and_fails_a_hundredth(name, dtype):
    f, x = SMOOTH[name]
    ad.check_gradients(f, x.astype(dtype))
    with pytest.raises(ad.GradientCheckError):
        ad.check_gradients(lambda x: skewed(f(x)), x.astype(dtype))


ROUGH = {
    "relu": (lambda x: np.maximum(x, 0), [0.0, 1e-9, -1e-9, 1e-14, 1e-300, 1.0]),
    "abs in a sum": (lambda x: np.sum(np.abs(x - 1)), [1.0, 1 + 1e-7, 1 - 1e-15, 3.0]),
    "ties": (np.max, [2.0, 2.0, 2.0, 1.0]),
    "middle of ties": (lambda x: np.sum(x) - np.max(x) - np.min(x), [0.0, 0.0, 0.0]),
    "sorted ties": (lambda x: x[np.argsort(x)] * np.arange(5), [1.0] * 5),
    "median of ones": (np.median, [1.0] * 5),
    "median of ties": (np.median, [0.0] * 9),
    "nested ties": (lambda x: np.minimum(np.maximum(x[0], x[1]), x[2:].min()), [1.0] * 5),
    "norm": (lambda x: np.sqrt(np.sum(x * x)), [0.0, 0.0]),
    "jump": (lambda x: np.floor(x) * x, [1.0, 2.5, 3 - 1e-9]),
    "sign": (lambda x: np.sign(x) + x, [0.0, 1e-12]),
    "root at its edge": (np.sqrt, [0.0, 1e-30, 4.0]),
    "shifted edge": (lambda x: np.sqrt(x - 1), [1.0, 1 + 1e-15, 1 + 1e-11]),
    "power at its edge": (lambda x: np.sum(x**1.5), [0.0, 0.0, 1.0]),
    "arcsin at both edges": (np.arcsin, [1.0, -1.0, 0.5]),
    "kink between zero and the steps": (lambda x: np.hypot(x, 1e-8), [1e-20, 1.0]),
    "branch": (lambda x: x[0] ** 2 if x[0] > 1 else 3 * x[0], [1.0]),
    "shape that changes": (lambda x: x[x > 0] ** 2, [0.0, 1.0, 1e-9]),
    "infinite entries": (lambda x: np.where(x > 0, x, -np.inf), [1.0, -1.0]),
    "missing data": (lambda x: np.sum(x[~np.isnan(x)] ** 2), [1.0, np.nan]),
}


@pytest.mark.parametrize(("order", "dtype"), [(1, np.float32), (2, np.float64)])
@pytest.mark.parametrize("name", ROUGH)
def test_kinks_and_edges(name, order, dtype):
    f, x = ROUGH[name]
    with np.errstate(all="ignore"):
        ad.check_gradients(f, np.array(x, dtype), order=order)
        with pytest.raises(ad.GradientCheckError):
            ad.check_gradients(lambda x: f(skewed(x)), np.array(x, dtype))


@PRECISIONS
@pytest.mark.parametrize(
    "f",
    [
        lambda x: np.sum(np.exp(x) / np.sum(np.exp(x))),
        lambda x: np.sum(np.exp(x) / np.sum(np.exp(x))) - 1,
        lambda x: np.sin(x) ** 2 + np.cos(x) ** 2,
        lambda x: np.sum((x - X.astype(x.dtype)) ** 2),
        lambda x: 3.0,
    ],
)
def test_a_derivative_of_zero(f, dtype):
    ad.check_gradients(f, X.astype(dtype))
    with pytest.raises(ad.GradientCheckError):
        ad.check_gradients(lambda x: f(x) + 0.01 * (skewed(x, 2) - x)[0], X.astype(dtype))


@settings(max_examples=25)
@given(
    hnp.arrays(st.sampled_from([np.float32, np.float64]), 3, elements=st.floats(-9, 9, width=32)),
    st.sampled_from(
        [
            lambda x: np.sum(np.abs(x) * np.tanh(x)) + np.max(x),
            lambda x: np.exp(x) / np.sum(np.exp(x)),
            lambda x: np.maximum(x[0] * x[1], x[2]) + np.sum(x),
        ]
    ),
)
@pytest.mark.filterwarnings("ignore:check_gradients")
def test_no_false_alarm_on_generated_inputs(x, f):
    ad.check_gradients(f, x)


def test_errors_that_cancel_in_a_sum():
    swapped = ad.custom_gradient(lambda x: (x * X, lambda grad: grad[::-1] * X))
    with pytest.raises(ad.GradientCheckError):
        ad.check_gradients(swapped, X)
    with pytest.raises(ad.GradientCheckError):
        ad.check_gradients(lambda x: np.sum(skewed(x, np.array([1.5, 0.5]))), np.ones(2))


@pytest.mark.parametrize("rule", [lambda g, x: 2 * x, lambda g, x: 2 * x * np.abs(g)])
def test_a_rule_that_misuses_its_gradient(rule):
    square = ad.custom_gradient(lambda x: (x * x, lambda grad: rule(grad, x)))
    with pytest.raises(ad.GradientCheckError):
        ad.check_gradients(square, 1.5, modes="reverse")


def test_a_rule_that_is_random():
    rng = np.random.default_rng(0)
    noisy = ad.custom_gradient(lambda x: (x, lambda grad: grad * rng.uniform(0, 2, 4)))
    with pytest.raises(ad.GradientCheckError, match="disagrees"):
        ad.check_gradients(noisy, X)


def test_a_derivative_that_is_wrong_at_one_point():
    with pytest.raises(ad.GradientCheckError):
        ad.check_gradients(lambda x: np.where(x == 0, 0.0, np.sin(x)), 0.0)
    with pytest.raises(ad.GradientCheckError, match="Cbrt gives NaN or infinity"):
        ad.check_gradients(lambda x: np.cbrt(x) ** 3 + x, 0.0)


def annuity(r):
    return np.where(r == 0, 10.0, (1 - (1 + r) ** -10) / r)


SHORTCUTS = {
    "where": (annuity, 0.0),
    "if": (lambda x: 1.0 if ad.stop_gradient(x) == 0 else (np.exp(x) - 1) / x, 0.0),
    "two signs": (lambda x: np.where((x > 0) | (x < 0), (1 - np.cos(x)) / x, 0), 0.0),
    "away from zero": (lambda p: np.where(p == 1, np.log(3), (3 ** (1 - p) - 1) / (1 - p)), 1.0),
    "equal entries": (
        lambda x: np.where(x[0] == x[1], x[0], (x[0] - x[1]) / np.log(x[0] / x[1])),
        [2.0, 2.0],
    ),
    "beside a kink": (lambda x: annuity(x[0]) + np.abs(x[1]), [0.0, 0.0]),
    "of kinks": (lambda x: ad.nn.relu(x[0]) - ad.nn.relu(-x[0]) + np.abs(x[1]), [0.0, 0.0]),
    "among many": (lambda r: np.sum(annuity(r)), np.arange(400) / 400),
}


@PRECISIONS
@pytest.mark.parametrize("name", SHORTCUTS)
def test_a_shortcut_at_one_point(name, dtype):
    f, x = SHORTCUTS[name]
    with np.errstate(all="ignore"):
        with pytest.raises(ad.GradientCheckError):
            ad.check_gradients(f, np.array(x, dtype))
        ad.check_gradients(f, (x + 0.1 * np.arange(1, np.size(x) + 1).reshape(np.shape(x))))


def test_a_shortcut_that_has_the_right_slope():
    f = lambda r: np.where(r == 0, 10 - 55 * r, annuity(r))
    with np.errstate(all="ignore"):
        ad.check_gradients(f, np.array([0.0, 0.1]))


@PRECISIONS
@pytest.mark.parametrize("reduce", [np.sum, np.copy])
def test_one_wrong_entry_among_many(reduce, dtype):
    x = np.random.default_rng(0).normal(size=(100, 200)).astype(dtype)
    factor = np.ones_like(x)
    x[71, 123], factor[71, 123] = 1e-7, 1.01
    with pytest.raises(ad.GradientCheckError, match=r"args\[0\]\[71, 123\] .* ratio 1.01"):
        ad.check_gradients(lambda x: reduce(np.sin(skewed(x, factor))), x)


@PRECISIONS
def test_a_million_parameters_in_under_a_hundred_calls(dtype):
    rng = np.random.default_rng(0)
    w, v = (rng.normal(size=shape).astype(dtype) / 30 for shape in [(1000, 1000), (1000,)])
    right = counted(relu_network)
    ad.check_gradients(right, w, v)
    assert right.calls < 100


def test_a_wrong_rule_in_a_large_network_on_its_kinks():
    w, v = np.random.default_rng(0).normal(size=(30, 30)), np.linspace(1, 2, 30)
    w[:, ::2] = 0
    ad.check_gradients(relu_network, w, v)
    with pytest.raises(ad.GradientCheckError, match="just beside"):
        ad.check_gradients(lambda w, v: relu_network(skewed(w), v), w, v)


def test_exhaustive_chooses_the_method():
    calls = []
    for exhaustive in (False, True):
        f = counted(lambda x: np.sum(np.sin(x)))
        ad.check_gradients(f, np.linspace(1, 2, 50), exhaustive=exhaustive)
        calls.append(f.calls)
    assert calls[0] < 100 < calls[1]


@pytest.mark.parametrize("dtype", [np.complex128, np.complex64])
def test_complex_values(dtype):
    z = np.array([1 + 2j, -0.5j, -2], dtype)
    ad.check_gradients(lambda z: (np.abs(z) ** 2, np.exp(z), np.log(z)), z, order=2)
    conjugated = ad.custom_gradient(lambda z: (z, lambda grad: np.conj(grad)))
    with pytest.raises(ad.GradientCheckError, match=r"\.imag"):
        ad.check_gradients(conjugated, z)


@dataclasses.dataclass
class Layer:
    weights: np.ndarray
    name: str


def test_nestings_with_leaves_that_are_held_fixed():
    def f(params, labels, power, activation, nothing):
        y = activation(params["layers"][0].weights * params["gain"])[labels] ** power
        return {"y": y, "best": np.argmax(y), "note": "text", "gain": (params["gain"], nothing)}

    args = {"layers": [Layer(X, "first")], "gain": 1.5, "steps": 3}, np.array([2, 0]), 2
    ad.check_gradients(f, *args, np.tanh, None, order=2)
    place = r"result\['y'\]\[0\] +args\[0\]\['layers'\]\[0\]\.weights\[2\]"
    with pytest.raises(ad.GradientCheckError, match=place):
        ad.check_gradients(f, *args, lambda x: skewed(np.tanh(x)), None)


class Slotted:
    __slots__ = ("gain", "owner")


class Model:
    def __init__(self):
        self.layers, self.head = [types.SimpleNamespace(w=X.copy())], Slotted()
        self.head.gain, self.head.owner, self.lock = 1.5, self, threading.Lock()

    def __call__(self, wrong):
        w, gain = self.layers[0].w, self.head.owner.head.gain
        return np.sin(skewed(w) if wrong == "w" else w) * (
            skewed(gain) if wrong == "gain" else gain
        )


@pytest.mark.parametrize("wrap", [lambda m: m, lambda m: m.__call__, functools.partial])
def test_numbers_inside_an_object_are_checked(wrap):
    f, model = lambda model, wrong: model(wrong), Model()
    ad.check_gradients(f, wrap(model), None, order=2)
    for wrong, place in [("w", r"\.layers\[0\]\.w\[\d\]"), ("gain", r"\.head\.gain")]:
        with pytest.raises(ad.GradientCheckError, match=place):
            ad.check_gradients(f, wrap(model), wrong)
    assert type(model.head.gain) is float and np.array_equal(model.layers[0].w, X)


@pytest.mark.parametrize("held", [{1.5}, np.array([1.5], object), np.zeros(1, [("a", float)])])
def test_numbers_that_cannot_be_varied_are_not_passed_over(held):
    f = lambda x, held, rng: np.sin(x)
    with pytest.raises(ad.AutodiffError, match=r"(?s)args\[1\].*argnums"):
        ad.check_gradients(f, X, held, None)
    ad.check_gradients(f, X, held, np.random.default_rng(0), argnums=(0, 2))


def test_argnums_holds_other_floats_fixed():
    f = lambda w, data: w * ad.stop_gradient(data)
    ad.check_gradients(f, X, X, argnums=0)
    with pytest.raises(ad.GradientCheckError):
        ad.check_gradients(f, X, X, argnums=-1)


def test_arguments_never_change():
    def f(x, counts):
        x *= 2
        counts += 1
        return np.sum(x * x * counts)

    x, counts = X.copy(), np.arange(4)
    ad.check_gradients(f, x, counts, order=2)
    assert np.array_equal(x, X) and np.array_equal(counts, np.arange(4))


def test_a_positive_argument_stays_positive():
    def f(x, tolerance):
        assert tolerance > 0 or pytest.fail("a loop would never end")
        return x * x

    ad.check_gradients(f, 2.0, 1e-8)


@pytest.mark.parametrize(
    "draw", [lambda r: r.normal(), lambda r: 1e-9 * r.normal(), lambda r: r.random() < 0.2]
)
def test_a_random_function_is_called_random(draw):
    rng = np.random.default_rng(1)
    with pytest.raises(ad.GradientCheckError, match="is random") as caught:
        ad.check_gradients(lambda x: np.sum(x * x) * (1 + draw(rng)), X)
    assert "wrong" not in caught.value.problem


def test_an_opaque_primitive_passes_unless_forward_mode_is_asked_for():
    registry = ad.default_registry.copy()
    sine = ad.primitive("Sine")(lambda x: np.array([math.sin(v) for v in x]))
    registry.register("Sine")(
        lambda op, grad: (
            np.array([g * math.cos(v) for g, v in zip(array.array("d", grad), op.inputs[0])]),
        )
    )
    ad.check_gradients(sine, X, registry=registry)
    with pytest.raises(ad.AutodiffError, match="register_jvp"):
        ad.check_gradients(sine, X, registry=registry, modes=("rev", "fwd"))


@pytest.mark.parametrize("size", [4, 2000])
def test_code_that_takes_only_single_precision(size):
    def kernel(x):
        if x.dtype != np.float32:
            raise TypeError("float32 only")
        return np.sum(np.sin(x))

    def check(factor):
        f = ad.custom_gradient(lambda x: (kernel(x), lambda grad: factor * grad * np.cos(x)))
        ad.check_gradients(f, np.linspace(-1, 2, size, dtype=np.float32))

    check(1.0)
    with pytest.raises(ad.GradientCheckError):
        check(1.01)


def test_a_rule_that_is_wrong_only_in_single_precision():
    f = lambda x: np.sum(np.sin(skewed(x, 1.01 if x.dtype == np.float32 else 1.0)))
    with pytest.raises(ad.GradientCheckError):
        ad.check_gradients(f, X.astype(np.float32))


def test_orders():
    cube = ad.custom_gradient(lambda x: (x**3, lambda g: g * 3 * x * ad.stop_gradient(x)))
    ad.check_gradients(cube, X)
    with pytest.raises(ad.GradientCheckError, match="order 2"):
        ad.check_gradients(cube, X, order=2)
    ad.check_gradients(lambda x: np.tanh(x) * x, 0.7, order=3)


def test_warns_if_noise_hides_the_slope():
    with pytest.warns(RuntimeWarning, match="could not have seen"):
        ad.check_gradients(lambda x: 1e18 + np.sum(np.sin(x)), X)


def test_a_result_that_is_not_finite():
    with pytest.raises(ad.GradientCheckError, match="NaN or infinite"):
        ad.check_gradients(lambda x: np.sum(x * np.nan), X)


@pytest.mark.parametrize(
    ("args", "options"),
    [((3,), {}), ((X,), {"order": 0}), ((X,), {"modes": "both"}), ((X,), {"argnums": 1})],
)
def test_bad_arguments(args, options):
    with pytest.raises(TypeError, match="Fix"):
        ad.check_gradients(np.sin, *args, **options)


@pytest.mark.parametrize("library", ["strictarray", pytest.param("cupy", marks=pytest.mark.gpu)])
def test_on_a_device(library):
    xp = importlib.import_module(library)
    x, weights = xp.asarray(X), xp.asarray(X[::-1].astype(np.float32))

    def f(x, weights):
        assert namespace(x) is namespace(weights) is xp
        return np.sin(x) * weights

    ad.check_gradients(f, x, weights, order=2)
    with pytest.raises(ad.GradientCheckError, match="is wrong"):
        ad.check_gradients(lambda x: f(skewed(x), weights), x)
    found = ad.numeric_gradient(f)(x, weights)
    np.testing.assert_allclose(xp.asnumpy(found), np.cos(X) * X[::-1], rtol=1e-6)
