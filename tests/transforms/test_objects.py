"""Objects and dataclasses as the arguments and results of transforms."""

import collections
import dataclasses
import functools
import types
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import autodiff as ad

W, X = np.array([0.5, -1.0, 2.0]), np.array([1.0, 2.0, 3.0])


class Plain:
    def __init__(self, w, gain, power=2, name="first"):
        self.w, self.gain, self.power, self.name = w, gain, power, name


class Slotted:
    __slots__ = ("__weakref__", "gain", "name", "power", "unset", "w")
    __init__ = Plain.__init__


class Guarded:
    """As attrs makes a frozen class."""

    __slots__ = ("gain", "name", "power", "w")

    def __init__(self, w, gain):
        for key, value in vars(Plain(w, gain)).items():
            object.__setattr__(self, key, value)

    def __setattr__(self, key, value):
        raise AttributeError("frozen")


@dataclasses.dataclass(frozen=True, slots=True)
class Frozen:
    w: np.ndarray
    gain: float
    power: int = 2
    name: str = "first"

    def __post_init__(self):
        assert type(self.gain) is float


@dataclasses.dataclass
class Completed:
    w: np.ndarray
    gain: float

    def __post_init__(self):
        self.power, self.name = 2, "first"


class Bunch(dict):
    def __init__(self, w, gain):
        super().__init__(vars(Plain(w, gain)))
        self.__dict__ = self


def namespace(w, gain):
    return types.SimpleNamespace(**vars(Plain(w, gain)))


KINDS = [Plain, Slotted, Guarded, Frozen, Completed, Bunch, namespace]


def loss(model, x=X):
    return model.gain * np.sum(x * model.w**model.power) * len(model.name) / 5


def by_tape(model):
    with ad.Tape() as tape:
        model = tape.watch(model)
        y = loss(model)
    return tape.gradient(y, model)


def tapes_jacobian(model):
    with ad.Tape() as tape:
        model = tape.watch(model)
        y = loss(model)
    return tape.jacobian(y, model)


GRADIENTS = {
    "grad": ad.grad(loss),
    "vjp": lambda model: ad.vjp(loss, model)[1](1.0)[0],
    "reverse": ad.jacobian(loss, mode="reverse"),
    "forward": ad.jacobian(loss, mode="forward"),
    "checkpoint": ad.grad(ad.checkpoint(loss)),
    "differences": ad.numeric_gradient(loss),
    "tape": by_tape,
    "tape's jacobian": tapes_jacobian,
}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("gradient", GRADIENTS.values(), ids=GRADIENTS)
def test_the_gradient_is_an_object_of_the_same_class(kind, gradient):
    model = kind(w := W.copy(), 1.5)
    found = gradient(model)
    assert type(found) is type(model) and found.power is None and found.name is None
    assert_allclose([*found.w, found.gain], [*(3 * X * W), X @ W**2], rtol=1e-8)
    assert model.w is w and type(model.gain) is float and (w == W).all()


@pytest.mark.parametrize("kind", KINDS)
def test_directions_and_second_derivatives(kind):
    model = kind(W, 1.5)
    along = ad.tree.map(np.ones_like, model)
    assert_allclose(ad.jvp(loss, (model,), (along,))[1], 3 * X @ W + X @ W**2)
    curvature = ad.hessian(loss)(model)
    assert_allclose(curvature.w.w, np.diag(3 * X))
    assert_allclose(curvature.gain.w, 2 * X * W)
    assert curvature.power is None and curvature.w.power is None
    assert_allclose(ad.hvp(loss, (model,), (along,)).w, 3 * X + 2 * X * W)
    ad.check_gradients(loss, model, order=2)


def test_a_sparse_hessian_has_the_order_of_ravel():
    pytest.importorskip("scipy")
    vector, unravel = ad.tree.ravel(model := Plain(W, 1.5))
    dense = ad.hessian(lambda v: loss(unravel(v)))(vector)
    assert_allclose(ad.sparse_hessian(loss)(model).toarray(), dense)


def test_objects_as_results():
    step = lambda model: Plain(model.w * model.gain, 1.0, name="next")
    result, tangent = ad.jvp(step, (Plain(W, 1.5),), (Plain(X, 0.0),))
    assert (result.name, tangent.name) == ("next", None)
    assert_allclose([result.w, tangent.w], [1.5 * W, 1.5 * X])
    (back,) = ad.vjp(step, Plain(W, 1.5))[1](Plain(X, 0.0))
    assert_allclose([*back.w, back.gain], [*(1.5 * X), X @ W])
    other = Plain(X, 1.0)
    _, aux = ad.grad(lambda m: (loss(m), [step(m), other]), has_aux=True)(Plain(W, 1.5))
    assert type(aux[0].w) is np.ndarray and aux[1] is other
    assert ad.grad(lambda m: loss(ad.stop_gradient(m)) + m.gain)(Plain(W, 1.5)).gain == 1


def test_vmap_over_an_ensemble_and_over_examples():
    stack = np.stack([W, 2 * W])
    assert_allclose(ad.vmap(loss)(Plain(stack, 1.5)), [loss(Plain(w, 1.5)) for w in stack])
    some = ad.vmap(loss, (Plain(None, 0, None, None),))(Plain(W, X))
    assert_allclose(some, X * loss(Plain(W, 1.0)))
    each = ad.vmap(ad.grad(loss), (None, 0))(Plain(W, 1.5), stack)
    assert each.power is None
    assert_allclose(each.w, 3 * stack * W)


def test_while_loop_and_custom_gradient_take_objects():
    def halved(gain):
        body = lambda m: Plain(m.w, m.gain / 2, m.power + 1)
        return ad.while_loop(lambda m: m.gain > 1, body, Plain(W, gain, 0)).gain

    assert_allclose(ad.vmap(ad.grad(halved))(np.array([0.5, 3.0])), [1, 0.25])
    steep = ad.custom_gradient(lambda m: (loss(m), lambda g: Plain(7 * g * X, None)))
    found = ad.grad(steep)(Plain(W, 1.5))
    assert_allclose([*found.w, found.gain], [*(7 * X), 0])


@pytest.mark.parametrize("wrap", [lambda f: f, functools.partial(ad.jit, strict=True)])
def test_scan_over_a_stack_of_layers(wrap):
    step = lambda h, layer: (h * layer.w**layer.power, types.SimpleNamespace(h=h))
    found = wrap(ad.grad(lambda layers: ad.scan(step, 1.0, layers)[1].h[-1]))(
        Plain(np.ones(30), 1.0)
    )
    assert_allclose(found.w, [2] * 29 + [0])


@pytest.mark.parametrize("kind", KINDS)
def test_under_jit(kind):
    compiled = ad.jit(ad.grad(loss), strict=True)
    for gain in (1.0, 2.0, 3.0):
        found = compiled(model := kind(W * gain, gain))
        assert type(found) is type(model) and found.power is None
        assert_allclose([*found.w, found.gain], [*(2 * gain**2 * X * W), X @ model.w**2])
    assert "3 call(s)" in compiled.explain()


def test_an_implicit_root_of_an_objects_parameters():
    root = ad.implicit_root(lambda x, m: x**m.power - m.gain, lambda m: m.gain ** (1 / m.power))
    compiled = ad.jit(ad.grad(root), strict=True)
    assert_allclose([compiled(Plain(W, gain)).gain for gain in (4.0, 16.0)], [1 / 4, 1 / 8])


def test_tied_weights_are_one_parameter():
    first, second = Plain(W, 1.0), Plain(W, 1.0, 3)
    f = lambda layers: sum(map(loss, layers))
    found = ad.grad(f)([first, second, first])
    assert found[0] is found[2] and found[0].w is found[1].w
    assert_allclose(found[0].w, 4 * X * W + 3 * X * W**2)
    assert_allclose([found[0].gain, found[1].gain], [2 * X @ W**2, X @ W**3])
    stepped = ad.tree.map(np.subtract, [first, second, first], found)
    assert stepped[0].w is stepped[1].w
    ad.check_gradients(f, [first, second, first], order=2)
    with pytest.raises(ad.AutodiffError, match="one array"):
        ad.jvp(f, ([first, second],), ([Plain(X, 0.0), Plain(2 * X, 0.0)],))


def test_the_fields_of_a_dataclass_count_separately_as_those_of_a_tuple_do():
    found = ad.grad(lambda pair: loss(pair[0]) + 2 * loss(pair[1]))([Frozen(W, 1.0)] * 2)
    assert_allclose([found[0].w, found[1].w], [2 * X * W, 4 * X * W])


@pytest.mark.parametrize("kind", [Plain, Completed])
def test_a_long_ring_of_objects(kind):
    ring = [kind(W + i, 1.0) for i in range(1200)]
    for node, following in zip(ring, ring[1:] + ring[:1]):
        node.next, node.all = following, (ring[0],)
    found = ad.grad(lambda node: loss(node.next.all[0]) + node.next.gain)(ring[0])
    assert found.all[0] is found and found.next.gain == 1
    assert_allclose(found.w, 2 * X * W)


class Wired:
    def __init__(self):
        self.w, self.inner = W.copy(), Plain(X.copy(), 1.0)
        self.scales = collections.OrderedDict({self.inner: 3})
        self.ways = [self.square, lambda: self.w @ self.w, functools.partial(Wired.square, self)]
        self.ways += [ad.checkpoint(self.square), lambda w=self.w: w @ w]
        self.weakly, self.proxy = weakref.ref(self), weakref.proxy(self)

    def square(self):
        return self.w @ self.w

    @functools.cached_property
    def cached(self):
        return self.square()


def test_methods_closures_keys_and_cached_properties_follow_the_copy():
    model = Wired()
    f = lambda m: (
        (sum(way() for way in m.ways) + m.cached + m.weakly().w @ m.proxy.w) * m.scales[m.inner]
    )
    f(model)
    assert_allclose(ad.grad(f)(model).w, 42 * W)
    assert_allclose(f(ad.tree.map(lambda x: 2 * x, model)), 4 * f(model))


class Normaliser:
    def __init__(self):
        self.w, self.mean, self.peak = W.copy(), np.zeros(3), np.zeros(3)
        self.calls, self.seen = 0, []

    def __call__(self, x):
        h = self.w * x
        self.mean = 0.9 * self.mean + 0.1 * h
        self.peak += h
        self.calls += 1
        self.last = {"h": h, "owner": self, "w": self.w}
        self.seen.append(h.sum())
        return np.sum(h**2)


def test_what_a_model_stores_about_itself_is_kept_as_plain_values():
    model, plain = Normaliser(), Normaliser()
    w, peak = model.w, model.peak
    for _ in range(3):
        found = ad.grad(Normaliser.__call__)(model, X)
        plain(X)
        assert_allclose(ad.tree.map(np.subtract, model, found).w, W - 2 * W * X**2)
    assert model.w is w is model.last["w"] and model.peak is peak and model.last["owner"] is model
    assert type(model.mean) is type(model.last["h"]) is np.ndarray and model.calls == 3
    assert_allclose([model.mean, model.peak, model.seen], [plain.mean, plain.peak, plain.seen])


def test_state_that_the_result_reads_is_kept_if_it_has_no_derivative():
    def recurrent(cell):
        hidden = cell.gain * cell.w
        cell.w = ad.stop_gradient(hidden)
        return hidden.sum()

    cell = Plain(W, 2.0)
    assert [ad.grad(recurrent)(cell).gain for _ in range(2)] == [W.sum(), 2 * W.sum()]


@pytest.mark.parametrize("in_place", [False, True])
def test_a_simulation_leaves_the_point_where_it_was(in_place):
    def simulate(ball):
        ball.power += 1
        if in_place:
            ball.w *= ball.gain
        else:
            ball.w = ball.w * ball.gain
        return ball.w.sum()

    ball = Plain(W.copy(), 1.5)
    assert_allclose(ad.grad(simulate)(ball).w, 1.5)
    assert ball.power == 2
    assert_array_equal(ball.w, W)


@pytest.mark.parametrize(
    "transform", [ad.grad, ad.hessian, lambda f: lambda x: ad.jvp(f, (x,), (x,))]
)
def test_what_a_function_stores_elsewhere_is_plain_afterwards(transform):
    slotted, history, latest = Slotted(W, 1.0), [0.0] * 1000, None

    def f(x):
        nonlocal latest
        latest = slotted.w = 2 * x
        slotted.name = ({"x": x + 1},)
        history.append({"loss": x @ x})
        return x @ x

    transform(f)(X)
    assert type(latest) is type(slotted.w) is type(slotted.name[0]["x"]) is np.ndarray
    assert type(history[-1]["loss"]) is np.float64 and history[-1]["loss"] == 14


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (2, "write 2.0 for 2"),
        ([W, 2], r"args\[0\]\[1\]"),
        (Plain(1, 2), "no attribute"),
        (np.random.default_rng(0), "plain Python class"),
    ],
)
def test_what_has_no_derivative_is_refused(value, message):
    with pytest.raises(ad.AutodiffError, match=message):
        ad.grad(lambda _: 1.0)(value)


def test_debug_nans_sees_a_gradient_in_an_object():
    with ad.debug_nans(), np.errstate(all="ignore"):
        assert type(ad.grad(loss)(Plain(W, 1.5)).w) is np.ndarray
        with pytest.raises(FloatingPointError, match="Sqrt"):
            ad.grad(lambda m: np.sqrt(m.gain))(Plain(W, 0.0))


@pytest.mark.parametrize("shape", [(1,), (1, 1)])
def test_a_result_of_size_one_is_a_scalar(shape):
    value, gradient = ad.value_and_grad(lambda x: (x @ x).reshape(shape))(X)
    assert np.shape(value) == () and value == 14
    assert_allclose(gradient, 2 * X)
    assert_allclose(ad.hvp(lambda x: x[:1] ** 3, X, X), [6, 0, 0])


def test_a_method_that_is_named_like_a_transforms():
    class Builder:
        def with_function(self, f):
            raise AssertionError

    model = types.SimpleNamespace(w=W, builder=Builder())
    assert_array_equal(ad.vmap(lambda m: m.w * 2)(model), 2 * W)
